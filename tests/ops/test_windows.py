"""Convolutions, pools and resizing against NumPy loops."""

import numpy as np
import pytest

from . import references
from .harness import network, normal, refusal

SIZES = {"1d": (8,), "2d": (7, 6), "3d": (5, 6, 5)}
every_rank = pytest.mark.parametrize("sizes", SIZES.values(), ids=SIZES)


def channels_first(channels, sizes):
    axes = ["C", *"DHW"[-len(sizes) :]]
    return {"x": {"type": "tensor", "shape": [channels, *sizes], "axes": axes}}


def parameters(compiled, layer):
    return compiled.weights[f"{layer}.weight"], compiled.weights[f"{layer}.bias"]


GEOMETRIES = pytest.mark.parametrize(
    ("kernel", "stride", "pad", "dilation", "groups"),
    [
        (3, 1, "valid", 1, 1),
        (2, 2, "valid", 2, 2),
        (2, 1, "same", 1, 2),
        (3, 2, "same", 1, 1),
        (2, 2, "same", 3, 1),
        (1, 3, "same", 1, 1),
        (3, 2, 1, 1, 2),
    ],
)


def pads_of(pad, sizes, kernel, stride, dilation=1):
    if pad == "same":
        return references.same_pads(sizes, *([n] * len(sizes) for n in (kernel, stride, dilation)))
    return [(0, 0) if pad == "valid" else (pad, pad)] * len(sizes)


@every_rank
@GEOMETRIES
def test_conv(sizes, kernel, stride, pad, dilation, groups):
    options = {"kernel": kernel, "stride": stride, "pad": pad, "dilation": dilation}
    net = network(channels_first(4, sizes), {"conv": {"filters": 2, "groups": groups, **options}})
    x, pads = normal(2, 4, *sizes), pads_of(pad, sizes, kernel, stride, dilation)
    net.assert_gives(
        [x], references.conv(x, *parameters(net, "conv1"), stride, pads, dilation, groups)
    )


@every_rank
@GEOMETRIES
def test_deconv(sizes, kernel, stride, pad, dilation, groups):
    sizes = [size - 3 for size in sizes]
    options = {"kernel": kernel, "stride": stride, "pad": pad, "dilation": dilation}
    net = network(channels_first(2, sizes), {"deconv": {"filters": 4, "groups": groups, **options}})
    x, cuts = normal(2, 2, *sizes), pads_of(pad, sizes, kernel, stride)
    if pad == "same":
        excess = dilation * (kernel - 1) + 1 - stride
        cuts = [(max(excess, 0) // 2, excess - max(excess, 0) // 2)] * len(sizes)
    expected = references.deconv(x, *parameters(net, "deconv1"), stride, cuts, dilation, groups)
    assert pad != "same" or expected.shape[2:] == tuple(size * stride for size in sizes)
    net.assert_gives([x], expected)


def test_conv_over_a_sequence_has_its_features_last():
    net = network(["T", 3], {"conv": {"filters": 2, "kernel": 4, "pad": "same"}})
    x = normal(2, 6, 3)
    expected = references.conv(x.swapaxes(1, 2), *parameters(net, "conv1"), pads=[(1, 2)])
    net.assert_gives([x], expected.swapaxes(1, 2))


def test_conv_with_an_option_for_each_axis():
    options = {"kernel": [3, 2], "stride": [1, 2], "pad": [2, 0], "dilation": [2, 1]}
    net, x = network([2, 5, 6], {"conv": {"filters": 3, **options}}), normal(1, 2, 5, 6)
    geometry = np.array([1, 2]), [(2, 2), (0, 0)], np.array([2, 1])
    net.assert_gives([x], references.conv(x, *parameters(net, "conv1"), *geometry))


POOLS = {
    "maxpool": (np.max, -np.inf),
    "avgpool": (np.mean, 0),
    "medianpool": (references.lower_median, 0),
}


@every_rank
@pytest.mark.parametrize("op", POOLS)
@pytest.mark.parametrize(
    ("kernel", "stride", "pad"), [(2, None, "valid"), (3, 2, 1), (2, 1, "same"), (3, 2, "same")]
)
def test_pool(sizes, op, kernel, stride, pad):
    options = {"kernel": kernel, "pad": pad} | ({"stride": stride} if stride else {})
    net, stride = network(channels_first(2, sizes), {op: options}), stride or kernel
    x = normal(1, 2, *sizes) - 1  # mostly negative, so that padding with zeros would show
    summarise, filler = POOLS[op]
    pads = pads_of(pad, sizes, kernel, stride)
    net.assert_gives([x], references.pool(x, summarise, kernel, stride, pads, filler))


@every_rank
@pytest.mark.parametrize("op", ["maxpool", "avgpool"])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3, 2, 0), (3, 2, 1), (2, 3, 1)])
def test_pool_with_ceil(sizes, op, kernel, stride, pad):
    options = {"kernel": kernel, "stride": stride, "pad": pad, "ceil": True}
    net, x = network(channels_first(2, sizes), {op: options}), normal(1, 2, *sizes) - 1
    summarise, filler = POOLS[op]
    pads = [(pad, pad)] * len(sizes)
    net.assert_gives([x], references.pool(x, summarise, kernel, stride, pads, filler, ceil=True))


