"""Exporting a spec with random weights, and checking its import with the runtime."""

import numpy as np
import onnxruntime as ort

import netc
import netc_runtime
from netc.api.onnx_files import write_entry
from netc.api.sources import fields_of
from netc_runtime.data import Provenance
from tests.support import compile_document, random_weights, relative_error


def exported(document, folder, overrides=()):
    network, path = compile_document(document, overrides), folder / "exported.onnx"
    provenance = Provenance("", fields_of(network.fields.values()), trained=True)
    write_entry(network, network.entries[0], random_weights(network), provenance, path)
    return path


def round_trip(path, folder):
    """On other values, another batch and other free sizes than the import's own check takes."""
    imported, random = netc.import_model(path, folder / "imported"), np.random.default_rng(7)
    feed = {}
    for port in ort.InferenceSession(path, providers=["CPUExecutionProvider"]).get_inputs():
        shape = [5, *(size if isinstance(size, int) else 41 for size in port.shape[1:])]
        if port.name.endswith("_lengths"):
            feed[port.name] = np.array([41, 9, 30, 17, 40])
        elif port.type == "tensor(float)":
            feed[port.name] = random.standard_normal(shape, np.float32)
        elif port.type == "tensor(uint8)":
            feed[port.name] = random.integers(256, size=shape, dtype=np.uint8)
        else:
            feed[port.name] = random.integers(2, size=shape)
    expected = netc_runtime.load(path, "cpu").run(feed)
    found = netc_runtime.load(imported.model, "cpu").run(feed)
    for own, wanted in zip(found.values(), expected.values(), strict=True):
        assert relative_error(own, wanted) < 1e-4
    return imported
