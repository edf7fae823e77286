"""Empty cells, new categories, dates and several labels, from the file to the deployed model."""

import datetime
import json
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import netc
import netc_runtime
from netc_runtime import data
from tests.support import Compiled, compile_document

from .calling import call, refusal, write_table

ROWS = 320
SPEC = """
inputs:
  numbers: {type: tensor, missing: true, bind: [a, b]}
  day: {type: date, format: "%d/%m/%Y", cycles: [week], missing: true}
  town: {type: class, unknown: true}
  marks: {type: labels, separator: "|"}
  cost: {type: tensor, shape: [1], scale: standard}
layers:
  - embed: {name: place, from: town, size: 2}
  - concat: {from: [numbers, day, place]}
  - dense: {name: hidden, units: 32, act: silu}
  - dense: {name: scores, units: $marks.classes, predicts: marks}
  - dense: {name: amount, from: hidden, units: 1, predicts: cost}
data: {source: rows.csv}
train: {optimizer: {lr: 0.03}, schedule: one_cycle, batch: 32, epochs: 25}
"""
COSTS = {"north": 0, "south": 100, "": 50}
SUNDAY = {"a": None, "b": 0.5, "day": "07/01/2024", "town": "south"}


def table(**columns):
    return data.Table("rows", columns)


def fault(function, *arguments):
    with pytest.raises(data.Error) as caught:
        function(*arguments)
    return str(caught.value)


@pytest.fixture
def model(write, in_process):
    random = np.random.default_rng(0)
    days = [datetime.date(2024, 1, 1) + datetime.timedelta(row) for row in range(ROWS)]
    absent, towns = random.random(ROWS) < 0.3, random.choice(list(COSTS), ROWS)
    marks = [
        "|".join(["gap"] * int(gap) + ["week end"] * (day.weekday() > 4))
        for gap, day in zip(absent, days, strict=True)
    ]
    columns = {
        "a": np.where(absent, random.choice(["", "n/a"], ROWS), random.random(ROWS).astype(str)),
        "b": random.random(ROWS),
        "day": [f"{day:%d/%m/%Y}" for day in days],
        "town": towns,
        "marks": marks,
        "cost": [COSTS[town] for town in towns],
    }
    write_table(columns, "rows.csv")
    return netc.train(write(SPEC)).folder / "model.onnx"


def test_a_table_as_people_have_one(model, monkeypatch, capsys):
    scores = netc.evaluate(model, "rows.csv").outputs
    assert scores["scores"].metrics["exact"] == 1 and scores["amount"].metrics["mae"] < 5

    loaded = netc_runtime.load(model)
    rows = [SUNDAY, SUNDAY | {"a": 0.5, "day": "08/01/2024", "town": ""}, SUNDAY | {"town": "new"}]
    found = loaded.predict(rows)
    assert list(map(sorted, found.labels())) == [["gap", "week end"], [], ["gap", "week end"]]
    # A town that training never saw gets about the mean of the others.
    assert found["amount"][:, 0] == pytest.approx([100, 50, 50], abs=20)
    by_input = loaded.predict([None, 0.5], datetime.date(2024, 1, 7), "south")
    assert by_input["amount"] == pytest.approx(found["amount"][:1])
    # No `b` was missing in training, so one that is counts just as the mean.
    mean = loaded.inputs[0].mean[1]
    filled, empty = loaded.predict([SUNDAY | {"b": mean}, SUNDAY | {"b": ""}])["amount"]
    assert empty == pytest.approx(filled)

    write_table({key: [row[key] for row in rows] for key in SUNDAY}, "new.csv")
    lines = call(f"run {model} new.csv").stdout.splitlines()
    assert lines[0].endswith("predicted_cost,predicted_marks") and lines[2].endswith(",")
    assert sorted(lines[1].split(",")[-1].split("|")) == ["gap", "week end"]

    Path("caller.py").write_text(netc.inspect(model).caller)
    monkeypatch.setattr(sys, "argv", ["caller.py", "new.csv"])
    capsys.readouterr()
    runpy.run_path("caller.py")
    printed = capsys.readouterr().out.replace("'", '"').splitlines()
    assert np.allclose(list(map(json.loads, printed[:3])), found["amount"], atol=1e-3)
    assert list(map(json.loads, printed[3:])) == list(map(sorted, found.labels()))

    assert "micro_f1 1" in netc.report(model.parent).page.read_text()


