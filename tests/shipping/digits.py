"""Handwritten digits as strokes in a unit square, and as images laid out like MNIST's."""

import numpy as np
from PIL import Image, ImageDraw


def _arc(x, y, across, down, start, end):
    angles = np.radians(np.linspace(start, end, 9))
    return list(zip(x + across * np.cos(angles), y + down * np.sin(angles), strict=True))


STROKES = [
    [_arc(0.5, 0.5, 0.33, 0.5, -90, 90) + _arc(0.5, 0.5, 0.33, 0.5, 90, 270)],
    [[(0.55, 0), (0.45, 1)]],
    [[*_arc(0.5, 0.27, 0.3, 0.27, 190, 390), (0.15, 1), (0.9, 1)]],
    [_arc(0.45, 0.24, 0.3, 0.24, 210, 450) + _arc(0.45, 0.74, 0.35, 0.26, 270, 510)],
    [[(0.25, 0), (0.12, 0.58), (0.85, 0.55)], [(0.7, 0.02), (0.66, 1)]],
    [[(0.82, 0), (0.28, 0), (0.24, 0.44), *_arc(0.45, 0.7, 0.34, 0.3, 260, 510)]],
    [[(0.68, 0), (0.34, 0.3), *_arc(0.5, 0.74, 0.29, 0.26, 180, -170)]],
    [[(0.12, 0.02), (0.85, 0), (0.42, 1)]],
    [_arc(0.5, 0.23, 0.25, 0.23, 90, 450), _arc(0.5, 0.73, 0.29, 0.27, -90, 270)],
    [[*_arc(0.48, 0.26, 0.28, 0.26, 0, -360), (0.66, 1)]],
]


def written(digit, random):
    """Slanted and shaken, then 20 pixels across and with its mass in the middle of 28."""
    warp = np.eye(2) + random.normal(0, 0.1, (2, 2))
    strokes = [(s + random.normal(0, 0.015, np.shape(s))) @ warp for s in STROKES[digit]]
    low, size = np.concatenate(strokes).min(0), np.ptp(np.concatenate(strokes), axis=0)
    large = Image.new("L", (112, 112))
    for stroke in strokes:
        points = (stroke - low - size / 2) * 72 / size.max() + 56
        ImageDraw.Draw(large).line(points.ravel().tolist(), 255, int(random.integers(7, 13)))
    pixels = np.asarray(large.reduce(4))
    centre = [np.average(np.arange(28), weights=pixels.sum(axis)) for axis in (1, 0)]
    return np.roll(pixels, [round(14 - place) for place in centre], (0, 1))
