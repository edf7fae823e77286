"""The NVIDIA driver and the installed wheels."""

import ctypes
import importlib.metadata
import re
from dataclasses import dataclass

_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_STUB = 34  # CUDA_ERROR_STUB_LIBRARY: a toolkit's stand-in, on a machine with no driver


@dataclass(frozen=True)
class Driver:
    cuda: tuple[int, int]  # the newest that it runs
    gpus: int
    failure: int  # CUDA's error code, if it does not start


def find_driver() -> Driver | None:
    from netc_runtime.gpu.providers import load_driver

    if (library := load_driver()) is None or (status := library.cuInit(0)) == _STUB:
        return None
    version, count = ctypes.c_int(), ctypes.c_int()
    library.cuDriverGetVersion(ctypes.byref(version))
    status = status or library.cuDeviceGetCount(ctypes.byref(count))
    cuda = version.value // 1000, version.value % 1000 // 10
    return Driver(cuda, count.value, 0 if status == _NO_DEVICE else status)


def installed_wheels() -> dict[str, str]:
    """Each one's version, by its normalised name."""
    found = (each.metadata for each in importlib.metadata.distributions())
    return {
        re.sub(r"[-_.]+", "-", each["Name"]).lower(): each["Version"]
        for each in found
        if "Name" in each
    }
