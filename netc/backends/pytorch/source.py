"""Python source: names that are free, and expressions laid out to fit a line."""

import ast
import builtins
import keyword
import re
import textwrap
from collections.abc import Iterable

WIDTH = 100
INDENT = "    "
_STRING = re.compile(r"""'((?:[^'\\]|\\.)*)'|"(?:[^"\\]|\\.)*\"""")
_OPERATORS: tuple[dict[type[ast.AST], str], ...] = (  # from the loosest
    {ast.Add: "+ ", ast.Sub: "- "},
    {ast.Mult: "* ", ast.Div: "/ ", ast.MatMult: "@ "},
)
_TAKEN = (
    *("self", "torch", "nn", "F", "Tensor", "math", "len", "super", "range", "l", "I", "O"),
    *("abs", "int", "max", "min", "round", "tuple", "list", "float", "zip", "enumerate"),
)


class Names:
    """The one allocator of Python names."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*_TAKEN, *keyword.kwlist, *taken}

    def take(self, wanted: str) -> str:
        name = re.sub(r"\W", "_", wanted)
        name = f"layer{name}" if name[0].isdigit() else name
        count, stem = 1, name
        while name in self.taken:
            count += 1
            reserved = keyword.iskeyword(stem) or stem in _TAKEN or hasattr(builtins, stem)
            name = (
                f"{stem}_"
                if count == 2 and reserved
                else f"{stem}{'_' * stem[-1].isdigit()}{count}"
            )
        self.taken.add(name)
        return name


def is_plain(name: str) -> bool:
    return name.isidentifier() and not keyword.iskeyword(name)


def defined_in(sources: Iterable[str]) -> list[str]:
    return [name for text in sources for name in re.findall(r"^(?:def|class) (\w+)", text, re.M)]


def _flat(node: ast.AST) -> str:
    def double_quoted(match: re.Match[str]) -> str:
        return match[0] if match[1] is None or '"' in match[1] else f'"{match[1]}"'

    return _STRING.sub(double_quoted, ast.unparse(node))


def tidy(expression: str) -> str:
    """Without needless parentheses."""
    return _flat(ast.parse(expression, mode="eval").body)


class _SpacedSlices(ast.NodeTransformer):
    """`[: x.shape[1]]`, as PEP 8 has it where a bound is more than a name or a number."""

    def visit_Slice(self, node: ast.Slice) -> ast.expr:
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
    if isinstance(node, ast.BinOp | ast.UnaryOp | ast.IfExp):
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
            rest = [f"{inner}if {_flat(node.test)}", f"{inner}else {_flat(node.orelse)}"]
            body = _lay_out(node.body, inner, "", "")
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
    else:
        body = [text for key, value in parts for text in _lay_out(value, inner, key, ",")]
    return [f"{indent}{before}{start}", *body, f"{indent}{end}{after}"]


def statement(depth: int, before: str, expression: str, comment: str = "") -> list[str]:
    tree, indent = _SpacedSlices().visit(ast.parse(expression, mode="eval")).body, INDENT * depth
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


def docstring(depth: int, text: str) -> list[str]:
    indent = INDENT * depth
    return textwrap.wrap(f'"""{text}"""', WIDTH, initial_indent=indent, subsequent_indent=indent)


def torch_imports(body: str) -> tuple[list[str], list[str]]:
    """The standard library's and PyTorch's import lines that `body` needs."""
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    names = [name for name in ("Tensor", "nn") if name in used]
    modules = {"torch": "import torch", "F": "import torch.nn.functional as F"}
    lines = [line for name, line in modules.items() if name in used]
    lines += [f"from torch import {', '.join(names)}"] if names else []
    return ["import math"] * ("math" in used), lines


def join_sections(*sections: Iterable[str]) -> str:
    """Top-level definitions, two blank lines apart."""
    return (
        "\n\n\n".join(text.strip("\n") for section in sections for text in section if text) + "\n"
    )
