"""The paper's AlexNet as one writes it in plain PyTorch: the peer in the AlexNet benchmarks.

As a script it exports itself: `python handwritten_alexnet.py OUT.onnx dynamo|legacy`.
"""

import sys

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def lrn_in_towers(x: Tensor) -> Tensor:
    # PyTorch divides alpha by the window, and the paper does not.
    return torch.cat([F.local_response_norm(t, 5, 5e-4, 0.75, 2) for t in x.chunk(2, 1)], 1)


class AlexNet(nn.Module):
    """Takes float32 [N, 3, 224, 224], already scaled, and gives logits."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(3, 96, 11, stride=4, padding=2)
        self.conv2 = nn.Conv2d(96, 256, 5, padding=2, groups=2)
        self.conv3 = nn.Conv2d(256, 384, 3, padding=1)
        self.conv4 = nn.Conv2d(384, 384, 3, padding=1, groups=2)
        self.conv5 = nn.Conv2d(384, 256, 3, padding=1, groups=2)
        self.fc6 = nn.Linear(9216, 4096)
        self.fc7 = nn.Linear(4096, 4096)
        self.fc8 = nn.Linear(4096, 1000)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(lrn_in_towers(F.relu(self.conv1(x))), 3, 2)
        x = F.max_pool2d(lrn_in_towers(F.relu(self.conv2(x))), 3, 2)
        x = F.relu(self.conv4(F.relu(self.conv3(x))))
        x = F.max_pool2d(F.relu(self.conv5(x)), 3, 2).flatten(1)
        x = F.dropout(F.relu(self.fc6(x)), 0.5, self.training)
        x = F.dropout(F.relu(self.fc7(x)), 0.5, self.training)
        return self.fc8(x)


def export(model: nn.Module, path: str, exporter: str) -> None:
    classifier = nn.Sequential(model, nn.Softmax(1)).eval()
    example = (torch.zeros(2, 3, 224, 224),)
    if exporter == "dynamo":
        shapes = ({0: torch.export.Dim("N")},)
        torch.onnx.export(classifier, example, path, input_names=["x"], dynamic_shapes=shapes)
    else:
        axes = {"x": {0: "N"}}
        torch.onnx.export(
            classifier, example, path, input_names=["x"], dynamic_axes=axes, dynamo=False
        )


if __name__ == "__main__":
    export(AlexNet(), *sys.argv[1:])
