"""The layers made so far, and how each ONNX tensor is a view of one.

Transposes, squeezes and unsqueezes only change a view. They become layers where something needs
the values in that order, so those that a converter puts around each convolution cancel out.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from netc.ir import CHANNELS, REGISTRY, Dim, TensorType, default_axes

from .source import Array
from .tracing import Step, Trace

_SPATIAL_AXES = "FEDHW"
MOST_AXES = len(_SPATIAL_AXES) + 1


class Unsupported(Exception):
    """Says what about a node has no layer."""


@dataclass(eq=False)
class Layer:
    op: str  # or `input`
    options: dict[str, Any]
    sources: tuple["View", ...]
    type: TensorType
    weights: dict[str, Array] = field(default_factory=dict)
    hints: tuple[str, str] = ("", "")  # what the model calls it: its weight's name, then its node's
    name: str = ""

    @property
    def source(self) -> "Layer":
        return self.sources[0].layer


@dataclass(frozen=True)
class View:
    layer: Layer
    axes: tuple[int | None, ...]  # for each ONNX axis after the batch, the layer's; None is size 1
    sole: bool = True  # nothing else reads the layer, so it can take in what follows

    @classmethod
    def of(cls, layer: Layer) -> "View":
        return cls(layer, tuple(range(layer.type.rank)))

    @property
    def type(self) -> TensorType:
        return self.layer.type

    @property
    def shape(self) -> tuple[Dim, ...]:
        return tuple(1 if axis is None else self.type.shape[axis] for axis in self.axes)

    @property
    def names(self) -> tuple[str | None, ...]:
        return tuple(None if axis is None else self.type.axes[axis] for axis in self.axes)

    @property
    def whole(self) -> bool:
        """Whether it has each of the layer's axes, and no other."""
        return None not in self.axes and len(self.axes) == self.type.rank


type Converter = Callable[[Builder, Step], View | Sequence[View]]
CONVERTERS: dict[str, Converter] = {}


def converts(*ops: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(ops, converter))
        return converter

    return register


def number(value: Any) -> int | float:
    """As it was written before it became a float32."""
    short = float(str(np.float32(value)))
    if not np.isfinite(short):
        raise Unsupported(f"the constant {short}")
    return int(short) if short.is_integer() and abs(short) < 1e9 else short


def axis_names(rank: int, channels: int) -> tuple[str, ...]:
    others = ["T"] if rank == 2 else list(_SPATIAL_AXES[MOST_AXES - rank :])
    return (*others[:channels], CHANNELS, *others[channels:])


