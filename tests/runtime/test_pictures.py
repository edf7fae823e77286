"""Running models that draw images, or turn them into vectors."""

from pathlib import Path

import numpy as np
import pytest

import netc
from tests.training.projects import refusal

from .networks import (
    AUTOENCODER,
    CONDITIONAL,
    GENERATOR,
    KIND,
    PAINTER,
    Exported,
    read_image,
    write_images,
)


def pictures_in(folder):
    return {path.name: read_image(path).tolist() for path in sorted(folder.iterdir())}


def test_a_sample_is_the_networks_image_of_its_own_noise(tmp_path):
    net = Exported(tmp_path, GENERATOR)
    netc.run(net.model, n=3, seed=7, output=tmp_path / "out")
    for row in range(3):
        noise = np.random.default_rng([7, row]).standard_normal(3, np.float32)
        found = read_image(tmp_path / f"out/sample_7_000{row + 1}.png")
        np.testing.assert_allclose(found, net.torch(z=noise)[0] * 255, atol=0.51)


@pytest.mark.parametrize("document", [GENERATOR, PAINTER])
def test_the_same_seed_gives_the_same_pictures(tmp_path, monkeypatch, document):
    model = Exported(tmp_path, document).model
    netc.run(model, n=4, seed=1, output=tmp_path / "a")
    monkeypatch.setattr("netc_runtime.batching._BYTES", 1)
    for seed in (1, 2):
        netc.run(model, n=4, seed=seed, output=tmp_path / "b")
    first, both = pictures_in(tmp_path / "a"), pictures_in(tmp_path / "b")
    assert first.items() <= both.items() and len(set(map(str, both.values()))) > 4
    netc.run(model, n=4, seed=1, output=tmp_path / "grid.png")
    assert read_image(tmp_path / "grid.png")[6:, :4].tolist() == first["sample_1_0003.png"]


@pytest.mark.parametrize(("keep", "rows"), [(None, 2), (0.25, 1), (1, 4)])
def test_completing_images(tmp_path, keep, rows):
    model = Exported(tmp_path, PAINTER).model
    paths, pixels = write_images(tmp_path / "in", 2)
    results = netc.run(model, paths, n=8, keep=keep, seed=0, output=tmp_path / "out")
    written = [Path(row.outputs["image"]) for row in results.rows]
    assert [path.name for path in written[7:9]] == [
        "000_sample_0_0008.png",
        "001_sample_0_0009.png",
    ]
    found = np.array(list(map(read_image, written))).reshape(2, 8, 4, 4)
    same = (found == (pixels[:, None] >= 128) * 255).all((0, 1, 3))
    assert same.tolist() == [row < rows for row in range(4)]
    again = model.generate(pixels[..., None], n=8, keep=keep, seed=0).images()
    assert (again.reshape(found.shape) == found).all()


def test_keep_needs_an_image(tmp_path):
    model = Exported(tmp_path, PAINTER).model
    assert "needs an image" in refusal(netc.run, model, keep=0.5, output=tmp_path / "out").message


def test_samples_of_a_class(tmp_path):
    net = Exported(tmp_path, CONDITIONAL)
    netc.run(net.model, text=["dog/wolf", "cat"], n=2, seed=3, output=tmp_path / "out")
    found = pictures_in(tmp_path / "out")
    assert list(found) == [
        "cat_sample_3_0003.png",
        "cat_sample_3_0004.png",
        "dog_wolf_sample_3_0001.png",
        "dog_wolf_sample_3_0002.png",
    ]
    noise = np.random.default_rng([3, 1]).standard_normal((1, 3), np.float32)
    expected = net.model.run({"kind": [1], "z": noise})["drawn"][0, 0] * 255
    np.testing.assert_allclose(found["dog_wolf_sample_3_0002.png"], expected, atol=0.51)


