"""What works on this machine, and how to mend what does not."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from .machine import Driver, find_driver, installed_wheels
from .probes import ONNX_RUNTIME, TORCH, Outcome, convolve

# The wheels of each family write to the same files.
_ONNX_RUNTIMES = r"onnxruntime(-gpu|-openvino|-directml|-rocm|-qnn|-training)?"
_CUDNNS = r"nvidia-cudnn-cu\d+"
_CUDA_RUNTIMES = r"nvidia-cuda-runtime(-cu\d+)?"


@dataclass(frozen=True)
class Finding:
    subject: str
    status: Literal["ok", "absent", "fault"]  # a machine without a GPU, or torch, is not at fault
    detail: str
    mend: str | None = None


def _family(pattern: str, wheels: Mapping[str, str]) -> list[str]:
    return sorted(name for name in wheels if re.fullmatch(pattern, name))


def _reinstall(names: list[str], kept: str) -> str:
    return f"run `pip uninstall -y {' '.join(names)} && pip install {kept}`"


def _wheels(wheels: Mapping[str, str]) -> Iterator[Finding]:
    runtimes, cudnns = _family(_ONNX_RUNTIMES, wheels), _family(_CUDNNS, wheels)
    clashes = [names for names in (runtimes, cudnns) if names[1:]]
    for names in clashes:
        kept = "onnxruntime-gpu" if "onnxruntime-gpu" in names else names[-1]
        detail = f"{' and '.join(names)} overwrite each other"
        yield Finding("wheels", "fault", detail, _reinstall(names, kept))
    if not clashes:
        names = [*runtimes, *_family(_CUDA_RUNTIMES, wheels), *cudnns]
        listed = ", ".join(f"{name} {wheels[name]}" for name in names)
        yield Finding("wheels", "ok", f"no clash; {listed}" if listed else "no clash")


def _driver(driver: Driver | None) -> Finding:
    if driver is None:
        mend = "if this machine has an NVIDIA GPU, install its driver; a container needs --gpus all"
        return Finding("driver", "absent", "no NVIDIA driver, so netc uses the CPU", mend)
    if driver.failure:
        mend = "restart if the driver was just updated; otherwise `nvidia-smi` says what is wrong"
        return Finding("driver", "fault", f"it does not start: CUDA error {driver.failure}", mend)
    cuda = f"CUDA up to {driver.cuda[0]}.{driver.cuda[1]}"
    if not driver.gpus:
        unhide = "unset CUDA_VISIBLE_DEVICES" if "CUDA_VISIBLE_DEVICES" in os.environ else None
        return Finding("driver", "absent", f"{cuda}, and no GPU, so netc uses the CPU", unhide)
    return Finding("driver", "ok", f"{cuda}, and {driver.gpus} GPU{'s' * (driver.gpus > 1)}")


def _finding(library: str, device: str, outcome: Outcome, mend: str) -> Finding:
    subject, facts = f"{library} on {device}", outcome.facts
    if outcome.failure:
        return Finding(subject, "fault", outcome.failure, mend)
    parts = [facts["version"]]
    parts += [f"CUDA {facts['cuda']}"] * (device != "cpu")
    parts += [f"cuDNN {facts['cudnn']}", facts["gpu"]] if "gpu" in facts else []
    return Finding(subject, "ok", f"{', '.join(parts)}: a convolution gave the right result")


def _gpu_mend(outcome: Outcome, driver: Driver, library: str) -> str:
    failure, needs = outcome.failure or "", outcome.facts.get("cuda")
    is_torch = library == "torch"
    builds = (
        "https://pytorch.org/get-started" if is_torch else "https://onnxruntime.ai/docs/install"
    )
    if "out of memory" in failure:
        return "end what holds the GPU's memory, which `nvidia-smi` shows"
    if not needs:
        wheel = "a CUDA build" if is_torch else "onnxruntime-gpu"
        return f"this build of {library} has no CUDA; uninstall it, and install {wheel}: {builds}"
    if int(needs.partition(".")[0]) > driver.cuda[0]:
        return (
            f"this {library} needs a driver for CUDA {needs}; update the driver, or install a "
            f"build for CUDA {driver.cuda[0]}: {builds}"
        )
    if "no kernel image" in failure:
        return f"this build of {library} has no code for this GPU; install another: {builds}"
    wheel = "--force-reinstall torch" if is_torch else '"onnxruntime-gpu[cuda,cudnn]"'
    return (
        f"run `pip install {wheel}` for CUDA {needs} and cuDNN, and take any other copies of "
        "them out of LD_LIBRARY_PATH (on Windows, PATH)"
    )


def _on_gpus(library: str, script: str, driver: Driver | None) -> Iterator[Finding]:
    if driver is None:
        return
    for number in range(driver.gpus):
        outcome = convolve(script, device := f"cuda:{number}")
        yield _finding(library, device, outcome, _gpu_mend(outcome, driver, library))


def doctor() -> list[Finding]:
    """Try ONNX Runtime and torch on the CPU and on each GPU. It changes nothing."""
    wheels, driver = installed_wheels(), None
    findings = list(_wheels(wheels))
    runtimes = _family(_ONNX_RUNTIMES, wheels) or ["onnxruntime"]
    mend = _reinstall(runtimes, "onnxruntime-gpu" if "onnxruntime-gpu" in runtimes else runtimes[0])
    findings.append(_finding("ONNX Runtime", "cpu", convolve(ONNX_RUNTIME, "cpu"), mend))
    if findings[-1].status == "ok":  # the code that loads the driver imports ONNX Runtime
        findings.append(_driver(driver := find_driver()))
        findings += _on_gpus("ONNX Runtime", ONNX_RUNTIME, driver)
    if "torch" not in wheels:
        mend = "to train, install netc with its `train` extra"
        return [*findings, Finding("torch", "absent", "it is not installed", mend)]
    mend = "run `pip install --force-reinstall torch`"
    findings.append(_finding("torch", "cpu", convolve(TORCH, "cpu"), mend))
    if findings[-1].status == "ok":
        findings += _on_gpus("torch", TORCH, driver)
    return findings
