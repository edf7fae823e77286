"""From ONNX Runtime's profile of its own nodes to the time of each layer."""

import functools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..contract import SHAPE_NODE_PREFIX
from ..outline import with_bodies
from ..sessions import CPU
from ..skeletons import without_weights

_KERNEL = "_kernel_time"
_ADDED = re.compile(rf"^(fused |InsertedPrecisionFreeCast_)|(_token_\d+)*{_KERNEL}$")
_MOST_FUSED = 4  # nodes after a convolution
# The nodes of their bodies have events of their own.
_CONTAINERS = {"Loop", "If", "Scan", "SequenceMap", "BeamSearch", "GreedySearch", "Sampling"}


@dataclass(frozen=True)
class LayerTime:
    name: str  # or `(OpType)` for the nodes that the optimiser adds
    milliseconds: float  # in one run
    share: float


@dataclass(frozen=True)
class Node:
    """As the file has it."""

    layer: str
    op: str
    source: str  # its first input


def nodes_by_name(path: Path, from_spec: bool) -> dict[str, Node]:
    """By their own names and by their outputs'. In a file not from a spec, each is a layer."""
    import onnx

    nodes: dict[str, Node] = {}
    for graph in with_bodies(onnx.load_from_string(without_weights(path)).graph):
        for node in graph.node:
            layer = node.name or f"({node.op_type})"
            if from_spec:
                layer = layer.removeprefix(SHAPE_NODE_PREFIX).rsplit("/", 1)[0]
            found = Node(layer, node.op_type, next(iter(node.input), ""))
            nodes |= dict.fromkeys(filter(None, [*node.output, node.name]), found)
    return nodes


def _layer_of(name: str, op: str, nodes: Mapping[str, Node]) -> str:
    """The optimiser names a new node after a node or a tensor that it replaces, and adds words."""
    name = _ADDED.sub("", name)
    ends = [len(name), *reversed([mark.start() for mark in re.finditer("[_/ ]", name)])]
    known = next((name[:end] for end in ends if name[:end] in nodes), None)
    if known is None:
        return f"({op})"
    node = nodes[known]
    if op == "Conv" and name == f"{known}_nchwc":  # named after the last node fused into it
        for _ in range(_MOST_FUSED):
            node = node if node.op == op else nodes.get(node.source, node)
    return (node if node.op == op else nodes[known]).layer


def read_events(path: Path) -> Iterator[dict[str, Any]]:
    """One is on each line. A decoder's profile is too large to load whole."""
    with path.open(encoding="utf-8", errors="replace") as file:
        for line in file:
            if line.startswith("{"):
                yield json.loads(line.rstrip().removesuffix(","))


def layer_times(events: Iterable[Mapping[str, Any]], nodes: Mapping[str, Node]) -> list[LayerTime]:
    """The mean over the runs, without the first if there are more. In the order that they ran."""
    layer_of = functools.cache(lambda name, op: _layer_of(name, op, nodes))
    runs: list[dict[str, float]] = []
    run = defaultdict[str, float](float)
    for event in events:  # each comes as it ends
        if event["cat"] == "Session" and event["name"] == "model_run":
            runs.append(run)
            run = defaultdict(float)
        elif event["name"].endswith(_KERNEL) and event["args"]["op_name"] not in _CONTAINERS:
            run[layer_of(event["name"], event["args"]["op_name"])] += event["dur"] / 1000
    kept = runs[1:] or runs
    names = dict.fromkeys(name for found in kept for name in found)
    means = {name: sum(found[name] for found in kept) / len(kept) for name in names}
    total = sum(means.values()) or 1
    return [LayerTime(name, mean, mean / total) for name, mean in means.items()]


def gpu_megabytes(events: Iterable[Mapping[str, Any]]) -> float | None:
    """The most that the GPU's allocator held, if this release of ONNX Runtime records that."""
    kernels = (event["args"] for event in events if event["name"].endswith(_KERNEL))
    held = (int(k.get("mem_arena_held", 0)) for k in kernels if k["provider"] != CPU)
    return max(held, default=0) / 1e6 or None
