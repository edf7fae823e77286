import numpy as np
import pytest

from netc_runtime import data

from .samples import LABEL, read, refused

NUMBER = data.Tensor("number", standardise=0)


@pytest.fixture
def table(write):
    return write("number,kind\n" + "".join(f"{i},{'ab'[i % 2]}\n" for i in range(50)), "a.csv")


def members(location, **options):
    splits, _ = read(location, NUMBER, LABEL, **options)
    return {split: arrays["number"].ravel().tolist() for split, arrays in splits.items()}


def test_splits_are_disjoint_and_follow_the_seed(table):
    found = members(table, val=0.2, test=0.1)
    assert {split: len(part) for split, part in found.items()} == {
        "train": 35,
        "val": 10,
        "test": 5,
    }
    assert sorted(found["train"] + found["val"] + found["test"]) == list(range(50))
    assert members(table, val=0.2, test=0.1, seed=1) != found


def test_the_split_for_a_seed_never_changes(table):
    # Exported models find their held-out rows by repeating it.
    assert members(table, val=0.1)["val"] == [2, 10, 27, 38, 41]


def test_a_rare_class_keeps_a_row_to_train_on(write):
    path = write("number,kind\n" + "0,common\n" * 9 + "1,rare", "a.csv")
    assert all(1 in members(path, val=0.8, seed=seed)["train"] for seed in range(10))


def test_a_source_keeps_its_own_val(tmp_path, table, write):
    table.rename(tmp_path / "train.csv")
    write("number,kind\n99,a", "val.csv")
    found = members(tmp_path, val=0.5, test=0.1)
    assert (len(found["train"]), found["val"], len(found["test"])) == (45, [99], 5)


def test_a_source_with_no_train(tmp_path, table):
    table.rename(tmp_path / "test.csv")
    with refused("bad-data", "no `train` split"):
        members(tmp_path)


def test_scales_and_vocabularies_come_from_train_alone(tmp_path, write):
    write("a,b,note\n1,5,to be\n5,5,be", "train.csv")
    write("a,b,note\n900,0,be gone", "val.csv")
    splits, fields = read(tmp_path, NUMBER, data.Text("note", size=9))
    assert (fields["number"].mean, fields["number"].std) == ((3, 5), (2, 1))
    assert fields["note"].vocabulary == ("<pad>", "<unk>", "<sos>", "<eos>", "be", "to")
    np.testing.assert_array_equal(splits["val"]["note"], [[4, 1]])
