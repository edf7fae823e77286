"""What holds for every op, checked on the examples that each one carries."""

import subprocess
import sys

import pytest

from tests.support import Compiled

from .harness import EXAMPLES, assert_three_ways, built_in_ops, left_to_defaults, onnx_model

NEED_POSITIVE_INPUTS = {"log", "sqrt", "divide"}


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
    assert not left_to_defaults(onnx_model(compiled).proto)


def test_the_ops_import_no_heavy_library():
    script = "import sys, netc.ops; print(*{'torch', 'onnx', 'numpy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""
