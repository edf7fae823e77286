"""Results that come as they are worked out, and are not kept."""

import csv
import json
import weakref

import numpy as np
import pytest

import netc
from netc_runtime import Error, Predictions, data
from netc_runtime.contract import Contract, Output
from tests.commands.test_generating import call
from tests.data.samples import picture

from . import models
from .networks import TAGGER, Exported, sentences


@pytest.fixture
def model(tmp_path, monkeypatch):
    """Nine images lie in `in`, and they run two at a time."""
    monkeypatch.setattr("netc_runtime.batching._ROWS", 2)
    for index in range(9):
        picture(tmp_path / f"in/{index}.png", tuple(9 * np.eye(3, dtype=int)[index % 3]))
    return models.colours(tmp_path)


@pytest.fixture
def failing(model, monkeypatch):
    """The third batch fails."""
    stream = type(model).stream

    def two_batches(*arguments):
        batches = stream(*arguments)
        yield from (next(batches), next(batches))
        raise Error("run-failed", "the device is lost")

    monkeypatch.setattr(type(model), "stream", two_batches)
    return model


def test_a_stream_reads_files_as_it_goes_and_keeps_no_result(tmp_path, model, monkeypatch):
    monkeypatch.setattr("netc_runtime.batching._ROWS", 1)
    results = netc.stream(model, tmp_path / "in", output=tmp_path / "out.csv")
    first = weakref.ref(next(results))
    (tmp_path / "in/8.png").write_text("junk")
    labels = [next(results).outputs["out"][0]["label"] for _ in range(7)]
    assert first() is None and not (tmp_path / "out.csv").exists()
    assert labels == ["green", "blue", "red"] * 2 + ["green"] and not list(results)
    assert ["8.png" in message for message in results.unreadable] == [True]
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 1 + 8


def test_a_stream_that_stops_or_fails_leaves_the_earlier_file(tmp_path, failing, write):
    earlier = write("earlier", "out/labels.csv")
    results = netc.stream(failing, tmp_path / "in", output=earlier)
    next(results)
    results.close()
    with pytest.raises(netc.Error, match="run-failed"):
        list(netc.stream(failing, tmp_path / "in", output=earlier))
    assert [path.read_text() for path in earlier.parent.iterdir()] == ["earlier"]


@pytest.mark.parametrize("name", ["out.npy", "out.npz"])
def test_arrays_and_their_names_outlast_a_failed_run(tmp_path, failing, write, name):
    earlier = [write("earlier", f"out/{name}{ending}") for ending in ("", ".csv")]
    with pytest.raises(netc.Error, match="run-failed"):
        netc.run(failing, tmp_path / "in", output=earlier[0])
    assert [path.read_text() for path in earlier[0].parent.iterdir()] == ["earlier"] * 2


def test_json_is_whole_when_a_run_fails_midway(tmp_path, failing):
    result = call("run", failing.path, tmp_path / "in", "--json", status=1)
    found = json.loads(result.stdout)
    assert (len(found["results"]), found["errors"][0]["code"]) == (4, "run-failed")
    assert "error[run-failed]" in result.stderr


def test_json_holds_the_rows_of_the_function_or_none(tmp_path, model, write):
    found = json.loads(call("run", model.path, tmp_path / "in", "--json").stdout)
    assert found["results"] == list(map(vars, netc.run(model, tmp_path / "in").rows))
    found = json.loads(call("run", model.path, write("junk", "a.png"), "--json", status=1).stdout)
    assert (found["results"], len(found["unreadable"])) == ([], 1)


def test_a_later_table_adds_its_columns_to_the_heading(tmp_path, model, write):
    tables = [
        write("photo,note\nin/0.png,é", "a.csv"),
        write('n,photo\n"1\n2",in/1.png', "b.csv"),
    ]
    netc.run(model, tables, output=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8", newline="") as file:
        rows = [(row["note"], row["n"], row["predicted_kind"]) for row in csv.DictReader(file)]
    assert rows == [("é", "", "red"), ("", "1\n2", "green")]
    assert call("run", model.path, *tables).stdout == (tmp_path / "out.csv").read_text("utf-8")


@pytest.mark.parametrize("window", [1, 7, 100])
def test_texts_keep_their_order_across_windows(tmp_path, monkeypatch, window):
    model, texts = Exported(tmp_path, TAGGER).model, sentences(30)
    expected = [model.predict(text).texts()[0] for text in texts]
    monkeypatch.setattr("netc_runtime.batching._ROWS", 3)
    monkeypatch.setattr("netc_runtime.batching._WINDOW", window)
    assert [row.outputs["logits"] for row in netc.stream(model, text=texts)] == expected


@pytest.mark.parametrize("k", [0, 1, 5, 12])
def test_the_top_labels_are_those_of_a_stable_sort(k):
    kind = data.Class("kind", 9, ("a", "b"))
    contract = Contract("Net", (kind,), (), (Output("out", "kind", "probabilities"),), True)
    scores = np.random.default_rng(0).integers(4, size=(50, 9)).astype(np.float32)
    names = ["a", "b", *(f"#{index}" for index in range(2, 9))]
    expected = [sorted(zip(names, row, strict=True), key=lambda p: -p[1])[:k] for row in scores]
    assert Predictions({"out": scores.copy()}, contract).top(k) == expected
