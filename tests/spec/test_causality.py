"""What the causality check accepts is causal in the emitted PyTorch, and a leak names its layer.

`NETC_GRAPHS=2000` makes the random tests longer.
"""

import os
import random

import pytest
import torch

import netc
from netc.backends.pytorch import write_model
from tests.support import Compiled, compile_document

COUNT = int(os.environ.get("NETC_GRAPHS", "50"))
TEXT = {"type": "text", "vocab": 9}
SIDEWAYS = {"transpose": ["C", "T"]}
BACK = {"transpose": ["T", "C"]}
CAUSAL_CONV = {"conv": {"filters": 4, "kernel": 3, "pad": "causal"}}
# Each takes [T, 4] and gives [T, 4].
CAUSAL = {
    "dense": [{"dense": {"units": 4, "act": "tanh", "dropout": 0.2}}],
    "conv": [CAUSAL_CONV],
    "dilated": [{"conv": {"filters": 4, "kernel": 2, "dilation": 2, "pad": "causal"}}],
    "lstm": [{"lstm": {"size": 4, "layers": 2, "residual": True}}],
    "gru": [{"gru": 4}],
    "self_attention": [{"multihead": {"heads": 2, "causal": True}}],
    "norm": ["layernorm"],
    "positions": ["positions"],
    "softmax": ["softmax"],
    "map": [{"map": {"axis": "T", "layers": [{"reshape": [2, 2]}, {"gru": 2}, "flatten"]}}],
    "transposed": [SIDEWAYS, "tanh", BACK],
    "formula": [{"expr": "x / (1 + sum(x ** 2, axis=C, keep=true))"}],
    "halves": [{"split": 2}, {"dense": 4}],
    "length": [{"spread": {"from": "vector", "over": "target"}}],
    "state": [{"lstm": {"size": 4, "state": "vector"}}],
    "attention": [{"attention": {"memory": "memory"}}],
    "crossed": [{"multihead": {"heads": 1, "memory": "memory"}}],
}
# In each, the layer named `bad` is the first to see too much.
LEAKY = {
    "centred_conv": [{"conv": {"name": "bad", "filters": 4, "kernel": 3, "pad": "same"}}],
    "two_way": [{"gru": {"name": "bad", "size": 2, "bidirectional": True}}],
    "open_attention": [{"multihead": {"name": "bad", "heads": 2}}],
    "reversed": [{"reverse": {"name": "bad"}}, {"gru": 4}, "reverse"],
    "batchnorm": [{"batchnorm": {"name": "bad"}}],
    "mapped_batchnorm": [{"map": {"axis": "T", "layers": [{"batchnorm": {"name": "bad"}}]}}],
    "softmax_in_time": [{"softmax": {"name": "bad", "axis": "T"}}],
    "sideways": [SIDEWAYS, {"softmax": {"name": "bad", "axis": 1}}, BACK],
    "formula": [{"expr": {"name": "bad", "formula": "x - mean(x, axis=T, keep=true)"}}],
    "pool": [{"maxpool": {"name": "bad", "kernel": 3, "stride": 1, "pad": 1}}],
    "mean": [{"reduce": {"name": "bad", "axis": "T"}}, {"spread": {"over": "words"}}],
    "last": [{"last": {"name": "bad"}}, {"spread": {"over": "words"}}],
    "port": [{"gru": {"name": "bad", "size": 4}}, {"spread": {"from": "bad.h", "over": "words"}}],
    "own_state": [
        {"lstm": {"name": "bad", "size": 4}},
        {"lstm": {"from": "words", "size": 4, "state": "bad"}},
    ],
    "own_memory": [{"attention": {"name": "bad", "memory": "words"}}],
    "unshifted": [{"embed": {"name": "bad", "from": "target", "size": 4}}],
    "length": [
        {"spread": {"from": "vector", "over": "target"}},
        {"reduce": {"name": "bad", "axis": "T", "how": "sum"}},
        {"spread": {"over": "words"}},
    ],
    "length_from_the_end": [
        {"spread": {"from": "vector", "over": "target"}},
        "positions",
        {"reverse": {"name": "bad"}},
    ],
}
ONE_BY_ONE = {"filters": 6, "kernel": 1}
OUTER = ("vector", "memory", "target", "words")


