"""From a spec file to a checked `Network`."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from netc.diagnostics import Diagnostic, Error, error
from netc.ir import Graph, Value
from netc.ir.network import Entry, Network, Pretrained, Stage
from netc.ops._towers import MOST_TOWERS
from netc.passes import inline

from . import interface
from .bindings import Bindings
from .callees import Block, WholeNetwork, read_outputs
from .counting import check_size
from .data_section import read_data
from .document import Item
from .elaboration import FAILED, Body
from .entries import Draft, EntryReader, predictions
from .fitting import Fit, with_data_sizes
from .inputs import Declared
from .layer_syntax import check_class_name, check_name
from .leaks import check_losses
from .loading import load
from .outputs import Readings
from .overrides import SECTIONS, Overrides
from .records import for_training, input_records, with_lengths, with_ranges
from .report import Poisoned, Report, check_keys
from .scope import Scope
from .special_layers import SPECIAL_LAYERS
from .training import StageReader, stage_items
from .uses import Callee, Context


@contextmanager
def without_collection() -> Iterator[None]:
    """Nearly all that is made here is kept, so the collector's passes only cost time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def compile_spec(path: Path, overrides: Overrides = (), fit: Fit | None = None) -> Network:
    """Raises `Error` with every independent fault. `fit` is called only if a size is open."""
    report, network = Report(), None
    with without_collection(), report.outermost():
        document = load(path, overrides)
        check_size(document)
        compiler = Compiler(document, report)
        if fitted := compiler.fitted(fit):
            compiler = Compiler(fitted, report)
        network = compiler.network()
    if report.errors:
        raise Error(*report.found())
    assert network is not None
    return replace(network, remarks=report.found())


