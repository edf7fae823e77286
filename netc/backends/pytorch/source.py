"""Python source: names that are free, and expressions laid out to fit a line."""

import ast
import keyword
import re
import textwrap
from collections.abc import Container, Iterable

from netc.ir.python_names import EMITTED_NAMES

WIDTH = 100
_TIGHT = "\0"  # which `repr` never leaves in a string
INDENT = "    "
_KEYWORDS = frozenset(keyword.kwlist)
_STRING = re.compile(r"""'((?:[^'\\]|\\.)*)'|"(?:[^"\\]|\\.)*\"""")
_OPERATORS: tuple[dict[type[ast.AST], str], ...] = (  # from the loosest
    {ast.Add: "+ ", ast.Sub: "- "},
    {ast.Mult: "* ", ast.Div: "/ ", ast.MatMult: "@ "},
)


class Names:
    """The one allocator of Python names. Those of the `outer` scopes are taken too."""

    def __init__(self, *outer: Container[str]) -> None:
        self.own: set[str] = set()
        self._scopes = (self.own, EMITTED_NAMES, _KEYWORDS, *outer)
        self._counts: dict[str, int] = {}  # where to go on from, so that time stays linear

    def __contains__(self, name: object) -> bool:
        return any(name in scope for scope in self._scopes)

    def take(self, wanted: str) -> str:
        stem = re.sub(r"\W", "_", wanted)
        name = stem = f"layer{stem}" if stem[0].isdigit() else stem
        if stem in EMITTED_NAMES or stem in _KEYWORDS:
            name = f"{stem}_"
        while name in self:
            self._counts[stem] = count = self._counts.get(stem, 1) + 1
            name = f"{stem}{'_' * stem[-1].isdigit()}{count}"
        self.own.add(name)
        return name


def is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def _flat(node: ast.AST) -> str:
    def double_quoted(match: re.Match[str]) -> str:
        return match[0] if match[1] is None or '"' in match[1] else f'"{match[1]}"'

    return _STRING.sub(double_quoted, ast.unparse(node)).replace(f" ** {_TIGHT}", "**")


def tidy(expression: str) -> str:
    """Without needless parentheses."""
    return _flat(ast.parse(expression, mode="eval").body)


