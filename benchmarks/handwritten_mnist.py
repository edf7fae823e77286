"""specs/mnist_cnn.yaml as the usual DataLoader script. It prints each epoch's seconds.

python handwritten_mnist.py IDX_FOLDER EPOCHS cpu|cuda
"""

import gzip
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader
from torchvision import datasets, transforms


def main(source: str, epochs: int, device: str) -> None:
    with tempfile.TemporaryDirectory() as root:
        raw = Path(root, "MNIST/raw")
        raw.mkdir(parents=True)
        for path in Path(source).glob("*ubyte.gz"):
            (raw / path.stem).write_bytes(gzip.decompress(path.read_bytes()))
        scale = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.1307, 0.3081)])
        loader = DataLoader(datasets.MNIST(root, transform=scale), batch_size=128, shuffle=True)
    model = nn.Sequential(
        *(nn.Conv2d(1, 32, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(3136, 1024), nn.ReLU(), nn.Dropout(), nn.Linear(1024, 10)),
    ).to(device)
    optimizer = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.003, epochs * len(loader))
    for _ in range(epochs):
        began = time.perf_counter()
        for images, labels in loader:
            loss = F.cross_entropy(model(images.to(device)), labels.to(device))
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            schedule.step()
        loss.item()  # waits for the GPU
        print(time.perf_counter() - began)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), sys.argv[3])
