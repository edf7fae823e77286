import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import PIL.Image
import pytest

from netc_runtime import data
from netc_runtime.data.images import open_image

from .samples import IMAGE, LABEL, picture, pictures, refused


def decode(path, shape=(3, 4, 4), **options):
    return data.Image("image", shape, **options).decode(path.name, path.parent)


def noise(height, width):
    return np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)


def test_exif_orientation_turns_the_image_upright(tmp_path):
    stored = PIL.Image.fromarray(np.array([[0, 0, 255, 255]] * 2, np.uint8))
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    stored.save(tmp_path / "a.jpg", exif=exif, quality=100)
    field = data.Image("image", (1, 4, 2))
    with PIL.Image.open(tmp_path / "a.jpg") as opened:
        for cell in ("a.jpg", opened):
            bright = field.decode(cell, tmp_path)[..., 0] > 127
            assert bright.tolist() == [[0, 0], [0, 0], [1, 1], [1, 1]]


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.png", "I;16", 32768, [128, 128, 128]),
        ("a.tif", "I;16", 32768, [128, 128, 128]),
        ("a.pgm", "I;16", 32768, [128, 128, 128]),
        ("a.tif", "CMYK", (0, 255, 255, 0), [255, 0, 0]),
        ("a.jpg", "CMYK", (0, 255, 255, 0), [255, 0, 0]),
        ("a.png", "P", (10, 200, 30), [10, 200, 30]),
        ("a.gif", "P", (10, 200, 30), [10, 200, 30]),
        ("a.png", "RGBA", (10, 200, 30, 255), [10, 200, 30]),
        ("a.png", "RGBA", (10, 200, 30, 0), [255, 255, 255]),
        ("a.png", "LA", (0, 128), [127, 127, 127]),
        ("a.png", "1", 1, [255, 255, 255]),
    ],
)
def test_each_mode_loads_with_the_channels_of_the_spec(tmp_path, name, mode, colour, expected):
    path = picture(tmp_path / name, colour, mode=mode)
    np.testing.assert_allclose(decode(path), np.full((4, 4, 3), expected), atol=1)
    grey = np.dot(expected, [0.299, 0.587, 0.114])
    np.testing.assert_allclose(decode(path, (1, 4, 4)), np.full((4, 4, 1), grey), atol=1)


def test_four_channels_keep_alpha(tmp_path):
    path = picture(tmp_path / "a.png", (1, 2, 3, 40), mode="RGBA")
    assert decode(path, (4, 4, 4))[0, 0].tolist() == [1, 2, 3, 40]


def test_a_png_named_jpeg(tmp_path):
    assert decode(picture(tmp_path / "a.JPEG", (1, 2, 3), format="PNG"))[0, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(("mode", "value"), [("F", 0.5), ("I", 200)])
def test_pixels_of_unknown_range_are_not_read_as_black(tmp_path, mode, value):
    with refused("bad-image", "a.tif", "range is unknown"):
        decode(picture(tmp_path / "a.tif", value, mode=mode))


def test_a_mask_may_have_32_bits(tmp_path):
    picture(tmp_path / "a.tif", 2, mode="I")
    assert data.Mask("mask", (1, 1), count=3).decode("a.tif", tmp_path).tolist() == [[2]]


def test_the_clear_colour_of_a_palette_shows_white(tmp_path):
    image = PIL.Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([9, 9, 9, 10, 200, 30])
    for name in ("a.png", "a.gif"):
        image.save(tmp_path / name, transparency=0)
        assert decode(tmp_path / name, (3, 1, 2)).tolist() == [[[255, 255, 255], [10, 200, 30]]]


def test_threads_may_share_an_image_that_is_not_yet_loaded(tmp_path):
    PIL.Image.fromarray(noise(600, 600)).save(path := tmp_path / "a.jpg")
    with PIL.Image.open(path) as opened, ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda image: np.asarray(open_image(image)), [opened] * 8))
    assert (np.stack(found) == np.asarray(open_image(path))).all()


