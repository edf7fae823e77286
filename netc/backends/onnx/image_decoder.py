"""A graph that scores an image's pixels, as a Loop that samples one.

The incremental decoder has a turn for each pixel. The plain one reruns the whole graph and draws
every pixel again from the same noise, until none changes. Each turn settles at least one more, so
both give the same image.
"""

from netc.ir import Op
from netc.ops._onnx import (
    TO_BYTE,
    TO_FLOAT,
    TO_INT,
    reduced,
    reshaped,
    transposed,
    unsqueezed,
    zeros,
)
from netc.ops.encoding import onnx_grey, onnx_level

from . import choosing
from .decoding import Decoder
from .writer import FLOAT


class ImageDecoder(Decoder):
    @property
    def _levels(self) -> int:
        return self.target.type.levels or 0

    def _can_step(self) -> bool:
        read = {value for node in self.repeated for value in node.inputs if value in self.tensors}
        ops = [node.op for node in self.repeated if isinstance(node.op, Op)]
        alike_everywhere = all(set(value.type.shape[1:]) <= {1} for value in read)
        return alike_everywhere and all(hasattr(op, "step") for op in ops if op.masking())

    def _logits(self, levels: str, method: str) -> str:
        """From levels [N, H, W, C] to [N * H * W * C, levels]. In a step, H and W are 1."""
        graph, scores = self.graph, self.flat.outputs[0]
        tensors = self.tensors | {self.target: onnx_grey(graph, levels, self._levels)}
        graph.write(self.repeated, tensors, method)
        count = scores.type.channels // self.target.type.channels
        logits = reshaped(graph, transposed(graph, tensors[scores], 0, 2, 3, 1), -1, count)
        return logits if count > 1 else graph.node("Mul", logits, graph.floats([0, 1]))

    def _choose(self, logits: str, noise: str, forced: str) -> tuple[str, str]:
        """Levels and their log-probabilities. All are [rows, 1], and `forced` is -1 if free."""
        graph = self.graph
        drawn = graph.node(
            "Cast", choosing.sampled(graph, logits, noise, "temperature"), **TO_FLOAT
        )
        level = graph.node("Where", graph.node("Less", forced, graph.floats(0.0)), drawn, forced)
        scores = graph.node("LogSoftmax", logits, axis=1)
        return level, graph.node(
            "GatherElements", scores, graph.node("Cast", level, **TO_INT), axis=1
        )

    def _forced(self) -> str:
        """[N, H * W, C]: the prompt's levels, and -1 after its end."""
        graph, prompt, pixels = self.graph, self.names.prompt, self.decoding.max_length
        levels = onnx_level(graph, graph.node("Cast", prompt, **TO_FLOAT), self._levels)
        counts = unsqueezed(graph, f"{prompt}_lengths", 1, 2)
        known = graph.node("Less", graph.ints([[place] for place in range(pixels)]), counts)
        forced = graph.node(
            "Where", known, reshaped(graph, levels, 0, pixels, -1), graph.floats(-1.0)
        )
        return self.for_each_row(forced, 3)

    def _pixel_by_pixel(self, forced: str, noise: str) -> tuple[str, str]:
        graph, colours = self.graph, self.target.type.channels
        blank = zeros(graph, graph.rows(), [1])
        graph.begin()
        total, chosen = graph.state("total", blank), [blank] * colours
        noise, forced = (graph.node("Gather", x, graph.position, axis=1) for x in (noise, forced))
        # The last pass only lets the layers remember the whole pixel. Whatever a pass has in
        # common with an earlier one is not written again.
        for colour in range(colours + 1):
            pixel = graph.node("Concat", *chosen, axis=1)
            logits = self._logits(reshaped(graph, pixel, -1, 1, 1, colours), "step")
            if colour < colours:
                own = [reshaped(graph, logits, -1, colours, self._levels), noise, forced]
                if colours > 1:
                    own = [graph.node("Gather", x, graph.ints([colour]), axis=1) for x in own]
                logits = reshaped(graph, own[0], -1, self._levels)
                chosen[colour], gain = self._choose(logits, own[1], own[2])
                total = graph.node("Add", total, gain)
        graph.keep("total", total)
        ends = graph.end(graph.ints(self.decoding.max_length), pixels=(pixel, FLOAT))
        return transposed(graph, ends["pixels"], 1, 0, 2), ends["total"]

    def _until_settled(self, forced: str, noise: str) -> tuple[str, str]:
        graph, image = self.graph, self.target.type
        forced, noise = (reshaped(graph, tensor, -1, 1) for tensor in (forced, noise))
        graph.begin()
        before = graph.state("levels", graph.node("Relu", forced))
        graph.state("gains", noise)
        shaped = reshaped(graph, before, -1, image.fixed(1), image.fixed(2), image.channels)
        levels, gains = self._choose(self._logits(shaped, "onnx"), noise, forced)
        graph.keep("levels", levels)
        graph.keep("gains", gains)
        changes = graph.node("Abs", graph.node("Sub", levels, before))
        most = reduced(graph, "max", changes)
        ends = graph.end(graph.ints(image.size), graph.node("Greater", most, graph.floats(0.0)))
        gains = reshaped(graph, ends["gains"], -1, image.size)
        return ends["levels"], reduced(graph, "sum", gains, 1)

    def write(self) -> list[str]:
        graph, image = self.graph, self.target.type
        noise = reshaped(graph, choosing.below_one(graph, self.names.noise), 0, -1, image.channels)
        steps = self.decoding.incremental and self._can_step()
        levels, total = (self._pixel_by_pixel if steps else self._until_settled)(
            self._forced(), noise
        )
        levels = reshaped(graph, levels, -1, image.fixed(1), image.fixed(2), image.channels)
        pixels = graph.node("Cast", onnx_grey(graph, levels, self._levels), **TO_BYTE)
        return [pixels, reshaped(graph, total, -1)]
