"""A stage's `steps`: who learns from which loss."""

from dataclasses import replace

from netc.diagnostics import error

from . import limits
from .bindings import Bindings
from .document import Item
from .layer_syntax import check_name
from .report import check_keys

STEP_KEYS = ("name", "update", "loss", "repeat", "optimizer", "metrics")
_AS_WRITTEN = ("loss", "metrics", "steps")  # their expressions name layers as well as params


def bound(item: Item, bindings: Bindings) -> Item:
    """A stage or a step, with values in place of its params."""
    found = item.mapping("`train`").items()
    return item.updated({key: bindings.bind(v) for key, v in found if key not in _AS_WRITTEN})


def _check_step(step: Item) -> None:
    if not (update := step.get("update")) or not update.several():
        hint = "write `update: NAME` or a list, of layers or modules"
        raise error("missing-key", "this step updates nothing", step.at, hint=hint)
    if not (loss := step.get("loss")) or loss.value in ([], {}):
        raise error("missing-key", "a step needs a `loss`", step.at)
    if repeat := step.get("repeat"):
        whole = isinstance(repeat.value, int) and not isinstance(repeat.value, bool)
        if not whole or not 1 <= repeat.value <= limits.PARTS:
            raise repeat.wrong(f"`repeat` must be a whole number from 1 to {limits.PARTS}")


def step_items(stage: Item, bindings: Bindings) -> dict[str, Item]:
    """By name: each step's keys over the stage's. The stage's metrics go with the first."""
    steps = stage.value["steps"]
    if not steps.sequence("`steps`"):
        raise steps.wrong("`steps` lists one step or more")
    if loss := stage.get("loss"):
        raise loss.wrong("with `steps`, each step has its own `loss`", "write `loss: null` here")
    found: dict[str, Item] = {}
    for written in steps.value:
        check_keys(written, "a step", STEP_KEYS)
        step = bound(written, bindings)
        _check_step(step)
        if named := step.get("name"):
            check_name(named.text("a name"), named.at, "a step", attribute=False)
        named = named or step.value["update"].several()[0]
        if (name := named.text("a name").replace(".", "_")) in found:
            message = f"two steps are named `{name}`"
            raise named.wrong(message, "give one a `name`", "duplicate-name")
        lists = [step.get("metrics")] if found else [stage.get("metrics"), step.get("metrics")]
        metrics = Item([item for given in lists if given for item in given.several()], step.at)
        own = {"optimizer": None, "repeat": None, **step.value, "metrics": metrics}
        found[name] = replace(stage.updated(own), at=step.at)
    return found
