"""Times AlexNet's training steps in this process, and prints the precision and each one's seconds.

python alexnet_step.py netc|eager|tuned BUILD_FOLDER cpu|cuda
"""

import importlib
import sys
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from handwritten_alexnet import AlexNet

BATCH = 64


def main(which: str, folder: str, device_name: str) -> None:
    sys.path.insert(0, folder)
    train, hardware, learning = map(
        importlib.import_module, ("train", "kit.hardware", "kit.learner")
    )
    device = torch.device(device_name)
    labels = torch.randint(1000, (BATCH,), device=device)
    precision = "fp32" if which == "eager" else hardware.choose_precision("auto", device)
    if which != "eager":
        hardware.keep_freed_memory()

    def emitted() -> Callable[[], None]:
        learner = learning.Learner(hardware.place(train.AlexNet(), device), train.STAGES[0], device)
        learner.start_training()
        pixels = torch.randint(256, (BATCH, 224, 224, 3), dtype=torch.uint8, device=device)
        batch = {"image": pixels, "label": labels}
        return lambda: learner.update(learner.updaters[0], [batch], 0.01)

    def by_hand() -> Callable[[], None]:
        model, images = AlexNet().to(device), torch.randn(BATCH, 3, 224, 224, device=device)
        if which == "tuned":
            model, images = (
                hardware.place(model, device),
                images.to(memory_format=torch.channels_last),
            )
        fused = True if which == "tuned" else None
        optimizer = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=5e-4, fused=fused)

        def step() -> None:
            with torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16"):
                loss = F.cross_entropy(model(images), labels)
            torch.autograd.backward(loss)
            optimizer.step()
            optimizer.zero_grad()

        return step

    step = emitted() if which == "netc" else by_hand()
    warm_up, timed = (10, 50) if device.type == "cuda" else (2, 3)
    print(precision)
    for index in range(warm_up + timed):
        began = time.perf_counter()
        step()
        if device.type == "cuda":
            torch.cuda.synchronize()
        if index >= warm_up:
            print(time.perf_counter() - began)


if __name__ == "__main__":
    main(*sys.argv[1:])
