"""That a cross-entropy's target lies between 0 and 1, as far as a spec can show."""

from netc.diagnostics import Position, error
from netc.ir import Node, Value
from netc.ops.arithmetic import Constant
from netc.ops.encoding import ScalePixels, Standardise


def check_shares(loss: str, target: Value, producer: Node | None, at: Position) -> bool:
    """Whether it is sure to. It is an error if it is sure not to."""
    pending, made_by = target.type.pending, producer.op if producer else None
    hint = None
    if isinstance(made_by, Constant):
        low = high = made_by.value
    elif isinstance(pending, ScalePixels):
        low, high = min(pending.ends()[0]), max(pending.ends()[1])
        hint = "leave `mean` and `std` off the image, or use `mse`"
    elif isinstance(pending, Standardise):
        message = f"`{loss}` needs a target between 0 and 1, and `{target.name}` is standardised"
        raise error("target-range", message, at, hint="leave `scale` off it, or use `mse`")
    else:
        return target.type.probabilities or target.type.classes is not None
    if low < -1e-6 or high > 1 + 1e-6:
        found = f"is {low:g}" if low == high else f"runs from {low:.3g} to {high:.3g}"
        message = f"`{loss}` needs a target between 0 and 1, and this one {found}"
        raise error("target-range", message, at, hint=hint)
    return True
