"""The body of a function of train.py that gives a batch's losses and metrics."""

from netc.ir import Code, Graph, call, literal
from netc.ir.network import Network, Objective

from .bodies import write_body
from .helpers import Helpers
from .model_file import scaling_nodes, training_graph, training_methods
from .source import Names, docstring
from .step_writer import StepWriter
from .steps import Step


def measure_body(network: Network, objective: Objective, helpers: Helpers) -> str:
    training, scaling = training_graph(network, objective), scaling_nodes(network, objective)
    from_batch = {value: value.name for value in network.graph.inputs} | dict(objective.from_batch)
    graph = Graph("measure", tuple(from_batch), (*scaling, *objective.graph.nodes), ())
    writer = StepWriter(graph, helpers, {}, lambda node: "model" if node in scaling else None)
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
    names = Names(helpers.names, {"model", "batch", "kit", "x", "y", "z"})
    lines = [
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
