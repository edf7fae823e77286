"""The `entries` section: other ways to run the same weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from netc.diagnostics import error
from netc.ir import Free, Graph, Value
from netc.ir.network import Record
from netc.passes import inline, weights_of

from .bindings import Bindings
from .callees import read_outputs
from .document import Item
from .elaboration import Body, Callee
from .inputs import Declared, declare
from .layer_syntax import check_name
from .outputs import Readings
from .report import Poisoned, check_keys
from .scope import Scope


@dataclass(frozen=True)
class Draft:
    name: str
    graph: Graph
    records: Mapping[str, Record]  # of the inputs that the network itself does not have so
    predicts: Mapping[str, str]


@dataclass(frozen=True)
class EntryReader:
    main: Body
    readings: Readings
    inputs: Mapping[str, Declared]
    network: Callee  # what `self` calls

    @staticmethod
    def predicts(readings: Readings, outputs: Sequence[Value]) -> dict[str, str]:
        return {v.name: target.name for v in outputs if (target := readings.target(v))}

    def read(self, name: str, item: Item, outputs: Sequence[Value]) -> Draft:
        at = item.key_at or item.at
        check_name(check_name(name, at, "an entry", attribute=False), at, "an entry")
        own_layers = item.get("layers")
        check_keys(
            item, f"the entry `{name}`", ["outputs", "layers", "inputs" if own_layers else "from"]
        )
        if item.key_at and (name in self.main.scope.values or name in self.main.context.callees):
            raise error("duplicate-name", f"an entry and a layer are both named `{name}`", at)
        if own_layers:
            return self._with_layers(name, item)
        scope = self.main.scope
        if wanted := item.get("outputs"):
            outputs = [self.readings.finished(v, at) for v in read_outputs(wanted, self.main)]
        start = item.get("from")
        given = [scope.read_item(inner) for inner in start.several()] if start else []
        graph = scope.graph(name, outputs).slice(outputs, given)
        cuts = [value for value in given if value not in scope.inputs]
        for value in cuts:
            derived = any(isinstance(size, Free) and size.steps for size in value.type.shape)
            if start and (
                value not in graph.inputs
                or value in outputs
                or derived
                or value.type.folded
                or value.type.pending
            ):
                hint = "it must be a layer that the outputs are computed from, with plain sizes"
                raise start.wrong(f"the entry cannot start at `{value.name}`", hint)
        records = {
            v.name: {
                "kind": "tensor",
                "name": v.name,
                "shape": [n if isinstance(n, int) else str(n) for n in v.type.shape],
            }
            for v in cuts
        }
        return Draft(name, graph, records, self.predicts(self.readings, outputs))

    def _with_layers(self, name: str, item: Item) -> Draft:
        scope, report = Scope(prefix=f"{name}_"), self.main.context.report
        errors = report.errors
        declared = {
            key: declare(
                check_name(key, inner.at, "an input", False), inner, self.main.bindings, self.inputs
            )
            for key, inner in item.section("inputs").items()
        }
        for key, found in ({**self.inputs, **declared}).items():
            scope.add_input(key, found.type, found.item.at)
        first = list(declared) or [
            v.name
            for v in self.main.scope.graph("", ()).slice(self.main.scope.nodes[-1].outputs).inputs
        ]
        context = replace(
            self.main.context, callees={**self.main.context.callees, "self": self.network}
        )
        bindings = Bindings({}, self.main.bindings, scope.type_of)
        body = Body(context, scope, bindings, {}, {}, above=first[0] if len(first) == 1 else None)
        body.run(item.value["layers"])
        if errors != report.errors:
            raise Poisoned
        readings, inputs = Readings(scope), {value.name: value for value in scope.inputs}
        for layer, target in body.predicts.items():
            readings.declare(scope.read(layer, target.at), target, inputs)
        outputs = read_outputs(item.get("outputs"), body)
        graph = scope.graph(name, outputs).slice(outputs)
        known = weights_of(inline(self.main.scope.graph("", ())))
        if strays := [key for key in weights_of(inline(graph)) if key not in known]:
            hint = "an entry can call `self` and the modules that the network uses"
            message = f"an entry cannot have weights of its own, such as `{strays[0]}`"
            raise error("bad-layer", message, item.key_at, hint=hint)
        records = {key: found.record for key, found in declared.items()}
        return Draft(name, graph, records, self.predicts(readings, outputs))
