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


@pytest.mark.parametrize("seed", range(10))
def test_a_split_with_classes_never_changes(write, seed):
    random = np.random.default_rng(seed)
    kinds = random.integers(12, size=30)
    path = write("number,kind\n" + "".join(f"{i},{k}\n" for i, k in enumerate(kinds)), "a.csv")
    seen, spare = set(), []
    for row in np.random.RandomState(seed).permutation(30):
        spare += [row] * (kinds[row] in seen)
        seen.add(kinds[row])
    found = members(path, val=0.2, test=0.1, seed=seed)
    assert (found["test"], found["val"]) == (sorted(spare[:3]), sorted(spare[3:9]))


@pytest.mark.parametrize("seed", range(5))
def test_a_group_stays_in_one_split_and_is_not_a_feature(write, seed):
    lines = (f"{i},{i % 10},{'rare' if i == 7 else 'common'}\n" for i in range(50))
    path = write("size,patient,kind\n" + "".join(lines), "a.csv")
    found = members(path, val=0.3, test=0.2, seed=seed, by="patient")
    patients = {split: {row % 10 for row in rows} for split, rows in found.items()}
    assert [len(part) for part in patients.values()] == [5, 3, 2]
    assert sorted(row for rows in found.values() for row in rows) == list(range(50))
    assert 7 in found["train"]


def test_a_row_without_a_group(write):
    with refused("bad-data", "row 3, column `patient`: the cell is empty"):
        members(write("number,patient,kind\n1,a,x\n2,,x\n", "a.csv"), val=0.5, by="patient")


@pytest.mark.parametrize("role", ["eos", "target"])  # in training, and while `auto` is sized
def test_the_captions_of_an_image_stay_in_one_split(write, role):
    path = write("image,caption\n" + "".join(f"{i % 10},a {i}\n" for i in range(50)), "a.csv")
    image = data.Image("image", (3, 4, 4), bind="images/{image}.jpg")
    fields = [image, data.Text("caption", **{role: True})]
    tables, _, holdout = data.read_splits(data.Source(path, val=0.2), fields)
    train, val = (set(table.cells("image")) for table in tables.values())
    assert (len(train), len(val), holdout.by) == (8, 2, image.bind)
    assert not train & val
