"""Towers against references that compute each tower on its own."""

import numpy as np
import pytest

from tests.support import relative_error

from . import references
from .harness import network, normal, refusal
from .references import by_parts, column, standardised

TABLES = {2: [[0], [1, 0]], 3: [[2], [0, 1], [2, 0, 1]]}
LAYERS = {
    "conv": ({"filters": 12, "kernel": 2}, references.conv),
    "deconv": ({"filters": 12, "kernel": 2}, references.deconv),
    "dense": ({"units": 12}, lambda x, weight, bias: x @ weight.T + bias),
}
two_and_three = pytest.mark.parametrize("towers", [2, 3])


def in_towers(towers, shape, *layers, gain=1):
    """A network whose first layer, `first`, only deals the input's channels to the towers."""
    channels = shape[0]
    op = {"dense": {"units": channels}} if len(shape) == 1 else {"conv": {"filters": channels}}
    (options,) = op.values()
    options |= {"name": "first", "bias": False} | ({"kernel": 1} if len(shape) > 1 else {})
    identity = gain * np.eye(channels).reshape(channels, channels, *[1] * (len(shape) - 1))
    return network(shape, op, *layers, towers=towers, weights={"first.weight": identity})


@two_and_three
@pytest.mark.parametrize("op", LAYERS)
@pytest.mark.parametrize("reads", ["all", "own", "table"])
def test_wiring(towers, op, reads):
    shape, (options, plain) = [6] if op == "dense" else [6, 3, 3], LAYERS[op]
    wiring = TABLES[towers] if reads == "table" else reads
    net = in_towers(towers, shape, {op: {"name": "wired", "reads": wiring, **options}})
    x = normal(2, *shape)
    parts = np.split(x, towers, 1)
    if reads == "table":
        sources = [np.concatenate([parts[n] for n in row], 1) for row in wiring]
        weights = [net.weights[f"wired.{n}.weight"] for n in range(towers)]
        biases = [net.weights[f"wired.{n}.bias"] for n in range(towers)]
    else:
        sources = parts if reads == "own" else [x]
        weights = np.split(net.weights["wired.weight"], len(sources))
        biases = np.split(net.weights["wired.bias"], len(sources))
    net.assert_gives([x], np.concatenate(list(map(plain, sources, weights, biases)), 1))


@two_and_three
def test_concat_joins_inside_each_tower(towers):
    unsplit = {"slice": {"name": "unsplit", "from": "first", "start": 1}}
    net = in_towers(towers, [6, 2, 2], "negate", {"concat": {"from": ["first", "negate1"]}})
    x = normal(2, 6, 2, 2)
    net.assert_gives([x], by_parts(lambda part: np.concatenate([part, -part], 1), x, towers))
    assert net.entry.graph.outputs[0].type.towers == towers
    net = in_towers(towers, [6, 2, 2], unsplit, {"concat": {"from": ["first", "unsplit"]}})
    net.assert_gives([x], np.concatenate([x, x[:, 1:]], 1))
    assert net.entry.graph.outputs[0].type.towers == 1


@two_and_three
@pytest.mark.parametrize("shape", [[12], [12, 2, 3]])
def test_norms_stay_in_their_tower(towers, shape):
    x = normal(2, *shape)
    for layer, axes in (
        ({"layernorm": {"name": "norm"}}, 1),
        ({"groupnorm": {"name": "norm", "groups": towers}}, tuple(range(1, x.ndim))),
    ):
        net = in_towers(towers, shape, layer)
        weight, bias = (column(net.weights[f"norm.{name}"], x) for name in ("weight", "bias"))
        expected = by_parts(lambda part, axes=axes: standardised(part, axes), x, towers)
        net.assert_gives([x], expected * weight + bias)


@two_and_three
def test_lrn_stays_in_its_tower_at_a_scale_where_that_shows(towers):
    options = {"size": 5, "alpha": 1e-4, "beta": 0.75, "k": 2}
    net = in_towers(towers, [12, 3, 3], {"lrn": options | {"over": "sum"}}, gain=50)
    x = normal(2, 12, 3, 3)
    right = by_parts(lambda part: references.lrn(part, **options), 50 * x, towers)
    net.assert_gives([x], right)
    assert relative_error(references.lrn(50 * x, **options), right) > 1e-2


@two_and_three
def test_towers_last_through_pools_maxout_and_flatten(towers):
    own = {"dense": {"units": towers, "reads": "own", "bias": False}}
    net, x = (
        in_towers(towers, [12, 2, 4], {"maxpool": 2}, "maxout", "flatten", own),
        normal(1, 12, 2, 4),
    )
    features = x.reshape(6, 2, 2, 2, 2).max((1, 2, 4)).reshape(towers, -1)
    net.assert_gives([x], (features * net.weights["dense1.weight"]).sum(1)[None])


@pytest.mark.parametrize(
    ("layer", "code", "words"),
    [
        ({"dense": 5}, "towers", "between 2 towers"),
        ({"dense": {"units": 6, "towers": 3, "reads": "own"}}, "towers", "in 3 towers, not 2"),
        ({"dense": {"units": 4, "reads": [[0]]}}, "towers", "1 rows, for 2 towers"),
        ({"dense": {"units": 4, "reads": [[0], [2]]}}, "towers", "[2] is not a choice"),
        ({"dense": {"units": 4, "reads": [[0], [1, 1]]}}, "towers", "[1, 1] is not a choice"),
        ({"groupnorm": 3}, "bad-groups", "each of 2 towers"),
        ({"maxout": 4}, "bad-groups", "6 channels"),
    ],
)
def test_refusals(layer, code, words):
    found = refusal([4], {"dense": 12}, layer, towers=2)
    assert found.code == code
    assert words in found.message
