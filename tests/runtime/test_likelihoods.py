"""`eval` on models of texts and images, against figures that are worked out a row at a time."""

import json
import math
from collections import Counter

import numpy as np
import pytest

import netc
from netc_runtime import data
from tests.training.projects import refusal

from .networks import (
    AUTOENCODER,
    CAPTIONER,
    GENERATOR,
    PAINTER,
    TAGGER,
    TRANSLATOR,
    WORDS,
    WRITER,
    Exported,
    ids,
    sentences,
    spec,
    write_images,
)

# With these, a model writes to its full length, and BLEU has 4-grams to count.
NEVER_ENDING = {"logits.bias": np.array([0, 0, 0, -9, *[0] * len(WORDS)], np.float32)}


def metrics(result):
    (scores,) = result.outputs.values()
    return scores.metrics


def surprises(logits, answers, end):
    odds = np.exp(logits)
    odds[:, [0, 2] if end else [0, 2, 3]] = 0
    return [-math.log(row[answer] / row.sum()) for row, answer in zip(odds, answers, strict=True)]


def bleu(written, references):
    """Papineni and others, 2002."""

    def grams(words, n):
        return Counter(tuple(words[i : i + n]) for i in range(len(words) - n + 1))

    right, total, wanted = np.zeros(4), np.zeros(4), 0
    for text, answers in zip(written, references, strict=True):
        words, answers = text.split(), [answer.split() for answer in answers]
        wanted += min(map(len, answers), key=lambda n: (abs(n - len(words)), n))
        for n in range(4):
            for gram, count in grams(words, n + 1).items():
                right[n] += min(count, max(grams(answer, n + 1)[gram] for answer in answers))
                total[n] += count
    assert right.all()
    return 100 * math.exp(min(1 - wanted / total[0], 0)) * (right / total).prod() ** 0.25


def spoiled(text, seed):
    """An answer that is partly right, and has words that the model does not know."""
    words = text.replace("<unk>", "rare").split()
    words.insert(seed % 9, "rare")
    return " ".join(words + ["a"] * (seed % 3))


@pytest.mark.parametrize("entry", ["beam", "greedy", "forced"])
def test_a_translator(tmp_path, write, entry):
    net = Exported(tmp_path, TRANSLATOR, entry, weights=NEVER_ENDING)
    sources = sentences(8)
    written = sentences(8, 1) if entry == "forced" else net.model.predict(sources).texts()
    targets = [spoiled(text, seed) for seed, text in enumerate(written)]
    pairs = list(zip(sources, targets, strict=True))
    found = metrics(netc.evaluate(net.model, write("\n".join(map("\t".join, pairs)), "pairs.txt")))
    nats = [
        surprise
        for source, target in pairs
        for row in [ids(target, end=True)]
        for surprise in surprises(net.torch(source=ids(source), target=row), row, end=True)
    ]
    assert found["perplexity"] == pytest.approx(math.exp(np.mean(nats)), rel=1e-4)
    assert found["unknown"] == " ".join(targets).count("rare") / len(nats)
    if entry != "forced":
        assert found["bleu"] == pytest.approx(bleu(written, [[target] for target in targets]))


def test_captions_are_held_out_by_image_and_are_references_for_it(tmp_path, write):
    paths, _ = write_images(tmp_path, 10)
    weights = NEVER_ENDING
    written = Exported(tmp_path, CAPTIONER, weights=weights).model.predict(paths).texts()
    captions = {
        path: [spoiled(text, index + 4 * n) for n in range(1 + index % 3)]
        for index, (path, text) in enumerate(zip(paths, written, strict=True))
    }
    rows = sorted((text, path) for path, texts in captions.items() for text in texts)
    table = write("\n".join(["caption,image", *map(",".join, rows)]), "captions.csv")
    net = Exported(tmp_path, CAPTIONER, source=data.Source(table, val=0.4), weights=weights)
    held = sorted(set(paths) - set(net.splits["train"].cells("image")))
    result = netc.evaluate(net.model, table)
    assert (result.split, len(held)) == ("val", 4)
    assert result.examples == sum(len(captions[path]) for path in held)
    expected = bleu([written[paths.index(p)] for p in held], [captions[p] for p in held])
    assert metrics(result)["bleu"] == pytest.approx(expected)


@pytest.mark.parametrize("entry", ["write", "forced"])
def test_the_end_of_a_corpus_is_measured_in_windows(tmp_path, write, entry):
    lines = [" ".join(sentences(4, seed, 1, [*WORDS[:5], "z"])) for seed in range(20)]
    corpus = write("\n".join(lines) + "\n", "corpus.txt")
    net = Exported(tmp_path, WRITER, entry, data.Source(corpus, val=0.1, test=0.21))
    tokens = ids(" ".join(lines[16:]))
    windows = [tokens[:6], tokens[6:12], tokens[12:]]
    nats = [x for row in windows for x in surprises(net.torch(text=row), row, end=False)]
    result = netc.evaluate(net.model, corpus)
    assert (result.split, result.examples) == ("test", 3)
    assert metrics(result)["nats_per_token"] == pytest.approx(np.mean(nats), rel=1e-4)


