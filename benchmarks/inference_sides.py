"""The contestants of inference.py, for each kind of work."""

import csv
import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import inference_files as files
import numpy as np
import torch
from handwritten_translation import Translator
from inference_cases import NATIVE_LRN, Case
from peer_inference import Run, label_files, network, on_onnx_runtime, on_openvino
from peer_inputs import PAD
from PIL import Image
from timing import HERE, NETC, installed, run_process

import netc_runtime
from netc_runtime.gpu.providers import tensorrt_obstacle
from netc_runtime.sessions import Settings

FOLDER_BATCH = 20
FULL = ("fp32", "tf32")
Work = Callable[[], Sequence[object]]  # it gives an answer for each example


@dataclass(frozen=True)
class Side:
    name: str
    precision: str
    start: Callable[[], tuple[Work, str]]  # loads or compiles; also gives a remark on accuracy
    headline: bool = False  # netc's side that others are compared with, in its precision

    @property
    def ours(self) -> bool:
        return self.name.startswith("netc")


def _float32(case: Case) -> str:
    """On a GPU, the peers and netc's `cuda` files round what they multiply."""
    return "tf32" if case.options.device == "cuda" else "fp32"


def _netc_forms(case: Case) -> Iterator[str]:
    """The precisions of the files that are made for the device."""
    yield _float32(case)
    if case.reduced:
        yield "fp16" if case.options.device == "cuda" else "int8"


def _netc_sides(case: Case, use: Callable[[netc_runtime.Model], Work]) -> Iterator[Side]:
    own = case.options.device

    def start(target: str, precision: str, device: str = own, **settings: bool) -> tuple[Work, str]:
        path = files.netc_file(case, target, precision)
        # Without `graphs`, netc would capture none while torch has threads.
        model = netc_runtime.load(path, device, graphs=True, **settings)
        work, remarks = use(model), [files.accuracy(model.form.comparison)]
        if own == "cuda":
            for _ in range(3):  # until a shape has come often enough to be captured
                work()
            remarks.append(f"CUDA graphs: {model.graphs}")
        return work, "; ".join(filter(None, remarks))

    yield Side("netc, `portable`", "fp32", partial(start, "portable", "fp32"))
    for precision in _netc_forms(case):
        name, usual = f"netc, `{own}`", partial(start, own, precision)
        yield Side(name, precision, usual, headline=True)
        if own == "cuda":
            yield Side(f"{name}, NHWC off", precision, partial(usual, nhwc=False))
            if not tensorrt_obstacle(Settings()):
                yield Side(f"{name}, on TensorRT", precision, partial(usual, device="tensorrt"))


def _even_batch(count: int, most: int) -> int:
    """So that a peer, whose batch is static, has next to nothing to fill up."""
    return math.ceil(count / math.ceil(count / most))


def _export_name(exporter: str) -> str:
    return "a graph with native LRN" if exporter == NATIVE_LRN else f"torch's export ({exporter})"


def _export_sides(
    case: Case, exporters: Sequence[str], batch: int, use: Callable[[Run], Work], spin: bool = True
) -> Iterator[Side]:
    device = case.options.device

    def start(exporter: str) -> tuple[Work, str]:
        paths = files.peer_files(case, exporter)
        return use(network(*(on_onnx_runtime(path, batch, device, spin) for path in paths))), ""

    def start_openvino(exporter: str) -> tuple[Work, str]:
        paths = files.peer_files(case, exporter)
        if len(paths) == 1 or batch == 1:
            return use(network(*(on_openvino(path, batch) for path in paths))), ""
        encoder = on_onnx_runtime(paths[0], batch, device, spin=False)
        remark = "its encoder is on ONNX Runtime, as OpenVINO gets padded rows wrong"
        return use(network(encoder, on_openvino(paths[1], batch))), remark

    def start_int8(exporter: str) -> tuple[Work, str]:
        path, accuracy = files.quantised_peer(case, exporter)
        return use(network(on_openvino(path, batch))), accuracy

    for exporter in exporters:
        name = _export_name(exporter)
        if exporter != NATIVE_LRN or device == "cuda":  # its own LRN is slow on a CPU
            yield Side(f"{name} on ONNX Runtime", _float32(case), partial(start, exporter))
        if device == "cpu" and installed("openvino"):
            yield Side(f"{name} on OpenVINO", "fp32", partial(start_openvino, exporter))
            if exporter in case.quantised and installed("nncf"):
                yield Side(f"{name} on OpenVINO", "int8", partial(start_int8, exporter))