def test_an_odd_exif_tag_does_not_lose_the_image(tmp_path):
    # Orientation 6, and a resolution as text, which Pillow reads and cannot write back.
    tags = struct.pack("<HHHIIHHI4sI", 2, 0x0112, 3, 1, 6, 0x011A, 2, 3, b"72\0\0", 0)
    stored = PIL.Image.fromarray(np.array([[0, 0, 255, 255]] * 2, np.uint8))
    stored.save(tmp_path / "a.png", exif=b"II*\0\x08\0\0\0" + tags)
    assert decode(tmp_path / "a.png", (1, 4, 2))[:, 0, 0].tolist() == [0, 0, 255, 255]


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM"])
def test_half_a_file_is_never_an_image(tmp_path, kind):
    PIL.Image.fromarray(noise(64, 64)).save(path := tmp_path / "a.jpg", kind, speed=10)
    assert decode(path).std() > 0
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with refused("bad-image", "a.jpg"):
        decode(path)


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_decoded_at_a_fraction_is_framed_as_the_whole(tmp_path, orientation):
    smooth = PIL.Image.fromarray(noise(3, 4)).resize((256, 192))
    exif = PIL.Image.Exif()
    exif[0x0112] = orientation
    smooth.save(path := tmp_path / "a.jpg", exif=exif, quality=95)
    assert max(open_image(path, 32).size) == 64
    with PIL.Image.open(path) as whole:
        expected = data.Image("image", (3, 16, 16)).decode(whole, tmp_path)
    assert np.abs(decode(path, (3, 16, 16)).astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize("keep_bytes", [0, 1 << 20])
def test_unreadable_images_are_named_counted_and_left_out(tmp_path, keep_bytes):
    pictures(tmp_path, "a/1.png", "b/3.png")
    cut = tmp_path / "a/2.jpg"
    PIL.Image.fromarray(noise(64, 64)).save(cut)
    cut.write_bytes(cut.read_bytes()[:1500])
    (tmp_path / "b/0.png").write_text("<html>")
    tables, fields, _ = data.read_splits(data.Source(tmp_path, val=0), [IMAGE, LABEL])
    examples = data.Examples(fields, tables["train"])
    examples.scan(keep_bytes)
    report = data.unreadable_report(examples.unreadable).splitlines()
    assert report[0] == "left out 2 unreadable images:"
    assert "2.jpg: image file is truncated" in report[1]
    assert "0.png: not an image" in report[2]
    ((_, arrays),) = examples.in_order(8)
    assert arrays["photo"][:, 0, 0, 0].tolist() == arrays["kind"].tolist() == [0, 1]


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_resize_and_crop_match_torchvision(tmp_path, interpolation):
    transforms = pytest.importorskip("torchvision.transforms")
    resize = transforms.Resize(32, transforms.InterpolationMode(interpolation))
    field = data.Image("image", (3, 27, 27), resize=32, interpolation=interpolation)
    for size in [(75, 100), (101, 67), (32, 32), (20, 45), (32, 41)]:
        image = PIL.Image.fromarray(noise(*size))
        expected = np.asarray(transforms.CenterCrop(27)(resize(image)), int)
        np.testing.assert_array_equal(field.decode(image, tmp_path), expected)
        wider = np.asarray(transforms.CenterCrop(32)(resize(image)), int)
        np.testing.assert_array_equal(field.uncropped().decode(image, tmp_path), wider)
    strip = PIL.Image.fromarray(noise(4, 400))
    expected = np.asarray(transforms.CenterCrop(27)(resize(strip)), int)
    if interpolation != "nearest":
        np.testing.assert_allclose(field.decode(strip, tmp_path), expected, atol=2)


def test_stretch_keeps_the_edges_that_crop_cuts(tmp_path):
    stripes = np.array([[10, 10, 20, 20, 30, 30, 40, 40]] * 4, np.uint8)
    for fit, expected in [("crop", [20, 20, 30, 30]), ("stretch", [10, 20, 30, 40])]:
        field = data.Image("image", (1, 4, 4), fit_by=fit, interpolation="nearest")
        assert field.decode(stripes, tmp_path)[0, :, 0].tolist() == expected


@pytest.mark.parametrize(
    ("mode", "stored", "count", "expected"),
    [("L", 255, 2, 1), ("L", 2, 3, 2), ("1", 1, 2, 1), ("RGB", (2, 2, 2), 3, 2)],
)
def test_mask_values_are_class_numbers(tmp_path, mode, stored, count, expected):
    picture(tmp_path / "a.png", stored, (8, 8), mode)
    ids = data.Mask("mask", (2, 2), count=count).decode("a.png", tmp_path)
    assert ids.tolist() == [[expected] * 2] * 2


@pytest.mark.parametrize(("colour", "words"), [((9, 9, 9), "the value 9"), ((1, 0, 0), "colour")])
def test_a_bad_mask_is_named(tmp_path, colour, words):
    picture(tmp_path / "a.png", colour)
    with refused("bad-data", "a.png", words):
        data.Mask("mask", (4, 4), count=3).decode("a.png", tmp_path)
