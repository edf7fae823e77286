"""Shipped networks as someone would write them in PyTorch, for the peers of the benchmarks."""

import itertools
from collections import OrderedDict
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from peer_inputs import PAD, START
from torch import Tensor, nn

# The mean and the standard deviation of pixels in 0..255
ALEXNET = (123.7, 116.8, 103.9), (58, 58, 58)
IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
MNIST = (33.3,), (78.6,)


class Scale(nn.Module):
    """uint8 [N, H, W, C] to scaled [N, C, H, W], which is channels-last without a copy."""

    def __init__(self, mean: Sequence[float], std: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean).view(-1, 1, 1))
        self.register_buffer("factor", 1 / torch.tensor(std).view(-1, 1, 1))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels.permute(0, 3, 1, 2).to(self.mean.dtype) - self.mean) * self.factor


class Basic(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, width, 3, stride, 1, bias=False)
        self.conv2 = nn.Conv2d(width, width, 3, 1, 1, bias=False)
        self.bn1, self.bn2 = nn.BatchNorm2d(width), nn.BatchNorm2d(width)
        self.downsample = nn.Sequential()
        if stride > 1:
            project = nn.Conv2d(inputs, width, 1, stride, bias=False)
            self.downsample.extend([project, nn.BatchNorm2d(width)])

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


class ResNet18(nn.Module):
    """torchvision's, for machines that lack it."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(Basic(inputs, width, width // inputs), Basic(width, width, 1))
            for inputs, width in itertools.pairwise((64, 64, 128, 256, 512))
        )
        self.fc = nn.Linear(512, classes)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.bn1(self.conv1(x)).relu_(), 3, 2, 1)
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(F.adaptive_avg_pool2d(x, 1).flatten(1))


def _conv_norm(
    inputs: int, width: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> nn.Module:
    conv = nn.Conv2d(inputs, width, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(OrderedDict(conv=conv, norm=nn.BatchNorm2d(width), act=nn.ReLU6(True)))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int = 1, expansion: int = 6) -> None:
        super().__init__()
        hidden, self.shortcut = inputs * expansion, stride == 1 and inputs == width
        self.expand = _conv_norm(inputs, hidden) if expansion > 1 else nn.Identity()
        self.depthwise = _conv_norm(hidden, hidden, 3, stride, hidden)
        self.project, self.norm = nn.Conv2d(hidden, width, 1, bias=False), nn.BatchNorm2d(width)

    def forward(self, x: Tensor) -> Tensor:
        y = self.norm(self.project(self.depthwise(self.expand(x))))
        return x + y if self.shortcut else y


class MobileNetV2(nn.Sequential):
    def __init__(self) -> None:
        def stage(inputs: int, width: int, blocks: int, stride: int) -> nn.Module:
            rest = (InvertedResidual(width, width) for _ in range(blocks - 1))
            return nn.Sequential(InvertedResidual(inputs, width, stride), *rest)

        layers = OrderedDict(
            stem=_conv_norm(3, 32, 3, 2),
            stage1=InvertedResidual(32, 16, expansion=1),
            stage2=stage(16, 24, 2, 2),
            stage3=stage(24, 32, 3, 2),
            stage4=stage(32, 64, 4, 2),
            stage5=stage(64, 96, 3, 1),
            stage6=stage(96, 160, 3, 2),
            stage7=InvertedResidual(160, 320),
            head=_conv_norm(320, 1280),
            pool=nn.AdaptiveAvgPool2d(1),
            flatten=nn.Flatten(),
            fc=nn.Linear(1280, 1000),
        )
        super().__init__(layers)


class MnistCnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = nn.Conv2d(1, 32, 5, padding=2), nn.Conv2d(32, 64, 5, padding=2)
        self.dense1, self.dense2 = nn.Linear(3136, 1024), nn.Linear(1024, 10)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.conv1(x), 2).relu()
        x = F.max_pool2d(self.conv2(x), 2).relu().flatten(1)
        return self.dense2(F.dropout(self.dense1(x).relu(), 0.5, self.training))


class TextCnn(nn.Module):
    """It masks the padding, so that a row's result does not depend on its batch."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embed, self.logits = nn.Embedding(20000, 300), nn.Linear(300, classes)
        self.three, self.four, self.five = (
            nn.Conv1d(300, 100, width, padding=width - 1) for width in (3, 4, 5)
        )

    def forward(self, ids: Tensor) -> Tensor:
        own = ids != PAD
        x = (F.dropout(self.embed(ids), 0.75, self.training) * own[..., None]).transpose(1, 2)
        lengths, best = own.sum(1, keepdim=True), []
        for conv in (self.three, self.four, self.five):
            y = conv(x)
            past = torch.arange(y.shape[2], device=y.device) >= lengths + conv.padding[0]
            best.append(y.masked_fill(past[:, None], -torch.inf).amax(2))
        return self.logits(F.dropout(torch.cat(best, 1).relu(), 0.5, self.training))


