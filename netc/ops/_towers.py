"""Layers with a weight matrix or kernels, whose inputs and outputs may be split between towers."""

import math
from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import Field

from netc.ir import (
    DEFAULT,
    Amount,
    Code,
    Invalid,
    OnnxWriter,
    Op,
    Operand,
    TensorType,
    TorchWriter,
    Weight,
    call,
)

MOST_TOWERS = 1024

Table = tuple[tuple[Amount, ...], ...]

WIRED = '''
class Wired(nn.ModuleList):
    """One layer for each tower, which reads the towers of the input that `reads` lists."""

    def __init__(
        self, layers: list[nn.Module], reads: list[list[int]], sources: int, dim: int
    ) -> None:
        super().__init__(layers)
        self.reads, self.sources, self.dim = reads, sources, dim

    def forward(self, x: Tensor) -> Tensor:
        parts = x.chunk(self.sources, self.dim)
        inputs = [torch.cat([parts[i] for i in row], self.dim) for row in self.reads]
        return torch.cat([layer(x) for layer, x in zip(self, inputs, strict=True)], self.dim)
'''


class Towered(Op):
    """A subclass describes one plain layer, from `inputs` to `outputs` channels in `groups`."""

    initialisable = True

    bias: bool = True
    towers: Annotated[int, Field(ge=1, le=MOST_TOWERS)] = 1
    reads: Literal["all", "own"] | Table = "all"

    def width(self) -> int:
        raise NotImplementedError

    def own_groups(self) -> int:
        return 1

    def weight_shape(
        self, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> tuple[int, ...]:
        raise NotImplementedError

    def fans(self, shape: tuple[int, ...]) -> tuple[int, int]:
        taps = math.prod(map(int, shape[2:]))
        return int(shape[1]) * taps, int(shape[0]) * taps

    def constructor(
        self, code: TorchWriter, x: TensorType, inputs: int, outputs: int, groups: int
    ) -> str:
        raise NotImplementedError

    def onnx_part(self, graph: OnnxWriter, x: Operand, weight: str, bias: str, groups: int) -> str:
        raise NotImplementedError

    def parts(self, x: TensorType) -> dict[str, tuple[int, int, int]]:
        """(inputs, outputs, groups) of each plain layer, by the start of its weights' names."""
        width, groups = self.width(), self.own_groups()
        if width % self.towers:
            message = f"a width of {width} cannot be split evenly between {self.towers} towers"
            raise Invalid("towers", message, "change the width, or give the layer `towers: 1`")
        if self.reads == "all":
            parts = {"": (x.channels, width, groups)}
        elif self.reads == "own":
            if x.towers != self.towers:
                raise Invalid(
                    "towers",
                    f"`reads: own` needs an input in {self.towers} towers, not {x.towers}",
                    "the network's inputs are not split, so the first layer takes `reads: all`",
                )
            parts = {"": (x.channels, width, groups * self.towers)}
        else:
            self._check_table(self.reads, x)
            parts = {
                f"{tower}.": (x.channels // x.towers * len(row), width // self.towers, groups)
                for tower, row in enumerate(self.reads)
            }
        for inputs, outputs, count in parts.values():
            if inputs % count or outputs % count:
                message = (
                    f"{count} groups do not divide {inputs} input and {outputs} output channels"
                )
                raise Invalid("bad-groups", message)
        return parts

    def _check_table(self, table: Table, x: TensorType) -> None:
        hint = "each tower lists the input's towers that it reads, as in [[0], [0, 1]]"
        if len(table) != self.towers:
            message = f"`reads` has {len(table)} rows, for {self.towers} towers"
            raise Invalid("towers", message, hint)
        for row in table:
            if not row or len(set(row)) < len(row) or max(row) >= x.towers:
                message = f"{list(row)} is not a choice of the input's towers, 0 to {x.towers - 1}"
                raise Invalid("towers", message, hint)

    def weights(self, *inputs: TensorType) -> Mapping[str, Weight]:
        weights = {}
        for prefix, part in self.parts(inputs[0]).items():
            shape = self.weight_shape(inputs[0], *part)
            fans = self.fans(shape)
            weights[f"{prefix}weight"] = Weight(shape, DEFAULT, fans)
            if self.bias:
                weights[f"{prefix}bias"] = Weight((part[1],), DEFAULT, fans)
        return weights

    def multiply_adds(self, result: TensorType, *inputs: TensorType) -> int:
        kernels = sum(
            w.size for name, w in self.weights(*inputs).items() if name.endswith("weight")
        )
        return kernels * result.size // int(result.channels)

    def remark(self, *inputs: TensorType) -> str:
        if inputs[0].towers == 1:
            return ""
        table = self.reads if isinstance(self.reads, str) else [list(row) for row in self.reads]
        return f"reads {table}"

    def torch_module(self, code: TorchWriter, x: TensorType, dim: int) -> str:
        layers = [code.initialised(self.constructor(code, x, *p)) for p in self.parts(x).values()]
        if isinstance(self.reads, str):
            return code.module(layers[0])
        code.require(WIRED)
        reads = [list(row) for row in self.reads]
        return code.module(call("Wired", list(map(Code, layers)), reads, sources=x.towers, dim=dim))

    def onnx_parts(self, graph: OnnxWriter, x: Operand, axis: int) -> str:
        sources = [x.text]
        if not isinstance(self.reads, str):
            count = x.type.towers
            split = graph.nodes(count, "Split", x, axis=axis, num_outputs=count)
            rows = [[split[tower] for tower in row] for row in self.reads]
            sources = [graph.node("Concat", *row, axis=axis) for row in rows]
        results = [
            self.onnx_part(
                graph,
                Operand(source, x.type),
                graph.weight(f"{prefix}weight"),
                graph.weight(f"{prefix}bias"),
                groups,
            )
            for source, (prefix, (*_, groups)) in zip(
                sources, self.parts(x.type).items(), strict=True
            )
        ]
        return results[0] if len(results) == 1 else graph.node("Concat", *results, axis=axis)
