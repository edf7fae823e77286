"""Small networks that generate `target`, and their decoders against the searches."""

import functools

import numpy as np
import torch

from netc_runtime.data.text import END, PAD, START
from tests.ops.harness import spec
from tests.support import Compiled, compile_document, random_weights

from . import searches
from .rows import TEXT, padded, tokens

MAX_LENGTH = 6
SEARCHES = {
    "greedy": {},
    "sampled": {"temperature": 0.7, "top_k": 4},
    "beam": {"beam": 3, "length_penalty": 0.6},
}
PROMPTS = [[], [5, 4, 7], [6], []]
SOURCES = tokens([3, 5, 1, 0])
NOISE = np.random.default_rng(0).random((len(PROMPTS), MAX_LENGTH), np.float32)

WORDS = [{"shift": {"from": "target"}}, {"embed": {"name": "words", "size": 4}}]
ENCODER = [
    {"embed": {"from": "source", "size": 4}},
    {"lstm": {"name": "encoder", "size": 2, "bidirectional": True}},
]
BLOCKS = {
    "transformer": {
        "layers": [
            "layernorm",
            {"multihead": {"name": "own", "heads": 2, "causal": True}},
            {"add": {"from": ["input", "own"]}},
            {"dense": {"units": 4, "act": "gelu"}},
        ]
    }
}
# These slide along an axis of their own, so they carry nothing from one token to the next.
INSIDE_A_TOKEN = [
    {"reshape": [2, 2]},
    "positions",
    {"gru": 2},
    {"conv": {"filters": 2, "kernel": 2, "pad": "causal"}},
    {"multihead": 1},
    "flatten",
]
NETWORKS = {
    "rnn": [*WORDS, {"rnn": 4}, {"gru": {"size": 4, "layers": 2, "residual": True}}],
    "peeky": [
        *ENCODER,
        *WORDS,
        {"spread": {"name": "summary", "from": "encoder.h", "over": "words"}},
        {"concat": {"from": ["words", "summary"]}},
        {"lstm": {"size": 4, "layers": 2, "state": "encoder"}},
    ],
    "attention": [
        *ENCODER,
        {"conv": {"name": "halved", "filters": 4, "kernel": 3, "stride": 2, "pad": 1}},
        *WORDS,
        {"gru": {"name": "decoder", "size": 4, "state": "encoder"}},
        {"attention": {"name": "context", "memory": "halved"}},
        {"concat": {"from": ["decoder", "context"]}},
    ],
    "gnmt": [
        *ENCODER,
        *WORDS,
        {"lstm": {"name": "bottom", "size": 4, "state": "encoder"}},
        {"attention": {"name": "context", "memory": "encoder", "score": "additive"}},
        {"concat": {"from": ["bottom", "context"]}},
        {"lstm": {"name": "top", "size": 4}},
        {"add": {"from": ["bottom", "top"]}},
    ],
    "convolution": [
        *WORDS,
        {"conv": {"filters": 6, "kernel": 3, "pad": "causal", "act": "tanh"}},
        {"slice": {"step": 2}},
        {"transpose": ["C", "T"]},
        {"conv": {"filters": 4, "kernel": 2, "dilation": 3, "pad": "causal"}},
        {"conv": {"filters": 4, "kernel": 1}},
        {"transpose": ["T", "C"]},
    ],
    "map": [*WORDS, {"lstm": 4}, {"map": {"axis": "T", "layers": INSIDE_A_TOKEN}}],
    "gpt": [*WORDS, {"positions": 8}, {"transformer": {"repeat": 2}}],
    "transformer": [
        {"embed": {"from": "source", "size": 4}},
        "positions",
        {"multihead": {"name": "encoder", "heads": 2}},
        *WORDS,
        "positions",
        {"transformer": {"name": "decoder"}},
        {"multihead": {"name": "context", "heads": 2, "memory": "encoder"}},
        {"add": {"from": ["decoder", "context"]}},
    ],
}


