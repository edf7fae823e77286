import numpy as np
import PIL.Image
import pytest

import netc_runtime
from netc_runtime import data
from tests.data.samples import picture, refused

from . import models

PRICE = data.Tensor("price", (1,), target=True)


def evaluate(model, location, split=None):
    return netc_runtime.evaluate(model, data.Source(location), split)


def columns(scores, *keys):
    return [[row[key] for row in scores.classes] for key in keys]


def test_figures_for_each_class(tmp_path, write):
    table = """
        a,b,c,kind
        1,0,0,red
        1,0,0,red
        0,1,0,red
        0,1,0,green
        1,0,0,blue
        1,0,0,blue
    """
    result = evaluate(models.echo(tmp_path), write(table, "a.csv"))
    scores = result.outputs["out"]
    assert (result.split, result.examples) == ("all", 6)
    assert scores.metrics == {"top1": 3 / 6, "baseline": 3 / 6}
    assert columns(scores, "label", "count", "precision", "recall", "f1") == [
        ["red", "green", "blue"],
        [3, 1, 2],
        [2 / 4, 1 / 2, 0],
        [2 / 3, 1, 0],
        [4 / 7, 2 / 3, 0],
    ]


def test_top_five_over_several_batches(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.tile(np.arange(6), (600, 1)), y=np.arange(600) % 6)
    model = models.echo(tmp_path, data.Class("kind", 6, target=True), width=6)
    assert evaluate(model, tmp_path / "a.npz").outputs["out"].metrics == {
        "top1": 1 / 6,
        "top5": 5 / 6,
        "baseline": 1 / 6,
    }


def test_top_five_and_the_area_under_the_curve_against_loops(tmp_path):
    random = np.random.default_rng(0)
    for count in (2, 9):
        x, y = random.integers(4, size=(300, count)) / 4, random.integers(count, size=300)
        np.savez(tmp_path / "a.npz", x=x, y=y)
        model = models.echo(tmp_path, data.Class("kind", count), "probabilities", count)
        metrics = evaluate(model, tmp_path / "a.npz").outputs["out"].metrics
        if count == 2:
            pairs = [(a > b) + (a == b) / 2 for a in x[y == 1, 1] for b in x[y == 0, 1]]
            assert metrics["auc"] == pytest.approx(np.mean(pairs))
        else:
            best = np.argsort(-x, 1, kind="stable")[:, :5]
            assert metrics["top5"] == (best == y[:, None]).sum() / 300


def test_a_row_that_overflows_is_never_right(tmp_path, write):
    model = models.overflowing(tmp_path)
    scores = evaluate(model, write("a,b,c,kind\n1e30,0,0,red\n1,0,0,red", "a.csv")).outputs["out"]
    assert (scores.metrics["top1"], scores.classes[0]["precision"]) == (0.5, 1)


def test_figures_for_numbers(tmp_path, write):
    table = write("x,price\n2,1\n2,2\n3,6", "a.csv")
    metrics = evaluate(models.echo(tmp_path, PRICE, "numbers", 1), table).outputs["out"].metrics
    assert metrics == pytest.approx({"mae": 4 / 3, "rmse": (10 / 3) ** 0.5, "r2": 1 - 10 / 14})


def test_figures_for_masks(tmp_path):
    arrays = {"images": models.coloured([[0, 0], [1, 1]]), "masks": np.uint8([[0, 1], [1, 1]])}
    for name, array in arrays.items():
        (tmp_path / name).mkdir()
        PIL.Image.fromarray(array).save(tmp_path / name / "a.png")
    scores = evaluate(models.segmenter(tmp_path), tmp_path).outputs["out"]
    assert columns(scores, "iou") == [[1 / 2, 2 / 3]]
    assert scores.metrics == pytest.approx({"top1": 3 / 4, "mean_iou": 7 / 12, "baseline": 3 / 4})


def test_a_source_with_its_own_splits(tmp_path, write):
    for name in ("train/red/1.png", "val/green/1.png", "val/blue/1.png"):
        picture(tmp_path / "set" / name, (0, 0, 9))
    write("junk", "set/val/blue/2.png")
    model = models.colours(tmp_path)
    result = evaluate(model, tmp_path / "set")
    assert (result.split, result.examples, len(result.unreadable)) == ("val", 2, 1)
    assert result.outputs["out"].metrics["top1"] == 0.5
    assert evaluate(model, tmp_path / "set", "train").outputs["out"].metrics["top1"] == 0
    with refused("bad-data", "no `test` split"):
        evaluate(model, tmp_path / "set", "test")


@pytest.fixture
def trained(tmp_path, write):
    """A model whose error on a row is a power of two, so a sum of errors tells the rows."""
    path = write("x,price\n" + "".join(f"{2**i},0\n" for i in range(20)), "a.csv")
    source = data.Source(path, val=0.2, test=0.1, seed=3)
    tables, _, holdout = data.read_splits(source, [data.Tensor("x"), PRICE])
    return models.echo(tmp_path, PRICE, "numbers", 1, holdout=holdout), path, tables


def test_the_held_out_rows_are_found_again(trained):
    model, path, tables = trained
    path = path.rename(path.with_name("moved.csv"))
    assert evaluate(model, path).split == "test"
    for split, table in tables.items():
        assert (
            evaluate(model, path, split).outputs["out"].metrics["mae"] == table.numbers("x").mean()
        )


def test_edited_training_data_is_not_taken_for_new_data(trained):
    model, path, _ = trained
    path.write_text(path.read_text().replace("\n4,0", ""))
    with refused("changed-data", "a.csv", "--split all"):
        evaluate(model, path)
    assert evaluate(model, path, "all").examples == 19
    path.write_text("x,price\n1,0\n3,0\n5,0")
    assert evaluate(model, path).examples == 3
