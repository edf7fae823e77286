"""Shapes, written by netc from spec.yaml."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class ScalePixels(nn.Module):
    """Pixels in 0..255 as [N, H, W, C], to (pixel - mean) / std as [N, C, H, W]."""

    def __init__(self, mean: list[float], std: list[float]) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(mean), persistent=False)
        self.register_buffer("std", torch.tensor(std), persistent=False)

    def forward(self, image: Tensor) -> Tensor:
        return ((image - self.mean) / self.std).movedim(-1, -3)


class Shapes(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image_scale = ScalePixels(mean=[127.5], std=[127.5])
        self.conv = nn.Conv2d(3, 8, 3, bias=False)
        self.norm = nn.BatchNorm2d(8)
        self.maxpool1 = nn.MaxPool2d(2)
        self.scores = nn.Linear(72, 3)

    def forward(self, image: Tensor) -> Tensor:
        """Takes image as uint8 [N, 8, 8, 3]; gives scores."""
        x = self.image_scale(image)  # [N, 3, 8, 8]
        x = F.relu(self.norm(self.conv(x)))  # [N, 8, 6, 6]
        x = self.maxpool1(x)  # [N, 8, 3, 3]
        x = x.flatten(1)  # [N, 72]
        return self.scores(x)  # [N, 3]
