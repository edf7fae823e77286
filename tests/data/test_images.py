import numpy as np
import PIL.Image
import pytest

from netc_runtime import data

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


def test_float_pixels_are_not_read_as_black(tmp_path):
    with refused("bad-image", "a.tif", "floats"):
        decode(picture(tmp_path / "a.tif", 0.5, mode="F"))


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


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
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
