"""How far the scaling and cropping in an `--any-size` file lie from netc's own, on photographs.

python benchmarks/any_size.py PHOTOS
"""

import sys
from pathlib import Path

import numpy as np
from onnx import helper

from netc.backends.onnx import add_framing
from netc.backends.onnx.graph import IR_VERSION, OPSET, declare
from netc_runtime.data import Image, images
from netc_runtime.devices import open_session


def differences(field: Image, files: list[str]) -> np.ndarray:
    ends = [[declare(name, "uint8", ["N", *field.size, 3])] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "frame", *ends)
    add_framing(graph, [field])
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    session, found = open_session(model.SerializeToString(), "cpu"), []
    for file in files:
        pixels = np.asarray(images.with_channels(images.open_image(Path(file)), 3))
        framed = session.run({"x": pixels[None]})["y"][0].astype(np.int16)
        found.append(np.abs(framed - field.decode(pixels, Path())))
    return np.stack(found)


def main() -> None:
    files = images.find_images(Path(sys.argv[1]))
    print(f"{len(files)} photographs, scaled to 256 and cropped to 224")
    for method in ("bilinear", "bicubic", "nearest"):
        found = differences(Image("x", (3, 224, 224), 256, interpolation=method), files)
        print(f"{method}: {np.mean(found > 0):.2%} of the values differ, by {found.max()} at most")


if __name__ == "__main__":
    main()
