"""Entries that generate, and the check that what a network predicts is hidden from it."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from netc.diagnostics import Position, error, nearest
from netc.ir import Amount, Count, Graph, Options, Value
from netc.ir.network import Decoding
from netc.passes import dependents, find_leak, free_maximums, inline

from .document import Item
from .outputs import Readings
from .report import Poisoned, validate
from .scope import Scope
from .train_schema import NotNegative

_USUAL_LENGTH = 200
_SETTINGS = ("max_length", "temperature", "top_k")  # run-time inputs of the ONNX file


class Search(Options):
    max_length: Annotated[int, Field(ge=1, le=1_000_000)] | None = None
    beam: Annotated[Count, Field(le=1000)] = 1
    length_penalty: Annotated[NotNegative, Field(le=10)] | None = None
    sample: bool | None = None
    temperature: Annotated[NotNegative, Field(le=1e6)] | None = None
    top_k: Amount | None = None
    incremental: bool = True

    @property
    def samples(self) -> bool:
        return bool(self.sample) or self.temperature is not None or self.top_k is not None

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.samples and (self.beam > 1 or self.sample is False):
            raise ValueError("`temperature` and `top_k` are for sampling, which takes no `beam`")
        if self.length_penalty is not None and "beam" not in self.model_fields_set:
            raise ValueError("`length_penalty` goes with `beam`")
        return self


def sees_earlier_places(scope: Scope, scores: Value, target: Value, at: Position) -> bool:
    """Whether `scores` depend on `target`. It is an error if a place of it sees its own answer."""
    flat = inline(scope.graph("", [scores]).slice([scores]))
    if leak := find_leak(flat, target):
        message = f"`{scores.name}` would see the part of `{target.name}` that it must predict"
        label = f"`{leak.node.layer}` {leak.reason}"
        raise error("leak", message, leak.node.position or at, label, leak.hint)
    return bool(dependents(flat, target))


def _scores(item: Item, target: Value, readings: Readings) -> Value:
    if given := item.get("from"):
        scores = readings.scope.read_item(given)
        readings.declare(scores, item.value["generate"], {target.name: target})
        return readings.scores(scores)
    found = [scores for scores, predicted in readings.predictions() if predicted is target]
    if len(found) != 1:
        hint = f"it names the layer that scores `{target.name}`"
        raise error("missing-key", "`generate` needs `from`", item.key_at, hint=hint)
    return found[0]


def read_generation(name: str, item: Item, readings: Readings) -> tuple[Graph, Decoding]:
    """The graph that scores the target, and how to search with it."""
    scope, given = readings.scope, item.value["generate"]
    own = item.updated({"generate": None, "from": None})
    search = validate(Search, own, f"the entry `{name}`", ["generate", "from"])
    target = scope.read_item(given)
    if target not in scope.inputs or not target.type.is_text:
        texts = [value.name for value in scope.inputs if value.type.is_text]
        hint = nearest(target.name, texts) if texts else None
        raise given.wrong("`generate` names an input of `type: text`", hint, "bad-type")
    if not all(scope.values.values()):
        raise Poisoned
    scores = _scores(item, target, readings)
    if scores.type.probabilities or scores.type.channel_axis != 1:
        raise given.wrong("`generate` needs logits [T, C], before any softmax", code="bad-type")
    autoregressive = sees_earlier_places(scope, scores, target, given.at)
    output = readings.finished(scores, item.at)
    graph = scope.graph(name, [output]).slice([output])
    size = target.type.ragged[0]
    if not autoregressive or any(size in v.type.shape for v in graph.inputs if v is not target):
        hint = "its layers start from `shift` of it; an `aligned` text needs only `predicts`"
        raise given.wrong(f"`{target.name}` cannot be generated place by place", hint)
    for value in graph.inputs:
        if value.name in _SETTINGS or value.name.removeprefix(f"{target.name}_") in (
            {"prompt", "prompt_lengths", "noise", "score"} - {value.name}
        ):
            message = f"an entry that generates keeps the name `{value.name}` for itself"
            raise error("bad-name", message, scope.positions.get(value.name))
    limit = free_maximums(inline(graph)).get(size.root)
    if limit and (search.max_length or 0) > limit:
        raise item.value["max_length"].wrong(f"the network has positions for only {limit} tokens")
    if search.beam > (target.type.classes or 0) - 2:
        raise item.value["beam"].wrong("the `beam` is wider than the vocabulary")
    temperature = 1.0 if search.temperature is None else search.temperature
    return graph, Decoding(
        target.name,
        search.max_length or min(limit or _USUAL_LENGTH, _USUAL_LENGTH),
        search.beam,
        1.0 if search.length_penalty is None else search.length_penalty,
        temperature if search.samples else None,
        search.top_k or 0,
        search.incremental,
    )
