"""`netc run` on files that netc did not write."""

import json

import numpy as np
import pytest

import netc
from tests.commands.test_generating import call

from . import models

X = np.arange(6, dtype=np.float32).reshape(3, 2)
GRAPHS = {
    "one": models.FLATTEN,
    "two": """(float[N,2] a, float[N,2] b) => (float[N,2] file, float[N,2] ratio) {
        file = Sub(a, b)
        ratio = Div(a, b)
    }""",
    "words": "(string[N] x) => (string[N] y) { y = Identity(x) }",
    "list": "(float[N,2] x) => (seq(float[N,2]) y) { y = SequenceConstruct(x) }",
}


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, graph in GRAPHS.items():
        models.save(tmp_path / f"{name}.onnx", graph)
    np.save("x.npy", np.asfortranarray(X))
    np.savez("x.npz", x=X)
    np.savez_compressed("unnamed.npz", X)
    np.savez("ab.npz", b=2 * X, a=X)


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "unnamed.npz"])
def test_one_input(name):
    assert call("run", "one.onnx", name).stdout == "y: float32 [6]\n[0. 1. 2. 3. 4. 5.]\n"
    call("run", "one.onnx", name, "-o", "y.npy")
    assert np.load("y.npy").tolist() == [0, 1, 2, 3, 4, 5]


def test_several_inputs_and_outputs_go_by_name():
    found = json.loads(call("run", "two.onnx", "ab.npz", "-o", "out.npz", "--json").stdout)
    assert found["outputs"]["ratio"][0] == [None, 0.5]
    with np.load("out.npz") as arrays:
        assert arrays.files == ["file", "ratio"] and (arrays["file"] == -X).all()
    assert (netc.run_tensors("two.onnx", "ab.npz")["file"] == -X).all()


def test_strings_are_saved_without_a_pickle_and_are_not_made_up():
    np.save("words.npy", ["a", "é"])
    call("run", "words.onnx", "words.npy", "-o", "y.npy")
    assert np.load("y.npy").tolist() == ["a", "é"]
    assert "`x` is no tensor of numbers" in call("bench", "words.onnx", status=1).stderr


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("one.onnx", "bad-input", "one NPY or NPZ file"),
        ("one.onnx x.npy --seed 1", "bad-input", "only on raw tensors"),
        ("one.onnx missing.npy", "no-data", "missing.npy"),
        ("one.onnx two.onnx", "bad-input", "no NPY or NPZ"),
        ("one.onnx double.npy", "bad-input", "double.npy: `x` is float32 [N, 2], not float64"),
        ("one.onnx wide.npy", "bad-input", "not float32 [2, 3]"),
        ("one.onnx ab.npz", "bad-input", "takes `x`, not `b`, `a`"),
        ("one.onnx cut.npz", "bad-data", "cut.npz"),
        ("one.onnx pickled.npz", "bad-data", "pickled.npz"),
        ("one.onnx x.npy -o x.npy", "bad-option", "is an input"),
        ("one.onnx x.npy -o y.csv", "bad-option", "NPY or NPZ"),
        ("two.onnx x.npy", "bad-input", "`a`, `b`"),
        ("two.onnx ab.npz -o y.npy", "bad-option", "holds one array"),
        ("two.onnx unequal.npz", "run-failed", "two.onnx"),
        ("list.onnx x.npy", "bad-model", "`y` is a seq"),
    ],
)
def test_each_fault_is_named(tmp_path, line, code, words):
    np.save("double.npy", X.astype(float))
    np.save("wide.npy", X.T)
    np.savez("unequal.npz", a=X, b=X[:2])
    np.savez("pickled.npz", x=np.array([{}]))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "x.npz").read_bytes()[:-30])
    result = call("run", *line.split(), status=1)
    assert result.stderr.startswith(f"error[{code}]") and words in result.stderr
