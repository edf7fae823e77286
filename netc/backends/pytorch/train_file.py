"""train.py: the spec's settings, data, losses and metrics, over the kit's loop."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netc.ir import Code, Graph, call, literal, unless
from netc.ir.network import Network, Objective, Record, Stage
from netc.ops.dense import Embed
from netc.passes import inline

from .bodies import write_body
from .helpers import Helpers
from .model_file import entry_method, scaling_nodes, training_graph, training_methods
from .source import Names, defined_in, docstring, join_sections, statement, torch_imports
from .step_writer import StepWriter
from .steps import Step

_FIELD_DEFAULTS = {
    "fit_by": "crop",
    "interpolation": "bilinear",
    "target": False,
    "shortest": 1,
    "eos": False,
    "dither": False,
    "distribution": "normal",
}
_SOURCE_DEFAULTS = {"test": 0.0, "seed": 0, "encoding": "utf-8"}
_HEADER = '''"""Trains {name}. Written by netc from spec.yaml.

It needs requirements.txt, and not netc:
python train.py [--data PATH] [--epochs N] [--resume] [--device auto|cuda|cpu]
"""'''


def _chosen(record: Record, defaults: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in record.items() if value != defaults.get(key)}


def _field(record: Record) -> Code:
    options = _chosen(record, _FIELD_DEFAULTS)
    return call(f"data.{options.pop('kind').capitalize()}", options.pop("name"), **options)


def _path(path: str, folder: Path) -> Code:
    """Relative, so that the project can move to another machine with its data."""
    if Path(path).drive == folder.absolute().drive:
        path = os.path.relpath(path, folder.resolve())
    return Code(f"HERE / {literal(Path(path).as_posix())}")


def _vectors(network: Network, folder: Path) -> list[Code]:
    """The embeddings that start from a file, each with the input whose tokens it holds."""
    flat = inline(network.graph)
    texts = {value: value.name for value in flat.inputs}
    found = {}
    for node in flat.nodes:
        if node.inputs and node.outputs[0].type.is_text:
            texts[node.outputs[0]] = texts[node.inputs[0]]
        if isinstance(node.op, Embed) and node.op.vectors:
            path = _path(node.op.vectors, folder)
            found[node.module] = call("kit.Vectors", node.module, texts[node.inputs[0]], path)
    return list(found.values())


def _source(record: Record, folder: Path) -> Code:
    options = _chosen(record, _SOURCE_DEFAULTS)
    if "rows" in options:
        options["rows"] = list(options["rows"])
    for key in ("location", "base"):
        if key in options and os.path.isabs(options[key]):
            options[key] = _path(options[key], folder)
    return call("data.Source", **options)


def _measure(name: str, network: Network, objective: Objective, helpers: Helpers) -> str:
    training, scaling = training_graph(network, objective), scaling_nodes(network, objective)
    from_batch = {value: value.name for value in network.graph.inputs} | dict(objective.from_batch)
    graph = Graph(name, tuple(from_batch), (*scaling, *objective.graph.nodes), ())
    writer = StepWriter(graph, helpers, str, lambda node: "model" if node in scaling else None)
    variables = {
        writer.stand_ins[value]: f"batch[{literal(key)}]" for value, key in from_batch.items()
    }
    method = training_methods(network)[training.outputs]
    arguments = ", ".join(writer.stand_ins[value] for value in training.inputs)
    expression = f"kit.full_precision(model{f'.{method}' * (method != 'forward')}({arguments}))"
    first = Step(
        "outputs", expression, {writer.stand_in(value, ""): value for value in training.outputs}
    )
    steps = [first, *writer.steps(graph.nodes)]
    losses, metrics = (
        {key: Code(writer.stand_ins[value]) for key, value in found.items()}
        for found in (objective.losses, objective.metrics)
    )
    names = Names([*defined_in(helpers.sources), "model", "batch", "kit", "x", "y", "z"])
    lines = [
        f"def {name}(model: {network.name}, batch: kit.Batch) -> kit.Measures:",
        *docstring(1, "The losses and the metrics, each with one number for each example."),
        *write_body(
            1,
            steps,
            variables,
            call("kit.Measures", losses=losses, metrics=metrics),
            names,
            lambda _: "",
            keep_first=True,
        ),
    ]
    return "\n".join(lines)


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


def _samples(network: Network) -> Code | None:
    """The first entry that draws the network's image from inputs that training has."""
    for entry in network.entries:
        inputs = [value.name for value in entry.graph.inputs]
        noises = {
            name: record for name, record in entry.fields.items() if record["kind"] == "noise"
        }
        own = [name for name in inputs if entry.fields.get(name) != network.fields.get(name)]
        for index, value in enumerate(entry.graph.outputs):
            name = entry.predicts.get(value.name, "")
            is_image = network.fields.get(name, {}).get("kind") == "image"
            if is_image and {*own} <= noises.keys() and name not in own:
                return call(
                    "kit.Samples",
                    entry_method(network, entry),
                    [_field(noises[name]) if name in noises else name for name in inputs],
                    name,
                    output=unless(0, index),
                    logits=unless(
                        False, bool(network.fields[name]["levels"]) and not value.type.probabilities
                    ),
                    decoded=unless(False, bool(entry.decoding)),
                )
    return None


def write_train(network: Network, folder: Path) -> str:
    helpers = Helpers()
    functions: dict[str, str] = {}  # stages with one loss share a function
    stages = []
    for stage in network.stages:
        texts = (_measure("measure", network, step.objective, helpers) for step in stage.steps)
        names = [
            functions.setdefault(t, f"measure{len(functions) + 1 if functions else ''}")
            for t in texts
        ]
        stages.append(_stage(stage, list(map(Code, names))))
    inputs = [_field(record) for record in network.fields.values()]
    extras = {"vectors": _vectors(network, folder), "samples": _samples(network)}
    extras = {key: value for key, value in extras.items() if value}
    settings = [
        "HERE = Path(__file__).resolve().parent",
        f"SEED = {network.seed}",
        *statement(0, "INPUTS = ", literal(inputs)),
        *statement(0, "DATA = ", _source(network.data, folder)),
        *(line for k, v in extras.items() for line in statement(0, f"{k.upper()} = ", literal(v))),
    ]
    parts = f"HERE, {network.name}, INPUTS, DATA, STAGES, SEED"
    parts += "".join(f", {key}={key.upper()}" for key in extras)
    main = [
        "def main() -> None:",
        *statement(1, "", f"kit.main(kit.Project({parts}))"),
    ]
    body = join_sections(
        ["\n".join(settings)],
        helpers.sources,
        [text.replace("def measure(", f"def {name}(", 1) for text, name in functions.items()],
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
            f"from model import {network.name}",
        ],
    ]
    header = _HEADER.format(name=network.name)
    return "\n\n".join([header, *("\n".join(group) for group in imports), body])
