"""Random models, whole and damaged."""

import faulthandler
import shutil

import numpy as np
import onnxruntime as ort
import pytest

import netc
from netc.importing import limits
from tests.fuzz import seeds
from tests.support import relative_error

from .fuzzing import damaged, valid_model
from .graphs import results

MODELS, DAMAGES = 10, 6
# Low, so that a model just inside them is quick, and one that slips past them stands out.
LIMITS = {"MOST_VALUES": 2**23, "MOST_INPUT_VALUES": 2**20, "MOST_OPERATIONS": 10**9}


def values(model):
    sizes = model.graph.input[0].type.tensor_type.shape.dim
    return (
        np.random.default_rng(1).normal(0, 3, [size.dim_value or 1 for size in sizes]).astype("f")
    )


def run(model):
    options = ort.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return session.run(None, {"input": values(model)})[0]


def attempt(content, folder):
    """The import, or the code of its refusal."""
    (folder / "model").mkdir(exist_ok=True)
    for name in ("outside.bin", "model/own.bin"):
        np.ones(256, "f").tofile(folder / name)
    (folder / "model/net.onnx").write_bytes(content)
    shutil.rmtree(folder / "out", ignore_errors=True)
    try:
        return netc.import_model(folder / "model/net.onnx", folder / "out")
    except netc.Error as failure:
        assert not (folder / "out").exists()
        assert "not enough memory" not in str(failure)
        return failure


def check_whole(model, folder):
    """It is imported rightly, or its nodes are named: the import's check has nothing to find."""
    found = attempt(model.SerializeToString(), folder)
    if isinstance(found, netc.Error):
        assert found.diagnostics[0].code == "unsupported-op", found
        return False
    (own,), expected = results(found, values(model)), run(model)
    if own.ndim == 4 and "predicts" in found.spec.read_text():  # its classes may have moved
        own, expected = np.sort(own, None), np.sort(expected, None)
    assert relative_error(own.ravel(), expected.ravel()) < 1e-3
    return True


@pytest.fixture(autouse=True)
def _low_limits(monkeypatch):
    for name, value in LIMITS.items():
        monkeypatch.setattr(limits, name, value)
    yield
    faulthandler.cancel_dump_traceback_later()


def test_a_model_is_imported_or_refused_with_an_error(tmp_path):
    imported, codes = [], set()
    for seed in seeds(MODELS):
        print("seed", seed)
        faulthandler.dump_traceback_later(120, exit=True, file=2)
        model = valid_model(seed, run)
        imported.append(check_whole(model, tmp_path))
        for turn in range(DAMAGES):
            found = attempt(damaged(model, DAMAGES * seed + turn), tmp_path)
            codes.add(found.diagnostics[0].code if isinstance(found, netc.Error) else "imported")
    assert sum(imported) > len(imported) / 2
    assert {"bad-model", "imported"} <= codes
