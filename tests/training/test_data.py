"""What is fitted in training reaches the ONNX file."""

import numpy as np
import pytest

import netc
import netc_runtime

from .projects import Project, pictures, refusal, write_pictures, write_spec


def exported(project):
    return netc_runtime.load(netc.export(project.folder)[0], "cpu")


def write_csv(path, header, rows):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))


def regression(tmp_path, **train):
    points = np.random.default_rng(0).normal([1000, 0], [100, 0.01], (40, 2))
    write_csv(tmp_path / "homes.csv", "a,b,price", [(a, b, 30 * a + 1e5 * b) for a, b in points])
    return {
        "inputs": {
            "x": {"type": "tensor", "scale": "standard"},
            "price": {"type": "tensor", "shape": [1], "scale": "standard"},
        },
        "layers": [{"dense": {"name": "guess", "units": 1, "predicts": "price"}}],
        "data": {"source": "homes.csv", "split": {"val": 0.2}},
        "train": {"optimizer": {"type": "sgd", "lr": 0.3}, "epochs": 25, **train},
    }


def test_a_standardised_regression_exports_in_the_datas_own_units(tmp_path):
    project = Project(tmp_path, regression(tmp_path)).train()
    found = exported(project).predict([[1100, 0.02], [900, 0]])["guess"]
    np.testing.assert_allclose(found, [[35_000], [27_000]], rtol=1e-3)
    assert netc.verify(project.folder, device="cpu")[0].difference < 1e-5


def test_mae_is_in_the_datas_units_and_each_stages_loss_in_standard_ones(tmp_path):
    stages = [{"epochs": 1}, {"epochs": 1, "optimizer": {"lr": 0}}]
    project = Project(tmp_path, regression(tmp_path, stages=stages)).train()
    first, second = (row["val"] for row in project.history)
    assert first == second
    assert first["loss"] < 5 < 100 < first["mae"]
    measured = netc.evaluate(exported(project), tmp_path / "homes.csv")
    assert measured.outputs["guess"].metrics["mae"] == pytest.approx(first["mae"], rel=1e-4)


def test_categorical_and_text_columns(tmp_path):
    rows = [
        (colour, f"{filler} {word}", "yes" if colour == "red" and word == "good" else "no")
        for colour in ("red", "blue", "green")
        for word in ("good", "bad")
        for filler in ("so", "it is very", "")
    ]
    write_csv(tmp_path / "rows.csv", "colour,review,liked", rows)
    document = {
        "inputs": {
            "colour": {"type": "class"},
            "review": {"type": "text", "vocab": 20},
            "liked": {"type": "class"},
        },
        "layers": [
            {"counts": {"name": "words", "from": "review"}},
            {"concat": {"from": ["words", "colour"]}},
            {"dense": {"name": "out", "units": "$liked.classes", "predicts": "liked"}},
        ],
        "data": {"source": "rows.csv", "split": {"val": 0}},
        "train": {"optimizer": {"type": "adam", "lr": 0.3}, "epochs": 30},
    }
    project = Project(tmp_path, document).train()
    asked = {"colour": ["red", "red", "blue"], "review": ["Good indeed", "bad", "good"]}
    top = exported(project).predict(**asked).top(1)
    assert [row[0][0] for row in top] == ["yes", "no", "no"]
    assert netc.verify(project.folder, device="cpu")[0].difference < 1e-5


def test_validation_equals_evaluating_the_export(tmp_path):
    data = write_pictures(tmp_path / "data", noise=245)
    project = Project(tmp_path, pictures(augment=["crop", "mirror"]), data=data).train(data)
    measured = netc.evaluate(exported(project), data)
    assert 0 < project.result["kept"]["val"]["top1"] < 1
    assert measured.outputs["out"].metrics["top1"] == project.result["kept"]["val"]["top1"]
    assert (measured.split, measured.examples) == ("val", 12)


def test_an_unreadable_image_is_named_and_left_out(tmp_path, capsys):
    data = write_pictures(tmp_path / "data")
    (data / "train/red/0.png").write_bytes((data / "train/red/0.png").read_bytes()[:60])
    assert len(Project(tmp_path, pictures(), data=data).train(data).history) == 2
    said = capsys.readouterr().err
    assert "left out 1 unreadable image" in said and "0.png" in said


@pytest.mark.parametrize(
    ("classes", "overrides", "count"),
    [("auto", (), 3), ("$classes", (), 3), ("$classes", ["classes=5"], 5), (7, (), 7)],
)
def test_the_data_sizes_auto_and_a_param_that_is_not_set(tmp_path, classes, overrides, count):
    data = write_pictures(tmp_path / "data")
    document = {"params": {"classes": 1000}, **pictures(classes)}
    project = Project(tmp_path, document, data=data, overrides=overrides).train(data, epochs=1)
    assert len(project.weights()["out.bias"]) == count
    assert netc.build(project.spec, project.folder, overrides=overrides).trained
    assert exported(project).contract.field_named("label").labels == ("blue", "green", "red")


def test_auto_needs_data_to_build(tmp_path):
    spec = write_spec(pictures(), tmp_path / "net.yaml")
    assert refusal(netc.build, spec, tmp_path / "build").code == "no-data"
    assert not (tmp_path / "build").exists()
