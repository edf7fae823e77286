"""Finding this process's device, and joining the run's other processes."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.distributed as dist

from .data import Error
from .hardware import choose_device
from .layout import Layout
from .options import Options
from .project import Project, Tower
from .replicas import DataParallel
from .start import edited_model
from .towers import Towers, check_towers

LOST = "another of the run's processes has stopped, so this one stops too"


def started() -> int:
    """How many processes torchrun or the launcher has started for this run."""
    return int(os.environ.get("WORLD_SIZE", 1))


def wanted(options: Options) -> int | None:
    """How many processes the options ask for."""
    if options.towers and options.nproc:
        raise Error("bad-option", "--towers starts a process for each tower, and takes no --nproc")
    return len(options.towers) or options.nproc


def wanted_tower(project: Project, options: Options) -> Tower | None:
    if not options.towers:
        return None
    return check_towers(project, options.towers, edited_model(project.folder) is not None)


def _tower_devices(options: Options) -> list[torch.device]:
    given, on_cpu = ",".join(options.towers), ",".join("cpu" for _ in options.towers)
    devices = [choose_device(name, f"--towers {on_cpu}") for name in options.towers]
    kinds = {device.type for device in devices}
    if len(kinds) > 1 or (kinds == {"cuda"} and len(set(devices)) < len(devices)):
        hint = "give each tower a GPU of its own, or all of them `cpu`"
        raise Error("device", f"the towers cannot train on {given}", hint)
    if options.device not in ("auto", *kinds):
        raise Error("bad-option", f"--device {options.device} contradicts --towers {given}")
    return devices


def devices(options: Options, count: int) -> list[torch.device]:
    """One for each tower, or for each of this machine's `count` processes."""
    if options.towers:
        return _tower_devices(options)
    device = choose_device(options.device)
    if count == 1 or device.type == "cpu":
        return [device] * count
    found = 1 if ":" in options.device else torch.cuda.device_count()
    if found < count:
        message = f"{count} processes need a GPU each, and `{options.device}` gives {found}"
        hint = "start fewer, choose GPUs with CUDA_VISIBLE_DEVICES, or use --device cpu"
        raise Error("device", message, hint)
    return [torch.device("cuda", index) for index in range(count)]


def lost_a_process(error: Exception) -> bool:
    """Gloo raises a plain RuntimeError, which names its own source file."""
    return isinstance(error, dist.DistError) or "/gloo/" in str(error).replace("\\", "/")


def _own_device(options: Options) -> torch.device:
    if started() == 1:
        return devices(options, 1)[0]
    local = int(os.environ.get("LOCAL_RANK", 0))
    found = devices(options, int(os.environ.get("LOCAL_WORLD_SIZE", local + 1)))
    return found[int(os.environ["RANK"]) if options.towers else local]


@contextmanager
def joined(project: Project, options: Options) -> Iterator[Layout]:
    count, tower = started(), wanted_tower(project, options)
    if (asked := wanted(options)) not in (None, count):
        message = f"the options ask for {asked} processes, and {count} were started"
        raise Error("bad-option", message)
    device = _own_device(options)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if count == 1:
        yield Layout(device)
        return
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    meeting = Path(options.store).as_uri() if options.store else "env://"
    try:
        dist.init_process_group(backend, meeting, rank=int(os.environ["RANK"]), world_size=count)
    except (RuntimeError, ValueError) as error:
        raise Error("training", f"cannot join the run's other processes: {error}") from None
    try:
        yield Towers(device, tower) if tower else DataParallel(device)
    except RuntimeError as error:
        if not lost_a_process(error):
            raise
        raise Error("training", LOST, "--resume goes on from the last checkpoint") from None
    dist.destroy_process_group()
