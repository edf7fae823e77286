"""Which columns are the answers, and which are worth learning them from."""

from collections.abc import Sequence
from dataclasses import dataclass

from netc.diagnostics import error, nearest, quoted
from netc_runtime import data

from .columns import CLASS_NAMES, Column
from .reading import read_column

_ANSWERS = ("target", *CLASS_NAMES, "y", "answer", "outcome")
_WHAT_ELSE = "`netc new` lists specs for other tasks"


@dataclass(frozen=True)
class Survey:
    splits: dict[str, int]  # the rows in each of the source's own
    named: bool  # the columns have the user's names
    targets: list[Column]
    reason: str  # why those are the targets, if it is a guess
    features: list[Column]
    left_out: dict[str, str]  # each column's reason


def _varies(table: data.Table, column: Column) -> bool:
    """Otherwise than by counting the rows."""
    cells = table.columns[column.name]
    return not column.counts_rows and any(str(cell) != str(cells[0]) for cell in cells)


def _named_targets(table: data.Table, wanted: Sequence[str]) -> list[str]:
    """One of `wanted` may list several columns, with commas between them."""
    if not table.named:
        raise error("bad-option", f"{table.origin} has no columns for --target to name")
    names = []
    for given in wanted:
        for part in [given] if table.find(given) else map(str.strip, given.split(",")):
            if (name := table.find(part)) is None:
                hint = nearest(part, table.columns)
                raise error("bad-data", f"{table.origin} has no column `{part}`", hint=hint)
            names.append(name)
    return list(dict.fromkeys(names))


def _guessed_targets(table: data.Table, columns: Sequence[Column]) -> tuple[list[str], str]:
    if not table.named:
        return [columns[-1].name], ""
    if name := next(filter(None, map(table.find, _ANSWERS)), None):
        return [name], "by its name"
    able = [c for c in columns if c.kind in ("number", "class", "labels") and _varies(table, c)]
    if able[1:] and all(c.flags for c in able) and {"image", "text"} & {c.kind for c in columns}:
        return [column.name for column in able], "as the columns of 0 and 1"
    return [(able or columns)[-1].name], "as the last column that can be predicted"


def _tagged(table: data.Table, name: str, columns: Sequence[Column]) -> Column | None:
    """The text that has a word for each word of this column, in every row."""

    def lengths(column: str) -> list[int]:
        return [len(str(cell).split()) for cell in table.columns[column]]

    texts = [column for column in columns if column.kind == "text" and column.name != name]
    if texts and len(set(own := lengths(name))) > 1:
        return next((text for text in texts if lengths(text.name) == own), None)
    return None


def _objection(column: Column) -> str | None:
    if fault := column.fault:
        return fault.message + (f"; {fault.hint}" if fault.hint else "")
    if column.kind == "id":
        return "it is an id"
    if column.kind == "unknown":
        return "its values seldom repeat, as with ids"
    if column.kind == "class" and column.classes < 2:
        return "it has one value"
    return "it numbers the rows" if column.counts_rows else None


def _check_target(table: data.Table, target: Column) -> None:
    if fault := target.fault:
        other = f"`{target.name}` is the answer, and --target names another"
        raise error(
            fault.code, fault.message, hint=f"{fault.hint}; {other}" if fault.hint else other
        )
    if target.kind not in ("number", "class", "labels", "mask") or len(target.shape) > 1:
        hint = f"--target names another of {quoted(table.columns)}; {_WHAT_ELSE}"
        message = f"{table.origin}: `{target.name}` holds neither classes nor numbers to predict"
        raise error("bad-data", message, hint=hint)
    if target.kind == "class" and target.classes < 2:
        message = f"{table.origin} has only one class in `{target.name}`, so nothing to tell apart"
        raise error("bad-data", message)


def _targets(tables: Sequence[data.Table], names: Sequence[str]) -> list[Column]:
    """Several columns of 0 and 1 become one set of labels."""
    targets = [read_column(tables, name, is_target=True) for name in names]
    for target in targets:
        _check_target(tables[0], target)
    flags = tuple(target.name for target in targets if target.flags)
    if not flags[1:]:
        return targets
    labels = Column("labels", "labels", bind=flags, classes=len(flags))
    return [labels, *(target for target in targets if not target.flags)]


def survey(source: data.Source, wanted: Sequence[str]) -> Survey:
    splits = source.read()
    if "train" not in splits:
        raise error("bad-data", f"{source.location} has {quoted(splits)}, and no `train` split")
    train = splits["train"]
    if len(train.columns) < 2:
        hint = f"give a folder for each class, or a column of answers; {_WHAT_ELSE}"
        raise error("bad-data", f"{train.origin} has examples, and no answers", hint=hint)
    tables = [train, *(table for table in splits.values() if table is not train)]
    columns = [read_column(tables, name, is_target=False) for name in train.columns]
    names, reason = (
        (_named_targets(train, wanted), "") if wanted else _guessed_targets(train, columns)
    )
    others = [column for column in columns if column.name not in names]
    if not names[1:] and (text := _tagged(train, names[0], columns)):
        targets, features = [Column(names[0], "tags")], [text]
    else:
        targets, features = _targets(tables, names), [c for c in others if not _objection(c)]
    features = features or [column for column in others if column.counts_rows]  # as x, beside y
    unused = "only the text is tagged"
    left_out = {c.name: _objection(c) or unused for c in others if c not in features}
    if not features:
        reasons = "\n".join(f"`{column}`: {why}" for column, why in left_out.items())
        message = f"{train.origin} has nothing to learn {quoted(names)} from"
        raise error("bad-data", message, label=reasons)
    sizes = {"train": len(train)} | {split: len(table) for split, table in splits.items()}
    return Survey(sizes, train.named, targets, reason, features, left_out)
