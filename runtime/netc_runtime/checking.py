"""Checking raw tensors against what a graph takes, so that each device gives the same error."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contract import Contract, Generation
from .data import Arrays, Class, Error, Mask, Text, listing
from .data.text import PAD, START
from .devices import dtype_of


class Signature:
    def __init__(self, native: Any, contract: Contract | None) -> None:
        self.contract = contract
        self.required = [argument.name for argument in native.get_inputs()]
        arguments = [*native.get_inputs(), *native.get_overridable_initializers()]
        self.arguments = {a.name: (dtype_of(a), a.shape) for a in arguments}
        self._id_limits = {}
        for field in contract.fields if contract else ():
            if isinstance(field, Class | Mask | Text):
                self._id_limits[field.name] = field.size if isinstance(field, Text) else field.count
        if contract and (generation := contract.generation):
            self._id_limits[generation.prompt] = self._id_limits.get(generation.target)

    def checked(self, arrays: Mapping[str, Any]) -> Arrays:
        if not set(self.required) <= arrays.keys() <= self.arguments.keys():
            message = f"the model takes {listing(self.required)}, not {listing(arrays)}"
            optional = [name for name in self.arguments if name not in self.required]
            hint = f"it may also be given {listing(optional)}" if optional else None
            raise Error("bad-input", message, hint)
        feed = {name: self._typed(name, arrays[name]) for name in self.arguments if name in arrays}
        if self.contract:
            self._check_sizes(feed, self.contract)
            for name, array in feed.items():
                self._check_values(name, array, feed)
            if generation := self.contract.generation:
                _check_prompt(feed, generation, feed[self.required[0]].shape[0])
                _check_settings(feed, generation)
        return feed

    def _typed(self, name: str, value: Any) -> NDArray[Any]:
        dtype, shape = self.arguments[name]
        try:
            array = np.asarray(value)
        except ValueError:
            raise Error("bad-input", f"`{name}` has rows of unequal lengths") from None
        pairs = zip(shape, array.shape, strict=False)
        fits = array.ndim == len(shape) and all(a == b for a, b in pairs if isinstance(a, int))
        if array.dtype != dtype or not fits:
            wanted = f"{dtype} [{', '.join(map(str, shape))}]"
            raise Error("bad-input", f"`{name}` is {wanted}, not {array.dtype} {list(array.shape)}")
        return array

    def _check_sizes(self, feed: Arrays, contract: Contract) -> None:
        sizes: dict[str, tuple[int, str]] = {}  # of each named axis, with the input that gave it
        for name, array in feed.items():
            for axis, size in zip(self.arguments[name][1], array.shape, strict=True):
                found = f"axis {axis} of `{name}` has size {size}"
                if size < (least := contract.minimum_sizes.get(axis, 1)):
                    raise Error("bad-input", f"{found}, and needs at least {least}")
                if size > (most := contract.maximum_sizes.get(axis, size)):
                    raise Error("bad-input", f"{found}, and the model has positions for {most}")
                # Left to ONNX Runtime, a size of 1 would broadcast against any other.
                first, owner = sizes.setdefault(axis, (size, name))
                if isinstance(axis, str) and size != first:
                    message = f"axis {axis} has size {first} in `{owner}`, and {size} in `{name}`"
                    raise Error("bad-input", message)

    def _check_values(self, name: str, array: NDArray[Any], feed: Arrays) -> None:
        """An id out of range wraps around on the CPU, and reads as zeros on CUDA."""
        limit, noun = self._id_limits.get(name), "id"
        owner = name.removesuffix("_lengths")
        if not limit and owner != name and owner in feed and array.dtype == np.int64:
            places = feed[owner].shape[1 : 3 if feed[owner].dtype == np.uint8 else 2]
            limit, noun = math.prod(places) + 1, "length"
        if limit and (wrong := array[(array < 0) | (array >= limit)]).size:
            message = f"`{name}` has the {noun} {wrong[0]}; {noun}s run from 0 to {limit - 1}"
            raise Error("bad-input", message)


def _check_prompt(feed: Arrays, generation: Generation, examples: int) -> None:
    name = generation.prompt
    prompt, lengths = feed.get(name), feed.get(f"{name}_lengths")
    if prompt is None and lengths is None:
        return
    if prompt is None or lengths is None:
        raise Error("bad-input", f"`{name}` and `{name}_lengths` go together")
    if len(prompt) not in (1, examples):
        raise Error("bad-input", f"there are {len(prompt)} prompts for {examples} examples")
    if prompt.ndim == 2:
        tokens = prompt[np.arange(prompt.shape[1]) < lengths[:, None]]
        if ((tokens == PAD) | (tokens == START)).any():
            raise Error("bad-input", f"`{name}` has <pad> or <sos> before a row's end")


def _check_settings(feed: Arrays, generation: Generation) -> None:
    for name, least in (("max_length", 1), ("temperature", 0), ("top_k", 0)):
        if name in feed and not feed[name] >= least:
            raise Error("bad-input", f"`{name}` must be {least} or more, not {feed[name]}")
    if (noise := feed.get(generation.noise)) is None:
        return
    if not 0 <= noise.min() <= noise.max() < 1:
        raise Error("bad-input", f"`{generation.noise}` must be at least 0, and less than 1")
    most = int(feed.get("max_length", generation.max_length))
    if noise.ndim == 2 and noise.shape[1] < most:
        message = f"`{generation.noise}` has {noise.shape[1]} places, and `max_length` is {most}"
        raise Error("bad-input", message)
