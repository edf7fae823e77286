"""train.py: the spec's settings, data, losses and metrics, over the kit's loop."""

from pathlib import Path
from typing import Any

from netc.ir import Code, call, literal
from netc.ir.network import Network, Record, Stage
from netc.passes import inline, multiply_adds
from netc.passes.towers import tower_count

from .helpers import Helpers
from .measures import measure_body
from .source import Names, defined_in, join_sections, statement, torch_imports
from .tower_file import tower_class
from .train_data import field_code, samples_code, source_code, vectors_code

_HEADER = '''"""Trains {name}. Written by netc from spec.yaml.

It needs requirements.txt, and not netc:
python train.py [--data PATH] [--epochs N] [--resume]; --help lists the other options.
"""'''


def _options(settings: Record) -> dict[str, Any]:
    options = dict(settings)
    if "optimizer" in options:
        name, chosen = options["optimizer"]
        options["optimizer"] = call("partial", Code(f"torch.optim.{name}"), **chosen)
    for key, module in (("schedule", "schedules"), ("best", "kit")):
        if key in options:
            options[key] = call(f"{module}.{options[key][0]}", **options[key][1])
    if "augment" in options:
        options["augment"] = [
            call(f"augment.{name}", **chosen) for name, chosen in options["augment"]
        ]
    return options


def _stage(stage: Stage, measures: list[Code]) -> Code:
    pairs = zip(measures, stage.steps, strict=True)
    steps = [call("kit.Step", measure, **_options(step.settings)) for measure, step in pairs]
    return call(
        "kit.Stage", steps if stage.steps[0].settings else measures[0], **_options(stage.settings)
    )


def write_train(network: Network, folder: Path) -> str:
    helpers = Helpers()
    functions: dict[str, str] = {}  # stages with one loss share a function
    stages = []
    for stage in network.stages:
        texts = (measure_body(network, step.objective, helpers) for step in stage.steps)
        names = [
            functions.setdefault(t, f"measure{len(functions) + 1 if functions else ''}")
            for t in texts
        ]
        stages.append(_stage(stage, list(map(Code, names))))
    model = Names(defined_in(helpers.sources)).take(network.name)
    inputs = [field_code(record) for record in network.fields.values()]
    extras = {"vectors": vectors_code(network, folder), "samples": samples_code(network)}
    constants = {key: Names([network.name]).take(key.upper()) for key in extras if extras[key]}
    settings = [
        "HERE = Path(__file__).resolve().parent",
        f"SEED = {network.seed}",
        *statement(0, "INPUTS = ", literal(inputs)),
        *statement(0, "DATA = ", source_code(network.data, folder)),
    ]
    for key, name in constants.items():
        settings += statement(0, f"{name} = ", literal(extras[key]))
    parts = f"HERE, {model}, INPUTS, DATA, STAGES, SEED"
    parts += "".join(f", {key}={name}" for key, name in constants.items())
    flat = inline(network.graph)
    towers, tower = tower_count(flat), tower_class(network)
    parts += f", multiply_adds={multiply_adds(flat)}"
    parts += f", tower=kit.Tower({tower}, count={towers})" * (towers > 1)
    main = [
        "def main() -> None:",
        *statement(1, "", f"kit.main(kit.Project({parts}))"),
    ]
    body = join_sections(
        ["\n".join(settings)],
        helpers.sources,
        [
            f"def {name}(model: {model}, batch: kit.Batch) -> kit.Measures:\n{text}"
            for text, name in functions.items()
        ],
        ["\n".join(statement(0, "STAGES = ", literal(stages))), "\n".join(main)],
        ['if __name__ == "__main__":\n    main()'],
    )
    keys = {key for stage in network.stages for key in stage.settings}
    modules = [*["augment"] * ("augment" in keys), "data", *["schedules"] * ("schedule" in keys)]
    standard, libraries = torch_imports(body)
    imports = [
        [*standard, "from functools import partial", "from pathlib import Path"],
        libraries,
        [
            "import kit",
            f"from kit import {', '.join(modules)}",
            f"from model import {network.name}" + f" as {model}" * (model != network.name),
            *[f"from tower import {tower}"] * (towers > 1),
        ],
    ]
    header = _HEADER.format(name=network.name)
    return "\n\n".join([header, *("\n".join(group) for group in imports), body])
