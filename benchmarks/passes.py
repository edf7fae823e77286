"""What each of the `cpu` target's passes gains: the target, and the target without that pass.

python benchmarks/passes.py BUILD DATA [LARGE_BATCH]

It runs the first rows of DATA's `val` split, or else of its `train` split.
"""

import itertools
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from timing import alternate, print_columns, print_machine, print_row, shown

import netc_runtime
from netc.api.folder import stored_provenance
from netc.api.onnx_files import Draft
from netc.api.sources import source_of
from netc.api.weight_files import read_weights
from netc.passes.speed import TARGETS, apply
from netc.passes.speed.batching import best_rows
from netc.spec import compile_spec
from netc_runtime.contract import Form
from netc_runtime.data import Examples
from netc_runtime.data.splits import bind


def models(draft: Draft, scratch: Path) -> dict[str, netc_runtime.Model]:
    passes = [*TARGETS["cpu"].simplify, *TARGETS["cpu"].specialise]
    whole = apply(passes, draft.plain)
    rows, found = best_rows(draft.plain), {}
    variants = {"nothing": (whole, rows)} | ({"pieces": (whole, None)} if rows else {})
    for left_out in passes[1:]:  # the first only clears the way for the others
        program = apply([one for one in passes if one is not left_out], draft.plain)
        if [node.op for node in program.graph.nodes] != [node.op for node in whole.graph.nodes]:
            variants[left_out.__name__] = program, rows
    for name, (program, rows) in variants.items():
        replace(draft, form=Form("cpu", rows=rows)).write(program, scratch / "model.onnx")
        found[name] = netc_runtime.load(scratch / "model.onnx", "cpu")
    return found


def main(build: str, location: str, large: str = "32") -> None:
    folder = Path(build)
    network, weights = compile_spec(folder / "spec.yaml"), folder / "weights.safetensors"
    stored = read_weights(weights), stored_provenance(folder)
    draft = Draft.of(network, network.entries[0], *stored, Form("cpu"))
    tables = source_of(network.data, location).read(draft.contract.required)
    table, fields = bind(tables.get("val", tables["train"]), draft.contract.required)
    examples = Examples(fields, table.select(np.arange(int(large))))
    with tempfile.TemporaryDirectory() as scratch:
        loaded = models(draft, Path(scratch))
    seconds = []
    for size, calls in ((1, 16), (int(large), 1)):
        batches = itertools.cycle([arrays for _, arrays in examples.in_order(size)])
        work = {name: lambda m=m, b=batches: m.run_batch(next(b)) for name, m in loaded.items()}
        alternate(work, 1, 2)  # the third large batch opens a second session
        seconds.append(alternate(work, 5, calls))
    print_machine()
    print_columns("Without", "Batch 1", f"Batch {large}")
    for name in loaded:
        print_row(name, *(f"{shown(s[name])}, {s[name] / s['nothing']:.2f}x" for s in seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
