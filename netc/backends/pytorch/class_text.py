"""A class as text: its constructor, and its methods."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from netc.ir import Graph, TensorType, literal, show
from netc.ir.dims import PLACEHOLDER, TracedInt, untraced
from netc.ir.python_names import MODULE_ATTRIBUTES

from .bodies import write_body
from .classes import Class, Draft
from .source import INDENT, Names, docstring, is_plain, signature, statement
from .steps import Step, attribute

_MATH = re.compile(r"(?<![\w.])(ceil|floor|sqrt)\(")


def write_class(found: Class, taken: Names, methods: Mapping[str, Draft] | None = None) -> str:
    """Without `methods`, the class has `forward` alone. `taken` are the file's own names."""
    parameters, local = found.parameters(), found.variables
    attributes = Names(MODULE_ATTRIBUTES, {name for step in found.steps for name in step.members})
    stored: dict[str, str] = {}

    def in_init(text: str) -> str:
        return _MATH.sub(r"math.\1(", PLACEHOLDER.sub(lambda match: local[match[1]], text))

    def keep(source: str, name: str) -> str:
        """An attribute for something that `forward` needs from the constructor."""
        if source not in stored:
            stored[source] = f"self.{attributes.take(name)}"
        return stored[source]

    def in_method(text: str) -> str:
        return _MATH.sub(r"math.\1(", PLACEHOLDER.sub(lambda match: keep(match[0], match[1]), text))

    steps = [_conditional(step, keep) for step in found.steps]
    own = {"forward": replace(found.drafts[0], steps=steps)}
    comment = _comments(found)
    bodies = [
        _method(name, draft, Names(taken), in_method, comment if methods is None else None)
        for name, draft in (methods or own).items()
    ]
    declared = [_declaration(local[n], n, default, found) for n, default in parameters.items()]
    lines = [
        f"class {found.name}(nn.Module):",
        *signature(1, "__init__", ["self", *declared], "None"),
    ]
    lines.append(f"{INDENT * 2}super().__init__()")
    for name, text in {n: t for step in steps for n, t in step.members.items()}.items():
        if is_plain(name):
            lines += statement(2, f"self.{name} = ", in_init(text))
        else:
            lines += statement(2, "", f"self.add_module({name!r}, {in_init(text)})")
    for target, source in (tie for step in steps for tie in step.ties):
        lines += statement(2, target, source)
    for source, target in stored.items():
        lines += statement(2, f"{target} = ", in_init(source))
    return "\n\n".join("\n".join(part) for part in [lines, *bodies])


def _declaration(local: str, name: str, default: Any, found: Class) -> str:
    kinds = {type(untraced(draft.arguments[name])).__name__ for draft in found.drafts}
    kind = (
        "float"
        if kinds == {"int", "float"}
        else " | ".join(sorted(kinds)).replace("NoneType", "None")
    )
    return f"{local}: {kind}" + ("" if default is None else f" = {literal(default)}")


def _conditional(step: Step, keep: Callable[[str, str], str]) -> Step:
    if step.condition is None:
        return step
    swappable = len(step.members) == 1 and step.operands == [step.otherwise]
    if swappable and step.only_calls(attribute(next(iter(step.members)))):
        absent, expression = "nn.Identity()", step.expression
    else:
        flag = keep(step.condition, f"use_{step.layer}")
        absent, expression = "None", f"({step.expression}) if {flag} else {step.otherwise}"
    members = {
        name: f"({text}) if ({step.condition}) else {absent}" for name, text in step.members.items()
    }
    return replace(
        step, expression=expression, members=members, light=step.light and absent != "None"
    )


def _describe(found: TensorType) -> str:
    batch = "*".join(["N", *(name for name, _ in found.folded)])
    return show((batch, *found.stored_shape))


def _comments(found: Class) -> Callable[[str], str]:
    """Each size as a number if all uses agree on it, else as the parameter or axis that it is."""
    uses = [{k: v.type for step in d.steps for k, v in step.results.items()} for d in found.drafts]

    def comment(stand_in: str) -> str:
        first = uses[0][stand_in]
        if any(use[stand_in].rank != first.rank for use in uses):
            return ""
        sizes: list[Any] = []
        for axis, (size, name) in enumerate(zip(first.shape, first.axes, strict=True)):
            if all(use[stand_in].shape[axis] == size for use in uses):
                sizes.append(size)
            else:
                short = isinstance(size, TracedInt) and re.fullmatch(
                    r"\(?([$\w *]+)\)?", size.source
                )
                sizes.append(short[1].replace("$", "") if short else name)
        return _describe(replace(first, shape=tuple(sizes)))

    return comment


def _documentation(graph: Graph) -> list[str]:
    takes = {value.name: f"{value.type.dtype} {_describe(value.type)}" for value in graph.inputs}
    gives = ", ".join(value.name for value in graph.outputs)
    listed = ", ".join(f"{name} as {form}" for name, form in takes.items())
    if len(lines := docstring(2, f"Takes {listed}; gives {gives}.")) == 1:
        return lines
    return docstring(2, f"Gives {gives}.", (f"{name}: {form}" for name, form in takes.items()))


def _method(
    name: str,
    draft: Draft,
    names: Names,
    resolve: Callable[[str], str],
    comment: Callable[[str], str] | None,
) -> list[str]:
    inputs = draft.graph.inputs
    named = [value.name for value in inputs if not value.type.lengths_of]
    wanted = ["x" if [value.name] == named == ["input"] else value.name for value in inputs]
    variables = dict(zip(draft.inputs, map(names.take, wanted), strict=True))
    count = len(draft.outputs)
    returns = (
        "Tensor"
        if count == 1
        else f"tuple[{', '.join(['Tensor'] * count) if count < 5 else 'Tensor, ...'}]"
    )
    lines = signature(1, name, ["self", *(f"{v}: Tensor" for v in variables.values())], returns)
    if comment is None:
        types = {key: value.type for step in draft.steps for key, value in step.results.items()}
        lines += _documentation(draft.graph)

        def comment(stand_in: str) -> str:
            return _describe(types[stand_in])

    return lines + write_body(
        2, draft.steps, variables, ", ".join(draft.outputs), names, comment, resolve
    )
