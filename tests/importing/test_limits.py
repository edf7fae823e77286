"""Small files that ask for a great deal. Each is refused before anything large is made."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from netc.importing.source import Source

from .graphs import Graph, imported_alike
from .test_bad_models import refusal

X = "input"


def nodes():
    g, y = Graph([1, 4]), X
    for _ in range(20_001):
        y = g.Neg(y)
    return g.model()


def with_functions(depth, calls):
    model, opsets = Graph([1, 4]).model("y"), [helper.make_opsetid(d, 17) for d in ("", "own")]
    model.graph.node.append(helper.make_node("f0", [X], ["y"], domain="own"))
    for level in range(depth):
        op, domain = (f"f{level + 1}", "own") if level + 1 < depth else ("Neg", "")
        body = [helper.make_node(op, [f"v{n}"], [f"v{n + 1}"], domain=domain) for n in range(calls)]
        function = helper.make_function("own", f"f{level}", ["v0"], [f"v{calls}"], body, opsets)
        model.functions.append(function)
    model.opset_import.append(opsets[1])
    return model


def weights():
    model = simple(lambda g: g.Add(X, "w0"))
    for index in range(5):
        tensor = model.graph.initializer.add(name=f"w{index}", dims=[2**30], data_type=1)
        tensor.data_location = TensorProto.EXTERNAL
        tensor.external_data.add(key="location", value="same.bin")
    return model


def simple(write, shape=(1, 1, 8, 8)):
    write(g := Graph(list(shape)))
    return g.model()


def many_at_once(g):
    wide = g.Expand(X, [1, 2**22, 8, 8])
    return g.Sum(*(g.Neg(wide) for _ in range(9)))


def computed_size(g):
    side = g.Mul(g.Shape(g.Relu(X)), [1, 1, 10**5, 10**5])
    return g.Add(X, g.ReduceSum(g.ConstantOfShape(side)))


def sparse(g):
    values = helper.make_tensor("v", TensorProto.FLOAT, [1], [1])
    places = helper.make_tensor("i", TensorProto.INT64, [1], [0])
    constant = g.Constant(sparse_value=helper.make_sparse_tensor(values, places, [2**33]))
    return g.Add(X, g.ReduceSum(constant))


def convolution(g):
    return g.Conv(X, g.ConstantOfShape([1, 1, 3000, 3000]), pads=[3000] * 4)


TOO_LARGE = {
    "nodes": nodes,
    "inputs of a node": lambda: simple(lambda g: g.Sum(*[X] * 10_001)),
    "functions that multiply": lambda: with_functions(10, 10),
    "deep functions": lambda: with_functions(18, 1),
    "weights": weights,
    "batch": lambda: simple(lambda g: g.Relu(X), (10**9, 4)),
    "free batch": lambda: simple(lambda g: g.Relu(X), ("n", 10**8)),
    "constant": lambda: simple(computed_size),
    "sparse constant": lambda: simple(sparse),
    "range": lambda: simple(lambda g: g.Add(X, g.ReduceSum(g.Range(0.0, 1e10, 1.0)))),
    "result": lambda: simple(lambda g: g.Resize(X, "", np.float32([1, 1, 1e4, 1e4]))),
    "results at once": lambda: simple(many_at_once),
    "convolution": lambda: simple(convolution),
    "pool": lambda: simple(lambda g: g.MaxPool(X, kernel_shape=[2000] * 2, pads=[1999] * 4)),
    "lrn": lambda: simple(lambda g: g.LRN(X, size=5), (1, 10**4, 1, 1)),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_model_over_a_limit_is_refused(name, tmp_path, monkeypatch):
    def run(source, feeds, wanted):
        assert feeds == [{}]  # arithmetic on shapes
        return original(source, feeds, wanted)

    original = Source.run
    monkeypatch.setattr(Source, "run", run)
    onnx.save(TOO_LARGE[name](), tmp_path / "net.onnx")
    assert refusal(tmp_path / "net.onnx").code == "too-large"


def test_a_size_that_the_data_decides_is_refused(tmp_path):
    g = Graph([1, 2])
    g.Expand(X, g.Cast(g.Reshape(g.Mul(X, 1e9), [2]), to=TensorProto.INT64), name="any")
    assert "cannot tell the size of its result): 'any'" in refusal(g.save(tmp_path)).label


def test_long_chains_and_names_need_no_recursion_or_backtracking(tmp_path):
    g = Graph([1, 3])
    y = g.MatMul(X, g.weight(3, 3, name=".weight" * 40 + "!"))
    for _ in range(1100):
        y = g.Reshape(y, "c1" if g.tensors[1:] else [-1, 3])
    g.Div(X, g.Add(g.Abs(y), 2.0))
    imported_alike(g, tmp_path)
