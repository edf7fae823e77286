"""YAML 1.2 as a tree in which every value knows its place."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from netc.diagnostics import Diagnostic, Error, Position, SourceText, error

from .reads import about_to_read

MOST_VALUES, DEEPEST = 2_000_000, 64
_MOST_ALIASED, _MOST_PROBLEMS, _LONGEST_HINT = 100_000, 50, 200

_INT = re.compile(r"[-+]?[0-9]{1,300}|0x[0-9a-fA-F]{1,200}|0o[0-7]{1,200}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_LINE_END = "[\n\x85\u2028\u2029]"  # as YAML sees it
_UNPRINTABLE = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
_FALSE_INDENT = re.compile(r"^[ -]*[\xa0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_PLAIN_SPACE = "a no-break space (U+00A0) follows the colon; type a plain space"
_WORDS = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
}


@dataclass(frozen=True, slots=True)
class Item:
    value: Any  # a scalar, a list of items, or a dict of them
    at: Position
    key_at: Position | None = None  # where its key is, in a mapping
    written: str | None = None  # a scalar's own spelling, which a name must keep: 007 is not 7

    @classmethod
    def of(cls, value: Any, at: Position, key_at: Position | None = None) -> "Item":
        """A plain value, as if it were written at `at`."""
        if isinstance(value, Mapping):
            value = {str(key): cls.of(inner, at, at) for key, inner in value.items()}
        elif isinstance(value, list | tuple):
            value = [cls.of(inner, at) for inner in value]
        return cls(value, at, key_at)

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return tuple(item.plain() for item in self.value)
        return self.value

    def get(self, key: str) -> "Item | None":
        """The item under a key, unless it is missing or null."""
        found = self.value.get(key) if isinstance(self.value, dict) else None
        return None if found is None or found.value is None else found

    def section(self, key: str) -> dict[str, "Item"]:
        """The mapping under a key, which may be missing."""
        found = self.get(key)
        return found.mapping(f"`{key}`") if found else {}

    def mapping(self, what: str) -> dict[str, "Item"]:
        if self.value is not None and not isinstance(self.value, dict):
            raise self.wrong(f"{what} must be a mapping, as in {{key: value}}")
        return self.value or {}

    def sequence(self, what: str) -> list["Item"]:
        if not isinstance(self.value, list):
            raise self.wrong(f"{what} must be a list, with `- ` before each item or as [a, b]")
        return self.value

    def several(self) -> list["Item"]:
        """A list's items, or a lone value as a list of one."""
        return self.value if isinstance(self.value, list) else [self]

    def text(self, what: str) -> str:
        if self.value is None or isinstance(self.value, dict | list):
            raise self.wrong(f"{what} must be one word or one piece of text")
        return self.written or str(self.value)

    def path(self, what: str) -> Path:
        """Relative to the file that it is written in."""
        text = self.text(what)
        if not text.strip() or not text.isprintable():
            raise self.wrong(f"{what} must be the path of a file or a folder")
        return self.at.source.folder / os.path.expanduser(text)

    def wrong(self, message: str, hint: str | None = None, code: str = "bad-option") -> Error:
        if hint is None and isinstance(self.value, str):
            hint = spelling_hint(self.value)
        return error(code, message, self.at, hint=hint)

    def updated(self, changes: Mapping[str, "Item | None"]) -> "Item":
        """This mapping with some keys set, and those given as None removed."""
        merged = {**(self.value or {}), **changes}
        return replace(self, value={key: item for key, item in merged.items() if item is not None})

    def walk(self) -> Iterator["Item"]:
        yield self
        if isinstance(self.value, dict | list):
            for item in self.value.values() if isinstance(self.value, dict) else self.value:
                yield from item.walk()


