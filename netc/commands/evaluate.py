from typing import Annotated

import typer

from . import options
from .printing import describe_model, print_json, print_table, remark, reported


def command(
    model_file: options.ModelFile,
    data: Annotated[
        str, typer.Option(metavar="PATH", help="A file, a folder or a data set's name.")
    ],
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="By default test, or else val, or else all.")
    ] = None,
    device: options.RunDevice = "auto",
    encoding: options.Encoding = "utf-8",
    decimal: options.Decimal = None,
    as_json: options.Json = False,
) -> None:
    """Measure a model on data with answers, overall and for each class."""
    from netc.api.inference import evaluate, load
    from netc_runtime.data import unreadable_report

    with reported(as_json):
        model = load(model_file, device)
        result = evaluate(model, data, split=split, encoding=encoding, decimal=decimal)
        describe_model(model)
    if result.unreadable:
        remark(f"warning: {unreadable_report(result.unreadable)}")
    if as_json:
        print_json(result)
        return
    print(f"{result.split}: {result.examples:,} example{'s' * (result.examples != 1)}")
    for name, scores in result.outputs.items():
        about = name if scores.predicts in (None, name) else f"{scores.predicts} (from {name})"
        figures = (f"{key} {value:.4g}" for key, value in scores.metrics.items())
        print(f"{about}:", *figures, sep="  ")
        if scores.classes:
            keys = list(scores.classes[0])
            rows = [
                [f"{v:.3f}" if isinstance(v, float) else v for v in c.values()]
                for c in scores.classes
            ]
            print()
            print_table([keys, *rows], "<" + ">" * (len(keys) - 1))
