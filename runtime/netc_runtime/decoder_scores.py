"""Measuring a file that holds a decoder: how likely it finds the answers, and its BLEU."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .data import Examples, Field, Image, Picture, Table, Text
from .data.text import tokenise
from .model import Model
from .sampling import Sampling
from .tallies import Scores, image_metrics, likelihood_metrics

_PIXEL_ROWS = 64  # in a batch: with more, a decoder's memory no longer fits in the cache


def _likelihood(model: Model, examples: Examples, target: Text) -> tuple[dict[str, float], int]:
    """With a whole answer as its prompt, the decoder's score is that answer's log-probability."""
    generation = model.contract.generation
    assert generation is not None
    groups, lengths = model.batches(examples), examples.ragged[target.name].lengths
    if not target.eos:  # nothing would stop the shorter rows of a batch
        groups = [rows[lengths[rows] == n] for rows in groups for n in np.unique(lengths[rows])]
    nats, tokens, count = 0.0, 0, 0
    for rows, arrays in examples.batches(groups, skip=True):
        answers = {generation.prompt: arrays[target.name]}
        answers[f"{generation.prompt}_lengths"] = lengths[rows]
        sampling = Sampling(seed=0, max_length=int(max(lengths[rows].max(), 1)))
        scores = model.run_batch(arrays | answers | sampling.feed(model.contract, rows))
        nats -= float(scores[generation.score].sum(dtype=np.float64))
        tokens, count = tokens + int(lengths[rows].sum()), count + len(rows)
    return likelihood_metrics(nats, tokens or 1), count


def _image_likelihood(
    model: Model, examples: Examples, target: Image
) -> tuple[dict[str, float], int]:
    generation = model.contract.generation
    assert generation is not None
    nats, count, examples.dither_seed = 0.0, 0, 0
    for rows, arrays in examples.in_order(_PIXEL_ROWS, skip=True):
        whole = Sampling(seed=0, keep=1).feed(model.contract, rows, prompted=True)
        scores = model.run_batch(arrays | whole | {generation.prompt: arrays[target.name]})
        nats, count = (
            nats - float(scores[generation.score].sum(dtype=np.float64)),
            count + len(rows),
        )
    return image_metrics(nats, count or 1, target), count


def _bleu(model: Model, inputs: Sequence[Field], target: Text, table: Table) -> float:
    """On tokens. The rows that share an image are several references for it."""
    from sacrebleu.metrics.bleu import BLEU

    kind = "space" if target.tokens == "space" else "word"
    captions = len(inputs) == 1 and isinstance(inputs[0], Picture)
    keys = inputs[0].cells(table) if captions else ()
    groups: dict[object, list[int]] = {}
    for row in range(len(table)):
        groups.setdefault(keys[row] if captions and isinstance(keys[row], str) else row, []).append(
            row
        )
    answers = [" ".join(tokenise(text, kind, target.lower)) for text in target.texts(table)]
    members = list(groups.values())
    examples = Examples(inputs, table.select(np.array([rows[0] for rows in members])))
    written, references = [], []
    for rows, _, predictions in model.stream(examples, skip=True, sampling=Sampling(seed=0)):
        for row, ids in zip(rows, predictions.token_ids()[1], strict=True):
            words = target.pieces(ids.tolist())
            if target.tokens != kind:
                words = tokenise(target.decode(ids.tolist()), kind, target.lower)
            written.append(" ".join(words))
            references.append([answers[other] for other in members[row]])
    most = max(map(len, references))
    # A reference that is given twice changes nothing, and fills the table.
    streams = [[found[index % len(found)] for found in references] for index in range(most)]
    return float(BLEU(tokenize="none", force=True).corpus_score(written, streams).score)


def measure_decoder(
    model: Model, fields: Sequence[Field], table: Table
) -> tuple[Scores, int, list[str]]:
    """`fields` are the inputs and then the target. With the rows measured, and those unreadable."""
    *inputs, target = fields
    if isinstance(target, Image):
        examples = Examples(fields, table)
        metrics, count = _image_likelihood(model, examples, target)
        return Scores(target.name, metrics, []), count, examples.unreadable
    assert isinstance(target, Text)
    examples = Examples([*inputs, replace(target, shortest=0)], table)
    metrics, count = _likelihood(model, examples, target)
    if inputs and count:
        metrics = {"bleu": _bleu(model, inputs, target, table), **metrics}
    return Scores(target.name, metrics, []), count, examples.unreadable
