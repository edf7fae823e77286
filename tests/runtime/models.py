"""Tiny ONNX files whose results can be worked out by hand."""

import numpy as np
import onnx
from onnx import parser

import netc_runtime
from netc_runtime import data
from netc_runtime.contract import Contract, Output

KIND = data.Class("kind", 3, ("red", "green", "blue"), target=True)
PHOTO = data.Image("photo", (3, 2, 2))


def save(path, graph, fields=(), outputs=(), **options):
    model = parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> net {graph}')
    if fields:
        inputs = tuple(value.name for value in model.graph.input)
        contract = Contract("Net", tuple(fields), inputs, tuple(outputs), True, **options)
        onnx.helper.set_model_props(model, contract.metadata())
    onnx.save(model, path)
    return path


def load(folder, *arguments, **options):
    return netc_runtime.load(save(folder / "model.onnx", *arguments, **options), "cpu")


def echo(folder, target=KIND, form="logits", width=3, **options):
    """Gives back its input, so that the data dictates the predictions."""
    graph = f"(float[N,{width}] x) => (float[N,{width}] out) {{ out = Identity(x) }}"
    fields = [data.Tensor("x", (width,)), target]
    return load(folder, graph, fields, [Output("out", target.name, form)], **options)


def overflowing(folder):
    """Its logits are the squares of its input."""
    graph = "(float[N,3] x) => (float[N,3] out) { out = Mul(x, x) }"
    return load(folder, graph, [data.Tensor("x", (3,)), KIND], [Output("out", "kind", "logits")])


def colours(folder):
    """An image's logits are its mean red, green and blue."""
    graph = """(uint8[N,2,2,3] photo) => (float[N,3] out) <int64[2] axes = {1, 2}> {
        pixels = Cast<to = 1>(photo)
        out = ReduceMean<keepdims = 0>(pixels, axes)
    }"""
    return load(folder, graph, [PHOTO, KIND], [Output("out", "kind", "logits")])


def segmenter(folder, *more_outputs):
    """A pixel's class is its strongest channel."""
    more = "".join(f", float[N,2,2,3] {output.name}" for output in more_outputs)
    graph = f"""(uint8[N,2,2,3] photo) => (float[N,3,2,2] out{more}) {{
        pixels = Cast<to = 1>(photo)
        out = Transpose<perm = [0, 3, 1, 2]>(pixels)
    }}"""
    regions = data.Mask("regions", (2, 2), count=3, target=True)
    return load(
        folder, graph, [PHOTO, regions], [Output("out", "regions", "logits"), *more_outputs]
    )


def coloured(ids):
    return np.eye(3, dtype=np.uint8)[np.array(ids)] * 200


FLATTEN = "(float[N,2] x) => (float[M] y) <int64[1] flat = {-1}> { y = Reshape(x, flat) }"
