"""The weights that `freeze`, `lr_scale` and `update` name, and whether a loss reaches them."""

from netc.diagnostics import nearest
from netc.ir import Graph
from netc.ir.network import Objective
from netc.ops.normalisation import BatchNorm
from netc.passes import inline, reached_weights, weights_of

from .document import Item
from .scope import Scope

_REACH = "a loss reaches the layers that its values are computed from, as far back as a `detach`"


def _weights_by_part(flat: Graph) -> dict[str, set[str]]:
    """For each layer or module, the learned weights that it holds. A tied one is its owner."""
    parts: dict[str, set[str]] = {}
    modules = {f"{node.module}.{name}": node.module for node in flat.nodes for name in node.weights}
    for name, weight in weights_of(flat).items():
        path = modules[name].split(".") if weight.learned else []
        for depth in range(1, len(path) + 1):
            parts.setdefault(".".join(path[:depth]), set()).add(weight.tied_to or name)
    return parts


class TrainedWeights:
    """Making one checks that a stage's `freeze` and `lr_scale` name layers with weights."""

    def __init__(self, stage: Item, flat: Graph) -> None:
        self.stage, self.parts = stage, _weights_by_part(flat)
        freeze = found.several() if (found := stage.get("freeze")) else []
        self.frozen = {name for item in freeze for name in self._named(item)}
        for key, inner in stage.section("lr_scale").items():
            self._named(Item(key, inner.key_at or inner.at))
        prefixes = tuple(f"{item.text('a layer')}." for item in freeze)
        learners = [node for node in flat.nodes if any(w.learned for w in node.weights.values())]
        self.live = [node for node in learners if not f"{node.module}.".startswith(prefixes)]
        if freeze and not self.live:
            raise freeze[0].wrong("this freezes every weight, so nothing would be trained")

    def _named(self, item: Item) -> set[str]:
        if (name := item.text("a layer")) not in self.parts:
            message = f"there is no layer or module `{name}` with weights"
            raise item.wrong(message, nearest(name, self.parts), "unknown-name")
        return self.parts[name]

    def check_batch(self, size: int) -> None:
        for node in self.live if size == 1 else ():
            x = node.inputs[0].type
            if isinstance(node.op, BatchNorm) and x.size == x.channels:
                message = f"`{node.layer}` cannot normalise a batch of one"
                raise self.stage.value["batch"].wrong(message)

    def check_reach(self, step: Item, objective: Objective, scope: Scope) -> None:
        extra = tuple(value for value in objective.from_batch if value not in scope.inputs)
        losses = tuple(objective.losses.values())
        whole = Graph("", (*scope.inputs, *extra), (*scope.nodes, *objective.graph.nodes), losses)
        reached = reached_weights(inline(whole.slice(losses))) - self.frozen
        for item in update.several() if (update := step.get("update")) else ():
            name, weights = item.text("a layer"), self._named(item)
            if weights <= self.frozen:
                message = f"this step cannot update `{name}`, which is frozen"
                raise item.wrong(message, code="no-gradient")
            if weights.isdisjoint(reached):
                message = f"the loss does not reach `{name}`, which this step updates"
                hint = "all that it reaches there is frozen" if weights & self.frozen else _REACH
                raise item.wrong(message, hint, "no-gradient")
        if self.parts and not reached and (loss := step.get("loss")):
            raise loss.wrong("this loss reaches no weight that is trained", _REACH, "no-gradient")
