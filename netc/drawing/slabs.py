"""A value as a solid: its channels are the thickness, and its other axes the height and depth."""

from collections.abc import Iterable
from dataclasses import dataclass

from netc.ir import CHANNELS, TensorType

from .canvas import Point, element, points
from .colours import Colour

_FREE = 32  # the size at which a free axis is drawn
_BACK = 0.36, 0.42  # how far right and up a unit of depth goes


def _sizes(found: TensorType) -> tuple[float, list[int]]:
    """The channels in each tower, and the last two of the other axes."""
    sizes = [int(size) if isinstance(size, int) else _FREE for size in found.shape]
    channels = sizes.pop(found.axes.index(CHANNELS)) if CHANNELS in found.axes else 1
    return channels / found.towers, sizes[-2:]


@dataclass(frozen=True)
class Slab:
    thickness: float
    height: float
    depth: float

    @property
    def extent(self) -> Point:
        return self.thickness + self.depth * _BACK[0], self.height + self.depth * _BACK[1]

    def _face(self, x: float, y: float, down: float = 1, back: float = 1) -> list[Point]:
        """The corners of the right face, or of a share of it about its middle."""
        x += self.thickness / 2
        dx, dy = (self.depth * back * slope / 2 for slope in _BACK)
        half = self.height * down / 2
        return [
            (x - dx, y + dy - half),
            (x + dx, y - dy - half),
            (x + dx, y - dy + half),
            (x - dx, y + dy + half),
        ]

    def draw(self, x: float, y: float, colour: Colour) -> str:
        """About this centre."""
        right = self._face(x, y)
        left = [(a - self.thickness, b) for a, b in right]
        faces = [([left[0], right[0], right[3], left[3]], colour.light)]
        if self.depth:
            faces += [([left[0], left[1], right[1], right[0]], colour.pale), (right, colour.middle)]
        shapes = "".join(element("polygon", points=points(*f), fill=fill) for f, fill in faces)
        return element("g", shapes, stroke=colour.dark, stroke_linejoin="round")

    def window(self, x: float, y: float, found: TensorType, kernel: tuple[int, ...]) -> list[Point]:
        """Where a kernel lies on the right face."""
        shares = [
            min(max((k / n) ** 0.5, 0.2), 0.8)
            for k, n in zip(kernel[-2:], _sizes(found)[1], strict=True)
        ]
        return self._face(x, y, *shares)


class Scale:
    """Sizes go by their square roots, so that 3 channels and 4,096 both show."""

    def __init__(self, types: Iterable[TensorType], tallest: float) -> None:
        sizes = list(map(_sizes, types))
        self.tallest = tallest
        self.side = max([16, *(side for _, sides in sizes for side in sides)])
        self.channels = max([64, *(channels for channels, sides in sizes if sides)])
        self.length = max([16, *(channels for channels, sides in sizes if not sides)])

    def slab(self, found: TensorType) -> Slab:
        def scaled(size: float, most: float, least: float) -> float:
            return self.tallest * float(max((size / most) ** 0.5, least))

        channels, sides = _sizes(found)
        if not sides:
            return Slab(max(self.tallest / 8, 6), scaled(channels, self.length, 0.16), 0)
        height, *depth = (scaled(side, self.side, 0.16) for side in sides)
        return Slab(scaled(channels, self.channels, 0.08) * 0.5, height, sum(depth))