def text_spec(middle, blocks=None, modules=None, **logits):
    layers = [
        {"embed": {"name": "memory", "from": "source", "size": 4}},
        {"reduce": {"name": "vector", "axis": "T"}},
        {"shift": {"from": "target"}},
        {"embed": {"name": "words", "size": 4}},
        *middle,
        {"dense": {"name": "logits", "units": 9, **logits}},
    ]
    inputs = {"source": TEXT, "target": TEXT}
    return {"inputs": inputs, "blocks": blocks, "modules": modules, "layers": layers}


def leak_in(spec):
    """The name of the layer that the check blames, if it refuses the spec."""
    try:
        compile_document(spec)
    except netc.Error as failure:
        (found,) = failure.diagnostics
        assert found.code == "leak", found
        return found.label.split("`")[1]
    return None


def training_model(spec):
    network, namespace = compile_document(spec), {}
    exec(write_model(network), namespace)
    torch.manual_seed(0)
    model = namespace[network.name]().train()
    names = [value.name for value in network.graph.slice(network.graph.outputs).inputs]

    @torch.no_grad()
    def run(**inputs):
        torch.manual_seed(0)  # the same dropout
        return model(*(inputs[name] for name in names))

    return run


def text_is_causal(spec):
    """The scores up to a place ignore that place, the later ones, and the row's length."""
    run, ids = training_model(spec), torch.randint(4, 9, (2, 6))
    fixed = {"source": ids[:, :4], "source_lengths": torch.tensor([3, 4])}
    before = run(**fixed, target=ids, target_lengths=torch.tensor([6, 6]))
    for place, length in ((0, 6), (3, 6), (3, 4)):
        changed = ids.clone()
        changed[1, place:] = 4 + (ids[1, place:] - 3) % 5
        after = run(**fixed, target=changed, target_lengths=torch.tensor([6, length]))
        if not torch.allclose(before[1, : place + 1], after[1, : place + 1], atol=1e-6):
            return False
    return True


def random_text_spec(chance):
    """Parts in blocks and modules, some with a link round them; and the first layer that leaks."""
    callees, middle, previous, first = {"blocks": {}, "modules": {}}, [], "words", None
    for index in range(chance.randint(1, 4)):
        name, kind = f"part{index}", chance.choice(list(callees))
        leaks = chance.random() < 0.2
        layers = chance.choice(list((LEAKY if leaks else CAUSAL).values()))
        callees[kind][f"kind{index}"] = {"inputs": ["previous", *OUTER], "layers": layers}
        middle += [{f"kind{index}": {"name": name, "from": [previous, *OUTER]}}]
        middle += [{"add": {"name": f"sum{index}", "from": [previous, name]}}]
        first = first or (f"{name}.bad" if leaks else None)
        previous = f"sum{index}"
    return text_spec(middle, **callees, predicts="target"), first


def test_random_networks_over_a_text():
    accepted = 0
    for seed in range(COUNT):
        spec, first = random_text_spec(random.Random(seed))
        assert leak_in(spec) == first, seed
        if first is None:
            accepted += 1
            assert text_is_causal(spec), seed
    assert COUNT / 4 < accepted < COUNT


@pytest.mark.parametrize("name", LEAKY)
def test_each_leak_is_real_and_names_its_layer(name):
    assert not text_is_causal(text_spec(LEAKY[name]))
    assert leak_in(text_spec(LEAKY[name], predicts="target")) == "bad"


