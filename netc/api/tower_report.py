"""What `netc check` says of a network whose towers train on devices of their own."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from netc.ir import Graph
from netc.ir.network import Network, Record, Stage, Step
from netc.passes import free_minimums, inline, reached_weights
from netc.passes.tower_costs import Crossing, activation_bytes, crossings, weight_bytes
from netc.passes.towers import Splitter


@dataclass(frozen=True)
class TowerMemory:
    """In bytes."""

    weights: int
    gradients: int
    optimizer: int
    activations: int
    total: int


@dataclass(frozen=True)
class TowerReport:
    """In float32."""

    batch: int
    free_axes: list[str]  # each counts as 1
    stage: int | None  # the one that needs most memory; None if nothing says how to train
    memory: list[TowerMemory]
    crossings: list[Crossing]  # for one batch; with `steps`, for one of each


def _copies_kept(optimizer: tuple[str, Record]) -> int:
    """How many tensors of a weight's size the optimiser keeps for it."""
    name, options = optimizer
    kept = {"SGD": 0, "RMSprop": 1, "Adam": 2, "AdamW": 2, "Adadelta": 2}[name]
    return kept + bool(options.get("momentum"))


def _memory(weights: int, gradients: int, optimizer: int, activations: int) -> TowerMemory:
    parts = (weights, gradients, optimizer, activations)
    return TowerMemory(*parts, sum(parts))


def _by_layer(found: Iterable[Crossing]) -> list[Crossing]:
    forward, backward = Counter[str](), Counter[str]()
    for crossing in found:
        forward[crossing.layer] += crossing.forward
        backward[crossing.layer] += crossing.backward
    totals = (Crossing(layer, forward[layer], backward[layer]) for layer in forward)
    return [total for total in totals if total.forward or total.backward]


class _Work:
    """One step of a stage, in one tower."""

    def __init__(self, network: Network, splitter: Splitter, stage: Stage, step: Step) -> None:
        objective, graph = step.objective, network.graph
        read = [v for node in graph.nodes for v in node.outputs if v in objective.graph.inputs]
        self.flat = inline(splitter.tower_graph(graph.slice(read)))
        losses = tuple(objective.losses.values())
        inputs = tuple(dict.fromkeys((*graph.inputs, *objective.from_batch)))
        whole = Graph("", inputs, (*graph.nodes, *objective.graph.nodes), losses)
        frozen = tuple(f"{path}." for path in stage.settings.get("freeze", ()))
        updated = tuple(f"{path}." for path in step.settings.get("update", ())) or ("",)
        self.trained = {
            name
            for name in reached_weights(inline(whole.slice(losses)))
            if name.startswith(updated) and not name.startswith(frozen)
        }
        in_loss = objective.graph.slice(losses).inputs
        ends = [index for index, value in enumerate(read) if value in in_loss]
        self.crossings = crossings(self.flat, stage.settings["batch"], self.trained, ends)
        self.copies = _copies_kept(step.settings.get("optimizer") or stage.settings["optimizer"])


def report_towers(network: Network) -> TowerReport | None:
    splitter = Splitter(network.graph)
    if splitter.count == 1:
        return None
    flat = inline(splitter.tower_graph(network.graph))
    sizes = [weight_bytes(flat, tower) for tower in range(splitter.count)]
    free = sorted(free_minimums(flat))
    if not network.stages:
        forward = inline(splitter.tower_graph(network.graph.slice(network.graph.outputs)))
        memory = [_memory(sum(own.values()), 0, 0, activation_bytes(forward, 1)) for own in sizes]
        return TowerReport(1, free, None, memory, _by_layer(crossings(forward, 1, (), ())))
    reports = []
    for number, stage in enumerate(network.stages, 1):
        batch, memory = stage.settings["batch"], []
        works = [_Work(network, splitter, stage, step) for step in stage.steps]
        activations = max(activation_bytes(work.flat, batch) for work in works)
        for own in sizes:
            gradients = [sum(own.get(name, 0) for name in work.trained) for work in works]
            state = sum(work.copies * size for work, size in zip(works, gradients, strict=True))
            memory.append(_memory(sum(own.values()), max(gradients), state, activations))
        sent = _by_layer(crossing for work in works for crossing in work.crossings)
        reports.append(TowerReport(batch, free, number, memory, sent))
    return max(reports, key=lambda report: max(tower.total for tower in report.memory))
