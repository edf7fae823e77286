"""Random graphs: the inferred shapes, PyTorch and ONNX Runtime agree, or netc.Error says why not.

NETC_GRAPHS sets how many there are. Two in three are valid, and the third has a slip in it.
"""

import os

import pytest

import netc
from netc.passes import inline, weights_of
from netc.spec import dump
from tests.support import Compiled, compile_document

from .harness import assert_three_ways
from .random_graphs import MOST_VALUES, mutated, valid_spec

GRAPHS = int(os.environ.get("NETC_GRAPHS", "150"))
VALID = range(GRAPHS - GRAPHS // 3)
MUTATED = range(GRAPHS // 3)


@pytest.mark.parametrize("seed", VALID)
def test_a_valid_graph_agrees_three_ways(seed):
    document = valid_spec(seed)
    print(dump(document))
    assert_three_ways(Compiled(document))


@pytest.mark.parametrize("seed", MUTATED)
def test_a_graph_with_a_slip_is_refused_or_runs(seed, record_property):
    document = mutated(valid_spec(-1 - seed), seed)
    print(dump(document))
    try:
        flat = inline(compile_document(document).graph)
    except netc.Error as failure:
        record_property("outcome", "refused")
        assert all(found.code and found.position for found in failure.diagnostics)
        assert "net.yaml:" in str(failure)
        return
    sizes = [value.type.size for node in flat.nodes for value in node.outputs]
    sizes += [weight.size for weight in weights_of(flat).values()]
    if max(sizes) > 100 * MOST_VALUES or "2147483647" in dump(document):
        pytest.skip("the slip gives a valid network that is too large to run")
    record_property("outcome", "ran")
    # A slip can put `log` on negative numbers, or shrink `eps`, so values need not be close.
    assert_three_ways(Compiled(document), compare_values=False)
