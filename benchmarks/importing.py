"""Imports full-size models, and compares each import with the original.

    python benchmarks/importing.py [torchvision] [caffe] [specs] [--only NAME] [--keep DIR]

All weights are random. "Moves" is how much the outputs change from one input to the next, on the
same scale as the difference: a comparison means something only where it is far larger.
"""

import argparse
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import torch
import torchvision
import yaml
from onnx import numpy_helper
from torch import nn

import netc
import netc_runtime

TOLERANCE = 1e-4
TORCHVISION = (
    *("alexnet", "vgg16", "resnet18", "resnet50", "googlenet", "densenet121"),
    *("mobilenet_v2", "mobilenet_v3_large", "efficientnet_b0"),
)
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
LIGHT = Path(onnx.__file__).parent / "backend/test/data/light"
SPECS = Path(__file__).resolve().parent.parent / "specs"
Case = Callable[[Path], tuple[int, float, float]]  # the layers, the difference, and "moves"


def pictures(count: int, seed: int) -> np.ndarray:
    """Blocks of colour with noise on them. Plain noise looks all alike after a global pool."""
    random = np.random.default_rng(seed)
    blocks = random.integers(200, size=(count, 4, 4, 3)).repeat(56, 1).repeat(56, 2)
    return (blocks + random.integers(56, size=blocks.shape)).astype(np.uint8)


