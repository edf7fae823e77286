"""Collecting all independent errors in one pass, and turning pydantic's into ours."""

import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from netc.diagnostics import Diagnostic, Error, Position, nearest
from netc.ir import Options
from netc.ir.dims import TracedFloat, TracedInt

from .document import Item, spelling_hint

SYNONYMS = {  # what other libraries call things
    **dict.fromkeys(["conv1d", "conv2d", "conv3d", "convolution"], "conv"),
    **dict.fromkeys(["convtranspose2d", "conv2dtranspose"], "deconv"),
    **dict.fromkeys(["linear", "fc"], "dense"),
    **dict.fromkeys(["out_channels", "channels"], "filters"),
    "activation": "act",
    "batch_size": "batch",
    "kernel_size": "kernel",
    "learning_rate": "lr",
    "out_features": "units",
    "padding": "pad",
    "pool_size": "kernel",
    "swish": "silu",
}
_MOST_ERRORS = 50
_MOST_FAILURES = 300  # counting each use of a faulty block
FATAL = ("too-large", "circular")  # the codes that end the pass


class Poisoned(Exception):
    """Something that this depends on has failed, and has been reported."""


class _Abandoned(Exception):
    """Going on would take too long, or for ever."""


class Report:
    def __init__(self) -> None:
        self._found: dict[tuple[Position | None, str, str], Diagnostic] = {}
        self.errors = 0

    def add(self, diagnostic: Diagnostic, context: str = "") -> None:
        key = diagnostic.position, diagnostic.code, diagnostic.message  # once, however often used
        self.errors += diagnostic.severity == "error"
        self._found.setdefault(key, replace(diagnostic, context=diagnostic.context or context))

    @contextmanager
    def collecting(self, context: str = "") -> Iterator[None]:
        """Record a failure in the block, and go on after it."""
        try:
            yield
        except Poisoned:
            pass
        except Error as failure:
            for diagnostic in failure.diagnostics:
                self.add(diagnostic, context)
            if failure.diagnostics[0].code in FATAL or self.errors > _MOST_FAILURES:
                raise _Abandoned from None

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """Around all the work, which ends here if it cannot go on."""
        try:
            with self.collecting():
                yield
        except _Abandoned:
            pass
        except RecursionError:
            self.add(Diagnostic("too-large", "the spec's values and blocks are nested too deeply"))

    def found(self) -> tuple[Diagnostic, ...]:
        """The first errors, or else the warnings, in the order of their files and lines."""
        ordered = sorted(self._found.values(), key=Diagnostic.place)
        errors = [found for found in ordered if found.severity == "error"]
        return tuple(errors[:_MOST_ERRORS] or ordered)


def _unknown_keys(items: dict[str, Item], what: str, known: Collection[str]) -> list[Diagnostic]:
    return [
        Diagnostic(
            "unknown-key",
            f"{what} has no key `{key}`",
            items[key].key_at or items[key].at,
            hint=spelling_hint(key) or nearest(key, known, SYNONYMS),
        )
        for key in [key for key in items if key not in known][:_MOST_ERRORS]
    ]


def check_keys(item: Item, what: str, known: Collection[str]) -> None:
    if strays := _unknown_keys(item.mapping(what), what, known):
        raise Error(*strays)


def _is_traced(value: Any) -> bool:
    if isinstance(value, tuple):
        return any(map(_is_traced, value))
    return isinstance(value, TracedInt | TracedFloat)


def validate[Model: Options](
    model: type[Model], item: Item, what: str, also: Iterable[str] = ()
) -> Model:
    """The mapping as a model. Null counts as not given. `also` are keys that the caller took."""
    items = {key: inner for key, inner in item.mapping(what).items() if inner.value is not None}
    values = {key: inner.plain() for key, inner in items.items()}
    try:
        result = model.model_validate(values)
    except ValidationError as failure:
        known = [*model.model_fields, *also]
        raise Error(*_explain(failure, item, items, what, known)) from None
    kept = {key: value for key, value in values.items() if _is_traced(value)}
    return result.model_copy(update=kept) if kept else result


def _explain(
    failure: ValidationError, whole: Item, items: dict[str, Item], what: str, known: list[str]
) -> Iterator[Diagnostic]:
    by_key: dict[str, list[Any]] = {}
    for problem in failure.errors():
        by_key.setdefault(str(problem["loc"][0]) if problem["loc"] else "", []).append(problem)
    strays = _unknown_keys(items, what, known)
    yield from strays
    for key, problems in by_key.items():
        if not key:
            message = f"{what}: {problems[0]['msg'].removeprefix('Value error, ')}"
            yield Diagnostic("bad-option", message, whole.key_at or whole.at)
        elif key not in items:
            if not any(f"mean `{key}`" in (stray.hint or "") for stray in strays):
                yield Diagnostic("missing-key", f"{what} needs `{key}`", whole.key_at or whole.at)
        elif key in known:
            yield _bad_value(key, items[key], problems, what)


def _bad_value(key: str, item: Item, problems: list[Any], what: str) -> Diagnostic:
    # Of the forms that an option may take, speak of those that the value came closest to.
    def closeness(problem: Any) -> tuple[int, bool]:
        depth = sum(isinstance(part, int) for part in problem["loc"])
        return depth, not problem["type"].endswith(("_type", "literal_error"))

    best = max(map(closeness, problems))
    wanted = dict.fromkeys(
        problem["msg"]
        .removeprefix("Input should be ")
        .removeprefix("Value error, ")
        .replace("a valid tuple", "a list")
        .replace("Tuple", "a list that")
        .replace("a valid integer", "a whole number")
        .replace("a valid boolean", "true or false")
        .replace("a valid dictionary", "a mapping")
        .replace("a valid string", "text")
        .replace("a valid ", "a ")
        for problem in problems
        if closeness(problem) == best
    )
    found = json.dumps(item.plain(), ensure_ascii=False)[:60]
    return Diagnostic(
        "bad-option",
        f"{what} cannot take this `{key}`",
        item.at,
        f"expected {' or '.join(wanted)}, found {found}",
        spelling_hint(item.value) if isinstance(item.value, str) else None,
    )


def choose[Model: Options](
    item: Item, what: str, kinds: dict[str, type[Model]]
) -> tuple[str, Model]:
    """Validate `name` or `{type: name, ...}` against the model of that name."""
    is_mapping = isinstance(item.value, dict)
    tag = item.get("type") if is_mapping else item
    if tag is None:
        hint = nearest("", kinds)
        raise Error(Diagnostic("missing-key", f"{what} needs `type`", item.at, hint=hint))
    name = tag.text(what)
    if name not in kinds:
        raise tag.wrong(f"{what} cannot be `{name}`", nearest(name, kinds))
    options = item.updated({"type": None}) if is_mapping else item.holding({})
    return name, validate(kinds[name], options, f"`{name}`")
