import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

from netc.diagnostics import error

from . import options
from .printing import json_line, print_json, reported

if TYPE_CHECKING:
    from netc.api.inspecting import Inspection
    from netc.backends.interface import Port

_LABELS = 20


def _say(text: str, indent: int = 0) -> None:
    """A file's own text must not move the terminal's cursor."""
    printable = "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    print(textwrap.fill(printable, 100, initial_indent=" " * indent, subsequent_indent=" " * 6))


def _print_ports(title: str, ports: "list[Port]", found: "Inspection") -> None:
    print(f"\n{title}")
    for port in ports:
        shape = "" if port.shape is None else f" [{', '.join(map(str, port.shape))}]"
        _say(f"{port.name}: {port.type}{shape}{', optional' * port.optional}", 2)
        for line in found.meanings.get(port.name, ()):
            _say(line, 4)


def _print_inspection(found: "Inspection") -> None:
    opsets = ", ".join(f"{domain} {version}" for domain, version in found.opsets.items())
    _say(f"{found.name or found.model.name}, written by {found.producer or 'an unnamed program'}")
    _say(f"{found.bytes / 1e6:,.2f} MB, {found.stored_numbers:,} stored numbers, opset {opsets}")
    if form := found.form:
        weights = "trained" if found.trained else "UNTRAINED"
        _say(f"{weights}, target {form.target}, {form.precision}")
        if form.comparison:
            _say(f"beside fp32: {json_line(form.comparison)}")
    else:
        print("the file does not say how to prepare its inputs, or what its outputs mean")
    _say("operators: " + ", ".join(f"{name} {n}" for name, n in found.operators.items()))
    _print_ports("inputs", found.inputs, found)
    _print_ports("outputs", found.outputs, found)
    for name, labels in found.labels.items():
        print()
        _say(f"labels of `{name}`")
        for number, label in enumerate(labels[:_LABELS]):
            _say(f"{number:>2}  {label}", 2)
        if len(labels) > _LABELS:
            _say(f"and {len(labels) - _LABELS:,} more, which --json lists", 2)
    if found.caller:
        print("\na caller, which --caller prints alone\n")
        print(textwrap.indent(found.caller, "  "), end="")


def command(
    model: options.ModelFile,
    caller: Annotated[
        bool, typer.Option("--caller", help="Print only a Python script that calls the model.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Describe an ONNX file: its tensors, preprocessing and labels, and how to call it."""
    from netc.api.inspecting import inspect

    with reported(as_json):
        found = inspect(model)
        if caller and not found.caller:
            raise error("bad-model", f"{model} takes more than arrays, so netc writes no caller")
    if as_json:
        print_json({"caller": found.caller} if caller else found)
    elif caller:
        print(found.caller, end="")
    else:
        _print_inspection(found)
