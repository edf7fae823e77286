"""Arithmetic on a spec's parameters: a walk over a restricted syntax tree, never `eval`."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
    "int": int,
    "len": len,
    "max": max,
    "min": min,
    "round": round,
    "sqrt": math.sqrt,
}
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


class CannotCalculate(Exception):
    pass


def is_plain(value: object) -> bool:
    """Whether a spec can hold it: text, null, or a real number that can be printed."""
    return isinstance(value, str | None) or (isinstance(value, int | float) and abs(value) < 1e300)


def _bounded(result: Any) -> Any:
    if not isinstance(result, tuple | dict) and not is_plain(result):
        raise CannotCalculate("the result is too large, or is no real number")
    return result


def _arithmetic(op: ast.operator, left: Any, right: Any) -> Any:
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        raise CannotCalculate(f"arithmetic needs numbers, not {left!r} and {right!r}")
    if isinstance(op, ast.Pow):
        math.pow(left, right)  # overflows at once, where integers would take for ever
    return _bounded(_OPERATORS[type(op)](left, right))


def calculate(tree: ast.expr, look_up: Callable[[ast.expr], Any]) -> Any:
    """`look_up` gives the value of a name or a dotted name."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=constant) if is_plain(constant):
                return constant
            case ast.Name() | ast.Attribute():
                return look_up(node)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return tuple(map(value, items))
            case ast.Subscript(value=items, slice=index):
                return value(items)[value(index)]
            case ast.UnaryOp(op=op) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(node.operand))
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return _arithmetic(op, value(node.left), value(node.right))
            case ast.BoolOp(op=op, values=items):
                for item in items:
                    if bool(result := value(item)) == isinstance(op, ast.Or):
                        break
                return result
            case ast.Compare(ops=ops) if all(type(op) in _OPERATORS for op in ops):
                sides = [value(side) for side in (node.left, *node.comparators)]
                return all(_OPERATORS[type(op)](*sides[i : i + 2]) for i, op in enumerate(ops))
            case ast.IfExp():
                return value(node.body if value(node.test) else node.orelse)
            case ast.Call(func=ast.Name(id=name), keywords=[]) if name in FUNCTIONS:
                arguments = [value(argument) for argument in node.args]
                if name == "round" and any(abs(digits) > 20 for digits in arguments[1:]):
                    raise CannotCalculate("`round` takes at most 20 digits")
                return _bounded(FUNCTIONS[name](*arguments))
        raise CannotCalculate(
            f"only arithmetic, comparisons and {', '.join(FUNCTIONS)} are allowed"
        )

    try:
        return value(tree)
    except (ArithmeticError, LookupError, TypeError, ValueError) as failure:
        raise CannotCalculate(str(failure)) from None
