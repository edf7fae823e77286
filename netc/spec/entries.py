"""The `entries` section: other ways to run the same weights."""

import functools
import keyword
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from netc.diagnostics import Position, error
from netc.ir import Free, Graph, Value, Weight
from netc.ir.network import Decoding, Record
from netc.passes import inline, weights_of

from .bindings import Bindings
from .callees import read_outputs
from .document import Item
from .elaboration import FAILED, Body
from .generation import read_generation
from .inputs import Declared, NoiseInput
from .interface import add_inputs, declare_inputs
from .layer_syntax import check_name
from .outputs import Readings
from .records import with_lengths, with_ranges
from .report import Poisoned, check_keys, validate
from .scope import Scope
from .uses import Callee


@dataclass(frozen=True)
class Draft:
    name: str
    graph: Graph
    records: Mapping[str, Record]  # of the inputs that the network itself does not have so
    predicts: Mapping[str, str]
    decoding: Decoding | None = None


def predictions(readings: Readings, outputs: Sequence[Value]) -> dict[str, str]:
    return {value.name: target.name for value in outputs if (target := readings.target(value))}


def _can_enter(value: Value) -> bool:
    found = value.type
    derived = any(isinstance(size, Free) and (size.steps or size.ragged) for size in found.shape)
    return not (derived or found.folded or found.pending) and found.dtype == "float32"


def _check_ends(graph: Graph, at: Position) -> None:
    """An ONNX file has one set of names for its inputs and its outputs."""
    lengths = {value.name for value in graph.inputs if value.type.lengths_of}
    for value in (*graph.inputs, *graph.outputs):
        if value.name in lengths and not value.type.lengths_of:
            message = f"the name `{value.name}` is kept for the lengths of an input"
            place = next((node.position for node in graph.nodes if value in node.outputs), at)
            raise error("duplicate-name", message, place, hint="give the layer another `name`")


def _record(value: Value, noise: Item | None) -> Record:
    shape = [size if isinstance(size, int) else str(size) for size in value.type.shape]
    if noise is None:
        return {"kind": "tensor", "name": value.name, "shape": shape}
    if noise.value not in ("normal", "uniform"):
        raise noise.wrong("`noise` is `normal` or `uniform`")
    if any(isinstance(size, str) for size in shape):
        message = f"`noise` needs fixed sizes, and `{value.name}` is {value.type}"
        raise noise.wrong(message, code="free-axis")
    options = Item.of({"shape": shape, "distribution": noise.value}, noise.at)
    return {"name": value.name, **validate(NoiseInput, options, "`noise`").record()}


@dataclass(frozen=True)
class EntryReader:
    main: Body
    readings: Readings
    inputs: Mapping[str, Declared]
    network: Callee | None  # what `self` calls
    outputs: Sequence[Value]  # the network's; none if its layers have failed
    _attributes: set[str] = field(default_factory=set)  # that the entries so far add to the class

    @functools.cached_property
    def _weights(self) -> Mapping[str, Weight]:
        return weights_of(inline(self.main.scope.graph("", ())))

    def read(self, name: str, item: Item, is_first: bool) -> Draft:
        at = item.key_at or item.at
        check_name(name, at, "an entry", number=False)
        if keyword.iskeyword(name):
            raise error("bad-name", f"`{name}` cannot name an entry, which is a Python method", at)
        if name.lower() == "model" and not is_first:
            message = "only one entry can be named `model`, since its file is model.onnx"
            raise error("bad-name", message, at)
        if item.key_at and (self.main.scope.is_taken(name) or name in self.main.context.callees):
            raise error("duplicate-name", f"an entry and a layer are both named `{name}`", at)
        if item.get("generate"):
            graph, decoding = read_generation(name, self.main.bindings.bind(item), self.readings)
            return Draft(name, graph, {}, predictions(self.readings, graph.outputs), decoding)
        own_layers = item.get("layers")
        keys = ["outputs", "layers", *(["inputs"] if own_layers else ["from", "noise"]), "generate"]
        check_keys(item, f"the entry `{name}`", keys)
        draft = self._with_layers(name, item, own_layers) if own_layers else self._part(name, item)
        _check_ends(draft.graph, at)
        return draft

    def _part(self, name: str, item: Item) -> Draft:
        scope, outputs, given = self.main.scope, self.outputs, []
        if start := item.get("from"):
            given = [scope.read_item(inner) for inner in self.main.bindings.bind(start).several()]
        if wanted := item.get("outputs"):
            outputs = [self.readings.finished(v, item.at) for v in read_outputs(wanted, self.main)]
        if not outputs:
            raise Poisoned
        graph = scope.graph(name, outputs).slice(outputs, given)
        cuts = [value for value in given if value not in scope.inputs]
        for value in given:
            recomputed = value in cuts and scope.producers[value] in graph.nodes  # for another port
            fits = value not in cuts or (_can_enter(value) and value not in outputs)
            if start and (value not in graph.inputs or recomputed or not fits):
                hint = "it must be a layer that the outputs are computed from, with plain sizes"
                raise start.wrong(f"the entry cannot start at `{value.name}`", hint)
        if (noise := item.get("noise")) and not cuts:
            raise noise.wrong("`noise` fills the layers that `from` names, and it names none")
        records = {
            value.name: _record(value, noise and self.main.bindings.bind(noise)) for value in cuts
        }
        return Draft(name, graph, records, predictions(self.readings, outputs))

    def _claim_attributes(self, graph: Graph) -> None:
        """An entry's layers are attributes of the network's class, each named ENTRY_LAYER."""
        own = (node for node in graph.nodes if getattr(node.op, "kind", "") != "module")
        nodes = {node.module.partition(".")[0]: node for node in own if node.module}
        for name, node in nodes.items():
            taken = name in self._attributes or name in self.main.context.callees
            if taken or self.main.scope.is_taken(name):
                message = f"this layer is `{name}` in the emitted class, and that name is in use"
                raise error("duplicate-name", message, node.position, hint="give it another `name`")
        self._attributes.update(nodes)

    def _with_layers(self, name: str, item: Item, layers: Item) -> Draft:
        main, scope = self.main, Scope(prefix=f"{name}_")
        report, errors = main.context.report, main.context.report.errors
        declared = declare_inputs(item, main.bindings, self.inputs, report, {})
        add_inputs(scope, item, {**self.inputs, **declared})
        first = list(declared) or (self.network.inputs if self.network else [FAILED])
        context = replace(main.context, callees={**main.context.callees, "self": self.network})
        bindings = Bindings({}, main.bindings, scope.type_of)
        body = Body(context, scope, bindings, first[0] if len(first) == 1 else None)
        body.run(layers)
        outputs = read_outputs(item.get("outputs"), body)
        if errors != report.errors or not self.outputs or not all(scope.values.values()):
            raise Poisoned
        readings, inputs = Readings(scope), {value.name: value for value in scope.inputs}
        for layer, target in body.predicts.items():
            readings.declare(scope.read(layer, target.at), target, inputs)
        outputs = [readings.unpadded(value, item.at) for value in outputs]
        graph = scope.graph(name, outputs).slice(outputs)
        flat = inline(graph)
        if strays := [key for key in weights_of(flat) if key not in self._weights]:
            hint = "an entry can call `self` and the modules that the network uses"
            message = f"an entry cannot have weights of its own, such as `{strays[0]}`"
            raise error("bad-layer", message, item.key_at, hint=hint)
        self._claim_attributes(graph)
        records = {key: found.record for key, found in declared.items() if found}
        limited = with_ranges(with_lengths(records, flat), readings.targets.values())
        return Draft(name, graph, limited, predictions(readings, outputs))
