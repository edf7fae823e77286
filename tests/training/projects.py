"""Tiny projects, trained in this process: starting train.py would cost seconds each time."""

import copy
import json
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import PIL.Image
import pytest
import torch
from safetensors.torch import load_file

import netc
from netc import kit
from netc.kit.epochs import epoch_seed
from netc.spec import dump

POINTS = torch.from_numpy(np.random.default_rng(0).standard_normal((12, 3), np.float32))
CLASSES = torch.tensor([0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 2, 2])
HIDDEN = {"dense": {"name": "hidden", "units": 5, "act": "tanh"}}
OUT = {"dense": {"name": "out", "units": 3, "predicts": "label"}}


def points(layers=(HIDDEN, OUT), rows=12, **train):
    """A spec that classifies POINTS. By default each of its three epochs is one batch."""
    pairs = zip(POINTS.tolist()[:rows], CLASSES.tolist(), strict=False)
    return {
        "name": "Net",
        "inputs": {
            "x": {"type": "tensor", "shape": [3]},
            "label": {"type": "class", "classes": ["a", "b", "c"]},
        },
        "layers": copy.deepcopy(list(layers)),
        "data": {"rows": [{"x": x, "label": "abc"[label]} for x, label in pairs]},
        "train": {"epochs": 3, "batch": 12, "optimizer": {"type": "sgd", "lr": 0.1}, **train},
    }


def pictures(classes="auto", **train):
    """A spec for the folders of `write_pictures`."""
    return {
        "name": "Net",
        "inputs": {
            "image": {"type": "image", "shape": [3, 8, 8], "resize": 10},
            "label": {"type": "class", "classes": classes},
        },
        "layers": [
            {"conv": {"name": "conv", "filters": 4, "kernel": 3, "act": "relu"}},
            "flatten",
            {"dense": {"name": "out", "units": "$label.classes", "predicts": "label"}},
        ],
        "train": {"epochs": 2, "batch": 8, "optimizer": {"type": "adam", "lr": 0.01}, **train},
    }


def write_pictures(folder, names=("red", "green", "blue"), noise=60):
    """Class folders in train and val. Each class is brighter in one channel."""
    random = np.random.default_rng(0)
    for split, count in (("train", 6), ("val", 4)):
        for channel, name in enumerate(names):
            (folder / split / name).mkdir(parents=True)
            for index in range(count):
                pixels = random.integers(noise, size=(12, 14, 3), dtype=np.uint8)
                pixels[..., channel % 3] += 255 - noise
                PIL.Image.fromarray(pixels).save(folder / split / name / f"{index}.png")
    return folder


def write_spec(document, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dump(document), encoding="utf-8")
    return path


def load_project(folder):
    """What the folder's train.py declares, over the installed kit in place of its copy."""
    sys.modules["kit"] = kit
    try:
        for name in ("model", "train"):  # they stay, as torch.compile may import them by name
            module = sys.modules[name] = types.ModuleType(name)
            module.__file__ = str(path := folder / f"{name}.py")
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        del sys.modules["kit"]
    with mock.patch.object(kit, "main") as main:
        module.main()
    return main.call_args.args[0]


class Project:
    """A spec that is built in `home`."""

    def __init__(self, home, document, **options):
        self.spec = write_spec(document, Path(home, "net.yaml"))
        self.folder = Path(home, "build")
        self.built = netc.build(self.spec, self.folder, **options)
        self.initial = self.weights()

    def weights(self, name="weights.safetensors"):
        return {key: value.clone() for key, value in load_file(self.folder / name).items()}

    def train(self, data=None, device="cpu", **options):
        location = data and str(data)
        self.result = kit.train(load_project(self.folder), location, device=device, **options)
        self.history = self.result["history"]
        return self


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[k], second[k]) for k in first)


def refusal(function, *arguments, **options):
    """The one diagnostic that a call raises."""
    with pytest.raises(netc.Error) as caught:
        function(*arguments, **options)
    (diagnostic,) = caught.value.diagnostics
    return diagnostic


def dense(name, units, source, **options):
    return {"dense": {"name": name, "units": units, "from": source, **options}}


def unlabelled(layers, rows=POINTS, **train):
    """A spec whose data is the rows `x`."""
    return {
        "name": "Net",
        "inputs": {"x": {"type": "tensor", "shape": [3]}},
        "layers": copy.deepcopy(list(layers)),
        "data": {"rows": [{"x": x} for x in rows.tolist()]},
        "train": {"epochs": 1, "batch": 12, "optimizer": {"type": "sgd", "lr": 0.1}, **train},
    }


CRITIC = {"update": "critic", "loss": "bce(on_real, 1) + bce(on_fake, 0)"}
GENERATOR = {"update": "generator", "loss": "bce(on_fake, 1)"}


def gan(steps=(CRITIC, GENERATOR), **train):
    """A GAN of POINTS."""
    layers = [
        {"generator": {"name": "fake", "from": "z"}},
        {"critic": {"name": "on_real", "from": "x"}},
        {"critic": {"name": "on_fake", "from": "fake"}},
    ]
    document = unlabelled(layers, steps=copy.deepcopy(list(steps)), **train)
    document["inputs"]["z"] = {"type": "noise", "shape": [2]}
    modules = {
        name: [HIDDEN, {"dense": {"name": "out", "units": units}}]
        for name, units in (("generator", 3), ("critic", 1))
    }
    return document | {"modules": copy.deepcopy(modules), "outputs": ["fake"]}


def epoch_order(epoch, rows=12):
    """Of the rows, as the trainer has them with the seed 0."""
    return np.random.default_rng(epoch_seed(0, 0, epoch)).permutation(rows)


def pass_seed(epoch, number):
    """Of the noise of an epoch's pass, with the seed 0. The next seed is that of its dropout."""
    return epoch_seed(0, 0, epoch) + number * 4099


def changed(project):
    return {k for k, v in project.weights().items() if not torch.equal(v, project.initial[k])}


def history_of(project, run=1):
    lines = (project.folder / f"runs/{run}/metrics.jsonl").read_text().splitlines()
    return list(map(json.loads, lines))


def figures(history):
    return [{key: value for key, value in row.items() if key != "seconds"} for row in history]


def scattered(layers, rows, val=0.2, **train):
    """Like `points`, with any number of rows and a validation split."""
    xs = np.random.default_rng(1).standard_normal((rows, 3))
    data = [{"x": x.tolist(), "label": "abc"[x.argmax()]} for x in xs]
    return points(layers, **train) | {"data": {"rows": data, "split": {"val": val}}}
