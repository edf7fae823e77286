"""Measuring a file that holds a decoder: how likely it finds the answers, and its BLEU."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..batching import batch_rows
from ..contract import Generation
from ..data import Arrays, Examples, Field, Image, Picture, Table, Text
from ..data.examples import Rows
from ..data.text import UNKNOWN, tokenise
from ..model import Model
from ..sampling import Sampling
from .tallies import Scores, image_metrics, likelihood_metrics, require_readable


def _nats(model: Model, generation: Generation, feed: Arrays) -> float:
    """With a whole answer as its prompt, the decoder's score is that answer's log-probability."""
    scores = model.run_batch(feed | {generation.prompt: feed[generation.target]})[generation.score]
    return -float(scores.sum(dtype=np.float64))


def _equally_long(groups: Sequence[Rows], lengths: Rows) -> Iterator[Rows]:
    for rows in groups:
        yield from (rows[lengths[rows] == length] for length in np.unique(lengths[rows]))


def _text_metrics(
    model: Model, generation: Generation, examples: Examples, target: Text
) -> dict[str, float]:
    groups, lengths = batch_rows(model.contract, examples), examples.ragged[target.name].lengths
    if not target.eos:  # nothing would stop the shorter rows of a batch
        groups = list(_equally_long(groups, lengths))
    nats, tokens, unknown = 0.0, 0, 0
    for rows, arrays in examples.batches(groups, skip=True):
        if longest := int(lengths[rows].max()):
            arrays |= Sampling(seed=0, max_length=longest).feed(model.contract, rows)
            nats += _nats(
                model, generation, arrays | {f"{generation.prompt}_lengths": lengths[rows]}
            )
            tokens += int(lengths[rows].sum())
            unknown += int((arrays[target.name] == UNKNOWN).sum())
    require_readable(examples)
    return likelihood_metrics(nats, tokens, unknown, target)


def _pixel_metrics(
    model: Model, generation: Generation, examples: Examples, target: Image
) -> dict[str, float]:
    nats, count = 0.0, 0
    for rows, arrays in examples.batches(batch_rows(model.contract, examples), skip=True):
        whole = Sampling(seed=0, keep=1).feed(model.contract, rows, prompted=True)
        nats += _nats(model, generation, arrays | whole)
        count += len(rows)
    require_readable(examples)
    return image_metrics(nats, count, target)


def _references(inputs: Sequence[Field], table: Table) -> list[list[int]]:
    """The rows that answer each example: all those of one image file, or else a single one."""
    if len(inputs) > 1 or not isinstance(inputs[0], Picture):
        return [[row] for row in range(len(table))]
    groups: dict[str | int, list[int]] = {}
    for row, cell in enumerate(inputs[0].cells(table)):
        groups.setdefault(cell if isinstance(cell, str) else row, []).append(row)
    return list(groups.values())


def _bleu(model: Model, inputs: Sequence[Field], target: Text, table: Table) -> float:
    """On words, whatever the model's tokens are. The answers keep the words that it lacks."""
    from sacrebleu.metrics.bleu import BLEU

    kind = "space" if target.tokens == "space" else "word"

    def words(text: str) -> str:
        return " ".join(tokenise(text, kind, target.lower))

    answers, groups = list(map(words, target.texts(table))), _references(inputs, table)
    examples = Examples(inputs, table.select(np.array([rows[0] for rows in groups])))
    written, references = [], []
    for rows, _, predictions in model.stream(examples, skip=True, sampling=Sampling(seed=0)):
        if target.tokens == kind:
            written += [" ".join(target.pieces(ids.tolist())) for ids in predictions.token_ids()[1]]
        else:
            written += map(words, predictions.texts())
        references += [[answers[other] for other in groups[row]] for row in rows]
    # A reference that is given twice changes nothing, and fills the table.
    most = max(map(len, references))
    streams = [[found[index % len(found)] for found in references] for index in range(most)]
    return float(BLEU(tokenize="none", force=True).corpus_score(written, streams).score)


def measure_decoder(
    model: Model, generation: Generation, examples: Examples, fields: Sequence[Field]
) -> Scores:
    (target,) = (field for field in fields if field.name == generation.target)
    if isinstance(target, Image):
        return Scores(target.name, _pixel_metrics(model, generation, examples, target), [])
    assert isinstance(target, Text)
    metrics = _text_metrics(model, generation, examples, target)
    if inputs := [field for field in fields if field is not target]:
        metrics = {"bleu": _bleu(model, inputs, target, examples.table), **metrics}
    return Scores(target.name, metrics, [])
