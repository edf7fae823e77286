"""Text on its way through training: batches, stored vocabularies and word vectors."""

import random
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import netc
import netc_runtime
from netc.kit.feeding import Feed, StageFeed
from netc_runtime import data

from ..training.projects import Project, refusal, write_spec

FILMS = "pos good film\nneg bad film\npos good\nneg bad bad\n"
BOOKS = "pos fine book\nneg dull dull book\npos good fine tale\nneg dull\n"


def feeding(lengths, batch, examples=None, seed=0):
    rows = [{"text": "a " * length, "row": row} for row, length in enumerate(lengths)]
    fields = [data.Text("text"), data.Tensor("row")]
    start = data.Provenance("", ())
    feed = Feed(data.Source(rows=rows, val=0), fields, start, torch.device("cpu"), False)
    stage = SimpleNamespace(batch=batch, examples=examples, augment=(), class_weights={})
    return StageFeed(feed, stage, seed)


def epoch(feed, seed):
    return [batch["row"].long().ravel().tolist() for batch in feed.training_batches(seed)]


@pytest.mark.parametrize(("count", "batch"), [(1, 4), (4, 4), (5, 4), (102, 2), (203, 2), (431, 4)])
def test_buckets_hold_each_row_once(count, batch):
    feed = feeding(random.Random(0).choices(range(1, 9), k=count), batch)
    batches = epoch(feed, 0)
    assert sorted(row for rows in batches for row in rows) == list(range(count))
    assert list(map(len, batches)) == feed.sizes()


def test_buckets_follow_the_seed_and_hold_little_padding():
    lengths = np.random.default_rng(0).integers(1, 40, 1000)
    feed = feeding(lengths, 8)
    batches = epoch(feed, 0)
    assert batches == epoch(feed, 0)
    assert len(set(map(frozenset, batches)) & set(map(frozenset, epoch(feed, 1)))) < 5
    widths = [lengths[rows].max() for rows in batches]
    assert 8 * sum(widths) < 1.05 * lengths.sum()
    assert abs(np.corrcoef(widths[:50], range(50))[0, 1]) < 0.4  # not short ones first


def test_examples_are_the_same_rows_in_each_epoch():
    def chosen(feed, seed):
        return sorted(row for rows in epoch(feed, seed) for row in rows)

    feed = feeding([1] * 50, 4, examples=10)
    assert len(set(chosen(feed, 0))) == 10
    assert chosen(feed, 0) == chosen(feed, 1) != chosen(feeding([1] * 50, 4, 10, seed=1), 0)
    assert len(feed.feed.examples("train")) == 50


def classifier(embed=(), train=(), **text):
    return {
        "name": "Net",
        "inputs": {
            "text": {"type": "text", "vocab": "auto", **text},
            "label": {"type": "class", "classes": ["neg", "pos"]},
        },
        "layers": [
            {"embed": {"name": "words", "size": 2, **dict(embed)}},
            {"globalmaxpool": {"name": "best"}},
            {"dense": {"name": "out", "units": 2, "predicts": "label"}},
        ],
        "data": {"split": {"val": 0}},
        "train": {"epochs": 1, "optimizer": {"type": "sgd", "lr": 0.5}, **dict(train)},
    }


def vocabulary(project):
    return data.read_provenance(project.folder / "weights.safetensors").fields[0].vocabulary[4:]


@pytest.fixture
def films(write):
    return write(FILMS, "films.txt")


@pytest.fixture
def books(write):
    return write(BOOKS, "books.txt")


@pytest.fixture
def trained(tmp_path, films):
    return Project(tmp_path / "first", classifier(), data=films).train(films)


def test_the_vocabulary_travels_in_the_onnx_file(trained):
    netc.export(trained.folder)
    text = netc_runtime.load(trained.folder / "model.onnx", "cpu").contract.field_named("text")
    assert (text.size, text.ids("Bad film, good")) == (7, [4, 5, 1, 6])


def test_a_resumed_run_keeps_its_vocabulary(trained, books):
    assert vocabulary(trained.train(books, epochs=2, resume=True)) == ("bad", "film", "good")