def test_completing_an_image_of_a_class(tmp_path):
    first, last = PAINTER["layers"]
    layers = [
        {"embed": {"from": "kind", "size": 3}},
        {"reshape": {"name": "wish", "shape": [3, 1, 1]}},
        {"maskedconv": first["maskedconv"] | {"name": "seen", "from": "image"}},
        {"expr": "seen + wish"},
        last,
    ]
    document = PAINTER | {"inputs": {**PAINTER["inputs"], "kind": KIND}, "layers": layers}
    model, ((path,), pixels) = Exported(tmp_path, document).model, write_images(tmp_path, 1)
    netc.run(model, text="cat", prompt=path, keep=0.75, seed=1, output=tmp_path / "out")
    found = read_image(tmp_path / "out/000_sample_1_0001.png")
    assert (found[:3] == (pixels[0, :3] >= 128) * 255).all()
    cats, dogs = (model.generate(name, n=8, seed=1).images() for name in KIND["classes"])
    assert (cats != dogs).any()


def test_vectors_are_saved_with_the_names_of_their_rows(tmp_path):
    net = Exported(tmp_path, AUTOENCODER, "encode")
    paths, pixels = write_images(tmp_path / "in", 3)
    Path(paths[1]).write_text("junk")
    assert len(netc.run(net.model, tmp_path / "in", output=tmp_path / "v.npy").unreadable) == 1
    expected = pixels.reshape(3, -1) / 255 @ net.weights["file.weight"].T + net.weights["file.bias"]
    np.testing.assert_allclose(np.load(tmp_path / "v.npy"), expected[::2], atol=1e-4)
    both = Exported(tmp_path, AUTOENCODER, "both").model
    assert "NPZ" in refusal(netc.run, both, paths[0], output=tmp_path / "v.npy").hint
    netc.run(both, paths[2], output=tmp_path / "v.npz")
    with np.load(tmp_path / "v.npz") as arrays:
        assert arrays.files == ["file", "bits"]
        np.testing.assert_allclose(arrays["file"], expected[2:], atol=1e-4)
    assert (tmp_path / "v.npy.csv").read_text().split() == ["input", *paths[::2]]
    assert (tmp_path / "v.npz.csv").read_text().split() == ["input", paths[2]]


@pytest.mark.parametrize(("entry", "measure"), [("encode", "euclidean"), ("hash", "hamming")])
def test_nearest_images_against_brute_force(tmp_path, monkeypatch, entry, measure):
    monkeypatch.setattr("netc_runtime.batching._ROWS", 7)
    model = Exported(tmp_path, AUTOENCODER, entry).model
    paths, _ = write_images(tmp_path / "in", 30)
    vectors = dict(zip(paths, model.predict(paths).rows(), strict=True))
    Path(paths[3]).write_text("junk")
    del vectors[paths[3]]
    found = netc.nearest(model, paths[8:10], tmp_path / "in", count=6)
    assert (found.queries, found.measure, len(found.unreadable)) == (paths[8:10], measure, 1)
    order = 1 if measure == "hamming" else 2
    for query, nearest in zip(found.queries, found.nearest, strict=True):
        every = [(p, float(np.linalg.norm(v - vectors[query], order))) for p, v in vectors.items()]
        expected = sorted(every, key=lambda pair: pair[1])[:6]
        assert nearest == [(path, pytest.approx(distance, rel=1e-4)) for path, distance in expected]


def test_no_input_is_overwritten(tmp_path, write):
    model = Exported(tmp_path, AUTOENCODER).model
    folder = tmp_path / "in"
    first, second = write_images(folder, 2)[0]
    for files in (folder, write("image\nin/000.png", "in.csv")):
        assert "is an input" in refusal(netc.run, model, files, output=first).message
    Path(second).rename(folder / "000_predicted.png")
    before = pictures_in(folder)
    netc.run(model, sorted(folder.iterdir()), output=folder)
    assert before.items() < pictures_in(folder).items() and len(pictures_in(folder)) == 4


@pytest.mark.parametrize(
    ("entry", "name"), [("rebuild", "o.csv"), ("rebuild", "o.jpg"), ("encode", "o.png")]
)
def test_an_output_of_the_wrong_kind(tmp_path, entry, name):
    model, (paths, _) = Exported(tmp_path, AUTOENCODER, entry).model, write_images(tmp_path, 1)
    assert refusal(netc.run, model, paths, output=tmp_path / name).code == "bad-option"
    assert not (tmp_path / name).exists()