def writer(name, target=TEXT, searches=SEARCHES, **weights):
    """Its first entry scores a target, and each search has an entry and a `plain_` one."""
    entries = {"score": {"outputs": ["logits"]}}
    for key, search in searches.items():
        entries[key] = {"generate": "target", "max_length": MAX_LENGTH, **search}
        entries[f"plain_{key}"] = entries[key] | {"incremental": False}
    translates = "source" in str(NETWORKS[name])
    inputs = ({"source": TEXT} if translates else {}) | {"target": target}
    logits = {"dense": {"name": "logits", "units": TEXT["vocab"], "predicts": "target"}}
    document = spec(inputs, *NETWORKS[name], "tanh", logits, entries=entries, blocks=BLOCKS)
    # With small biases, a token depends on those before it, and is not the same one every time.
    usual = random_weights(compile_document(document))
    lively = {key: w * (0.1 if "bias" in key else 1.5) for key, w in usual.items()}
    return Compiled(document, lively | {f"logits.{key}": w for key, w in weights.items()})


@functools.cache
def shared_writer(name):
    return writer(name)


def scorer(compiled, source, never=(PAD, START)):
    """The next token's log-probabilities, from PyTorch on this example alone."""

    @functools.cache
    def scores(written):
        arrays = dict(zip(["source", "source_lengths"], padded([source]), strict=True))
        arrays |= {
            "target": np.array([[*written, END]]),
            "target_lengths": np.array([len(written) + 1]),
        }
        (logits,) = compiled.torch(*(arrays[value.name] for value in compiled.entry.graph.inputs))
        last = torch.tensor(logits[0, -1]).double()
        last[list(never)] = -torch.inf
        return last.log_softmax(0).numpy()

    return scores


def arrays_for(model, rows=slice(None), prompts=PROMPTS, noise=NOISE, **settings):
    """Those of the examples' arrays that the model takes."""
    arrays = {"target_noise": noise[rows]}
    prompts = [np.array(prompt, np.int64) for prompt in prompts]
    for name, given in (("source", SOURCES), ("target_prompt", prompts)):
        arrays[name], arrays[f"{name}_lengths"] = padded(given[rows])
    arrays |= {
        name: np.array(value, np.float32 if name == "temperature" else np.int64)
        for name, value in settings.items()
    }
    return {name: array for name, array in arrays.items() if name in model.signature.arguments}


def written(outputs):
    """Each row's tokens. All that comes after them must be padding."""
    rows = list(zip(outputs["target"].tolist(), outputs["target_lengths"], strict=True))
    assert all(set(row[length:]) <= {PAD} for row, length in rows)
    return [row[:length] for row, length in rows]


def expected(compiled, search, prompts=PROMPTS, never=(PAD, START), max_length=MAX_LENGTH):
    results = []
    for source, prompt, noise in zip(SOURCES, prompts, NOISE, strict=True):
        given = scorer(compiled, source, never), prompt, max_length
        if "beam" in search:
            results.append(searches.beam_search(*given, **search))
        elif search:
            results.append(searches.sampled(*given, noise, **search))
        else:
            results.append(searches.greedy(*given))
    return results


def assert_writes(outputs, results):
    assert written(outputs) == [found for found, _ in results]
    totals = [total for _, total in results]
    np.testing.assert_allclose(outputs["target_score"], totals, rtol=1e-3, atol=1e-3)


def assert_decodes(name, key, device):
    """Incremental and plain, in a batch and one row at a time."""
    compiled = shared_writer(name)
    results = expected(compiled, SEARCHES[key])
    for entry in (key, f"plain_{key}"):
        model = compiled.loaded(entry, device)
        for rows in (slice(None), *(slice(n, n + 1) for n in range(len(results)))):
            assert_writes(model.run(arrays_for(model, rows)), results[rows])
