"""The typed graph, and all that an op's definition needs."""

from .dims import Dim, Free, affine
from .emit import Code, OnnxWriter, Operand, StepWriter, TorchWriter, call, literal, unless
from .graph import Call, Graph, Node, Value
from .op import REGISTRY, Amount, Axis, Count, Op, Options, Ragged, Reach
from .types import CHANNELS, Invalid, TensorType, default_axes, show
from .weights import DEFAULT, ONES, ZEROS, Start, Weight

__all__ = [
    "CHANNELS",
    "DEFAULT",
    "ONES",
    "REGISTRY",
    "ZEROS",
    "Amount",
    "Axis",
    "Call",
    "Code",
    "Count",
    "Dim",
    "Free",
    "Graph",
    "Invalid",
    "Node",
    "OnnxWriter",
    "Op",
    "Operand",
    "Options",
    "Ragged",
    "Reach",
    "Start",
    "StepWriter",
    "TensorType",
    "TorchWriter",
    "Value",
    "Weight",
    "affine",
    "call",
    "default_axes",
    "literal",
    "show",
    "unless",
]
