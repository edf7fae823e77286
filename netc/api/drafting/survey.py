"""Which column is the answer, and which are worth learning it from."""

from collections.abc import Sequence
from dataclasses import dataclass

from netc.diagnostics import error, nearest, quoted
from netc_runtime import data

from .columns import CLASS_NAMES, Column, read_column

_ANSWERS = ("target", *CLASS_NAMES, "y", "answer", "outcome")
_WHAT_ELSE = "`netc new` lists specs for other tasks"


@dataclass(frozen=True)
class Survey:
    splits: dict[str, int]  # the rows in each of the source's own
    named: bool  # the columns have the user's names
    target: Column
    reason: str  # why that is the target, if it is a guess
    features: list[Column]
    left_out: dict[str, str]  # each column's reason


def _varies(table: data.Table, column: Column) -> bool:
    """Otherwise than by counting the rows."""
    cells = table.columns[column.name]
    return not column.counts_rows and any(str(cell) != str(cells[0]) for cell in cells)


def _choose_target(
    table: data.Table, columns: Sequence[Column], wanted: str | None
) -> tuple[str, str]:
    if len(columns) < 2:
        hint = f"give a folder for each class, or a column of answers; {_WHAT_ELSE}"
        raise error("bad-data", f"{table.origin} has examples, and no answers", hint=hint)
    if not table.named:
        if wanted:
            raise error("bad-option", f"{table.origin} has no columns for --target to name")
        return columns[-1].name, ""
    if wanted is not None:
        if (name := table.find(wanted)) is None:
            hint = nearest(wanted, table.columns)
            raise error("bad-data", f"{table.origin} has no column `{wanted}`", hint=hint)
        return name, ""
    if name := next(filter(None, map(table.find, _ANSWERS)), None):
        return name, "by its name"
    able = [c for c in columns if c.kind in ("number", "class") and _varies(table, c)]
    return (able or columns)[-1].name, "as the last column of numbers or classes"


def _objection(column: Column) -> str | None:
    if fault := column.fault:
        return fault.message + (f"; {fault.hint}" if fault.hint else "")
    if column.kind == "id":
        return "it is an id"
    if column.kind == "unknown":
        return "its values seldom repeat, as with ids and dates"
    if column.kind == "class" and column.classes < 2:
        return "it has one value"
    return "it numbers the rows" if column.counts_rows else None


def _check_target(table: data.Table, target: Column) -> None:
    if target.fault:
        raise target.fault
    if target.kind not in ("number", "class", "mask") or len(target.shape) > 1:
        hint = f"--target names another of {quoted(table.columns)}; {_WHAT_ELSE}"
        message = f"{table.origin}: `{target.name}` holds neither classes nor numbers to predict"
        raise error("bad-data", message, hint=hint)
    if target.kind == "class" and target.classes < 2:
        message = f"{table.origin} has only one class in `{target.name}`, so nothing to tell apart"
        raise error("bad-data", message)


def survey(source: data.Source, wanted: str | None) -> Survey:
    splits = source.read()
    if "train" not in splits:
        raise error("bad-data", f"{source.location} has {quoted(splits)}, and no `train` split")
    train = splits["train"]
    tables = [train, *(table for table in splits.values() if table is not train)]
    columns = [read_column(tables, name, False) for name in train.columns]
    name, reason = _choose_target(train, columns, wanted)
    target = read_column(tables, name, True)
    _check_target(train, target)
    others = [column for column in columns if column.name != name]
    features = [column for column in others if not _objection(column)]
    features = features or [column for column in others if column.counts_rows]  # as x, beside y
    left_out = {c.name: _objection(c) or "" for c in others if c not in features}
    if not features:
        reasons = "\n".join(f"`{column}`: {why}" for column, why in left_out.items())
        message = f"{train.origin} has nothing to learn `{name}` from"
        raise error("bad-data", message, label=reasons)
    sizes = {"train": len(train)} | {split: len(table) for split, table in splits.items()}
    return Survey(sizes, train.named, target, reason, features, left_out)
