"""Local response normalisation.

The sum over neighbouring channels is a 1x1 convolution of the squares with a banded matrix, one
band for each tower. That runs several times faster than either library's own LRN.
"""

from typing import Annotated, Literal

from pydantic import Field

from netc.ir import Count, OnnxWriter, Op, Operand, TensorType, TorchWriter, call, unless

from ._numbers import Real
from ._windows import onnx_channels_first, spatial_axes, torch_channels_first

LOCAL_RESPONSE_NORM = '''
class LocalResponseNorm(nn.Module):
    """x / (k + alpha * sum of x^2 over `size` neighbouring channels of the same tower) ^ beta."""

    def __init__(
        self, channels: int, size: int, alpha: float, beta: float, k: float, towers: int = 1
    ) -> None:
        super().__init__()
        index = torch.arange(channels // towers)
        offset = index - index[:, None]
        band = alpha * ((offset >= -(size // 2)) & (offset <= (size - 1) // 2)).float()
        bands = torch.stack([band, band.T]).repeat(1, towers, 1)  # for the sum, and its gradient
        self.register_buffer("bands", bands, persistent=False)
        self.register_buffer("k", torch.full((channels,), float(k)), persistent=False)
        self.beta, self.towers = beta, towers

    def forward(self, x: Tensor) -> Tensor:
        image = x if x.dim() == 4 else x.flatten(2).unsqueeze(3)
        bands, k = self.bands.to(x.dtype)[..., None, None], self.k.to(x.dtype)
        y = Normalise.apply(image, bands, k, self.beta, self.towers)
        return y if x.dim() == 4 else y.reshape(x.shape)


class Normalise(torch.autograd.Function):
    """LRN's sum as a 1x1 convolution, and its gradient in fewer passes than autograd takes."""

    @staticmethod
    def forward(ctx, x: Tensor, bands: Tensor, k: Tensor, beta: float, towers: int) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            total = F.conv2d(x * x, bands[0], k, groups=towers)
            scale = (root := total.rsqrt()).sqrt().mul_(root) if beta == 0.75 else total**-beta
        ctx.save_for_backward(x, bands, total, scale)
        ctx.beta, ctx.towers = beta, towers
        return x * scale

    @staticmethod
    def backward(ctx, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, bands, total, scale = ctx.saved_tensors
        direct = grad * scale
        spread = F.conv2d((direct * x).div_(total), bands[1], groups=ctx.towers)
        return direct.addcmul_(x, spread, value=-2 * ctx.beta), None, None, None, None
'''


class Lrn(Op, op="lrn"):
    """Local response normalisation: `x / (k + alpha * s) ** beta`.

    `s` is the `mean` (as in PyTorch, Caffe and ONNX) or the `sum` (as in the AlexNet paper) of the
    squares in `size` neighbouring channels. An even window reaches further down.
    """

    main = "size"
    mixes = "channels"
    examples = (
        ({"size": 5, "k": 2, "alpha": 0.1, "over": "sum"}, [8, 4, 3]),
        ({"size": 2, "alpha": 0.5, "beta": 0.6}, ["T", 5]),
        ({"size": 3, "alpha": 1}, [4, 2, 3, 2]),
    )

    size: Count = 5
    alpha: Annotated[Real, Field(ge=0)] = 1e-4
    beta: Real = 0.75
    k: Annotated[Real, Field(gt=0)] = 1.0
    over: Literal["mean", "sum"] = "mean"

    @property
    def coefficient(self) -> float:
        return self.alpha / self.size if self.over == "mean" else self.alpha

    def infer(self, x: TensorType) -> TensorType:
        spatial_axes(x)
        return x.computed()

    def remark(self, *inputs: TensorType) -> str:
        return "in each tower" if inputs[0].towers > 1 else ""

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(LOCAL_RESPONSE_NORM)
        options = {"size": self.size, "alpha": self.coefficient, "beta": self.beta, "k": self.k}
        towers = unless(1, x.type.towers)
        module = code.module(call("LocalResponseNorm", x.type.channels, **options, towers=towers))
        return torch_channels_first(x, lambda y: f"{module}({y})")

    def band(self, width: int, weight: float = 1) -> list[list[float]]:
        """Row i says which of a tower's channels are summed for channel i."""
        below, above = int(self.size) // 2, (int(self.size) - 1) // 2
        return [[weight * (-below <= j - i <= above) for j in range(width)] for i in range(width)]

    def onnx_squares(self, graph: OnnxWriter, x: str) -> tuple[str, float]:
        """The squares, and what is left to multiply them by."""
        return graph.node("Mul", x, x), self.coefficient

    def onnx(self, graph: OnnxWriter, x: Operand) -> str:
        channels, towers, ones = int(x.type.channels), x.type.towers, [1] * (x.type.rank - 1)
        width = channels // towers

        def normalise(y: str) -> str:
            squares, weight = self.onnx_squares(graph, y)
            total = graph.node(
                "Conv",
                squares,
                graph.floats(self.band(width, weight) * towers, (channels, width, *ones)),
                graph.floats([self.k] * channels),
                group=towers,
                kernel_shape=ones,
                strides=ones,
                dilations=ones,
                pads=[0, 0] * len(ones),
            )
            if self.beta != 0.75:
                return graph.node("Mul", y, graph.node("Pow", total, graph.floats(-self.beta)))
            root = graph.node("Sqrt", total)  # total^0.75 = sqrt(total) * sqrt(sqrt(total))
            return graph.node("Div", y, graph.node("Mul", root, graph.node("Sqrt", root)))

        return onnx_channels_first(graph, x, normalise)