def scaled(pixels: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(((pixels - MEAN) / STD).transpose(0, 3, 1, 2), np.float32)


def figures(model: Path, expected: np.ndarray, pixels: np.ndarray) -> tuple[float, float]:
    loaded = netc_runtime.load(model, "cpu")
    (found,) = loaded.run({loaded.contract.inputs[0]: pixels}).values()
    expected = expected.reshape(found.shape)
    size = np.abs(expected).max()
    return np.abs(found - expected).max() / size, np.abs(expected[0] - expected[1]).max() / size


@torch.no_grad()
def random_torchvision(name: str) -> nn.Module:
    torch.manual_seed(0)
    options = {"aux_logits": False, "init_weights": False, "transform_input": True}
    model = torchvision.models.get_model(name, **(options if name == "googlenet" else {})).eval()
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            nn.init.kaiming_normal_(module.weight, nonlinearity="relu")
        elif isinstance(module, nn.BatchNorm2d):
            module.weight.uniform_(0.5, 1)
            module.train().momentum = None
        if isinstance(getattr(module, "bias", None), torch.Tensor):
            module.bias.normal_(0.1, 0.1)
    model(torch.from_numpy(scaled(pictures(4, seed=1))))  # sets the running statistics
    return model.eval()


def from_torchvision(name: str, dynamo: bool, folder: Path) -> tuple[int, float, float]:
    """Against PyTorch itself."""
    model, pixels, path = random_torchvision(name), pictures(2, seed=2), folder / f"{name}.onnx"
    x = torch.from_numpy(scaled(pixels))
    names = {"input_names": ["image"], "output_names": ["logits"]}
    torch.onnx.export(model, (x[:1],), path, dynamo=dynamo, verbose=False, **names)
    imported = netc.import_model(path, folder / "imported", mean=MEAN, std=STD, resize=256)
    with torch.no_grad():
        return imported.layers, *figures(imported.model, model(x).numpy(), pixels)


def with_random_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """As onnx ships them, all large weights are one number, which would hide most faults."""
    graph, random = model.graph, np.random.default_rng(0)
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    gains = {n.input[i] for n in graph.node if n.op_type == "BatchNormalization" for i in (1, 4)}
    columns = {n.output[0]: n.input[0] for n in graph.node if n.op_type == "Unsqueeze"}
    gains |= {columns.get(n.input[1]) for n in graph.node if n.op_type == "Mul"}
    gain = 1 if any(node.op_type == "Sum" for node in graph.node) else 2
    shapes = {name: np.array(a.shape) for name, a in stored.items() if a.dtype == np.float32}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shapes[node.output[0]] = stored[node.input[0]]
        graph.node.remove(node)
    for tensor in [tensor for tensor in graph.initializer if tensor.name in shapes]:
        graph.initializer.remove(tensor)
    for name, shape in shapes.items():
        values, fan_in = random.standard_normal(shape, np.float32), np.prod(shape[shape > 1][1:])
        values *= (gain / fan_in) ** 0.5 if fan_in > 1 else 0.05
        values += name in gains
        graph.initializer.append(numpy_helper.from_array(values, name))
    if graph.node[-1].op_type == "Softmax":  # which such weights could saturate
        graph.node[-1].op_type = "Identity"
        del graph.node[-1].attribute[:]
    model.ir_version = 4  # from which a weight need not be an input too
    return model


def from_caffe(path: Path, folder: Path) -> tuple[int, float, float]:
    """As it is, and with random weights against ONNX Runtime."""
    netc.import_model(path, folder / "as_shipped")
    onnx.save(with_random_weights(onnx.load(path)), folder / path.name)
    imported = netc.import_model(folder / path.name, folder / "imported", mean=MEAN, std=STD)
    ort.set_default_logger_severity(3)
    session = ort.InferenceSession(folder / path.name, providers=["CPUExecutionProvider"])
    pixels, name = pictures(2, seed=2), session.get_inputs()[0].name
    expected = np.stack([session.run(None, {name: row[None]})[0] for row in scaled(pixels)])
    return imported.layers, *figures(imported.model, expected, pixels)


def from_spec(path: Path, folder: Path) -> tuple[int, float, float] | None:
    """With the import's own check. None for a spec that recurs or generates."""
    document = yaml.safe_load(path.read_text(encoding="utf-8"))
    modules = [m for m in document.get("modules", {}).values() if "weights" in m]
    overrides = [f"{module['weights'][1:]}=null" for module in modules]  # random ones instead
    if "classes: auto" in path.read_text(encoding="utf-8") and "data" not in document:
        overrides.append("inputs.label.classes=10")
    built = netc.build(path, folder / "built", overrides=overrides)
    graph = onnx.load(built.models[0]).graph
    if {"Loop", "LSTM", "GRU", "RNN"} & {node.op_type for node in graph.node}:
        return None
    imported = netc.import_model(built.models[0], folder / "imported")
    return imported.layers, imported.difference, np.nan


def cases(groups: list[str]) -> Iterator[tuple[str, Case]]:
    for name in TORCHVISION if "torchvision" in groups else ():
        for exporter in ("dynamo", "torchscript"):
            yield f"{name}.{exporter}", partial(from_torchvision, name, exporter == "dynamo")
    for path in sorted(LIGHT.glob("*.onnx")) if "caffe" in groups else ():
        yield path.stem, partial(from_caffe, path)
    for path in sorted(SPECS.glob("*.yaml")) if "specs" in groups else ():
        yield path.name, partial(from_spec, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("groups", nargs="*", default=["torchvision", "caffe", "specs"])
    parser.add_argument("--only", action="append", help="models whose names hold this")
    parser.add_argument("--keep", type=Path, help="a folder to copy the specs to")
    arguments, failed = parser.parse_args(), False
    warnings.simplefilter("ignore")
    print(f"{'model':34}{'layers':>7}{'difference':>12}{'moves':>8}{'seconds':>9}")
    for name, case in cases(arguments.groups):
        if arguments.only and not any(part in name for part in arguments.only):
            continue
        start = time.perf_counter()
        with tempfile.TemporaryDirectory() as scratch:
            try:
                result = case(Path(scratch))
            except netc.Error as failure:
                print(f"{name}: {failure}", flush=True)
                failed = True
                continue
            if result and arguments.keep:
                arguments.keep.mkdir(parents=True, exist_ok=True)
                kept = arguments.keep / f"{name.removesuffix('.yaml')}.yaml"
                shutil.copyfile(Path(scratch, "imported/network.yaml"), kept)
        if result is None:
            print(f"{name:34}  skipped", flush=True)
            continue
        layers, difference, moves = result
        failed |= not difference < TOLERANCE or moves < 100 * TOLERANCE
        shown, seconds = "" if np.isnan(moves) else f"{moves:.2f}", time.perf_counter() - start
        print(f"{name:34}{layers:7}{difference:12.1e}{shown:>8}{seconds:9.0f}", flush=True)
    raise SystemExit(int(failed))


if __name__ == "__main__":
    main()
