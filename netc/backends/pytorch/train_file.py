"""train.py: the spec's settings, data, losses and metrics, over the kit's loop."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from netc.ir import Code, call, literal
from netc.ir.network import Network, Record, Stage, Step
from netc.passes import inline, multiply_adds
from netc.passes.towers import tower_count

from .helpers import Helpers
from .measures import measure_body
from .source import Names, imports, join_sections, names_in, statement
from .tower_file import tower_class
from .train_data import field_code, samples_code, source_code, vectors_code

_OWN_NAMES = {
    *("HERE", "SEED", "INPUTS", "DATA", "VECTORS", "SAMPLES", "STAGES", "Path", "partial"),
    *("kit", "augment", "data", "schedules", "main", "project"),
}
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


def _settings(network: Network, extras: Mapping[str, Any], folder: Path) -> str:
    values = {
        "HERE": Code("Path(__file__).resolve().parent"),
        "SEED": network.seed,
        "INPUTS": [field_code(record) for record in network.fields.values()],
        "DATA": source_code(network.data, folder),
        **{key.upper(): value for key, value in extras.items()},
    }
    lines = (statement(0, f"{name} = ", literal(value)) for name, value in values.items())
    return "\n".join(itertools.chain(*lines))


def _main(network: Network, model: str, extras: Iterable[str]) -> str:
    towers = tower_count(inline(network.graph))
    project = call(
        "kit.Project",
        *map(Code, ("HERE", model, "INPUTS", "DATA", "STAGES", "SEED")),
        **{key: Code(key.upper()) for key in extras},
        multiply_adds=multiply_adds(inline(network.graph)),
        tower=call("kit.Tower", Code(tower_class(network)), count=towers) if towers > 1 else None,
    )
    lines = statement(1, "project = ", project)
    return "\n".join(["def main() -> None:", *lines, "    kit.main(project)"])


def _imports(network: Network, model: str, used: set[str]) -> str:
    modules = [name for name in ("augment", "data", "schedules") if name in used]
    own = [
        "import kit",
        f"from kit import {', '.join(modules)}",
        f"from model import {network.name}" + f" as {model}" * (model != network.name),
        *[f"from tower import {tower_class(network)}"] * (tower_count(inline(network.graph)) > 1),
    ]
    return imports(used, ["from functools import partial", "from pathlib import Path"], own)


def write_train(network: Network, folder: Path) -> str:
    helpers = Helpers("")
    names = Names(helpers.names, _OWN_NAMES, {tower_class(network)})
    functions: dict[str, str] = {}  # by their bodies: stages with one loss share a function

    def measure(step: Step) -> Code:
        if (text := measure_body(network, step.objective, helpers)) not in functions:
            functions[text] = names.take(f"measure_{step.settings.get('name', '')}".rstrip("_"))
        return Code(functions[text])

    stages = [_stage(stage, list(map(measure, stage.steps))) for stage in network.stages]
    model = names.take(network.name)
    extras = {"vectors": vectors_code(network, folder), "samples": samples_code(network)}
    extras = {key: value for key, value in extras.items() if value}
    body = join_sections(
        [_settings(network, extras, folder)],
        helpers.sources(),
        [
            f"def {name}(model: {model}, batch: kit.Batch) -> kit.Measures:\n{text}"
            for text, name in functions.items()
        ],
        ["\n".join(statement(0, "STAGES = ", literal(stages))), _main(network, model, extras)],
        ['if __name__ == "__main__":\n    main()'],
    )
    header = _HEADER.format(name=network.name)
    return "\n\n".join([header, _imports(network, model, names_in(body)), body])
