"""An IO binding whose inputs stay in the same device memory from one run to the next."""

from typing import Any, NamedTuple

import numpy as np
import onnxruntime as ort

from ..sessions import Tensors
from .tensors import GpuTensor


class Memory(NamedTuple):
    kind: str  # as ONNX Runtime names it
    number: int

    def like(self, tensor: Any) -> Any:
        """An OrtValue that is not yet filled."""
        dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
        return ort.OrtValue.ortvalue_from_shape_and_type(list(tensor.shape), dtype, *self)


class Buffers:
    """For one thread at a time. Without `results` to size them, each run allocates its outputs."""

    def __init__(self, native: Any, memory: Memory, results: Tensors | None = None) -> None:
        self._native, self._memory = native, memory
        self._names = [output.name for output in native.get_outputs()]
        self._binding = native.io_binding()
        self._inputs: dict[str, Any] = {}
        self._fixed = results is not None
        self._outputs = {name: memory.like(result) for name, result in (results or {}).items()}
        for name, value in self._outputs.items():
            self._binding.bind_ortvalue_output(name, value)

    def fill(self, feed: Tensors) -> None:
        self._inputs = {name: self._buffer(name, tensor) for name, tensor in feed.items()}
        for name, tensor in feed.items():
            if isinstance(tensor, GpuTensor):
                tensor.write_to(self._inputs[name])
            else:  # a pointer has no strides, so the array must be laid out as its shape says
                self._inputs[name].update_inplace(np.asarray(tensor, order="C"))

    def _buffer(self, name: str, tensor: Any) -> Any:
        kept = self._inputs.get(name)
        fits = kept is not None and tuple(kept.shape()) == tensor.shape
        return kept if fits else self._memory.like(tensor)

    def compute(self) -> None:
        # Bound anew each time: an input that is read on the CPU is copied there as it is bound.
        self._binding.clear_binding_inputs()
        for name, value in self._inputs.items():
            self._binding.bind_ortvalue_input(name, value)
        if not self._fixed:  # or else the last run's outputs would dictate the shapes
            for name in self._names:
                self._binding.bind_output(name, *self._memory)
        self._native.run_with_iobinding(self._binding)

    def fetch(self, like: GpuTensor | None = None) -> Tensors:
        """Copies of the outputs: on the host, or on the GPU in the library of `like`."""
        names = list(self._outputs) or self._names
        if like is None:
            arrays = self._binding.copy_outputs_to_cpu()
            return dict(zip(names, arrays, strict=True))
        return dict(zip(names, map(like.copy_of, self._binding.get_outputs()), strict=True))
