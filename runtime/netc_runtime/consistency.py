"""Whether a file's metadata makes sense, and describes the graph that it came with.

It is checked once, as it is read, so that no later step has to doubt it. A fault is a ValueError.
"""

import dataclasses
import functools
import math
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import PIL.Image

from .data import Class, Field, Image, Labels, Mask, Noise, Picture, Sequential, Tensor, Text

if TYPE_CHECKING:
    from .contract import Contract, Output

type Shapes = Mapping[str, Sequence[Any]]  # of a graph's tensors; a free size is a name or None

_PLAIN: dict[Any, set[type]] = {float: {float, int}, **{k: {k} for k in (int, str, bool)}}
_MOST_SIZE = 1 << 27  # of an axis, a count or a length
_MOST_PIXELS = 1 << 28
_hints: Callable[[Any], dict[str, Any]] = functools.cache(typing.get_type_hints)


def _has_type(value: Any, kind: Any) -> bool:
    """JSON has no tuples, so any sequence will do for another."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (types.UnionType, typing.Union):
        return any(_has_type(value, part) for part in parts)
    if origin is None:
        return type(value) in _PLAIN[kind] if kind in _PLAIN else kind is Any or _is(value, kind)
    if origin is dict:
        return isinstance(value, dict) and all(_has_type(v, parts[1]) for v in value.values())
    if not isinstance(value, list | tuple):
        return False
    if origin is tuple and parts[-1] is not ...:
        return len(value) == len(parts) and all(map(_has_type, value, parts))
    if parts[0] in _PLAIN:  # a vocabulary is long
        return set(map(type, value)) <= _PLAIN[parts[0]]
    return all(_has_type(inner, parts[0]) for inner in value)


def _is(value: Any, kind: type) -> bool:
    if isinstance(value, kind) and dataclasses.is_dataclass(value):
        check_types(value)
    return isinstance(value, kind)


def check_types(record: Any) -> None:
    """Each attribute of a dataclass, and of those inside it, against its annotation."""
    for field in dataclasses.fields(record):
        fits = _has_type(getattr(record, field.name), _hints(type(record))[field.name])
        _require(fits, f"`{field.name}` has the wrong type")


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def _check_field(field: Field) -> None:
    fault = f"`{field.name}` contradicts itself"
    if isinstance(field, Picture):
        _require(len(field.shape) == (3 if isinstance(field, Image) else 2), fault)
    for key in ("shape", "count", "size", "resize", "levels", "window", "truncate", "longest"):
        value = getattr(field, key, None)
        sizes = [n for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, int)]
        _require(all(0 < n <= _MOST_SIZE for n in sizes), f"`{field.name}` has no such {key}")
    _require(field.bind != (), fault)
    if isinstance(field, Class | Labels | Mask):
        _require(len(field.labels or ()) <= (field.count or 0), fault)
    if isinstance(field, Labels):
        _require(field.separator, fault)
    if isinstance(field, Sequential):
        _require(0 <= field.shortest <= _MOST_SIZE, fault)
    if isinstance(field, Text):
        _require(max(len(field.vocabulary or ()), 5) <= (field.size or 0), fault)
    if isinstance(field, Picture):
        _require(field.fit_by in ("crop", "stretch"), fault)
        _require(math.prod(field.uncropped().shape) <= _MOST_PIXELS, fault)
    if isinstance(field, Image):
        _require(field.shape[0] in (1, 3, 4) and 2 <= (field.levels or 2) <= 256, fault)
        _require(field.interpolation.upper() in PIL.Image.Resampling.__members__, fault)
        black, white = field.black or (0,), field.white or (1,)
        _require({len(black), len(white)} <= {1, field.shape[0]} and black != white, fault)
        _require(all(abs(grey) < 2**63 for grey in (*black, *white)), fault)


def check_contract(contract: "Contract") -> None:
    check_types(contract)
    for field in contract.fields:
        _check_field(field)
    names, generation = {field.name for field in contract.fields}, contract.generation
    used = {*contract.inputs, *(o.predicts for o in contract.outputs if o.predicts is not None)}
    _require(contract.outputs and used <= names, "an input or an output is missing")
    generated = [output.name for output in contract.outputs if output.form == "generated"]
    _require(generated == ([generation.target] if generation else []), "the decoder has no output")
    if generation:
        _require(generation.target == contract.outputs[0].predicts, "the decoder has no target")
        _require(isinstance(contract.generated, Text | Image), "the decoder has no target")
        _require(0 < generation.max_length <= _MOST_SIZE, "there is no such `max_length`")
    limits = (*contract.minimum_sizes.values(), *contract.maximum_sizes.values())
    _require(all(0 <= size <= _MOST_SIZE for size in limits), "an axis has no such size")


def _agree(wanted: Sequence[Any], found: Sequence[Any]) -> bool:
    """`found` has the batch first. A free size agrees with any."""
    fixed = (pair for pair in zip(wanted, found[1:], strict=False) if {*map(type, pair)} == {int})
    return len(wanted) == len(found) - 1 and all(a == b for a, b in fixed)


def _input_fits(field: Field, shape: Sequence[Any]) -> bool:
    if isinstance(field, Image):
        return _agree([*field.size, field.shape[0]], shape)
    if isinstance(field, Tensor | Noise | Mask):
        return field.shape is not None and _agree(field.shape, shape)
    return len(shape) == (1 if isinstance(field, Class) else 2)


def _output_fits(output: "Output", target: Field | None, shape: Sequence[Any]) -> bool:
    sizes = [size if isinstance(size, int) else None for size in shape[1:]]
    if not all(0 <= axis < len(sizes) for axis, _, _ in output.ragged):
        return False
    if target is None or isinstance(target, Tensor | Noise):
        return len(shape) > 0
    if output.form == "generated":
        return bool(output.ragged) if isinstance(target, Text) else _input_fits(target, shape)
    if isinstance(target, Image):
        channels = target.shape[0] * (target.levels or 1)
        return any(_agree([n, *target.size], shape) for n in (target.shape[0], channels))
    if not 0 <= output.class_axis < len(sizes):
        return False
    width = sizes.pop(output.class_axis)
    if isinstance(target, Text):
        return width == target.size and len(sizes) == len(output.ragged) == 1
    if not isinstance(target, Class | Labels | Mask):
        return False
    one_of_two = (width, target.count) == (1, 2) and not isinstance(target, Labels)
    places = target.shape if isinstance(target, Mask) else ()
    return (width == target.count or one_of_two) and _agree(places, [None, *sizes])


def check_graph(contract: "Contract", inputs: Shapes, outputs: Shapes) -> None:
    for field in (*contract.required, *contract.noises()):
        fits = field.name not in inputs or _input_fits(field, inputs[field.name])
        _require(fits, f"the graph does not take `{field.name}` as it is described")
    _require(all(n.name in inputs for n in contract.noises()), "the graph takes no such noise")
    lengths = {f"{f.name}_lengths" for f in contract.required if isinstance(f, Sequential)}
    for output in contract.outputs:
        fault = f"the graph does not give `{output.name}` as it is described"
        _require(output.name in outputs, fault)
        _require(_output_fits(output, contract.target_of(output), outputs[output.name]), fault)
        for _, source, steps in output.ragged:
            _require(source in lengths or len(outputs.get(source, ())) == 1, fault)
            _require(all(len(step) == 3 and step[2] > 0 for step in steps), fault)
            _require(all(abs(n) <= _MOST_SIZE for step in steps for n in step), fault)
