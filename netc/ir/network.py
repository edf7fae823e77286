"""All that a spec says, checked and typed: what the back ends are given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from netc.diagnostics import Diagnostic, Position

from .graph import Graph, Value

Record = Mapping[str, Any]  # plain values; an input's is the JSON of a field of netc_runtime.data


@dataclass(frozen=True)
class Decoding:
    """How an entry generates one of its graph's inputs from the scores that the graph gives."""

    target: str
    max_length: int
    beam: int = 1
    length_penalty: float = 0.0
    temperature: float | None = None  # None unless it samples
    top_k: int = 0
    incremental: bool = True


@dataclass(frozen=True)
class Entry:
    """One way to run the network: a method in PyTorch, and an ONNX file."""

    name: str
    graph: Graph
    fields: Mapping[str, Record]  # its inputs, and those that it predicts
    predicts: Mapping[str, str]  # from an output's name to an input's
    decoding: Decoding | None = None


@dataclass(frozen=True)
class Objective:
    """A graph from the network's values and the batch to each example's losses and metrics."""

    graph: Graph
    losses: Mapping[str, Value]
    metrics: Mapping[str, Value]
    from_batch: Mapping[Value, str]  # its other inputs are values of the network
    shares: tuple[str, ...] = ()  # the inputs whose numbers a loss needs between 0 and 1


@dataclass(frozen=True)
class Step:
    """One update in each round of training."""

    objective: Objective
    settings: Record  # its `name`, `update` and so on; none for a stage that has just a `loss`


@dataclass(frozen=True)
class Stage:
    settings: Record  # the `train` keys that are not at their defaults
    steps: tuple[Step, ...]


@dataclass(frozen=True)
class Pretrained:
    """The weights that a module starts from."""

    module: str
    location: str
    whole: Graph  # the module's own network, with the layers that are not used here
    position: Position


@dataclass(frozen=True)
class Network:
    name: str
    graph: Graph  # every layer; its outputs are those of `forward()`
    fields: Mapping[str, Record]
    predicts: Mapping[str, str]
    entries: tuple[Entry, ...]  # the first is model.onnx
    stages: tuple[Stage, ...]  # none if nothing says how to train it
    seed: int
    data: Record
    pretrained: tuple[Pretrained, ...]
    resolved: Record  # the spec, with all that it takes from other files and from --set
    remarks: tuple[Diagnostic, ...]

    @property
    def objectives(self) -> list[Objective]:
        return [step.objective for stage in self.stages for step in stage.steps]
