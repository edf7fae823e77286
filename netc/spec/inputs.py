"""The kinds of input, and the keys of each."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from netc.diagnostics import error, nearest
from netc.ir import CHANNELS, Count, Free, Invalid, Options, TensorType
from netc.ops.encoding import Features, OneHot, ScalePixels, Standardise
from netc.ops.shaping import named_axes

from .bindings import Bindings
from .document import Item
from .report import choose
from .train_schema import Positive

ASSUMED_SIZE = 2  # stands in for what `auto` would find, when there is no data
SPECIAL_TOKENS = ("<pad>", "<unk>", "<sos>", "<eos>")  # as in netc_runtime, which imports NumPy
_FEWEST_SUBWORDS = 300  # the special tokens, one for each byte, and some letters
_PERIODS = {"day": 1.0, "week": 7.0, "year": 365.25}  # in days
AxisName = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


def _repeated(names: tuple[str, ...]) -> list[str]:
    return [name for name, count in Counter(names).items() if count > 1]


class Input(Options):
    bind: str | tuple[str, ...] | None = None

    def tensor_type(self) -> TensorType:
        raise NotImplementedError

    def record(self) -> dict[str, Any]:
        """The arguments of its field in `netc_runtime.data`."""
        raise NotImplementedError


class ImageInput(Input):
    shape: tuple[Literal[1, 3, 4], Count, Count]
    resize: Count | None = None
    fit: Literal["crop", "stretch"] = "crop"
    interpolation: Literal["bilinear", "bicubic", "nearest"] = "bilinear"
    mean: float | tuple[float, ...] = 0.0
    std: Positive | tuple[Positive, ...] = 255.0
    levels: Literal[2, 4, 8, 16, 32, 64, 128, 256] | None = None
    dither: bool = False

    @field_validator("shape", mode="before")
    @classmethod
    def _channels_first(cls, shape: Any) -> Any:
        if isinstance(shape, tuple) and len(shape) == 3 and shape[0] not in (1, 3, 4):
            raise ValueError("[channels, height, width] with 1, 3 or 4 channels")
        return shape

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for name, value in (("mean", self.mean), ("std", self.std)):
            if isinstance(value, tuple) and len(value) != self.shape[0]:
                raise ValueError(
                    f"`{name}` needs one number, or one for each of {self.shape[0]} channels"
                )
        mean, std = (v if isinstance(v, tuple) else (v,) for v in (self.mean, self.std))
        if max(std) < 1 and max(mean) <= 1:
            raise ValueError("`mean` and `std` are in units of 0..255; multiply these by 255")
        if self.dither and self.levels != 2:
            raise ValueError("`dither` goes with `levels: 2`")
        if self.resize and self.resize < min(self.shape[1:]):
            raise ValueError(
                "`resize` is the short side before the crop, so at least that of `shape`"
            )
        return self

    def tensor_type(self) -> TensorType:
        mean, std = (v if isinstance(v, tuple) else (v,) for v in (self.mean, self.std))
        scale, axes = (
            ScalePixels(mean=mean, std=std, levels=self.levels or 256),
            (CHANNELS, "H", "W"),
        )
        return TensorType(self.shape, axes, "uint8", pending=scale, levels=self.levels)

    def record(self) -> dict[str, Any]:
        options = self.model_dump(include={"shape", "resize", "interpolation", "levels", "dither"})
        return {"kind": "image", **options, "fit_by": self.fit}


class _NamesInput(Input):
    classes: Count | Literal["auto"] | Annotated[tuple[str, ...], Field(min_length=1)] = "auto"
    unknown: bool = False  # whether names that training never saw are allowed

    @model_validator(mode="after")
    def _each_once(self) -> Self:
        if repeated := _repeated(self._labels() or ()):
            raise ValueError(f"the class `{repeated[0]}` is listed twice")
        return self

    def _labels(self) -> tuple[str, ...] | None:
        return self.classes if isinstance(self.classes, tuple) else None

    def _count(self) -> int | None:
        return self.classes if isinstance(self.classes, int) else len(self._labels() or ()) or None


class LabelsInput(_NamesInput):
    separator: Annotated[str, Field(min_length=1)] = ";"

    def tensor_type(self) -> TensorType:
        shape = (self._count() or ASSUMED_SIZE,)
        return TensorType(shape, (CHANNELS,), probabilities=True, labels=self._labels())

    def record(self) -> dict[str, Any]:
        options = self.model_dump(include={"separator", "unknown"})
        return {"kind": "labels", "count": self._count(), "labels": self._labels(), **options}


class ClassInput(_NamesInput):
    shape: tuple[Count, Count] | None = None  # of a mask

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.shape and not 0 < (self._count() or 0) <= 256:
            raise ValueError("a mask needs `classes`: their names, or a number up to 256")
        if self.shape and self.unknown:
            raise ValueError("a mask holds numbers, so `unknown` does not go with `shape`")
        return self

    def _labels(self) -> tuple[str, ...] | None:
        listed, unknown = super()._labels(), SPECIAL_TOKENS[1]
        if listed and self.unknown:
            return (unknown, *(name for name in listed if name != unknown))
        return listed

    def tensor_type(self) -> TensorType:
        return TensorType(
            self.shape or (),
            ("H", "W") if self.shape else (),
            "int64",
            classes=self._count() or ASSUMED_SIZE,
            labels=self._labels(),
            pending=OneHot(),
        )

    def record(self) -> dict[str, Any]:
        kind = {"kind": "mask", "shape": self.shape} if self.shape else {"kind": "class"}
        names = {"count": self._count(), "labels": self._labels()}
        return {**kind, **names, **({"unknown": True} if self.unknown else {})}


class TensorInput(Input):
    shape: (
        Annotated[tuple[Count | AxisName, ...], Field(min_length=1, max_length=6)] | Literal["auto"]
    ) = "auto"
    axes: tuple[AxisName, ...] | None = None
    scale: Literal["standard"] | None = None
    ragged: bool = False  # each row has its own size on the first axis
    missing: bool = False  # whether a number may be missing; it implies `scale: standard`

    def tensor_type(self) -> TensorType:
        written = (ASSUMED_SIZE,) if self.shape == "auto" else self.shape
        shape = tuple(Free(size) if isinstance(size, str) else size for size in written)
        axes = named_axes(shape, self.axes)
        if self.axes is None:  # a free axis goes by its own name
            own = [
                n if isinstance(n, str) and a != CHANNELS else a
                for n, a in zip(written, axes, strict=True)
            ]
            axes = tuple(own) if len(set(own)) == len(own) else axes
        if "N" in written:
            raise Invalid(
                "bad-axis", "`N` is the batch axis, which is never written", "leave it out"
            )
        if self.ragged:
            if not isinstance(shape[0], Free) or any(isinstance(n, Free) for n in shape[1:]):
                message = "`ragged` needs a shape whose first axis alone is free, as in [T, 8]"
                raise Invalid("free-axis", message)
            shape = (replace(shape[0], ragged=True), *shape[1:])
        result = TensorType(shape, axes)
        if self.missing:
            if axes != (CHANNELS,) or isinstance(shape[0], Free):
                raise Invalid("bad-rank", "`missing` is for a vector of a fixed size, as in [8]")
            return replace(result, pending=Features())
        if self.scale:
            result.fixed(result.channel_axis)
        return replace(result, pending=Standardise()) if self.scale else result

    def record(self) -> dict[str, Any]:
        axis = self.tensor_type().channel_axis if self.scale or self.missing else None
        shape = None if self.shape == "auto" else self.shape
        kind = "frames" if self.ragged else "tensor"
        return {"kind": kind, "shape": shape, "standardise": axis, "missing": self.missing}


class DateInput(Input):
    format: str | None = None  # as `strptime` takes it; by default ISO 8601
    cycles: tuple[Literal["day", "week", "year"], ...] = ("week", "year")
    missing: bool = False

    @field_validator("format")
    @classmethod
    def _readable(cls, format: str | None) -> str | None:
        sample = datetime(2024, 12, 31, tzinfo=UTC)
        try:
            if format is None or (
                "%" in format and datetime.strptime(f"{sample:{format}}", format)
            ):
                return format
        except (ValueError, re.error):
            pass
        raise ValueError('a format that Python\'s `strptime` reads, such as "%d/%m/%Y"')

    def tensor_type(self) -> TensorType:
        periods = tuple(days for name, days in _PERIODS.items() if name in self.cycles)
        return TensorType((1,), (CHANNELS,), pending=Features(periods=periods))

    def record(self) -> dict[str, Any]:
        return {"kind": "date", "format": self.format, "missing": self.missing}


class TextInput(Input):
    vocab: Annotated[int, Field(ge=5, le=2**31 - 1)] | Literal["auto"]
    tokens: Literal["word", "space", "char", "subword"] = "word"
    lower: bool | None = None  # by default true, but tags keep their case
    vocabulary: tuple[str, ...] | None = None
    segmenter: str | None = None  # of subwords; with `vocabulary`, it comes from trained weights
    min_count: Count | None = None
    truncate: Count | None = None
    window: Annotated[int, Field(ge=2, le=2**31 - 1)] | None = None
    aligned: str | None = None  # the input that it has a token for each place of

    @field_validator("vocabulary")
    @classmethod
    def _special_tokens_first(cls, tokens: tuple[str, ...] | None) -> tuple[str, ...] | None:
        if tokens is None:
            return None
        if repeated := _repeated(tokens):
            raise ValueError(f"each token once, and `{repeated[0]}` is there twice")
        return (*SPECIAL_TOKENS, *(token for token in tokens if token not in SPECIAL_TOKENS))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.vocab != "auto" and (count := len(self.vocabulary or ())) > self.vocab:
            raise ValueError(f"`vocab` must be at least {count}, with the special tokens")
        if self.tokens == "subword":
            if self.vocab == "auto" or self.vocab < _FEWEST_SUBWORDS:
                raise ValueError(f"subwords need a `vocab` of {_FEWEST_SUBWORDS} or more")
            if self.min_count or bool(self.vocabulary) != bool(self.segmenter):
                raise ValueError("subwords are always fitted, without `vocabulary` or `min_count`")
        return self

    def _size(self) -> int | None:
        return (len(self.vocabulary or ()) or None) if self.vocab == "auto" else self.vocab

    def tensor_type(self) -> TensorType:
        classes = self._size() or len(SPECIAL_TOKENS) + ASSUMED_SIZE
        shape = (Free("T", ragged=True),)
        return TensorType(shape, ("T",), "int64", classes=classes, labels=self.vocabulary)

    def record(self) -> dict[str, Any]:
        options = self.model_dump(exclude={"bind", "vocab"})
        if self.lower is None:
            listed = "".join(self.vocabulary or ())
            options["lower"] = not self.aligned or (bool(listed) and listed == listed.lower())
        return {"kind": "text", "size": self._size(), **options}


class NoiseInput(Input):
    shape: Annotated[tuple[Count, ...], Field(min_length=1, max_length=4)]
    distribution: Literal["normal", "uniform"] = "normal"

    def tensor_type(self) -> TensorType:
        return TensorType(self.shape, named_axes(self.shape, None))

    def record(self) -> dict[str, Any]:
        return {"kind": "noise", "shape": self.shape, "distribution": self.distribution}


KINDS: dict[str, type[Input]] = {
    "tensor": TensorInput,
    "image": ImageInput,
    "class": ClassInput,
    "labels": LabelsInput,
    "date": DateInput,
    "text": TextInput,
    "noise": NoiseInput,
}


@dataclass(frozen=True)
class Declared:
    item: Item  # with params bound and `like` resolved
    type: TensorType
    record: dict[str, Any]


def open_key(record: Mapping[str, Any]) -> str | None:
    """The key of an input whose value the data must give."""
    if record.get("count", 0) is None:
        return "classes"
    if record.get("size", 0) is None:
        return "vocab"
    return "shape" if record.get("shape", ()) is None else None


def declare(name: str, item: Item, params: Bindings, others: Mapping[str, Declared]) -> Declared:
    """`others` are the inputs that `like` can name."""
    what = f"the input `{name}`"
    verbatim = (
        "bind",
        "vocabulary",
        "segmenter",
        *(["classes"] if _is_list(item.get("classes")) else []),
    )
    given = item.mapping(what).items()
    item = item.updated({key: params.bind(inner) for key, inner in given if key not in verbatim})
    if like := item.get("like"):
        if (wanted := like.text("`like`")) not in others:
            hint = nearest(wanted, others) if others else "it names a module's input: MODULE.INPUT"
            raise like.wrong(f"`like` finds no input `{wanted}`", hint, "unknown-name")
        model = others[wanted].item.updated({"scale": None})  # the module scales for itself
        item = item.holding(model.updated({**item.value, "like": None}).value)
    kind, options = choose(item, what, KINDS)
    try:
        found = options.tensor_type()
    except Invalid as failure:
        raise error(failure.code, failure.message, item.at, hint=failure.hint) from None
    if kind == "text":  # each text has a length of its own
        found = replace(found, shape=(Free(f"{name}_tokens", ragged=True),))
    return Declared(item, found, {"name": name, **options.record(), "bind": options.bind})


def _is_list(item: Item | None) -> bool:
    return item is not None and isinstance(item.value, list)
