"""Checking raw tensors against what a graph takes, so that each device gives the same error."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .contract import Contract, Generation
from .data import Arrays, Class, Error, Mask, Text, listing
from .data.text import PAD, START
from .gpu.tensors import gpu_tensor, on_gpu
from .sessions import Tensors, first_line

_DTYPES = {"float": "float32", "double": "float64"}


def dtype_of(argument: Any) -> np.dtype[Any] | None:
    """None for strings, sequences and the like, which ONNX Runtime checks itself."""
    if found := re.fullmatch(
        r"tensor\((bool|double|float(16)?|u?int(8|16|32|64))\)", argument.type
    ):
        return np.dtype(_DTYPES.get(found[1], found[1]))
    return None


class Signature:
    def __init__(self, native: Any, contract: Contract | None, gpu: int | None = None) -> None:
        """`gpu` is the number of the one that the model is on."""
        self.contract, self._gpu = contract, gpu
        self.required = [argument.name for argument in native.get_inputs()]
        arguments = [*native.get_inputs(), *native.get_overridable_initializers()]
        self.arguments = {a.name: (dtype_of(a), a.shape) for a in arguments}
        self._id_limits = {}
        for field in contract.fields if contract else ():
            if isinstance(field, Class | Mask | Text):
                self._id_limits[field.name] = field.size if isinstance(field, Text) else field.count
        if contract and (generation := contract.generation):
            self._id_limits[generation.prompt] = self._id_limits.get(generation.target)
        self._ranged = [
            name
            for name, (dtype, _) in (self.arguments.items() if contract else ())
            if dtype == np.int64 and (self._id_limits.get(name) or name.endswith("_lengths"))
        ]
        self._passed: list[Any] | None = None  # the last names, types and shapes that were right

    def checked(self, arrays: Mapping[str, Any]) -> Tensors:
        try:
            items = arrays.items()
        except AttributeError:
            message = f"the model takes a dict of {listing(self.required)}"
            raise Error("bad-input", f"{message}, not {type(arrays).__name__}") from None
        feed, layout = {}, []
        for name, value in items:
            if type(value) is not np.ndarray:
                value = self._tensor(name, value)
            feed[name] = value
            layout.append((name, getattr(value, "dtype", None), getattr(value, "shape", None)))
        if layout != self._passed:
            self._check_layout(feed)
            self._passed = layout
        for name in self._ranged:
            if name in feed:
                self._check_values(name, np.asarray(feed[name]), feed)
        if self.contract and (generation := self.contract.generation):
            given = {field.name for field in self.contract.required}
            own = {n: np.asarray(v) for n, v in feed.items() if n not in given}
            _check_prompt(own, generation, feed[self.required[0]].shape[0])
            _check_settings(own, generation)
        return feed

    def _tensor(self, name: str, value: Any) -> Any:
        if name not in self.arguments or self.arguments[name][0] is None:
            return value
        if on_gpu(value):
            tensor = gpu_tensor(name, value)
            if tensor.gpu != self._gpu:
                place = "the CPU" if self._gpu is None else f"GPU {self._gpu}"
                message = f"`{name}` is on GPU {tensor.gpu}, and the model is on {place}"
                raise Error("bad-input", message, f'load it with device="cuda:{tensor.gpu}"')
            return tensor
        try:
            return np.asarray(value)
        except ValueError:
            raise Error("bad-input", f"`{name}` has rows of unequal lengths") from None
        except (TypeError, RuntimeError) as error:  # such as a tensor that needs gradients
            raise Error("bad-input", f"`{name}` is not an array: {first_line(error)}") from None

    def _check_layout(self, feed: Tensors) -> None:
        if not set(self.required) <= feed.keys() <= self.arguments.keys():
            message = f"the model takes {listing(self.required)}, not {listing(feed)}"
            optional = [name for name in self.arguments if name not in self.required]
            hint = f"it may also be given {listing(optional)}" if optional else None
            raise Error("bad-input", message, hint)
        ordered = {name: feed[name] for name in self.arguments if name in feed}
        for name, tensor in ordered.items():
            self._check_type(name, tensor)
        if self.contract:
            self._check_sizes(ordered, self.contract)

    def _check_type(self, name: str, tensor: Any) -> None:
        dtype, shape = self.arguments[name]
        if dtype is None:
            return
        pairs = zip(shape, tensor.shape, strict=False)
        fits = len(tensor.shape) == len(shape) and all(
            a == b for a, b in pairs if isinstance(a, int)
        )
        any_shape = not shape and not self.contract  # an unknown rank reads as a scalar
        if str(tensor.dtype) != str(dtype) or not (fits or any_shape):
            wanted = f"{dtype} [{', '.join('?' if size is None else str(size) for size in shape)}]"
            raise Error(
                "bad-input", f"`{name}` is {wanted}, not {tensor.dtype} {list(tensor.shape)}"
            )

    def _check_sizes(self, feed: Tensors, contract: Contract) -> None:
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

    def _check_values(self, name: str, array: NDArray[Any], feed: Tensors) -> None:
        """An id out of range wraps around on the CPU, and reads as zeros on CUDA."""
        limit, noun = self._id_limits.get(name), "id"
        owner = name.removesuffix("_lengths")
        if not limit and owner != name and owner in feed:
            places = feed[owner].shape[1 : 3 if str(feed[owner].dtype) == "uint8" else 2]
            limit, noun = math.prod(places) + 1, "length"
        # Read as unsigned, a negative number is too large: one pass checks both ends.
        unsigned = array.view(np.uint64)
        if limit and array.size and unsigned.item(unsigned.argmax()) >= limit:
            wrong = array[(array < 0) | (array >= limit)]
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
