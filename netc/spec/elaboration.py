"""From a list of layers to typed nodes: names, defaults, and the keys that all layers have."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from netc.diagnostics import error, nearest, quoted
from netc.ir import Node, Op, Value, show
from netc.ir.graph import join
from netc.ops.activations import Identity

from .bindings import Bindings, is_expression, parse_expression
from .document import Item
from .layer_syntax import LAYER_KEYS, MAIN, Layer, check_name, name_layers, read_layer
from .op_layers import added_ops, find_op, op_callee
from .repeats import variations
from .report import Poisoned, check_keys
from .scope import Place, Scope
from .special_layers import SPECIAL_LAYERS
from .starts import Starts, read_starts
from .uses import Callee, Context, Results, Use

FAILED = "?"  # as `Body.above`: it is not known what is above, and the cause has been reported
_DEFAULT_KEYS = [key for key in LAYER_KEYS if key not in ("name", "from")]
_VARYING_KEYS = ("act", "dropout", "init", "tie")


@dataclass
class Body:
    """The layers of the network, of a block, of a module, of a `map` or of an entry."""

    context: Context
    scope: Scope
    bindings: Bindings
    above: str | None  # what the next layer reads without `from`; None if that is ambiguous
    starts: Starts = field(default_factory=dict)
    within: tuple[str, ...] = ()  # the blocks that lead here, each as a phrase for messages
    repeats: int = 1  # how often those run it
    defaults: dict[str, Mapping[str, Item] | None] = field(default_factory=dict)  # None if faulty
    predicts: dict[str, Item] = field(default_factory=dict)

    @property
    def where(self) -> str:
        return "".join(reversed(self.within))

    def collecting(self) -> AbstractContextManager[None]:
        return self.context.report.collecting(self.where)

    def read_settings(self, holder: Item) -> None:
        """The `init` and the `defaults` that stand beside these layers."""
        with self.collecting():
            if init := holder.get("init"):
                self.starts = {**self.starts, **read_starts(self.bindings.bind(init))}
        with self.collecting():
            for op, item in holder.section("defaults").items():
                with self.collecting():
                    callee = self._callee(Layer(op, item.key_at or item.at, item))
                    self.defaults[op] = None
                    check_keys(item, f"`{op}`", [*callee.keys, *_DEFAULT_KEYS])
                    self.defaults[op] = item.mapping(f"`{op}`")

    def run(self, layers: Item) -> None:
        if not layers.sequence("`layers`"):
            raise layers.wrong("there are no layers", code="missing-key")
        read = [self._read(item) for item in layers.value]
        named = name_layers(list(filter(None, read)), self.scope.counts, self.scope.is_taken)
        self.scope.upcoming.update(layer.name for layer in named)
        remaining = iter(named)
        for found in read:
            above, self.above = self.above, FAILED
            if found:
                layer = next(remaining)
                with self.collecting():
                    self._declare(layer)
                    self._layer(layer, above)
                    self.above = layer.name
                self.scope.unfinished.discard(layer.name)
                self.scope.values.setdefault(layer.name, None)

    def proofread(self, layers: Item) -> None:
        """Check the ops and the keys of layers that do not run."""
        for item in layers.several():
            with self.collecting():
                layer = read_layer(item)
                callee = self._callee(layer)
                options = self._options(layer, callee)
                check_keys(options, f"`{layer.op}`", [*callee.keys, *LAYER_KEYS])
                if layer.op == "map" and (inner := options.get("layers")):
                    self.proofread(inner)

    def last(self) -> Value:
        """The value of the last layer that has run."""
        value = self.scope.values.get(self.above or FAILED)
        if value is None:
            raise Poisoned
        return value

    def _read(self, item: Item) -> Layer | None:
        with self.collecting():
            return read_layer(item)
        for inner in item.walk():  # what reads this layer by name is not at fault
            if (name := inner.get("name")) and name.written:
                self.scope.values.setdefault(name.written, None)
        return None

    def _callee(self, layer: Layer) -> Callee:
        callees = self.context.callees
        if layer.op in callees and callees[layer.op] is None:
            raise Poisoned
        found = callees.get(layer.op) or SPECIAL_LAYERS.get(layer.op)
        return found or op_callee(find_op(layer, (n for c in (SPECIAL_LAYERS, callees) for n in c)))

    def _options(self, layer: Layer, callee: Callee) -> Item:
        """Its own options over the defaults, with the main argument under its key."""
        options = layer.options
        if main := options.get(MAIN):
            if callee.main is None:
                hint = (
                    f"write `{layer.op}: {{OPTION: VALUE}}`; {nearest('', [*callee.keys, 'from'])}"
                )
                raise main.wrong(f"`{layer.op}` has no main option", hint)
            # The key is there too only if `extends` or --set has given it, and then it wins.
            options = options.updated({MAIN: None, callee.main: options.get(callee.main) or main})
        defaults = self.defaults.get(layer.op, {})
        if defaults is None:
            raise Poisoned
        return options.holding({**defaults, **options.value}) if defaults else options

    def _declare(self, layer: Layer) -> None:
        if name := layer.options.get("name"):
            check_name(layer.name, name.at, "a layer")
        self.scope.declare(layer.name, layer.at)
        self.scope.unfinished.add(layer.name)

    def _layer(self, layer: Layer, above: str | None) -> None:
        callee = self._callee(layer)
        options = self._options(layer, callee)
        runs, condition = self._condition(options.get("when"))
        if not runs:
            check_keys(options, f"`{layer.op}`", [*callee.keys, *LAYER_KEYS])
            given = options.get("from")
            first = self._inputs(given and self.bindings.bind(given), above, layer, callee)[0]
            self._skip(layer, first, condition)
            return
        options = self._bound(options, callee)
        for key in callee.refuses:
            if item := options.get(key):
                at = item.key_at or item.at
                raise error("bad-option", f"`{key}` does not apply to `{layer.op}`", at)
        start = len(self.scope.nodes)
        results = self._copies(layer, callee, options, above)
        if expect := options.get("expect"):
            _check_shape(layer.name, next(iter(results.values())), expect)
        self._name_results(layer.name, results)
        if new := options.get("new"):
            if not isinstance(new.value, bool):
                raise new.wrong("`new` is true or false")
            self.scope.rewrite(start, new=new.value)
        if condition and layer.op != "map" and not options.get("tie"):
            self.scope.rewrite(start, when=condition)
        if predicts := options.get("predicts"):
            if self.within:
                raise predicts.wrong("`predicts` goes on a layer of the network, not in a block")
            self.predicts[layer.name] = predicts

    def _bound(self, options: Item, callee: Callee) -> Item:
        bound, as_written = {}, ("when", *callee.unbound)
        for key, item in options.value.items():
            with self.collecting():
                bound[key] = item if key in as_written else self.bindings.bind(item)
        if len(bound) < len(options.value):
            raise Poisoned
        return options.holding(bound)

    def _condition(self, when: Item | None) -> tuple[bool, str | None]:
        """Whether the layer runs, and the condition's source if a block's params decide that."""
        if when is None:
            return True, None
        value, source = when.value, ""
        if is_expression(when):
            value, source = self.bindings.evaluate(when, parse_expression(when, when.value))
        if not isinstance(value, bool):
            hint = "write true, false, or a comparison such as `$stride != 1`"
            raise when.wrong("`when` must be true or false", hint)
        return value, source if "$" in source else None

    def _skip(self, layer: Layer, value: Value, condition: str | None) -> None:
        self.context.grow(1, layer.at)
        if value.type.dtype == "float32":  # fitted scaling is stored under the input's own name
            value = self.scope.prepared(value, layer.at)
        passed = Value(layer.name, value.type)
        if value in self.scope.unmasked:
            self.scope.unmasked.add(passed)
        node = Node(Identity(), (value,), (passed,), layer.name, position=layer.at)
        self.scope.add(replace(node, when=condition, skipped=True))
        self.scope.values[layer.name] = passed

    def _inputs(
        self, given: Item | None, above: str | None, layer: Layer, callee: Callee
    ) -> list[Value]:
        if given is None:
            if above == FAILED:
                raise Poisoned
            if above is None:
                hint = nearest("", [v.name for v in self.scope.inputs if not v.type.lengths_of])
                message = "there are several inputs, so this first layer needs `from`"
                raise error("bad-inputs", message, layer.at, hint=hint)
            return [self.scope.read(above, layer.at)]
        items = given.several()
        if isinstance(given.value, dict):
            if given.value.keys() != set(callee.inputs):
                names = quoted(callee.inputs) or "in order, as in `from: [a, b]`"
                raise given.wrong(f"`{layer.op}` takes the inputs {names}", code="bad-inputs")
            items = [given.value[name] for name in callee.inputs]
        if not items:
            raise given.wrong("`from` names nothing", code="bad-inputs")
        values = []
        for item in items:
            with self.collecting():
                values.append(self.scope.read_item(item))
        if len(values) < len(items):
            raise Poisoned
        return values

    def _copies(self, layer: Layer, callee: Callee, options: Item, above: str | None) -> Results:
        """Run the layer, or each of its copies on the first result of the one before."""
        varying = [key for key in _VARYING_KEYS if key not in callee.refuses]
        keys = [*(key for key in callee.keys if key not in callee.unbound), *varying]
        changes = variations(options, keys, self.repeats)
        body = replace(self, repeats=self.repeats * len(changes)) if changes else self
        results: Results = {}

        def inputs() -> list[Value]:
            found = self._inputs(options.get("from"), above, layer, callee)
            return [next(iter(results.values())), *found[1:]] if results else found

        for index, change in enumerate(changes or [{}]):
            self.context.grow(1, layer.at)
            given = options.value | change
            own = {k: v for k, v in given.items() if k in callee.keys or k not in LAYER_KEYS}
            common = options.holding({k: v for k, v in given.items() if k not in own})
            module = join(self.scope.prefix + layer.name, str(index) if changes else "")
            starts, added = self._additions(common)
            place = Place(layer.name, layer.at, module)
            use = Use(place, options.holding(own), common, inputs, starts)
            results = self._add(added, callee.use(body, use), place)
        return results

    def _additions(self, common: Item) -> tuple[Starts, list[Op]]:
        """The shapes can be followed without a faulty initialiser or activation."""
        starts, ops = self.starts, []
        if init := common.get("init"):
            with self.collecting():
                starts = {**starts, **read_starts(init)}
        with self.collecting():
            ops = added_ops(common)
        return starts, ops

    def _add(self, ops: list[Op], results: Results, place: Place) -> Results:
        if ops and len(results) > 1 and "" not in results:
            raise error("bad-option", "`act` and `dropout` need a layer with one result", place.at)
        port = next(iter(results))
        for op in ops:
            (value,) = self.scope.apply(op, [results[port]], self.scope.helper(place, op))
            results = {**results, port: value}
        return results

    def _name_results(self, name: str, results: Results) -> None:
        names = {
            value: join(name, port if len(results) > 1 else "") for port, value in results.items()
        }
        outputs = self.scope.rename(names)
        self.scope.values.update({value.name: value for value in outputs} | {name: outputs[0]})


def _check_shape(name: str, value: Value, expect: Item) -> None:
    wanted = tuple(item.text("a size") for item in expect.several())
    if wanted != tuple(map(str, value.type.shape)):
        label = f"expected {show(wanted)}, found {value.type}"
        hint = "check the sizes here, and `kernel`, `stride` and `pad` here and above"
        message = f"`{name}` does not have the shape that it expects"
        raise error("unexpected-shape", message, expect.at, label, hint)
