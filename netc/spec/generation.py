"""Entries that generate."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from netc.diagnostics import error, nearest
from netc.ir import Amount, Count, Graph, Options, Value
from netc.ir.network import Decoding
from netc.ops.losses import scores_levels
from netc.passes import free_maximums, inline

from .document import Item
from .leaks import sees_earlier_places
from .outputs import Readings
from .report import Poisoned, validate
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
    order: Literal["raster"] | None = None  # an image's: row by row, and in each pixel by colour

    @property
    def samples(self) -> bool:
        return bool(self.sample) or self.temperature is not None or self.top_k is not None

    @property
    def warmth(self) -> float:
        return 1.0 if self.temperature is None else self.temperature

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.samples and (self.beam > 1 or self.sample is False):
            raise ValueError("`temperature` and `top_k` are for sampling, which takes no `beam`")
        if self.length_penalty is not None and "beam" not in self.model_fields_set:
            raise ValueError("`length_penalty` goes with `beam`")
        return self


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


def _for_text(item: Item, search: Search, graph: Graph, target: Value) -> Decoding:
    size = target.type.ragged[0]
    if any(size in value.type.shape for value in graph.inputs if value is not target):
        message = f"`{target.name}` cannot be generated, as another input is aligned with it"
        raise item.value["generate"].wrong(message, "an `aligned` text needs only `predicts`")
    if search.order:
        raise item.value["order"].wrong("`order` is for images; a text goes from its start")
    limit = free_maximums(inline(graph)).get(size.root)
    if limit and (search.max_length or 0) > limit:
        raise item.value["max_length"].wrong(f"the network has positions for only {limit} tokens")
    if search.beam > (target.type.classes or 0) - 2:
        raise item.value["beam"].wrong("the `beam` is wider than the vocabulary")
    return Decoding(
        target.name,
        search.max_length or min(limit or _USUAL_LENGTH, _USUAL_LENGTH),
        search.beam,
        1.0 if search.length_penalty is None else search.length_penalty,
        search.warmth if search.samples else None,
        search.top_k or 0,
        search.incremental,
    )


def _for_image(item: Item, search: Search, graph: Graph, target: Value) -> Decoding:
    for key in ("max_length", "beam", "top_k", "sample"):
        if (given := item.get(key)) and given.value is not True:
            raise given.wrong(f"`{key}` is for text; an image is always sampled whole")
    pixels = target.type.size // target.type.channels
    return Decoding(target.name, pixels, temperature=search.warmth, incremental=search.incremental)


def read_generation(name: str, item: Item, readings: Readings) -> tuple[Graph, Decoding]:
    """The graph that scores the target, and how to search with it."""
    scope, given = readings.scope, item.value["generate"]
    own = item.updated({"generate": None, "from": None})
    search = validate(Search, own, f"the entry `{name}`", ["generate", "from"])
    target = scope.read_item(given)
    able = [value for value in scope.inputs if value.type.is_text or value.type.levels]
    if target not in able:
        hint = nearest(target.name, [value.name for value in able]) if able else None
        message = "`generate` names an input that is a text, or an image with `levels`"
        raise given.wrong(message, hint, "bad-type")
    if not all(scope.values.values()):
        raise Poisoned
    scores = _scores(item, target, readings)
    if scores.type.probabilities or scores.type.channel_axis != target.type.is_text:
        raise given.wrong("`generate` needs logits, before any softmax", code="bad-type")
    if target.type.levels and not scores_levels(scores.type, target.type):
        message = f"`{scores.name}` needs a logit for each of the {target.type.levels} levels"
        raise given.wrong(message, code="shape-mismatch")
    if not sees_earlier_places(scope, scores, target, given.at, always=True):
        message = f"`{scores.name}` never reads `{target.name}`, so there is nothing to decode"
        raise given.wrong(message, "an entry with `outputs` gives all its places at once")
    output = readings.finished(scores, item.at)
    graph = scope.graph(name, [output]).slice([output])
    kept = [f"{target.name}_{word}" for word in ("prompt", "prompt_lengths", "noise", "score")]
    for value in graph.inputs:
        if value.name in (*_SETTINGS, *kept):
            message = f"an entry that generates keeps the name `{value.name}` for itself"
            raise error("bad-name", message, scope.positions.get(value.name))
    return graph, (_for_text if target.type.is_text else _for_image)(item, search, graph, target)
