"""Rows as batches: ragged tensors, dithering, noise, and binding by role."""

import numpy as np
import pytest

from netc_runtime import data

from .samples import idx, pictures, read, refused

CLIP = data.Frames("clip", ("T", 1, 2))


def clips(cells, base=None):
    return data.Table("clips.jsonl", {"clip": cells}, base)


@pytest.mark.parametrize("seed", range(5))
def test_ragged_rows_are_padded_to_their_batch(seed):
    random = np.random.default_rng(seed)
    arrays = [random.random((n, 1, 2), np.float32) for n in random.integers(6, size=9)]
    chosen = random.permutation(9)[:4]
    ((_, batch),) = data.Examples([CLIP], clips(arrays)).batches([chosen])
    lengths = [max(len(arrays[row]), 1) for row in chosen]
    expected = np.zeros((4, max(lengths), 1, 2), np.float32)
    for place, row in enumerate(chosen):
        expected[place, : len(arrays[row])] = arrays[row]
    np.testing.assert_array_equal(batch["clip"], expected)
    assert batch["clip_lengths"].tolist() == lengths


def test_frames_are_scaled_without_their_padding(tmp_path):
    np.save(tmp_path / "long.npy", [[1, 10], [3, 10], [1, 30]])
    field = data.Frames("clip", ("T", 2), standardise=1)
    field = field.fit(clips(["long.npy", [[3, 30]]], tmp_path))
    assert (field.mean, field.std) == ((2, 20), (1, 10))


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ([[1, 2, 3]], "an array [T, 1, 2]"),
        ([[1, 2], [3]], "an array [T, 1, 2]"),
        ("1 2", "an array [T, 1, 2]"),
        ([[1, None]], "not finite"),
        ([[1, 2]] * 4, "4 places, and the limit is 3"),
    ],
)
def test_bad_frames(cell, words):
    with refused("bad-data", "clips.jsonl, row 2", words):
        data.Frames("clip", CLIP.shape, longest=3).rows(clips([[[1, 2]], cell]))


def test_a_dithered_pixel_is_white_as_often_as_its_grey():
    greys = np.tile(np.array([0, 51, 204, 255], np.uint8), (2000, 1, 1))
    field = data.Image("image", (1, 1, 4), levels=2, dither=True)
    examples = data.Examples([field], data.Table("greys", {"image": greys}))

    def drawn(seed):
        examples.dither_seed = seed
        return next(examples.in_order(2000))[1]["image"][..., 0]

    assert set(np.unique(drawn(0))) == {0, 255}
    np.testing.assert_allclose(drawn(0).mean((0, 1)), greys[0, 0], rtol=0.1)
    assert (drawn(0)[..., 3] == 255).all()
    assert (drawn(0) == drawn(0)).all() and (drawn(0) != drawn(1)).any()
    np.testing.assert_array_equal(drawn(None), greys)


def test_noise_takes_no_column(write):
    noise = data.Noise("z", (2,), "uniform")
    source = data.Source(write("a,z\n1,2\n", "a.csv"), val=0)
    tables, fields, _ = data.read_splits(source, [noise, data.Tensor("x")])
    assert data.Examples(fields, tables["train"]).arrays.keys() == {"x"}
    assert fields[1].bind == ("a", "z")
    drawn = noise.draw(np.random.default_rng(0), 500)
    assert (drawn.shape, drawn.dtype) == ((500, 2), np.float32)
    assert 0 <= drawn.min() < 0.1 and 0.9 < drawn.max() < 1


@pytest.mark.parametrize("image_is_target", [False, True])
@pytest.mark.parametrize("layout", ["folders", "idx", "npz"])
def test_a_class_that_the_network_takes_reads_the_answers(tmp_path, layout, image_is_target):
    if layout == "folders":
        pictures(tmp_path, "0/a.png", "1/a.png")
    elif layout == "idx":
        idx(tmp_path / "train-images-idx3-ubyte", np.zeros((2, 4, 4)))
        idx(tmp_path / "train-labels-idx1-ubyte", [0, 1])
    else:
        np.savez(tmp_path / "a.npz", x=np.zeros((2, 4, 4), np.uint8), y=[0, 1])
    image = data.Image("real", (1, 4, 4), target=image_is_target)
    found = read(tmp_path, data.Class("digit"), image)[0]["train"]
    assert (found["digit"].tolist(), found["real"].shape) == ([0, 1], (2, 4, 4, 1))


def test_a_class_may_be_the_example(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1, 0], y=[0.5, 2.5])
    found = read(tmp_path, data.Tensor("price", target=True), data.Class("shop"))[0]["train"]
    assert (found["shop"].tolist(), found["price"].tolist()) == ([1, 0], [[0.5], [2.5]])
