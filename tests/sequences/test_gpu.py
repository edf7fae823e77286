"""Sequences on CUDA, in ONNX Runtime and in PyTorch, against PyTorch on the CPU."""

import pytest
import torch

from tests.support import Compiled

from . import test_precision
from .rows import assert_rows, feed, numbers
from .stacks import LAYERS, stack
from .writers import NETWORKS, SEARCHES, assert_decodes

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device"),
]


@pytest.mark.parametrize("seed", range(len(LAYERS)))
def test_a_padded_batch_agrees_on_cuda(seed):
    compiled = Compiled(stack(seed), device="cuda")
    (least,) = compiled.sizes().values()
    inputs = feed(compiled, x=numbers([least + 1, least + 6, least, 0], 4))
    assert_rows(compiled, inputs, [[row] for row in compiled.torch(*inputs)[0]])


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_decoder_writes_on_cuda_what_the_search_does(name, search):
    assert_decodes(name, search, "cuda")


@pytest.mark.parametrize("layer", test_precision.LAYERS, ids=str)
def test_gradients_in_bf16_on_cuda_are_near_those_of_float32(layer):
    test_precision.assert_trains_in_bf16(layer, "cuda")
