"""Seeded random stacks of the layers that take a ragged sequence `x` of four features."""

import numpy as np

from tests.ops.harness import spec

from .rows import ragged

BLOCKS = {
    "residual": {
        "layers": [
            {"conv": {"name": "wide", "filters": 4, "kernel": 3, "pad": 1, "act": "relu"}},
            {"gru": {"name": "both", "size": 2, "bidirectional": True}},
            {"add": {"from": ["input", "both"]}},
        ]
    },
    "summarised": {
        "layers": [
            {"globalavgpool": {"name": "mean"}},
            {"spread": {"name": "everywhere", "over": "input"}},
            {"subtract": {"from": ["input", "everywhere"]}},
        ]
    },
    "attentive": {
        "layers": [
            {"conv": {"name": "keys", "filters": 4, "kernel": 3, "stride": 2, "pad": 1}},
            {"attention": {"name": "one", "from": "input", "memory": "keys", "score": "additive"}},
            {"multihead": {"heads": 2, "memory": "keys"}},
        ]
    },
    "turned": {
        "layers": [
            {"transpose": ["C", "T"]},
            {"conv": {"filters": 4, "kernel": 2, "pad": 1}},
            "batchnorm",
            {"transpose": ["T", "C"]},
        ]
    },
    "positive": {
        "layers": [
            {"softmax": {"name": "shares", "axis": "T"}},
            {"expr": "log(shares) * sqrt(shares) + shares**0.5 + shares / shares"},
        ]
    },
}
FRAME = [{"reshape": [2, 2]}, {"lstm": 2}, "batchnorm", "flatten"]

# Each gives a sequence of four features again.
LAYERS = [
    {"conv": {"filters": 4, "kernel": 3}},
    {"conv": {"filters": 4, "kernel": 4, "pad": "same"}},
    {"conv": {"filters": 4, "kernel": 3, "stride": 2, "pad": 1}},
    {"conv": {"filters": 4, "kernel": 4, "stride": 3}},
    {"conv": {"filters": 4, "kernel": 2, "dilation": 2, "pad": 3, "groups": 2}},
    {"conv": {"filters": 4, "kernel": 3, "pad": "causal"}},
    {"deconv": {"filters": 4, "kernel": 3, "stride": 2, "pad": "same"}},
    {"deconv": {"filters": 4, "kernel": 5, "stride": 2, "output_pad": 1}},
    {"maxpool": 2},
    {"maxpool": {"kernel": 2, "stride": 1, "pad": 1}},
    {"maxpool": {"kernel": 3, "stride": 2, "ceil": True}},
    {"avgpool": {"kernel": 3, "stride": 2, "pad": 1}},
    {"medianpool": {"kernel": 3, "stride": 1, "pad": "same"}},
    {"upsample": 2},
    {"pad": {"amount": [[1, 2]], "value": 0.5}},
    {"pad": {"amount": [[2, 0]], "mode": "replicate"}},
    {"slice": {"axis": "T", "start": 1, "stop": -1}},
    {"slice": {"axis": "T", "start": 3, "step": 2}},
    "batchnorm",
    "layernorm",
    {"lrn": 3},
    {"dense": {"units": 4, "act": "tanh"}},
    {"map": {"axis": "T", "layers": FRAME}},
    {"rnn": {"size": 2, "bidirectional": True}},
    {"gru": 4},
    {"lstm": {"size": 2, "layers": 2, "bidirectional": True, "residual": True}},
    "reverse",
    "positions",
    {"softmax": "T"},
    {"log_softmax": "T"},
    "softmax",
    {"multihead": 2},
    {"multihead": {"heads": 1, "causal": True}},
    *BLOCKS,
]
ENDS = [
    "identity",
    "last",
    "globalavgpool",
    {"globalmaxpool": {"keep": True}},
    {"reduce": {"axis": "T", "how": "sum"}},
    {"reduce": {"axis": "T", "how": "min", "keep": True}},
    {"reduce": {"how": "max"}},
    {"reduce": {"axis": "C"}},
    {"reduce": {}},
]


def stack(seed):
    """Seeds take turns at the first layer. The dense layers show a NaN in any gradient."""
    random = np.random.default_rng(seed)
    others = [LAYERS[index] for index in random.integers(len(LAYERS), size=2)]
    layers = [{"dense": 4}, LAYERS[seed % len(LAYERS)], *others, {"dense": 4}, {"dense": 4}]
    return spec({"x": ragged("T", 4)}, *layers, ENDS[seed % len(ENDS)], blocks=BLOCKS)
