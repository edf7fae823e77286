"""Running a graph in the making, to see what its values hold."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from netc.backends.onnx import build_model, save_model
from netc.diagnostics import error
from netc.ir import CHANNELS, Value
from netc.ops.activations import Softmax
from netc.passes.speed import Program
from netc.passes.speed.ranges import Range
from netc_runtime import Model, data


class Probe:
    """Gives any of a program's values. A decoder's graph runs as in training, on a whole answer."""

    def __init__(self, program: Program, values: Sequence[Value], scratch: Path) -> None:
        graph = replace(program.graph, outputs=tuple(values))
        names = [f"probe:{index}" for index in range(len(values))]
        model = build_model(graph, names, {})
        for output in model.proto.graph.output:  # `map` folds an axis into the batch
            output.type.tensor_type.ClearField("shape")
        save_model(model, program.arrays, scratch / "probe.onnx")
        self._model, self._inputs = Model(scratch / "probe.onnx", "cpu"), graph.inputs

    def __call__(self, batch: data.Arrays) -> list[np.ndarray]:
        feed = {v.name: batch[v.name].astype(v.type.dtype, copy=False) for v in self._inputs}
        return list(self._model.run(feed).values())


def results(program: Program) -> list[Value]:
    """The outputs, and for a softmax its scores, whose errors it would hide."""
    nodes = (program.producers.get(value) for value in program.graph.outputs)
    return [
        node.inputs[0] if node and isinstance(node.op, Softmax) else value
        for value, node in zip(program.graph.outputs, nodes, strict=True)
    ]


def find_ranges(
    program: Program, batches: Iterable[data.Arrays], scratch: Path
) -> dict[Value, Range]:
    ranges = {
        value: Range(value.type.channel_axis + 1 if CHANNELS in value.type.axes else None)
        for value in (*program.graph.inputs, *program.producers)
        if value.type.dtype == "float32"
    }
    probe, count = Probe(program, list(ranges), scratch), 0
    for batch in batches:
        count += 1
        for found, array in zip(ranges.values(), probe(batch), strict=True):
            found.add(array)
    if not count:
        raise error("bad-image", "none of the images for calibration can be read")
    return ranges