@pytest.mark.parametrize(
    ("op", "summarise"), [("globalavgpool", np.mean), ("globalmaxpool", np.max)]
)
def test_global_pool(op, summarise):
    image, sequence = normal(2, 3, 4, 5), normal(2, 6, 3)
    network([3, 4, 5], op).assert_gives([image], summarise(image, (2, 3)))
    kept = summarise(sequence, 1, keepdims=True)
    network(["T", 3], {op: {"keep": True}}).assert_gives([sequence], kept)


@every_rank
def test_upsample(sizes):
    inputs, x = channels_first(2, sizes), normal(2, 2, *sizes)
    repeated = np.kron(x, np.ones([3] * len(sizes)))
    network(inputs, {"upsample": 3}).assert_gives([x], repeated)
    network(inputs, {"upsample": {"size": list(repeated.shape[2:])}}).assert_gives([x], repeated)
    doubled = references.interpolate(x, [2 * size for size in sizes])
    network(inputs, {"upsample": {"mode": "linear"}}).assert_gives([x], doubled)
    for size in (1, 4, 11):
        resized = references.interpolate(x, [size] * len(sizes))
        network(inputs, {"upsample": {"size": size, "mode": "linear"}}).assert_gives([x], resized)


@pytest.mark.parametrize("factor", [7, 41, 47, 110])
@pytest.mark.parametrize("option", ["scale", "size"])
def test_nearest_by_a_factor_whose_reciprocal_rounds_down(factor, option):
    net = network(channels_first(1, [9]), {"upsample": {option: factor * 9 ** (option == "size")}})
    x = normal(1, 1, 9)
    net.assert_gives([x], x.repeat(factor, 2))


@every_rank
@pytest.mark.parametrize(
    ("options", "numpy_options"),
    [
        ({}, {}),
        ({"value": -2}, {"constant_values": -2}),
        ({"mode": "reflect"}, {"mode": "reflect"}),
        ({"mode": "replicate"}, {"mode": "edge"}),
    ],
)
def test_pad(sizes, options, numpy_options):
    amounts, x = [[1, 2], [3, 0], [0, 1]][: len(sizes)], normal(2, 2, *sizes)
    net = network(channels_first(2, sizes), {"pad": {"amount": amounts, **options}})
    net.assert_gives([x], np.pad(x, [(0, 0), (0, 0), *amounts], **numpy_options))


def test_crop():
    x, like = normal(2, 2, 7, 6), normal(2, 1, 4, 4)
    network([2, 7, 6], {"crop": [3, 3]}).assert_gives([x], x[:, :, 2:5, 1:4])
    net = network({"x": [2, 7, 6], "like": [1, 4, 4]}, {"crop": {"from": ["x", "like"]}})
    net.assert_gives([x, like], x[:, :, 1:5, 1:5])


def test_crops_are_the_corners_the_centre_and_their_mirror_images():
    net = network({"x": {"type": "image", "shape": [3, 6, 8]}}, {"crops": 4}, "identity")
    (pixels,) = net.sample()
    x = np.moveaxis(pixels, 3, 1) / 255
    five = [x[..., :4, :4], x[..., :4, 4:], x[..., 2:, :4], x[..., 2:, 4:], x[..., 1:5, 2:6]]
    net.assert_gives([pixels], np.stack(five + [crop[..., ::-1] for crop in five], 1))


@pytest.mark.parametrize(
    ("shape", "layer", "code", "words"),
    [
        ([8], {"conv": {"filters": 2, "kernel": 3}}, "bad-rank", "an image"),
        ([2, 8, 8], {"conv": {"filters": 2, "kernel": [3, 3, 3]}}, "bad-rank", "`kernel` has 3"),
        ([3, 8, 8], {"conv": {"filters": 2, "kernel": 1, "groups": 2}}, "bad-groups", "3 input"),
        (["T", 2], {"maxpool": {"kernel": 3, "pad": "same"}}, "free-axis", "`pad: same`"),
        ([2, 8, 8], {"maxpool": {"kernel": 2, "pad": 2}}, "bad-option", "half of its kernel"),
        ([2, 8, 8], {"maxpool": {"kernel": 2, "stride": []}}, "bad-rank", "`stride` has 0"),
        ([2, 99, 99], {"medianpool": 65}, "bad-option", "4,096"),
        ([1, 2, 2, 2], {"avgpool": {"kernel": 3, "pad": 1}}, "too-small", "volume"),
        ([1, 1, 1], {"deconv": {"filters": 1, "kernel": 2, "pad": 1}}, "too-small", "cuts away"),
        ([1, 4, 4], {"deconv": {"filters": 1, "kernel": 2, "output_pad": 1}}, "bad-option", "less"),
        ([1, 2, 2], {"pad": {"amount": 2, "mode": "reflect"}}, "too-small", "narrower"),
        ([1, 2, 2], {"pad": {"amount": 1, "value": 1e300}}, "bad-option", "value"),
        ([1, 4, 4], {"crop": 5}, "too-small", "[5, 5]"),
        ([1, 4, 4], {"crops": 2}, "bad-type", "type: image"),
    ],
)
def test_refusals(shape, layer, code, words):
    found = refusal(shape, layer)
    assert found.code == code
    assert words in found.message
