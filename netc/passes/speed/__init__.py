"""Passes that make a network faster on a target. Each is a function from `Program` to `Program`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from .folding import FOLDS, fold_scaling, relu_after_pool
from .program import Program
from .sparse import skip_zeros
from .squares import in_squares
from .tables import tabulate_embeddings
from .winograd import winograd

Pass = Callable[[Program], Program]


class Target(NamedTuple):
    simplify: Sequence[Pass]  # before the precision is lowered
    specialise: Sequence[Pass] = ()  # after it, on the layers that are still in float32


TARGETS = {
    "portable": Target((fold_scaling,)),  # every engine folds batch norm as it loads a file
    "cpu": Target((*FOLDS, tabulate_embeddings), (winograd, skip_zeros)),
    "cuda": Target((*FOLDS, relu_after_pool, in_squares)),
}


def apply(passes: Sequence[Pass], program: Program) -> Program:
    for rewrite in passes:
        program = rewrite(program)
    return program


__all__ = ["FOLDS", "TARGETS", "Program", "apply"]
