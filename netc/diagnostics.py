"""Errors as data, and their one renderer."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

_MOST_CANDIDATES = 500  # of the names that a hint is chosen from, so that each takes bounded time
_LONGEST_LINE = 2000


@dataclass(frozen=True)
class SourceText:
    name: str  # as messages show it
    folder: Path  # paths written in this text start here
    lines: Sequence[str] = field(compare=False, repr=False)


class Position(NamedTuple):
    source: SourceText
    line: int  # from 1
    column: int  # from 1
    width: int = 1

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"

    @property
    def text(self) -> str:
        """The line that it is in."""
        return self.source.lines[self.line - 1] if self.line <= len(self.source.lines) else ""

    def rest(self, most: int) -> str:
        """The line's text from here on."""
        return self.text[self.column - 1 : self.column - 1 + most]


def _legible(line: str) -> str:
    """Messages quote the user's text, which may be long or hold a terminal's control codes."""
    if len(line) > _LONGEST_LINE:
        line = f"{line[: _LONGEST_LINE // 2]} ... {line[-_LONGEST_LINE // 2 :]}"
    return "".join(c if c.isprintable() else " " for c in line)


@dataclass(frozen=True)
class Diagnostic:
    code: str  # stable, and listed in codes.py
    message: str
    position: Position | None = None
    label: str = ""  # what was expected and what was found, shown under the place
    hint: str | None = None
    context: str = ""  # the blocks that lead to the place
    severity: Literal["error", "warning", "note"] = "error"

    def __str__(self) -> str:
        lines = [f"{self.severity}[{self.code}]: {self.message}"]
        margin = " "
        if at := self.position:
            margin = " " * len(str(at.line))
            start = max(0, at.column - 100)
            shown = at.text[start : start + 200]
            carets = " " * (at.column - 1 - start) + "^" * min(max(at.width, 1), 100)
            lines += [
                f"{margin}--> {at}{self.context}",
                f"{margin} |",
                f"{at.line} | {shown}".rstrip(),
                f"{margin} | {carets} {self.label}".rstrip(),
            ]
        elif self.label:
            lines += [f"{margin} | {line}" for line in self.label.splitlines()]
        if self.hint:
            lines.append(f"{margin} = hint: {self.hint}")
        return "\n".join(map(_legible, "\n".join(lines).split("\n")))

    def place(self) -> tuple[str, int, int]:
        """A key that sorts by file, line and column."""
        at = self.position
        return (at.source.name, at.line, at.column) if at else ("", 0, 0)

    def to_json(self) -> dict[str, Any]:
        at = self.position
        return {
            "severity": self.severity,
            "code": self.code,
            "message": self.message,
            "file": at.source.name if at else None,
            "line": at.line if at else None,
            "column": at.column if at else None,
            "context": self.context.removeprefix(", "),
            "label": self.label,
            "hint": self.hint,
        }


class Error(Exception):
    """The user's spec, data or model is at fault."""

    def __init__(self, *diagnostics: Diagnostic) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.diagnostics))


def error(
    code: str, message: str, at: Position | None = None, label: str = "", hint: str | None = None
) -> Error:
    return Error(Diagnostic(code, message, at, label, hint))


def note(code: str, message: str, hint: str | None = None) -> Diagnostic:
    return Diagnostic(code, message, hint=hint, severity="note")


def quoted(names: Iterable[object], most: int = 12) -> str:
    every = [f"`{name}`" for name in names]
    return ", ".join(every[:most]) + (f" and {len(every) - most:,} more" if every[most:] else "")


def nearest(wrong: str, known: Iterable[str], synonyms: dict[str, str] | None = None) -> str:
    """A hint for a name that is not among `known`."""
    known = list(known)
    meant = (synonyms or {}).get(wrong.lower())
    if meant in known:
        return f"did you mean `{meant}`?"
    candidates = {name.lower(): name for name in known[-_MOST_CANDIDATES:]}
    if close := difflib.get_close_matches(wrong.lower()[:100], candidates, 1):
        return f"did you mean `{candidates[close[0]]}`?"
    return f"choose from {quoted(known, 24)}" if known else "there is none to choose from here"
