"""Sampling by pixelcnn.yaml's exported file, against a PyTorch loop that reruns the network.

python benchmarks/pixel_sampling.py BUILD [--device cuda]

Both sides take the trained folder's weights and the same noise, in float32.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import torch
from handwritten_networks import PixelCnn
from safetensors.torch import load_file
from timing import alternate, print_ratio, print_ratio_heading

import netc_runtime
from netc.kit.hardware import keep_freed_memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    options = parser.parse_args()
    keep_freed_memory()
    torch.backends.cudnn.allow_tf32 = False
    model, peer = netc_runtime.load(options.build / "model.onnx", options.device), PixelCnn()
    peer.load_state_dict(load_file(options.build / "weights.safetensors"))
    peer.to(options.device, memory_format=torch.channels_last)
    print_ratio_heading()
    for count in (1, 16):
        noise = np.random.default_rng(count).random((count, 28, 28, 1), np.float32)
        ours = alternate({"": lambda noise=noise: model.run({"image_noise": noise})}, 2, 3)[""]
        began = time.perf_counter()
        drawn = peer.sample(torch.from_numpy(noise).movedim(3, 1).to(options.device)).cpu()
        theirs = time.perf_counter() - began
        same = model.run({"image_noise": noise})["image"] == drawn.movedim(1, 3).numpy() * 255
        remark = f"{same.sum():,} of {same.size:,} pixels are the same"
        print_ratio(f"{count} digit{'s' * (count > 1)}", ours, "rerunning loop", theirs, remark)


if __name__ == "__main__":
    main()