def test_gaps_and_cycles_are_what_the_network_reads():
    inputs = {"x": {"type": "tensor", "shape": [2], "missing": True}, "on": {"type": "date"}}
    weights = {"x_scale.mean": [1, 2], "x_scale.std": [2, 4], "x_scale.gaps": [1, 0]}
    weights |= {"on_scale.mean": [19000], "on_scale.std": [100], "on_scale.gaps": [1]}
    compiled = Compiled({"inputs": inputs, "layers": [{"concat": {"from": ["x", "on"]}}]}, weights)
    x, days = np.array([[3, np.nan], [np.nan, 10]], "f4"), np.array([[19250], [np.nan]], "f4")
    waves = [f(2 * np.pi * 19250 / period) for period in (7, 365.25) for f in (np.sin, np.cos)]
    compiled.assert_gives([x, days], [[1, 0, 0, 0, 2.5, *waves, 0], [0, 2, 1, 0, 0, 0, 0, 0, 0, 1]])


def test_scales_come_from_the_cells_that_are_there():
    field = data.Tensor("x", standardise=0, missing=True, bind=("a", "b"))
    fitted = field.fit(table(a=["1,5", "", "3,5", "NA"], b=[2, 2, 6, 6]))
    assert (fitted.mean, fitted.std, fitted.gaps) == ((2.5, 4), (1, 2), (True, False))
    assert "`a` is empty in every row" in fault(field.fit, table(a=["", None], b=[1, 2]))
    assert "row 3, column `a`: `x`" in fault(field.encode, table(a=["", "1", "x"], b=[1, 2, 3]))
    assert "`missing: true`" in fault(data.Tensor("a").encode, table(a=["1", ""]))


def test_dates():
    cells = ["1970-01-02", "1970-01-02T18:00+09:00", np.datetime64("1969-12-31", "ns")]
    assert data.Date("on").encode(table(on=cells)).ravel().tolist() == [1, 1.75, -1]
    assert "row 1, column `on`: `1/2/2024`" in fault(data.Date("on").encode, table(on=["1/2/2024"]))
    assert "`missing: true`" in fault(data.Date("on").encode, table(on=[""]))


def test_new_names_need_a_place_in_the_trained_labels():
    fitted = data.Class("c", unknown=True).fit(table(c=["2", "", "1"]))
    assert fitted.labels == ("<unk>", "1", "2", "<empty>")
    assert fitted.encode(table(c=["3", None, "2"])).tolist() == [0, 3, 2]
    trained_without = data.Class("c", 2, ("a", "b"), unknown=True)
    assert "`z` is not a known class" in fault(trained_without.encode, table(c=["z"]))


def test_labels_as_names_as_lists_and_as_columns():
    flags = [[1, 1], [0, 0], [0, 1]]
    for cells in (["b; a", "", "b;b"], [["a", "b"], None, ["b"]], np.array(flags)):
        assert data.Labels("t").fit(table(t=cells)).encode(table(t=cells)).tolist() == flags
    wide = table(b=["1", "0", "1"], a=[True, False, False])
    assert data.Labels("t", bind=("b", "a")).fit(wide).labels == ("b", "a")
    assert data.Labels("t", 2, ("a", "b"), bind=("b", "a")).encode(wide).tolist() == flags
    wrong = table(a=[0, 1], b=[1, 2])
    assert "row 2, column `b`" in fault(data.Labels("t", bind=("a", "b")).fit, wrong)
    new = table(t=["a;b", "", "a;c"])
    assert "row 3, column `t`: `c`" in fault(data.Labels("t", 2, ("a", "b")).encode, new)
    assert data.Labels("t", 2, ("a", "b"), unknown=True).encode(new)[2].tolist() == [1, 0]
    assert "no row has a label" in fault(data.Labels("t").fit, table(t=["", ";"]))


