"""`netc train --sweep`."""

from pathlib import Path
from typing import Any

import typer

from .printing import print_json, print_table, reported


def run_sweep(
    spec: Path, sweeps: list[str], output: Path | None, as_json: bool, **options: Any
) -> None:
    from netc.api.sweeping import sweep
    from netc.reporting.runs import figures

    with reported(as_json):
        swept = sweep(spec, sweeps, output, **options)
    if as_json:
        print_json(swept)
    else:
        found = [figures(variant.outcome.kept) for variant in swept.variants]
        names = list(dict.fromkeys(name for one in found for name in one))
        head = [*swept.variants[0].settings, "status"]
        rows = [
            [
                *v.settings.values(),
                v.outcome.status,
                *(f"{one[n]:.4g}" if n in one else "" for n in names),
            ]
            for v, one in zip(swept.variants, found, strict=True)
        ]
        print_table([[*head, *names], *rows], "<" * len(head) + ">" * len(names))
        print(f"wrote {swept.page}")
    if any(variant.outcome.status != "finished" for variant in swept.variants):
        raise typer.Exit(1)
