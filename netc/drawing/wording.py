"""The few words that say what a layer does."""

from collections.abc import Iterable, Iterator, Sequence

from netc.ir import CHANNELS, Call, Node, TensorType
from netc.ops.arithmetic import Constant
from netc.ops.shaping import Fold, Unfold

TIMES = "\N{MULTIPLICATION SIGN}"

# The options that a result's shape does not tell. The first go straight after the op's name.
_BARE = ("how", "score", "rate", "slope", "scale", "pieces")
_NAMED = ("stride", "dilation", "groups", "heads", "layers", "mask", "axis")
_FLAGS = ("bidirectional", "causal", "residual")
_MOST_PHRASES = 8


def _sizes(value: object) -> str:
    return TIMES.join(map(str, value)) if isinstance(value, tuple) else str(value)


def shape_text(found: TensorType, towers: int = 1) -> str:
    """The shape that each of this many towers holds."""
    sizes = [
        size // towers if axis == CHANNELS and isinstance(size, int) else size
        for axis, size in zip(found.axes, found.shape, strict=True)
    ]
    texts = [f"({size})" if {"+", "-"} & set(str(size)) else str(size) for size in sizes]
    return TIMES.join(texts) or "scalar"


def parameters_text(count: int) -> str:
    return f"{count:,} param{'s' * (count != 1)}" if count else ""


def kernel_of(node: Node) -> tuple[int, ...]:
    kernel = getattr(node.op, "kernel", None)
    if isinstance(kernel, int):
        return (int(kernel),) * max(node.inputs[0].type.rank - 1, 1)
    return tuple(map(int, kernel)) if isinstance(kernel, tuple) else ()


def _phrases(node: Node) -> Iterator[str]:
    op = node.op
    if isinstance(op, Call):
        yield op.graph.name
    elif isinstance(op, Fold):
        yield f"map over {op.axis}"
    elif isinstance(op, Unfold):
        yield "end of map"
    elif not isinstance(op, Constant):
        options = dict(op)
        kernel = kernel_of(node)
        bare = [kernel if len(kernel) > 1 else None, *map(options.get, _BARE)]
        yield " ".join([op.op, *map(_sizes, filter(None, bare))])
        if len(kernel) == 1:
            yield f"kernel {kernel[0]}"
        changed = op.model_dump(exclude_defaults=True, include={*_NAMED, *_FLAGS})
        yield from (f"{key} {_sizes(changed[key])}" for key in _NAMED if key in changed)
        yield from (key for key in _FLAGS if changed.get(key))


def _shortened(phrases: Iterable[str]) -> list[str]:
    found = list(dict.fromkeys(phrases))
    return found if len(found) <= _MOST_PHRASES else [*found[: _MOST_PHRASES - 1], "..."]


def describe(copies: Sequence[Sequence[Node]]) -> list[str]:
    """Of a repeated layer, it gives only what all the copies have in common."""
    first, *others = ([p for node in copy for p in _phrases(node)] for copy in copies)
    if not others:
        return _shortened(first)
    common = [phrase for phrase in first[1:] if all(phrase in other for other in others)]
    same = all(other[0] == first[0] for other in others)
    return _shortened(
        [f"{len(copies)} {TIMES} {first[0] if same else first[0].split()[0]}", *common]
    )
