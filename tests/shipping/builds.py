"""Build folders with random weights, whose fields have learned from a few texts."""

from dataclasses import replace

import numpy as np
from PIL import Image
from safetensors.numpy import load_file, save_file

import netc
from netc.spec import dump
from netc_runtime import data

HOSTILE = ["<script>window.hit=1</script>", "=1+1", '"""', "two\nlines \\ é"]
TEXTS = ["A dog's well-known bark, again!", "the dog runs (far); é <script> runs", '""" =1+1']
LABEL = {"type": "class", "classes": HOSTILE}
PHOTO = {"type": "image", "shape": [3, 16, 16], "resize": 19}
CLASSIFY = ["flatten", {"dense": {"name": "scores", "units": 4, "predicts": "label"}}]
WORDS = {"type": "text", "vocab": 18}


def built(folder, inputs, layers, **rest):
    folder.mkdir(exist_ok=True)
    spec = {"netc": 1, "name": "Net", "inputs": inputs, "layers": layers, **rest}
    (folder / "net.yaml").write_text(dump(spec), encoding="utf-8")
    path = netc.build(folder / "net.yaml", folder / "build").folder / "weights.safetensors"
    known, random = data.read_provenance(path), np.random.default_rng(0)
    fields = tuple(
        f.fit(data.Table("texts", {f.name: TEXTS}, named=False)) if isinstance(f, data.Text) else f
        for f in known.fields
    )
    weights = {
        name: (random.standard_normal(w.shape) * 2 / w[0].size ** 0.5).astype(w.dtype)
        for name, w in load_file(path).items()
    }
    save_file(weights, path, replace(known, fields=fields, trained=True).metadata())
    netc.export(path.parent)
    return path.parent


def classifier(folder, image=PHOTO):
    layers = [{"conv": {"filters": 4, "kernel": 3, "act": "tanh"}}, *CLASSIFY]
    return built(folder, {"image": image, "label": LABEL}, layers)


def writer(folder, source=None, target=WORDS, **search):
    """Writes `target`, from a `source` if there is one."""
    layers = [{"shift": {"from": "target"}}, {"embed": {"name": "words", "size": 8}}]
    if source:
        text = source["type"] == "text"
        first = [{"embed": {"from": "source", "size": 8}}, {"lstm": {"name": "read", "size": 8}}]
        seen = [{"flatten": {"from": "source"}}, {"dense": {"name": "read", "units": 8}}]
        summary = {"name": "summary", "from": "read.h" if text else "read", "over": "words"}
        joined = [{"spread": summary}, {"concat": {"from": ["words", "summary"]}}]
        layers = [*(first if text else seen), *layers, *joined]
    layers += [{"gru": 8}, {"dense": {"units": target["vocab"], "predicts": "target"}}]
    inputs = {"source": source, "target": target} if source else {"target": target}
    entry = {"generate": "target", "max_length": 12, **search}
    return built(folder, inputs, layers, entries={"write": entry})


def painter(folder):
    inputs = {
        "picture": {"type": "image", "shape": [3, 4, 5], "mean": 127.5, "std": 127.5},
        "z": {"type": "noise", "shape": [6]},
    }
    layers = [
        {"dense": {"from": "z", "units": 60}},
        {"reshape": [3, 4, 5]},
        {"tanh": {"name": "painted", "predicts": "picture"}},
    ]
    return built(folder, inputs, layers)


def segmenter(folder):
    """Gives a mask, and an image's logits."""
    inputs = {
        "image": {"type": "image", "shape": [3, 6, 8], "levels": 4, "mean": 128, "std": 20},
        "regions": {"type": "class", "shape": [6, 8], "classes": 3},
    }
    layers = [
        {"conv": {"name": "parts", "filters": 3, "kernel": 1, "predicts": "regions"}},
        {"conv": {"name": "again", "filters": 12, "kernel": 1, "predicts": "image"}},
    ]
    return built(folder, inputs, layers, outputs=["parts", "again"])


def photograph(path, size=(57, 40), seed=0):
    """Blotches of colour, stored on its side with an EXIF orientation."""
    coarse = np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(coarse).resize(size, Image.Resampling.BICUBIC).save(path, exif=exif, quality=95)
    return path
