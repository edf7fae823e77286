from pathlib import Path

import numpy as np
import pytest

import netc
import netc_runtime
from netc_runtime import devices

from . import models, networks

# Only the lack of a GPU skips these: with one, a provider that does not start is a failure.
MISSING = devices._missing_gpu()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(bool(MISSING), reason=f"no GPU: {MISSING}")]


@pytest.fixture(scope="module")
def alexnet(tmp_path_factory):
    spec = Path(__file__).parents[2] / "specs/alexnet.yaml"
    return netc.build(spec, tmp_path_factory.mktemp("alexnet")).models


def test_every_compute_node_of_alexnet_is_on_the_gpu(alexnet):
    for path in alexnet:
        model = netc_runtime.load(path)
        assert (model.device, model.device_reason) == ("cuda", "a GPU was found")
        assert devices.nodes_on_cpu(model.session.native, path) == []


def test_alexnet_matches_the_cpu_as_batches_change(alexnet):
    cpu, cuda = (netc_runtime.load(alexnet[0], device) for device in ("cpu", "cuda"))
    first, second = np.random.default_rng(0).integers(256, size=(2, 3, 224, 224, 3), dtype=np.uint8)
    for images in (first, second, first, second[:1]):
        found, expected = (model.predict(images)["probs"] for model in (cuda, cpu))
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_a_strided_array_is_bound_in_its_own_order(tmp_path):
    model = netc_runtime.load(models.save(tmp_path / "model.onnx", models.FLATTEN), "cuda")
    assert model.run({"x": np.array([[0, 1], [2, 3]], np.float32).T})["y"].tolist() == [0, 2, 1, 3]


@pytest.mark.parametrize(
    ("document", "entry", "options"),
    [
        (networks.TRANSLATOR, "greedy", {}),
        (networks.TRANSLATOR, "beam", {"prompt": "a", "max_length": 5}),
        (networks.WRITER, "write", {"seed": 0}),
        (networks.WRITER, "write", {"seed": 0, "temperature": 0.5, "top_k": 3, "max_length": 12}),
    ],
)
def test_a_text_decoder_matches_the_cpu(tmp_path, document, entry, options):
    """With and without its optional inputs. `cuda` is an error if real work stays on the CPU."""
    texts = networks.sentences(5)
    found, expected = (
        networks.Exported(tmp_path, document, entry, device=device).model.generate(texts, **options)
        for device in ("cuda", "cpu")
    )
    assert found.texts() == expected.texts()


def test_a_pixel_decoder_matches_the_cpu(tmp_path):
    found, expected = (
        networks.Exported(tmp_path, networks.PAINTER, device=device).model.generate(n=3, seed=0)
        for device in ("cuda", "cpu")
    )
    assert (found.images() == expected.images()).all()
