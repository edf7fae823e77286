"""Measuring a model against data that has the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..contract import Contract, Output
from ..data import Class, Error, Examples, Field, Source, Table, listing
from ..data.holdouts import divide
from ..data.splits import bind
from ..model import Model
from ..sampling import Sampling
from .decoders import measure_decoder
from .tallies import Scores, require_readable, tally_for


@dataclass(frozen=True)
class Evaluation:
    split: str
    examples: int
    outputs: dict[str, Scores]
    unreadable: list[str]
    trained: bool
    device: str


def _as_in_training(table: Table, fields: Sequence[Field], contract: Contract) -> Table:
    """A folder's classes helped to divide it, even if this entry does not predict them."""
    classes = [f for f in contract.fields if isinstance(f, Class) and f not in fields]
    spare = 0 if table.named else max(len(table.columns) - len(fields), 0)
    return bind(table, [*fields, *classes[:spare]])[0]


def find_tables(
    model: Model, source: Source, fields: Sequence[Field], split: str | None = None
) -> dict[str, Table]:
    """The data's splits as training had them. Data that has none is `all`; `split` must exist."""
    read = source.read(fields)
    tables = {name: _as_in_training(table, fields, model.contract) for name, table in read.items()}
    holdout = model.contract.holdout
    train = tables.get("train")
    if holdout and train and (parts := divide(train, model.contract.fields, holdout)):
        whole = {"all": tables["train"]} if len(tables) == 1 else {}
        tables |= parts | whole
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
    if split and split not in tables:
        raise Error("bad-data", f"the data has no `{split}` split", f"it has {listing(tables)}")
    return tables


def held_out(tables: Mapping[str, Table]) -> str:
    """The split to measure on: if there is one, one that training did not see."""
    return next(name for name in ("test", "val", "all", "train") if name in tables)


def _measured_outputs(model: Model) -> list[Output]:
    """Those that predict an input, and those that are one number for each example."""
    contract = model.contract
    only_classes = all(field.kind == "class" for field in contract.required)
    if only_classes and contract.random and not contract.generation:
        message = f"{model.path} draws from noise, so no data has the answers to it"
        raise Error("bad-model", message, "look at its samples with `netc run`")
    single = {found.name for found in model.session.native.get_outputs() if len(found.shape) == 1}
    outputs = [output for output in contract.outputs if output.predicts or output.name in single]
    if not outputs:
        raise Error(
            "bad-model",
            f"no output of {model.path} says what it predicts, so there is nothing to measure",
            "add `predicts: INPUT` to the output layer, and export again",
        )
    return outputs


def _measure(model: Model, examples: Examples, outputs: Sequence[Output]) -> dict[str, Scores]:
    tallies = [tally_for(output, model.contract.target_of(output)) for output in outputs]
    for _, arrays, predictions in model.stream(examples, True, Sampling(seed=0)):
        for tally in tallies:
            tally.add(predictions, arrays)
    require_readable(examples)
    return {tally.output.name: tally.scores() for tally in tallies}


def measured_fields(model: Model) -> list[Field]:
    """The inputs and the answers."""
    contract, outputs = model.contract, _measured_outputs(model)
    needed = {*(field.name for field in contract.required), *(o.predicts for o in outputs)}
    # In the spec's order, as training gave them: a file without headings relies on it.
    return [field for field in contract.fields if field.name in needed]


def evaluate(model: Model, source: Source, split: str | None = None) -> Evaluation:
    tables = find_tables(model, source, measured_fields(model), split)
    split = split or held_out(tables)
    return evaluate_table(model, tables[split], split)


def evaluate_table(model: Model, table: Table, split: str) -> Evaluation:
    contract = model.contract
    fields = bind(table, measured_fields(model), contract.fields)[1]
    examples = Examples(fields, table)
    examples.dither_seed = 0
    if generation := contract.generation:
        scores = {generation.target: measure_decoder(model, generation, examples, fields)}
    else:
        scores = _measure(model, examples, _measured_outputs(model))
    count = len(examples) - len(examples.unreadable)
    return Evaluation(split, count, scores, examples.unreadable, model.trained, model.device)
