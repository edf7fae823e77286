import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from netc.diagnostics import Error

from . import options
from .printing import json_line, plain, print_json, print_table, remark

if TYPE_CHECKING:
    from netc.api.checking import LayerRow, Summary
    from netc.api.data_report import DataReport, SequenceFacts
    from netc.api.tower_report import TowerReport

_MOST_CLASSES = 30


def _cells(row: "LayerRow") -> list[object]:
    def shared(total: int) -> str:
        return f"{row.towers} x {total // row.towers:,}" if total and row.towers > 1 else ""

    shape = f"[{', '.join(map(str, row.shape))}]"
    work = row.multiply_adds
    return [
        row.name,
        row.op,
        shape,
        row.parameters or "",
        shared(row.parameters),
        work or "",
        shared(work),
        row.remark,
    ]


def _print_layers(spec: Path, summary: "Summary") -> None:
    print(f"{summary.name} ({spec})")
    rows: list[list[object]] = [
        ["layer", "op", "shape", "parameters", "by tower", "multiply-adds", "by tower", ""],
        *map(_cells, summary.layers),
        ["total", "", "", summary.parameters, "", summary.multiply_adds, "", ""],
    ]
    if all(row.towers == 1 for row in summary.layers):
        print_table([[*row[:4], row[5], row[7]] for row in rows], "<<<>><")
    else:
        print_table(rows, "<<<>>>><")


def _print_towers(report: "TowerReport") -> None:
    stage = f" in stage {report.stage}" if report.stage and report.stage > 1 else ""
    free = f", counting {' and '.join(report.free_axes)} as 1" if report.free_axes else ""
    print(f"\nwith --towers: bytes in float32, for a batch of {report.batch:,}{stage}{free}")
    memory = [[index, *vars(tower).values()] for index, tower in enumerate(report.memory)]
    heads = ["tower", "weights", "gradients", "optimiser", "activations", "total"]
    print_table([heads, *memory], "<>>>>>")
    print()
    rows: list[list[object]] = [[c.layer, c.forward, c.backward] for c in report.crossings]
    forward = sum(crossing.forward for crossing in report.crossings)
    backward = sum(crossing.backward for crossing in report.crossings)
    print_table([["sent for", "forward", "backward"], *rows, ["total", forward, backward]], "<>>")


def _print_sequences(name: str, splits: "dict[str, SequenceFacts]", vocabulary: int | None) -> None:
    print(f"\n`{name}` has a vocabulary of {vocabulary:,}" if vocabulary else "")
    rows: list[list[object]] = [
        [name, "median length", "longest", "empty", "unknown" * bool(vocabulary)]
    ]
    for split, facts in splits.items():
        unknown = "" if facts.unknown is None else f"{facts.unknown:.1%}"
        rows.append([split, facts.median, facts.longest, facts.empty, unknown])
    print_table(rows, "<>>>>")


def _print_data(report: "DataReport") -> None:
    from netc_runtime.data import listing, unreadable_report

    print("\ndata: " + ", ".join(f"{count:,} {split}" for split, count in report.splits.items()))
    for name, columns in report.columns.items():
        print(f"`{name}` reads {listing(columns, 20)}")
    for name, splits in report.sequences.items():
        _print_sequences(name, splits, report.vocabularies.get(name))
    for name, classes in report.classes.items():
        print()
        rows = [[label, *counts.values()] for label, counts in classes.items()]
        print_table([[name, *report.splits], *rows[:_MOST_CLASSES]], "<" + ">" * len(report.splits))
        if rows[_MOST_CLASSES:]:
            print(f"and {len(rows) - _MOST_CLASSES:,} more, which --json lists")
    if report.unreadable:
        remark(f"warning: {unreadable_report(report.unreadable, 100)}")


def _show(spec: Path, result: "Summary | Error", as_json: bool) -> dict[str, Any]:
    """Print one spec's result, apart from the JSON that it returns."""
    if isinstance(result, Error):
        remark(str(result))
        return {"spec": spec, "errors": result.diagnostics}
    if not as_json:
        _print_layers(spec, result)
        if result.towers:
            _print_towers(result.towers)
        if result.data:
            _print_data(result.data)
    remark(*result.remarks)
    return {"spec": spec, **(plain(result) if as_json else {})}


def command(
    specs: Annotated[list[Path], typer.Argument(metavar="SPEC...", help="YAML specs.")],
    data: options.Data = None,
    overrides: options.Overrides = None,
    watching: Annotated[
        bool, typer.Option("--watch", help="Check again whenever one of their files is saved.")
    ] = False,
    as_json: options.Json = False,
) -> None:
    """Validate specs, and print each layer's shape, parameters and multiply-adds."""
    from netc.api.watching import watch

    for results in watch(*specs, data=data, overrides=overrides or ()):
        shown: list[dict[str, Any]] = []
        for spec, result in zip(specs, results, strict=True):
            if shown and not as_json:
                print()
            shown.append(_show(spec, result, as_json))
        whole = shown if len(specs) > 1 else shown[0]
        failed = any("errors" in result for result in shown)
        if not watching:
            if as_json:
                print_json(whole)
            raise typer.Exit(int(failed))
        print(json_line(whole) if as_json else "", flush=True)
        remark(f"{time.strftime('%X')} {'failed' if failed else 'ok'}; watching until Ctrl-C\n")