@pytest.mark.parametrize("ending", ["identity", "sigmoid"])
def test_the_loss_and_the_figures_of_labels(ending, write, in_process):
    """The network is the identity, so each row's `x` are its logits."""
    rows = [([2, -1, 1], "a;b"), ([-1, -2, -3], ""), ([3, 1, -1], "a"), ([-1, -1, 2], "c")]
    lines = (json.dumps({"x": x, "tags": tags}) for x, tags in rows)
    for split in ("train", "val"):
        write("\n".join(lines := list(lines)), f"rows/{split}.jsonl")
    spec = f"""
    inputs: {{x: {{type: tensor, shape: [3]}}, tags: {{type: labels}}}}
    layers: [affine, {ending}: {{name: scores, predicts: tags}}]
    train: {{optimizer: {{type: sgd, lr: 1e-12}}, epochs: 1}}
    """
    trained = netc.train(write(spec), data="rows")
    logits = torch.tensor([x for x, _ in rows]).float()
    answers = torch.tensor([[name in tags for name in "abc"] for _, tags in rows]).float()
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, answers).item()
    f1 = (1 / 2 + 1 + 2 / 3 + 1) / 4
    assert trained.kept["val"] == pytest.approx({"loss": loss, "f1": f1}, rel=1e-4)
    found = netc.evaluate(trained.folder / "model.onnx", "rows").outputs["scores"].metrics
    expected = {"f1": f1, "micro_f1": 6 / 9, "macro_f1": (1 + 0 + 2 / 3) / 3, "exact": 0.5}
    assert found == pytest.approx(expected)


@pytest.mark.parametrize(
    ("answer", "layer", "reason"),
    [
        ({"type": "labels", "classes": 2}, "softmax", "a softmax picks one class"),
        ({"type": "labels", "classes": 3}, "sigmoid", "`$y.classes` units"),
        ({"type": "tensor", "shape": [2], "missing": True}, "identity", "cannot be predicted"),
        ({"type": "tensor", "shape": [2, 2], "missing": True}, "identity", "is for a vector"),
        ({"type": "date", "format": "dd/mm/yyyy"}, "identity", "%d/%m/%Y"),
    ],
)
def test_refusals(answer, layer, reason):
    inputs = {"x": {"type": "tensor", "shape": [2]}, "y": answer}
    layers = [{"dense": 2}, {layer: {"predicts": "y"}}]
    assert reason in refusal(compile_document, {"inputs": inputs, "layers": layers})


def test_each_answer_is_an_output_once_with_the_last_layer_first():
    inputs = {name: {"type": "tensor", "shape": [1]} for name in "xyz"}
    heads = {"extra": "y", "other": "z", "copy": "x", "last": "y"}
    layers = [
        {"dense": {"name": name, "from": "x", "units": 1, "predicts": answer}}
        for name, answer in heads.items()
    ]
    network = compile_document({"inputs": inputs, "layers": layers})
    assert [value.name for value in network.graph.outputs] == ["last", "other"]


def test_each_tag_is_measured(write, in_process):
    spec = """
    inputs:
      words: {type: text, vocab: auto}
      tags: {type: text, tokens: space, vocab: auto, aligned: words}
    layers: [one_hot, dense: {name: scores, units: $tags.vocab, predicts: tags}]
    data: {rows: [{words: a b a, tags: O B-PER O}]}
    train: {optimizer: {lr: 0.5}, epochs: 10}
    """
    model = netc.train(write(spec)).folder / "model.onnx"
    rows = write_table({"words": ["a b b"], "tags": ["O B-PER O"]})
    found = netc.evaluate(model, rows).outputs["scores"].classes
    figures = [(row["label"], row["count"], row["precision"], row["recall"]) for row in found]
    assert figures == [("O", 2, 1, 0.5), ("B-PER", 1, 0.5, 1)]


def test_tags_keep_their_case_unless_the_weights_learned_them_without():
    tags = {"type": "text", "vocab": 9, "aligned": "words"}
    inputs = {"words": {"type": "text", "vocab": 9}, "tags": tags}
    layers = [{"embed": 2}, {"dense": {"units": 9, "predicts": "tags"}}]
    fields = compile_document({"inputs": inputs, "layers": layers}).fields
    assert (fields["words"]["lower"], fields["tags"]["lower"]) == (True, False)
    old = data.Text("tags", 9, lower=True, vocabulary=("o",), aligned="words")
    assert data.field_from_json(fields["tags"]).inheriting([old], overrule=True).lower
