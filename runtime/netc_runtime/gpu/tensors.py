"""A caller's torch or CuPy tensor on a GPU. Its own library does the copying, through DLPack."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data import Error

_DLPACK_GPUS = (2, 13)  # CUDA memory, and managed CUDA memory


def on_gpu(value: Any) -> bool:
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_GPUS


def gpu_tensor(name: str, value: Any) -> "GpuTensor":
    packages = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "torch" in packages:
        return GpuTensor(value.detach(), sys.modules["torch"])
    if "cupy" in packages:
        return GpuTensor(value, sys.modules["cupy"])
    message = f"`{name}` is a {type(value).__name__} on a GPU, where only torch and CuPy are taken"
    raise Error("bad-input", message, "`torch.from_dlpack` converts it without a copy")


@dataclass(frozen=True)
class GpuTensor:
    tensor: Any
    library: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape)

    @property
    def dtype(self) -> str:
        return str(self.tensor.dtype).removeprefix("torch.")

    @property
    def nbytes(self) -> int:
        return int(self.tensor.nbytes)

    @property
    def gpu(self) -> int:
        return int(self.tensor.__dlpack_device__()[1])

    def __getitem__(self, rows: slice) -> "GpuTensor":
        return GpuTensor(self.tensor[rows], self.library)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NDArray[Any]:
        """A copy on the host, for the checks of ids and lengths."""
        return np.asarray(self.tensor.cpu() if self._torch else self.tensor.get(), dtype)

    def write_to(self, value: Any) -> None:
        """Into an OrtValue, which has no strides. The library follows this tensor's own."""
        with self.tensor.device:
            self._view(value)[...] = self.tensor
        self._wait()

    def copy_of(self, value: Any) -> Any:
        """An OrtValue as a tensor like this one, in memory that ONNX Runtime will never reuse."""
        with self.tensor.device:
            view = self._view(value)
            copy = view.clone() if self._torch else view.copy()
        self._wait()
        return copy

    @property
    def _torch(self) -> bool:
        return bool(self.library.__name__ == "torch")

    def _view(self, value: Any) -> Any:
        # ONNX Runtime 1.24 has DLPack only on the inner value.
        return self.library.from_dlpack(value._get_c_value().to_dlpack())

    def _wait(self) -> None:
        """ONNX Runtime has a stream of its own, which waits for no other."""
        device = self.tensor.device
        if self._torch:
            self.library.get_device_module(device).synchronize(device)
        else:
            device.synchronize()
