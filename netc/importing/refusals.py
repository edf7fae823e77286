"""The error that lists every node for which there is no layer."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from netc.diagnostics import Error, error

from .source import Source


class Refusal(NamedTuple):
    op: str
    node: str
    why: str = ""  # if it is not the op itself


def refuse(source: Source, refusals: Sequence[Refusal]) -> Error:
    groups = defaultdict(list)
    for op, node, why in refusals:
        groups[op, why].append(repr(node))
    rows = [
        f"{repr(op)[1:-1]}{f' ({why})' * bool(why)}: {', '.join(nodes)}"
        for (op, why), nodes in groups.items()
    ]
    return error(
        "unsupported-op",
        f"netc has no layer for {len(refusals):,} node{'s' * (len(refusals) > 1)} of {source.path}",
        label="\n".join(rows),
        hint=source.hint if any(why for _, why in groups) else None,
    )
