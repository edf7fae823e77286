"""Loading a model without copying its weights."""

import os

import numpy as np
import onnx
import pytest

import netc
import netc_runtime
from netc_runtime.skeletons import with_mapped_weights, without_weights
from tests.data.samples import refused

X = np.random.default_rng(0).random((3, 130), np.float32)


@pytest.fixture
def path(tmp_path, write):
    spec = write("""
        name: Net
        inputs: {x: {type: tensor, shape: [130]}}
        layers: [{dense: 131}, {dense: 133}, {dense: 2}]
    """)
    return netc.build(spec, tmp_path / "a build é").models[0]


def test_the_skeletons_are_the_model_that_onnx_reads(path):
    whole, bare = onnx.load(path), onnx.load_from_string(without_weights(path))
    mapped = onnx.load_from_string(with_mapped_weights(path))
    assert bare.graph.node == mapped.graph.node == whole.graph.node
    assert bare.metadata_props == mapped.metadata_props == whole.metadata_props
    tensors = list(zip(*(model.graph.initializer for model in (whole, bare, mapped)), strict=True))
    large = [three for three in tensors if not three[1].raw_data]
    assert len(large) == 2 and all(a.dims == b.dims == c.dims for a, b, c in tensors)
    for stored, _, reference in large:
        place = {entry.key: entry.value for entry in reference.external_data}
        start, size = int(place["offset"]), int(place["length"])
        assert start % 64 == 0 and path.read_bytes()[start : start + size] == stored.raw_data


def test_mapped_or_not_the_results_are_the_same(path, tmp_path):
    expected = netc_runtime.load(path, "cpu").predict(X).rows()
    link, rewritten = tmp_path / "link.onnx", tmp_path / "rewritten.onnx"
    link.symlink_to(path)
    model = onnx.load(path)
    model.doc_string += "moves the weights"
    onnx.save(model, rewritten)
    assert [with_mapped_weights(other) for other in (link, rewritten)] == [link, rewritten]
    for file in (path, link, rewritten):
        found = netc_runtime.load(file, "cpu", mapped=True).predict(X).rows()
        np.testing.assert_array_equal(found, expected)


@pytest.mark.skipif(os.name != "posix", reason="Windows locks a mapped file")
def test_a_mapped_file_may_be_replaced_and_not_written_to(path):
    model = netc_runtime.load(path, "cpu", mapped=True)
    expected = model.predict(X).rows()
    netc.export(path.parent)
    np.testing.assert_array_equal(model.predict(X).rows(), expected)
    model = netc_runtime.load(path, "cpu", mapped=True)
    os.utime(path, (0, 0))
    with refused("bad-model", "changed while it was in use"):
        model.predict(X)


@pytest.mark.parametrize("kept", [0, 1, 100_000, -1])
def test_a_cut_off_file(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with refused("bad-model", "it is cut off"):
        netc_runtime.load(path, "cpu", mapped=True)
