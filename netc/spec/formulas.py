"""The expression language of losses, metrics and the `expr` layer. Its functions are the ops."""

import ast
import keyword
import re
from collections.abc import Callable, Sequence

from netc.diagnostics import error, nearest
from netc.ir import REGISTRY, Op, Value
from netc.ops import find
from netc.ops.activations import Complement, Negate
from netc.ops.arithmetic import Add, Combine, Constant, Divide, Multiply, Power, Subtract

from .bindings import MARK, Bindings, parse_expression
from .document import Item
from .report import SYNONYMS, validate
from .scope import Place, Scope

_OPERATORS: dict[type[ast.AST], type[Combine]] = {
    ast.Add: Add,
    ast.Sub: Subtract,
    ast.Mult: Multiply,
    ast.Div: Divide,
    ast.Pow: Power,
}
_REDUCTIONS = ("sum", "mean", "max", "min")
_ESCAPE = "_1_"  # before a name that Python's parser would refuse: a keyword, or a port's number
_GRAMMAR = {"if", "else", "and", "or", "not", "in", "True", "False", "None"}

type Adjust = Callable[[Op, list[Value]], tuple[Op, list[Value]]]


class Formula:
    """One expression, added to a scope as nodes."""

    def __init__(
        self,
        item: Item,
        scope: Scope,
        bindings: Bindings,
        place: Place,
        read: Callable[[str], Value],
        adjust: Adjust | None = None,
    ) -> None:
        """`adjust` sees each loss or metric before it is added; without it, they are refused."""
        self.item, self.scope, self.bindings, self.place = item, scope, bindings, place
        self.read, self.adjust = read, adjust

    def lower(self) -> Value:
        def escape(match: re.Match[str]) -> str:
            is_name = match[0] not in _GRAMMAR or match[0] in self.scope.values
            return _ESCAPE * (is_name and keyword.iskeyword(match[0])) + match[0]

        text = re.sub(r"(?<![\w$'\"])[A-Za-z]\w*", escape, self.item.text("an expression"))
        text = re.sub(r"(?<![\w.])([A-Za-z_]\w*)\.(\d+)", rf"\1.{_ESCAPE}\2", text)
        value = self._value(parse_expression(self.item, text))
        if not value.type.batched:
            raise self._wrong("this expression reads no layer and no input")
        return value

    def _wrong(self, message: str, hint: str | None = None) -> Exception:
        return error("bad-expression", message, self.item.at, hint=hint)

    def _apply(self, op: Op, inputs: Sequence[Value]) -> Value:
        if inputs and not any(value.type.batched for value in inputs):
            raise self._wrong(f"`{op.op}` needs a layer or an input, not only numbers")
        node_count = len(self.scope.nodes)
        results = self.scope.apply(op, inputs, self.scope.helper(self.place, op))
        if len(results) > 1 or self.scope.nodes[-1].weights:
            del self.scope.nodes[node_count:]
            raise self._wrong(f"`{op.op}` must be a layer of its own: it has weights or ports")
        return results[0]

    def _is_constant(self, node: ast.expr) -> bool:
        functions = {call.func for call in ast.walk(node) if isinstance(call, ast.Call)}
        names = (n for n in ast.walk(node) if isinstance(n, ast.Name) and n not in functions)
        return all(name.id.startswith(MARK) for name in names)

    def _value(self, node: ast.expr) -> Value:
        if self._is_constant(node):
            number, _ = self.bindings.evaluate(self.item, node)
            if (
                isinstance(number, bool)
                or not isinstance(number, int | float)
                or abs(number) > 3e38
            ):
                raise self._wrong(f"{number!r} is not a number that float32 can hold")
            number = float(number) if abs(number) > 2**53 else number  # PyTorch's ints are 64 bits
            return self._apply(Constant(value=0).model_copy(update={"value": number}), [])
        match node:
            case ast.Name() | ast.Attribute(value=ast.Name()):
                return self.read(ast.unparse(node).replace(_ESCAPE, ""))
            case ast.IfExp() if self._is_constant(node.test):
                holds, _ = self.bindings.evaluate(self.item, node.test)
                return self._value(node.body if holds else node.orelse)
            case ast.UnaryOp(op=ast.USub()):
                return self._apply(Negate(), [self._value(node.operand)])
            case ast.BinOp(left=ast.Constant(value=1), op=ast.Sub()):
                return self._apply(Complement(), [self._value(node.right)])
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                sides = [self._value(node.left), self._value(node.right)]
                return self._apply(_OPERATORS[type(op)](broadcast=True), sides)
            case ast.Call(func=ast.Name(id=name)):
                return self._call(name, node)
        written = ast.unparse(node).replace(MARK, "$").replace(_ESCAPE, "")
        hint = "an expression has names, numbers, + - * / ** and calls of ops"
        raise self._wrong(f"`{written}` is not allowed in an expression", hint)

    def _option(self, node: ast.expr) -> object:
        """A bare word is text here, as in `axis=T`."""
        if isinstance(node, ast.List | ast.Tuple):
            return tuple(map(self._option, node.elts))
        if isinstance(node, ast.Name) and not node.id.startswith(MARK):
            return {"true": True, "false": False}.get(node.id, node.id)
        return self.bindings.evaluate(self.item, node)[0]

    def _call(self, name: str, node: ast.Call) -> Value:
        options = {argument.arg or "**": self._option(argument.value) for argument in node.keywords}
        if name in _REDUCTIONS and len(node.args) == 1:
            name, options = "reduce", {**options, "how": name}
        name = {"max": "maximum", "min": "minimum"}.get(name, name)
        kind = find(name)
        if kind is None:
            hint = nearest(name, [*REGISTRY, *_REDUCTIONS], SYNONYMS)
            raise error("unknown-op", f"there is no function `{name}`", self.item.at, hint=hint)
        op = validate(kind, Item.of(options, self.item.at), f"`{name}`")
        inputs = [self._value(argument) for argument in node.args]
        if op.training_only:
            if self.adjust is None:
                raise self._wrong(f"`{name}` is a loss or a metric, and belongs under `train`")
            if len(inputs) != 2:
                raise self._wrong(f"`{name}` takes an output and its answer, as in {name}(a, b)")
            op, inputs = self.adjust(op, inputs)
        elif not all(value.type.batched for value in inputs) and not isinstance(op, Combine):
            raise self._wrong(f"`{name}` needs layers or inputs, not numbers")
        return self._apply(op, inputs)
