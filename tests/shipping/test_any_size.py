"""`netc export --any-size`, against the routine that Pillow runs."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import netc
import netc_runtime
from netc.backends.onnx import add_framing
from netc.backends.onnx.graph import declare
from netc_runtime.data import Image
from netc_runtime.data.images import open_image
from netc_runtime.devices import open_session
from netc_runtime.gpu.providers import cuda_obstacle

from . import builds

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def framing(field, device="cpu"):
    ends = [[declare(name, "uint8", ["N", *field.size, field.shape[0]])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "net", *ends)
    add_framing(graph, [field])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)
    onnx.checker.check_model(model, full_check=True)
    session = open_session(model.SerializeToString(), device)
    return lambda pixels: session.run({"x": pixels})["y"].astype(int)


@pytest.mark.parametrize("device", DEVICES)
def test_random_framings_of_noise_give_pillows_pixels(device):
    if device == "cuda" and (obstacle := cuda_obstacle()):
        pytest.skip(obstacle)
    random = np.random.default_rng(0)
    for trial in range(36):
        shape = (int(random.choice([1, 3])), *random.integers(4, 20, 2).tolist())
        resize = min(shape[1:]) + int(random.integers(6))
        fit, method = ("crop", "crop", "stretch")[trial % 3], ("bilinear", "bicubic")[trial % 2]
        field = Image("x", shape, resize, fit, method)
        run = framing(field, device)
        for size in (*random.integers(8, 90, (3, 2)), field.size, field.uncropped().size):
            pixels = random.integers(64, 192, (2, *size, shape[0]), np.uint8)
            expected = [field.decode(one, Path()) for one in pixels]
            assert np.abs(run(pixels) - expected).max() <= 2, (field, size)


def test_nearest_picks_pillows_pixels():
    field = Image("x", (1, 8, 8), 16, interpolation="nearest")
    for size in ((48, 80), (32, 32), (5, 5), (35, 35)):
        pixels = np.random.default_rng(0).integers(256, size=(1, *size, 1), dtype=np.uint8)
        assert np.array_equal(framing(field)(pixels)[0], field.decode(pixels[0], Path()))


def test_a_thin_strip_is_cut_before_it_is_enlarged():
    field = Image("x", (1, 256, 256))
    strip = (np.arange(1_000_000) % 200).astype(np.uint8)  # enlarged whole, it is 65 GB
    for pixels in (strip.reshape(1, -1, 1), strip.reshape(-1, 1, 1)):
        assert np.abs(framing(field)(pixels[None])[0] - field.decode(pixels, Path())).max() <= 20


@pytest.mark.parametrize(
    ("target", "precision"), [("portable", "fp32"), ("cpu", "int8"), ("cuda", "fp16")]
)
def test_every_form_answers_as_it_does_at_a_fixed_size(tmp_path, target, precision):
    folder, photos = builds.classifier(tmp_path), tmp_path / "photos"
    photos.mkdir()
    files = [builds.photograph(photos / f"{n}.png", (30 + 5 * n, 41), n) for n in range(8)]
    options = {"target": target, "precision": precision, "max_loss": 100}
    options["data"] = None if precision == "fp32" else photos
    (fixed,), (free,) = (netc.export(folder, any_size=flag, **options) for flag in (False, True))
    assert free.name == fixed.name.replace(".onnx", ".any_size.onnx")
    expected, model = netc_runtime.load(fixed).predict(files)["scores"], netc_runtime.load(free)
    np.testing.assert_allclose(model.predict(files)["scores"], expected, atol=1e-4)
    for file, scores in zip(files, expected, strict=True):
        found = model.run({"image": np.asarray(open_image(file))[None]})["scores"][0]
        np.testing.assert_allclose(found, scores, atol=0.1)
    assert len(netc.run(free, photos).rows) == 8


def test_a_decoder_takes_any_size_and_both_kinds_verify(tmp_path):
    folder = builds.writer(tmp_path / "writer", builds.PHOTO)
    photo = builds.photograph(tmp_path / "a.png")
    (path,) = netc.export(folder, any_size=True)
    found = netc_runtime.load(path).run({"source": np.asarray(open_image(photo))[None]})
    expected = netc_runtime.load(folder / "model.onnx").predict(photo)
    assert np.array_equal(found["target"], expected["target"])
    for built in (folder, builds.classifier(tmp_path / "classifier")):
        assert netc.verify(built, *netc.export(built, any_size=True))[0].difference < 1e-4


def test_what_cannot_be_resized_is_refused(tmp_path):
    with pytest.raises(netc.Error, match="takes no image"):
        netc.export(builds.painter(tmp_path / "a"), any_size=True)
    folder = builds.classifier(tmp_path / "b", {"type": "image", "shape": [4, 4, 4]})
    with pytest.raises(netc.Error, match="alpha channel"):
        netc.export(folder, any_size=True)