def _in_pytorch(case: Case, compiled: bool, half: bool) -> Run:
    device = case.options.device
    dtype = torch.float16 if half else torch.float32
    model = case.peer().to(device, dtype, memory_format=torch.channels_last)
    graphs = device == "cuda" and not isinstance(model, Translator)  # a replay spoils its state
    prepared = partial(torch.compile, mode="reduce-overhead" * graphs or None, disable=not compiled)
    if isinstance(model, Translator):
        model.advance, function = prepared(model.advance), model.greedy
    else:
        function = prepared(model)

    @torch.inference_mode()
    def run(batch: np.ndarray) -> np.ndarray:
        return function(torch.from_numpy(batch).to(device)).cpu().numpy()

    return run


def on_tensors(case: Case, batches: Sequence[np.ndarray]) -> Iterator[Side]:
    """From pixels or ids in the host's memory, to scores or ids there. The first is the judge."""

    def over_batches(run: Run) -> Work:
        return lambda: [row for batch in batches for row in run(batch)]

    def with_netc(model: netc_runtime.Model) -> Work:
        given, output = model.inputs[0], model.contract.outputs[0].name
        if given.kind == "image":
            return over_batches(lambda pixels: model.run({given.name: pixels})[output])
        lengths = f"{given.name}_lengths"
        return over_batches(
            lambda ids: model.run({given.name: ids, lengths: (ids != PAD).sum(1)})[output]
        )

    def start(compiled: bool, half: bool) -> tuple[Work, str]:
        return over_batches(_in_pytorch(case, compiled, half)), ""

    torch.compiler.reset()  # or a second batch size would make the batch a free size
    on_gpu = case.options.device == "cuda"
    yield Side("eager PyTorch", _float32(case), partial(start, False, False))
    yield Side("`torch.compile`", "fp16" if on_gpu else "fp32", partial(start, True, on_gpu))
    yield from _export_sides(case, case.exporters, len(batches[0]), over_batches)
    yield from _netc_sides(case, with_netc)


def on_folder(case: Case, paths: Sequence[Path]) -> Iterator[Side]:
    """From JPEG files to the numbers of their classes, with the model already loaded."""
    if installed("torchvision"):
        from torchvision import transforms

        frame = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])

        def decode(path: Path) -> np.ndarray:
            return np.asarray(frame(Image.open(path).convert("RGB")))

        def serial(run: Run) -> Work:
            return lambda: [int(run(decode(path)[None]).argmax()) for path in paths]

        batch = _even_batch(len(paths), FOLDER_BATCH)

        def pooled(run: Run) -> Work:
            return partial(label_files, run, decode, paths, batch)

        for side in _export_sides(case, case.exporters[:1], 1, serial):
            if side.name.endswith("ONNX Runtime"):
                yield replace(side, name=f"{side.name}, a file at a time")
        exporters = [name for name in case.exporters if name in case.quantised]
        for side in _export_sides(case, exporters, batch, pooled, spin=False):
            yield replace(side, name=f"{side.name}, with a thread pool")

    def with_netc(model: netc_runtime.Model) -> Work:
        return lambda: model.predict(list(paths)).probabilities().argmax(1).tolist()

    yield from (side for side in _netc_sides(case, with_netc) if side.headline)


def as_processes(case: Case, inputs: Path, count: int) -> Iterator[Side]:
    """Whole processes, from a folder or a file of texts to labels or translations."""
    device, settings = case.options.device, inputs.with_name("settings.json")

    def peer(exporter: str) -> tuple[Work, str]:
        settings.write_text(json.dumps(case.peer_settings() | {"device": device}))
        batch = _even_batch(count, FOLDER_BATCH if inputs.is_dir() else case.large)
        command = [sys.executable, HERE / "peer_inference.py", settings, inputs, batch]
        command += files.peer_files(case, exporter)
        return lambda: run_process(command).output.splitlines(), ""

    def ours(precision: str) -> tuple[Work, str]:
        table, model = inputs.with_name("answers.csv"), files.netc_file(case, device, precision)
        column = f"predicted_{case.contract.outputs[0].predicts}"

        def work() -> list[str]:
            run_process([*NETC, "run", model, inputs, "-o", table, "--device", device])
            with table.open(encoding="utf-8-sig", newline="") as file:
                return [row[column] for row in csv.DictReader(file)]

        return work, ""

    for exporter in case.exporters:
        if exporter != NATIVE_LRN:
            name = f"{_export_name(exporter)} on ONNX Runtime"
            yield Side(name, _float32(case), partial(peer, exporter))
    for precision in _netc_forms(case):
        yield Side(f"netc, `{device}`", precision, partial(ours, precision), headline=True)