class CharRnn(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.embed1, self.logits = nn.Embedding(100, 64), nn.Linear(320, 100)
        self.lstm1 = nn.LSTM(64, 320, batch_first=True)

    def forward(self, ids: Tensor) -> Tensor:
        y, _ = self.lstm1(self.embed1(F.pad(ids[:, :-1], (1, 0), value=START)))
        return self.logits(F.dropout(y, 0.1, self.training))


def _mlp(*sizes: int) -> nn.Sequential:
    layers = [m for a, b in itertools.pairwise(sizes) for m in (nn.Linear(a, b), nn.SiLU())]
    return nn.Sequential(*layers[:-1])


class Vae(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.decoder = _mlp(784, 400, 400, 40), _mlp(20, 400, 400, 784)

    def forward(self, x: Tensor) -> Tensor:
        """The batch's mean negative ELBO."""
        mean, log_variance = self.encoder(x).chunk(2, 1)
        logits = self.decoder(mean + (log_variance / 2).exp() * torch.randn_like(mean))
        kl = (log_variance.exp() + mean**2 - 1 - log_variance).sum() / 2
        return (F.binary_cross_entropy_with_logits(logits, x, reduction="sum") + kl) / len(x)


class Gan(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        relu, leaky = nn.ReLU(), nn.LeakyReLU(0.2)
        self.generator = nn.Sequential(
            *(nn.Linear(64, 3136, bias=False), nn.Unflatten(1, (64, 7, 7))),
            *(nn.BatchNorm2d(64), relu),
            *(nn.ConvTranspose2d(64, 32, 4, 2, 1, bias=False), nn.BatchNorm2d(32), relu),
            *(nn.ConvTranspose2d(32, 1, 4, 2, 1), nn.Tanh()),
        )
        self.critic = nn.Sequential(
            *(nn.Conv2d(1, 32, 4, 2, 1), leaky),
            *(nn.Conv2d(32, 64, 4, 2, 1), leaky),
            *(nn.Flatten(), nn.Linear(3136, 1)),
        )

    def on_fake(self, real: Tensor) -> Tensor:
        return self.critic(self.generator(torch.randn(len(real), 64, device=real.device)))


class MaskedConv(nn.Conv2d):
    def __init__(
        self, inputs: int, outputs: int, kernel: int, dilation: int, own_pixel: bool
    ) -> None:
        super().__init__(inputs, outputs, kernel, 1, kernel // 2 * dilation, dilation)
        mask = torch.arange(kernel**2) < kernel**2 // 2 + own_pixel
        self.register_buffer("mask", mask.view(kernel, kernel).float(), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, self.weight * self.mask, self.bias, 1, self.padding, self.dilation)


class PixelCnn(nn.Module):
    def __init__(self, width: int = 32) -> None:
        super().__init__()
        self.first = MaskedConv(1, width, 7, 1, own_pixel=False)
        convs = (MaskedConv(width, width, 3, gap, True) for gap in (1, 2, 4, 1, 3, 6, 2, 1))
        self.body = nn.ModuleList(nn.ModuleDict({"conv": conv}) for conv in convs)
        self.mix, self.logits = nn.Conv2d(width, width, 1), nn.Conv2d(width, 1, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = self.first(x)
        for block in self.body:
            x = x + block["conv"](x.relu())
        return self.logits(self.mix(x.relu()).relu_())

    @torch.inference_mode()
    def sample(self, noise: Tensor) -> Tensor:
        """Reruns the network for each pixel. `noise` is uniform, [N, 1, H, W]."""
        x = torch.zeros_like(noise)
        for row in range(x.shape[2]):
            for column in range(x.shape[3]):
                black = torch.sigmoid(-self(x)[:, :, row, column])
                x[:, :, row, column] = noise[:, :, row, column] >= black
        return x
