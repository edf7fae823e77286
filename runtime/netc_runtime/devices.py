"""Opening an ONNX Runtime session on the device asked for, with no silent fall-back."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .contract import read_form
from .data import Error, listing
from .gpu import providers
from .gpu.buffers import Memory
from .gpu.gate import GATE
from .gpu.replays import Replays, graph_obstacle, shape_obstacle
from .gpu.session import GpuSession
from .lanes import PiecewiseSession
from .outline import Outline
from .placement import left_to
from .sessions import CPU, Recipe, Session, Settings, first_line, is_out_of_memory

_TITLES = {"cuda": "CUDA", "tensorrt": "TensorRT"}


@dataclass(frozen=True)
class Device:
    kind: str
    number: int = 0

    @staticmethod
    def named(name: str) -> "Device":
        if not re.fullmatch(r"auto|cpu|(cuda|tensorrt)(:[0-9]{1,4})?", str(name)):
            hint = "choose auto, cpu, cuda or tensorrt; `cuda:1` is the second GPU"
            raise Error("device", f"`{name}` is not a device", hint)
        kind, _, number = str(name).partition(":")
        return Device(kind, int(number or 0))

    def __str__(self) -> str:
        return f"{self.kind}:{self.number}" if self.number else self.kind

    @property
    def memory(self) -> Memory:
        return Memory("cuda", self.number)


class _Obstacle(Exception):
    """Why a provider cannot run a model: an error if it was asked for, and a reason for `auto`."""

    def __init__(self, text: str, code: str = "device") -> None:
        super().__init__(text)
        self.code = code


def _on_cpu(recipe: Recipe, reason: str) -> Session:
    try:
        native = recipe.create([CPU])
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        if is_out_of_memory(error):
            raise Error("out-of-memory", f"{recipe.name} does not fit in memory") from None
        Outline(recipe).check_external()  # these name the usual causes better
        raise Error("bad-model", f"cannot load {recipe.name}: {first_line(error)}") from None
    if rows := read_form(native.get_modelmeta().custom_metadata_map).rows:
        return PiecewiseSession(native, recipe, reason, rows)
    return Session(native, recipe.name, "cpu", reason)


def _on_gpu(recipe: Recipe, outline: Outline, device: Device, reason: str | None) -> Session:
    """With no `reason` the device was asked for, and no real work may stay on the CPU."""
    settings, title, tensorrt = recipe.settings, _TITLES[device.kind], device.kind == "tensorrt"
    if obstacle := tensorrt and providers.tensorrt_obstacle(settings):
        raise _Obstacle(obstacle)
    outline.check_external()
    chosen = [providers.cuda_provider(outline, settings, device.number)]
    try:
        if tensorrt:
            chosen.insert(0, providers.tensorrt_provider(outline, device.number))
        with GATE.shared():
            native = providers.create(recipe, chosen)
    except Exception as error:
        _on_cpu(recipe, "")  # if this fails too, the file is at fault
        if is_out_of_memory(error):
            text = f"{recipe.name} does not fit in the free memory of GPU {device.number}"
            raise _Obstacle(text, "out-of-memory") from None
        text = f"the {title} provider failed on this model ({first_line(error)})"
        raise _Obstacle(text) from None
    obstacle = graph_obstacle(outline, settings, native, device.memory)
    if strays := left_to(CPU, native, outline):
        problem = f"the {title} provider does not run {listing(strays)}"
        if reason is None:
            raise Error("device", problem, "--device auto runs those nodes on the CPU")
        reason, obstacle = f"in part on the CPU: {problem}", "some nodes run on the CPU"
    elif tensorrt and (strays := left_to(providers.CUDA, native, outline)):
        reason = f"in part on the CUDA provider: TensorRT does not run {listing(strays)}"
        obstacle = "some nodes run outside TensorRT"
    replays = Replays(
        lambda: providers.create(recipe, providers.capturing(chosen)),
        device.memory,
        outline.bytes,
        obstacle,
        forced=bool(settings.graphs),
    )
    return GpuSession(
        native,
        recipe.name,
        str(device),
        reason or "as asked",
        memory=device.memory,
        replays=replays,
        by_rows=outline.by_rows,
        bounded=tensorrt and providers.has_batch_range(outline),
    )


def _on_best(recipe: Recipe) -> Session:
    if obstacle := providers.missing_gpu() or providers.wheel_clash():
        return _on_cpu(recipe, obstacle)
    outline, reason = Outline(recipe), "a GPU was found"
    if outline.form.target == "cpu":
        return _on_cpu(recipe, "the file was exported for the CPU")
    if outline.form.precision == "int8":
        return _on_cpu(recipe, "the file is int8, and CUDA has no integer convolution")
    if obstacle := providers.cuda_obstacle():
        return _on_cpu(recipe, obstacle)
    try:
        if outline.form.target == "cuda":
            try:
                if obstacle := shape_obstacle(outline):  # engines would be built again and again
                    raise _Obstacle(obstacle)
                reason = "the file was exported for CUDA, and TensorRT is installed"
                return _on_gpu(recipe, outline, Device("tensorrt"), reason)
            except _Obstacle as refusal:
                reason = f"a GPU was found; not TensorRT, as {refusal}"
        return _on_gpu(recipe, outline, Device("cuda"), reason)
    except _Obstacle as refusal:
        return _on_cpu(recipe, str(refusal))


def open_session(
    model: Path | bytes, device: str, folder: Path | None = None, **keywords: Any
) -> Session:
    """`folder` is where a model that is given as bytes keeps its external weights."""
    wanted = Device.named(device)
    folder = model.parent if isinstance(model, Path) else folder or Path()
    recipe = Recipe(model, Settings(**keywords), folder)
    if wanted.kind == "cpu":
        return _on_cpu(recipe, "as asked")
    if wanted.kind == "auto":
        return _on_best(recipe)
    try:
        if obstacle := providers.cuda_obstacle(wanted.number):
            raise _Obstacle(obstacle)
        return _on_gpu(recipe, Outline(recipe), wanted, None)
    except _Obstacle as refusal:
        message = f"cannot run on {_TITLES[wanted.kind]}: {refusal}"
        raise Error(refusal.code, message, "--device cpu runs on the CPU") from None
