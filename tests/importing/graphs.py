"""Small ONNX models, written node by node."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper, numpy_helper

import netc
import netc_runtime
from tests.support import relative_error


class Graph:
    """`graph.Conv(x, w, pads=...)` adds a node, and gives its output. Arrays become constants."""

    def __init__(self, shape, opset=17, name="input", dtype=np.float32):
        self.shape, self.opset, self.input, self.dtype = shape, opset, name, np.dtype(dtype)
        self.nodes, self.tensors, self.random = [], [], np.random.default_rng(0)

    def weight(self, *shape, name=None, low=-1):
        values = self.random.uniform(low, 1, shape) / np.prod(shape[1:]) ** 0.5
        return self.constant(values.astype(np.float32), name)

    def constant(self, value, name=None):
        value = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.tensors.append(numpy_helper.from_array(value, name or f"c{len(self.tensors)}"))
        return self.tensors[-1].name

    def __getattr__(self, op):
        def add(*inputs, out=None, **attributes):
            names = [found if isinstance(found, str) else self.constant(found) for found in inputs]
            output = out or f"t{len(self.nodes)}"
            self.nodes.append(helper.make_node(op, names, [output], **attributes))
            return output

        return add

    def model(self, *outputs):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info(self.input, kind, self.shape)]
        declared = [onnx.ValueInfoProto(name=name) for name in outputs or self.nodes[-1].output]
        graph = helper.make_graph(self.nodes, "graph", inputs, declared, self.tensors)
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=8)

    def save(self, folder, *outputs):
        onnx.save(self.model(*outputs), folder / "net.onnx")
        return folder / "net.onnx"


def row_by_row(path, x):
    session = ort.InferenceSession(path, providers=["CPUExecutionProvider"])
    rows = [session.run(None, {session.get_inputs()[0].name: row[None]}) for row in x]
    return [np.concatenate(parts) for parts in zip(*rows, strict=True)]


def results(imported, x):
    model = netc_runtime.load(imported.model, "cpu")
    return list(model.run({model.contract.inputs[0]: x}).values())


def layers(imported):
    """The lines of the spec's `layers`."""
    text = imported.spec.read_text(encoding="utf-8").partition("layers:\n")[2].partition("\n\n")[0]
    return [" ".join(line.split()) for line in text.split("  - ")[1:]]


def imported_alike(graph, folder, *outputs, size=13, **options):
    path = graph.save(folder, *outputs)
    imported = netc.import_model(path, folder / "out", **options)
    shape = [4, *(n if isinstance(n, int) else size for n in graph.shape[1:])]
    x = np.random.default_rng(1).standard_normal(shape, np.float32)
    for found, expected in zip(results(imported, x), row_by_row(path, x), strict=True):
        assert relative_error(found, expected) < 1e-4
    return imported
