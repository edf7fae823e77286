"""Decoding a JPEG at a fraction of its size."""

import numpy as np
import PIL.Image
import pytest

from netc_runtime import data
from netc_runtime.data.images import open_image

FIELD = data.Image("image", (3, 14, 14), resize=16)


def photograph(path, width, height, orientation=1):
    """Smooth shapes under fine grain."""
    random = np.random.default_rng(0)
    coarse = PIL.Image.fromarray(random.integers(40, 216, (5, 7, 3), np.uint8))
    pixels = np.asarray(coarse.resize((width, height), PIL.Image.Resampling.BILINEAR))
    grainy = (pixels + random.integers(-30, 31, pixels.shape)).astype(np.uint8)
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    PIL.Image.fromarray(grainy).save(path, exif=exif, quality=95, subsampling=0)
    return path


def both_ways(field, path):
    """From the file, and from a caller's Pillow image, which is never reduced."""
    with PIL.Image.open(path) as image:
        size, whole = image.size, field.decode(image, path.parent)
        assert image.size == size
    return field.decode(path.name, path.parent).astype(int), whole


@pytest.mark.parametrize(
    ("stored", "decoded"),
    [
        ((400, 256), (50, 32)),
        ((400, 248), (100, 62)),
        ((404, 256), (101, 64)),
        ((64, 400), (32, 200)),
        ((62, 400), (62, 400)),
        ((401, 256), (401, 256)),
    ],
)
def test_the_smallest_whole_fraction_that_leaves_enough(tmp_path, stored, decoded):
    assert open_image(photograph(tmp_path / "a.jpg", *stored), 32).size == decoded


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_large_file_gives_nearly_the_same_pixels(tmp_path, orientation):
    path = photograph(tmp_path / "a.jpg", 384, 256, orientation)
    reduced, whole = both_ways(FIELD, path)
    assert 0 < np.abs(reduced - whole).max() <= 4
    trained = FIELD.uncropped().decode(path.name, tmp_path)
    np.testing.assert_array_equal(trained[1:-1, 1:-1], reduced)


@pytest.mark.parametrize(
    ("field", "size", "orientation"),
    [
        (FIELD, (400, 62), 1),
        (data.Image("image", (3, 4, 40)), (400, 64), 6),  # upright, it is only 64 wide
        (data.Image("image", (3, 14, 14), interpolation="nearest"), (400, 256), 1),
    ],
)
def test_other_files_give_exactly_the_same_pixels(tmp_path, field, size, orientation):
    path = photograph(tmp_path / "a.jpg", *size, orientation)
    np.testing.assert_array_equal(*both_ways(field, path))


def test_a_mask_is_decoded_whole(tmp_path):
    with PIL.Image.open(photograph(tmp_path / "a.jpg", 400, 256)) as image:
        image.convert("L").save(tmp_path / "mask.jpg")
    field = data.Mask("mask", (8, 8), count=256)
    np.testing.assert_array_equal(*both_ways(field, tmp_path / "mask.jpg"))