@pytest.mark.parametrize(
    "section",
    [
        {"train": {"loss": "cross_entropy(logits, target)"}},
        {"train": {"loss": "2 * cross_entropy(logits / 2, target)"}},
        {"train": {"loss": {"fit": "mse(softmax(logits), one_hot(target))"}}},
        {"train": {"loss": "mse(one_hot(target), logits)"}},
        {"train": {"loss": "-sum(one_hot(target) * log_softmax(logits))"}},
        {"train": {"loss": "mean((1 - one_hot(target)) * (logits - one_hot(target)) ** 2)"}},
        {"train": {"steps": [{"update": "logits", "loss": "cross_entropy(-logits, target)"}]}},
        {"entries": {"write": {"generate": "target", "from": "logits"}}},
    ],
)
def test_every_way_to_score_a_text_is_checked(section):
    assert leak_in(text_spec(CAUSAL["gru"]) | section) is None
    assert leak_in(text_spec(LEAKY["two_way"]) | section) == "bad"


def test_a_loss_in_an_expr_layer_is_checked_and_a_penalty_on_any_layer_is_not():
    formula = "sum(softplus(logits) - one_hot(target) * logits)"
    for middle, blamed in ((CAUSAL["gru"], None), (LEAKY["two_way"], "bad")):
        spec = text_spec(middle)
        assert leak_in(spec | {"train": {"loss": "mean(logits ** 2)"}}) is None
        spec["layers"].append({"expr": {"name": "surprise", "formula": formula}})
        assert leak_in(spec | {"train": {"loss": "surprise"}}) == blamed


def test_a_loss_in_arithmetic_over_pixels_is_checked():
    for mask, leaks in (("A", False), ("B", True)):
        loss = {"train": {"loss": "sum(softplus(logits) - image * logits)"}}
        assert bool(leak_in(image_spec(1, [masked(1, mask)]) | loss)) == leaks


def test_an_entrys_own_layers_are_checked():
    layers = [{"self": {"from": "target"}}, {"reverse": {"name": "bad", "predicts": "target"}}]
    assert leak_in(text_spec([]) | {"entries": {"back": {"layers": layers}}}) == "bad"


def test_a_loss_that_moves_the_tokens_must_score_the_text_that_is_shifted():
    assert leak_in(text_spec([]) | {"train": {"loss": "cross_entropy(logits, reverse(target))"}})
    assert leak_in(text_spec([]) | {"train": {"loss": "cross_entropy(logits, shift1)"}})


def test_a_result_of_a_block_that_the_scores_do_not_read_may_see_everything():
    layers = [{"gru": {"name": "each", "size": 4}}, {"reduce": {"name": "whole", "axis": "T"}}]
    blocks = {"both": {"layers": layers, "outputs": ["each", "whole"]}}
    spec = text_spec(["both"], blocks, predicts="target")
    assert text_is_causal(spec)
    spec["entries"] = {"write": {"generate": "target", "max_length": 3}}
    assert Compiled(spec).entry.decoding.max_length == 3


def masked(colours, mask="B", kernel=3, **more):
    options = {"filters": 6, "kernel": kernel, "mask": mask, "colours": colours, "act": "tanh"}
    return {"maskedconv": options | more}


def image_spec(colours, layers, **logits):
    image = {"type": "image", "shape": [colours, 3, 3], "levels": 2}
    last = masked(colours, kernel=1, name="logits", filters=colours, act=None, **logits)
    return {"inputs": {"image": image}, "layers": [*layers, last]}


def image_is_causal(spec):
    """A colour's logit ignores that colour, the pixel's later colours, and the later pixels."""
    run, colours = training_model(spec), spec["inputs"]["image"]["shape"][0]
    pixels = torch.randint(2, (2, 9 * colours), dtype=torch.uint8) * 255

    def scores(values):
        return run(image=values.view(2, 3, 3, colours))[0].movedim(0, 2).flatten()

    before = scores(pixels)
    for place in range(3 * colours, 6 * colours):  # the middle row
        changed = pixels.clone()
        changed[0, place:] = 255 - pixels[0, place:]
        if not torch.allclose(before[: place + 1], scores(changed)[: place + 1], atol=1e-6):
            return False
    return True


