"""Reading plain text files as rows: labelled lines, tab-separated texts and parallel files."""

import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from .errors import Error, listing
from .fields import Class, Field
from .files import filled_lines, read_lines
from .table import Table

_MANY_LABELS = 20
_FASTTEXT = "__label__"
_LABELLED = "write `LABEL text` on each line, or give a CSV file"


def _table(path: Path, columns: dict[str, list[str]], numbers: Sequence[int]) -> Table:
    files = dict.fromkeys(columns, path)
    return Table(str(path), columns, path.parent, list(numbers), named=False, files=files)


def heading(field: Field) -> str:
    """What a header calls an input's column, and what the name of its parallel file ends in."""
    return field.bind if isinstance(field.bind, str) else field.name


def _names(cell: str, field: Field) -> bool:
    return cell.strip().casefold() in (field.name.casefold(), heading(field).casefold())


def read_single(path: Path, text: Field, encoding: str) -> Table:
    lines = filled_lines(path, encoding)
    return _table(path, {text.name: list(lines.values())}, list(lines))


def _split_labels(path: Path, lines: Mapping[int, str]) -> dict[int, tuple[str, str]]:
    """A label is the first word; or where most lines have a tab, all that comes before it."""
    before_tab = [line.partition("\t")[0].strip() for line in lines.values() if "\t" in line]
    labels = set(before_tab)
    spaced = 2 * len(before_tab) > len(lines) and any(" " in label for label in labels)
    rows = {}
    for number, line in lines.items():
        if spaced and "\t" not in line and line not in labels:
            message = f"{path}, line {number}: other lines have a tab after the label, and not this"
            raise Error("bad-data", message)
        label, text, *_ = *line.split("\t" if spaced else None, 1), ""
        if text.startswith(_FASTTEXT):
            raise Error("bad-data", f"{path}, line {number}: a second label", "keep one a line")
        rows[number] = label.strip().removeprefix(_FASTTEXT), text.strip()
    return rows


def _refuse_false_labels(path: Path, labels: Mapping[int, str], classes: int) -> None:
    """Any first word can pass for a label, but true labels repeat."""
    counts = Counter(labels.values())
    if len(counts) > max(len(labels) // 2, classes, _MANY_LABELS):
        message = f"{path}: the lines start with {len(counts):,} different words, not a label"
        raise Error("bad-data", message, _LABELLED)
    title = list(itertools.takewhile(lambda number: counts[labels[number]] == 1, labels))
    repeated = sum(count > 1 for count in counts.values())
    if title and repeated > 1 and len(title) + repeated == len(counts):
        message = f"{path}, line {title[0]}: no other line starts with `{labels[title[0]]}`"
        hint = "delete a title or header; if it is a class, list the names under `classes`"
        raise Error("bad-data", message, hint)


def read_labelled(path: Path, text: Field, label: Class, encoding: str) -> Table:
    lines = {number: line.strip() for number, line in filled_lines(path, encoding).items()}
    rows = _split_labels(path, lines)
    for number, (first, rest) in list(rows.items())[:1]:
        if _names(first, label) and _names(rest, text):  # a header
            del rows[number]
    labels = {number: first for number, (first, _) in rows.items()}
    if label.labels is None:
        _refuse_false_labels(path, labels, label.count or 0)
    columns = {text.name: [rest for _, rest in rows.values()], label.name: list(labels.values())}
    return _table(path, columns, list(rows))


def read_tabbed(path: Path, fields: Sequence[Field], encoding: str) -> Table:
    """A column for each field: in their order, unless a header names them."""
    rows = {number: line.split("\t") for number, line in filled_lines(path, encoding).items()}
    places = list(range(len(fields)))
    for number, header in list(rows.items())[:1]:
        named = [[i for i, cell in enumerate(header) if _names(cell, field)] for field in fields]
        if all(named):
            places = [found[0] for found in named]
            del rows[number]
    for number, cells in rows.items():
        if len(cells) <= max(places):
            names = listing(field.name for field in fields)
            endings = listing(f".{heading(field)}" for field in fields)
            raise Error(
                "bad-data",
                f"{path}, line {number}: {names} need a tab between them",
                f"for parallel files, end their names in {endings}, or name their endings in "
                "`data.bind`",
            )
    columns = {
        field.name: [cells[place].strip() for cells in rows.values()]
        for field, place in zip(fields, places, strict=True)
    }
    return _table(path, columns, list(rows))


def read_parallel(stem: Path, fields: Sequence[Field], encoding: str) -> Table:
    files = {field.name: stem.with_name(f"{stem.name}.{heading(field)}") for field in fields}
    columns = {}
    for name, path in sorted(files.items()):
        if not path.is_file():
            raise Error("no-data", f"{path}, which holds the lines of `{name}`, does not exist")
        lines = columns[name] = read_lines(path, encoding)
        while lines and not lines[-1].strip():  # these would hide a line that is missing above
            lines.pop()
    short, *_, long = sorted(columns, key=lambda name: len(columns[name]))
    if (count := len(columns[short])) < len(columns[long]):
        raise Error(
            "bad-data",
            f"{files[long]}, line {count + 1}: it has no partner, as {files[short]} has "
            f"{count:,} lines and this file {len(columns[long]):,}",
            "parallel files need one line each for every example, in the same order",
        )
    kept = [i for i in range(count) if any(lines[i].strip() for lines in columns.values())]
    columns = {name: [lines[i] for i in kept] for name, lines in columns.items()}
    return Table(str(stem), columns, stem.parent, [i + 1 for i in kept], named=False, files=files)
