"""Running models that read and write texts."""

import csv
import json

import numpy as np
import onnx
import pytest

import netc
from netc_runtime.outline import with_bodies
from tests.data.samples import refused
from tests.training.projects import refusal

from .networks import CLASSIFIER, TAGGER, TRANSLATOR, VOCABULARY, WRITER, Exported, ids, sentences


@pytest.fixture(scope="module")
def translator(tmp_path_factory):
    return Exported(tmp_path_factory.mktemp("translator"), TRANSLATOR, "greedy")


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    return Exported(tmp_path_factory.mktemp("writer"), WRITER).model


def outputs(results):
    return [next(iter(row.outputs.values())) for row in results.rows]


def test_a_translation_is_the_likeliest_word_at_each_step(translator):
    source, words = "c a zzz e", ids("b")
    while len(words) < 8 and words[-1] != 3:
        logits = translator.torch(source=ids(source), target=[*words, 1])[-1]
        logits[[0, 2]] = -np.inf
        words.append(int(logits.argmax()))
    expected = " ".join(VOCABULARY[word] for word in words if word != 3)
    assert translator.model.generate(source, prompt="b").texts() == [expected]


@pytest.mark.parametrize("entry", ["greedy", "beam"])
def test_rows_keep_their_order_and_never_depend_on_their_batch(tmp_path, monkeypatch, entry):
    monkeypatch.setattr("netc_runtime.batching._PLACES", 20)
    model, texts = Exported(tmp_path, TRANSLATOR, entry).model, sentences(24)
    alone = [model.predict(text).texts()[0] for text in texts]
    assert len(set(alone)) > 2
    assert model.predict(texts).texts() == outputs(netc.run(model, text=texts)) == alone


def test_results_line_up_with_a_file_that_has_blank_lines(translator, write):
    results = netc.run(translator.model, write("a b c\n\n  \nd\n", "in.txt"))
    first, last = translator.model.predict(["a b c", "d"]).texts()
    assert outputs(results) == [first, "", "", last]
    assert translator.model.predict(["a b c", "", "d"]).texts() == [first, "", last]
    assert translator.model.generate("", prompt="b").texts()[0].startswith("b")
    assert "has no text" in refusal(netc.run, translator.model, write(" \n", "in.txt")).message


def test_empty_short_and_unknown_texts_are_classified(tmp_path):
    net, texts = Exported(tmp_path, CLASSIFIER), ["a b c d e", "", "a", "xx yy zz"]
    (found,) = net.model.predict(texts).values()
    expected = [net.torch(text=row) for row in (ids(texts[0]), [0] * 3, [4, 0, 0], [1] * 3)]
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_each_word_gets_one_tag(tmp_path):
    net, texts = Exported(tmp_path, TAGGER), ["a b c", "", "e"]
    logits = net.torch(text=ids(texts[0]))
    logits[:, [0, 2, 3]] = -np.inf
    tags = net.model.predict(texts).texts()
    assert [len(row.split()) for row in tags] == [3, 0, 1]
    assert tags[0].split() == [VOCABULARY[tag] for tag in logits.argmax(1)]


