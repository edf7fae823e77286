"""`$` expressions in a spec's values."""

import ast
import copy
import functools
import os
import re
import warnings
from collections.abc import Callable, Mapping
from typing import Any, cast

from netc.diagnostics import error, nearest
from netc.ir import Invalid, TensorType, literal
from netc.ir.calculator import FUNCTIONS, CannotCalculate, calculate, is_plain
from netc.ir.dims import traced, untraced

from . import limits
from .document import Item

MARK = "_0_"  # stands for $, so that Python's parser takes the name
_REFERENCE = re.compile(r"\$(?=[A-Za-z_])")
_WORDS = re.compile(r"(?!.*\b_)[-+\w. ]*", re.ASCII)
_FORMS = (
    ast.List,
    ast.Tuple,
    ast.Subscript,
    ast.UnaryOp,
    ast.BinOp,
    ast.BoolOp,
    ast.Compare,
    ast.IfExp,
)
_LITERALS = {"true": True, "false": False, "null": None}
_PROPERTIES: dict[str, Callable[[TensorType], Any]] = {
    "channels": lambda x: x.channels,
    "classes": lambda x: x.channels if x.probabilities else x.classes,
    "vocab": lambda x: x.classes,
    "height": lambda x: x.fixed(x.axis("H")),
    "width": lambda x: x.fixed(x.axis("W")),
    "shape": lambda x: tuple(x.fixed(axis) for axis in range(x.rank)),
    "size": lambda x: x.size,
}


@functools.lru_cache(1024)  # a block's expressions are read at each use
def _tree(text: str) -> ast.expr:
    if len(text) > limits.EXPRESSION_CHARACTERS:
        raise SyntaxError(f"it is longer than {limits.EXPRESSION_CHARACTERS} characters")
    with warnings.catch_warnings(action="ignore"):  # Python's own, as for `1if`
        tree = ast.parse(f"({_REFERENCE.sub(MARK, text.strip())}\n)", mode="eval").body
    if sum(1 for _ in ast.walk(tree)) > limits.EXPRESSION_NODES:
        raise SyntaxError("it has too many terms")
    for node in ast.walk(tree):  # in a branch that is not taken too: it reaches emitted code
        if isinstance(node, ast.Constant) and not is_plain(node.value):
            raise SyntaxError("it holds a number that is too large, or a value that YAML has not")
    return tree


def parse_expression(item: Item, text: str) -> ast.expr:
    try:
        return _tree(text)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as failure:
        reason = getattr(failure, "msg", "it is nested too deeply")
        raise error("bad-expression", f"cannot read this expression: {reason}", item.at) from None


def is_expression(item: Item) -> bool:
    """An absolute path is none, though a folder's name may hold a $."""
    text = item.value
    return isinstance(text, str) and bool(_REFERENCE.search(text)) and not os.path.isabs(text)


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
    return value


def _size(value: Any, room: int) -> int:
    total = 1
    if isinstance(value, tuple | dict):
        for inner in value.values() if isinstance(value, dict) else value:
            if (total := total + _size(inner, room - total)) > room:
                break
    return total


class _Template(ast.NodeTransformer):
    """Takes out each name and constant. It sees the branches that were not taken, too."""

    def __init__(self) -> None:
        self.terms: list[ast.expr] = []

    def visit(self, node: ast.AST) -> ast.AST:
        match node:
            case ast.Constant() | ast.Name() | ast.Attribute():
                self.terms.append(node)
                return ast.Name(f"{{{len(self.terms) - 1}}}")
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
                node.args = [cast(ast.expr, self.visit(argument)) for argument in node.args]
                return node
            case ast.expr() if not isinstance(node, _FORMS):
                written = ast.unparse(node).replace(MARK, "$")
                raise CannotCalculate(f"`{written}` is not allowed here")
        return self.generic_visit(node)


@functools.lru_cache(1024)
def _template(tree: ast.expr) -> tuple[str, list[ast.expr]]:
    """Python source with a numbered gap for each of its terms."""
    template = _Template()
    return ast.unparse(template.visit(copy.deepcopy(tree))), template.terms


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
            if len(self._open) > limits.PARAM_DEPTH:
                message = f"params can follow from one another at most {limits.PARAM_DEPTH} deep"
                raise error("too-large", message, item.at)
            if name in self._open:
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

    def bind(self, whole: Item) -> Item:
        """With a value in place of each expression."""
        room = limits.EXPRESSION_VALUES

        def bound(item: Item) -> Item:
            nonlocal room
            if not is_expression(item):
                return item
            value, _ = self.evaluate(item, parse_expression(item, item.value))
            if (room := room - _size(value, room)) < 0:
                message = f"this gives more than {limits.EXPRESSION_VALUES:,} values"
                raise error("too-large", message, item.at)
            return Item.of(value, item.at, item.key_at)

        return whole.mapped(bound)

    def evaluate(self, item: Item, tree: ast.expr) -> tuple[Any, str]:
        """The value, and Python source for it over the enclosing block's parameters."""
        try:
            value = calculate(tree, lambda node: untraced(self._look_up(node, item)[0]))
        except CannotCalculate as failure:
            raise error("bad-expression", f"cannot work this out: {failure}", item.at) from None
        if isinstance(tree, ast.Name | ast.Attribute):
            value, source = self._look_up(tree, item)
            return traced(value, source), source
        source = self._source(tree, item) if self.in_block else repr(value)
        if isinstance(value, float) and value.is_integer():  # so that `$width / 2` is a size
            value, source = int(value), f"int({source})"
        return traced(value, f"({source})"), source

    def _source(self, tree: ast.expr, item: Item) -> str:
        try:
            template, terms = _template(tree)
        except CannotCalculate as failure:
            raise error("bad-expression", str(failure), item.at) from None
        sources = []
        for term in terms:
            if isinstance(term, ast.Constant):
                value, source = term.value, repr(term.value)
            else:
                value, source = self._look_up(term, item)
            check_words(value, item)
            sources.append(f"({source})" if source.startswith("-") else source)  # -3 ** 2 is -9
        return template.format(*sources)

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
