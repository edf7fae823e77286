"""Each shipped sequence or generative spec builds, trains briefly on made-up data, and verifies."""

import math

import numpy as np
import PIL.Image
import pytest

import netc
import netc_runtime
from netc import kit
from netc.spec import compile_spec
from tests.support import SPECS
from tests.training.projects import load_project

RANDOM = np.random.default_rng(0)
ROWS = 8


def sentences():
    return [" ".join(RANDOM.choice(list("abcdef"), RANDOM.integers(2, 6))) for _ in range(ROWS)]


def write_csv(path, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    path.write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder, labels = tmp_path_factory.mktemp("data"), np.arange(ROWS) % 2
    (folder / "images").mkdir()
    for row in range(ROWS):
        pixels = RANDOM.integers(256, size=(8, 8, 3), dtype=np.uint8)
        PIL.Image.fromarray(pixels).save(folder / "images" / f"{row}.png")
        np.save(folder / f"{row}.npy", RANDOM.random((2 + row % 3, 1, 4, 4), np.float32))
    names = [f"{row}.png" for row in range(ROWS)]
    write_csv(folder / "captions.csv", image=names, caption=sentences())
    write_csv(folder / "clips.csv", clip=[f"{row}.npy" for row in range(ROWS)], label=labels)
    write_csv(folder / "pairs.csv", de=sentences(), en=sentences())
    write_csv(folder / "labelled.csv", text=sentences(), label=labels)
    (folder / "corpus.txt").write_text("\n".join(sentences() * 6))
    for name, shape in (("digits", (28, 28)), ("tiny", (4, 4)), ("colours", (4, 4, 3))):
        images = RANDOM.integers(256, size=(ROWS, *shape), dtype=np.uint8)
        key = {"image": images, "real": images, "label": labels}
        np.savez(folder / f"{name}.npz", **key)
    return folder


TRANSLATOR = ["size=8", "inputs.source.vocab=12", "inputs.target.vocab=12"]
TINY_PIXELS = ["inputs.image.shape=[1, 4, 4]", "width=4"]
THIN_BACKBONE = ", ".join(f"layers.layer{n}.width: 4" for n in (1, 2, 3, 4))
CASES = {
    "text_cnn": ("labelled.csv", "size=4", "filters=2", "inputs.text.vocab=12"),
    "char_rnn": ("corpus.txt", "size=8", "inputs.text.window=16", "entries.write.max_length=8"),
    "gpt": ("corpus.txt", "width=8", "depth=1", "context=16"),
    "seq2seq": ("pairs.csv", *TRANSLATOR),
    "seq2seq_reversed": ("pairs.csv", *TRANSLATOR),
    "seq2seq_peeky": ("pairs.csv", *TRANSLATOR),
    "attention": ("pairs.csv", *TRANSLATOR),
    "gnmt": ("pairs.csv", *TRANSLATOR),
    "captioning": (
        "captions.csv",
        *("weights=null", "size=8", "inputs.caption.vocab=12"),
        f"modules.backbone.set={{inputs.image.shape: [3, 32, 32], {THIN_BACKBONE}}}",
    ),
    "frames": ("clips.csv", "size=4"),
    "autoencoder": ("digits.npz",),
    "denoising": ("digits.npz",),
    "binary_codes": ("digits.npz",),
    "encoder_classifier": ("digits.npz", "weights=null", "labels=4"),
    "stacked_denoising": ("digits.npz", "labels=4"),
    "dbn": ("digits.npz", "labels=4"),
    "vae": ("digits.npz", "width=8"),
    "gan": ("digits.npz", "width=2"),
    "pixelcnn": ("tiny.npz", *TINY_PIXELS),
    "pixelrnn": ("tiny.npz", *TINY_PIXELS, "size=2", "depth=1"),
    "pixelcnn_colour": ("colours.npz", "size=4", "width=6"),
}


def trained(name, folder, data=None, overrides=(), **options):
    """In this process: starting train.py would cost seconds each time."""
    netc.build(SPECS / f"{name}.yaml", folder, data=data, overrides=overrides)
    result = kit.train(load_project(folder), data and str(data), device="cpu", **options)
    netc.export(folder)
    return result["history"]


@pytest.mark.parametrize("name", CASES)
def test_builds_trains_and_verifies(name, data, tmp_path):
    file, *overrides = CASES[name]
    history = trained(name, tmp_path, data / file, [*overrides, "data.split.val=0.25"], epochs=1)
    assert all(math.isfinite(epoch["train"]["loss"]) for epoch in history)
    assert len(netc.verify(tmp_path)) == len(compile_spec(tmp_path / "spec.yaml").entries)


def test_hell_gives_ello(tmp_path):
    trained("hello", tmp_path)
    assert netc_runtime.load(tmp_path / "model.onnx").predict(letters=["hell"]).texts() == ["ello"]
