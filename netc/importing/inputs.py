"""The model's inputs as a spec declares them, and values to run it on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from netc.diagnostics import error
from netc.ir import CHANNELS, Free, TensorType, default_axes, show
from netc_runtime.data import Field

from .layers import MOST_AXES, Layer, View, axis_names, number
from .source import Array, Port, Source
from .tracing import Trace

_CHANNELS_FIRST = ("Conv", "ConvTranspose", "BatchNormalization", "InstanceNormalization", "LRN")
_CHANNELS_LAST = ("MatMul", "LayerNormalization")
_COLOURS = (1, 3, 4)
_LARGE = 50  # where clipping shows, and an LRN with the usual alpha
type Values = Literal["normal", "positive", "large"]
# Of the fields of a model that netc wrote: each option, with its default.
_CARRIED: dict[str, dict[str, object]] = {
    "image": {"resize": None, "fit_by": "crop", "interpolation": "bilinear", "dither": False},
    "text": {"tokens": "word", "lower": True, "truncate": None},
    "noise": {"distribution": "normal"},
}


@dataclass(frozen=True)
class Picture:
    """What an image input was prepared with, for the model as it was."""

    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    resize: int | None = None
    bgr: bool = False


@dataclass(frozen=True)
class Input:
    port: Port  # each free size has a name
    kind: str  # its `type` in the spec
    field: Field | None = None  # what netc's own export says of it
    classes: int | None = None
    picture: Picture = Picture()
    channels: int | None = None  # of an image: their place after the batch, if they have an axis

    def scaling(self) -> tuple[Array, Array]:
        """From pixels to what the model takes, for each channel in the model's order."""
        count = 1 if self.channels is None else int(self.port.shape[1 + self.channels])
        defaults = {"mean": 0, "std": 1 if self.port.dtype == "uint8" else 255}
        found = []
        for key, default in defaults.items():
            given = np.ravel(default if (n := getattr(self.picture, key)) is None else n)
            if len(given) not in (1, count) or not np.isfinite(given).all():
                raise error(
                    "bad-option", f"`{key}` needs one number, or one for each of {count} channels"
                )
            found.append(
                np.broadcast_to(given.astype(float), count)[:: -1 if self.picture.bgr else 1]
            )
        mean, std = found
        if std.min() <= 0 or (std.max() < 1 and mean.max() <= 1):
            raise error(
                "bad-option", "`mean` and `std` are in units of 0..255, and `std` is above 0"
            )
        return mean, std

    def shape(self, rows: int, sizes: Mapping[str, int]) -> tuple[int, ...]:
        return rows, *(sizes[n] if isinstance(n, str) else n for n in self.port.shape[1:])

    def draw(
        self, random: np.random.Generator, shape: tuple[int, ...], kind: Values
    ) -> tuple[Array, Array]:
        """The same random values as the model takes them, and as the import does."""
        own: Array
        given: Array
        if self.classes:
            own = given = random.integers(self.classes, size=shape)
        elif self.kind == "image":
            given, own = self._draw_pixels(random, shape, kind)
        elif kind == "positive":
            own = given = 0.1 + 0.9 * random.random(shape, np.float32)
        else:
            own = given = random.standard_normal(shape, np.float32)
            own *= _LARGE if kind == "large" else 1
        return np.ascontiguousarray(given, self.port.dtype), np.ascontiguousarray(own)

    def _draw_pixels(
        self, random: np.random.Generator, shape: tuple[int, ...], kind: Values
    ) -> tuple[Array, Array]:
        grey, axis = self.channels is None, 1 + (self.channels or 0)
        pixels = random.integers(256, size=shape, dtype=np.uint8)
        pixels = pixels[..., None] if grey else np.moveaxis(pixels, axis, -1)
        if kind == "large":  # blocks of full colour, which no pool averages away as it does noise
            _, height, width, _ = pixels.shape
            rows, columns = np.ix_(np.arange(height) * 3 // height, np.arange(width) * 3 // width)
            pixels = (pixels[:, rows, columns] > 127) * np.uint8(255)
        mean, std = self.scaling()
        given = (pixels - mean) / std
        own = pixels[..., ::-1] if self.picture.bgr else pixels
        return given[..., 0] if grey else np.moveaxis(given, -1, axis), own


def _sized(ports: Sequence[Port], shape: Sequence[int] | None) -> Iterator[Port]:
    def fits(port: Port) -> bool:
        own = port.shape[1:] if port.shape else shape or ()
        pairs = zip(own, shape or (), strict=False)
        return len(own) == len(shape or ()) and all(isinstance(a, str) or a == b for a, b in pairs)

    if shape and (min(shape) < 1 or not any(map(fits, ports))):
        found = ", ".join(f"{port.name!r} is {list(port.shape)}" for port in ports)
        message = f"the shape {show(tuple(shape))} fits no input, without its batch: {found}"
        raise error("bad-option", message)
    for port in ports:
        if shape and fits(port):
            port = replace(port, shape=(*(port.shape[:1] or [""]), *shape))
        if not port.shape:
            raise _refused(port, "has no batch axis, or no shape", "--shape gives it a shape")
        names = (size or f"axis {axis}" for axis, size in enumerate(port.shape))
        yield replace(port, shape=tuple(names))


def _refused(port: Port, why: str, hint: str | None = None) -> Exception:
    return error("unsupported-op", f"the input {port.name!r} {why}", hint=hint)


def _table_rows(source: Source, name: str) -> int | None:
    names = {name}
    for node in source.nodes:
        if node.op_type in ("Cast", "Identity", "Reshape", "Squeeze") and names & {*node.input[:1]}:
            names.update(node.output)
        elif node.op_type == "Gather" and names & {*node.input[1:]}:
            table = source.arrays.get(node.input[0])
            return None if table is None or not table.ndim else len(table)
    return None


def _image(port: Port, field: Field | None, picture: Picture) -> Input:
    sizes = port.shape[1:]
    if any(isinstance(size, str) for size in sizes):
        raise _refused(port, "needs a fixed size to be an image", "--shape gives it one")
    ends = (2, 0) if port.dtype == "uint8" else (0, 2)
    channels = next((at for at in ends if len(sizes) == 3 and sizes[at] in _COLOURS), None)
    if channels is None and len(sizes) != 2:
        raise _refused(port, f"is {show(sizes)}, which is no image with 1, 3 or 4 channels")
    if port.dtype == "uint8" and (picture.mean is not None or picture.std is not None):
        raise error(
            "bad-option", f"{port.name!r} takes pixels as they are, with no `mean` or `std`"
        )
    if picture.bgr and (channels is None or sizes[channels] != 3):
        raise error("bad-option", "`bgr` needs an image with three channels")
    return Input(port, "image", field, picture=picture, channels=channels)


def read_inputs(
    source: Source,
    fields: Mapping[str, Field],
    shape: Sequence[int] | None,
    picture: Picture | None,
) -> list[Input]:
    """`picture` is about the first input with the most axes. The lengths of rows are left out."""
    lengths = {f"{name}_lengths" for name in fields}
    ports = list(_sized([port for port in source.inputs if port.name not in lengths], shape))
    if not ports:
        raise error("bad-model", f"the outputs of {source.path} depend on no input")
    largest, inputs = max(ports, key=lambda port: len(port.shape)), []
    for port in ports:
        field, rank = fields.get(port.name), len(port.shape) - 1
        if (picture and port is largest) or (port.dtype == "uint8" and rank == 3):
            own = picture if port is largest else None
            inputs.append(_image(port, field, own or Picture()))
        elif port.dtype.startswith("float") and 1 <= rank <= MOST_AXES:
            kind = "noise" if field and field.kind == "noise" else "tensor"
            inputs.append(Input(port, kind, field))
        elif port.dtype in ("int32", "int64") and rank <= 2:
            stated = getattr(field, "size" if rank == 1 else "count", None)
            if not (classes := stated or _table_rows(source, port.name)):
                raise _refused(port, "holds whole numbers that no table looks up")
            inputs.append(Input(port, "text" if rank == 1 else "class", field, classes))
        else:
            raise _refused(
                port,
                f"is {port.dtype} {list(port.shape)}, and not a batch of numbers, pixels or ids",
            )
    return inputs


def free_sizes(inputs: Sequence[Input], more: int = 0) -> dict[str, int]:
    """A size for each free axis, which most networks can halve five times."""
    names = dict.fromkeys(n for found in inputs for n in found.port.shape[1:] if isinstance(n, str))
    return {name: 64 + 32 * (index % 2) + more for index, name in enumerate(names)}


def _channel_position(trace: Trace, tensor: str) -> int | None:
    """Where the first layer that has channels expects them."""
    order = list(range(len(trace.shapes[tensor]) - 1))
    for step in trace.steps:
        if tensor not in step.inputs:
            continue
        if step.op in _CHANNELS_FIRST or step.op.endswith("Pool"):
            return order[0]
        if step.op in _CHANNELS_LAST:
            return order[-1]
        tensor = step.outputs[0]
        if len(trace.shapes.get(tensor, ())) != len(order) + 1 or step.op == "Reshape":
            break
        if step.op == "Transpose":
            order = [order[axis - 1] for axis in step.get("perm", range(len(order), -1, -1))[1:]]
    return None


def _tensor_type(found: Input, trace: Trace, roots: dict[str, str]) -> TensorType:
    sizes, ragged = found.port.shape[1:], getattr(found.field, "kind", "") == "frames"
    axes = default_axes(tuple(Free("") if isinstance(size, str) else size for size in sizes))
    if (channels := _channel_position(trace, found.port.name)) is not None:
        axes = axis_names(len(sizes), channels)
    shape = []
    for size, axis in zip(sizes, axes, strict=True):
        if isinstance(size, str):
            root = axis if axis != CHANNELS and axis not in roots.values() else f"size{len(roots)}"
            shape.append(Free(roots.setdefault(size, root), ragged=ragged))
        else:
            shape.append(size)  # type: ignore[arg-type]
    return TensorType(tuple(shape), axes)


def declared(found: Input, trace: Trace, roots: dict[str, str]) -> View:
    """`roots` gains the spec's name for each free size."""
    sizes: Any = found.port.shape[1:]
    options: dict[str, Any] = {"type": found.kind}
    order = None
    if found.kind == "image":
        order = {None: (1, 2), 0: (0, 1, 2), 2: (1, 2, 0)}[found.channels]
        shape = tuple(sizes[order.index(axis)] if axis in order else 1 for axis in range(3))
        mean, std = found.scaling()
        options |= {"shape": shape, "mean": mean, "std": std}
        kind = TensorType(shape, axis_names(3, 0))
    elif found.kind == "text":
        options["vocab"] = found.classes
        root = roots.setdefault(sizes[0], "T") if isinstance(sizes[0], str) else "T"
        kind = TensorType((Free(root, ragged=True),), ("T",), "int64", classes=found.classes)
    elif found.kind == "class":
        options["classes"] = found.classes
        options |= {"shape": sizes} if sizes else {}
        kind = TensorType(sizes, ("H", "W")[: len(sizes)], "int64", classes=found.classes)
    else:
        kind = _tensor_type(found, trace, roots)
        options["shape"] = tuple(
            size if isinstance(size, int) else size.root for size in kind.shape
        )
        if kind.axes != default_axes(kind.shape) or any(isinstance(n, Free) for n in kind.shape):
            options |= {"type": "tensor", "axes": kind.axes}
        options |= {"ragged": True} if kind.ragged else {}
    for key, default in _CARRIED.get(options["type"], {}).items():
        if (value := getattr(found.field, key, default)) != default:
            options[key.removesuffix("_by")] = value
    options |= {"resize": found.picture.resize} if found.picture.resize is not None else {}
    layer = Layer("input", options, (), kind)
    return View(layer, order) if order else View.of(layer)


def finish_image(found: Input, image: Layer, readers: Sequence[Layer]) -> None:
    """Put the colours in RGB order, bring raw pixels near 1, and write the scaling as numbers."""
    options = image.options
    mean, std = options.pop("mean"), options.pop("std")
    convolved = bool(readers) and all(
        layer.op == "conv" and layer.weights["weight"].shape[1] == len(mean) for layer in readers
    )
    if found.picture.bgr:
        if not convolved:
            raise error("bad-option", "`bgr` needs a model that starts with a convolution")
        mean, std = mean[::-1], std[::-1]
        for layer in readers:
            layer.weights["weight"] = layer.weights["weight"][:, ::-1]
    # An export folds `std` into the first kernels, whose gradients would be thousands of times too
    # large beside their values. Powers of two take it out again without rounding.
    if convolved and found.picture.std is None and (std == 1).all():
        std = std * 64
        centres = not mean.any() and not any({"pad", "bias"} & {*n.options} for n in readers)
        mean = mean + 128 * centres
        for layer in readers:
            weight = layer.weights["weight"]
            layer.weights["weight"] = weight * 64
            if centres:
                shift = 128 * weight.sum((1, 2, 3), dtype=np.float64)
                layer.weights["bias"] = (layer.weights["bias"] + shift).astype(np.float32)
    for key, values, default in (("mean", mean, 0), ("std", std, 255)):
        numbers = tuple(number(f"{value:.7g}") for value in values)
        if set(numbers) != {default}:
            options[key] = numbers if len(set(numbers)) > 1 else numbers[0]
