"""Small networks written in one call, and the comparison of their three descriptions."""

import numpy as np
import onnx
import pytest

import netc
from netc.api.onnx_files import Draft
from netc.backends.onnx.graph import OPSET
from netc.ir import REGISTRY
from netc_runtime.contract import Form
from netc_runtime.data import Provenance
from netc_runtime.outline import with_bodies
from tests.support import Compiled, compile_document

# Values are near 1 inside a network, so an output far below that holds little but their rounding.
LEAST_SCALE = 0.05
# Attributes that another one or an input replaces, and those whose absence means "all".
OMITTED = {
    "auto_pad": None,
    "output_shape": "ConvTranspose",
    "num_outputs": "Split",
    "axes": "Resize",
    "end": "Shape",
    **dict.fromkeys(["clip", "activation_alpha", "activation_beta"]),  # of recurrent layers
}


def spec(inputs, *layers, **sections):
    """`inputs` is the shape of the tensor `x`, or a mapping from names to shapes or inputs."""
    declared = {
        name: found if isinstance(found, dict) else {"type": "tensor", "shape": list(found)}
        for name, found in (inputs if isinstance(inputs, dict) else {"x": inputs}).items()
    }
    return {"netc": 1, "name": "Net", "inputs": declared, "layers": list(layers), **sections}


def network(inputs, *layers, weights=None, **sections):
    return Compiled(spec(inputs, *layers, **sections), weights)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def floats(values, *shape):
    return np.array(values, np.float32).reshape(shape)


def refusal(inputs, *layers, **sections):
    """The one diagnostic that such a spec gets."""
    with pytest.raises(netc.Error) as caught:
        compile_document(spec(inputs, *layers, **sections))
    (diagnostic,) = caught.value.diagnostics
    assert diagnostic.position is not None
    return diagnostic


def onnx_model(compiled):
    """The ONNX back end's result, before the weights join it."""
    draft = Draft.of(compiled.network, compiled.entry, {}, Provenance("", ()), Form())
    return draft.model(draft.plain.graph)


def built_in_ops():
    return {name: op for name, op in REGISTRY.items() if op.__module__.startswith("netc.ops.")}


def example_spec(name, example):
    options, *shapes = example
    inputs = dict(zip("abcdef", shapes, strict=False))
    ports = REGISTRY[name].model_construct(**options).ports()
    layer = {name: {"name": "layer", "from": list(inputs), **options}}
    if ports:
        return spec(inputs, layer, outputs=[f"layer.{port}".rstrip(".") for port in ports])
    if name in ("shift", "reverse") and "vocab" in shapes[0]:
        return spec(inputs, layer, "one_hot")
    return spec(inputs, layer, "identity")  # raw pixels cannot be an output


EXAMPLES = [
    pytest.param(example_spec(name, example), id=f"{name}-{index}")
    for name, op in built_in_ops().items()
    for index, example in enumerate(op.examples)
]


def assert_three_ways(compiled, compare_values=True, positive=False):
    """The inferred shapes, PyTorch and ONNX Runtime, at several sizes of each free axis."""
    for batch, spare in ((1, 0), (3, 1), (2, 2), (1, 5)):
        inputs, sizes = compiled.sample(batch, spare), compiled.sizes(spare)
        inputs = [np.abs(x) + 0.5 for x in inputs] if positive else inputs
        results = compiled.entry.graph.outputs, compiled.torch(*inputs), compiled.onnx(*inputs)
        for value, from_torch, from_onnx in zip(*results, strict=True):
            assert from_torch.shape == from_onnx.shape == compiled.shape(value, batch, sizes)
            if compare_values:
                expected = from_torch.astype(np.float64)
                error = np.abs(from_onnx - expected).max() / max(
                    np.abs(expected).max(), LEAST_SCALE
                )
                assert error < 1e-4, value.name


def left_to_defaults(proto):
    """What its nodes leave to ONNX: attributes, padding, and which axes of size 1 to squeeze."""
    found = set()
    for node in (node for graph in with_bodies(proto.graph) for node in graph.node):
        written = {attribute.name for attribute in node.attribute}
        unwritten = onnx.defs.get_schema(node.op_type, OPSET).attributes.keys() - written
        left = {name for name in unwritten if OMITTED.get(name, "") not in (None, node.op_type)}
        left |= written & {"auto_pad"}
        if node.op_type == "Squeeze" and not node.input[1:]:
            left.add("axes")
        found |= {f"{node.op_type}.{name}" for name in left}
    return found
