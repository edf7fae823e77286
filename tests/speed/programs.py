"""Small specs as programs, and running one after any passes."""

import tempfile
from pathlib import Path

import onnx

import netc_runtime
from netc.api.calibrating import find_ranges
from netc.api.onnx_files import Draft, find_entry
from netc.api.sources import fields_of
from netc.ir.network import Network
from netc.passes.speed import apply
from netc_runtime.contract import Form
from netc_runtime.data import Provenance
from tests.support import compile_document, random_weights


def network(given, *layers, **rest):
    """`given` is the input `x`: a tensor's shape, or a whole declaration."""
    x = given if isinstance(given, dict) else {"type": "tensor", "shape": given}
    return {"netc": 1, "name": "Net", "inputs": {"x": x}, "layers": list(layers), **rest}


def draft_of(document, target="portable", entry=None, weights=None):
    compiled = document if isinstance(document, Network) else compile_document(document)
    provenance = Provenance("", fields_of(compiled.fields.values()))
    arrays = random_weights(compiled) | (weights or {})
    return Draft.of(compiled, find_entry(compiled, entry), arrays, provenance, Form(target))


def loaded(draft, program):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        draft.write(program, path)
        onnx.checker.check_model(path, full_check=True)
        return netc_runtime.load(path, "cpu")


def run(draft, program, **inputs):
    return next(iter(loaded(draft, program).run(inputs).values()))


def kinds(program):
    return [type(node.op).__name__ for node in program.graph.nodes]


def lowered(draft, method, **inputs):
    """With every layer that can be, calibrated on these inputs."""
    program = apply(method.BEFORE, draft.simplified())
    with tempfile.TemporaryDirectory() as folder:
        ranges = find_ranges(program, [inputs], Path(folder))
    return method.lower(program, ranges, set(method.candidates(program)))
