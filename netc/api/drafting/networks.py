"""The layers and the recipe that suit each kind of column, as lines of YAML."""

import math
from dataclasses import dataclass, field, replace

from .columns import Column
from .quoting import identifier, value
from .survey import Survey

_LEAST_PHOTOGRAPH = 96  # pixels on the short side; below it, ImageNet's features gain little
_UNBALANCED = 0.75  # the share of the commonest class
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
    words: list[str] = field(default_factory=list)  # each text's embedding

    def add_input(self, name: str, declaration: str, *columns: Column) -> str:
        name = identifier(name, "column", self.taken)
        options = {key: found for column in columns for key, found in column.options.items()}
        keys = "".join(f", {key}: {value(found)}" for key, found in options.items())
        self.inputs.append(f"  {name}: {{{declaration}{keys}}}")
        self.bind[name] = [binding for column in columns for binding in column.bindings]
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
    name = parts.add_input(column.name, "type: text, vocab: 20000, truncate: 400", column)
    parts.words.append(
        parts.add_layer(
            "embed", f"{name}_tokens", f"from: {name}, size: 128, std: 0.02, dropout: 0.5"
        )
    )
    parts.add_layer("conv", f"{name}_windows", "filters: 128, kernel: 3, pad: 2, act: relu")
    return parts.add_layer("globalmaxpool", f"{name}_vector", "dropout: 0.5")


def _category(parts: Parts, column: Column) -> str:
    name = parts.add_input(column.name, "type: class, classes: auto", column)
    size = min(math.isqrt(column.classes) + 2, 32)
    return parts.add_layer("embed", f"{name}_vector", f"from: {name}, size: {size}, std: 0.1")


def _as_it_is(parts: Parts, column: Column) -> str:
    return parts.add_input(column.name, f"type: {column.kind}", column)


def _numbers(parts: Parts, columns: list[Column]) -> str:
    shape = [sum(math.prod(column.shape) for column in columns)]
    return parts.add_input("numbers", f"type: tensor, shape: {shape}, scale: standard", *columns)


def _likeness(parts: Parts) -> str:
    """Dense layers on two texts' joined vectors seldom learn whether they go together."""
    means = [
        parts.add_layer("globalavgpool", f"{name}_mean", f"from: {name}") for name in parts.words
    ]
    parts.add_layer("multiply", "product", f"from: [{', '.join(means)}]")
    return parts.add_layer("batchnorm", "likeness")


def _body(parts: Parts, features: list[Column]) -> str:
    """The layer that the answers are predicted from."""
    numbers = [column for column in features if column.kind == "number"]
    branches = {"image": _image, "text": _text, "class": _category}
    vectors = [_numbers(parts, numbers)] if numbers else []
    vectors += [branches.get(c.kind, _as_it_is)(parts, c) for c in features if c.kind != "number"]
    if len(parts.words) == 2:
        vectors.append(_likeness(parts))
    if vectors[1:]:
        parts.add_layer("concat", "joined", f"from: [{', '.join(vectors)}]")
    elif features[0].kind in ("image", "text"):
        return vectors[0]
    parts.layers.append("  - dense: {name: hidden, units: 64, act: silu, repeat: 2}")
    return "hidden"


def _head(parts: Parts, target: Column, found: Survey, body: str) -> None:
    if target.kind == "number":
        declaration = f"type: tensor, shape: {list(target.shape)}, scale: standard"
        name = parts.add_input(target.name if found.named else "answer", declaration, target)
        options = f"units: {target.shape[0]}, predicts: {name}"
    else:
        name = parts.add_input(target.name, f"type: {target.kind}, classes: auto", target)
        options = f"units: ${name}.classes, predicts: {name}"
    if found.targets[1:]:
        parts.add_layer("dense", f"predicted_{name}", f"from: {body}, {options}")
    else:
        parts.layers.append(f"  - dense: {{name: prediction, {options}}}")


def _tagger(parts: Parts, text: Column, tags: Column) -> None:
    declaration = "type: text, tokens: space, vocab: auto"
    words = parts.add_input(
        text.name, f"{declaration}, min_count: 2, lower: false", replace(text, options={})
    )
    name = parts.add_input(tags.name, f"{declaration}, aligned: {words}", tags)
    parts.add_layer("embed", f"{words}_tokens", "size: 64, std: 0.1, dropout: 0.25")
    parts.add_layer("lstm", "context", "size: 64, bidirectional: true")
    parts.layers.append(f"  - dense: {{name: prediction, units: ${name}.vocab, predicts: {name}}}")


def _recipe(parts: Parts, found: Survey) -> list[str]:
    pretrained, rows = _BACKBONE in parts.preamble, found.splits["train"]
    # On few examples top1 soon ties. But unfreezing batch norm can raise the loss as top1 gains.
    one_class = [target.kind for target in found.targets] == ["class"]
    figure = "max: top1" if pretrained and one_class else "min: loss"
    lines = []
    if rows >= 10 or "val" in found.splits:  # otherwise too few to hold any out
        lines.append(
            f"  best: {{{figure}}}  # keep the epoch that does best on the held-out examples"
        )
    if any(target.commonest > _UNBALANCED for target in found.targets):
        lines.append(
            "  # class_weights: balanced  # finds more of a rare class, with more false alarms"
        )
    if pretrained:
        return [*lines, _FINE_TUNING]
    batch = 32 if rows < 10_000 else 128
    heavy = any(column.kind in ("image", "text") for column in found.features)
    return [
        *lines,
        f"  optimizer: {{type: adamw, lr: {0.003 if heavy else 0.01}}}",
        "  schedule: one_cycle",
        f"  batch: {batch}",
        f"  epochs: {min(max(2000 * batch // rows, 4), 20 if heavy else 100)}",
    ]


def _segmenter(image: Column, mask: Column) -> Parts:
    size = min(max(min(image.shape[1:]) // 8 * 8, 16), 128)
    params = f"params: {{classes: {mask.classes}, size: {size}}}"
    lines = f"extends: unet.yaml  # the layers and the recipe\n{params}"
    return Parts(["unet.yaml"], {f"{lines}  # `size` is a multiple of 8": None})


def network_for(found: Survey) -> Parts:
    parts, first = Parts(), found.targets[0]
    if first.kind == "mask":
        return _segmenter(found.features[0], first)
    if first.kind == "tags":
        _tagger(parts, found.features[0], first)
    else:
        body = _body(parts, found.features)
        for target in found.targets:
            _head(parts, target, found, body)
    parts.train = _recipe(parts, found)
    return parts