def spelling_hint(text: str) -> str | None:
    """For text that was surely meant as something else."""
    if re.fullmatch(r"\([-\d.,\s]*\)", text):
        return f"a list takes square brackets: [{text[1:-1]}]"
    if match := re.fullmatch(r"([A-Za-z_]\w*)\s*[:=]([^\s/\\].*)", text):
        return f"a key takes a colon and then a space: `{match[1]}: {match[2]}`"
    if ":\xa0" in text:
        return _PLAIN_SPACE
    if text.lower() in ("yes", "no", "on", "off"):
        return "write true or false"
    return None


def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INT.fullmatch(text):
        return int(text, 0 if text[1:2] in ("x", "o") else 10)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


class _Reader:
    def __init__(self, text: str, source: SourceText, shift: int) -> None:
        self.events = yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.source, self.shift = source, shift
        self.anchors: dict[str, tuple[Item, int]] = {}  # each with the number of its values
        self.values = self.aliased = 0
        self.problems: list[Diagnostic] = []

    def position(self, start: Any, end: Any = None) -> Position:
        width = end.column - start.column if end and end.line == start.line else 1
        return Position(self.source, start.line + 1, start.column + 1 + self.shift, width)

    def document(self) -> Item:
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                item = self.item(event, 0)
                if found is not None and item.value is not None:
                    raise error(
                        "yaml", "a spec is one YAML document, and this is a second", item.at
                    )
                found = found or item
        return found or Item(None, Position(self.source, 1, 1))

    def item(self, event: Any, depth: int) -> Item:
        at, before = self.position(event.start_mark, event.end_mark), self.values
        self.values += 1
        if depth > DEEPEST or self.values > MOST_VALUES:
            limits = f"{MOST_VALUES:,} values, nested {DEEPEST} deep"
            raise error("too-large", f"a spec can hold at most {limits}", at)
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor or "", at, depth)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            hint = "a spec holds only mappings, lists, numbers and text; use `yaml.safe_dump`"
            raise error("yaml", f"the tag `{event.tag}` is not allowed", at, hint=hint)
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else _scalar(event.value)
            item = Item(value, at, written=event.value)
        else:
            children = []
            while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
                children.append(self.item(inner, depth + 1))
            if event.flow_style:
                at = self.position(event.start_mark, inner.end_mark)
                self.check_commas(children, isinstance(event, yaml.MappingStartEvent))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            item = Item(children if is_list else self.mapping(children), at)
        if event.anchor:
            self.anchors[event.anchor] = item, self.values - before
        return item

    def alias(self, anchor: str, at: Position, depth: int) -> Item:
        if anchor not in self.anchors:
            raise error("yaml", f"`*{anchor}` refers to itself, or to no anchor above it", at)
        item, size = self.anchors[anchor]
        self.values += size
        self.aliased += size
        if self.aliased > _MOST_ALIASED or depth + _height(item) > DEEPEST:
            message = f"aliases may repeat at most {_MOST_ALIASED:,} values, nested {DEEPEST} deep"
            raise error("too-large", message, at)
        return item

    def mapping(self, children: list[Item]) -> dict[str, Item]:
        own: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        for key, item in zip(children[::2], children[1::2], strict=True):
            name = key.text("a key") if key.written is None else key.written
            if name == "<<":
                for other in item.several():
                    merged = other.mapping("what `<<` merges") | merged
            elif name in own and (first := own[name].key_at):
                label = f"first given at line {first.line}, column {first.column}"
                message = f"the key `{name}` is given twice"
                self.problems.append(Diagnostic("duplicate-key", message, key.at, label))
            else:
                at = key.at if item.written == "" and item.value is None else item.at
                own[name] = Item(item.value, at, key.at, item.written)
        return merged | own

    def check_commas(self, children: list[Item], is_mapping: bool) -> None:
        """Inside brackets, a comma ends a value even between parentheses."""
        for index, item in enumerate(children):
            text, hint = item.written or "", None
            unclosed = text.count("(") > text.count(")")
            if unclosed and (rest := item.at.rest(_LONGEST_HINT)).startswith(text + ","):
                closed = (n for n in range(len(text), len(rest) + 1) if _balanced(rest[:n]))
                whole = rest[: next(closed, len(rest))]
                message = "inside { } and [ ], a comma ends the value"
                hint = spelling_hint(whole) or f'put it in quotes: "{whole}"'
            elif is_mapping and index % 2 == 0 and children[index + 1].written == "":
                message, hint = f"`{text}` is a key with no value", spelling_hint(text)
            if hint:
                self.problems.append(Diagnostic("yaml", message, item.at, hint=hint))


