import csv

import numpy as np
import PIL.Image
import pytest

from netc_runtime import data
from netc_runtime.contract import Output
from netc_runtime.running.gathering import Request
from netc_runtime.running.results import stream_files
from tests.data.samples import picture, refused

from . import models

PRICE = data.Tensor("price", (1,), target=True)


def run(model, *paths, output=None, texts=()):
    return stream_files(model, Request(paths, texts), output).collect()


def sheet(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


def test_a_folder_goes_on_past_an_unreadable_image(tmp_path, write):
    picture(tmp_path / "in/1.png", (0, 9, 0))
    write("junk", "in/2.png")
    picture(tmp_path / "in/deep/3.png", (0, 0, 9))
    results = run(models.colours(tmp_path), tmp_path / "in")
    found = [(row.source["photo"][-5:], row.outputs["out"][0]["label"]) for row in results.rows]
    assert found == [("1.png", "green"), ("3.png", "blue")]
    assert ["2.png" in message for message in results.unreadable] == [True]


def test_a_csv_comes_back_with_its_predictions(tmp_path, write):
    table = write("a;b;c;kind\n0,25;0,75;0;red\n0;0;1;", "in.csv")
    run(models.echo(tmp_path, form="probabilities"), table, output=tmp_path / "out.csv")
    assert sheet(tmp_path / "out.csv") == [
        ["a", "b", "c", "kind", "predicted_kind", "predicted_kind_probability"],
        ["0,25", "0,75", "0", "red", "green", "0.75"],
        ["0", "0", "1", "", "blue", "1"],
    ]


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path, write):
    lines = r"""
        {"x": -1.5, "=name": "=1+1", "predicted_price": "@a"}
        {"x": 2, "=name": "a\r=1+1", "predicted_price": " -1+1"}
    """
    model = models.echo(tmp_path, PRICE, "numbers", width=1)
    run(model, write(lines, "in.jsonl"), output=tmp_path / "out.csv")
    assert sheet(tmp_path / "out.csv") == [
        ["x", "'=name", "predicted_price", "predicted_price_"],
        ["-1.5", "'=1+1", "'@a", "-1.5"],
        ["2", "a\n=1+1", "' -1+1", "2"],
    ]


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_arrays_in_files(tmp_path, name):
    (np.save if name == "a.npy" else np.savez)(tmp_path / name, np.eye(3)[[2, 0]])
    results = run(models.echo(tmp_path, form="probabilities"), tmp_path / name)
    assert results.csv() == "row,predicted_kind,predicted_kind_probability\n1,blue,1\n2,red,1\n"


def test_texts(tmp_path):
    note = data.Text("note", 6, vocabulary=("<pad>", "<unk>", "<sos>", "<eos>", "hello", "!"))
    graph = "(int64[N,T] note) => (float[N,T] out) { out = Cast<to = 1>(note) }"
    model = models.load(tmp_path, graph, [note], [Output("out")])
    assert run(model, texts=["Hello you!"]).rows[0].outputs == {"out": [4, 1, 5]}


def test_results_never_replace_an_input(tmp_path, write):
    table = write("a,b,c\n1,2,3", "in.csv")
    with refused("bad-option", "is an input"):
        run(models.echo(tmp_path), table, output=table)
    assert table.read_text() == "a,b,c\n1,2,3"


def test_a_failed_run_leaves_earlier_results(tmp_path, write):
    earlier = write("earlier", "out.csv")
    with refused("bad-data", "row 3, column `b`"):
        run(models.echo(tmp_path), write("a,b,c\n1,2,3\n1,?,3", "in.csv"), output=earlier)
    assert earlier.read_text() == "earlier"


def test_a_label_is_never_read_from_an_overflow(tmp_path, write):
    with refused("run-failed", "in.csv, example 2: `out` overflows"):
        run(models.overflowing(tmp_path), write("a,b,c\n1,2,3\n1,1e30,3", "in.csv"))


def test_outputs_of_unequal_sizes_never_shift_the_columns(tmp_path):
    graph = "(float[N,T,2] x) => (float[N,T,2] out) { out = Neg(x) }"
    model = models.load(tmp_path, graph, [data.Tensor("x", ("T", 2))], [Output("out")])
    for length in (1, 2):
        np.save(tmp_path / f"{length}.npy", np.ones((1, length, 2)))
    with refused("bad-input", "unequal sizes"):
        run(model, tmp_path / "1.npy", tmp_path / "2.npy", output=tmp_path / "out.csv")


def test_masks_are_written_as_class_numbers(tmp_path):
    wanted = {"a_predicted.png": [[0, 1], [2, 2]], "a_predicted2.png": [[1, 1], [0, 2]]}
    paths = [tmp_path / "a.png", tmp_path / "a.bmp"]
    for path, ids in zip(paths, wanted.values(), strict=True):
        PIL.Image.fromarray(models.coloured(ids)).save(path)
    model = models.segmenter(tmp_path)
    with refused("bad-option", "-o"):
        run(model, *paths)
    run(model, *paths, output=tmp_path / "masks")
    regions = model.contract.field_named("regions")
    written = (tmp_path / "masks").iterdir()
    assert {path.name: regions.decode(path, tmp_path).tolist() for path in written} == wanted


def test_other_outputs_are_saved_beside_masks(tmp_path):
    photo = picture(tmp_path / "a.png", (1, 2, 3))
    run(models.segmenter(tmp_path, Output("pixels")), photo, output=tmp_path / "masks")
    _, row = sheet(tmp_path / "masks/results.csv")
    assert row == [str(photo), str(tmp_path / "masks/a_predicted.out.png"), *"123" * 4]
