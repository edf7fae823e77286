"""A network with its weights and some rows of data, and what its graph says that it can show."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from netc.ir import Graph, Value
from netc.ir.network import Entry, Network
from netc.passes.speed import Program
from netc_runtime import Model, data
from netc_runtime.predictions import label_names
from netc_runtime.sampling import Sampling

from .markup import Html, number, picture, tag

FEATURES = "netc:features"  # no layer can have this name
GUESSES = 5
_LONGEST_TEXT, _MOST_NUMBERS = 400, 12
type Probe = Callable[[data.Arrays], list[np.ndarray]]


def seeing(flat: Graph) -> dict[Value, Value]:
    """The values that follow from one image input and no other input, each with that image."""
    sources = {value: {value} for value in flat.inputs}
    for node in flat.nodes:
        sources |= dict.fromkeys(
            node.outputs, set[Value]().union(*map(sources.__getitem__, node.inputs))
        )
    alone = {value: next(iter(found)) for value, found in sources.items() if len(found) == 1}
    return {
        v: image
        for v, image in alone.items()
        if image.type.dtype == "uint8" and image.type.rank == 3
    }


def layer_result(flat: Graph, value: Value) -> Value:
    """The value after its layer's activation, if that has one."""
    layer = next((node.layer for node in flat.nodes if value in node.outputs), None)
    for node in flat.nodes:
        alike = node.outputs[0].type.shape == value.type.shape
        if node.layer == layer and node.inputs == (value,) and alike:
            value = node.outputs[0]
    return value


def feature_vector(flat: Graph, scores: Iterable[Value]) -> Value | None:
    """What the last layer of a classifier reads, or else the narrowest vector made of an image."""
    seen = seeing(flat)

    def fits(value: Value) -> bool:
        found = value.type
        return value in seen and found.rank == 1 and found.size > 1 and not found.folded

    for value in scores:
        learned = [node for node in flat.slice([value]).nodes if node.weights]
        if learned and fits(learned[-1].inputs[0]):
            return learned[-1].inputs[0]
    vectors = [node.outputs[0] for node in flat.nodes if node.weights and fits(node.outputs[0])]
    return layer_result(flat, min(vectors, key=lambda v: v.type.size)) if vectors else None


@dataclass(frozen=True)
class Guesses:
    """What one output says of each row."""

    output: str
    field: data.Class
    answers: np.ndarray
    chances: np.ndarray  # of the answers
    best: np.ndarray  # [rows, GUESSES] classes, the likeliest first
    shares: np.ndarray  # their probabilities

    @cached_property
    def labels(self) -> list[str]:
        return label_names(self.field)


@dataclass(frozen=True)
class Survey:
    """One pass over the rows that can be read."""

    rows: np.ndarray
    guesses: list[Guesses]
    features: np.ndarray | None


@dataclass(frozen=True)
class Subject:
    network: Network
    program: Program  # of every layer
    fields: Sequence[data.Field]
    model: Model  # it gives the network's outputs, and `features` as FEATURES
    features: Value | None
    examples: data.Examples | None  # in a random order
    probe: Callable[[Sequence[Value]], Probe]
    open: Callable[[Entry], Model]

    def field(self, name: str) -> data.Field:
        return next(field for field in self.fields if field.name == name)

    def take(self, rows: Iterable[int]) -> list[data.Arrays]:
        """A batch for each row, so that nothing is padded."""
        if self.examples is None:
            return []
        random = np.random.default_rng(0)
        noises = [field for field in self.fields if isinstance(field, data.Noise)]
        return [
            batch | {noise.name: noise.draw(random, 1) for noise in noises}
            for _, batch in self.examples.batches([np.array([row]) for row in rows])
        ]

    def first(self, count: int) -> list[data.Arrays]:
        return self.take(self.examples.rows[:count] if self.examples else ())

    @cached_property
    def survey(self) -> Survey | None:
        contract = self.model.contract
        targets = {output.name: contract.target_of(output) for output in contract.outputs}
        classes = {name: f for name, f in targets.items() if isinstance(f, data.Class)}
        if self.examples is None or not (classes or self.features):
            return None
        rows, features = [], []
        parts: dict[str, list[tuple[np.ndarray, ...]]] = {name: [] for name in classes}
        for taken, batch, found in self.model.stream(self.examples, sampling=Sampling(seed=0)):
            rows.append(taken)
            features += [found[FEATURES]] if self.features else []
            for name, field in classes.items():
                shares, answers = np.nan_to_num(found.probabilities(name)), batch[field.name]
                best = np.argsort(-shares, 1, kind="stable")[:, :GUESSES].copy()
                chances = shares[np.arange(len(answers)), answers]
                parts[name].append((answers, chances, best, np.take_along_axis(shares, best, 1)))
        guesses = [
            Guesses(name, field, *map(np.concatenate, zip(*parts[name], strict=True)))
            for name, field in classes.items()
        ]
        return Survey(np.concatenate(rows), guesses, np.concatenate(features) if features else None)


def shown(field: data.Field, value: np.ndarray, size: int = 132) -> Html:
    """One example's value of an input."""
    if isinstance(field, data.Image):
        return picture(value, field.name, size)
    if isinstance(field, data.Mask):
        colours = np.random.default_rng(0).integers(60, 256, (field.count, 3))
        return picture(colours[value] * (value[..., None] > 0), field.name, size)
    if isinstance(field, data.Class):
        text = label_names(field)[int(value)]
    elif isinstance(field, data.Labels):
        text = ", ".join(np.array(label_names(field))[value > 0.5]) or "no label"
    elif isinstance(field, data.Date) and np.isfinite(value[0]):
        text = str(np.datetime64(int(value[0] // 1), "D"))
    elif isinstance(field, data.Text):
        text = field.decode(value.tolist())
    else:
        text = ", ".join(map(number, value.flat[:_MOST_NUMBERS])) + ", …" * (
            value.size > _MOST_NUMBERS
        )
    return tag("q", text[:_LONGEST_TEXT], "…" * (len(text) > _LONGEST_TEXT), title=field.name)
