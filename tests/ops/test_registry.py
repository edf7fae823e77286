"""What holds for every op, checked on the examples that each one carries."""

import subprocess
import sys

import onnx
import pytest

from netc.backends.onnx.graph import OPSET
from tests.support import Compiled

from .harness import EXAMPLES, assert_three_ways, built_in_ops, onnx_model

NEED_POSITIVE_INPUTS = {"log", "sqrt", "divide"}
# Those that another attribute or an input replaces, and those whose absence means "all".
OMITTED = {
    "auto_pad": None,
    "output_shape": "ConvTranspose",
    "num_outputs": "Split",
    "axes": "Resize",
    "end": "Shape",
    **dict.fromkeys(["clip", "activation_alpha", "activation_beta"]),  # of recurrent layers
}


def unwritten_attributes(proto):
    return {
        f"{node.op_type}.{name}"
        for node in proto.graph.node
        for name in onnx.defs.get_schema(node.op_type, OPSET).attributes
        if name not in {written.name for written in node.attribute}
        and OMITTED.get(name, "") not in (None, node.op_type)
    }


@pytest.mark.parametrize("name", built_in_ops())
def test_an_op_has_a_description_and_examples(name):
    op = built_in_ops()[name]
    assert op.__doc__
    assert op.examples or op.training_only
    assert op.main is None or op.main in op.model_fields


@pytest.mark.parametrize("document", EXAMPLES)
def test_an_example_agrees_three_ways_and_leaves_no_attribute_to_a_default(document):
    compiled = Compiled(document)
    assert_three_ways(compiled, positive=bool(NEED_POSITIVE_INPUTS & document["layers"][0].keys()))
    assert max(map(len, compiled.source.splitlines())) <= 100
    proto = onnx_model(compiled).proto
    assert not unwritten_attributes(proto)
    assert "auto_pad" not in {found.name for node in proto.graph.node for found in node.attribute}


def test_the_ops_import_no_heavy_library():
    script = "import sys, netc.ops; print(*{'torch', 'onnx', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
