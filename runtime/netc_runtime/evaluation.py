"""Measuring a model against data that has the answers."""

from collections.abc import Sequence
from dataclasses import dataclass

from .data import Error, Examples, Field, Source, Table, listing
from .data.splits import bind, divide
from .decoder_scores import measure_decoder
from .model import Model
from .sampling import Sampling
from .tallies import Scores, tally_for


@dataclass(frozen=True)
class Evaluation:
    split: str
    examples: int
    outputs: dict[str, Scores]
    unreadable: list[str]
    trained: bool
    device: str


def _choose(
    model: Model, source: Source, fields: Sequence[Field], split: str | None
) -> tuple[str, Table]:
    """The rows to measure on: by default, ones that training did not see."""
    tables = {name: bind(table, fields)[0] for name, table in source.read(fields).items()}
    holdout = model.contract.holdout
    if holdout and "train" in tables and tables["train"].fingerprint() == holdout.fingerprint:
        whole = {"all": tables["train"]} if len(tables) == 1 else {}
        tables |= divide(tables["train"], model.contract.fields, holdout) | whole
    elif tables.keys() == {"train"}:
        if holdout and split != "all" and holdout.resembles(tables["train"]):
            raise Error(
                "changed-data",
                f"{tables['train'].origin} looks like the training data with some rows changed, "
                "so the rows that were held out cannot be found again",
                "give the data as it was, or data that training never saw; --split all measures "
                "every row, trained on or not",
            )
        tables = {"all": tables["train"]}
    split = split or next(name for name in ("test", "val", "all", "train") if name in tables)
    if split not in tables:
        raise Error("bad-data", f"the data has no `{split}` split", f"it has {listing(tables)}")
    return split, tables[split]


def evaluate(model: Model, source: Source, split: str | None = None) -> Evaluation:
    contract = model.contract
    single = {found.name for found in model.session.native.get_outputs() if len(found.shape) == 1}
    predicted = [
        (output, contract.field_named(output.predicts) if output.predicts else None)
        for output in contract.outputs
        if output.predicts or output.name in single
    ]
    if not model.required and not contract.generation:
        message = f"{model.path} draws from noise alone, so no data has the answers to it"
        raise Error("bad-model", message, "look at its samples with `netc run`")
    if not predicted:
        raise Error(
            "bad-model",
            f"no output of {model.path} says what it predicts, so there is nothing to measure",
            "add `predicts: INPUT` to the output layer, and export again",
        )
    fields = list(dict.fromkeys([*model.required, *(f for _, f in predicted if f)]))
    split, table = _choose(model, source, fields, split)
    fields = bind(table, fields, contract.fields)[1]
    if contract.generation:
        found, count, unreadable = measure_decoder(model, fields, table)
        scores = {contract.generation.target: found}
    else:
        examples, count = Examples(fields, table), 0
        examples.dither_seed = 0
        tallies = [tally_for(output, field) for output, field in predicted]
        for rows, arrays, predictions in model.stream(examples, True, Sampling(seed=0)):
            count += len(rows)
            for tally in tallies:
                tally.add(predictions, arrays)
        scores = {tally.output.name: tally.scores() for tally in tallies if count}
        unreadable = examples.unreadable
    if not count:
        raise Error("bad-image", f"no image can be read. The first: {unreadable[0]}")
    return Evaluation(split, count, scores, unreadable, model.trained, model.device)
