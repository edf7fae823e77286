"""model.py."""

from collections.abc import Callable, Sequence
from functools import partial

from netc.diagnostics import error
from netc.ir import Graph, Node, Value
from netc.ir.network import Entry, Network, Objective
from netc.ops.encoding import ScalePixels, Standardise

from .class_text import write_class
from .classes import Class, ClassWriter, Draft, draft_of
from .helpers import Helpers
from .source import Names, defined_in, join_sections, torch_imports
from .steps import Step

TRAINING_METHOD = "training_outputs"
_TRAIN_FILE_NAMES = ("kit", "data", "augment", "schedules", "partial", "Path", "main", "measure")


def _attributes(network: Network) -> Names:
    """Those of the network's class that a method of netc's own must not take."""
    graphs = [network.graph, *(entry.graph for entry in network.entries)]
    modules = (node.module.partition(".")[0] for graph in graphs for node in graph.nodes)
    return Names([*modules, *(entry.name for entry in network.entries)])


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
    for objective in network.objectives:
        if (outputs := training_graph(network, objective).outputs) not in methods:
            methods[outputs] = names.take(TRAINING_METHOD)
    return methods


def _methods(network: Network, classes: ClassWriter) -> dict[str, Draft]:
    def draft(graph: Graph) -> Draft:
        return draft_of(graph, classes.step_writer(graph))

    forward = network.graph.slice(network.graph.outputs)
    methods = {"forward": draft(forward)}
    for outputs, name in list(training_methods(network).items())[1:]:
        training = network.graph.slice(outputs)
        methods[name] = draft(training)
        rest = forward.slice(forward.outputs, training.outputs)
        if sorted(map(id, (*training.nodes, *rest.nodes))) == sorted(map(id, forward.nodes)):
            writer = classes.step_writer(forward)  # forward() goes on from where training stops
            arguments = ", ".join(writer.stand_ins[value] for value in training.inputs)
            results = {writer.stand_in(value, ""): value for value in training.outputs}
            first = Step(name, f"self.{name}({arguments})", results)
            rest = Graph(forward.name, forward.inputs, rest.nodes, forward.outputs)
            methods["forward"] = draft_of(rest, writer, first=[first])
    for entry in network.entries:
        methods.setdefault(entry_method(network, entry), draft(entry.graph))
    return methods


def write_classes(
    name: str,
    graphs: Sequence[Graph],
    methods: Callable[[ClassWriter], dict[str, Draft]],
    reserved: Sequence[str] = (),
) -> tuple[str, list[str]]:
    """A class with the layers of `graphs`, after all that it needs; and the helpers' names.

    No block's class takes a `reserved` name.
    """
    helpers, names = Helpers(), Names([name, *reserved])
    classes = ClassWriter(helpers, names)
    classes.prepare(graphs)
    whole = [draft_of(graph, classes.step_writer(graph)) for graph in graphs]
    # Each entry repeats the steps that it shares with the network; the constructor needs them once.
    steps = {
        (step.layer, *step.members, *step.ties): step for draft in whole for step in draft.steps
    }
    root = Class(name, list(steps.values()), whole[:1])
    drafts = methods(classes)
    blocks = [found for family in classes.classes.values() for found in family]
    helper_names = defined_in(helpers.sources)
    if any(found.name in helper_names for found in blocks):  # some helpers came after the block
        return write_classes(name, graphs, methods, [*reserved, *helper_names])
    taken = [*reserved, *helper_names, name, *(found.name for found in blocks)]
    texts = [*(write_class(found, taken) for found in blocks), write_class(root, taken, drafts)]
    ordered = sorted(helpers.sources, key=lambda text: text.lstrip().startswith("def"))
    return join_sections(ordered, texts), helper_names


def write_model(network: Network) -> str:
    graphs = [network.graph, *(entry.graph for entry in network.entries)]
    body, helper_names = write_classes(network.name, graphs, partial(_methods, network))
    if Names([*helper_names, *_TRAIN_FILE_NAMES]).take(network.name) != network.name:
        message = f"`{network.name}` cannot be the spec's `name`: the emitted code needs that name"
        raise error("bad-name", message)
    imports = "\n\n".join("\n".join(group) for group in torch_imports(body) if group)
    return f'"""{network.name}, written by netc from spec.yaml."""\n\n{imports}\n\n\n{body}'
