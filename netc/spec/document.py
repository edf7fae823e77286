"""YAML 1.2 as a tree in which every value knows its place."""

import functools
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import yaml

from netc.diagnostics import Diagnostic, Error, Position, SourceText, error

from . import limits
from .reads import about_to_read

VERSION = 1
_MOST_PROBLEMS, _LONGEST_HINT = 50, 200
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_INT = re.compile(r"[-+]?[0-9]{1,300}|0x[0-9a-fA-F]{1,200}|0o[0-7]{1,200}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_VERSION_LINE = re.compile(r"(?m)^(netc: +)([1-9][0-9]{0,8})\b")
_LINE_END = "[\n\x85\u2028\u2029]"  # as YAML sees it
_UNPRINTABLE = re.compile(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff\ufffe\uffff]")
# Where a comma or a bracket follows, it is a token of a vocabulary that starts a line.
_FALSE_INDENT = re.compile(r"(?m)^[ -]*+[\xa0\u2000-\u200b\u202f\u3000](?![^\n:]*[,\]])")
_PLAIN_SPACE = "a no-break space (U+00A0) follows the colon; type a plain space"
_SLIPS = {  # in the lines where the parser gave up
    r"^[ -]*\t": "indent with spaces: YAML does not allow tabs",
    r"^```": "remove the ``` lines, which are Markdown",
    ":\xa0": _PLAIN_SPACE,
    r"\{.*\w\[": "inside { }, put quotes around a value that holds [ ]",
}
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
        if not text.strip() or "\n" in text or _UNPRINTABLE.search(text):
            raise self.wrong(f"{what} must be the path of a file or a folder")
        return self.at.source.folder / os.path.expanduser(text)

    def wrong(self, message: str, hint: str | None = None, code: str = "bad-option") -> Error:
        if hint is None and isinstance(self.value, str):
            hint = spelling_hint(self.value)
        return error(code, message, self.at, hint=hint)

    def updated(self, changes: Mapping[str, "Item | None"]) -> "Item":
        """This mapping with some keys set, and those given as None removed."""
        merged = {**(self.value or {}), **changes}
        return self.holding({key: item for key, item in merged.items() if item is not None})

    def holding(self, value: Any) -> "Item":
        """Another value in its place."""
        return Item(value, self.at, self.key_at)

    def mapped(self, change: Callable[["Item"], "Item"]) -> "Item":
        """With each scalar in it changed."""
        if isinstance(self.value, dict):
            return self.holding({key: item.mapped(change) for key, item in self.value.items()})
        if isinstance(self.value, list):
            return self.holding([item.mapped(change) for item in self.value])
        return change(self)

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


@functools.lru_cache(4096)
def _scalar(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if _INT.fullmatch(text):
        return int(text, 0 if text[1:2] in ("x", "o") else 10)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else text


class _Reader:
    def __init__(self, text: str, source: SourceText, shift: int) -> None:
        self.text, self.source, self.shift = text, source, shift
        self.events = yaml.parse(text, _LOADER)
        self.anchors: dict[str, tuple[Item, int]] = {}  # each with the number of its values
        self.values = self.aliased = 0
        self.problems: list[Diagnostic] = []

    def note(self, problem: Diagnostic) -> None:
        self.problems.append(problem)
        if len(self.problems) == _MOST_PROBLEMS:
            self.finish()

    def finish(self) -> None:
        if self.problems:
            raise Error(*sorted(self.problems, key=Diagnostic.place))

    def position(self, start: Any, end: Any = None) -> Position:
        width = end.column - start.column if end and end.line == start.line else 1
        return Position(self.source, start.line + 1, start.column + 1 + self.shift, width)

    def count_layers(self) -> None:
        """Refuse too long a list of them now: building values takes five times as long."""
        depth, count, key, start = 0, 0, None, None
        for event in yaml.parse(self.text, _LOADER):
            if isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
                continue
            if depth == 1:
                is_layers = key == "layers" and isinstance(event, yaml.SequenceStartEvent)
                key, start = getattr(event, "value", None), event.start_mark if is_layers else None
            elif depth == 2 and start and (count := count + 1) > limits.LAYERS:
                raise limits.too_many_layers(self.position(start))
            depth += isinstance(event, yaml.CollectionStartEvent)
            if depth > limits.YAML_DEPTH:  # the parser slows with depth, and `item` refuses it
                return

    def document(self) -> Item:
        if self.text.count("-") + self.text.count(",") >= limits.LAYERS:
            self.count_layers()
        found = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                item = self.item(event, 0)
                if found is not None and item.value is not None:
                    raise error(
                        "yaml", "a spec is one YAML document, and this is a second", item.at
                    )
                found = found or item
        self.finish()
        return found or Item(None, Position(self.source, 1, 1))

    def item(self, event: Any, depth: int) -> Item:
        at, before = self.position(event.start_mark, event.end_mark), self.values
        self.values += 1
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event.anchor or "", at, depth)
        _check_depth(depth, at)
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
        if self.aliased > limits.ALIASED_VALUES:
            message = f"aliases can repeat at most {limits.ALIASED_VALUES:,} values"
            raise error("too-large", message, at)
        _check_depth(depth + _height(item), at)
        return item

    def mapping(self, children: list[Item]) -> dict[str, Item]:
        own: dict[str, Item] = {}
        merged: dict[str, Item] = {}
        for key, item in zip(children[::2], children[1::2], strict=True):
            name = key.text("a key") if key.written is None else key.written
            if name == "<<" and key.at.width == 2:  # in quotes it is a key like any other
                for other in item.several():
                    merged = other.mapping("what `<<` merges") | merged
            elif name in own and (first := own[name].key_at):
                label = f"first given at line {first.line}, column {first.column}"
                message = f"the key `{name}` is given twice"
                self.note(Diagnostic("duplicate-key", message, key.at, label))
            else:
                at = key.at if item.written == "" and item.value is None else item.at
                own[name] = Item(item.value, at, key.at, item.written)
        return merged | own

    def check_commas(self, children: list[Item], is_mapping: bool) -> None:
        """Inside brackets, a comma ends a value even between parentheses."""
        for index, item in enumerate(children):
            text, hint = item.written or "", None
            unclosed = _is_unclosed(text) and not text.endswith("(")  # that one is a token
            if unclosed and (rest := item.at.rest(_LONGEST_HINT)).startswith(text + ","):
                closed = (n for n in range(len(text), len(rest) + 1) if not _is_unclosed(rest[:n]))
                whole = rest[: next(closed, len(rest))]
                message = "inside { } and [ ], a comma ends the value"
                hint = spelling_hint(whole) or f'put it in quotes: "{whole}"'
            elif is_mapping and index % 2 == 0 and children[index + 1].written == "":
                message, hint = f"`{text}` is a key with no value", spelling_hint(text)
            if hint:
                self.note(Diagnostic("yaml", message, item.at, hint=hint))


def _check_depth(depth: int, at: Position) -> None:
    if depth > limits.YAML_DEPTH:
        raise error("too-large", f"values can nest at most {limits.YAML_DEPTH} deep", at)


def _height(item: Item) -> int:
    if not isinstance(item.value, dict | list):
        return 0
    items = item.value.values() if isinstance(item.value, dict) else item.value
    return 1 + max(map(_height, items), default=0)


def _is_unclosed(text: str) -> bool:
    return "(" in text and text.count("(") > text.count(")")


def _syntax_hint(failure: yaml.MarkedYAMLError, at: Position) -> str | None:
    around = "\n".join(line[:_LONGEST_HINT] for line in at.source.lines[: at.line][-2:])
    hints = [hint for slip, hint in _SLIPS.items() if re.search(slip, around, re.MULTILINE)]
    hints += filter(None, (spelling_hint(line.strip(" -")) for line in around.split("\n")))
    if (start := failure.context_mark) and start.line + 1 < at.line:
        hints.append(f"check the indentation and brackets of what starts at line {start.line + 1}")
    return hints[0] if hints else None


def parse(text: str, source: SourceText, shift: int = 0) -> Item:
    """`shift` is the number of columns before `text` on the line that messages show."""
    for pattern, message, hint in (
        (_UNPRINTABLE, "YAML does not allow", "remove it, and save the file as UTF-8"),
        (_FALSE_INDENT, "this looks like a space, and is", "indent with plain spaces"),
    ):
        if found := pattern.search(text):
            before = re.split(_LINE_END, text[: found.end()])
            at = Position(source, len(before), len(before[-1]) + shift)
            raise error("yaml", f"{message} the character U+{ord(found[0][-1]):04X}", at, hint=hint)
    reader = _Reader(text, source, shift)
    try:
        return reader.document()
    except yaml.MarkedYAMLError as failure:
        at = reader.position(failure.problem_mark)
        message = f"this is not valid YAML: {failure.problem}"
        raise error("yaml", message, at, hint=_syntax_hint(failure, at)) from None
    except UnicodeDecodeError:  # libyaml passes on the bytes that a tag's %-escapes give
        raise error("yaml", "a tag (`!...`) is not allowed", Position(source, 1, 1)) from None


def read_text(path: Path, asked_at: Position | None) -> str:
    about_to_read(path)
    try:
        with path.open("rb") as file:
            content = file.read(limits.FILE_BYTES + 1)
        if len(content) > limits.FILE_BYTES:
            raise error("too-large", f"{path} is over {limits.FILE_BYTES:,} bytes", asked_at)
        return content.decode("utf-8-sig").replace("\r\n", "\n").replace("\r", "\n")
    except OSError as failure:
        raise error("no-file", f"cannot read {path}: {failure.strerror}", asked_at) from None
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        message = f"{path}, line {line}: the text is not UTF-8"
        raise error("encoding", message, asked_at, hint="save the file as UTF-8") from None


def read(path: Path, asked_at: Position | None = None) -> Item:
    text = read_text(path, asked_at)
    if sum(map(text.count, "\n,:-?[{")) > limits.FILE_MARKS:  # far quicker than parsing it
        message = f"{path} has over {limits.FILE_MARKS:,} lines and values"
        raise error("too-large", message, asked_at, hint="keep data in a file of its own")
    source = SourceText(str(path), path.parent, re.split(_LINE_END, text))
    try:
        document = parse(text, source)
    except Error:  # a newer format may allow what this one does not
        if found := _VERSION_LINE.search(text):
            at = Position(source, text.count("\n", 0, found.start()) + 1, len(found[1]) + 1)
            check_version(Item(int(found[2]), at))
        raise
    check_version(document.get("netc"))
    return document


def check_version(version: Item | None) -> None:
    if version is None:
        return
    if type(version.value) in (int, float) and version.value > VERSION:
        message = f"this netc reads specs of version {VERSION}, not {version.value}"
        raise version.wrong(message, "upgrade netc", "newer-format")
    if version.value != VERSION:
        raise version.wrong(
            "`netc` is the version of the spec's format", f"write `netc: {VERSION}`"
        )


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def choose_scalar_style(self) -> str:
        """Quote what would be read back as other text, or taken for a slip."""
        text = cast(yaml.ScalarEvent, self.event).value
        is_plain = text.isprintable() and not _is_unclosed(text)
        return str(super().choose_scalar_style()) if is_plain else '"'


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