class _Spacing(ast.NodeTransformer):
    """As formatters have it, where `ast.unparse` does not."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """`x**2`. As a name it would hide its precedence, so the operator takes a mark."""
        self.generic_visit(node)
        if isinstance(node.op, ast.Pow):
            sides = _flat(node.left), _flat(node.right)
            if all(re.fullmatch(r"-?[\w.]+", side) for side in sides):
                node.right = ast.Name(_TIGHT + sides[1])
        return node

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
        """`[: x.shape[1]]`, where a bound is more than a name or a number."""
        bounds = [node.lower, node.upper, *([node.step] if node.step else [])]
        texts = [_flat(bound) if bound else "" for bound in bounds]
        if all(re.fullmatch(r"-?\w*", text) for text in texts):
            return node
        return ast.Name(" ".join(" : ".join(texts).split()))


def _terms(node: ast.expr, operators: dict[type[ast.AST], str]) -> list[tuple[str, ast.expr]]:
    """`a + b - c` as its terms, each with the operator before it."""
    if isinstance(node, ast.BinOp) and type(node.op) in operators:
        return [*_terms(node.left, operators), (operators[type(node.op)], node.right)]
    return [("", node)]


def _lay_out_operand(node: ast.expr, indent: str, before: str, after: str) -> list[str]:
    """In parentheses, unless it binds as tightly as a call does."""
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.BoolOp | ast.Compare | ast.IfExp):
        if len(line := f"{indent}{before}({_flat(node)}){after}") <= WIDTH:
            return [line]
        inside = _lay_out_inside(node, indent + INDENT)
        return [f"{indent}{before}(", *inside, f"{indent}){after}"]
    return _lay_out(node, indent, before, after)


def _lay_out_inside(node: ast.expr, indent: str) -> list[str]:
    """Between brackets, where a line may break before an operator."""
    operators = next((found for found in _OPERATORS if _terms(node, found)[1:]), None)
    if operators is None or len(indent + _flat(node)) <= WIDTH:
        return _lay_out(node, indent, "", "")
    lines = []
    for operator, term in _terms(node, operators):
        is_product = len(_terms(term, _OPERATORS[1])) > 1 and operators is _OPERATORS[0]
        lines += (_lay_out if is_product else _lay_out_operand)(term, indent, operator, "")
    return lines


def _lay_out(node: ast.expr, indent: str, before: str, after: str) -> list[str]:
    line = f"{indent}{before}{_flat(node)}{after}"
    if len(line) <= WIDTH:
        return [line]
    parts: list[tuple[str, ast.expr]]
    match node:
        case ast.BinOp(op=op) if any(type(op) in found for found in _OPERATORS):
            inside = _lay_out_inside(node, indent + INDENT)
            return [f"{indent}{before}(", *inside, f"{indent}){after}"]
        case ast.UnaryOp(op=ast.USub()):
            return _lay_out_operand(node.operand, indent, f"{before}-", after)
        case ast.Subscript():
            index = _flat(ast.Subscript(ast.Name(""), node.slice))
            return _lay_out_operand(node.value, indent, before, index + after)
        case ast.Call(func=ast.Attribute(value=ast.Call() | ast.BinOp() as subject, attr=name)):
            method = _flat(ast.Call(ast.Name(name), node.args, node.keywords))
            return _lay_out_operand(subject, indent, before, f".{method}{after}")
        case ast.Call() if node.args or node.keywords:
            parts = [("", a) for a in node.args] + [(f"{k.arg}=", k.value) for k in node.keywords]
            start, end = f"{_flat(node.func)}(", ")"
            if not isinstance(node.func, ast.Name | ast.Attribute):
                return [line]
        case ast.List() | ast.Tuple():
            parts = [("", item) for item in node.elts]
            start, end = "[]" if isinstance(node, ast.List) else "()"
        case ast.Dict():
            parts = [(f"{_flat(k)}: ", v) for k, v in zip(node.keys, node.values, strict=True) if k]
            start, end = "{}"
        case ast.IfExp():
            inner = indent + INDENT
            test = f"({_flat(node.test)})" if isinstance(node.test, ast.IfExp) else _flat(node.test)
            rest = [f"{inner}if {test}", f"{inner}else {_flat(node.orelse)}"]
            nested = isinstance(node.body, ast.IfExp)
            body = (_lay_out_operand if nested else _lay_out)(node.body, inner, "", "")
            return [f"{indent}{before}(", *body, *rest, f"{indent}){after}"]
        case _:
            return [line]
    inner = indent + INDENT
    together = inner + ", ".join(key + _flat(value) for key, value in parts)
    if isinstance(node, ast.Call) and len(together) <= WIDTH:
        body = [together]
    elif len(parts) > 12 and not any(key or not isinstance(v, ast.Constant) for key, v in parts):
        body = [inner[:-1]]
        for _, value in parts:
            if len(body[-1]) + len(_flat(value)) + 2 > WIDTH and body[-1].strip():
                body.append(inner[:-1])
            body[-1] += f" {_flat(value)},"
    elif isinstance(node, ast.Call) and len(parts) == 1:
        body = _lay_out(parts[0][1], inner, parts[0][0], "")
    else:
        body = [text for key, value in parts for text in _lay_out(value, inner, key, ",")]
    return [f"{indent}{before}{start}", *body, f"{indent}{end}{after}"]


def statement(depth: int, before: str, expression: str, comment: str = "") -> list[str]:
    tree, indent = _Spacing().visit(ast.parse(expression, mode="eval")).body, INDENT * depth
    lines = _lay_out(tree, indent, before, "")
    if before == "return " and isinstance(tree, ast.Tuple) and len(lines) == 1 and tree.elts[1:]:
        lines = [f"{indent}return {_flat(tree)[1:-1]}"]
    if comment and len(lines[-1]) + len(comment) + 4 <= WIDTH:
        lines[-1] += f"  # {comment}"
    return lines


def signature(depth: int, name: str, parameters: list[str], returns: str) -> list[str]:
    indent = INDENT * depth
    line = f"{indent}def {name}({', '.join(parameters)}) -> {returns}:"
    if len(line) <= WIDTH:
        return [line]
    listed = [f"{indent}{INDENT}{', '.join(parameters)}"]
    if len(listed[0]) > WIDTH:
        listed = [f"{indent}{INDENT}{parameter}," for parameter in parameters]
    return [f"{indent}def {name}(", *listed, f"{indent}) -> {returns}:"]


def docstring(depth: int, text: str, details: Iterable[str] = ()) -> list[str]:
    indent, listed = INDENT * depth, [INDENT * depth + line for line in details]
    first = f'"""{text}' if listed else f'"""{text}"""'
    lines = textwrap.wrap(first, WIDTH, initial_indent=indent, subsequent_indent=indent)
    return [*lines, "", *listed, f'{indent}"""'] if listed else lines


def names_in(source: str) -> set[str]:
    return {node.id for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Name)}


def imports(used: set[str], standard: Iterable[str] = (), own: Iterable[str] = ()) -> str:
    """What the `used` names need of math and PyTorch, in groups with these other lines."""
    modules = {"torch": "import torch", "F": "import torch.nn.functional as F"}
    libraries = [line for name, line in modules.items() if name in used]
    if names := [name for name in ("Tensor", "nn") if name in used]:
        libraries.append(f"from torch import {', '.join(names)}")
    groups = ([*["import math"] * ("math" in used), *standard], libraries, own)
    return "\n\n".join(filter(None, map("\n".join, groups)))


def join_sections(*sections: Iterable[str]) -> str:
    """Top-level definitions, two blank lines apart."""
    return (
        "\n\n\n".join(text.strip("\n") for section in sections for text in section if text) + "\n"
    )
