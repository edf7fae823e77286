"""Copies stay on one side of a split, and held-out rows are found again."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from netc.kit.feeding import Feed
from netc_runtime import data
from netc_runtime.data.holdouts import divide

from .feeds import noisy
from .samples import IMAGE, LABEL

FIELDS = [data.Tensor("x", bind=("a", "b")), LABEL]
RECORDS = [{"id": i, "a": i, "b": i / 8, "kind": "pq"[i % 2]} for i in range(200)]


def as_csv(records, columns=("id", "a", "b", "kind"), number=str):
    def spelled(cell):
        return cell if isinstance(cell, str) else number(cell)

    lines = [columns, *([spelled(record.get(c, "new")) for c in columns] for record in records)]
    return "\n".join(map(",".join, lines))


def members(tables):
    return {split: sorted(table.numbers("a").tolist()) for split, table in tables.items()}


def split(path, earlier=None, **options):
    source = data.Source(path, **{"val": 0.2, "test": 0.1, **options})
    tables, _, holdout = data.read_splits(source, FIELDS, earlier)
    return members(tables), holdout


def table_at(path):
    return data.Source(path).read()["train"]


def shuffled(records):
    return random.Random(0).sample(records, len(records))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.csv", as_csv(shuffled(RECORDS))),
        ("b.csv", as_csv(RECORDS, ("kind", "note", "b", "a"))),
        ("b.csv", as_csv(RECORDS[::-1], number="{:.4f}".format).replace("id,a,b", "id,A,B")),
        ("b.jsonl", "\n".join(map(json.dumps, shuffled(RECORDS)))),
        ("b.csv", as_csv(RECORDS).replace(",", ";").replace(".", ",")),
    ],
    ids=["sorted", "other columns", "spelled anew", "converted", "decimal comma"],
)
def test_a_copy_of_the_table_has_the_same_splits(write, name, text):
    found, holdout = split(write(as_csv(RECORDS), "a.csv"))
    copy = write(text, name)
    assert members(divide(table_at(copy), FIELDS, holdout)) == found
    assert split(copy, holdout) == (found, holdout)
    assert split(copy, holdout, seed=1)[0] != found


@pytest.mark.parametrize(
    ("records", "resembles"),
    [
        (shuffled(RECORDS)[20:], True),
        (RECORDS[:100], True),
        ([*RECORDS, *({**RECORDS[0], "a": -i} for i in range(2000))], True),
        ([{**record, "b": -1} for record in RECORDS], False),
    ],
)
def test_an_edited_copy_is_told_from_other_data(write, records, resembles):
    holdout = split(write(as_csv(RECORDS), "a.csv"))[1]
    edited = table_at(write(as_csv(records), "b.csv"))
    assert not divide(edited, FIELDS, holdout)
    assert holdout.resembles(edited) == resembles


@pytest.mark.parametrize("options", [{}, {"by": "id"}])
@pytest.mark.parametrize("seed", range(3))
def test_no_trained_row_is_held_out_as_the_data_changes(write, seed, options):
    records, holdout, trained = [{**r, "id": r["a"] // 2} for r in RECORDS], None, set()
    for step in range(4):
        path = write(as_csv(records), "a.csv")
        found, holdout = split(path, holdout, seed=seed + step // 2, **options)
        assert not trained & {*found["val"], *found["test"]}
        assert len(found["val"]) > len(found["test"]) > 0.06 * len(records)
        trained |= set(found["train"])
        added = [{**RECORDS[0], "id": i // 2, "a": i} for i in range(1000, 1040)]
        records = records[3:] + [r | {k: r[k] + 100 * step for k in ("id", "a")} for r in added]


@pytest.mark.parametrize("seed", range(5))
def test_the_copies_of_a_row_stay_in_one_split(write, seed):
    records = [*RECORDS, {"a": -1, "b": 0, "kind": "rare"}] * 2
    path = write(as_csv([{**r, "id": i} for i, r in enumerate(records)]), "a.csv")
    found, holdout = split(path, val=0.4, seed=seed)
    assert sum(len(set(part)) for part in found.values()) == 201
    assert 120 < len(found["val"]) < 200 and -1 in found["train"]
    assert members(divide(table_at(path), FIELDS, holdout)) == found


def test_a_column_with_gaps_may_be_saved_anew(write):
    fields = [data.Tensor("a"), data.Tensor("b", standardise=0, missing=True)]
    path = write("a,b\n" + "".join(f"{i},{i % 3 or ''}\n" for i in range(30)), "a.csv")
    tables, _, holdout = data.read_splits(data.Source(path), fields)
    path = write("a,b\n" + "".join(f"{i},{i % 3 * 1.0 or 'NaN'}\n" for i in range(30)), "b.csv")
    assert members(divide(table_at(path), fields, holdout)) == members(tables)


def test_rows_that_repeat_by_nature_are_drawn_one_by_one(write):
    found, _ = split(write(as_csv(RECORDS[:25] * 20), "a.csv"))
    assert (len(set(found["train"])), len(found["val"])) == (25, 100)


def test_an_image_and_its_copy_stay_in_one_split(tmp_path):
    for index in range(30):
        for name in (f"{index}.bmp", f"{index} (1).bmp"):
            noisy(tmp_path / "ab"[index % 2] / name, index)
    tables, _, _ = data.read_splits(data.Source(tmp_path, val=0.4), [IMAGE, LABEL])
    train, val = ({row.tobytes() for row in IMAGE.encode(table)} for table in tables.values())
    assert len(val) > 5 and not train & val


@pytest.mark.parametrize("marked", [False, True])
def test_going_on_with_edited_rows_warns_if_the_trained_ones_are_unknown(write, capsys, marked):
    holdout = data.read_splits(data.Source(write(as_csv(RECORDS), "a.csv")), FIELDS)[2]
    start = data.Provenance("", (), holdout=holdout if marked else replace(holdout, marks=""))
    for records, warned in [(shuffled(RECORDS), False), (RECORDS[1:], not marked)]:
        Feed(data.Source(write(as_csv(records), "b.csv")), FIELDS, start, torch.device("cpu"), True)
        assert ("were trained on" in "".join(capsys.readouterr())) == warned


def test_weights_of_format_2_keep_their_split(write):
    path = write(as_csv(RECORDS * 2, ("a", "b", "kind")), "a.csv")
    earlier = data.Holdout(table_at(path).fingerprint(), 0.2, 0.1, 0)
    order = np.random.RandomState(0).permutation(400) % 200
    second_class = np.flatnonzero(order % 2 != order[0] % 2)[0]
    assert split(path, earlier)[0]["test"] == sorted(np.delete(order, [0, second_class])[:40])


def test_the_record_of_a_split_never_changes(write):
    # Stored models find their held-out rows by these.
    holdout = split(write(as_csv(RECORDS), "a.csv"))[1]
    assert (holdout.fingerprint, holdout.sample.split()[-1]) == (
        "c45b0f6745dd9210",
        "1d9b8dd40413a0f1",
    )
