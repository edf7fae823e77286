"""The type of an option that is a number in the network's own arithmetic."""

from typing import Annotated

from pydantic import Field

# Beyond float32's range, PyTorch raises an error and ONNX holds infinity.
Real = Annotated[float, Field(ge=-3e38, le=3e38)]