def random_image_layers(chance, colours):
    """Each part takes and gives [6, 3, 3], and may read `first` and `image`."""
    own = chance.choice([colours, colours, colours, 1, 3])
    mask = chance.choice("AB")
    parts = [
        *[[masked(own, mask)], [masked(colours, kernel=1)], [{"expr": "x * sigmoid(first)"}]] * 3,
        [{"row_lstm": {"size": 6, "colours": own, "mask": mask}}],
        [masked(own, mask, dilation=2)],
        [{"diagonal_lstm": {"size": 6, "colours": own}}],
        [{"conv": {"filters": 6, "kernel": chance.choice([1, 1, 3]), "pad": "same"}}],
        [{"avgpool": {"kernel": 3, "stride": 1, "pad": 1}}],
        [chance.choice(["layernorm", "batchnorm", {"groupnorm": 2}, "softmax", {"dropout": 0.3}])],
        [{"expr": chance.choice(["concat(x, first)", "concat(image, x)"])}, masked(own, mask)],
        [{"split": 2}, masked(own, mask)],
        [{"slice": {"start": chance.choice([0, 1, 3]), "step": 2}}, {"conv": ONE_BY_ONE}],
        [{"slice": {"start": 3}}, masked(own, mask)],
        [{"expr": f"x + max({chance.choice(['image', 'first'])}, axis=C, keep=true)"}],
        [{"expr": "x - mean(x, axis=W, keep=true)"}],
        [{"transpose": ["C", "W", "H"]}, {"reshape": [6, 3, 3]}],
        [{"map": {"axis": "H", "layers": ["tanh"]}}, {"transpose": ["C", "H", "W"]}],
    ]
    return chance.choice(parts)


def test_random_networks_over_an_image():
    accepted = 0
    for seed in range(COUNT):
        chance = random.Random(seed)
        colours = chance.choice([1, 3])
        layers = [masked(colours, chance.choice("AAAB"), name="first")]
        for _ in range(chance.randint(1, 3)):
            layers += random_image_layers(chance, colours)
        spec = image_spec(colours, layers, predicts="image")
        try:
            found = image_is_causal(spec)
        except netc.Error as failure:
            assert failure.diagnostics[0].code in ("leak", "bad-groups"), seed
        else:
            accepted += 1
            assert found, seed
    assert COUNT / 5 < accepted < COUNT


@pytest.mark.parametrize(
    ("colours", "layers"),
    [
        (1, [masked(1, "B", name="bad"), masked(1)]),
        (1, [masked(1, "A"), {"expr": {"name": "bad", "formula": "x + image"}}, masked(1)]),
        (1, [masked(1, "A"), {"conv": {"name": "bad", "filters": 6, "kernel": 3, "pad": 1}}]),
        (1, [masked(1, "A"), {"maxpool": {"name": "bad", "kernel": 3, "stride": 1, "pad": 1}}]),
        (1, [masked(1, "A"), {"batchnorm": {"name": "bad"}}]),
        (3, [masked(3, "A"), masked(1, name="bad")]),
        (3, [masked(3, "A"), {"conv": {"name": "bad", **ONE_BY_ONE}}]),
        (3, [masked(3, "A"), {"layernorm": {"name": "bad"}}]),
        (3, [masked(3, "A"), {"slice": {"name": "bad", "start": 3}}]),
    ],
)
def test_each_leak_of_a_pixel_is_real_and_names_its_layer(colours, layers):
    spec = image_spec(colours, layers)
    assert not image_is_causal(spec)
    assert leak_in(image_spec(colours, layers, predicts="image")) == "bad"
    for loss in ("bce(logits, image)", "bce(2 * logits, image)", "mse(sigmoid(logits), image)"):
        assert leak_in(spec | {"train": {"loss": loss}}) == "bad"


def test_an_image_without_masks_is_checked_only_if_it_is_generated():
    spec = image_spec(1, [])
    spec["layers"] = [{"conv": {"name": "bad", "filters": 1, "kernel": 1, "predicts": "image"}}]
    assert leak_in(spec) is None
    assert leak_in(spec | {"entries": {"sample": {"generate": "image"}}}) == "bad"
