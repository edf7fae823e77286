"""The paper's AlexNet as one writes it in plain PyTorch: the peer in the AlexNet benchmarks.

As a script it exports itself: `python handwritten_alexnet.py OUT.onnx dynamo|legacy`.
"""

import sys
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_export import export


def lrn(x: Tensor) -> Tensor:
    # PyTorch and ONNX divide alpha by the window, and the paper does not.
    return F.local_response_norm(x, 5, 5e-4, 0.75, 2)


class NativeLrn(torch.autograd.Function):
    """`lrn`, which the legacy exporter writes as ONNX's own node and not as a pool and a power."""

    @staticmethod
    def forward(context, x: Tensor) -> Tensor:
        return lrn(x)

    @staticmethod
    def symbolic(graph, x):
        return graph.op("LRN", x, size_i=5, alpha_f=5e-4, beta_f=0.75, bias_f=2.0).setType(x.type())


class AlexNet(nn.Module):
    """Takes float32 [N, 3, 224, 224], already scaled, and gives logits."""

    def __init__(self, classes: int = 1000, norm: Callable[[Tensor], Tensor] = lrn) -> None:
        super().__init__()
        self.norm = norm
        self.conv1 = nn.Conv2d(3, 96, 11, stride=4, padding=2)
        self.conv2 = nn.Conv2d(96, 256, 5, padding=2, groups=2)
        self.conv3 = nn.Conv2d(256, 384, 3, padding=1)
        self.conv4 = nn.Conv2d(384, 384, 3, padding=1, groups=2)
        self.conv5 = nn.Conv2d(384, 256, 3, padding=1, groups=2)
        self.fc6 = nn.Linear(9216, 4096)
        self.fc7 = nn.Linear(4096, 4096)
        self.fc8 = nn.Linear(4096, classes)

    def norm_in_towers(self, x: Tensor, width: int) -> Tensor:
        return torch.cat([self.norm(tower) for tower in x.split(width, 1)], 1)

    def forward(self, x: Tensor) -> Tensor:
        x = F.max_pool2d(self.norm_in_towers(F.relu(self.conv1(x)), 48), 3, 2)
        x = F.max_pool2d(self.norm_in_towers(F.relu(self.conv2(x)), 128), 3, 2)
        x = F.relu(self.conv4(F.relu(self.conv3(x))))
        x = F.max_pool2d(F.relu(self.conv5(x)), 3, 2).flatten(1)
        x = F.dropout(F.relu(self.fc6(x)), 0.5, self.training)
        x = F.dropout(F.relu(self.fc7(x)), 0.5, self.training)
        return self.fc8(x)


if __name__ == "__main__":
    path, exporter = sys.argv[1:]
    classifier = nn.Sequential(AlexNet(), nn.Softmax(1))
    export(classifier, [torch.zeros(2, 3, 224, 224)], [{0: "N"}], path, exporter)
