"""Tiny networks that read and write texts and images, exported with random weights."""

import numpy as np
import PIL.Image
import torch

import netc_runtime
from netc.api.onnx_files import find_entry, write_entry
from netc.api.sources import fields_of
from netc.backends.pytorch import entry_method, write_model
from netc_runtime import data
from tests.support import compile_document, random_weights

WORDS = ["a", "b", "c", "d", "e", "=f"]
VOCABULARY = ("<pad>", "<unk>", "<sos>", "<eos>", *WORDS)
TEXT = {"type": "text", "tokens": "space", "vocab": len(VOCABULARY)}
GREY = {"type": "image", "shape": [1, 4, 4]}
KIND = {"type": "class", "classes": ["cat", "dog/wolf"]}


def scores(target):
    return {"dense": {"name": "logits", "units": len(VOCABULARY), "predicts": target}}


def spec(inputs, layers, **rest):
    return {"name": "Net", "inputs": inputs, "layers": layers, **rest}


CLASSIFIER = spec(
    {"text": TEXT, "kind": KIND},
    [
        {"embed": 4},
        {"conv": {"name": "windows", "filters": 4, "kernel": 3}},
        "globalmaxpool",
        {"dense": {"units": 2, "predicts": "kind"}},
    ],
    entries={"classify": {}, "features": {"outputs": ["windows"]}},
)
TAGGER = spec(
    {"text": TEXT, "tags": {**TEXT, "aligned": "text"}},
    [{"embed": {"size": 4, "from": "text"}}, {"gru": 4}, scores("tags")],
)
TRANSLATOR = spec(
    {"target": TEXT, "source": TEXT},
    [
        {"embed": {"from": "source", "size": 6}},
        {"gru": {"name": "encoder", "size": 6}},
        {"shift": {"from": "target"}},
        {"embed": 6},
        {"gru": {"name": "decoder", "size": 6, "state": "encoder"}},
        {"attention": {"name": "context", "memory": "encoder"}},
        {"concat": {"from": ["decoder", "context"]}},
        scores("target"),
    ],
    entries={
        "beam": {"generate": "target", "beam": 2, "max_length": 8},
        "greedy": {"generate": "target", "max_length": 8},
        "forced": {},
        "align": {"outputs": ["context.weights"]},
    },
)
WRITER = spec(
    {"text": {**TEXT, "window": 6}},
    ["shift", {"embed": 4}, {"positions": {"length": 12}}, {"lstm": 4}, scores("text")],
    entries={"write": {"generate": "text", "temperature": 2, "max_length": 8}, "forced": {}},
)
CAPTIONER = spec(
    {"image": GREY, "caption": TEXT},
    [
        {"flatten": {"from": "image"}},
        {"dense": {"name": "picture", "units": 6}},
        {"shift": {"from": "caption"}},
        {"embed": 4},
        {"gru": {"size": 6, "state": "picture"}},
        scores("caption"),
    ],
    entries={"describe": {"generate": "caption", "max_length": 8}},
)
PAINTER = spec(
    {"image": {**GREY, "levels": 2}},
    [
        {"maskedconv": {"filters": 3, "kernel": 3, "mask": "A", "act": "tanh"}},
        {"maskedconv": {"name": "logits", "filters": 1, "kernel": 1, "predicts": "image"}},
    ],
    entries={"sample": {"generate": "image"}, "likelihood": {}},
)
_DRAW = [{"dense": 16}, {"reshape": [1, 4, 4]}, {"sigmoid": {"name": "drawn", "predicts": "image"}}]
_NOISE = {"type": "noise", "shape": [3]}
GENERATOR = spec({"z": _NOISE, "image": GREY}, [{"dense": {"from": "z", "units": 4}}, *_DRAW])
CONDITIONAL = spec(
    {"kind": KIND, "z": _NOISE, "image": GREY},
    [
        {"embed": {"name": "wish", "from": "kind", "size": 3}},
        {"add": {"from": ["wish", "z"]}},
        *_DRAW,
    ],
)
AUTOENCODER = spec(
    {"image": GREY, "kind": KIND},
    [
        {"flatten": {"from": "image"}},
        {"dense": {"name": "file", "units": 12}},
        *_DRAW,
        {"binarise": {"name": "bits", "from": "file"}},
        {"dense": {"name": "guess", "from": "file", "units": 2, "predicts": "kind"}},
        {"expr": {"name": "energy", "formula": "sum(file ** 2)"}},
    ],
    outputs=["drawn", "guess"],
    entries={
        "rebuild": {"outputs": ["drawn"]},
        "encode": {"outputs": ["file"]},
        "hash": {"outputs": ["bits"]},
        "both": {"outputs": ["file", "bits"]},
        "measure": {"outputs": ["energy"]},
    },
)


def ids(text, end=False):
    return [VOCABULARY.index(w) if w in WORDS else 1 for w in text.split()] + [3] * end


def sentences(count, seed=0, longest=6, words=WORDS):
    random = np.random.default_rng(seed)
    return [" ".join(random.choice(words, random.integers(1, longest + 1))) for _ in range(count)]


def write_images(folder, count, seed=0):
    """Their paths, in the order of their names, and their pixels."""
    folder.mkdir(parents=True, exist_ok=True)
    pixels = np.random.default_rng(seed).integers(256, size=(count, 4, 4), dtype=np.uint8)
    paths = [str(folder / f"{index:03}.png") for index in range(count)]
    for path, image in zip(paths, pixels, strict=True):
        PIL.Image.fromarray(image).save(path)
    return paths, pixels


def read_image(path):
    with PIL.Image.open(path) as image:
        return np.asarray(image)


class Exported:
    """One entry as `model`, and the same weights in PyTorch. `source` is what it "trained" on."""

    def __init__(self, folder, document, entry=None, source=None, weights=None, device="cpu"):
        self.network = compile_document(document)
        self.entry = find_entry(self.network, entry)
        self.weights = {k: 3 * v for k, v in random_weights(self.network).items()} | (weights or {})
        records = self.network.fields.values()
        fields = fields_of(
            {**r, "vocabulary": VOCABULARY} if r["kind"] == "text" else r for r in records
        )
        holdout = None
        if source:
            self.splits, fields, holdout = data.read_splits(source, fields)
        self.path = folder / f"{self.entry.name}.onnx"
        provenance = data.Provenance("", tuple(fields), trained=True, holdout=holdout)
        write_entry(self.network, self.entry, self.weights, provenance, self.path)
        self.model = netc_runtime.load(self.path, device)

    def torch(self, **rows):
        """The entry's first output for one example, which so has no padding."""
        namespace = {}
        exec(write_model(self.network), namespace)
        module = namespace["Net"]().eval()
        module.load_state_dict({k: torch.from_numpy(v) for k, v in self.weights.items()})
        rows |= {f"{name}_lengths": len(row) for name, row in rows.items()}
        inputs = [torch.tensor(np.array([rows[v.name]])) for v in self.entry.graph.inputs]
        with torch.no_grad():
            return (
                getattr(module, entry_method(self.network, self.entry))(*inputs)[0].double().numpy()
            )
