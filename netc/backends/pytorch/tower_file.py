"""tower.py: what one tower runs, when each has a device of its own."""

from netc.ir import Graph
from netc.ir.network import Network
from netc.passes.towers import Splitter
from netc_runtime.data import code_hash

from .classes import ClassWriter, Draft, draft_of
from .model_file import entry_method, training_graph, training_methods, write_classes
from .source import imports, names_in
from .train_data import samples_code

_FROM_KIT = (
    "OwnLayer",
    "PartDropout",
    "gather",
    "own_part",
    "part_dropout",
    "read_towers",
    "shared",
)
_HEADER = '''"""One of the {count} towers of {name}, written by netc from spec.yaml.

`train.py --towers` runs it in place of model.py, with its part of the same weights. It must stay
the same network, so it is refused unless its code has the hash {hash}.
"""'''


def tower_class(network: Network) -> str:
    return f"{network.name}Tower"


def _called_in_training(network: Network) -> dict[str, Graph]:
    names = training_methods(network)
    graphs = (training_graph(network, objective) for objective in network.objectives)
    methods = {names[graph.outputs]: graph for graph in graphs}
    if samples_code(network):
        methods["forward"] = network.graph.slice(network.graph.outputs)
        methods |= {entry_method(network, entry): entry.graph for entry in network.entries}
    return methods


def write_tower(network: Network) -> str | None:
    """None unless the network has towers."""
    splitter = Splitter(network.graph)
    if splitter.count == 1:
        return None
    called = {key: splitter.tower_graph(g) for key, g in _called_in_training(network).items()}

    def methods(classes: ClassWriter) -> dict[str, Draft]:
        return {key: draft_of(graph, classes.step_writer(graph)) for key, graph in called.items()}

    graphs = [splitter.tower_graph(network.graph), *called.values()]
    body = write_classes(tower_class(network), graphs, methods, _FROM_KIT)
    used = names_in(body)
    exchanges = ", ".join(name for name in _FROM_KIT if name in used)
    own = [f"from kit.exchange import {exchanges}"] if exchanges else []
    code = f"{imports(used, own=own)}\n\n\n{body}"
    header = _HEADER.format(count=splitter.count, name=network.name, hash=code_hash(code))
    return f"{header}\n\n{code}"
