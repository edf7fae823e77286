"""The tutorial's own commands and code, with a small stand-in for the ResNet and its download."""

import re
import shutil
from pathlib import Path

import huggingface_hub
import numpy as np
from PIL import Image

import netc
from netc.api import shipped
from tests.support import ROOT

from .calling import call

PAGE = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
COLOURS = {"church": (200, 30, 30), "dog": (30, 200, 30), "fish": (30, 30, 200)}
BACKBONE = """
inputs:
  image: {type: image, shape: [3, 8, 8], resize: 10, mean: 120, std: 20}
layers:
  - conv: {filters: 64, kernel: 3, act: relu}
  - globalavgpool: {name: pool}
"""


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", PAGE, re.DOTALL)


def test_the_tutorial(write, in_process, monkeypatch, capsys):
    random = np.random.default_rng(0)
    for label, colour in COLOURS.items():
        Path("photos", label).mkdir(parents=True)
        for index in range(30):
            shade = tuple((colour + random.integers(-25, 25, 3)).tolist())
            Image.new("RGB", (128, 96 + index), shade).save(f"photos/{label}/{index}.jpg")
    shutil.move("photos/dog/0.jpg", "new.jpg")
    backbone = write(BACKBONE, "shipped/resnet18.yaml")
    weights = netc.build(backbone).folder / "weights.safetensors"
    monkeypatch.setattr(shipped, "FOLDER", backbone.parent)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_: str(weights.absolute()))

    commands = [line.removeprefix("netc ") for line in "".join(blocks("sh")).splitlines()]
    printed = {line.split()[0]: call(line).stdout for line in commands}
    assert printed["new"].startswith("wrote photos.yaml, with resnet18.yaml beside it")
    assert blocks("yaml")[0] in Path("photos.yaml").read_text()
    assert re.search("|".join(COLOURS), printed["run"])[0] == "dog"
    assert all(label in printed["eval"] and label in printed["inspect"] for label in COLOURS)

    shutil.rmtree("build")
    capsys.readouterr()
    exec(blocks("python")[0], {})
    assert capsys.readouterr().out.startswith("dog ")
