"""`images.frame` as nodes at the head of a model, which then takes images of any size."""

from collections.abc import Sequence

import onnx

from netc.ops._onnx import reshaped
from netc_runtime.data import Image
from netc_runtime.outline import with_bodies

from .graph import declare
from .writer import Writer

_FILTERS: dict[str, dict[str, str | float]] = {  # as Pillow's
    "bilinear": {"mode": "linear", "antialias": 1, "exclude_outside": 1},
    "bicubic": {"mode": "cubic", "antialias": 1, "exclude_outside": 1, "cubic_coeff_a": -0.5},
    "nearest": {"mode": "nearest", "nearest_mode": "round_prefer_ceil"},
}
_LONGEST_STRIP = 32  # in canvases; a longer one would take gigabytes once it is enlarged


def _frame(graph: Writer, field: Image) -> str:
    """Each size is a tensor [height, width]."""
    count, ints = graph.counting, graph.ints
    canvas, axes, two = field.uncropped().size, ints([1, 2]), ints(2)

    def size_of(pixels: str) -> str:
        return count("Shape", pixels, start=1, end=3)

    def swapped(size: str) -> str:
        return count("Gather", size, ints([1, 0]), axis=0)

    pixels, cover = field.name, ints(canvas)
    if field.fit_by == "crop":
        size = size_of(pixels)
        most = count("Mul", swapped(size), ints([side * _LONGEST_STRIP for side in canvas]))
        most = count("Add", count("Div", most, ints(canvas[::-1])), ints(1))
        spare = count("Div", count("Max", count("Sub", size, most), ints(0)), two)
        pixels = graph.node("Slice", pixels, spare, count("Sub", size, spare), axes)
        size = size_of(pixels)
        scaled = count("Div", count("Mul", size, ints(canvas[::-1])), swapped(size))
        cover = count("Max", cover, scaled)
    sizes = count("Concat", graph.sizes((pixels, 0)), cover, ints([field.shape[0]]), axis=0)
    options = {"coordinate_transformation_mode": "half_pixel", **_FILTERS[field.interpolation]}
    pixels = graph.node("Resize", pixels, "", "", sizes, **options)
    # round(n / 2), which takes a half to the even side, is (n + n // 2 % 2) // 2.
    margin = count("Sub", cover, ints(field.size))
    odd = count("Mod", count("Div", margin, two), two, fmod=0)
    start = count("Div", count("Add", margin, odd), two)
    pixels = graph.node("Slice", pixels, start, count("Add", start, ints(field.size)), axes)
    # The engine then knows every later size, as it does without these nodes.
    return reshaped(graph, pixels, -1, *field.size, field.shape[0])


def add_framing(graph: onnx.GraphProto, fields: Sequence[Image]) -> None:
    for field in fields:
        writer = Writer([], scope=f"{field.name}:resize")
        framed = _frame(writer, field)
        for node in (node for body in with_bodies(graph) for node in body.node):
            node.input[:] = [framed if name == field.name else name for name in node.input]
        for place, node in enumerate(writer.protos):
            graph.node.insert(place, node)
        read = {name for node in writer.protos for name in node.input}
        graph.initializer.extend(c for c in writer.constants.values() if c.name in read)
        sides = (f"{field.name}_height", f"{field.name}_width")
        given = next(value for value in graph.input if value.name == field.name)
        given.CopyFrom(declare(field.name, "uint8", ["N", *sides, field.shape[0]]))
