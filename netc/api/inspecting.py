"""`netc inspect`."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from netc.backends.caller import write_caller
from netc.backends.interface import Port, interface_of
from netc.diagnostics import error
from netc_runtime.contract import Form
from netc_runtime.data import Class, Field, Labels, Mask
from netc_runtime.outline import Outline, require_file, with_bodies
from netc_runtime.predictions import label_names
from netc_runtime.sessions import Recipe, Settings

from .faults import Location, reporting
from .meanings import meanings


@dataclass(frozen=True)
class Inspection:
    model: Path
    name: str
    producer: str
    bytes: int  # with the files of weights beside it
    stored_numbers: int
    opsets: dict[str, int]
    operators: dict[str, int]
    inputs: list[Port]
    outputs: list[Port]
    caller: str | None  # None if an input is no array that NumPy can hold
    # The rest is None or empty for a file that netc did not write.
    trained: bool | None
    form: Form | None
    any_size: bool | None
    meanings: dict[str, list[str]]  # for each tensor: how to prepare it, or how to read it
    labels: dict[str, list[str]]


def _labels(fields: tuple[Field, ...]) -> dict[str, list[str]]:
    return {f.name: label_names(f) for f in fields if isinstance(f, Class | Labels | Mask)}


@reporting
def inspect(model: Location) -> Inspection:
    """What any ONNX file takes and gives, and a script that calls it. The model is not run."""
    path = Path(model)
    require_file(path)
    outline = Outline(Recipe(path, Settings(), path.parent))
    proto, graphs = outline.proto, list(with_bodies(outline.proto.graph))
    interface = interface_of(proto, path)
    contract = interface.contract
    operators = Counter(str(node.op_type) for graph in graphs for node in graph.node)
    try:
        described = meanings(contract, interface, proto) if contract else {}
        labels, caller = _labels(contract.fields if contract else ()), write_caller(interface, path)
    except (ValueError, TypeError, LookupError, ArithmeticError) as failure:
        cause = " ".join(str(failure).splitlines()[:2])
        raise error("bad-model", f"{path} has damaged netc metadata: {cause!r}") from None
    return Inspection(
        model=path,
        name=str(contract.name if contract else proto.graph.name),
        producer=f"{proto.producer_name} {proto.producer_version}".strip(),
        bytes=path.stat().st_size + sum(outline.external.values()),
        stored_numbers=sum(math.prod(t.dims) for graph in graphs for t in graph.initializer),
        opsets={str(opset.domain) or "ai.onnx": opset.version for opset in proto.opset_import},
        operators=dict(operators.most_common()),
        inputs=list(interface.inputs.values()),
        outputs=list(interface.outputs.values()),
        caller=caller,
        trained=contract.trained if contract else None,
        form=outline.form if contract else None,
        any_size=contract.any_size if contract else None,
        meanings=described,
        labels=labels,
    )
