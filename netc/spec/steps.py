"""A stage's `steps`: who learns from which loss, and that each loss reaches its learners."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from netc.diagnostics import error, nearest
from netc.ir import Graph
from netc.ir.network import Objective
from netc.passes import inline, reached_weights, weights_of

from .document import Item
from .layer_syntax import check_name
from .report import check_keys
from .scope import Scope

_KEYS = ("name", "update", "loss", "repeat", "optimizer", "metrics")
_MOST_REPEATS = 1000


def step_items(stage: Item) -> dict[str, Item]:
    """By name: each step's keys over the stage's. The stage's metrics go with the first."""
    steps = stage.value["steps"]
    if not steps.sequence("`steps`"):
        raise steps.wrong("`steps` lists one step or more")
    if loss := stage.get("loss"):
        raise loss.wrong("with `steps`, each step has its own `loss`", "write `loss: null` here")
    found: dict[str, Item] = {}
    for step in steps.value:
        check_keys(step, "a step", _KEYS)
        for key in ("update", "loss"):
            if not step.get(key) or step.value[key].value == []:
                message = (
                    "this step updates nothing" if key == "update" else "a step needs a `loss`"
                )
                hint = "write `update: NAME` or a list, of layers or modules" * (key == "update")
                raise error("missing-key", message, step.at, hint=hint or None)
        named = step.get("name") or step.value["update"].several()[0]
        name = named.text("a name").replace(".", "_").lstrip("$")
        if step.get("name"):
            check_name(name, named.at, "a step", attribute=False)
        if name in found:
            raise named.wrong(
                f"two steps are named `{name}`", "give one a `name`", "duplicate-name"
            )
        shared = stage.updated({"metrics": None} if found else {})
        found[name] = replace(shared.updated({"optimizer": None, **step.value}), at=step.at)
    return found


def read_repeat(step: Item) -> int:
    repeat = step.get("repeat")
    if repeat and (type(repeat.value) is not int or not 1 <= repeat.value <= _MOST_REPEATS):
        raise repeat.wrong(f"`repeat` must be a whole number from 1 to {_MOST_REPEATS}")
    return int(repeat.value) if repeat else 1


def weights_by_part(flat: Graph) -> dict[str, set[str]]:
    """For each layer or module, the learned weights that it holds. A tied one is its owner."""
    parts: dict[str, set[str]] = {}
    modules = {f"{node.module}.{name}": node.module for node in flat.nodes for name in node.weights}
    for name, weight in weights_of(flat).items():
        path = modules[name].split(".") if weight.learned else []
        for depth in range(1, len(path) + 1):
            parts.setdefault(".".join(path[:depth]), set()).add(weight.tied_to or name)
    return parts


def named_weights(item: Item, parts: Mapping[str, set[str]]) -> set[str]:
    if (name := item.text("a layer")) not in parts:
        message = f"there is no layer or module `{name}` with weights"
        raise item.wrong(message, nearest(name, parts), "unknown-name")
    return parts[name]


def check_reach(
    step: Item,
    objective: Objective,
    scope: Scope,
    parts: Mapping[str, set[str]],
    frozen: Collection[str],
) -> None:
    extra = tuple(value for value in objective.from_batch if value not in scope.inputs)
    losses = tuple(objective.losses.values())
    whole = Graph("", (*scope.inputs, *extra), (*scope.nodes, *objective.graph.nodes), losses)
    reached = reached_weights(inline(whole.slice(losses))).difference(frozen)
    hint = "a loss reaches the layers that its values are computed from, as far back as a `detach`"
    for item in update.several() if (update := step.get("update")) else ():
        name, weights = item.text("a layer"), named_weights(item, parts)
        if weights.issubset(frozen):
            raise item.wrong(
                f"this step cannot update `{name}`, which is frozen", code="no-gradient"
            )
        if weights.isdisjoint(reached):
            message = f"the loss does not reach `{name}`, which this step updates"
            raise item.wrong(message, hint, "no-gradient")
    if parts and not reached and (loss := step.get("loss")):
        raise loss.wrong("this loss reaches no weight that is trained", hint, "no-gradient")