class Compiler:
    """One spec. Making it reads its blocks, modules and inputs; `network` reads the rest."""

    def __init__(self, document: Item, report: Report) -> None:
        self.document, self.report = document, report
        self.scope, self.context = Scope(), Context(report)
        self.readings = Readings(self.scope)
        self.bindings = Bindings(document.section("params"), types=self.scope.type_of)
        self.borrowable: dict[str, Declared] = {}  # the modules' inputs, which `like` can name
        self.pretrained: list[Pretrained] = []
        self.data: dict[str, Any] = {}
        self.blocks: list[Block] = []
        self._check_sections()
        self._declare_callees("block")
        self._declare_callees("module")
        self.inputs = self._declare_inputs()

    def _item(self, key: str) -> Item:
        return self.document.get(key) or Item({}, self.document.at)

    def _check_sections(self) -> None:
        with self.report.collecting():
            check_class_name(self._item("name"))
        with self.report.collecting():
            check_keys(self.document, "a spec", SECTIONS)
            interface.require_inputs(self.document)
            if not self.document.get("layers"):
                raise error("missing-key", "a spec needs `layers`", self.document.at)
        if not self._item("inputs").value or not self.document.get("layers"):
            raise Poisoned

    def _declare_inputs(self) -> dict[str, Declared]:
        bound: dict[str, Any] = {}
        with self.report.collecting():
            self.data, bound = read_data(self._item("data"), self.bindings)
            interface.check_bound_names(self.document)
        found = interface.declare_inputs(
            self.document, self.bindings, self.borrowable, self.report, bound
        )
        interface.add_inputs(self.scope, self.document, found)
        return {name: declared for name, declared in found.items() if declared}

    def _declare_callees(self, kind: Literal["block", "module"]) -> None:
        callees = self.context.callees
        for name, item in self.document.section(f"{kind}s").items():
            at, callee = item.key_at or item.at, None
            with self.report.collecting():
                check_name(name, at, f"a {kind}", attribute=kind == "module", number=False)
                if name in callees or name in SPECIAL_LAYERS or name == "self":
                    raise error("duplicate-name", f"`{name}` already has a meaning as a layer", at)
                if kind == "module" and item.get("spec"):
                    callee = self._other_spec(name, item)
                else:
                    self.blocks.append(Block(kind, name, item, self.bindings))
                    callee = self.blocks[-1].callee()
            callees[name] = callee

    def _other_spec(self, name: str, item: Item) -> Callee:
        errors = self.report.errors
        other = Compiler(item.value["spec"], self.report)
        self.borrowable |= {f"{name}.{key}": found for key, found in other.inputs.items()}
        network = other.network(errors, is_module=True)
        outputs: Sequence[Value] = network.graph.outputs
        if wanted := item.get("outputs"):
            body = Body(self.context, other.scope, self.bindings, None)
            outputs = [other.readings.finished(v, wanted.at) for v in read_outputs(wanted, body)]
        self.pretrained += [replace(p, module=f"{name}.{p.module}") for p in network.pretrained]
        if weights := item.get("weights"):
            self.pretrained.append(Pretrained(name, weights.value, network.graph, weights.at))
        return other.as_callee("module", name, outputs)

    def as_callee(
        self, kind: Literal["module", "self"], name: str, outputs: Sequence[Value]
    ) -> Callee:
        graph = self.scope.graph(self._name(), outputs).slice(outputs)
        labels = {v: target.type.labels for v in outputs if (target := self.readings.target(v))}
        return WholeNetwork(kind, name, graph, labels, self.context.size).callee()

    def _name(self) -> str:
        return str(self._item("name").value)

    def fitted(self, fit: Fit | None) -> Item | None:
        """The document with the sizes that the data gives, if any are open and there is data."""
        if self.report.errors:
            return None
        sources = interface.likely_sources(self.document, self.inputs)
        records = input_records(self.inputs, sources)
        return with_data_sizes(self.document, records, self.data, fit, self.report)

    def network(self, errors: int = 0, is_module: bool = False) -> Network:
        """`errors` is how many had been reported before this spec was opened."""
        body, outputs = self._layers()
        stages = self._stages(inline(self.scope.graph("", outputs)) if outputs else None, is_module)
        outputs = [self.readings.finished(value, self.document.at) for value in outputs]
        drafts = self._entries(body, outputs)
        for name in self.bindings.params:  # the unused ones too
            with self.report.collecting():
                self.bindings.param(name)
        if self.report.errors > errors or not outputs:
            raise Poisoned
        graph = self.scope.graph(self._name(), outputs)
        fields = input_records(self.inputs, [v.name for v in graph.slice(outputs).inputs])
        if self.scope.lengths:
            fields = with_lengths(fields, inline(graph))
        predicted = {name for draft in drafts for name in draft.predicts.values()}
        fields = with_ranges(fields, (v for v in graph.inputs if v.name in predicted))
        entries = tuple(
            Entry(d.name, d.graph, {**fields, **d.records}, d.predicts, d.decoding) for d in drafts
        )
        if not is_module:
            self._warn_of_unused(graph, entries, stages)
            self._proofread_unused_blocks()
        seed = self._item("train").get("seed")
        called = {node.module for node in graph.nodes}
        return Network(
            name=graph.name,
            graph=graph,
            fields=for_training(fields, (s.objective for stage in stages for s in stage.steps)),
            predicts=predictions(self.readings, outputs),
            entries=entries,
            stages=tuple(stages),
            seed=(seed and self.bindings.bind(seed).value) or 0,
            data=self.data,
            pretrained=tuple(p for p in self.pretrained if p.module.partition(".")[0] in called),
            resolved=self.document.plain(),
            remarks=(),
        )

    def _layers(self) -> tuple[Body, list[Value]]:
        """With the outputs, unless a layer has failed."""
        sources = interface.likely_sources(self.document, self.inputs)
        unknown = None if self.inputs.keys() >= set(sources) else FAILED
        above = sources[0] if len(sources) == 1 else unknown
        body = Body(self.context, self.scope, self.bindings, above)
        with self.report.collecting():
            if towers := self.document.get("towers"):
                count = self.bindings.bind(towers).value
                if type(count) is not int or not 1 <= count <= MOST_TOWERS:
                    raise towers.wrong(f"`towers` must be a whole number from 1 to {MOST_TOWERS}")
                self.context.towers = count
        body.read_settings(self.document)
        errors = self.report.errors
        body.run(self._item("layers"))
        self._read_predictions(body)
        modules = self.document.section("modules")
        for node in self.scope.nodes:
            name = node.module.partition(".")[0]
            if name in modules and getattr(node.op, "kind", "") != "module":
                message = f"a layer and a module are both named `{name}`"
                self.report.add(Diagnostic("duplicate-name", message, node.position))
        outputs: list[Value] = []
        with self.report.collecting():
            outputs = read_outputs(self.document.get("outputs"), body)
            if not self.document.get("outputs") and len(self.readings.declared) > 1:
                outputs += self.readings.other_answers(outputs[0])
        whole = errors == self.report.errors and all(self.scope.values.values())
        return body, outputs if whole else []

    def _read_predictions(self, body: Body) -> None:
        inputs = {v.name: v for v in self.scope.inputs if not v.type.lengths_of}
        for name, item in body.predicts.items():
            with self.report.collecting():
                self.scope.type_of(item.text("`predicts`"))  # an input that failed needs no more
                scores = self.scope.read(name, item.at)
                self.readings.declare(scores, item, inputs)

    def _stages(self, flat: Graph | None, is_module: bool) -> list[Stage]:
        stages = []
        with self.report.collecting():
            for item in stage_items(self._item("train"), self.bindings):
                with self.report.collecting():
                    # A module's `train` only says what it predicts; its images are another's.
                    own = item.updated({"augment": None}) if is_module else item
                    reader = StageReader(
                        self.readings, self.inputs, self.bindings, self.report, own
                    )
                    stage = reader.read(flat)
                    if stage is None and flat and self.document.get("train"):
                        hint = "write `loss`, or put `predicts: INPUT` on the last layer"
                        raise error("missing-key", "`train` needs a `loss`", item.key_at, hint=hint)
                    for step in stage.steps if stage else ():
                        check_losses(self.scope, step.objective, item.at)
                    stages += [stage] if stage else []
        return stages

    def _entries(self, body: Body, outputs: Sequence[Value]) -> list[Draft]:
        """Without `outputs`, entries are still checked as far as they can be."""
        own = self.as_callee("self", "self", outputs) if outputs else None
        reader = EntryReader(body, self.readings, self.inputs, own, outputs)
        drafts = []
        with self.report.collecting():
            named = self.document.section("entries") or {"model": Item({}, self.document.at)}
            ordered = sorted(named.items(), key=lambda entry: entry[0].lower() != "model")
            for index, (name, item) in enumerate(ordered):
                with self.report.collecting():
                    drafts.append(reader.read(name, item, is_first=index == 0))
        return drafts

    def _proofread_unused_blocks(self) -> None:
        """Their faults are warnings: a file of blocks may hold some for another spec's needs."""
        faults = Report()
        with faults.outermost():
            for block in self.blocks:
                if not block.is_used:
                    within = (f", in the unused {block.kind} `{block.name}`",)
                    context = replace(self.context, report=faults)
                    body = Body(context, Scope(), self.bindings, None, within=within)
                    body.proofread(block.item.value["layers"])
        for fault in faults.found():
            self.report.add(replace(fault, severity="warning"))

    def _warn_of_unused(
        self, graph: Graph, entries: Sequence[Entry], stages: Sequence[Stage]
    ) -> None:
        wanted = [*graph.outputs, *(v for entry in entries for v in entry.graph.outputs)]
        wanted += [
            v for stage in stages for step in stage.steps for v in step.objective.graph.inputs
        ]
        used = set(graph.slice(wanted).nodes)
        hint = "check the `from` of the layers below it"
        for node in graph.nodes:
            is_layer = node.outputs[0].name and node.layer in self.scope.upcoming
            if node not in used and is_layer and not node.skipped:
                message = f"no output or loss reads `{node.layer}`"
                self.report.add(
                    Diagnostic("unused-layer", message, node.position, "", hint, severity="warning")
                )
