import numpy as np
import PIL.Image
import pytest
import torch

import netc
from netc.kit.augment import Chance, Crop, Mirror, PcaColour, dither
from netc_runtime.data import Error, Image, Mask

from .projects import Project


def chance(count=300, device="cpu"):
    return Chance(np.random.default_rng(0), count, slice(None), torch.device(device))


def numbered(side, count=300):
    """Pixels that hold their own place, from 1, in both the image and its mask."""
    mask = (
        torch.arange(1, side * side + 1, dtype=torch.uint8).view(1, side, side).repeat(count, 1, 1)
    )
    return {"image": mask[..., None].repeat(1, 1, 1, 3), "mask": mask}


def fields(resize=None):
    return [Image("image", (3, 4, 4), resize), Mask("mask", (4, 4), resize, count=99)]


def distinct(masks):
    return {tuple(mask.flatten().tolist()) for mask in masks}


@pytest.mark.parametrize(("side", "pad"), [(6, 0), (4, 1)])
def test_crop_takes_every_window_and_the_same_of_the_mask(side, pad):
    batch = numbered(side)
    found = Crop(pad).prepare(fields(side), dict)(batch, chance())
    whole = np.pad(batch["mask"][0], pad)
    windows = np.lib.stride_tricks.sliding_window_view(whole, (4, 4)).reshape(9, 4, 4)
    assert distinct(found["mask"]) == distinct(windows)
    assert torch.equal(found["image"][..., 1], found["mask"])


def test_crop_without_room_is_an_error():
    with pytest.raises(Error, match="no room"):
        Crop().prepare(fields(), dict)


def test_mirror_flips_half_with_their_masks_and_leaves_the_source_alone():
    batch = numbered(4)
    found, mask = Mirror().prepare(fields(), dict)(batch, chance()), numbered(4)["mask"]
    assert distinct(found["mask"]) == distinct([mask[0], np.fliplr(mask[0].numpy())])
    assert 110 < (found["mask"][:, 0, 0] == 1).sum() < 190
    assert torch.equal(found["image"][..., 2], found["mask"])
    assert torch.equal(batch["mask"], mask)


def test_pca_colour_is_the_papers_shift_in_units_of_0_to_1():
    random = np.random.default_rng(0)
    colours = random.integers(100, size=(500, 4, 4, 1)) * [1, 2, 1] + random.integers(
        50, size=(500, 4, 4, 3)
    )
    sample = {"image": torch.from_numpy(colours.astype(np.uint8))}
    batch = numbered(4, count=20_000)
    found = PcaColour().prepare(fields(), lambda: sample)(batch, chance(20_000))
    shifts = ((found["image"] - batch["image"]) / 255).numpy()
    assert np.ptp(shifts, axis=(1, 2)).max() < 1e-6
    # The sum of p * lambda * N(0, 0.1) over the components has the covariance (0.1 C)^2.
    scaled = 0.1 * np.cov(colours.reshape(-1, 3).T / 255)
    np.testing.assert_allclose(np.cov(shifts[:, 0, 0].T), scaled @ scaled, rtol=0.05)
    assert torch.equal(found["mask"], batch["mask"])


def test_dither_is_white_as_often_as_the_grey():
    greys = torch.tensor([0, 51, 204, 255], dtype=torch.uint8).repeat(4000, 1)
    found = dither({"image": greys}, ["image"], chance(4000))["image"]
    assert found.dtype == torch.uint8 and found.unique().tolist() == [0, 255]
    np.testing.assert_allclose(found.float().mean(0), greys[0], rtol=0.1)


class Elsewhere(torch.Tensor):
    """A CPU tensor that takes the paths that are written for a GPU."""

    is_cpu = False


def augmented(move, device="cpu"):
    pixels = torch.randint(256, (40, 6, 9, 3), generator=torch.Generator().manual_seed(0)).byte()
    pictures = [Image("image", (3, 4, 6), 6), Mask("mask", (4, 6), 6, count=256)]
    batch, drawn = {"image": move(pixels), "mask": move(pixels[..., 0])}, chance(40, device)
    for augmentation in (Crop(1), Mirror(), PcaColour()):
        sample = {"image": pixels.to(device) if device == "cuda" else pixels}
        batch = augmentation.prepare(pictures, lambda sample=sample: sample)(batch, drawn)
    return batch


def test_the_gpus_way_gives_what_the_cpus_gives():
    expected, found = augmented(torch.clone), augmented(lambda x: x.as_subclass(Elsewhere))
    assert all(type(found[name]) is Elsewhere and found[name].is_contiguous() for name in found)
    assert all(torch.equal(found[name], expected[name]) for name in expected)


def test_off_the_cpu_no_value_is_read_back():
    """Tensors on `meta` have no values, so whatever would make a GPU wait fails on them."""
    batch = {name: pixels.to("meta") for name, pixels in numbered(6).items()}
    drawn = chance(device="meta")
    batch = dither(batch, ["image"], drawn)
    for augmentation in (Crop(1), Mirror()):
        batch = augmentation.prepare(fields(6), dict)(batch, drawn)
    assert batch["image"].shape == (300, 4, 4, 3) and batch["mask"].is_meta


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
def test_a_gpu_gives_what_the_cpu_gives():
    found = augmented(torch.Tensor.cuda, "cuda")
    torch.testing.assert_close(found, augmented(torch.clone), check_device=False)


def test_a_segmenter_learns_through_augmentation(tmp_path):
    random = np.random.default_rng(0)
    for folder in ("images", "masks"):
        (tmp_path / "data" / folder).mkdir(parents=True)
    for index in range(10):
        pixels = PIL.Image.fromarray(random.integers(2, size=(8, 8), dtype=np.uint8) * 255)
        for folder in ("images", "masks"):
            pixels.save(tmp_path / "data" / folder / f"{index}.png")
    document = {
        "inputs": {
            "image": {"type": "image", "shape": [1, 6, 6], "resize": 8},
            "mask": {"type": "class", "classes": 2, "shape": [6, 6]},
        },
        "layers": [{"conv": {"name": "out", "filters": 2, "kernel": 1, "predicts": "mask"}}],
        "data": {"source": "data"},
        "train": {
            "optimizer": {"type": "adam", "lr": 0.3},
            "augment": ["crop", "mirror"],
            "class_weights": "balanced",
            "epochs": 15,
        },
    }
    project = Project(tmp_path, document).train()
    assert project.history[-1]["train"]["top1"] == project.history[-1]["val"]["top1"] == 1
    netc.export(project.folder)
    assert netc.verify(project.folder, device="cpu")[0].difference < 1e-5
