"""What a train.py declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .augment import Augmentation
from .augment import Batch as Batch
from .data import Field, Source
from .schedules import Constant, Watch


class Measures(NamedTuple):
    losses: dict[str, Tensor]  # their sum is minimised
    metrics: dict[str, Tensor]


def full_precision(outputs: Any) -> Any:
    """A network's outputs as float32, so that losses are never summed in bf16."""
    return outputs.float() if isinstance(outputs, Tensor) else tuple(x.float() for x in outputs)


@dataclass(frozen=True)
class Best(Watch):
    """Keep the weights of the best epoch, and end the stage after `patience` without a better."""

    patience: int | None = None


@dataclass(frozen=True)
class Stage:
    measure: Callable[[Any, Batch], Measures]
    epochs: int
    batch: int
    optimizer: Callable[..., torch.optim.Optimizer]
    schedule: Constant = field(default_factory=Constant)
    augment: Sequence[Augmentation] = ()
    accumulate: int = 1  # batches for each update
    clip: float | None = None  # the largest norm of all the gradients together
    class_weights: Mapping[str, Any] = field(default_factory=dict)  # by input
    best: Best | None = None
    freeze: Sequence[str] = ()
    lr_scale: Mapping[str, float] = field(default_factory=dict)
    precision: str = "auto"


@dataclass(frozen=True)
class Vectors:
    """An embedding that starts from a word2vec or GloVe text file."""

    module: str
    text: str  # the input whose tokens it holds
    path: Path


@dataclass(frozen=True)
class Project:
    folder: Path
    model: Callable[[], nn.Module]
    inputs: Sequence[Field]
    source: Source
    stages: Sequence[Stage]
    seed: int = 0
    vectors: Sequence[Vectors] = ()