def test_weights_bring_their_vocabulary_to_other_data(tmp_path, trained, books):
    second = Project(tmp_path / "second", classifier(), data=books, weights=trained.folder)
    assert vocabulary(second.train(books)) == ("bad", "film", "good")


def test_weights_refuse_other_tokens(tmp_path, trained):
    found = refusal(Project, tmp_path, classifier(tokens="char"), weights=trained.folder)
    assert found.code == "changed-function" and "`tokens: word`" in found.message


def test_a_module_brings_its_vocabulary(tmp_path, trained, books):
    outer = classifier()
    outer["inputs"]["text"] = {"like": "inner.text"}
    weights = str(trained.folder / "weights.safetensors")
    outer["modules"] = {"inner": {"spec": str(trained.spec), "weights": weights}}
    outer["layers"][:2] = [{"inner": {"from": "text"}}]
    assert vocabulary(Project(tmp_path, outer).train(books)) == ("bad", "film", "good")


@pytest.mark.parametrize("frozen", [False, True])
def test_training_starts_from_word_vectors(tmp_path, write, films, frozen):
    vectors = write("good 30 -10\nbad -20 40\n", "glove.txt")
    spec = classifier({"vectors": str(vectors)}, {"freeze": ["words"] * frozen})
    found = Project(tmp_path, spec, data=films).train(films).weights()["words.weight"]
    moved = (found[[6, 4]] - torch.tensor([[30, -10], [-20, 40]])).abs().max()
    assert moved == 0 if frozen else 0 < moved < 2
    assert found[[1, 2, 3, 5]].square().mean().sqrt() > 5  # the others are of the file's size


def test_word_vectors_never_replace_learned_ones(tmp_path, write, trained, films):
    spec = classifier({"vectors": str(write("good 30 -10\n", "glove.txt"))}, {"freeze": ["words"]})
    spec["layers"].insert(2, {"dense": {"name": "added", "units": 2, "new": True}})
    second = Project(tmp_path, spec, data=films, weights=trained.folder).train(films)
    assert torch.equal(second.weights()["words.weight"], trained.weights()["words.weight"])


def test_check_reports_what_the_texts_hold(tmp_path, write):
    write(FILMS, "set/train.txt"), write("pos good new book\nneg\npos film\n", "set/val.txt")
    report = netc.check(write_spec(classifier(), tmp_path / "a.yaml"), data=tmp_path / "set").data
    assert (report.splits, report.vocabularies) == ({"train": 4, "val": 3}, {"text": 7})
    facts = {"median": 1, "longest": 3, "empty": 1, "unknown": 0.5}
    assert vars(report.sequences["text"]["val"]) == facts


@pytest.mark.parametrize("name", ["line.txt", "rows.csv"])
def test_evaluation_finds_the_end_of_a_corpus(tmp_path, write, name):
    words = ["seen"] * 300 + ["held"] * 100
    path = write(" ".join(words) if name == "line.txt" else "\n".join(["text", *words]), name)
    spec = classifier()
    spec["inputs"] = {"text": {"type": "text", "vocab": "auto", "window": 10}}
    spec["layers"] = [
        "shift",
        {"embed": 2},
        {"dense": {"units": "$text.vocab", "predicts": "text"}},
    ]
    spec["data"] = {"split": {"val": 0.1, "test": 0.2}}
    project = Project(tmp_path, spec, data=path).train(path)
    netc.export(project.folder)
    found = netc.evaluate(project.folder / "model.onnx", path, device="cpu")
    assert (vocabulary(project), found.split, found.examples) == (("seen",), "test", 8)


def test_a_folder_with_subwords_trains_without_netc(tmp_path, films):
    project = Project(tmp_path, classifier(tokens="subword", vocab=300))
    assert "sentencepiece" in (project.folder / "requirements.txt").read_text()
    script = (
        "import runpy, sys; sys.modules.update(netc=None, netc_runtime=None);"
        "runpy.run_path('train.py', run_name='__main__')"
    )
    command = [sys.executable, "-c", script, f"--data={films}", "--device=cpu"]
    subprocess.run(command, cwd=project.folder, check=True)
    assert "▁film" in vocabulary(project)
