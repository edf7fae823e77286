"""The hand-derived gradient of the emitted LRN."""

import pytest
import torch

from tests.support import Compiled, relative_error


def emitted(shape, **options):
    inputs = {"x": {"type": "tensor", "shape": shape}}
    return Compiled({"inputs": inputs, "layers": [{"lrn": options}]}).model


@pytest.mark.parametrize(("size", "beta"), [(5, 0.75), (2, 0.75), (4, 0.4)])
@pytest.mark.parametrize("shape", [[7, 3, 2], [6, 2, 2, 2]])
def test_gradient_is_that_of_pytorchs_own(shape, size, beta):
    model = emitted(shape, size=size, alpha=0.5, beta=beta, k=2)
    torch.manual_seed(0)
    x, direction = torch.randn(2, *shape, requires_grad=True), torch.randn(2, *shape)
    expected = torch.nn.functional.local_response_norm(x, size, 0.5, beta, 2)
    gradients = [torch.autograd.grad(y, x, direction)[0] for y in (model(x), expected)]
    assert relative_error(*gradients) < 1e-5


def test_large_activations_survive_bf16():
    model = emitted([8, 3, 3], size=5, k=2, over="sum")
    x = torch.linspace(0, 300, 144).view(2, 8, 3, 3)
    half = x.bfloat16().requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        y = model(half)
    y.sum().backward()
    assert relative_error(y.detach().float(), model(x)) < 0.03
    assert half.grad.isfinite().all()
