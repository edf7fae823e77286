"""model.py."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from netc.ir import Graph, Node, Value
from netc.ir.network import Entry, Network, Objective
from netc.ops.encoding import ScalePixels, Standardise

from .class_text import write_class
from .classes import Class, ClassWriter, Draft, draft_of
from .helpers import Helpers
from .source import Names, imports, join_sections, names_in
from .steps import Step


def _attributes(network: Network) -> Names:
    """Those of the network's class that a method of netc's own must not take."""
    graphs = [network.graph, *(entry.graph for entry in network.entries)]
    modules = (node.module.partition(".")[0] for graph in graphs for node in graph.nodes)
    return Names({*modules, *(entry.name for entry in network.entries)})


def entry_method(network: Network, entry: Entry) -> str:
    forward = network.graph.slice(network.graph.outputs)
    same = (entry.graph.inputs, entry.graph.outputs) == (forward.inputs, forward.outputs)
    if same:
        return "forward"
    return _attributes(network).take(f"{entry.name}_scores") if entry.decoding else entry.name


def scaling_nodes(network: Network, objective: Objective) -> list[Node]:
    """The scaling of targets and predictions, which a loss calls for itself."""
    scaling = (n for n in network.graph.nodes if isinstance(n.op, ScalePixels | Standardise))
    return [node for node in scaling if node.outputs[0] in objective.graph.inputs]


def training_graph(network: Network, objective: Objective) -> Graph:
    """The part of the network whose values these losses and metrics read."""
    scaling, graph = scaling_nodes(network, objective), network.graph
    read = {*objective.graph.inputs, *(node.inputs[0] for node in scaling)}
    wanted = read - {node.outputs[0] for node in scaling}
    return graph.slice(value for node in graph.nodes for value in node.outputs if value in wanted)


def training_methods(network: Network) -> dict[tuple[Value, ...], str]:
    """By their outputs. Each stage and step runs only the layers that it needs."""
    methods = {network.graph.outputs: "forward"}
    names = _attributes(network)
    for step in (step for stage in network.stages for step in stage.steps):
        if (outputs := training_graph(network, step.objective).outputs) not in methods:
            methods[outputs] = names.take(f"{step.settings.get('name', 'training')}_outputs")
    return methods


def _module_calls(nodes: Iterable[Node]) -> list[Node]:
    return sorted((node for node in nodes if node.module), key=lambda node: node.module)


def _rest(graph: Graph, start: Graph) -> Graph | None:
    """What is left of `graph` after `start`, if calling that and going on does just the same."""
    if not {*start.nodes} <= {*graph.nodes} or not {*start.inputs} <= {*graph.inputs}:
        return None
    rest = graph.slice(graph.outputs, start.outputs)
    nodes = (*start.nodes, *rest.nodes)
    same = len(nodes) == len(graph.nodes) and _module_calls(nodes) == _module_calls(graph.nodes)
    return replace(graph, nodes=rest.nodes) if same else None


def _method(graph: Graph, smaller: Mapping[str, Graph], classes: ClassWriter) -> Draft:
    """It goes on from the largest other method that it starts with, so no layers are repeated."""
    writer = classes.step_writer(graph)
    for name, start in reversed(list(smaller.items())):
        if len(start.nodes) > 1 and (rest := _rest(graph, start)):
            arguments = ", ".join(writer.stand_ins[value] for value in start.inputs)
            results = {writer.stand_in(value, ""): value for value in start.outputs}
            callee = "self" if name == "forward" else f"self.{name}"
            return draft_of(rest, writer, first=[Step(name, f"{callee}({arguments})", results)])
    return draft_of(graph, writer)


def _methods(network: Network, classes: ClassWriter) -> dict[str, Draft]:
    graphs = {name: network.graph.slice(found) for found, name in training_methods(network).items()}
    for entry in network.entries:
        graphs.setdefault(entry_method(network, entry), entry.graph)
    drafts: dict[str, Draft] = {}
    for name in sorted(graphs, key=lambda n: (len(graphs[n].nodes), -len(graphs[n].outputs))):
        drafts[name] = _method(graphs[name], {other: graphs[other] for other in drafts}, classes)
    return {name: drafts[name] for name in graphs}


def write_classes(
    name: str,
    graphs: Sequence[Graph],
    methods: Callable[[ClassWriter], dict[str, Draft]],
    reserved: Iterable[str] = (),
) -> str:
    """A class with the layers of `graphs`, after all that it needs.

    No block's class takes a `reserved` name.
    """
    helpers = Helpers(name)
    classes = ClassWriter(helpers, {name, *reserved})
    classes.prepare(graphs)
    whole = [draft_of(graph, classes.step_writer(graph)) for graph in graphs]
    # Each entry repeats the steps that it shares with the network; the constructor needs them once.
    steps = {
        (step.layer, *step.members, *step.ties): step for draft in whole for step in draft.steps
    }
    root = Class(name, list(steps.values()), whole[:1])
    drafts = methods(classes)
    blocks = [found for family in classes.classes.values() for found in family]
    if any(found.name in helpers.names for found in blocks):  # some helpers came after the block
        return write_classes(name, graphs, methods, [*reserved, *helpers.names])
    texts = [write_class(found, classes.names) for found in blocks]
    return join_sections(helpers.sources(), texts, [write_class(root, classes.names, drafts)])


def write_model(network: Network) -> str:
    graphs = [network.graph, *(entry.graph for entry in network.entries)]
    body = write_classes(network.name, graphs, partial(_methods, network))
    header = f'"""{network.name}, written by netc from spec.yaml."""'
    return f"{header}\n\n{imports(names_in(body))}\n\n\n{body}"
