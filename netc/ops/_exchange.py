"""The steps that one tower's network has, and the whole network does not. See kit/exchange.py."""

import functools

from netc.ir import Code, Op, Operand, TensorType, TorchWriter, call

from ._towers import Table, Towered
from .normalisation import Dropout


class Exchange(Op):
    """Moves a value between towers. `op` is the kit's function, and `axis` holds the channels."""

    mixes = "channels"

    axis: int
    count: int  # of towers

    def crossing(self, x: TensorType) -> tuple[int, int]:
        """How many numbers of one example all towers send: forwards, and backwards."""
        raise NotImplementedError

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(self.op, x, dim=self.axis + 1)

    def pairs(self) -> int:
        return self.count * (self.count - 1)


class Gather(Exchange, op="gather", hidden=True):
    """From the parts to the whole, for a layer that every tower runs alike."""

    def crossing(self, x: TensorType) -> tuple[int, int]:
        return self.pairs() * x.size, 0


class OwnPart(Exchange, op="own_part", hidden=True):
    """From the whole to this tower's part."""

    def crossing(self, x: TensorType) -> tuple[int, int]:
        return 0, self.pairs() * x.size // self.count


class Shared(Exchange, op="shared", hidden=True):
    """A whole value, for a layer of which each tower runs its own part."""

    def crossing(self, x: TensorType) -> tuple[int, int]:
        return 0, self.pairs() * x.size

    def torch(self, code: TorchWriter, x: Operand) -> str:
        return call(self.op, x)


class ReadTowers(Exchange, op="read_towers", hidden=True):
    """From the parts to those that this tower's part of a layer reads: by default, all."""

    reads: Table | None = None

    def crossing(self, x: TensorType) -> tuple[int, int]:
        rows = enumerate(self.reads or ())
        others = sum(source != tower for tower, row in rows for source in row)
        sent = (others if self.reads else self.pairs()) * x.size
        return sent, sent

    def torch(self, code: TorchWriter, x: Operand) -> str:
        reads = self.reads and [list(row) for row in self.reads]
        return call(self.op, x, dim=self.axis + 1, reads=reads)


class OwnRow(Towered):
    """A layer with a table, whose input is already what this tower's row lists."""

    def torch_module(self, code: TorchWriter, x: TensorType, dim: int) -> str:
        layers = [Code(self.constructor(code, x, *part)) for part in self.parts(x).values()]
        return code.module(call("OwnLayer", layers))


@functools.cache
def _with_own_row(kind: type[Towered]) -> type[OwnRow]:
    return type(f"OwnRow{kind.__name__}", (OwnRow, kind), {"__module__": __name__})


def own_row(op: Towered) -> OwnRow:
    return _with_own_row(type(op)).model_construct(**dict(op))


class PartDropout(Dropout):
    """Dropout on a value that is split, where each tower needs a mask of its own."""

    def torch(self, code: TorchWriter, x: Operand) -> str:
        dim = x.type.channel_axis + 1
        if code.training:
            return call("part_dropout", x, self.rate, Code(code.training), dim=dim)
        return f"{code.module(call('PartDropout', self.rate, dim=dim))}({x})"
