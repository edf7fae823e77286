"""A graph that scores a text, as a Loop that writes one: greedily, by sampling or with a beam.

A row is one hypothesis, so there are N * beam of them. A row that is in its prompt, or that has
ended, is forced: it has one candidate, which is the prompt's token or padding.
"""

import numpy as np

from netc.ir import Graph, Node, Op, Operand, Reach, Value
from netc.ir.network import Decoding
from netc.ops._onnx import LOWEST, TO_FLOAT, TO_INT, reduced, reshaped, transposed, unsqueezed
from netc.ops._ragged import onnx_real
from netc.ops.sequences import Shift
from netc.passes import free_maximums
from netc_runtime.contract import Generation
from netc_runtime.data import Text
from netc_runtime.data.text import END, PAD, START

from . import choosing
from .decoding import Decoder
from .writer import BOOL, INT64

_FREE = -1  # in place of a forced token
_NEVER = -1e30  # the log-probability of a hypothesis that does not exist; sums of it stay finite


def _reaches(node: Node, target: Value) -> set[Reach]:
    """What it reads along the generated axis: nothing, if it is inside a `map`."""
    assert isinstance(node.op, Op)
    return {
        node.op.reach(index, value.type, axis)
        for index, value in enumerate(node.inputs)
        for axis, size in value.type.ragged.items()
        if size == target.type.shape[0]
    }


