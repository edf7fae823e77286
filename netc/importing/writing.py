"""Layers as the text of a spec."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from netc.ir import REGISTRY

from .layers import Layer
from .lines import Line, merged, name_lines, short_form, tie, weights_of_lines
from .naming import Names
from .outputs import Target
from .source import Array

_NEVER_SHARED = ("from", "formula", "tie", "filters", "units")


@dataclass(frozen=True)
class Spec:
    text: str
    weights: dict[str, Array]
    inputs: list[str]
    outputs: list[str]
    layers: int
    target: Target | None


def flow(value: Any) -> str:
    """YAML on one line. The only text that is not a name is a formula."""
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {flow(inner)}' for key, inner in value.items())}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _wrapped(start: str, options: Mapping[str, Any]) -> Iterator[str]:
    """`start: {options}`, broken between options to fit 100 columns."""
    line = f"{start}: {{"
    for key, value in options.items():
        part = f"{key}: {flow(value)}"
        if not line.endswith("{"):
            line += ","
            if len(line) + len(part) > 98:
                yield line
                line = " " * (len(start) + 2)
            line += " "
        line += part
    yield line + "}"


def _shared(entries: Sequence[tuple[str, dict[str, Any]]]) -> dict[str, dict[str, Any]]:
    """Takes out the options that three or more layers, all those of an op, have in common."""
    by_op = defaultdict(list)
    for op, options in entries:
        by_op[op].append(options)
    defaults: dict[str, dict[str, Any]] = {}
    for op, uses in by_op.items():
        for key, value in list(uses[0].items()) if len(uses) > 2 else ():
            if key not in _NEVER_SHARED and all(use.get(key) == value for use in uses):
                defaults.setdefault(op, {})[key] = value
                for use in uses:
                    del use[key]
    return defaults


def _options(line: Line, above: Line | None, towers: int, x_is_taken: bool) -> dict[str, Any]:
    options = {"name": line.name} if line.name else {}
    own = dict(line.layer.options)
    by_name = x_is_taken and "formula" in own  # `x` would be both its input and the model's
    if line.sources != [above] and not by_name:
        sources: Any = [source.name for source in line.sources]
        options["from"] = sources if sources[1:] else sources[0]
    if "formula" in own:
        formula = re.sub(r"\bx\b", line.sources[0].name if by_name else "x", own["formula"])
        own["formula"] = ast.unparse(ast.parse(formula))  # with no spare brackets
    elif "towers" in REGISTRY[line.layer.op].model_fields and own.pop("towers", 1) != towers:
        own["towers"] = 1
    return options | own | line.keys


def _open_head(head: Line, target: str) -> list[str]:
    """Let the data decide the head's width. Gives the `train` section."""
    head.layer.options[str(REGISTRY[head.layer.op].main)] = f"${target}.classes"
    head.layer.options.pop("towers", None)
    head.keys["new"] = True
    return [
        "",
        f"train:  # for fine-tuning; with other classes, `{head.name}` starts afresh",
        "  optimizer: {type: adamw, lr: 1e-4}",
        f"  lr_scale: {{{head.name}: 10}}",
        "  schedule: cosine",
        "  epochs: 5",
        "  batch: 32",
    ]


def _layer_rows(op: str, options: Mapping[str, Any]) -> list[str]:
    if not options:
        return [f"  - {op}"]
    value = short_form(op, options)[op]
    return (
        [*_wrapped(f"  - {op}", value)] if isinstance(value, dict) else [f"  - {op}: {flow(value)}"]
    )


def write_spec(
    title: str,
    layers: Sequence[Layer],
    outputs: Sequence[Layer],
    target: Target | None,
    towers: int,
    names: Names,
) -> Spec:
    """The inputs come first in `layers`. They, the outputs and the target have their names."""
    found = merged(layers, outputs)
    inputs = [found[layer] for layer in layers if layer.op == "input"]
    lines = [line for line in dict.fromkeys(found.values()) if line.layer.op != "input"]
    above = [inputs[0] if len(inputs) == 1 else None, *lines[:-1]]
    pairs = list(zip(lines, above, strict=True))
    x_is_taken = names.claim("x", "") != "x"
    readers = [line for line, last in pairs if line.sources != [last]]
    readers += [line for line in lines if x_is_taken and line.layer.op == "expr"]
    name_lines(lines, names, {source for line in readers for source in line.sources})
    declarations = {line.name: line.layer.options for line in inputs}
    text, train = ["netc: 1", f"name: {title}"], []
    if target:
        found[outputs[0]].keys["predicts"] = target.name
        declared: dict[str, Any] = {"type": "tensor"}
        if target.classes:
            declared = {"type": "class", "classes": "$classes" if target.head else target.classes}
        if target.head:
            text.append(f"params: {{classes: {target.classes}}}  # with --data, as many as it has")
            train = _open_head(found[target.head], target.name)
        declarations[target.name] = declared | ({"shape": target.shape} if target.shape else {})
    owners: dict[tuple[str, str], Line] = {}
    for line in lines:
        tie(line, owners)
    entries = [(line.layer.op, _options(line, last, towers, x_is_taken)) for line, last in pairs]
    sections = {"inputs": declarations, "defaults": _shared(entries)}
    text += [f"towers: {towers}"] * (towers > 1)
    for section, mappings in sections.items():
        text += ["", f"{section}:"] * bool(mappings)
        text += [row for key, options in mappings.items() for row in _wrapped(f"  {key}", options)]
    text += ["", "layers:", *(row for entry in entries for row in _layer_rows(*entry))]
    ends = [found[layer] for layer in outputs]
    if ends != lines[-1:]:
        text += ["", f"outputs: {flow([line.name for line in ends])}"]
    return Spec(
        "\n".join([*text, *train, ""]),
        weights_of_lines(lines),
        [line.name for line in inputs],
        [line.name for line in ends],
        len(lines),
        target,
    )
