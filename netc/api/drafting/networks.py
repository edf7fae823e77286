"""The layers and the recipe that suit each kind of column, as lines of YAML."""

import math
from dataclasses import dataclass, field

from .columns import Column
from .quoting import identifier
from .survey import Survey

_LEAST_PHOTOGRAPH = 96  # pixels on the short side; below it, ImageNet's features gain little
_BACKBONE = """\
# A ResNet-18 that was trained on ImageNet. Its weights are downloaded once from huggingface.co;
# `--set weights=FILE` takes local ones, and `--set weights=null` random ones.
params: {weights: "hf://timm/resnet18.a1_in1k"}
modules:
  backbone: {spec: resnet18.yaml, weights: $weights, outputs: [pool]}"""
_STAGE = """\
blocks:
  stage:  # halves the image's sides
    params: {width: null}
    layers:
      - conv: {filters: $width, kernel: 3, pad: same, bias: false}
      - batchnorm: {act: relu}
      - maxpool: {kernel: 2, ceil: true}"""
_FINE_TUNING = """\
  optimizer: {type: adamw, lr: 0.01}
  schedule: one_cycle
  batch: 32
  augment: [crop, mirror]  # take out `mirror` if left and right matter
  stages:
    - {freeze: [backbone], epochs: 2}  # first the new layers alone
    - {optimizer: {lr: 0.001}, lr_scale: {backbone: 0.1}, epochs: 3}  # then everything, gently"""


@dataclass
class Parts:
    """A spec's sections. Each input's layers end in a vector, and a head joins those."""

    needs: list[str] = field(default_factory=list)  # shipped files
    preamble: dict[str, None] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    layers: list[str] = field(default_factory=list)
    train: list[str] = field(default_factory=list)
    bind: dict[str, list[str]] = field(default_factory=dict)
    taken: set[str] = field(default_factory=lambda: {"backbone", "stage", "hidden", "prediction"})

    def add_input(self, name: str, declaration: str, *columns: Column) -> str:
        name = identifier(name, "column", self.taken)
        self.inputs.append(f"  {name}: {{{declaration}}}")
        self.bind[name] = [column.bind or column.name for column in columns]
        return name

    def add_layer(self, op: str, name: str, options: str = "") -> str:
        name = identifier(name, "layer", self.taken)
        self.layers.append(f"  - {op}: {{name: {name}{', ' * bool(options)}{options}}}")
        return name


def _image(parts: Parts, column: Column) -> str:
    channels, height, width = column.shape
    if min(height, width) >= _LEAST_PHOTOGRAPH:
        parts.needs, parts.preamble[_BACKBONE] = ["resnet18.yaml"], None
        name = parts.add_input(column.name, "like: backbone.image", column)
        return parts.add_layer("backbone", f"{name}_vector", f"from: {name}")
    parts.preamble[_STAGE] = None
    declaration = f"type: image, shape: {list(column.shape)}, mean: 127.5, std: 64"
    name = parts.add_input(column.name, declaration, column)
    stages = max(round(math.log2(min(height, width) / 4)), 1)
    widths = [(16 if channels == 1 else 32) * 2**index for index in range(stages)]
    parts.add_layer("stage", f"{name}_stages", f"from: {name}, each: {{width: {widths}}}")
    return parts.add_layer("flatten", f"{name}_vector", "dropout: 0.25")


def _text(parts: Parts, column: Column) -> str:
    declaration = f"type: text, tokens: {column.tokens}, vocab: 20000, truncate: 400"
    name = parts.add_input(column.name, declaration, column)
    parts.add_layer("embed", f"{name}_tokens", f"from: {name}, size: 128, std: 0.02, dropout: 0.5")
    parts.add_layer("conv", f"{name}_windows", "filters: 128, kernel: 3, pad: 2, act: relu")
    return parts.add_layer("globalmaxpool", f"{name}_vector", "dropout: 0.5")


def _category(parts: Parts, column: Column) -> str:
    name = parts.add_input(column.name, "type: class, classes: auto", column)
    size = min(math.isqrt(column.classes) + 2, 32)
    return parts.add_layer("embed", f"{name}_vector", f"from: {name}, size: {size}")


def _numbers(parts: Parts, columns: list[Column]) -> str:
    shapes = [column.shape for column in columns]
    shape = [sum(map(math.prod, shapes))]
    return parts.add_input("numbers", f"type: tensor, shape: {shape}, scale: standard", *columns)


def _recipe(parts: Parts, found: Survey) -> None:
    pretrained = _BACKBONE in parts.preamble
    # On few examples top1 soon ties. But unfreezing batch norm can raise the loss as top1 gains.
    figure = "max: top1" if pretrained and found.target.kind == "class" else "min: loss"
    best = f"  best: {{{figure}}}  # keep the epoch that does best on the held-out examples"
    if pretrained:
        parts.train = [best, _FINE_TUNING]
        return
    rows = found.splits["train"]
    batch = 32 if rows < 10_000 else 128
    heavy = any(column.kind in ("image", "text") for column in found.features)
    epochs = min(max(2000 * batch // rows, 4), 20 if heavy else 100)
    parts.train = [
        best,
        f"  optimizer: {{type: adamw, lr: {0.003 if heavy else 0.01}}}",
        "  schedule: one_cycle",
        f"  batch: {batch}",
        f"  epochs: {epochs}",
    ]
    if rows < 10 and "val" not in found.splits:  # too few to hold any out
        del parts.train[0]


def _segmenter(found: Survey) -> Parts:
    size = min(max(min(found.features[0].shape[1:]) // 8 * 8, 16), 128)
    params = f"params: {{classes: {found.target.classes}, size: {size}}}"
    lines = f"extends: unet.yaml  # the layers and the recipe\n{params}"
    return Parts(["unet.yaml"], {f"{lines}  # `size` is a multiple of 8": None})


def network_for(found: Survey) -> Parts:
    if found.target.kind == "mask":
        return _segmenter(found)
    parts, target = Parts(), found.target
    numbers = [column for column in found.features if column.kind == "number"]
    branches = {"image": _image, "text": _text, "class": _category}
    vectors = [_numbers(parts, numbers)] if numbers else []
    vectors += [branches[c.kind](parts, c) for c in found.features if c.kind in branches]
    if vectors[1:]:
        parts.add_layer("concat", "joined", f"from: [{', '.join(vectors)}]")
    if vectors[1:] or found.features[0].kind in ("number", "class"):
        parts.layers.append("  - dense: {name: hidden, units: 64, act: silu, repeat: 2}")
    if target.kind == "class":
        name = parts.add_input(target.name, "type: class, classes: auto", target)
        units = f"${name}.classes"
    else:
        declaration = f"type: tensor, shape: {list(target.shape)}, scale: standard"
        name = parts.add_input(target.name if found.named else "answer", declaration, target)
        units = str(target.shape[0])
    parts.layers.append(f"  - dense: {{name: prediction, units: {units}, predicts: {name}}}")
    _recipe(parts, found)
    return parts