class TextDecoder(Decoder):
    def __init__(self, flat: Graph, decoding: Decoding, names: Generation, text: Text) -> None:
        super().__init__(flat, decoding, names)
        self.writable, self.ends = text.writable, text.eos
        if decoding.beam > 1:
            self._widen()

    def _widen(self) -> None:
        """Give each example `beam` rows, in all that the loop reads."""
        graph = self.graph
        copies = graph.ints([0] * self.decoding.beam)
        grid = graph.counting("Add", unsqueezed(graph, self.examples, 1), copies)
        graph.batch = graph.counting("Reshape", grid, graph.ints([-1]), allowzero=0)
        for value in dict.fromkeys(value for node in self.repeated for value in node.inputs):
            if value in self.tensors and value.type.batched:
                self.tensors[value] = graph.node("Gather", self.tensors[value], graph.batch, axis=0)

    def _only_the_first(self) -> str:
        """Log-probabilities [beam], by which the others do not exist."""
        return self.graph.floats([0.0, *[_NEVER] * (self.decoding.beam - 1)])

    def _history(self, name: str) -> str:
        """A state [rows, tokens] that starts with no tokens."""
        graph = self.graph
        nothing = graph.node("Expand", graph.ints(PAD), graph.sizes(graph.rows(), [0]))
        return graph.state(name, nothing, dtype=INT64)

    def _column(self, value: str) -> str:
        return self.graph.node("Expand", value, self.graph.sizes(self.graph.rows(), [1]))

    def _turns(self) -> str:
        """At least one: with none, a Loop's stacked outputs would lose the batch's size."""
        limit = free_maximums(self.flat).get(self.target.type.ragged[0].root, 2**31)
        return self.graph.counting("Clip", "max_length", self.graph.ints(1), self.graph.ints(limit))

    def _prompted(self) -> str:
        """[rows, 1]: the prompt's token at this place, or _FREE."""
        graph, prompt = self.graph, self.names.prompt
        lengths = Operand(f"{prompt}_lengths", self.target.type)
        is_token = graph.node("Greater", prompt, graph.ints(PAD))
        real = graph.node("And", onnx_real(graph, prompt, lengths, 1), is_token)
        table = graph.node("Where", real, prompt, graph.ints(_FREE))
        beyond = self._column(graph.ints(_FREE))
        table = graph.node("Concat", self.for_each_row(table, 2), beyond, axis=1)
        width = graph.counting("Gather", graph.shape_of(prompt), graph.ints(1), axis=0)
        place = graph.counting("Min", graph.position, width)
        return graph.node("Gather", unsqueezed(graph, table, 2), place, axis=1)

    def _logits(self, previous: str) -> str:
        """[rows, vocab], with the ids that are never written ruled out."""
        graph, size = self.graph, self.target.type.classes or 0
        shifts = [node for node in self.repeated if isinstance(node.op, Shift)]
        layers = {n: _reaches(n, self.target) for n in self.repeated if not isinstance(n.op, Shift)}
        stateful = (type(node.op) for node, reaches in layers.items() if "earlier" in reaches)
        steps = self.decoding.incremental and all(hasattr(kind, "step") for kind in stateful)
        if not steps:
            previous = graph.node("Concat", self._history("seen"), previous, axis=1)
            graph.keep("seen", previous)
        tensors = self.tensors | {node.outputs[0]: previous for node in shifts}
        tensors[self.target] = previous  # any other layer reads only its size
        for node, reaches in layers.items():
            graph.write([node], tensors, "step" if steps and reaches - {"own"} else "onnx")
        logits = tensors[self.flat.outputs[0]]
        if not steps:
            logits = graph.node("Gather", logits, graph.ints(-1), axis=1)
        logits = reshaped(graph, logits, -1, size)
        return graph.node("Add", logits, graph.floats(np.where(self.writable, 0, LOWEST)))

    def _candidates(self, logits: str) -> str:
        """[rows, beam] tokens, best first."""
        graph, decoding = self.graph, self.decoding
        if decoding.beam > 1:
            return choosing.top(graph, logits, graph.ints([decoding.beam]))[1]
        if decoding.temperature is None:
            return choosing.best(graph, logits)
        logits = choosing.only_likeliest(graph, logits, "top_k", self.target.type.classes or 0)
        noise = unsqueezed(graph, choosing.below_one(graph, self.names.noise), 2)
        noise = graph.node("Gather", noise, graph.position, axis=1)
        return choosing.sampled(graph, logits, noise, "temperature")

    def _go_on(self, ended: str) -> str:
        """Whether some row has not ended."""
        graph = self.graph
        least = reduced(graph, "min", graph.node("Cast", ended, **TO_FLOAT))
        return graph.node("Less", least, graph.floats(1.0))

    def _results(self, turns: str, go_on: str, token: str) -> tuple[str, str]:
        """Ends the loop, and gives each example's best tokens [N, T] and their total."""
        graph, beam = self.graph, self.decoding.beam
        if beam == 1:
            ends = graph.end(turns, go_on, tokens=(token, INT64))
            by_place = graph.node("Squeeze", ends["tokens"], graph.ints([2]))
            return transposed(graph, by_place, 1, 0), ends["total"]
        ends = graph.end(turns, go_on)
        winners = graph.counting("Mul", self.examples, graph.ints(beam))
        tokens, total = (
            graph.node("Gather", ends[n], winners, axis=0) for n in ("tokens", "total")
        )
        return tokens, total

    def write(self) -> list[str]:
        """The tokens [N, T], their lengths and their log-probabilities."""
        graph, beam, turns = self.graph, self.decoding.beam, self._turns()
        totals = graph.node(
            "Expand", self._only_the_first(), graph.sizes((self.examples, 0), [beam])
        )
        graph.begin()
        previous = graph.state("token", self._column(graph.ints(START)), dtype=INT64)
        ended = graph.state("ended", self._column(graph.constant(np.array(False))), dtype=BOOL)
        total = graph.state("total", reshaped(graph, totals, -1, 1))
        logits = self._logits(previous)
        forced = graph.node("Where", ended, graph.ints(PAD), self._prompted())
        free = graph.node("Less", forced, graph.ints(0))
        token = graph.node("Where", free, self._candidates(logits), forced)
        gain = graph.node("GatherElements", graph.node("LogSoftmax", logits, axis=1), token, axis=1)
        gain = graph.node("Max", gain, graph.floats(_NEVER)) if beam > 1 else gain
        total = graph.node("Add", total, graph.node("Where", ended, graph.floats(0.0), gain))
        if beam > 1:
            token, total, ended = self._prune(token, total, ended, free)
        if self.ends:
            ended = graph.node("Or", ended, graph.node("Equal", token, graph.ints(END)))
        for name, tensor in (("token", token), ("ended", ended), ("total", total)):
            graph.keep(name, tensor)
        tokens, total = self._results(turns, self._go_on(ended) if self.ends else "", token)
        real = graph.node("Cast", graph.node("Greater", tokens, graph.ints(PAD)), **TO_INT)
        return [tokens, reduced(graph, "sum", real, 1), reshaped(graph, total, -1)]

    def _prune(self, tokens: str, totals: str, ended: str, free: str) -> tuple[str, str, str]:
        """From [rows, beam] candidates to the rows that go on."""
        graph, beam = self.graph, self.decoding.beam
        copies = graph.node("Where", free, graph.floats(0.0), self._only_the_first())
        totals = graph.node("Add", totals, copies)  # a forced row has only its first candidate
        length = graph.state("length", self._column(graph.ints(0)), dtype=INT64)
        length = graph.node("Add", length, graph.node("Cast", graph.node("Not", ended), **TO_INT))
        graph.keep("length", length)
        offsets = graph.counting("Mul", unsqueezed(graph, self.examples, 1), graph.ints(beam**2))
        penalty = self.decoding.length_penalty
        places = choosing.survivors(graph, totals, length, offsets, beam, penalty)
        parents = graph.node("Div", places, graph.ints(beam))
        graph.reorder(parents)
        token, total = (
            graph.node("Gather", reshaped(graph, candidates, -1, 1), places, axis=0)
            for candidates in (tokens, totals)
        )
        earlier = graph.node("Gather", self._history("tokens"), parents, axis=0)
        graph.keep("tokens", graph.node("Concat", earlier, token, axis=1))
        return token, total, graph.node("Gather", ended, parents, axis=0)
