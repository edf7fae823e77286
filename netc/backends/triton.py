"""One model's folder in a repository for Triton Inference Server."""

import json

from netc_runtime.contract import Contract, Form
from netc_runtime.data import Class, Labels
from netc_runtime.data.provenance import KEY
from netc_runtime.predictions import label_names

from .interface import Interface, Port

MODEL = "1/model.onnx"
_QUEUE_MICROSECONDS = 100
_LINE_BREAKS = str.maketrans({"\n": "\\n", "\r": "\\r"})


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _section(key: str, lines: list[str]) -> list[str]:
    return [f"{key} {{", *(f"  {line}" for line in lines), "}"]


def _tensor(port: Port, batched: bool) -> list[str]:
    """Triton leaves the batch axis out of `dims`, and needs one axis there at least."""
    sizes = [size if isinstance(size, int) else -1 for size in (port.shape or ())[batched:]]
    return [
        f"name: {_quoted(port.name)}",
        f"data_type: TYPE_{port.type.upper().replace('FLOAT', 'FP')}",
        f"dims: {sizes or [1]}",
        *["reshape { shape: [] }"] * (batched and not sizes),
        *["optional: true"] * port.optional,
    ]


def _labels(interface: Interface, contract: Contract) -> dict[str, list[str]]:
    """Triton names a score by its place, which is wrong for one unit that scores two classes."""
    return {
        output.name: label_names(field)
        for output in contract.outputs
        if isinstance(field := contract.target_of(output), Class | Labels)
        and interface.outputs[output.name].shape == ("N", field.count)
    }


def triton_files(name: str, interface: Interface, form: Form, max_batch: int) -> dict[str, str]:
    """The texts that go beside `MODEL`. With a `max_batch` of 0, Triton passes each request on."""
    contract, batched = interface.contract, max_batch > 0
    assert contract is not None
    files = {"metadata.json": contract.metadata()[KEY] + "\n"}
    lines = [f"name: {_quoted(name)}", 'backend: "onnxruntime"', f"max_batch_size: {max_batch}"]
    for port in interface.inputs.values():
        if batched and not port.shape:  # one number cannot serve the requests of several clients
            lines.append(f"# {port.name} keeps its default; export with --max-batch 0 to send it.")
        else:
            lines += _section("input", _tensor(port, batched))
    labels = _labels(interface, contract) if batched else {}
    for number, port in enumerate(interface.outputs.values()):
        settings = _tensor(port, batched)
        if port.name in labels:
            file = f"labels{number or ''}.txt"
            files[file] = "".join(f"{x.translate(_LINE_BREAKS)}\n" for x in labels[port.name])
            settings.append(f"label_filename: {_quoted(file)}")
        lines += _section("output", settings)
    if batched:
        delay = f"max_queue_delay_microseconds: {_QUEUE_MICROSECONDS}"
        lines += _section("dynamic_batching", [delay])
    if form.target != "portable" or form.precision == "int8":
        kind = "KIND_GPU" if form.target == "cuda" else "KIND_CPU"
        lines += _section("instance_group", [f"kind: {kind}"])
    return files | {"config.pbtxt": "\n".join(lines) + "\n"}