def test_ragged_outputs_are_trimmed(tmp_path, write):
    net = Exported(tmp_path, TRANSLATOR, "align")
    table = write("source,target\na b c,d\ne,a b c d", "in.csv")
    expected = [
        net.torch(source=ids(source), target=ids(target, end=True))
        for source, target in (("a b c", "d"), ("e", "a b c d"))
    ]
    assert [row.shape for row in expected] == [(2, 3), (5, 1)]
    cells = csv.DictReader(netc.run(net.model, table).csv().splitlines())
    for row, wanted in zip(cells, expected, strict=True):
        np.testing.assert_allclose(json.loads(row["context.weights"]), wanted, atol=1e-5)
    netc.run(net.model, table, output=tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        assert arrays["context.weights_lengths"].tolist() == [[2, 3], [5, 1]]
        np.testing.assert_allclose(arrays["context.weights"].sum((1, 2)), [2, 5], atol=1e-5)


def test_each_text_input_takes_a_text_in_turn(tmp_path):
    model = Exported(tmp_path, TRANSLATOR, "forced").model
    names = [field.name for field in model.inputs]
    rows = netc.run(model, text=["a", "b c", "d", "e"]).rows
    assert [[row.source[name] for name in names] for row in rows] == [["a", "b c"], ["d", "e"]]
    assert "a --text for each" in refusal(netc.run, model, text="a").hint


def test_saved_arrays_are_those_of_one_batch(tmp_path, monkeypatch):
    model, texts = Exported(tmp_path, CLASSIFIER, "features").model, sentences(40, longest=9)
    expected = model.predict(texts)
    monkeypatch.setattr("netc_runtime.batching._ROWS", 3)
    monkeypatch.setattr("netc_runtime.batching._WINDOW", 7)
    netc.run(model, text=texts, output=tmp_path / "out.npz")
    with np.load(tmp_path / "out.npz") as arrays:
        np.testing.assert_allclose(arrays["windows"], expected["windows"], atol=1e-5)
        assert (arrays["windows_lengths"] == expected.lengths("windows")).all()


def test_lengths_follow_a_window(tmp_path):
    predictions = Exported(tmp_path, CLASSIFIER, "features").model.predict(
        ["a b c d e", "a", "a b c"]
    )
    assert predictions.lengths("windows").tolist() == [3, 0, 1]
    assert [row.size for row in predictions.rows()] == [12, 0, 4]
    with refused("bad-option", "`windows`"):
        predictions.rows("window")


def test_a_seed_fixes_the_samples_whatever_the_batch(writer, monkeypatch):
    first = writer.generate("a b", n=12, seed=1).texts()
    assert len(set(first)) > 6 and all(text.startswith("a b ") for text in first)
    assert writer.generate("a b", n=12, seed=2).texts() != first
    monkeypatch.setattr("netc_runtime.batching._ROWS", 5)
    assert writer.generate(prompt="a b", n=7, seed=1).texts() == first[:7]


def test_a_run_reports_its_seed_and_no_two_files_share_noise(writer, write):
    files = [write("a", "1.txt"), write("a", "2.txt")]
    results = netc.run(writer, files)
    assert outputs(results) == writer.generate("a", n=2, seed=results.seed).texts()


def test_settings_take_effect(writer):
    coldest = writer.generate(n=3, temperature=0, max_length=11).texts()
    assert coldest == writer.generate(n=3, top_k=1, max_length=11).texts() == coldest[:1] * 3
    assert len(coldest[0].split()) == 11


def test_generated_text_stays_text_in_a_csv(writer, tmp_path):
    netc.run(writer, text="=f", max_length=1, output=tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().splitlines()[1] == "'=f,'=f"


@pytest.mark.parametrize(("count", "words"), [(9, "`max_length` is 8"), (13, "the limit is 12")])
def test_a_text_that_is_too_long_is_named_by_file_and_line(writer, write, count, words):
    path = write("a\n\n" + "a " * count, "in.txt")
    message = refusal(netc.run, writer, path, n=2).message
    assert f"{path}, line 3" in message and words in message


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n": 0}, "1 or more"),
        ({"max_length": True}, "whole number"),
        ({"seed": -1}, "0 or more"),
        ({"top_k": 1.5}, "whole number"),
        ({"temperature": float("nan")}, "a number from 0"),
        ({"temperature": "1"}, "a number from 0"),
        ({"max_length": 13}, "limit is 12"),
        ({"keep": 0.5}, "pixel by pixel"),
        ({"prompt": "a"}, "its input is its prompt"),
    ],
)
def test_bad_settings(writer, options, words):
    with refused("bad-option", words):
        writer.generate("a", **options)


def test_too_many_samples(writer):
    with refused("too-large", "the limit is 10,000,000"):
        writer.generate(["a", "b"], n=5_000_001)


def test_calls_without_a_seed_differ_and_no_graph_draws_its_own_noise(writer):
    """ONNX's seeded operators would repeat in every session."""
    assert writer.generate(n=8).texts() != writer.generate(n=8).texts()
    graphs = with_bodies(onnx.load(writer.path).graph)
    used = {node.op_type for graph in graphs for node in graph.node}
    assert not [name for name in used if name.startswith(("Random", "Multinomial", "Bernoulli"))]


def test_a_search_takes_no_sampling_settings_and_a_prompt_for_each_row(translator):
    model = translator.model
    for options in ({"n": 2}, {"temperature": 1}, {"top_k": 2}):
        with refused("bad-option", "needs a model that"):
            model.generate("a", **options)
    texts = model.generate(["a b c", "d"], prompt=["e e", "c"], max_length=2).texts()
    assert texts[0] == "e e" and texts[1].startswith("c")
    with refused("bad-input", "2 prompts for 1"):
        model.generate("a", prompt=["a", "b"])


SOURCE = {"source": np.array([[4, 5], [6, 0]]), "source_lengths": np.array([2, 1])}


def test_raw_tensors_with_and_without_the_optional_ones(translator):
    model = translator.model
    assert (model.run(SOURCE)["target"] == model.predict(["a b", "c"])["target"]).all()
    prompt = {"target_prompt": [[8, 7]], "target_prompt_lengths": [2], "max_length": 2}
    assert model.run(SOURCE | prompt)["target"].tolist() == [[8, 7], [8, 7]]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"source_lengths": [3, 1]}, "the length 3"),
        ({"source_lengths": [2, -1]}, "the length -1"),
        ({"source": [[4, 10], [4, 0]]}, "the id 10"),
        ({"temperature": 1}, "may also be given"),
        ({"max_length": 0}, "1 or more"),
        ({"target_prompt": [[4]]}, "go together"),
        ({"target_prompt": [[10]], "target_prompt_lengths": [1]}, "the id 10"),
        ({"target_prompt": [[4]], "target_prompt_lengths": [2]}, "the length 2"),
        ({"target_prompt": [[0, 4]], "target_prompt_lengths": [2]}, "<pad>"),
        ({"target_prompt": [[4]] * 3, "target_prompt_lengths": [1] * 3}, "3 prompts for 2"),
    ],
)
def test_bad_raw_tensors(translator, change, words):
    with refused("bad-input", words):
        translator.model.run(SOURCE | change)


def test_bad_raw_noise(writer):
    prompt = {"text_prompt": [[0]], "text_prompt_lengths": [0]}
    with refused("bad-input", "7 places"):
        writer.run(prompt | {"text_noise": np.zeros((1, 7), np.float32)})
    with refused("bad-input", "less than 1"):
        writer.run(prompt | {"text_noise": np.ones((1, 8), np.float32)})
