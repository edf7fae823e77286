"""From a spec file to a checked `Network`."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from netc.diagnostics import Diagnostic, error
from netc.ir import Graph, Value
from netc.ir.network import Entry, Network, Pretrained, Record, Stage
from netc.passes import inline

from .bindings import Bindings, bare_param
from .callees import Block, WholeNetwork, read_outputs
from .document import Item
from .elaboration import SPECIAL_OPS, Body, Callee, Context
from .entries import EntryReader
from .inputs import ASSUMED_SIZE, Declared, declare, read_data
from .layer_syntax import check_name
from .loading import SECTIONS, SET, Loader, Overrides, override
from .outputs import Readings
from .report import Poisoned, Report, check_keys
from .scope import Scope
from .starts import read_starts
from .training import StageReader, stage_items

# It takes the inputs' records, the data's, and whether the spec cannot do without the data.
# It returns the inputs' records as fitted, or None if there is no data.
Fit = Callable[[Sequence[Record], Record, bool], Sequence[Record] | None]


def compile_spec(path: Path, overrides: Overrides = (), fit: Fit | None = None) -> Network:
    """Raises `Error` with every independent fault. `fit` is called only if a size is open."""
    report = Report()
    compiler = Compiler(Loader().load(path, overrides), report)
    network = None
    with report.collecting():
        compiler.declare_inputs()
        if fitted := compiler.fitted(fit):
            compiler = Compiler(fitted, report)
            compiler.declare_inputs()
        network = compiler.network()
    remarks = report.finish()
    assert network is not None
    return replace(network, remarks=remarks)


def _failed(body: Body, use: Any) -> Any:
    raise Poisoned


class Compiler:
    def __init__(self, document: Item, report: Report) -> None:
        self.document, self.report = document, report
        self.scope = Scope()
        self.readings = Readings(self.scope)
        self.bindings = Bindings(document.section("params"), types=self.scope.type_of)
        self.context = Context(report, 1)
        self.inputs: dict[str, Declared] = {}
        self.borrowable: dict[str, Declared] = {}  # the modules' inputs, which `like` can name
        self.pretrained: list[Pretrained] = []
        self.data: dict[str, Any] = {}

    def _item(self, key: str) -> Item:
        return self.document.get(key) or Item({}, self.document.at)

    def declare_inputs(self) -> None:
        with self.report.collecting():
            check_keys(self.document, "a spec", SECTIONS)
        for name in self.bindings.params:
            with self.report.collecting():
                self.bindings.param(name)
        self._declare_callees()
        bound: dict[str, Any] = {}
        with self.report.collecting():
            self.data, bound = read_data(self._item("data"), self.bindings)
        items = self.document.section("inputs")
        if not items:
            hint = "for example, `inputs: {x: {type: tensor, shape: [4]}}`"
            raise error("missing-key", "a spec needs `inputs`", self.document.at, hint=hint)
        with self.report.collecting():
            if bind := self._item("data").get("bind"):
                check_keys(bind, "`inputs`, which `bind` refers to,", items)
        for name, item in items.items():
            at = item.key_at or item.at
            with self.report.collecting():
                check_name(name, at, "an input", attribute=False)
                if name in bound:
                    item.mapping(f"the input `{name}`")
                    item = item.updated({"bind": Item.of(bound[name], at)})
                like = item.get("like")
                if like and self.report.errors and like.value not in self.borrowable:
                    raise Poisoned
                self.inputs[name] = declare(name, item, self.bindings, self.borrowable)
            self.scope.add_input(name, self.inputs[name].type if name in self.inputs else None, at)

    def _declare_callees(self) -> None:
        for kind in ("block", "module"):
            for name, item in self.document.section(f"{kind}s").items():
                at = item.key_at or item.at
                callee = Callee((), _failed)
                with self.report.collecting():
                    check_name(name, at, f"a {kind}", attribute=False)
                    check_name(name, at, f"a {kind}", attribute=kind == "module")
                    if name in (*self.context.callees, *SPECIAL_OPS, "self"):
                        raise error(
                            "duplicate-name", f"`{name}` already has a meaning as a layer", at
                        )
                    if kind == "module" and item.get("spec"):
                        callee = self._other_spec(name, item)
                    else:
                        callee = Block(kind, name, item, self.bindings).callee()  # type: ignore[arg-type]
                self.context.callees[name] = callee

    def _other_spec(self, name: str, item: Item) -> Callee:
        errors = self.report.errors
        other = Compiler(item.value["spec"], self.report)
        other.declare_inputs()
        self.borrowable |= {f"{name}.{key}": found for key, found in other.inputs.items()}
        network = other.network(is_module=True)
        if errors != self.report.errors:
            raise Poisoned
        outputs: Sequence[Value] = network.graph.outputs
        if wanted := item.get("outputs"):
            body = Body(self.context, other.scope, self.bindings, {}, {})
            outputs = [other.readings.finished(v, wanted.at) for v in read_outputs(wanted, body)]
        self.pretrained += [replace(p, module=f"{name}.{p.module}") for p in network.pretrained]
        if weights := item.get("weights"):
            self.pretrained.append(Pretrained(name, weights.value, network.graph, weights.at))
        return other.as_callee("module", name, outputs)

    def as_callee(self, kind: Any, name: str, outputs: Sequence[Value]) -> Callee:
        graph = self.scope.graph(self.document.value["name"].text("`name`"), outputs).slice(outputs)
        labels = {v: target.type.labels for v in outputs if (target := self.readings.target(v))}
        return WholeNetwork(kind, name, graph, labels).callee()

    def _likely_sources(self) -> list[str]:
        """The inputs that are not answers, as far as can be told before the layers are read."""
        layers, train = self._item("layers"), self._item("train")
        predicted = {
            found.plain()
            for item in layers.walk()
            if (found := item.get("predicts")) and found.written
        }
        losses = [str(loss.plain()) for item in train.walk() if (loss := item.get("loss"))]
        classes = {
            name for name, found in self.inputs.items() if found.record["kind"] in ("class", "mask")
        }
        names = list(self.document.section("inputs"))
        for answers in (predicted, classes, set(re.findall(r"\w+", " ".join(losses)))):
            names = [name for name in names if name not in answers] or names
        return names

    def _records(self, sources: Sequence[str]) -> dict[str, Record]:
        records = {
            n: {**found.record, "target": n not in sources} for n, found in self.inputs.items()
        }
        image = next((record for record in records.values() if record["kind"] == "image"), {})
        for record in records.values():
            if record["kind"] == "mask" and image:  # a mask is framed as its image is
                size, mask_size = min(image["shape"][1:]), min(record["shape"])
                resize = image["resize"] and image["resize"] * mask_size // size
                record |= {"resize": resize, "fit_by": image["fit_by"]}
        return dict(records)

    def fitted(self, fit: Fit | None) -> Item | None:
        """The document with the sizes that the data gives, if there is data.

        Those are each `auto`, and a `classes` that is a param which --set has not given.
        """
        items, params = self.document.section("inputs"), self.bindings.params
        automatic = {name: key for name, found in self.inputs.items() if (key := found.automatic)}
        records = self._records(self._likely_sources())
        open_keys = dict(automatic)
        for name, record in records.items():
            param = bare_param(items[name].get("classes"), params)
            is_default = param and params[param].at.source.name != SET and not record.get("labels")
            if record["kind"] == "class" and is_default:
                open_keys[name], records[name] = "classes", {**record, "count": None}
        if not open_keys or self.report.errors:
            return None
        found = fit(list(records.values()), self.data, bool(automatic)) if fit else None
        if found is None:
            for name, key in automatic.items():
                message = (
                    f"`{name}` takes its `{key}` from the data; {ASSUMED_SIZE} is assumed here"
                )
                at = (items[name].get(key) or items[name]).at
                self.report.add(
                    Diagnostic("assumed-size", message, at, hint="pass --data", severity="note")
                )
            return None
        document = self.document
        for record in found:
            if key := open_keys.get(name := record["name"], ""):
                written = items[name].get(key)
                at, param = (written or items[name]).at, bare_param(written, params)
                value = Item.of(record["count" if key == "classes" else key], at)
                document = override(
                    document, f"params.{param}" if param else f"inputs.{name}.{key}", value, at
                )
        return document

    def network(self, is_module: bool = False) -> Network:
        errors = self.report.errors
        body = self._layers()
        flat = None
        outputs: list[Value] = []
        with self.report.collecting():
            outputs = read_outputs(self.document.get("outputs"), body)
        if errors == self.report.errors and outputs:
            flat = inline(self.scope.graph("", outputs))
        stages = self._stages(flat)
        name = self.document.value["name"]
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name.text("`name`")):
            raise name.wrong(
                "`name` names a Python class: use letters, digits and _", code="bad-name"
            )
        if self.report.errors or not outputs:
            raise Poisoned
        outputs = [self.readings.finished(value, self.document.at) for value in outputs]
        reader = EntryReader(
            body, self.readings, self.inputs, self.as_callee("self", "self", outputs)
        )
        named = self.document.section("entries") or {"model": Item({}, self.document.at)}
        drafts = [reader.read(key, item, outputs) for key, item in named.items()]
        graph = self.scope.graph(name.value, outputs)
        fields = self._records([value.name for value in graph.slice(outputs).inputs])
        entries = tuple(
            Entry(draft.name, draft.graph, {**fields, **draft.records}, draft.predicts)
            for draft in drafts
        )
        if not is_module:
            self._warn_of_unused(graph, entries, stages)
        seed = self._item("train").get("seed")
        return Network(
            name=name.value,
            graph=graph,
            fields=fields,
            predicts=reader.predicts(self.readings, outputs),
            entries=entries,
            stages=tuple(stages),
            seed=self.bindings.bind(seed).value if seed else 0,
            data=self.data,
            pretrained=tuple(self.pretrained),
            resolved=self.document.plain(),
            remarks=(),
        )

    def _layers(self) -> Body:
        sources = self._likely_sources()
        body = Body(
            self.context,
            self.scope,
            self.bindings,
            {},
            {},
            above=sources[0] if len(sources) == 1 else None,
        )
        with self.report.collecting():
            if towers := self.document.get("towers"):
                count = self.bindings.bind(towers).value
                if isinstance(count, bool) or not isinstance(count, int) or not 1 <= count <= 1024:
                    raise towers.wrong("`towers` must be a whole number from 1 to 1024")
                self.context.towers = count
        with self.report.collecting():
            init = self.document.get("init")
            body.starts = read_starts(init and self.bindings.bind(init))
        with self.report.collecting():
            body.defaults = self.document.section("defaults")
            body.check_defaults()
        if not self.document.get("layers"):
            raise error("missing-key", "a spec needs `layers`", self.document.at)
        body.run(self.document.value["layers"])
        inputs = {value.name: value for value in self.scope.inputs}
        for name, item in body.predicts.items():
            with self.report.collecting():
                if item.value in self.scope.values:
                    self.scope.read_item(item)
                self.readings.declare(self.scope.read(name, item.at), item, inputs)
        modules = self.document.section("modules")
        for node in self.scope.nodes:
            if node.module == node.layer in modules and getattr(node.op, "kind", "") != "module":
                message = f"a layer and a module are both named `{node.layer}`"
                self.report.add(Diagnostic("duplicate-name", message, node.position))
        return body

    def _stages(self, flat: Graph | None) -> list[Stage]:
        stages = []
        with self.report.collecting():
            for item in stage_items(self._item("train")):
                with self.report.collecting():
                    stage = StageReader(self.readings, self.bindings, self.report, item).read(flat)
                    if stage is None and flat and self.document.get("train"):
                        hint = "write `loss`, or put `predicts: INPUT` on the last layer"
                        raise error("missing-key", "`train` needs a `loss`", item.key_at, hint=hint)
                    stages += [stage] if stage else []
        return stages

    def _warn_of_unused(
        self, graph: Graph, entries: Sequence[Entry], stages: Sequence[Stage]
    ) -> None:
        wanted = [*graph.outputs, *(v for entry in entries for v in entry.graph.outputs)]
        wanted += [value for stage in stages for value in stage.objective.graph.inputs]
        used = set(graph.slice(wanted).nodes)
        for node in graph.nodes:
            if node not in used and node.outputs[0].name and not node.skipped:
                message = f"no output or loss reads `{node.layer}`"
                hint = "check the `from` of the layers below it"
                self.report.add(
                    Diagnostic(
                        "unused-layer", message, node.position, hint=hint, severity="warning"
                    )
                )