class Builder:
    def __init__(self, trace: Trace, views: dict[str, View], sizes: dict[str, int]) -> None:
        self.trace, self.views = trace, views
        self.sizes = sizes  # that the free axes had in the trace
        self.layers = [view.layer for view in views.values()]
        self.step: Step | None = None
        self.batch = next(trace.shapes[name][0] for name in views)
        self.towers = max((s.get("towers", 1) for s in trace.steps if s.op == "LRN"), default=1)
        self.readers: dict[str, list[Step | None]] = defaultdict(list)  # None for an output
        for step in trace.steps:
            for name in step.inputs:
                self.readers[name].append(step)
        for name in trace.outputs.values():
            self.readers[name].append(None)

    def view(self, tensor: str) -> View:
        if tensor not in self.views:
            raise Unsupported("a constant in place of the data")
        view = self.views[tensor]
        return replace(view, sole=view.sole and len(self.readers[tensor]) == 1)

    def first(self, step: Step) -> View:
        return self.view(step.inputs[0])

    def constant(self, step: Step, index: int, key: str = "", default: Any = None) -> Any:
        found = self.trace.operand(step, index, key)
        if found is None and any(step.inputs[index : index + 1]):
            raise Unsupported(f"its input {index} depends on the data, and must be a constant")
        return default if found is None else found

    def traced_size(self, size: Dim) -> int:
        return size if isinstance(size, int) else size.at(self.sizes[size.root])

    def traced_shape(self, view: View) -> tuple[int, ...]:
        return tuple(map(self.traced_size, view.shape))

    def has_shape_of(self, view: View, tensor: str) -> bool:
        """Free sizes are left to the check, which tries several."""
        shape, own = self.trace.shapes[tensor], (self.batch, *view.shape)
        pairs = zip(shape, own, strict=False)
        return len(shape) == len(own) and all(a == b or not isinstance(b, int) for a, b in pairs)

    def result_shape(self, step: Step) -> tuple[int, ...]:
        return self.trace.shapes[step.outputs[0]][1:]

    def position(self, view: View, axis: int) -> int:
        """An ONNX axis, counted without the batch."""
        if (found := int(axis) % (len(view.axes) + 1)) == 0:
            raise Unsupported("it works along the batch axis")
        return found - 1

    def hints(self, weight: str = "") -> tuple[str, str]:
        node = self.step.name if self.step else ""
        return self.trace.origins.get(weight, weight), node

    def add(self, op: str, *sources: View, **options: Any) -> View:
        """A layer without the options that are its defaults, viewed as its first source is."""
        kind = REGISTRY[op]
        given = {k: v for k, v in options.items() if v != kind.model_fields[k].default}
        types = [source.type for source in sources]
        if op not in ("embed", "one_hot"):
            types = [found.computed(probabilities=found.probabilities) for found in types]
        layer = Layer(op, given, sources, kind(**given).infer(*types), hints=self.hints())
        self.layers.append(layer)
        return View(layer, sources[0].axes)

    def weighted(self, view: View, tensor: str, **weights: Array | None) -> View:
        view.layer.weights = {
            k: np.asarray(v, np.float32) for k, v in weights.items() if v is not None
        }
        view.layer.hints = self.hints(tensor)
        return view

    def formula(self, x: View, text: str) -> View:
        """`text` has {} for the input, once."""
        if x.sole and x.layer.op == "expr" and len(x.layer.options["formula"]) < 60:
            x.layer.options["formula"] = text.format(f"({x.layer.options['formula']})")
            return x
        self.layers.append(Layer("expr", {"formula": text.format("x")}, (x,), x.type.computed()))
        return View(self.layers[-1], x.axes)

    def plain(self, x: View, names: Sequence[str] | None = None) -> View:
        """As a layer that has the ONNX tensor's own shape, and if they are given, these axes."""
        if x.layer.op in ("globalavgpool", "globalmaxpool", "reduce") and None in x.axes:
            x = self._with_axes_kept(x)
        x = self.ordered(x)
        if x.whole and tuple(names or x.type.axes) == x.type.axes:
            return x
        if names is None:
            channels = x.names.index(CHANNELS) if CHANNELS in x.names else 0
            names = axis_names(len(x.axes), channels)
        return self.reshaped(x, x.shape, tuple(names))

    def _with_axes_kept(self, x: View) -> View:
        layer = x.layer
        if layer.options.get("keep"):
            return x
        kept = self.add(layer.op, *layer.sources, **layer.options, keep=True)
        kept.layer.hints = layer.hints
        moved = [None if n is None else kept.type.axes.index(n) for n in x.names]
        spare = [axis for axis in range(kept.type.rank) if axis not in moved]
        if len(spare) != moved.count(None):
            return x
        return View(kept.layer, tuple(spare.pop(0) if axis is None else axis for axis in moved))

    def ordered(self, x: View) -> View:
        """With the layer's values in the order of the view's."""
        order = [axis for axis in x.axes if axis is not None]
        sized = [axis for axis in order if x.whole or x.type.shape[axis] != 1]
        if sized == sorted(sized):
            return x
        order += [axis for axis in range(x.type.rank) if axis not in order]
        moved = self.add("transpose", x, order=tuple(x.type.axes[axis] for axis in order))
        return View(moved.layer, tuple(None if a is None else order.index(a) for a in x.axes))

    def reshaped(self, x: View, shape: tuple[Dim, ...], names: tuple[str, ...]) -> View:
        """`x` is in order."""
        if x.layer.op in ("reshape", "flatten"):
            x = x.layer.sources[0]
        if (x.type.shape, x.type.axes) == (shape, names):
            return replace(View.of(x.layer), sole=False)
        sizes = tuple(size if isinstance(size, int) else -1 for size in shape)
        if len(shape) < 2:
            return View.of(self.add("flatten" if shape else "reduce", x).layer)
        axes = None if names == default_axes(shape) else names
        return View.of(self.add("reshape", x, shape=sizes, axes=axes).layer)

    def with_channels(self, x: View, position: int) -> View:
        """With the channels at this place in the view, wherever the layer has them."""
        return (
            x if x.names[position] == CHANNELS else self.plain(x, axis_names(len(x.axes), position))
        )

    def spatial(self, x: View) -> View:
        """As ONNX's windows take it. A sequence can stay as [T, C]."""
        if x.whole and x.names[0] == CHANNELS:
            return x if len(x.axes) == 2 else self.plain(x)
        return self.plain(x, axis_names(len(x.axes), 0))

    def one_tower(self, x: View) -> View:
        """For a layer that would otherwise work inside each tower."""
        return self.add("slice", x) if x.type.towers > 1 else x

    def tower_options(self, width: int) -> dict[str, int]:
        return {} if width % self.towers else {"towers": self.towers}
