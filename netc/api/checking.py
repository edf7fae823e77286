"""`netc check`."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from netc.diagnostics import Diagnostic
from netc.ir import Call, Graph, Op
from netc.ir.network import Network, Record
from netc.ops._ragged import FillPadding, Lengths
from netc.ops.encoding import ScalePixels, Standardise
from netc.passes import inline, multiply_adds, weights_of
from netc.spec import Overrides, compile_spec, without_collection

from .faults import Location, reporting
from .tower_report import TowerReport, report_towers

if TYPE_CHECKING:
    from .data_report import DataReport


@dataclass(frozen=True)
class LayerRow:
    name: str
    op: str
    shape: list[int | str]  # a free size is text
    towers: int
    parameters: int
    multiply_adds: int  # for one example, counting a free axis as 1
    remark: str


@dataclass(frozen=True)
class Summary:
    name: str
    layers: list[LayerRow]
    parameters: int
    multiply_adds: int
    entries: list[str]
    data: "DataReport | None"
    remarks: tuple[Diagnostic, ...]
    towers: TowerReport | None


def _rows(graph: Graph) -> list[LayerRow]:
    """One for each input and each of the network's own layers; a block's is the sum of its own."""

    def sizes(shape: Sequence[object]) -> list[int | str]:
        return [int(size) if isinstance(size, int) else str(size) for size in shape]

    rows = {
        v.name: LayerRow(v.name, "input", sizes(v.type.shape), 1, 0, 0, "")
        for v in graph.inputs
        if not v.type.lengths_of
    }
    inputs = set(graph.inputs)
    counted: set[str] = set()  # a module's weights count at its first call
    for node in graph.nodes:
        scales = isinstance(node.op, ScalePixels | Standardise) and node.inputs[0] in inputs
        if node.skipped or scales or isinstance(node.op, FillPadding | Lengths):
            continue
        alone = Graph("", tuple(dict.fromkeys(node.inputs)), (node,), node.outputs)
        flat = inline(alone) if isinstance(node.op, Call) else alone
        found = node.outputs[0].type
        copies = math.prod(int(size) for _, size in found.folded if isinstance(size, int))
        weights = {name: w for name, w in weights_of(flat).items() if name not in counted}
        parameters = sum(w.size for w in weights.values() if w.learned and not w.tied_to)
        counted.update(weights)
        name = node.op.graph.name if isinstance(node.op, Call) else node.op.op
        remark = node.op.remark(*(v.type for v in node.inputs)) if isinstance(node.op, Op) else ""
        before = rows.pop(node.layer, None) or LayerRow("", "", [], 1, 0, 0, "")
        ops = before.op.split(", ") if before.op else []
        shown = {"fold": "map", "unfold": "map", "constant": "", "standardise": ""}.get(name, name)
        rows[node.layer] = LayerRow(
            node.layer,
            ", ".join(dict.fromkeys([*ops, shown] if shown else ops)),
            sizes(found.shape),
            found.towers,
            before.parameters + parameters,
            before.multiply_adds + copies * multiply_adds(flat),
            before.remark or remark,
        )
    return list(rows.values())


def compile_as_it_stands(spec: Location, data: Location | None, overrides: Overrides) -> Network:
    """Open sizes come from `data`, or from the spec's own data if that is on this machine."""

    def fit(inputs: Sequence[Record], source: Record, needed: bool) -> Sequence[Record] | None:
        at_hand = source["rows"] or os.path.exists(source["location"] or "")
        if not data and not at_hand:
            return None
        from .sources import fit_records

        return fit_records(inputs, source, data)

    return compile_spec(Path(spec), overrides, fit)


@reporting
@without_collection()
def check(spec: Location, *, data: Location | None = None, overrides: Overrides = ()) -> Summary:
    """Validate a spec, and with `data` its data too. It downloads nothing unless `data` asks."""
    network = compile_as_it_stands(spec, data, overrides)
    report = None
    if data:
        from .data_report import report_data

        report = report_data(network, data)
    rows = _rows(network.graph)
    return Summary(
        network.name,
        rows,
        sum(row.parameters for row in rows),
        sum(row.multiply_adds for row in rows),
        [entry.name for entry in network.entries],
        report,
        network.remarks,
        report_towers(network),
    )
