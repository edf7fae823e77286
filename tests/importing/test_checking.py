"""The check that stands between a faulty converter and the user."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper

import netc
from netc.importing.layers import CONVERTERS
from tests.support import relative_error

from .graphs import Graph, results
from .test_bad_models import refusal

X = "input"


def spoil(monkeypatch, op, change):
    def faulty(builder, step):
        change((view := convert(builder, step)).layer)
        return view

    convert = CONVERTERS[op]
    monkeypatch.setitem(CONVERTERS, op, faulty)


def a_little_larger(layer):
    layer.weights["weight"] = layer.weights["weight"] * np.float32(1.001)


def test_float16_is_compared_as_closely_as_float32(tmp_path, monkeypatch):
    g, x = Graph([1, 64], dtype=np.float16), np.linspace(-1, 1, 64, dtype=np.float32)[None]
    weight = g.random.normal(size=(64, 5)).astype(np.float16)
    half = g.Constant(value=numpy_helper.from_array(np.array(0.5, np.float16)))
    g.Mul(g.MatMul(g.Cast(X, to=TensorProto.FLOAT16), weight), half)
    imported = netc.import_model(g.save(tmp_path), tmp_path / "out")
    assert relative_error(results(imported, x)[0], x @ weight.astype(float) / 2) < 1e-5
    assert "float16" in imported.remarks[-1].message
    spoil(monkeypatch, "MatMul", a_little_larger)
    assert refusal(tmp_path / "net.onnx").code == "mismatch"


def test_magnified_rounding_passes_and_hides_no_fault(tmp_path, monkeypatch):
    g = Graph([1, 3, 32, 32])
    y = g.Tanh(g.Mul(g.Conv(X, g.weight(4, 3, 3, 3)), 3000.0))
    g.ConvTranspose(y, g.weight(4, 4, 1, 1))
    imported = netc.import_model(g.save(tmp_path), tmp_path / "out", mean=127, std=57)
    assert 1e-4 < imported.difference < 1e-2
    spoil(monkeypatch, "ConvTranspose", a_little_larger)
    assert refusal(tmp_path / "net.onnx", mean=127, std=57).code == "mismatch"


@pytest.mark.parametrize(
    ("op", "write", "change"),
    [
        ("LRN", lambda g: g.LRN(X, size=5, alpha=1e-5), lambda layer: layer.options.update(size=3)),
        ("Clip", lambda g: g.Clip(X, 0.0, 6.0), lambda layer: setattr(layer, "op", "relu")),
    ],
)
def test_a_fault_that_only_large_values_show(op, write, change, tmp_path, monkeypatch):
    write(g := Graph([1, 8, 4, 4]))
    spoil(monkeypatch, op, change)
    assert refusal(g.save(tmp_path)).code == "mismatch"


def test_a_killed_import_leaves_a_folder_that_the_next_can_use(tmp_path):
    g = Graph([1, 4])
    g.Relu(X)
    (tmp_path / "out/.partial-import").mkdir(parents=True)
    (tmp_path / "out/.partial-import/model.onnx").write_text("half")
    (tmp_path / "out/.lock").touch()
    imported = netc.import_model(g.save(tmp_path), tmp_path / "out")
    assert onnx.load(imported.model).graph.node
    assert not list(imported.folder.glob(".p*"))
