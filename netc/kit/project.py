"""What a train.py declares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .augment import Augmentation
from .augment import Batch as Batch
from .data import Field, Noise, Source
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
class Step:
    """One update in each round, with an optimiser's state of its own."""

    measure: Callable[[Any, Batch], Measures]
    name: str = ""
    update: Sequence[str] = ()  # the layers and modules that learn from it; by default all
    repeat: int = 1  # updates in each round, each on a batch of its own
    optimizer: Callable[..., torch.optim.Optimizer] | None = None  # by default the stage's


@dataclass(frozen=True)
class Stage:
    measure: Callable[[Any, Batch], Measures] | Sequence[Step]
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
    examples: int | None = None  # train on only this many rows

    @property
    def steps(self) -> Sequence[Step]:
        return [Step(self.measure)] if callable(self.measure) else self.measure


@dataclass(frozen=True)
class Vectors:
    """An embedding that starts from a word2vec or GloVe text file."""

    module: str
    text: str  # the input whose tokens it holds
    path: Path


@dataclass(frozen=True)
class Samples:
    """The method whose images are saved after each epoch."""

    method: str
    inputs: Sequence[str | Noise]  # its arguments: the batch's, or noise of its own
    image: str  # the input that its images are like
    output: int = 0
    logits: bool = False
    decoded: bool = False  # it scores each pixel from those before


@dataclass(frozen=True)
class Tower:
    """What each process runs under --towers."""

    network: Callable[[], nn.Module]
    count: int


@dataclass(frozen=True)
class Project:
    folder: Path
    model: Callable[[], nn.Module]
    inputs: Sequence[Field]
    source: Source
    stages: Sequence[Stage]
    seed: int = 0
    vectors: Sequence[Vectors] = ()
    samples: Samples | None = None
    tower: Tower | None = None
    multiply_adds: int = 0  # for one example; it tells whether a run is worth compiling
