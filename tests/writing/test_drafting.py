import json
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import netc
import netc_runtime
from netc.spec.loading import load

from .calling import call, refusal, write_table

ROWS = 60
AWKWARD = ["=1+1", "no", '"""', "a: b # c", "$x", "1e-4", "two\nlines", "class", "é, ü", "type"]


def picture(path, grey, size=12):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (size, size), (grey, grey, 0)).save(path)


def drafted(source, **keywords):
    """Each input's type, by the columns that it reads, and the guesses."""
    made = netc.new(from_data=source, **keywords)
    spec = load(made.spec).plain()
    netc.check(made.spec, data=source)
    kinds = {column: spec["inputs"][name]["type"] for name, column in spec["data"]["bind"].items()}
    return kinds, "\n".join(made.guesses)


def learned(source, epochs, *overrides, **keywords):
    spec = netc.new(from_data=source, **keywords).spec
    return netc.train(spec, epochs=epochs, overrides=["train.batch=8", *overrides])


def test_a_table_of_every_kind_trains_and_its_names_stay_text(in_process):
    random = np.random.default_rng(0)
    answers = [AWKWARD[row % 3] for row in range(ROWS)]
    for row in range(ROWS):
        picture(f"pictures/{row}.png", 100 * (row % 3))
    columns = {
        "id": random.permutation(ROWS) + 500,
        "null": answers,
        **{name: random.normal(size=ROWS) for name in AWKWARD[:6]},
        **{name: random.choice(["no", "007"], ROWS) for name in AWKWARD[6:]},
        "review": [
            f"the thing number {row} was {['bad', 'fair', 'good'][row % 3]}" for row in range(ROWS)
        ],
        "file": [f"{row}.png" for row in range(ROWS)],
    }
    trained = learned(write_table(columns), 4, target="NULL")
    bound = list(load(Path("table.yaml")).plain()["data"]["bind"].values())
    assert bound == [tuple(AWKWARD[:6]), *AWKWARD[6:], "review", "pictures/{file}", "null"]
    results = json.loads(call(f"eval {trained.folder}/model.onnx --data table.csv --json").stdout)
    assert results["outputs"]["prediction"]["metrics"]["top1"] == 1
    contract = netc_runtime.load(trained.folder / "model.onnx").signature.contract
    assert all(repr(name) in repr(contract) for name in AWKWARD[:3])


def test_a_number_is_learned_from_a_table_with_decimal_commas(in_process):
    x = np.random.default_rng(0).uniform(0, 10, 200)
    written = {"x": x, "cost": 1000 + 30 * x}
    columns = {name: [f"{v:.2f}".replace(".", ",") for v in x] for name, x in written.items()}
    trained = learned(write_table(columns, delimiter=";"), 5)
    assert trained.kept["val"]["mae"] < 10  # guessing the mean gives 75


def test_class_folders_of_small_images_are_learned_from_nothing(in_process):
    for row in range(ROWS):
        picture(f"my photos/{AWKWARD[row % 3]}/{row}.png", 100 * (row % 3))
    Path("my photos/no/0.png").write_text("damaged")
    assert learned("my photos", 5, output="specs").kept["val"]["top1"] == 1


def test_idx_files_and_masks_train(in_process):
    Path("digits").mkdir()
    labels = np.arange(ROWS, dtype=np.uint8) % 3
    pixels = np.repeat(labels * 100, 64).tobytes()
    Path("digits/train-images-idx3-ubyte").write_bytes(
        struct.pack(">4I", 2051, ROWS, 8, 8) + pixels
    )
    Path("digits/train-labels-idx1-ubyte").write_bytes(
        struct.pack(">2I", 2049, ROWS) + labels.tobytes()
    )
    assert learned("digits", 15).kept["val"]["top1"] == 1
    Path("scans/masks").mkdir(parents=True)
    for row in range(10):
        picture(f"scans/images/{row}.png", 20 * row, 18)
        Image.new("L", (18, 18), 2 if row == 7 else row % 2).save(f"scans/masks/{row}.png")
    learned("scans", 1, "width=2")
    assert netc.check("scans.yaml").layers[-1].shape == [3, 16, 16]


