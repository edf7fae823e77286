"""`$` expressions in a spec's values."""

import ast
import math
import re
import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from netc.diagnostics import error, nearest
from netc.ir import Invalid, TensorType, literal
from netc.ir.calculator import FUNCTIONS, CannotCalculate, calculate
from netc.ir.dims import traced, untraced

from .document import Item

MARK = "_0_"  # stands for $, so that Python's parser takes the name
_LONGEST, _MOST_VALUES = 2000, 100_000
_REFERENCE = re.compile(r"\$(?=[A-Za-z_])")
_WORDS = re.compile(r"(?!.*\b_)[-+\w. ]*", re.ASCII)
_LITERALS = {"true": True, "false": False, "null": None}
_PROPERTIES: dict[str, Callable[[TensorType], Any]] = {
    "channels": lambda x: x.channels,
    "classes": lambda x: x.classes,
    "vocab": lambda x: x.classes,
    "height": lambda x: x.fixed(x.axis("H")),
    "width": lambda x: x.fixed(x.axis("W")),
    "shape": lambda x: tuple(x.fixed(axis) for axis in range(x.rank)),
    "size": lambda x: x.size,
}


def parse_expression(item: Item, text: str) -> ast.expr:
    try:
        if len(text) > _LONGEST:
            raise SyntaxError(f"it is longer than {_LONGEST} characters")
        with warnings.catch_warnings(action="ignore"):  # Python's own, as for `1if`
            tree = ast.parse(f"({_REFERENCE.sub(MARK, text.strip())}\n)", mode="eval").body
        if sum(1 for _ in ast.walk(tree)) > 500:
            raise SyntaxError("it has too many terms")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as failure:
        reason = getattr(failure, "msg", "it is nested too deeply")
        raise error("bad-expression", f"cannot read this expression: {reason}", item.at) from None
    return tree


def is_expression(item: Item) -> bool:
    return isinstance(item.value, str) and _REFERENCE.search(item.value) is not None


def bare_param(item: Item | None, params: Mapping[str, Item]) -> str | None:
    """The param's name, if the value is `$name` and nothing more."""
    text = item.value if item and isinstance(item.value, str) else ""
    return text[1:] if text.startswith("$") and text[1:] in params else None


def check_words(value: Any, item: Item) -> Any:
    """A value on its way into a block. It may reach emitted code, so its text must be plain."""
    if isinstance(value, tuple | dict):
        for inner in (*value, *value.values()) if isinstance(value, dict) else value:
            check_words(inner, item)
    elif isinstance(value, str) and not _WORDS.fullmatch(value):
        hint = "text in a block's params is a name, such as an op's or an option's"
        raise error("bad-expression", f"a block cannot take the text {value!r}", item.at, hint=hint)
    elif isinstance(value, float) and not math.isfinite(value):
        raise error("bad-expression", "this number is too large", item.at)
    return value


