"""The layers that give the model's outputs, and what the first of them predicts."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from netc.diagnostics import error
from netc.ir import CHANNELS, show
from netc_runtime.contract import Contract
from netc_runtime.data import Class
from netc_runtime.predictions import label_names

from .layers import Builder, Layer, View, axis_names

_KEEP_CLASSES = {"softmax", "log_softmax", "sigmoid", "relu", "flatten", "globalavgpool"}
_KEEP_CLASSES |= {"dropout", "upsample", "transpose", "reshape"}


@dataclass(frozen=True)
class Target:
    """A class, a class for each pixel, or numbers."""

    name: str
    shape: tuple[Any, ...]
    classes: int | None = None
    labels: tuple[str, ...] = ()
    head: Layer | None = None  # the layer whose width is the number of classes
    axis: int = 1  # of the classes in the model's output; the import has them first


def _head(layer: Layer) -> Layer | None:
    width = layer.type.size
    while layer.op in _KEEP_CLASSES:
        layer = layer.source
    plain = layer.op in ("conv", "dense") and not {"groups", "reads"} & layer.options.keys()
    return layer if plain and not width % layer.type.channels else None


def _looks_like_classes(builder: Builder, view: View) -> bool:
    """A softmax does, and so does a vector straight from a dense layer in a network of images."""
    layer = view.layer
    while layer.op in ("flatten", "reshape", "transpose"):
        layer = layer.source
    if layer.op in ("softmax", "log_softmax"):
        return "axis" not in layer.options
    of_images = any(found.op == "conv" and found.type.rank == 3 for found in builder.layers)
    return (
        of_images and layer.op in ("dense", "conv") and layer.type.size == layer.type.channels > 1
    )


def _as_scores(builder: Builder, view: View) -> View | None:
    """As [C] or [C, H, W], with no axis of size 1 after the classes of a vector."""
    if not all(isinstance(size, int) for size in view.shape) or not view.axes:
        return None
    if sum(size != 1 for size in view.shape) <= 1:
        widest = max(range(len(view.axes)), key=lambda at: view.shape[at] != 1)
        return builder.plain(replace(view, axes=(view.axes[widest],)), [CHANNELS])
    if len(view.axes) == 3 and view.whole and CHANNELS in view.names:
        order = (view.type.channel_axis, *(a for a in view.axes if a != view.type.channel_axis))
        return builder.plain(replace(view, axes=order), axis_names(3, 0))
    return None


def find_target(
    builder: Builder,
    name: str,
    contract: Contract | None,
    labels: Sequence[str] | None,
    classifier: bool | None,
) -> tuple[View, Target | None]:
    """The output of this name, and the class that it scores, if it scores one."""
    view, field = builder.view(builder.trace.outputs[name]), None
    if contract:
        field = next((contract.target_of(o) for o in contract.outputs if o.name == name), None)
        guess = field is not None and field.kind in ("class", "mask")
        if field and field.kind == "tensor" and field.target and not (labels or classifier):
            fixed = all(isinstance(size, int) for size in view.shape)
            return view, Target(field.name, view.shape) if fixed else None
    else:
        guess = _looks_like_classes(builder, view)
    if classifier is False or not (labels or classifier or guess):
        return view, None
    scores = _as_scores(builder, view)
    if scores is None or (scores.type.rank > 1 and scores.type.channels > 256):
        if not labels and not classifier:
            return view, None
        message = f"the output {name!r} is {show(view.shape)}, which cannot score classes"
        raise error("bad-option", message, hint="that takes a vector, or [C, H, W] of a fixed size")
    count = max(scores.type.channels, 2)  # one unit scores the second of two classes
    names = tuple(labels or getattr(field, "labels", None) or ())
    if names and not labels:  # training may have met fewer classes than the network has
        names = tuple(label_names(cast(Class, field)))
    if names and len(names) != count:
        message = (
            f"there are {len(names):,} labels, and the output {name!r} scores {count:,} classes"
        )
        raise error("label-mismatch", message)
    head = _head(scores.layer)
    head = head if head and head.type.channels == count else None
    target = field.name if field else "label"
    axis = 1 + view.names.index(CHANNELS) if scores.type.rank > 1 else 1
    return scores, Target(target, scores.type.shape[1:], count, names, head, axis)
