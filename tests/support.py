"""A spec's two back ends side by side, without writing a whole build folder."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch

import netc_runtime
from netc.api.onnx_files import find_entry, write_entry
from netc.api.sources import fields_of
from netc.backends.pytorch import entry_method, write_model
from netc.ir import Free
from netc.passes import free_minimums, inline, weights_of
from netc.spec import compile_spec, dump
from netc_runtime.data import Provenance

ROOT = Path(__file__).resolve().parent.parent
SPECS = ROOT / "specs"


def compile_document(document, overrides=()):
    """Compiles a spec that is given as a path, or as plain Python values."""
    if isinstance(document, Path):
        return compile_spec(document, overrides)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "net.yaml")
        path.write_text(dump(document), encoding="utf-8")
        return compile_spec(path, overrides)


def random_weights(network, seed=0):
    """Values that no fault can hide behind: no zero biases, and no unit statistics."""
    random, arrays = np.random.default_rng(seed), {}
    for name, weight in weights_of(inline(network.graph)).items():
        if weight.tied_to or weight.dtype != "float32":
            arrays[name] = arrays.get(weight.tied_to, np.zeros(weight.shape, weight.dtype))
        elif name.endswith(("running_var", ".std")):
            arrays[name] = random.uniform(0.5, 2, weight.shape).astype(np.float32)
        else:
            scale = np.float32(weight.fans[0] ** -0.5)
            arrays[name] = random.standard_normal(weight.shape, np.float32) * scale
    return arrays


def relative_error(found, expected):
    found, expected = np.asarray(found, np.float64), np.asarray(expected, np.float64)
    assert found.shape == expected.shape
    return np.abs(found - expected).max() / max(np.abs(expected).max(), 1e-6)


class Compiled:
    """`model` is the emitted PyTorch, and `runtime` the ONNX file, with the same `weights`."""

    def __init__(self, document, weights=None, *, overrides=(), entry=None, device="cpu"):
        self.network = compile_document(document, overrides)
        self.entry = find_entry(self.network, entry)
        given = {name: np.asarray(value, np.float32) for name, value in (weights or {}).items()}
        self.weights = random_weights(self.network) | given
        self.source = write_model(self.network)
        namespace = {}
        exec(compile(self.source, "model.py", "exec"), namespace)
        self.model = namespace[self.network.name]().eval()
        self.model.load_state_dict({k: torch.from_numpy(v) for k, v in self.weights.items()})
        self.runtime = self.loaded(entry, device)

    def export(self, entry, path):
        provenance = Provenance("", fields_of(self.network.fields.values()))
        write_entry(self.network, find_entry(self.network, entry), self.weights, provenance, path)
        onnx.checker.check_model(path, full_check=True)
        return path

    def loaded(self, entry, device="cpu"):
        with tempfile.TemporaryDirectory() as folder:
            return netc_runtime.load(self.export(entry, Path(folder, "model.onnx")), device)

    def sizes(self, spare=0):
        """For each free axis, `spare` more than the least that it can be."""
        return {name: n + spare for name, n in free_minimums(inline(self.entry.graph)).items()}

    def shape(self, value, batch, sizes):
        return (
            batch,
            *(n.at(sizes[n.root]) if isinstance(n, Free) else n for n in value.type.shape),
        )

    def sample(self, batch=2, spare=0, seed=0):
        random, arrays = np.random.default_rng(seed), []
        for value in self.entry.graph.inputs:
            shape, found = self.shape(value, batch, self.sizes(spare)), value.type
            if found.lengths_of:  # the first row has no padding, and the others have junk there
                least, most = (self.sizes(n)[found.lengths_of.root] for n in (0, spare))
                arrays.append(np.array([most, *random.integers(least, most + 1, batch - 1)]))
            elif found.dtype == "float32":
                arrays.append(random.standard_normal(shape, np.float32))
            else:
                shape = (shape[0], *shape[2:], shape[1]) if found.dtype == "uint8" else shape
                arrays.append(random.integers(found.classes or 256, size=shape).astype(found.dtype))
        return arrays

    def torch(self, *inputs):
        method = getattr(self.model, entry_method(self.network, self.entry))
        with torch.no_grad():
            outputs = method(*map(torch.from_numpy, inputs))
        return [x.numpy() for x in (outputs if isinstance(outputs, tuple) else [outputs])]

    def onnx(self, *inputs):
        names = [value.name for value in self.entry.graph.inputs]
        return list(self.runtime.run(dict(zip(names, inputs, strict=True))).values())

    def assert_gives(self, inputs, *expected, tolerance=1e-4):
        """Both back ends against an independent reference."""
        for outputs in (self.torch(*inputs), self.onnx(*inputs)):
            for found, wanted in zip(outputs, expected, strict=True):
                assert relative_error(found, wanted) < tolerance

    def assert_agree(self, batch=2, spare=0, tolerance=1e-4):
        """The inferred shapes, PyTorch and ONNX Runtime."""
        inputs = self.sample(batch, spare)
        both = zip(self.entry.graph.outputs, self.torch(*inputs), self.onnx(*inputs), strict=True)
        for value, from_torch, from_onnx in both:
            assert from_torch.shape == self.shape(value, batch, self.sizes(spare))
            assert relative_error(from_onnx, from_torch) < tolerance