def _size(value: Any, room: int) -> int:
    total = 1
    if isinstance(value, tuple | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            if (total := total + _size(inner, room - total)) > room:
                break
    return total


class Bindings:
    """What `$name` means in one place: a param, or an input or layer with its properties."""

    def __init__(
        self,
        params: Mapping[str, Item],
        outer: "Bindings | None" = None,
        types: Callable[[str], TensorType | None] = lambda name: None,
        given: Mapping[str, Any] | None = None,
    ) -> None:
        """With `given`, these are a block's: the values of a use, over the `params` defaults."""
        self.params, self.outer, self.types = params, outer, types
        self.in_block = given is not None
        self._values = dict(given or {})
        self._open: list[str] = []

    def param(self, name: str) -> Any:
        if name not in self._values:
            item = self.params[name]
            if name in self._open or len(self._open) > 40:
                chain = " -> ".join([*self._open, name])
                raise error("circular", f"these params never reach a value: {chain}", item.at)
            self._open.append(name)
            try:
                self._values[name] = self.bind(item).plain()
            finally:
                self._open.pop()
        return self._values[name]

    def origin(self, item: Item) -> Item:
        """Where a value is written, following a bare `$param`: a path is relative to that."""
        bound, name = self.bind(item), bare_param(item, self.params)
        return self.origin(self.params[name]) if name else bound

    def bind(self, item: Item) -> Item:
        if isinstance(item.value, dict):
            return replace(item, value={key: self.bind(inner) for key, inner in item.value.items()})
        if isinstance(item.value, list):
            return replace(item, value=[self.bind(inner) for inner in item.value])
        if not is_expression(item):
            return item
        value, _ = self.evaluate(item, parse_expression(item, item.value))
        if _size(value, _MOST_VALUES) > _MOST_VALUES:
            raise error("too-large", f"this gives more than {_MOST_VALUES:,} values", item.at)
        return Item.of(value, item.at, item.key_at)

    def evaluate(self, item: Item, tree: ast.expr) -> tuple[Any, str]:
        """The value, and Python source for it over the enclosing block's parameters."""
        try:
            value = calculate(tree, lambda node: untraced(self._look_up(node, item)[0]))
        except CannotCalculate as failure:
            raise error("bad-expression", f"cannot work this out: {failure}", item.at) from None
        if isinstance(value, float) and not math.isfinite(value):
            raise error("bad-expression", "this number is too large", item.at)
        if isinstance(tree, ast.Name | ast.Attribute):
            value, source = self._look_up(tree, item)
            return traced(value, source), source
        source = self._source(tree, item) if self.in_block else repr(value)
        if isinstance(value, float) and value.is_integer():  # so that `$width / 2` is a size
            value, source = int(value), f"int({source})"
        return traced(value, f"({source})"), source

    def _source(self, tree: ast.expr, item: Item) -> str:
        bindings = self

        class Rewrite(ast.NodeTransformer):
            def visit_Call(self, node: ast.Call) -> ast.expr:
                return ast.Call(node.func, [self.visit(argument) for argument in node.args], [])

            def visit_Name(self, node: ast.expr) -> ast.expr:
                value, source = bindings._look_up(node, item)
                check_words(value, item)
                return ast.Name(source)

            visit_Attribute = visit_Name

        # Parsed afresh, since a transformer changes the tree. A branch that was not taken is
        # checked too: it reaches emitted code.
        copy = ast.parse(ast.unparse(tree), mode="eval").body
        for node in ast.walk(copy):
            if isinstance(node, ast.expr):
                self._check_form(node, item)
        return ast.unparse(Rewrite().visit(copy))

    def _check_form(self, node: ast.expr, item: Item) -> None:
        plain = ast.Constant | ast.Name | ast.Attribute | ast.List | ast.Tuple | ast.Subscript
        operators = ast.UnaryOp | ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp
        known = isinstance(node, ast.Call) and getattr(node.func, "id", "") in FUNCTIONS
        if isinstance(node, ast.Constant):
            allowed = isinstance(check_words(node.value, item), int | float | str | None)
        else:
            allowed = known or isinstance(node, plain | operators)
        if not allowed:
            written = ast.unparse(node).replace(MARK, "$")
            raise error("bad-expression", f"`{written}` is not allowed here", item.at)

    def _look_up(self, node: ast.expr, item: Item) -> tuple[Any, str]:
        if isinstance(node, ast.Name) and node.id.lower() in _LITERALS:
            return _LITERALS[node.id.lower()], repr(_LITERALS[node.id.lower()])
        base = node.value if isinstance(node, ast.Attribute) else node
        if not isinstance(base, ast.Name) or not base.id.startswith(MARK):
            word = ast.unparse(base).replace(MARK, "$")
            hint = f"a param is written `${word}`, and text as '{word}'"
            raise error("bad-expression", f"`{word}` has no meaning here", item.at, hint=hint)
        name = base.id.removeprefix(MARK)
        scope: Bindings | None = self
        while scope is not None:
            if isinstance(node, ast.Attribute) and (found := scope.types(name)):
                value = _property(found, name, node.attr, item)
                return value, literal(value) if scope is self else repr(untraced(value))
            # In a block's `params: {width: $width}`, the second is the spec's own.
            outward = name in scope._open and scope.outer and name in scope.outer.params
            if name in scope.params and not outward:
                value = scope.param(name)
                if not isinstance(node, ast.Attribute):
                    return value, f"${name}" if scope.in_block else literal(value)
                if not isinstance(value, dict) or node.attr not in value:
                    raise error("bad-expression", f"`${name}` has no `{node.attr}`", item.at)
                return untraced(value[node.attr]), literal(untraced(value[node.attr]))
            scope = scope.outer
        known = [*self.params, *(self.outer.params if self.outer else ())]
        what = "input or layer" if isinstance(node, ast.Attribute) else "param"
        raise error(
            "unknown-name", f"there is no {what} `{name}`", item.at, hint=nearest(name, known)
        )


def _property(found: TensorType, name: str, wanted: str, item: Item) -> Any:
    try:
        value = _PROPERTIES[wanted](found) if wanted in _PROPERTIES else None
    except Invalid as failure:
        raise error(failure.code, f"`${name}.{wanted}`: {failure.message}", item.at) from None
    if value is None:
        hint = nearest(wanted, [p for p in _PROPERTIES if p != wanted])
        raise error("bad-expression", f"`{name}` has no `{wanted}`", item.at, hint=hint)
    return value
