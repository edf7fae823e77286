"""What each output predicts, and so how it is read."""

from dataclasses import dataclass, field

from netc.diagnostics import Position, error, nearest
from netc.ir import CHANNELS, Op, Value
from netc.ops._ragged import FillPadding
from netc.ops.activations import Identity, LogSoftmax, Sigmoid, Softmax
from netc.ops.encoding import Features, Standardise
from netc.ops.losses import scores_levels

from .document import Item
from .leaks import sees_earlier_places
from .scope import Place, Scope


def is_scored(target: Value) -> bool:
    """Whether logits and their probabilities both predict it. Only `labels` enter as the latter."""
    return bool(target.type.classes or target.type.probabilities)


@dataclass
class Readings:
    scope: Scope
    targets: dict[Value, Value] = field(default_factory=dict)  # from scores to the input
    declared: dict[Value, Value] = field(default_factory=dict)  # the same, as `predicts` says
    _unscaled: dict[Value, Value] = field(default_factory=dict)
    _unpadded: dict[Value, Value] = field(default_factory=dict)

    def scores(self, value: Value) -> Value:
        """The value before any softmax or sigmoid at the end."""
        while (node := self.scope.producers.get(value)) and isinstance(
            node.op, Softmax | LogSoftmax | Sigmoid | Identity
        ):
            value = node.inputs[0]
        return value

    def target(self, value: Value) -> Value | None:
        """The input that a value predicts. A class is predicted by its logits and their softmax."""
        found = self.targets.get(value) or self.targets.get(self.scores(value))
        same = found is not None and (is_scored(found) or value in self.targets)
        return found if same else None

    def predictions(self) -> list[tuple[Value, Value]]:
        """Each (scores, input), in the units that the network learns in."""
        finished = {*self._unscaled.values(), *self._unpadded.values()}
        return [pair for pair in self.targets.items() if pair[0] not in finished]

    def record(self, value: Value, target: Value) -> None:
        node = self.scope.producers.get(value)
        if target.type.probabilities and node and isinstance(node.op, Softmax | LogSoftmax):
            message = f"a softmax picks one class, and any number of `{target.name}` may apply"
            raise error("bad-type", message, node.position, hint="use `sigmoid`, or no activation")
        self.targets.setdefault(self.scores(value) if is_scored(target) else value, target)

    def declare(self, value: Value, item: Item, inputs: dict[str, Value]) -> None:
        """Check and record a layer's `predicts`."""
        name = item.text("`predicts`")
        if name not in inputs:
            raise item.wrong(f"there is no input `{name}`", nearest(name, inputs), "unknown-name")
        target, found = inputs[name], value.type
        wanted = target.type
        label, hint = f"{value.name} is {found}, {name} is {wanted}", None
        fits = found.shape == wanted.shape or bool(wanted.levels and scores_levels(found, wanted))
        if isinstance(wanted.pending, Features):
            message = f"a date or a tensor with `missing`, as `{name}` is, cannot be predicted"
            raise item.wrong(message, "make the answer a `tensor` with no empty cells", "bad-type")
        if wanted.probabilities:
            hint = f"give the last layer `${name}.classes` units"
        if wanted.dtype == "uint8":
            fits &= found.axes == wanted.axes
            hint = "`reshape` gives a vector the image's shape"
        if wanted.classes:
            label = f"{value.name} is {found}, {name} has {wanted.classes} classes"
            hint = f"give the last layer `${name}.classes` units or filters"
            if wanted.is_text:
                hint = f"it needs `${name}.vocab` units at each place, after `shift` or `aligned`"
            units = (wanted.classes, 1) if wanted.classes == 2 else (wanted.classes,)
            fits = CHANNELS in found.axes and found.shape[found.channel_axis] in units
            fits = fits and found.without(found.channel_axis).shape == wanted.shape
        if not fits or found.folded:
            raise error(
                "shape-mismatch", f"`{value.name}` cannot predict `{name}`", item.at, label, hint
            )
        if found.labels and found.labels != wanted.labels:
            hint = f"declare `{name}` as `{{like: MODULE.INPUT}}`, to take the module's classes"
            message = f"`{value.name}` scores other classes than those of `{name}`"
            raise error("label-mismatch", message, item.at, hint=hint)
        if wanted.is_text or wanted.dtype == "uint8":
            sees_earlier_places(self.scope, value, target, item.at)
        self.declared[value] = target
        self.record(value, target)

    def other_answers(self, last: Value) -> list[Value]:
        """Layers beside the last that predict further inputs, from no more than it reads."""
        graph = self.scope.graph("", [last])
        own = graph.slice([last])
        taken, nodes = {*own.inputs, self.target(last)}, set(own.nodes)
        found: list[Value] = []
        for value, target in reversed(self.declared.items()):
            beside = self.scope.producers.get(value) not in nodes
            if target not in taken and beside and {*graph.slice([value]).inputs} <= {*own.inputs}:
                taken.add(target)
                found.insert(0, value)
        return found

    def finished(self, value: Value, at: Position) -> Value:
        """The value as an output."""
        return self.unpadded(self.unscaled(value, at), at)

    def unpadded(self, value: Value, at: Position) -> Value:
        """With zeros after each row's end."""
        if value.type.ragged and value not in self._unpadded:
            result, place = value, Place(value.name.partition(".")[0], at)
            for axis in value.type.ragged:
                (result,) = self.scope.apply(FillPadding(axis=axis), [result], place, [value.name])
            self._unpadded[value] = result
            if target := self.target(value):
                self.targets[result] = target
        return self._unpadded.get(value, value)

    def unscaled(self, value: Value, at: Position) -> Value:
        """In the data's own units, if it predicts a standardised input."""
        target = self.target(value)
        if target is None or type(target.type.pending) is not Standardise:
            return value
        if value in self._unscaled.values():
            return value
        if value not in self._unscaled:
            scaler = self.scope.producers[self.scope.prepared(target, at)]
            undo: Op = Standardise(undo=True)
            place = Place(value.name, at, scaler.module)
            self._unscaled[value] = self.scope.apply(undo, [value], place, [value.name])[0]
            self.targets[self._unscaled[value]] = target
        return self._unscaled[value]
