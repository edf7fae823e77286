"""From a list of layers to typed nodes: defaults, conditions, repeats, maps and activations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from netc.diagnostics import Diagnostic, error, nearest
from netc.ir import REGISTRY, ZEROS, Call, Node, Op, Value, show
from netc.ir.graph import join
from netc.ops import find
from netc.ops._towers import Towered
from netc.ops.activations import Identity
from netc.ops.dense import Dense
from netc.ops.normalisation import Dropout
from netc.ops.shaping import Fold, Unfold

from .bindings import Bindings, is_expression, parse_expression
from .document import Item
from .formulas import Formula
from .layer_syntax import LAYER_KEYS, MAIN, Layer, check_name, name_layers, read_layer
from .report import SYNONYMS, Poisoned, Report, check_keys, validate
from .scope import Place, Scope
from .starts import Starts, read_starts

MOST_LAYERS = 100_000
SPECIAL_OPS = ("expr", "map")
_UNBOUND = ("formula", "layers", "when")  # evaluated by what reads them

Results = dict[str, Value]  # a layer's values by port; the first is also the layer's own


@dataclass(frozen=True)
class Use:
    """One use of an op, a block or a module."""

    place: Place
    options: Item  # its own, with params bound
    inputs: Callable[[Sequence[str]], list[Value]]  # given the names that it has for them
    starts: Starts


@dataclass(frozen=True)
class Callee:
    """A block or a module, as layers see it."""

    params: Sequence[str]
    use: Callable[["Body", Use], Results]


@dataclass
class Context:
    """What all the lists of layers in one spec share."""

    report: Report
    towers: int
    callees: dict[str, Callee] = field(default_factory=dict)
    size: int = 0


@dataclass
class Body:
    """The layers of the network, of a block, of a module or of an entry."""

    context: Context
    scope: Scope
    bindings: Bindings
    defaults: Mapping[str, Item]
    starts: Starts
    within: tuple[str, ...] = ()  # the blocks that lead here, each as a phrase for messages
    repeats: int = 1  # how often those run it
    above: str | None = None  # what the next layer reads without `from`
    predicts: dict[str, Item] = field(default_factory=dict)

    def collecting(self) -> Any:
        return self.context.report.collecting("".join(reversed(self.within)))

    def run(self, layers: Item) -> None:
        if not layers.sequence("`layers`"):
            raise layers.wrong("there are no layers", code="missing-key")
        read = []
        for item in layers.value:
            read.append(Layer("", item.at, Item({}, item.at)))
            with self.collecting():
                read[-1] = read_layer(item)
        named = name_layers(read, self.scope.counts)
        self.scope.upcoming.update(layer.name for layer in named)
        for layer in named:
            above = self.above
            with self.collecting():
                self._layer(layer, above)
            self.above = layer.name
            self.scope.values.setdefault(layer.name, None)

    def check_defaults(self) -> None:
        for op, item in self.defaults.items():
            with self.collecting():
                known = self._own_keys(Layer(op, item.key_at or item.at, item))
                check_keys(item, f"`{op}`", [*known, *LAYER_KEYS[2:]])

    def _own_keys(self, layer: Layer) -> Sequence[str]:
        if layer.op in self.context.callees:
            return self.context.callees[layer.op].params
        if layer.op in SPECIAL_OPS:
            return ("formula",) if layer.op == "expr" else ("axis", "layers")
        return list(self._find(layer).model_fields)

    def _find(self, layer: Layer) -> type[Op]:
        kind = find(layer.op)
        if kind is None:
            layers = [name for name, op in REGISTRY.items() if not op.training_only]
            hint = nearest(layer.op, [*layers, *SPECIAL_OPS, *self.context.callees], SYNONYMS)
            raise error(
                "unknown-op", f"there is no op, block or module `{layer.op}`", layer.at, hint=hint
            )
        if kind.training_only:
            raise error(
                "unknown-op", f"`{layer.op}` is a loss or a metric: it goes under `train`", layer.at
            )
        return kind

    def _options(self, layer: Layer, own_keys: Sequence[str]) -> Item:
        """Its own options over the defaults, with the main argument under its key."""
        options = layer.options
        if main := options.get(MAIN):
            is_op = layer.op not in (*SPECIAL_OPS, *self.context.callees)
            key = self._find(layer).main if is_op else own_keys[0] if len(own_keys) == 1 else None
            if key is None:
                hint = f"write `{layer.op}: {{OPTION: VALUE}}`; {nearest('', [*own_keys, 'from'])}"
                raise main.wrong(f"`{layer.op}` has no main option", hint)
            options = options.updated({MAIN: None, key: main})
        defaults = self.defaults.get(layer.op)
        if defaults and isinstance(defaults.value, dict):
            known = {k: v for k, v in defaults.value.items() if k in (*own_keys, *LAYER_KEYS[2:])}
            options = replace(options, value=known | options.value)
        return options

    def _layer(self, layer: Layer, above: str | None) -> None:
        if not layer.op:
            raise Poisoned
        own_keys = self._own_keys(layer)
        name = layer.options.get("name")
        self.scope.declare(check_name(layer.name, (name or layer).at, "a layer"), layer.at)
        options = self._options(layer, own_keys)
        place = Place(layer.name, layer.at, self.scope.prefix + layer.name)
        start = len(self.scope.nodes)
        runs, condition = self._condition(options.get("when"))
        if not runs:
            check_keys(options, f"`{layer.op}`", [*own_keys, *LAYER_KEYS])
            first = self._inputs(options.get("from"), above, layer, ())[0]
            passed = Value(layer.name, first.type)
            skipped = Node(
                Identity(), (first,), (passed,), layer.name, when=condition, skipped=True
            )
            self.scope.add(replace(skipped, position=layer.at))
            self.scope.values[layer.name] = passed
            return
        results = self._repeats(layer, options, own_keys, place, above)
        self._name_results(layer.name, results)
        if new := options.get("new"):
            if not isinstance(flag := self.bindings.bind(new).value, bool):
                raise new.wrong("`new` is true or false")
            self.scope.rewrite(start, new=flag)
        if condition and layer.op != "map" and not options.get("tie"):
            self.scope.rewrite(start, when=condition)
        if predicts := options.get("predicts"):
            if self.within:
                raise predicts.wrong("`predicts` goes on a layer of the network, not in a block")
            self.predicts[layer.name] = predicts
        if expect := options.get("expect"):
            self._expect(layer.name, self.bindings.bind(expect))

    def _condition(self, when: Item | None) -> tuple[bool, str | None]:
        """Whether the layer runs, and the condition's source if a block's params decide that."""
        if when is None:
            return True, None
        value, source = when.value, ""
        if is_expression(when):
            value, source = self.bindings.evaluate(when, parse_expression(when, when.value))
        if not isinstance(value, bool):
            raise when.wrong(
                "`when` must be true or false", "write it as `$stride != 1`, for example"
            )
        return value, source if "$" in source else None

    def _inputs(
        self, given: Item | None, above: str | None, layer: Layer, names: Sequence[str]
    ) -> list[Value]:
        if given is None:
            if above is None:
                hint = nearest("", [value.name for value in self.scope.inputs])
                message = "there are several inputs, so this first layer needs `from`"
                raise error("bad-inputs", message, layer.at, hint=hint)
            return [self.scope.read(above, layer.at)]
        given = self.bindings.bind(given)
        items = given.several()
        if isinstance(given.value, dict):
            if names and given.value.keys() != set(names):
                raise given.wrong(
                    f"`{layer.op}` takes the inputs {show(tuple(names))}", code="bad-inputs"
                )
            items = [given.value[name] for name in names or given.value]
        if not items:
            raise given.wrong("`from` names nothing", code="bad-inputs")
        return [self.scope.read_item(item) for item in items]

    def _variations(self, options: Item) -> list[dict[str, Item]] | None:
        """For a repeated layer, the options that change with each copy."""
        repeat, each = options.get("repeat"), options.get("each")
        if repeat is None and each is None:
            return None
        lists = self.bindings.bind(each).mapping("`each`") if each else {}
        counts = {len(item.sequence(f"`{key}` under `each`")) for key, item in lists.items()}
        if repeat:
            count = self.bindings.bind(repeat).value
            if isinstance(count, bool) or not isinstance(count, int):
                raise repeat.wrong("`repeat` must be a whole number")
            counts = {int(count)} if all(0 < n <= count for n in counts) else {0}
        at = (repeat or each or options).at
        if len(counts) != 1 or min(counts) < 1:
            hint = "the lists need one length; with `repeat`, a shorter one repeats its last value"
            raise error(
                "bad-option", "`each` and `repeat` must give one count, of 1 or more", at, hint=hint
            )
        if min(counts) * self.repeats > MOST_LAYERS:
            raise error("too-large", f"a network can have at most {MOST_LAYERS:,} layers", at)
        return [
            {
                key: replace(item.value[min(i, len(item.value) - 1)], key_at=item.key_at)
                for key, item in lists.items()
            }
            for i in range(min(counts))
        ]

    def _repeats(
        self, layer: Layer, options: Item, own_keys: Sequence[str], place: Place, above: str | None
    ) -> Results:
        variations = self._variations(options)
        if variations and layer.op == "map":
            raise error("bad-option", "a `map` cannot repeat; repeat the layers in it", layer.at)
        results: Results = {}

        def inputs(names: Sequence[str]) -> list[Value]:
            found = self._inputs(options.get("from"), above, layer, names)
            return [next(iter(results.values())), *found[1:]] if results else found

        outer_repeats = self.repeats
        self.repeats *= len(variations or [{}])
        try:
            for index, variation in enumerate(variations or [{}]):
                self.context.size += 1
                if self.context.size > 2 * MOST_LAYERS:
                    raise error(
                        "too-large", f"a network can have at most {MOST_LAYERS:,} layers", layer.at
                    )
                given = {
                    k: v if k in _UNBOUND else self.bindings.bind(v)
                    for k, v in options.value.items()
                }
                given |= variation
                own = {k: v for k, v in given.items() if k in own_keys or k not in LAYER_KEYS}
                common = replace(options, value={k: v for k, v in given.items() if k not in own})
                here = (
                    replace(place, module=join(place.module, str(index))) if variations else place
                )
                starts = {**self.starts, **read_starts(common.get("init"))}
                use = Use(here, replace(options, value=own), inputs, starts)
                results = self._use(layer, use, common)
        finally:
            self.repeats = outer_repeats
        return results

    def _use(self, layer: Layer, use: Use, common: Item) -> Results:
        after: list[Op] = []
        with self.collecting():  # the shapes can be followed without a faulty activation
            after = self._after(common)
        tie, init = common.get("tie"), common.get("init")
        is_op = layer.op not in (*SPECIAL_OPS, *self.context.callees)
        if init and is_op and not self._find(layer).initialisable:
            raise init.wrong(f"`init` does not apply to `{layer.op}`")
        if tie and not is_op:
            raise tie.wrong(f"`tie` goes on a layer with a weight, not on `{layer.op}`")
        if is_op:
            results = self._op(layer, use, tie)
        elif layer.op in self.context.callees:
            results = self.context.callees[layer.op].use(self, use)
        else:
            check_keys(use.options, f"`{layer.op}`", [*self._own_keys(layer), *LAYER_KEYS])
            if missing := [key for key in self._own_keys(layer) if not use.options.get(key)]:
                raise error("missing-key", f"`{layer.op}` needs `{missing[0]}`", layer.at)
            results = {"": self._expr(use) if layer.op == "expr" else self._map(use)}
        for op in after:
            if len(results) > 1:
                raise error(
                    "bad-option", "`act` and `dropout` need a layer with one result", layer.at
                )
            results = {
                "": self.scope.apply(op, [*results.values()], self.scope.helper(use.place, op))[0]
            }
        return results

    def _after(self, common: Item) -> list[Op]:
        """What `act` and `dropout` add to a layer."""
        ops: list[Op] = []
        if (act := common.get("act")) and act.value not in ("none", "linear", False):
            layer = read_layer(act)
            kind = self._find(layer)
            options = layer.options
            if kind.main and (main := options.get(MAIN)):
                options = options.updated({MAIN: None, kind.main: main})
            ops.append(validate(kind, options, f"`{layer.op}`"))
            if type(ops[0]).weights is not Op.weights or ops[0].ports():
                raise act.wrong(f"`{layer.op}` is not an activation; make it a layer of its own")
        if (rate := common.get("dropout")) and rate.value != 0:
            ops.append(validate(Dropout, Item({"rate": rate}, rate.at), "`dropout`"))
        return ops

    def _op(self, layer: Layer, use: Use, tie: Item | None) -> Results:
        kind, options = self._find(layer), use.options
        if issubclass(kind, Towered) and not options.get("towers"):
            options = options.updated({"towers": Item(self.context.towers, layer.at)})
        if tie and kind is Dense and tie.text("`tie`").endswith(".T"):
            options = options.updated({"transpose": Item(True, tie.at)})
        op = validate(kind, options, f"`{layer.op}`", LAYER_KEYS)
        outputs = self.scope.apply(op, use.inputs(()), use.place, starts=use.starts)
        if tie:
            self._tie(tie)
        weight = self.scope.nodes[-1].weights.get("weight")
        if weight and weight.start == ZEROS and not tie:
            message = f"all weights of `{layer.name}` start at 0"
            hint = "units that start alike get the same gradients, and a hidden layer never learns"
            self.context.report.add(
                Diagnostic("zero-weights", message, layer.at, hint=hint, severity="warning")
            )
        return dict(zip(op.ports() or [""], outputs, strict=True))

    def _tie(self, tie: Item) -> None:
        """Make the last node's weight another name for that of an earlier layer."""
        *earlier, node = self.scope.nodes
        path = tie.text("`tie`").removesuffix(".T")
        owners = _weight_owners(earlier)
        own, other = node.weights.get("weight"), owners.get(path)
        if own is None:
            raise tie.wrong(f"`{node.layer}` has no single weight to tie", code="bad-tie")
        if other is None:
            message = f"there is no layer `{path}` with a weight above this one"
            raise tie.wrong(message, nearest(path, owners), "unknown-name")
        if own.shape != other.shape:
            label = f"{node.layer} has {show(own.shape)}, {path} has {show(other.shape)}"
            flipped = path if tie.value.endswith(".T") else f"{path}.T"
            hint = f"write `tie: {flipped}`" if own.shape[::-1] == other.shape else None
            raise error("bad-tie", "tied weights need one shape", tie.at, label, hint)
        tied = replace(other, tied_to=other.tied_to or f"{path}.weight")
        self.scope.rewrite(len(earlier), weights={**node.weights, "weight": tied})

    def _expr(self, use: Use) -> Value:
        formula = use.options.value["formula"]

        def read(name: str) -> Value:
            if name != "x":
                return self.scope.read(name, formula.at)
            own = use.inputs(())[0]
            if self.scope.values.get("x", own) is not own:
                message = "`x` could be this layer's input, or the layer or input named `x`"
                raise formula.wrong(
                    message, "add `from: x`, or use the other layer's name", "bad-expression"
                )
            return own

        value = Formula(formula, self.scope, self.bindings, use.place, read).lower()
        return self.scope.apply(Identity(), [value], use.place)[0] if value.name else value

    def _map(self, use: Use) -> Value:
        """Its layers run in this scope, on each place along an axis as an example of its own."""
        fold = validate(Fold, use.options.updated({"layers": None}), "`map`")
        name, place = f"{use.place.layer}_input", replace(use.place, module="")
        self.scope.declare(name, place.at)
        with self.collecting():
            self.scope.values[name] = self.scope.apply(fold, use.inputs(()), place, [name])[0]
        self.above = name
        self.run(use.options.value["layers"])
        last, first = self.scope.read(self.above, place.at), self.scope.read(name, place.at)
        if last.type.folded != first.type.folded:
            raise error(
                "bad-axis", "the last layer of a `map` must follow from its input", place.at
            )
        return self.scope.apply(Unfold(), [last, self.scope.producers[first].inputs[0]], place)[0]

    def _name_results(self, name: str, results: Results) -> None:
        """Give the last node's outputs the layer's name."""
        node = self.scope.nodes[-1]
        names = {
            value: join(name, port if len(results) > 1 else "") for port, value in results.items()
        }
        outputs = tuple(Value(names.get(value, ""), value.type) for value in node.outputs)
        self.scope.rewrite(len(self.scope.nodes) - 1, outputs=outputs)
        self.scope.values.update({value.name: value for value in outputs} | {name: outputs[0]})

    def _expect(self, name: str, expect: Item) -> None:
        found = self.scope.read(name, expect.at).type
        wanted = tuple(item.text("a size") for item in expect.several())
        if wanted != tuple(map(str, found.shape)):
            label = f"expected {show(wanted)}, found {found}"
            hint = "check `kernel`, `stride` and `pad` here and above"
            message = f"`{name}` does not have the shape that it expects"
            raise error("unexpected-shape", message, expect.at, label, hint)


def _weight_owners(nodes: Sequence[Node], prefix: str = "") -> dict[str, Any]:
    """The `weight` of each module, by its path."""
    owners = {}
    for node in nodes:
        path = join(prefix, node.module)
        if isinstance(node.op, Call):
            owners |= _weight_owners(node.op.graph.nodes, path)
        elif weight := node.weights.get("weight"):
            owners[path] = replace(weight, tied_to=weight.tied_to and join(prefix, weight.tied_to))
    return owners
