"""`expr` and `map`: the layers that stand for several ops, and have no weights of their own."""

from dataclasses import replace
from typing import TYPE_CHECKING

from netc.diagnostics import error
from netc.ir import Value
from netc.ops.activations import Identity
from netc.ops.shaping import Fold, Unfold

from .document import Item
from .formulas import Formula
from .layer_syntax import LAYER_KEYS
from .report import check_keys, validate
from .uses import Callee, Results, Use

if TYPE_CHECKING:
    from .elaboration import Body


def _required(op: str, key: str, use: Use) -> Item:
    check_keys(use.options, f"`{op}`", [*SPECIAL_LAYERS[op].keys, *LAYER_KEYS])
    if (item := use.options.get(key)) is None:
        raise error("missing-key", f"`{op}` needs `{key}`", use.place.at)
    return item


def _expr(body: "Body", use: Use) -> Results:
    formula, scope = _required("expr", "formula", use), body.scope
    names = set()

    def read(name: str) -> Value:
        names.add(name)
        if name != "x":
            return scope.read(name, formula.at)
        own, *others = use.inputs()
        if others:
            message = "an `expr` has one input, `x`; its formula can name any other layer"
            raise error("bad-inputs", message, use.place.at)
        if scope.values.get("x", own) is not own:
            message = "`x` could be this layer's input, or the layer or input named `x`"
            hint = "add `from: x`, or use the other layer's name"
            raise formula.wrong(message, hint, "bad-expression")
        return own

    value = Formula(formula, scope, body.bindings, use.place, read).lower()
    if (given := use.common.get("from")) and "x" not in names:
        unread = [found.name for found in use.inputs() if found.name not in names]
        if unread:
            hint = "in the formula, `x` stands for what `from` names"
            raise given.wrong(f"the formula does not read `{unread[0]}`", hint, "bad-inputs")
    return {"": scope.apply(Identity(), [value], use.place)[0] if value.name else value}


def _map(body: "Body", use: Use) -> Results:
    """Its layers run in this scope, on each place along an axis as an example of its own."""
    layers, scope = _required("map", "layers", use), body.scope
    name, place = f"{use.place.layer}_input", replace(use.place, module="")
    scope.declare(name, place.at)
    with body.collecting():  # without its input, its layers' options are still checked
        fold = validate(Fold, use.options.updated({"layers": None}), "`map`")
        scope.values[name] = scope.apply(fold, use.inputs(), place, [name])[0]
    inner = replace(body, starts=use.starts, above=name)
    inner.run(layers)
    last, first = inner.last(), scope.read(name, place.at)
    if last.type.folded != first.type.folded:
        raise error("bad-axis", "the last layer of a `map` must follow from its input", place.at)
    return {"": scope.apply(Unfold(), [last, scope.producers[first].inputs[0]], place)[0]}


SPECIAL_LAYERS: dict[str, Callee] = {
    "expr": Callee(["formula"], _expr, "formula", unbound=["formula"], refuses=["tie", "init"]),
    "map": Callee(["axis", "layers"], _map, unbound=["layers"], refuses=["tie", "repeat", "each"]),
}
