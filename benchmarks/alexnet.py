"""netc against a hand-written AlexNet: checking, building, inference and a training step.

python benchmarks/alexnet.py [--device cpu|cuda] [processes] [inference] [training]
"""

import argparse
import compileall
import statistics
import sys
import tempfile
from functools import partial
from pathlib import Path

from timing import (
    HERE,
    NETC,
    SPECS,
    Process,
    alternate,
    print_ratio,
    print_ratio_heading,
    run_process,
)

SPEC = SPECS / "alexnet.yaml"
EXPORTERS = ("dynamo", "legacy")  # torch.onnx.export's default, and its TorchScript one


def processes(folder: Path, device: str) -> None:
    # Nothing heavy is imported yet: a child's peak size starts from its parent's.
    runs: dict[str, list[Process]] = {}
    for package in ("netc", "runtime"):  # as pip does on installing, and has done for the peer
        compileall.compile_dir(HERE.parent / package, quiet=1)
    for index in range(3):
        commands: dict[str, list[object]] = {
            **{f"check{n}": [*NETC, "check", SPEC] for n in range(3)},
            "build": [*NETC, "build", SPEC, "-o", folder / f"fresh{index}"],
            **{
                name: [
                    sys.executable,
                    HERE / "handwritten_alexnet.py",
                    folder / f"{name}{index}.onnx",
                    name,
                ]
                for name in EXPORTERS
            },
        }
        for name, command in commands.items():
            runs.setdefault(name.rstrip("012"), []).append(run_process(command))
    seconds = {name: statistics.median(p.seconds for p in found) for name, found in runs.items()}
    memory = {name: max(p.megabytes for p in found) for name, found in runs.items()}
    for work in ("check", "build"):
        for peer in EXPORTERS:
            remark = f"{memory[work]:,.0f} MB against {memory[peer]:,.0f} MB"
            title = f"`netc {work}`, whole process"
            print_ratio(
                title, seconds[work], f"a process that exports ({peer})", seconds[peer], remark
            )


def inference(folder: Path, device: str) -> None:
    import contextlib
    import io
    import warnings

    import numpy as np
    import onnxruntime as ort
    from handwritten_alexnet import AlexNet, export
    from safetensors.torch import load_file

    import netc_runtime
    from netc_runtime.devices import CPU, CUDA, CUDA_OPTIONS

    ours = netc_runtime.load(folder / "build/model.onnx", device)
    by_hand = AlexNet()
    by_hand.load_state_dict(load_file(folder / "build/weights.safetensors"))
    peers = {}
    for name in EXPORTERS:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            export(by_hand, str(folder / f"{name}.onnx"), name)
        providers = [(CUDA, CUDA_OPTIONS), CPU] if device == "cuda" else [CPU]
        peers[name] = ort.InferenceSession(folder / f"{name}.onnx", providers=providers)
    for batch, calls in ((1, 40), (32, 3)):
        pixels = np.random.default_rng(0).integers(256, size=(batch, 224, 224, 3), dtype=np.uint8)
        scaled = (pixels - np.array([123.7, 116.8, 103.9])) / 58  # outside the peer's time
        feed = {"x": np.ascontiguousarray(scaled.transpose(0, 3, 1, 2), np.float32)}
        expected = peers["dynamo"].run(None, feed)[0]
        error = np.abs(ours.run({"image": pixels})["probs"] - expected).max() / expected.max()
        work = {name: partial(session.run, None, feed) for name, session in peers.items()}
        seconds = alternate({"netc": partial(ours.run, {"image": pixels}), **work}, 5, calls)
        best = min(EXPORTERS, key=seconds.__getitem__)
        peer = f"the faster export ({best}) on ONNX Runtime"
        title = f"fp32 inference, batch {batch}, {device}"
        print_ratio(title, seconds["netc"], peer, seconds[best], f"outputs differ by {error:.0e}")


def training(folder: Path, device: str) -> None:
    times: dict[str, list[float]] = {}
    precision = {}
    for _ in range(2):
        for name in (
            "netc",
            "eager",
            "tuned",
        ):  # a process each, as the allocator is set per process
            command = [sys.executable, HERE / "alexnet_step.py", name, folder / "build", device]
            precision[name], *steps = run_process(command).output.split()
            times.setdefault(name, []).extend(map(float, steps))
    seconds = {name: statistics.median(found) for name, found in times.items()}
    title = f"Training step, batch 64, {device}, {precision['netc']}"
    print_ratio(title, seconds["netc"], "eager fp32", seconds["eager"])
    tuned = f"eager {precision['tuned']}, channels-last, fused SGD, netc's allocator settings"
    print_ratio(title, seconds["netc"], tuned, seconds["tuned"])


def main() -> None:
    parts = {part.__name__: part for part in (processes, inference, training)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    print_ratio_heading()
    with tempfile.TemporaryDirectory() as scratch:
        run_process([*NETC, "build", SPEC, "-o", Path(scratch, "build")])
        for name in options.parts:
            parts[name](Path(scratch), options.device)


if __name__ == "__main__":
    main()