def test_an_unknown_tag_is_never_right(tmp_path, write):
    table = write("text,tags\na b c,b new b\n,\nd,c", "tags.csv")
    for guess, right in ((1, 0), (5, 2)):
        bias = {"logits.bias": np.eye(10, dtype=np.float32)[guess] * 50}
        found = metrics(netc.evaluate(Exported(tmp_path, TAGGER, weights=bias).model, table))
        assert (found["top1"], found["unknown"]) == (right / 4, 1 / 4)


def test_padding_has_no_part_in_the_error_of_ragged_numbers(tmp_path, write):
    layer = {"dense": {"name": "out", "units": 2, "predicts": "x"}}
    net = Exported(
        tmp_path, spec({"x": {"type": "tensor", "shape": ["T", 2], "ragged": True}}, [layer])
    )
    rows = [[[1, 2], [3, 4], [5, 6]], [], [[7, 8]]]
    table = write("\n".join(json.dumps({"x": row}) for row in rows), "a.jsonl")
    places = np.array([*rows[0], *rows[2]])
    errors = places @ net.weights["out.weight"].T + net.weights["out.bias"] - places
    assert metrics(netc.evaluate(net.model, table))["mae"] == pytest.approx(np.abs(errors).mean())


def test_no_tokens_give_no_figure(tmp_path, write):
    model, table = Exported(tmp_path, TAGGER).model, write('{"text": "", "tags": ""}', "a.jsonl")
    assert "nothing to measure" in refusal(netc.evaluate, model, table).message


@pytest.mark.parametrize("entry", ["sample", "likelihood"])
def test_nats_for_each_image(tmp_path, entry):
    net, (_, pixels) = Exported(tmp_path, PAINTER, entry), write_images(tmp_path / "in", 5)
    nats = []
    for image in pixels:
        white = 1 / (1 + np.exp(-net.torch(image=image[..., None])[0]))
        nats.append(-np.log(np.where(image >= 128, white, 1 - white)).sum())
    expected = {"nats_per_image": np.mean(nats), "bits_per_value": np.mean(nats) / 16 / np.log(2)}
    assert metrics(netc.evaluate(net.model, tmp_path / "in")) == pytest.approx(expected, rel=1e-4)


def test_squared_errors_and_means(tmp_path):
    _, pixels = write_images(tmp_path / "in", 4)
    net = Exported(tmp_path, AUTOENCODER, "rebuild")
    errors = [net.torch(image=image[..., None])[0] - image / 255 for image in pixels]
    found = metrics(netc.evaluate(net.model, tmp_path / "in"))
    assert found == pytest.approx({"mse": np.square(errors).mean()}, rel=1e-4)
    codes = pixels.reshape(4, -1) / 255 @ net.weights["file.weight"].T + net.weights["file.bias"]
    found = metrics(
        netc.evaluate(Exported(tmp_path, AUTOENCODER, "measure").model, tmp_path / "in")
    )
    assert found == pytest.approx({"mean": np.square(codes).sum(1).mean()}, rel=1e-4)


def test_an_entry_without_the_classes_finds_the_held_out_images(tmp_path):
    for seed, name in enumerate(["cat", "dog"]):
        write_images(tmp_path / "in" / name, 5, seed)
    document = AUTOENCODER | {
        "inputs": AUTOENCODER["inputs"] | {"kind": {"type": "class", "classes": 2}}
    }
    model = Exported(tmp_path, document, "rebuild", data.Source(tmp_path / "in", val=0.3)).model
    result = netc.evaluate(model, tmp_path / "in")
    assert (result.split, result.examples) == ("val", 3)


def test_a_model_may_predict_its_noise(tmp_path, write):
    inputs = {"x": {"type": "tensor", "shape": [1]}, "z": {"type": "noise", "shape": [1]}}
    layers = [{"add": {"name": "noisy", "from": ["x", "z"], "predicts": "z"}}]
    model = Exported(tmp_path, spec(inputs, layers)).model
    metrics = netc.evaluate(model, write("x\n1\n-3", "a.csv")).outputs["noisy"].metrics
    assert metrics["mae"] == pytest.approx(2)


def test_noise_has_no_answers(tmp_path):
    model = Exported(tmp_path, GENERATOR).model
    assert "draws from noise" in refusal(netc.evaluate, model, tmp_path).message
