import numpy as np
import pytest

import netc
from netc.passes import function_hash, inline, weights_of
from netc.spec import compile_spec

VECTOR = "inputs: {v: {type: tensor, shape: [4]}}\n"


def failures(path, overrides=()):
    with pytest.raises(netc.Error) as caught:
        compile_spec(path, overrides)
    return caught.value.diagnostics


def failure(path, overrides=()):
    """The one and only error."""
    (found,) = failures(path, overrides)
    return found


def hash_of(path, overrides=()):
    return function_hash(inline(compile_spec(path, overrides).graph))


def weights(path, overrides=()):
    return weights_of(inline(compile_spec(path, overrides).graph))


def shapes(path, overrides=()):
    """Of the weights, without the biases."""
    found = weights(path, overrides).items()
    return {n.removesuffix(".weight"): w.shape for n, w in found if n.endswith(".weight")}


def dense(compiled, name, x):
    return x @ compiled.weights[f"{name}.weight"].T + compiled.weights[f"{name}.bias"]


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)
