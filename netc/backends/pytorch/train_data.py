"""What train.py says of the data: its fields, its source, word vectors and samples."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.ir import Code, call, literal, unless
from netc.ir.network import Network, Record
from netc.ops.dense import Embed
from netc.passes import inline

from .model_file import entry_method

_FIELD_DEFAULTS = {
    "fit_by": "crop",
    "interpolation": "bilinear",
    "target": False,
    "shortest": 1,
    "eos": False,
    "dither": False,
    "missing": False,
    "unknown": False,
    "distribution": "normal",
}
_SOURCE_DEFAULTS = {"test": 0.0, "seed": 0, "encoding": "utf-8"}


def _chosen(record: Record, defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value != defaults.get(key)}


def field_code(record: Record) -> Code:
    options = _chosen(record, _FIELD_DEFAULTS)
    return call(f"data.{options.pop('kind').capitalize()}", options.pop("name"), **options)


def _path(path: str, folder: Path) -> Code:
    """Relative, so that the project can move to another machine with its data."""
    if Path(path).drive == folder.absolute().drive:
        path = os.path.relpath(path, folder.resolve())
    return Code(f"HERE / {literal(Path(path).as_posix())}")


def vectors_code(network: Network, folder: Path) -> list[Code]:
    """The embeddings that start from a file, each with the input whose tokens it holds."""
    flat = inline(network.graph)
    texts = {value: value.name for value in flat.inputs}
    found = {}
    for node in flat.nodes:
        if node.inputs and node.outputs[0].type.is_text:
            texts[node.outputs[0]] = texts[node.inputs[0]]
        if isinstance(node.op, Embed) and node.op.vectors:
            path = _path(node.op.vectors, folder)
            found[node.module] = call("kit.Vectors", node.module, texts[node.inputs[0]], path)
    return list(found.values())


def source_code(record: Record, folder: Path) -> Code:
    options = _chosen(record, _SOURCE_DEFAULTS)
    if "rows" in options:
        options["rows"] = list(options["rows"])
    for key in ("location", "base"):
        if key in options and os.path.isabs(options[key]):
            options[key] = _path(options[key], folder)
    return call("data.Source", **options)


def _same(own: Record | None, trained: Record | None) -> bool:
    """Whether an entry's field is the network's, to which training may add."""
    return own == trained or bool(own and trained and {**trained, **own} == trained)


def samples_code(network: Network) -> Code | None:
    """The first entry that draws the network's image from inputs that training has."""
    for entry in network.entries:
        inputs = [value.name for value in entry.graph.inputs]
        noises = {
            name: record for name, record in entry.fields.items() if record["kind"] == "noise"
        }
        own = [
            name for name in inputs if not _same(entry.fields.get(name), network.fields.get(name))
        ]
        for index, value in enumerate(entry.graph.outputs):
            name = entry.predicts.get(value.name, "")
            is_image = network.fields.get(name, {}).get("kind") == "image"
            if is_image and {*own} <= noises.keys() and name not in own:
                return call(
                    "kit.Samples",
                    entry_method(network, entry),
                    [field_code(noises[name]) if name in noises else name for name in inputs],
                    name,
                    output=unless(0, index),
                    logits=unless(
                        False, bool(network.fields[name]["levels"]) and not value.type.probabilities
                    ),
                    decoded=unless(False, bool(entry.decoding)),
                )
    return None
