"""A model with two inputs and two outputs, its results in NumPy, and checks for any device."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx

from netc_runtime import data
from netc_runtime.contract import Form, Output

from . import models

_GRAPH = """(float[N,3] x, int64[N] kind) => (float[N,3] scaled, float[N] found)
<float[3] table = {10, 20, 30}, float[3] scale = {1, 2, 3}> {
    scaled = Mul(x, scale)
    found = Gather(table, kind)
}"""
ROW_BYTES = 20


def save(folder, **form):
    fields, outputs = [data.Tensor("x", (3,)), models.KIND], [Output("scaled"), Output("found")]
    return with_form(models.save(folder / "mixer.onnx", _GRAPH, fields, outputs), **form)


def with_form(path, **form):
    proto = onnx.load(path)
    for key, value in Form(**form).metadata().items():
        proto.metadata_props.add(key=key, value=value)
    onnx.save(proto, path)
    return path


def batch(rows, seed=0):
    random = np.random.default_rng([seed, rows])
    return {"x": random.random((rows, 3), np.float32), "kind": random.integers(3, size=rows)}


def assert_right(results, feeds):
    for found, feed in zip(results, feeds, strict=True):
        np.testing.assert_array_equal(found["scaled"], feed["x"] * np.float32([1, 2, 3]))
        np.testing.assert_array_equal(found["found"], 10 * (feed["kind"] + 1))


def a_b_a_smaller():
    """Often enough for each size to be captured, with a return to the first."""
    a, b = batch(4), batch(4, seed=1)
    return [a, b, a, b, a, *(batch(2, seed) for seed in range(5)), batch(7), a, b]


def check_threads(model, sizes, run=None):
    """Every thread has its own data, and looks at its results only at the end."""

    def work(seed):
        feeds = [batch(size, seed * 100 + step) for size in sizes for step in range(5)]
        assert_right([(run or model.run)(feed) for feed in feeds], feeds)
        assert_right(model.session.stream(feeds), feeds)
        labels = [models.KIND.labels[kind] for kind in feeds[0]["kind"]]
        assert_right([model.predict(feeds[0]["x"], labels)], feeds[:1])

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))
