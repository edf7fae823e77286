"""The device, the precision and the memory layout that train fastest on this machine."""

import ctypes
import os
import platform
import re

import torch
from torch import nn

from .data import Error

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def choose_device(wanted: str, on_cpu: str = "--device cpu") -> torch.device:
    if not re.fullmatch(r"auto|cpu|cuda(:[0-9]+)?", wanted):
        raise Error("device", f"there is no device `{wanted}`", "give auto, cpu, cuda or cuda:N")
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise Error("device", "cannot train on CUDA: PyTorch finds no GPU", f"use {on_cpu}")
    index, found = int(wanted.partition(":")[2] or 0), torch.cuda.device_count()
    if index >= found:
        message = f"there is no `{wanted}`: PyTorch finds {found} GPU{'s' * (found > 1)}"
        raise Error("device", message, "they are numbered from cuda:0")
    return torch.device("cuda", index)


def has_fast_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported())


def default_generator(device: torch.device) -> torch.Generator:
    """The one that dropout draws from on this device."""
    if device.type != "cuda":
        return torch.default_generator
    index = torch.cuda.current_device()  # it also makes the generators
    return torch.cuda.default_generators[index]


def place(model: nn.Module, device: torch.device) -> nn.Module:
    """Move a model to the device, with its image convolutions in channels-last order."""
    for module in model.to(device).modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.weight.data = module.weight.data.to(memory_format=torch.channels_last)
        if isinstance(module, nn.GroupNorm) and device.type == "cpu":
            # torch 2.11 crashes in the backward pass of a channels-last input without a gradient.
            module.register_forward_pre_hook(
                lambda _, inputs: None if inputs[0].requires_grad else inputs[0].contiguous()
            )
    return model


def channels_first(model: nn.Module) -> None:
    """Undoes `place`'s order. Images come channels-last, so inputs are put in order too."""
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
            module.weight.data = module.weight.data.clone(memory_format=torch.contiguous_format)
            module.register_forward_pre_hook(
                lambda _, inputs: inputs[0].clone(memory_format=torch.contiguous_format)
            )


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks, instead of giving them back to the system.

    Otherwise each step's activations and gradients are paged in afresh, and on a CPU that takes
    longer than most of the layers do.
    """
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_MAX, 0)
        library.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)


def is_out_of_memory(error: Exception) -> bool:
    """On a CPU, PyTorch raises a plain RuntimeError."""
    typed = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return typed or "can't allocate memory" in str(error) or "not enough memory" in str(error)


def image_memory() -> int:
    """How many bytes of decoded images a split may keep: a quarter of what the machine has."""
    if not hasattr(os, "sysconf"):
        return 2 << 30
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") // 4