def _height(item: Item) -> int:
    if not isinstance(item.value, dict | list):
        return 0
    items = item.value.values() if isinstance(item.value, dict) else item.value
    return 1 + max(map(_height, items), default=0)


def _balanced(text: str) -> bool:
    return text.count("(") == text.count(")")


def parse(text: str, source: SourceText, shift: int = 0) -> Item:
    """`shift` is the number of columns before `text` on the line that messages show."""
    if found := _UNPRINTABLE.search(text):
        before = re.split(_LINE_END, text[: found.start()])
        at = Position(source, len(before), len(before[-1]) + 1 + shift)
        message = f"YAML does not allow the character U+{ord(found[0]):04X}"
        raise error("yaml", message, at, hint="remove it, and save the file as UTF-8")
    if found := _FALSE_INDENT.search(text):
        before = re.split(_LINE_END, text[: found.end() - 1])
        at = Position(source, len(before), len(before[-1]) + 1 + shift)
        message = f"this looks like a space, and is the character U+{ord(found[0][-1]):04X}"
        raise error("yaml", message, at, hint="indent with plain spaces")
    reader = _Reader(text, source, shift)
    try:
        item = reader.document()
    except yaml.MarkedYAMLError as failure:
        at = reader.position(failure.problem_mark)
        around = source.lines[max(at.line - 2, 0) : at.line]
        hints = [spelling_hint(line.strip(" -")) for line in around]
        if any(re.match(r"[ -]*\t", line) for line in around):
            hints = ["indent with spaces: YAML does not allow tabs"]
        elif any(line.startswith("```") for line in around):
            hints = ["remove the ``` lines, which are Markdown"]
        elif any(":\xa0" in line for line in around):
            hints = [_PLAIN_SPACE]
        elif any(re.search(r"\{.*\w\[", line) for line in around):
            hints = ["inside { }, put quotes around a value that holds [ ]"]
        elif (start := failure.context_mark) and start.line + 1 < at.line:
            hints.append(
                f"check the indentation and brackets of what starts at line {start.line + 1}"
            )
        message = f"this is not valid YAML: {failure.problem}"
        raise error("yaml", message, at, hint=next(filter(None, hints), None)) from None
    if reader.problems:
        raise Error(*sorted(reader.problems[:_MOST_PROBLEMS], key=Diagnostic.place))
    return item


def read_text(path: Path, asked_at: Position | None) -> str:
    about_to_read(path)
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as failure:
        raise error("no-file", f"cannot read {path}: {failure.strerror}", asked_at) from None
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        message = f"{path}, line {line}: the text is not UTF-8"
        raise error("encoding", message, asked_at, hint="save the file as UTF-8") from None


def read(path: Path, asked_at: Position | None = None) -> Item:
    text = read_text(path, asked_at)
    return parse(text, SourceText(str(path), path.parent, re.split(_LINE_END, text)))


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


# Quote text that YAML 1.2 would read as a number, such as "1e-4".
_Dumper.add_implicit_resolver(
    "!number", re.compile(f"(?:{_INT.pattern}|{_FLOAT.pattern})$"), list("-+.0123456789")
)


def dump(value: Any) -> str:
    return yaml.dump(
        value,
        Dumper=_Dumper,
        sort_keys=False,
        allow_unicode=True,
        default_flow_style=None,
        width=100,
    )
