"""Every op's examples on ONNX Runtime's CUDA provider, against PyTorch on the CPU."""

import pytest
import torch

from tests.support import Compiled

from .harness import EXAMPLES, assert_three_ways
from .test_registry import NEED_POSITIVE_INPUTS

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA device"),
]


@pytest.mark.parametrize("document", EXAMPLES)
def test_an_example_agrees_on_cuda(document):
    positive = bool(NEED_POSITIVE_INPUTS & document["layers"][0].keys())
    assert_three_ways(Compiled(document, device="cuda"), positive=positive)
