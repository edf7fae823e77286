"""Writes the lrn_*.onnx files beside it. The newer exporter is too slow to run in a test."""

from pathlib import Path

import onnx
import torch

OPTIONS = {"size": 5, "alpha": 0.3, "beta": 0.75, "k": 2}

if __name__ == "__main__":
    for name, dynamo in (("dynamo", True), ("torchscript", False)):
        for batch, axes in (("fixed", None), ("free", {"input": {0: "batch"}})):
            path = Path(__file__).with_name(f"lrn_{name}_{batch}.onnx")
            model, x = torch.nn.LocalResponseNorm(**OPTIONS).eval(), torch.ones(2, 8, 5, 4)
            options = {"input_names": ["input"], "dynamic_axes": axes, "external_data": False}
            torch.onnx.export(model, (x if axes else x[:1],), path, dynamo=dynamo, **options)
            written = onnx.load(path)
            for part in (written.graph, *written.graph.node, *written.graph.value_info):
                del part.metadata_props[:]  # stack traces
            onnx.save(written, path)
