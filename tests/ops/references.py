"""What the layers mean, as slow NumPy loops over arrays of [N, C, ...]."""

import math

import numpy as np


def same_pads(sizes, kernel, stride, dilation):
    """Enough to give ceil(size / stride) results, with the odd one after."""
    pads = []
    for size, taps, step, gap in zip(sizes, kernel, stride, dilation, strict=True):
        total = max((math.ceil(size / step) - 1) * step + gap * (taps - 1) + 1 - size, 0)
        pads.append((total // 2, total - total // 2))
    return pads


def conv(x, weight, bias, stride=1, pads=None, dilation=1, groups=1):
    x = np.pad(x, [(0, 0), (0, 0), *pads]) if pads else x
    kernel = np.array(weight.shape[2:])
    sizes = (x.shape[2:] - dilation * (kernel - 1) - 1) // stride + 1
    y = np.zeros((len(x), len(weight), *sizes))
    width = weight.shape[1]
    for unit, *place in np.ndindex(y.shape[1:]):
        first = unit // (len(weight) // groups) * width
        for tap in np.ndindex(*kernel):
            at = np.multiply(place, stride) + np.multiply(tap, dilation)
            y[:, unit, *place] += x[:, first : first + width, *at] @ weight[unit, :, *tap]
        y[:, unit, *place] += bias[unit]
    return y


def deconv(x, weight, bias, stride=1, cuts=None, dilation=1, groups=1):
    """Each input spreads a copy of its kernel. A negative cut adds places that none reaches."""
    kernel, width = np.array(weight.shape[2:]), weight.shape[1]
    sizes = (np.array(x.shape[2:]) - 1) * stride + dilation * (kernel - 1) + 1
    y = np.zeros((len(x), width * groups, *(sizes + stride)))
    for channel, *place in np.ndindex(x.shape[1:]):
        first = channel // (x.shape[1] // groups) * width
        for tap in np.ndindex(*kernel):
            at = np.multiply(place, stride) + np.multiply(tap, dilation)
            y[:, first : first + width, *at] += np.outer(
                x[:, channel, *place], weight[channel, :, *tap]
            )
    cuts = cuts or [(0, 0)] * len(sizes)
    kept = [slice(before, size - after) for size, (before, after) in zip(sizes, cuts, strict=True)]
    return y[:, :, *kept] + column(bias, y)


def pool(x, summarise, kernel, stride, pads, filler, ceil=False):
    counts = []
    for size, (before, after) in zip(x.shape[2:], pads, strict=True):
        steps = (size + before + after - kernel) / stride
        count = (math.ceil(steps) if ceil else math.floor(steps)) + 1
        counts.append(count - ((count - 1) * stride >= before + size))
    x = np.pad(x, [(0, 0), (0, 0), *pads], constant_values=filler)
    y = np.zeros((*x.shape[:2], *counts))
    for row, channel, *place in np.ndindex(y.shape):
        window = [slice(at * stride, at * stride + kernel) for at in place]
        y[row, channel, *place] = summarise(x[row, channel, *window].ravel())
    return y


def lower_median(values):
    return sorted(values)[(len(values) - 1) // 2]


def column(values, like):
    """One value for each channel, shaped to broadcast."""
    return np.reshape(values, (-1, *[1] * (like.ndim - 2)))


def standardised(x, axes, eps=1e-5):
    x = x.astype(np.float64)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + eps)


def by_parts(function, x, count):
    """`function` on each of `count` equal runs of channels."""
    return np.concatenate([function(part) for part in np.split(x, count, 1)], 1)


def lrn(x, size, alpha, beta, k):
    y = np.zeros(x.shape)
    for channel in range(x.shape[1]):
        near = x[:, max(channel - size // 2, 0) : channel + (size - 1) // 2 + 1]
        y[:, channel] = x[:, channel] / (k + alpha * np.square(near).sum(1)) ** beta
    return y


def interpolate(x, sizes):
    """Linear, with each value at the centre of its cell."""
    for axis, size in enumerate(sizes, 2):
        old = np.arange(x.shape[axis])
        centres = (np.arange(size) + 0.5) * len(old) / size - 0.5
        x = np.apply_along_axis(lambda row, at=centres, old=old: np.interp(at, old, row), axis, x)
    return x


def softmax(x, axis=1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))