def test_ids_are_left_out_with_a_reason_and_dates_and_gaps_are_read():
    numbers = np.random.default_rng(0).normal(size=ROWS)
    columns = {
        "n": range(1, ROWS + 1),
        "CustomerId": [row % 7 for row in range(ROWS)],
        "code": [f"k{row}" for row in range(ROWS)],
        "when": [f"2024-01-01 10:{row:02}" for row in range(ROWS)],
        "age": ["", *numbers[1:]],
        "site": ["north"] * ROWS,
        "either": [f"0{row % 9 + 1}/02/2024" for row in range(ROWS)],
        "due": [f"{row % 28 + 1}/02/2024" for row in range(ROWS)],
        "place": [["Leeds, UK", "York, UK", "Lyon, France"][row % 3] for row in range(ROWS)],
        "genres": [["a|b", "a", "b", ""][row % 4] for row in range(ROWS)],
        "survived": [row % 2 for row in range(ROWS)],
        "row_id": range(ROWS),
        "remarks": [""] * ROWS,
    }
    kinds, guesses = drafted(write_table(columns))
    dates = {"when": "date", "due": "date"}
    others = {"age": "tensor", "place": "class", "genres": "labels", "survived": "class"}
    assert kinds == dates | others
    assert guesses.count("Leaves out") == 7
    assert "`either`: its dates may have the day or the month first" in guesses
    assert "cycles: [day, week, year]" in Path("table.yaml").read_text()


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        (["very good", "good", "neutral", "bad", "very bad"], "class"),
        ([f"{colour} {thing}" for colour in "abcde" for thing in "vwxyz"], "class"),
        (["a", "b", "c", "a b", "a c", "b c", "a b c"], "labels"),
        (["1", "2", "1;2", "2", "1", "1", "2"], "labels"),
        (["cat", "dog", "cat, dog"], "labels"),
    ],
)
def test_an_answer_is_labels_only_if_its_cells_combine_a_few_names(cells, kind):
    columns = {"x": np.linspace(0, 1, ROWS), "y": (cells * ROWS)[:ROWS]}
    assert drafted(write_table(columns))[0]["y"] == kind


def test_a_column_can_have_a_name_that_the_compiler_keeps():
    columns = {"numbers_scale": ["a", "b"] * 5, "x": np.linspace(0, 1, 10), "y": ["c", "d"] * 5}
    assert drafted(write_table(columns))[0]["numbers_scale"] == "class"


def test_columns_of_flags_become_one_set_of_labels():
    columns = {"text": [f"some words of row {row}" for row in range(ROWS)]}
    columns |= {name: [row >> bit & 1 for row in range(ROWS)] for bit, name in enumerate("abc")}
    assert drafted(write_table(columns))[0] == {"text": "text", ("a", "b", "c"): "labels"}
    kinds, _ = drafted(write_table(columns, "named.csv"), target="a, b")
    assert kinds == {"text": "text", "c": "tensor", ("a", "b"): "labels"}


@pytest.mark.parametrize(
    ("values", "kind"),
    [([0, 1, 2], "class"), ([-1, 1], "class"), ([100, 250, 300], "tensor"), ([0, 0.5], "tensor")],
)
def test_a_target_of_whole_numbers_is_classes_only_if_they_look_like_ids(values, kind):
    columns = {"y": (values * ROWS)[:ROWS], "x": range(ROWS)}  # with nothing else, x is no id
    assert drafted(write_table(columns))[0] == {"x": "tensor", "y": kind}


def test_whole_numbers_under_label_are_classes_and_captions_are_not():
    columns = {"x": np.linspace(0, 1, ROWS), "Label": range(0, 10 * ROWS, 10)}
    assert drafted(write_table(columns))[0] == {"x": "tensor", "Label": "class"}
    columns["caption"] = [f"the dog runs to gate {max(row, 1)}" for row in range(ROWS)]
    reason = refusal(netc.new, from_data=write_table(columns, "b.csv"), target="caption")
    assert "neither classes nor numbers" in reason


def test_json_lines_and_named_arrays():
    rows = [{"v": [row, 1.5], "tag": row % 2 == 0} for row in range(ROWS)]
    Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert drafted("rows.jsonl")[0] == {"v": "tensor", "tag": "class"}
    np.savez("arrays.npz", scan=np.zeros((ROWS, 6, 6), np.uint8), dose=np.linspace(0, 1, ROWS))
    assert drafted("arrays.npz")[0] == {"scan": "image", "dose": "tensor"}


def test_a_path_that_a_spec_cannot_hold_is_left_to_the_command_line():
    source = write_table({"x": [0.5, 1.5, 2], "y": [1.5, 2, 3]}, "$cost.csv")
    assert "give it as --data" in drafted(source)[1]


def test_data_that_cannot_be_learned_from_is_refused_and_nothing_is_written():
    def reason(columns, **keywords):
        return refusal(netc.new, from_data=write_table(columns), **keywords)

    assert "did you mean `price`?" in reason({"a": [1], "price": [2]}, target="prize")
    assert "no answers" in reason({"a": ["b", "c"]})
    assert "only one class" in reason({"a": [1.5, 2], "label": ["x", "x"]})
    assert "`id`: it is an id" in reason({"id": [7, 9], "b": [1.5, 2]})
    assert "row 3, column `b`: the cell is empty" in reason({"a": [1.5, 2], "b": [1.5, ""]})
    assert "`$5` is not a finite number" in reason({"a": [1.5, 2], "b": ["$5", "$7"]})
    assert "does not exist" in refusal(netc.new, from_data="nowhere")
    assert not list(Path().glob("*.yaml"))
