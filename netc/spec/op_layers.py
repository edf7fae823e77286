"""Layers that are ops, and the activation and dropout that any layer can add."""

import functools
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING

from netc.diagnostics import Diagnostic, error, nearest
from netc.ir import REGISTRY, ZEROS, Op, Value, show
from netc.ops import find
from netc.ops._towers import Towered
from netc.ops.dense import Dense
from netc.ops.normalisation import Dropout

from .document import Item
from .layer_syntax import LAYER_KEYS, MAIN, Layer, read_layer
from .report import SYNONYMS, Poisoned, validate
from .scope import Scope
from .uses import Callee, Results, Use

if TYPE_CHECKING:
    from .elaboration import Body


def find_op(layer: Layer, others: Iterable[str] = ()) -> type[Op]:
    """`others` are the further names that would have been right here."""
    kind = find(layer.op)
    if kind is None:
        layers = [name for name, op in REGISTRY.items() if not op.training_only]
        hint = nearest(layer.op, [*layers, *others], SYNONYMS)
        message = f"there is no op, block or module `{layer.op}`"
        raise error("unknown-op", message, layer.at, hint=hint)
    if kind.training_only:
        message = f"`{layer.op}` is a loss or a metric: it goes under `train`"
        raise error("unknown-op", message, layer.at)
    return kind


@functools.cache
def op_callee(kind: type[Op]) -> Callee:
    refuses = () if kind.initialisable else ("init",)
    keys = [*kind.model_fields, *kind.references]
    return Callee(keys, functools.partial(_use, kind), kind.main, refuses=refuses)


def _referenced(kind: type[Op], options: Item, scope: Scope) -> list[Value]:
    """The further inputs that keys such as `memory` name. A layer's `state` is its ports."""
    values = []
    for key in kind.references:
        for item in given.several() if (given := options.get(key)) else ():
            value, ports = scope.read_item(item), getattr(kind, "states", ())
            states = [found for p in ports if (found := scope.values.get(f"{value.name}.{p}"))]
            values += states or [value]
    return values


def _inputs(kind: type[Op], use: Use, scope: Scope) -> list[Value]:
    inputs, referenced = use.inputs(), _referenced(kind, use.options, scope)
    if not kind.references:
        return inputs
    key, count, (fewest, most) = kind.references[0], len(inputs) + len(referenced), kind.arity
    if count < fewest:
        raise error("missing-key", f"`{kind.op}` needs `{key}`", use.place.at)
    if count > (most or count) or (referenced and inputs[1:]):
        room = (most or count) - 1
        message = f"`{kind.op}` takes one input, and {room} value{'s' * (room > 1)} as `{key}`"
        raise error("bad-inputs", message, use.place.at)
    return [*inputs, *referenced]


def _use(kind: type[Op], body: "Body", use: Use) -> Results:
    options, tie, scope = use.options, use.common.get("tie"), body.scope
    inputs = None
    with body.collecting():  # without its inputs, its options are still checked
        inputs = _inputs(kind, use, scope)
    options = options.updated(dict.fromkeys(kind.references))
    if "layer_dropout" in kind.model_fields and not options.get("layer_dropout"):
        rate = use.common.get("dropout")  # if it is no rate, that has been reported
        if rate and isinstance(rate.value, float) and 0 < rate.value < 1:
            options = options.updated({"layer_dropout": rate})
    if issubclass(kind, Towered) and not options.get("towers"):
        options = options.updated({"towers": Item(body.context.towers, use.place.at)})
    op = validate(kind, options, f"`{kind.op}`", [*kind.references, *LAYER_KEYS])
    if inputs is None:
        raise Poisoned
    if tie:
        return _tied(op, inputs, tie, scope, use)
    outputs = scope.apply(op, inputs, use.place, starts=use.starts)
    weights = scope.nodes[-1].weights.items()
    if any(name.endswith("weight") and weight.start == ZEROS for name, weight in weights):
        message = f"all weights of `{use.place.layer}` start at 0"
        hint = "units that start alike get the same gradients, and a hidden layer never learns"
        warning = Diagnostic("zero-weights", message, use.place.at, hint=hint, severity="warning")
        body.context.report.add(warning, body.where)
    return dict(zip(op.ports() or [""], outputs, strict=True))


def _tied(op: Op, inputs: list[Value], tie: Item, scope: Scope, use: Use) -> Results:
    """Add a node whose weight is another name for that of an earlier layer."""
    text, owners = tie.text("`tie`"), scope.weight_owners()
    path = text.removesuffix(".T")
    if path not in owners:
        scope.type_of(path.partition(".")[0])  # if that layer has failed, its own error is enough
        message = f"there is no layer `{path}` with a weight above this one"
        raise tie.wrong(message, nearest(path, owners), "unknown-name")
    owner = owners[path]
    if isinstance(op, Dense):  # it stores the weight as the owner does, and reads it either way
        stored_flipped = isinstance(owner.op, Dense) and owner.op.transpose
        op = op.model_copy(update={"transpose": (text != path or op.transpose) != stored_flipped})
    elif text != path:
        hint = f"write `tie: {path}`; a `deconv` with a `conv`'s weight is already its transpose"
        raise tie.wrong("only a `dense` layer can take a weight's transpose", hint, "bad-tie")
    outputs = scope.apply(op, inputs, use.place, starts=use.starts)
    node = scope.nodes[-1]
    own, other = node.weights.get("weight"), owner.weights["weight"]
    if own is None:
        raise tie.wrong(f"`{node.layer}` has no single weight to tie", code="bad-tie")
    if own.shape != other.shape:
        label = f"{node.layer} has {show(own.shape)}, {path} has {show(other.shape)}"
        flipped = f"{path}.T" if text == path else path
        advice = f"write `tie: {flipped}`" if own.shape[::-1] == other.shape else None
        raise error("bad-tie", "tied weights need one shape", tie.at, label, advice)
    tied = replace(other, tied_to=other.tied_to or f"{path}.weight")
    scope.rewrite(len(scope.nodes) - 1, weights={**node.weights, "weight": tied})
    return dict(zip(op.ports() or [""], outputs, strict=True))


def is_activation(kind: type[Op]) -> bool:
    """Whether it can be a layer's `act`."""
    return kind.weights is Op.weights and kind.ports is Op.ports and kind.arity == (1, 1)


def added_ops(common: Item) -> list[Op]:
    """What `act` and `dropout` add to a layer."""
    ops: list[Op] = []
    if (act := common.get("act")) and act.value not in ("none", "linear", False):
        layer = read_layer(act)
        kind, options = find_op(layer), layer.options
        if main := options.get(MAIN):
            if kind.main is None:
                raise main.wrong(f"`{layer.op}` has no main option")
            options = options.updated({MAIN: None, kind.main: main})
        if not is_activation(kind):
            raise act.wrong(f"`{layer.op}` is not an activation; make it a layer of its own")
        ops.append(validate(kind, options, f"`{layer.op}`"))
    if (rate := common.get("dropout")) and rate.value != 0:
        ops.append(validate(Dropout, Item({"rate": rate}, rate.at), "`dropout`"))
    return ops
