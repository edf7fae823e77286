"""The type of a value in a network. Shapes never hold the batch axis."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from netc.diagnostics import nearest

from .dims import Dim, Free

if TYPE_CHECKING:
    from .op import Op

CHANNELS = "C"


class Invalid(Exception):
    """An op cannot take its inputs. The front end adds the place and the inputs' shapes."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self.code, self.message, self.hint = code, message, hint


def show(shape: tuple[Any, ...]) -> str:
    return f"[{', '.join(map(str, shape))}]"


def default_axes(shape: tuple[Dim, ...]) -> tuple[str, ...]:
    """[C] for a vector, [T, C] for a sequence, [C, H, W] for an image, [C, D, H, W] a volume."""
    if len(shape) == 2:
        only_last_free = isinstance(shape[1], Free) and not isinstance(shape[0], Free)
        return (CHANNELS, "T") if only_last_free else ("T", CHANNELS)
    if len(shape) > 4 or (len(shape) > 2 and isinstance(shape[0], Free)):
        rest = (CHANNELS, "L") if len(shape) == 3 else default_axes((1, *shape[2:]))
        return ("T" if "T" not in rest else f"T{len(shape)}", *rest)
    return (CHANNELS, *("D", "H", "W")[4 - len(shape) :]) if shape else ()


@dataclass(frozen=True)
class TensorType:
    shape: tuple[Dim, ...]
    axes: tuple[str, ...]  # a name for each; the one named C holds the channels or features
    dtype: str = "float32"
    towers: int = 1  # the channels are split evenly, in order, between this many towers
    probabilities: bool = False
    limits: tuple[float, float] | None = None  # what its numbers lie between, where that is known
    classes: int | None = None  # of ids: how many there are
    labels: tuple[str, ...] | None = None  # the names of those ids, or of the channels
    pending: "Op | None" = None  # of an input: the op that makes it into numbers to compute with
    folded: tuple[tuple[str, Dim], ...] = ()  # axes that `map` has moved into the batch
    batched: bool = True  # false for a constant
    levels: int | None = None  # of an image that is modelled as a class for each pixel and colour
    shifted: bool = False  # of a text: a row's last token has moved into its padding
    lengths_of: Free | None = None  # it holds each row's length along this ragged axis

    def __str__(self) -> str:
        return show(self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def ragged(self) -> dict[int, Free]:
        """The axes along which each row has its own length."""
        return {a: n for a, n in enumerate(self.shape) if isinstance(n, Free) and n.ragged}

    @property
    def is_text(self) -> bool:
        return self.classes is not None and bool(self.ragged)

    @property
    def stored_shape(self) -> tuple[Dim, ...]:
        """The sizes in the array's own order: pixels keep their channels last."""
        shape = self.shape
        return (*shape[:-3], *shape[-2:], shape[-3]) if self.dtype == "uint8" else shape

    @property
    def channel_axis(self) -> int:
        if CHANNELS not in self.axes:
            raise Invalid("bad-axis", "the input has no channel axis", "`reshape` gives it one")
        return self.axes.index(CHANNELS)

    @property
    def channels(self) -> int:
        return self.fixed(self.channel_axis)

    @property
    def size(self) -> int:
        """The number of entries, counting a free axis as one."""
        return math.prod(int(size) for size in self.shape if isinstance(size, int))

    def fixed(self, axis: int) -> int:
        size = self.shape[axis]
        if isinstance(size, Free):
            raise Invalid(
                "free-axis",
                f"this needs a fixed size on axis {self.axes[axis]}, which is free",
                f"give it a size, or remove it first with `reduce: {{axis: {self.axes[axis]}}}`",
            )
        return size

    def axis(self, name: str | int) -> int:
        if isinstance(name, int) and -self.rank <= name < self.rank:
            return int(name) % self.rank
        if name not in self.axes:
            message = f"the input has no axis {name}; its axes are {show(self.axes)}"
            raise Invalid("bad-axis", message, nearest(str(name), self.axes))
        return self.axes.index(str(name))

    def computed(self, **changes: Any) -> "TensorType":
        """The type of new numbers computed from these, which no longer mean what these did."""
        forgotten = dict.fromkeys(("labels", "classes", "pending", "levels", "limits"))
        plain = {"dtype": "float32", "probabilities": False, "shifted": False}
        return replace(self, **{**forgotten, **plain, **changes})

    @property
    def bounds(self) -> tuple[float, float]:
        return self.limits or ((0, 1) if self.probabilities else (-math.inf, math.inf))

    def within(self, low: float, high: float) -> "TensorType":
        """Numbers that cannot leave 0..1 count as probabilities: as logits they would be no use."""
        return replace(self, limits=(low, high), probabilities=low >= -1e-9 and high <= 1 + 1e-9)

    def resized(self, axis: int, size: Dim) -> "TensorType":
        shape = (*self.shape[:axis], size, *self.shape[axis + 1 :])
        if self.axes[axis] == CHANNELS:
            return self.computed(shape=shape, towers=1)
        return replace(self, shape=shape)

    def renamed(self, roots: Mapping[str, str]) -> "TensorType":
        """With its ragged axes following other inputs."""

        def new(size: Any) -> Any:
            known = isinstance(size, Free) and size.root in roots
            return replace(size, root=roots[size.root]) if known else size

        if not roots:
            return self
        return replace(
            self,
            shape=tuple(map(new, self.shape)),
            folded=tuple((name, new(size)) for name, size in self.folded),
            lengths_of=new(self.lengths_of),
        )

    def without(self, *axes: int) -> "TensorType":
        kept = [axis for axis in range(self.rank) if axis not in axes]
        names = tuple(self.axes[axis] for axis in kept)
        result = replace(self, shape=tuple(self.shape[axis] for axis in kept), axes=names)
        return result if CHANNELS in names else replace(result, towers=1, labels=None)


def lengths_type(size: Free) -> TensorType:
    return TensorType((), (), "int64", lengths_of=size)


def matched_roots(pairs: Iterable[tuple[TensorType, TensorType]]) -> dict[str, str]:
    """For (own, given) inputs of a module, which given ragged axis each of its own stands for."""
    return {
        size.root: given.ragged[axis].root
        for own, given in pairs
        for axis, size in own.ragged.items()
        if axis in given.ragged and given.ragged[axis].root != size.root
    }
