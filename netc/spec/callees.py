"""Blocks, which get fresh weights at each use, and modules, which share one set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from netc.diagnostics import error
from netc.ir import CHANNELS, Call, Graph, Node, TensorType, Value
from netc.ir.dims import TracedInt, substitute, traced, untraced
from netc.ir.types import matched_roots

from . import limits
from .bindings import Bindings, check_words, is_expression
from .document import Item
from .elaboration import Body
from .layer_syntax import LAYER_KEYS, check_name
from .merging import as_mapping
from .report import Poisoned, check_keys
from .scope import Scope
from .starts import read_starts
from .uses import Callee, Results, Use

_NOT_AN_OUTPUT = "that must be a layer that computes numbers, outside any `map`"
_OWN_TO_A_BLOCK = ("act", "dropout", "init")  # common keys that a block's params may take over


def _retyped(found: TensorType, size: Any) -> TensorType:
    return replace(found, shape=tuple(map(size, found.shape, found.axes)))


def _named_inputs(graph: Graph) -> list[Value]:
    return [value for value in graph.inputs if not value.type.lengths_of]


def _roots(graph: Graph, given: Sequence[Value]) -> dict[str, str]:
    pairs = zip(_named_inputs(graph), given, strict=True)
    return matched_roots((own.type, value.type) for own, value in pairs)


def _add_call(body: Body, use: Use, call: Call, inputs: Sequence[Value], module: str) -> Results:
    def outer(size: Any, axis: str) -> Any:
        if not isinstance(size, TracedInt):
            return size
        return traced(int(size), substitute(size.source, call.arguments))

    folded = {value.type.folded for value in inputs}
    if len(folded) > 1:
        raise error(
            "bad-axis", "some inputs are inside a `map`, and some are outside it", use.place.at
        )
    roots, named = _roots(call.graph, inputs), iter(inputs)
    types = [_retyped(value.type, outer).renamed(roots) for value in call.graph.outputs]
    outputs = tuple(Value("", replace(found, folded=inputs[0].type.folded)) for found in types)
    sizes = (value.type.renamed(roots).lengths_of for value in call.graph.inputs)
    given = tuple(body.scope.root_lengths(size.root) if size else next(named) for size in sizes)
    body.scope.add(Node(call, given, outputs, use.place.layer, module, position=use.place.at))
    names = [value.name.replace(".", "_") for value in call.graph.outputs]
    return dict(zip(names, outputs, strict=True))


def _check_count(name: str, wanted: Sequence[str], given: Sequence[Value], use: Use) -> None:
    if len(given) != len(wanted):
        hint = f"write `from: {{{', '.join(f'{n}: ...' for n in wanted)}}}`"
        message = f"`{name}` takes {len(wanted)} input{'s' * (len(wanted) > 1)}, not {len(given)}"
        raise error("bad-inputs", message, use.place.at, hint=hint)


def _only_from_the_top(name: str, body: Body, use: Use) -> None:
    if body.within:
        message = f"the module `{name}` cannot be called from inside a block or another module"
        hint = "call it from the network's own layers, and pass its result in"
        raise error("bad-layer", message, use.place.at, hint=hint)


class Block:
    def __init__(
        self, kind: Literal["block", "module"], name: str, item: Item, top: Bindings
    ) -> None:
        item = as_mapping(item, (f"{kind}s", name))
        keys = ["inputs", "defaults", "init", "layers", "outputs", *["params"] * (kind == "block")]
        check_keys(item, f"the {kind} `{name}`", keys + ["spec", "build"] * (kind == "module"))
        if not item.get("layers"):
            raise error("missing-key", f"the {kind} `{name}` needs `layers`", item.key_at)
        self.kind, self.name, self.item, self.top = kind, name, item, top
        self.params = item.section("params")
        self.input_items = (item.get("inputs") or Item("input", item.at)).several()
        self.inputs = [
            check_name(i.text("an input"), i.at, "an input", False) for i in self.input_items
        ]
        if not self.inputs or len(set(self.inputs)) < len(self.inputs):
            raise item.value["inputs"].wrong("`inputs` must list one or more different names")
        self.widths = (
            ["in_channels"] if len(self.inputs) == 1 else [f"{n}_channels" for n in self.inputs]
        )
        for param, default in self.params.items():
            check_name(param, default.key_at or default.at, "a param", attribute=False)
            if param in (*LAYER_KEYS, *self.widths) and param not in _OWN_TO_A_BLOCK:
                message = f"`{param}` cannot name a block's param: it already has a meaning"
                raise error("bad-name", message, default.key_at)
        self.is_used = self._running = False
        self._shared: Call | None = None  # of a module, from its first call on
        self._size = 0

    def callee(self) -> Callee:
        main = next(iter(self.params)) if len(self.params) == 1 else None
        return Callee(list(self.params), self.use, main, self.inputs)

    def use(self, body: Body, use: Use) -> Results:
        check_keys(use.options, f"`{self.name}`", [*self.params, *LAYER_KEYS])
        inputs: list[Value] | None = None
        with body.collecting():  # without its inputs, its layers' options are still checked
            found = use.inputs()
            _check_count(self.name, self.inputs, found, use)
            inputs = [
                v if v.type.dtype == "int64" else body.scope.prepared(v, use.place.at)
                for v in found
            ]
            inputs = [body.scope.masked(value, use.place) for value in inputs]
        if self.kind == "block":
            call = self._instantiate(body, use, inputs)
            return _add_call(body, use, call, inputs or [], use.place.module)
        _only_from_the_top(self.name, body, use)
        if self._shared and (init := use.common.get("init")):
            hint = "give it in the module, or at the first call"
            raise init.wrong(f"the weights of `{self.name}` already have their `init`", hint)
        if self._shared:
            body.context.grow(self._size, use.place.at)
        else:
            before = body.context.size
            self._shared = self._instantiate(body, use, inputs)
            self._size = body.context.size - before
        if inputs is None:
            raise Poisoned
        roots = _roots(self._shared.graph, inputs)
        for own, given in zip(_named_inputs(self._shared.graph), inputs, strict=True):
            if _form(own.type.renamed(roots)) != _form(given.type):
                label = f"{given.name} is {given.type}, and the first call took {own.type}"
                message = (
                    f"every call of the module `{self.name}` needs inputs of one shape and kind"
                )
                raise error("shape-mismatch", message, use.place.at, label)
        return _add_call(body, use, self._shared, inputs, self.name)

    def _instantiate(self, body: Body, use: Use, inputs: Sequence[Value] | None) -> Call:
        if self._running:
            raise error("circular", f"the {self.kind} `{self.name}` uses itself", use.place.at)
        if len(body.within) >= limits.BLOCK_DEPTH:
            message = f"blocks can nest at most {limits.BLOCK_DEPTH} deep"
            raise error("too-large", message, use.place.at)
        given = {key: check_words(item.plain(), item) for key, item in use.options.value.items()}
        for name, default in self.params.items():
            if default.value is None and name not in given:
                raise error("missing-key", f"`{self.name}` needs `{name}`", use.place.at)
        scope, arguments = Scope(), {}
        for index, (name, item) in enumerate(zip(self.inputs, self.input_items, strict=True)):
            found = inputs[index].type if inputs else None
            if found is not None:
                width = self.widths[index]
                if CHANNELS in found.axes and isinstance(found.shape[found.channel_axis], int):
                    arguments[width] = found.channels

                def inner(size: Any, axis: str, width: str = width) -> Any:
                    return traced(size, f"${width}") if axis == CHANNELS else untraced(size)

                found = replace(_retyped(found, inner), folded=())
            scope.add_input(name, found, item.at)
        bindings = Bindings(
            self.params, self.top, scope.type_of, {k: untraced(v) for k, v in given.items()}
        )
        place = use.place.at
        used = f"line {place.line}" if place.source == self.item.at.source else str(place)
        within = (*body.within, f", in {self.kind} `{self.name}` used at {used}")
        inner_body = Body(
            body.context, scope, bindings, self.inputs[0], use.starts, within, body.repeats
        )
        errors = body.context.report.errors
        self.is_used = self._running = True
        outputs: list[Value] = []
        with inner_body.collecting():
            inner_body.read_settings(self.item)
            if use.common.get("init"):  # what a use asks for counts before the block's own
                inner_body.starts = {**inner_body.starts, **read_starts(use.common.get("init"))}
            inner_body.run(self.item.value["layers"])
            outputs = read_outputs(self.item.get("outputs"), inner_body)
            # A default that follows from other params is passed as its value.
            arguments |= {
                n: given[n] if n in given else check_words(untraced(bindings.param(n)), default)
                for n, default in self.params.items()
            }
        self._running = False
        whole = errors == body.context.report.errors and all(scope.values.values())
        if not whole or not outputs:
            raise Poisoned
        defaults = {
            name: check_words(item.plain(), item)
            for name, item in self.params.items()
            if item.value is not None and not any(map(is_expression, item.walk()))
        }
        return Call(self.kind, scope.graph(self.name, outputs), arguments, defaults)


def _form(found: TensorType) -> tuple[Any, ...]:
    return found.shape, found.axes, found.dtype, found.towers, found.classes


def read_outputs(item: Item | None, body: Body) -> list[Value]:
    """The values that `outputs` names; without it, that of the last layer."""
    if item is None:
        last = body.last()
        if last.type.folded or last.type.dtype != "float32":
            at = body.scope.producers[last].position
            message = f"`{last.name}` cannot be the output: {_NOT_AN_OUTPUT}"
            raise error("bad-layer", message, at)
        return [last]
    outputs = [body.scope.read_item(inner) for inner in body.bindings.bind(item).several()]
    if not outputs or len(set(outputs)) < len(outputs):
        raise item.wrong("`outputs` must name one or more different layers")
    for value in outputs:
        if value in body.scope.inputs or value.type.folded or value.type.dtype != "float32":
            hint = "an `identity` layer passes an input on"
            raise item.wrong(f"`{value.name}` cannot be an output: {_NOT_AN_OUTPUT}", hint)
    return outputs


@dataclass(frozen=True)
class WholeNetwork:
    """Another spec, or this one from inside an entry. It takes its inputs as they enter."""

    kind: Literal["module", "self"]
    name: str
    graph: Graph
    labels: Mapping[Value, tuple[str, ...] | None]  # of the outputs that predict classes
    size: int  # as `Context` counts it

    def callee(self) -> Callee:
        names = [value.name for value in _named_inputs(self.graph)]
        return Callee((), self.use, inputs=names, refuses=("tie", "init"))

    def use(self, body: Body, use: Use) -> Results:
        check_keys(use.options, f"`{self.name}`", LAYER_KEYS)
        _only_from_the_top(self.name, body, use)
        body.context.grow(self.size, use.place.at)
        wanted, inputs = _named_inputs(self.graph), use.inputs()
        _check_count(self.name, [value.name for value in wanted], inputs, use)
        roots = _roots(self.graph, inputs)
        for own, given in zip(wanted, inputs, strict=True):
            self._check(replace(own, type=own.type.renamed(roots)), given, use)
        module = self.name if self.kind == "module" else ""
        results = _add_call(body, use, Call(self.kind, self.graph), inputs, module)
        named = tuple(
            Value("", replace(value.type, labels=self.labels.get(own) or value.type.labels))
            for own, value in zip(self.graph.outputs, results.values(), strict=True)
        )
        body.scope.rewrite(len(body.scope.nodes) - 1, outputs=named)
        return dict(zip(results, named, strict=True))

    def _check(self, own: Value, given: Value, use: Use) -> None:
        a, b = own.type, given.type
        hint = f"declare the input as `{{like: {self.name}.{own.name}}}`, and pass it straight in"
        if (a.shape, a.dtype, a.classes) != (b.shape, b.dtype, b.classes):
            label = f"it takes {a.dtype} {a}, {given.name} is {b.dtype} {b}"
            message = f"`{self.name}` cannot take this as its input `{own.name}`"
            raise error("shape-mismatch", message, use.place.at, label, hint)
        if a.labels and a.labels != b.labels:
            message = f"`{self.name}` was trained with other ids for `{own.name}`"
            raise error("label-mismatch", message, use.place.at, hint=hint)
