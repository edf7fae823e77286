"""Damaged metadata and odd inputs end in an error of netc's own."""

import copy
import functools
import json
import operator
import random

import numpy as np
import onnx
import PIL.Image
import pytest

import netc
import netc_runtime
from tests.fuzz import seeds

from . import models, networks

ROUNDS = 12
JUNK = [None, True, 0, 1, 2, 3, -1, 5000, 10**7, 10**30, 0.5, float("nan"), "", "x", "logits"]
JUNK += [[], [0], [1, 2], ["x"], [[1]], {}, {"x": 1}, "generated", "text", "image", "kind", "mask"]
NETWORKS = {
    "classify": networks.CLASSIFIER,
    "features": networks.CLASSIFIER,
    "beam": networks.TRANSLATOR,
    "forced": networks.TRANSLATOR,
    "write": networks.WRITER,
    "sample": networks.PAINTER,
    "likelihood": networks.PAINTER,
    "rebuild": networks.AUTOENCODER,
    "conditional": networks.CONDITIONAL,
}
MODELS = {"echo": models.echo, "segmenter": models.segmenter}


@pytest.fixture(scope="module", params=[*NETWORKS, *MODELS])
def model(request, tmp_path_factory):
    """Beside it lies `rows.jsonl`, which has a column for every input of any of them."""
    folder, name = tmp_path_factory.mktemp("fuzz"), request.param
    (image,), _ = networks.write_images(folder, 1)
    PIL.Image.new("L", (2, 2)).save(folder / "mask.png")
    row = {"text": "a b c d", "source": "a", "target": "b c", "x": [1, 2, 3], "regions": "mask.png"}
    row |= {"image": image, "photo": image, "kind": "red" if name in MODELS else "cat"}
    (folder / "rows.jsonl").write_text(json.dumps(row))
    if name in MODELS:
        return MODELS[name](folder)
    entry = name if "entries" in NETWORKS[name] else None
    return networks.Exported(folder, NETWORKS[name], entry).model


def places(value, place=()):
    keys = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    return [place, *(found for key in keys for found in places(value[key], (*place, key)))]


def damaged(record, chance):
    record = copy.deepcopy(record)
    *route, key = chance.choice(places(record)[1:])
    holder = functools.reduce(operator.getitem, route, record)
    if chance.random() < 0.15:
        del holder[key]
    else:
        holder[key] = chance.choice(JUNK)
    return record, [*route, key]


def refusals(*calls):
    count = 0
    for call in calls:
        try:
            call()
        except (netc.Error, netc_runtime.Error):
            count += 1
    return count


def test_damaged_metadata(model, tmp_path):
    proto, path, rows = onnx.load(model.path), tmp_path / "a.onnx", model.path.parent / "rows.jsonl"
    (entry,) = (entry for entry in proto.metadata_props if entry.key == "netc")
    record, refused = json.loads(entry.value), []
    targets = map(model.contract.target_of, model.contract.outputs)
    pictures = any(isinstance(target, netc_runtime.data.Picture) for target in targets)
    output = tmp_path / ("out" if pictures else "out.csv")

    def use():
        loaded = netc_runtime.load(path, "cpu", threads=1)
        refusals(
            lambda: netc.run(loaded, rows, output=output),
            lambda: netc.run(loaded, rows, output=tmp_path / "out.npz"),
            lambda: netc.evaluate(loaded, rows),
        )

    assert len(netc.run(model, rows, output=output).rows) == 1
    for seed in seeds(ROUNDS):
        changed, place = damaged(record, random.Random(seed))
        entry.value = json.dumps(changed)
        onnx.save(proto, path)
        print(seed, place, entry.value)
        refused.append(refusals(use))
    assert sum(refused) > len(refused) // 4


def odd_value(chance):
    shape = [chance.choice([0, 1, 2, 3, 4]) for _ in range(chance.randrange(5))]
    dtype = chance.choice(["f4", "f8", "i8", "u1", "?", "c8", "O", "U1", "S1", "M8[D]"])
    fill = chance.choice([0, 1, 3, -1, 1e38, np.nan, np.inf] if dtype[0] in "fc" else [0, 1, 3])
    array = np.full(shape, fill).astype(dtype)
    others = [*JUNK, b"a", "\0", "\udc80", "a b " * 50, object(), iter([]), range(3), ["a", None]]
    others += [
        PIL.Image.new(chance.choice(["1", "F", "I;16", "CMYK", "P"]), shape[:1] * 2 or (1, 1))
    ]
    return chance.choice([array, array, array.tolist(), [array, array.T], chance.choice(others)])


def test_odd_inputs(model):
    refused = []
    settings = ["n", "seed", "temperature", "top_k", "max_length", "keep", "prompt"]
    usual = [
        {"text": "a", "class": "cat"}.get(f.kind, np.zeros((4, 4), "u1")) for f in model.inputs
    ]
    for seed in seeds(5 * ROUNDS):
        chance = random.Random(seed)
        values = [odd_value(chance) for _ in model.inputs]
        feed = {name: odd_value(chance) for name in model.signature.required}
        setting = {chance.choice(settings): chance.choice([odd_value(chance), *JUNK[:7], 10**12])}
        print(seed, values, feed, setting)
        count = refusals(
            functools.partial(model.predict, *values),
            functools.partial(model.run, feed),
            functools.partial(model.generate, *usual, **setting),
        )
        refused.append(count)
    assert sum(refused) > len(refused)
