"""Made-up tensors that an ONNX file takes, from what the file alone says."""

import math
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import Arrays, Class, Error, Mask, Text, listing
from ..data.errors import choices
from ..data.text import END
from ..model import Model
from ..sampling import Sampling

_USUAL_SIZE = 32
_MOST_VALUES = 1 << 32  # in one input
_MOST_ROWS = 1_000_000


def _require_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or not 1 <= int(value) < 2**31:
        raise Error("bad-option", f"{name} must be a whole number, 1 or more, not {value!r}")


class RandomInputs:
    """The first axis of an input is its batch. Every row of a sequence has the full length."""

    def __init__(self, model: Model, sizes: Mapping[str, int], sampling: Sampling) -> None:
        self._signature, self._contract = model.signature, model.signature.contract
        self._sampling = sampling
        if self._contract:
            sampling.check(self._contract, prompted=False)
        elif sampling.max_length:
            raise Error("bad-option", "`max_length` needs a model that netc wrote")
        self._drawn = self._sampled(1).keys()
        self._shapes: dict[str, list[Any]] = {  # sizes, and the names of free ones
            name: [
                f"{name}.{index}" if axis is None else axis
                for index, axis in enumerate(self._signature.arguments[name][1])
            ]
            for name in self._signature.required
            if name not in self._drawn
        }
        firsts = [shape[0] for shape in self._shapes.values() if shape]
        self._batch_axes = {axis for axis in firsts if isinstance(axis, str)}
        free = self._contract or self._batch_axes
        self.fixed_batch: int | None = None if free else next(iter(firsts), 1)
        self.sizes = self._settled(sizes)

    def _settled(self, given: Mapping[str, int]) -> dict[str, int]:
        axes = (axis for shape in self._shapes.values() for axis in shape if isinstance(axis, str))
        sizes = {axis: self._usual(axis) for axis in axes if axis not in self._batch_axes}
        for axis, size in given.items():
            if axis in self._batch_axes:
                raise Error("bad-option", f"`{axis}` is the batch axis", "--batch sets its size")
            if axis not in sizes:
                hint = choices(axis, sizes) if sizes else "it has none but the batch"
                raise Error("bad-option", f"the model has no free axis `{axis}`", hint)
            _require_count(f"the size of `{axis}`", size)
        return sizes | dict(given)

    def _usual(self, axis: str) -> int:
        if not self._contract:
            return _USUAL_SIZE
        generation = self._contract.generation
        if generation and axis in self._shapes.get(generation.prompt, ()):
            return 1  # the rest is the decoder's to write
        size = max(_USUAL_SIZE, self._contract.minimum_sizes.get(axis, 1))
        return min(size, self._contract.maximum_sizes.get(axis, size))

    def _sampled(self, batch: int) -> Arrays:
        feed = self._sampling.feed(self._contract, np.arange(batch)) if self._contract else {}
        return {name: array for name, array in feed.items() if name in self._signature.arguments}

    def check(self, batch: int) -> None:
        _require_count("the batch size", batch)
        if batch > _MOST_ROWS:
            raise Error(
                "too-large", f"the batch size is {batch:,}, and the limit is {_MOST_ROWS:,}"
            )
        if self.fixed_batch not in (None, batch):
            message = f"the batch size of {listing(self._shapes)} is fixed at {self.fixed_batch}"
            raise Error("bad-option", f"{message}, so it cannot be {batch}")

    def draw(self, batch: int) -> Arrays:
        sizes = self.sizes | dict.fromkeys(self._batch_axes, batch)
        shapes = {
            name: [sizes.get(axis, axis) for axis in shape] for name, shape in self._shapes.items()
        }
        random = np.random.default_rng(0)
        return {name: self._array(name, shapes, random) for name in shapes} | self._sampled(batch)

    def _array(
        self, name: str, shapes: Mapping[str, list[int]], random: np.random.Generator
    ) -> NDArray[Any]:
        dtype, shape = self._signature.arguments[name][0], shapes[name]
        if dtype is None:
            message = f"the input `{name}` is no tensor of numbers, so netc cannot make one up"
            raise Error("bad-model", message)
        if math.prod(shape) > _MOST_VALUES:
            raise Error("too-large", f"`{name}` would be {shape}, which is over 2^32 numbers")
        if dtype.kind == "f":
            return random.random(shape, np.float32).astype(dtype, copy=False)
        if dtype == np.uint8:
            return random.integers(256, size=shape, dtype=np.uint8)
        if not self._contract:
            return np.ones(shape, dtype)  # fit for an id, a length and a mask alike
        fields = (*self._contract.fields, *filter(None, [self._contract.prompt]))
        field = next((field for field in fields if field.name == name), None)
        if isinstance(field, Text):
            return np.asarray(random.choice(np.arange(END + 1, field.size or 0), shape), dtype)
        if isinstance(field, Class | Mask):
            return np.asarray(random.integers(field.count or 1, size=shape), dtype)
        return np.full(shape, shapes[name.removesuffix("_lengths")][1], dtype)
