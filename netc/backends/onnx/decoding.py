"""What the decoders of texts and of images share."""

from netc.ir import Graph, Value
from netc.ir.network import Decoding
from netc.ops._onnx import onnx_places
from netc.passes import dependents
from netc_runtime.contract import Generation

from .graph import reserved_names
from .writer import LoopWriter


class Decoder:
    """Making one writes the nodes that do not depend on the target, and so run only once."""

    def __init__(self, flat: Graph, decoding: Decoding, names: Generation) -> None:
        self.flat, self.decoding, self.names = flat.slice(flat.outputs), decoding, names
        self.target = next(value for value in flat.inputs if value.name == decoding.target)
        generated = self.target.type.ragged.values()
        self.given = [
            v for v in flat.inputs if v is not self.target and v.type.lengths_of not in generated
        ]
        self.graph = LoopWriter(reserved_names(flat))
        self.tensors: dict[Value, str] = {value: value.name for value in self.given}
        self.repeated = dependents(self.flat, self.target)
        inside = set(self.repeated)
        self.graph.write((node for node in self.flat.nodes if node not in inside), self.tensors)
        # An input that is never optional says how many examples there are.
        own = names.prompt if self.target.type.is_text else names.noise
        required = self.given[0].name if self.given else own
        self.examples = self.graph.batch = onnx_places(self.graph, required, 0)  # [N]

    def for_each_row(self, tensor: str, rank: int) -> str:
        """A prompt may be one for all the examples."""
        graph = self.graph
        each = graph.node("Expand", tensor, graph.sizes((self.examples, 0), [1] * (rank - 1)))
        return graph.node("Gather", each, graph.batch, axis=0)

    def write(self) -> list[str]:
        """The tensors of the file's outputs."""
        raise NotImplementedError
