"""timm's ResNet weights in netc's specs, against the same weights in torchvision's models.

python benchmarks/pretrained.py FOLDER_OF_PHOTOGRAPHS [--device cpu|cuda]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file
from timing import SPECS, print_heading, print_row
from torchvision import transforms

import netc
import netc_runtime
from netc.api.weight_files import find_weights
from netc.kit.probing import load_model
from netc_runtime.data.images import find_images

FRAME = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224)])
SCALE = transforms.Compose(
    [transforms.ToTensor(), transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]
)


@torch.no_grad()
def compare(name: str, photos: list[str], folder: Path, device: str) -> None:
    address = f"hf://timm/{name}.a1_in1k"
    netc.build(SPECS / f"{name}.yaml", folder, weights=address)
    theirs = torchvision.models.get_model(name).eval()
    theirs.load_state_dict(load_file(find_weights(address)))
    framed = [FRAME(Image.open(path).convert("RGB")) for path in photos]
    expected = torch.cat([theirs(x) for x in torch.stack([*map(SCALE, framed)]).split(10)]).numpy()
    pixels = np.stack(framed)
    emitted = load_model(
        folder / "model.py", name.replace("resn", "ResN"), folder / "weights.safetensors"
    )
    exported = netc_runtime.load(folder / "model.onnx", device)
    logits = [
        torch.cat([emitted(x) for x in torch.from_numpy(pixels).split(10)]).numpy(),
        exported.run({"image": pixels})["fc"],
        exported.predict(photos)["fc"],
    ]
    errors = [np.abs(found - expected).max() for found in logits]
    same = (logits[2].argmax(1) == expected.argmax(1)).sum()
    print_row(address, *(f"{error:.1e}" for error in errors), f"{same} of {len(photos)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    print("The largest absolute difference from torchvision's logits.\n")
    print_heading("Weights", "model.py", "ONNX", "ONNX, from the files", "Same top label")
    for name in ("resnet18", "resnet50"):
        with tempfile.TemporaryDirectory() as scratch:
            compare(name, find_images(options.photos), Path(scratch), options.device)


if __name__ == "__main__":
    main()
