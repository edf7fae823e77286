import zipfile

import numpy as np
import PIL.Image
import pytest

from netc_runtime import data

from .samples import IMAGE, LABEL, idx, picture, pictures, read, refused, rows

GREY = data.Image("photo", (1, 2, 2))
MASK = data.Mask("regions", (4, 4), count=9, target=True)
FEATURES = data.Tensor("features")


def reds(arrays):
    return arrays["photo"][:, 0, 0, 0].tolist()


def test_a_subset_of_classes_in_val_keeps_its_ids(tmp_path):
    pictures(
        tmp_path, "train/a/1.png", "train/b/1.png", "train/c/1.png", "val/b/1.png", "val/c/1.png"
    )
    splits, fields = read(tmp_path, IMAGE, LABEL)
    assert fields["kind"].labels == ("a", "b", "c")
    assert splits["train"]["kind"].tolist() == [0, 1, 2]
    assert splits["val"]["kind"].tolist() == [1, 2]
    assert reds(splits["val"]) == [3, 4]


def test_a_class_that_train_lacks(tmp_path):
    pictures(tmp_path, "train/cat/1.png", "train/dog/1.png", "val/dogs/1.png")
    with refused("bad-data", "dogs/1.png", "`dogs` is not a known class", "did you mean `dog`"):
        read(tmp_path, IMAGE, LABEL)


def test_clutter_is_neither_class_nor_image(tmp_path):
    pictures(tmp_path, "a/1.png", "b/deep/1.PNG", ".ipynb_checkpoints/1.png", "__MACOSX/a/1.png")
    for name in (".DS_Store", "a/Thumbs.db", "a/._x.jpg", "b/notes.txt", "notes.csv"):
        (tmp_path / name).write_bytes(b"junk")
    splits, fields = read(tmp_path, IMAGE, LABEL)
    assert fields["kind"].labels == ("a", "b")
    assert reds(splits["train"]) == [0, 1]


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["bus/1.png", "train/1.png"], ("bus", "train")),
        (["2/1.png", "10/1.png"], ("2", "10")),
        (["Cardigan/1.png", "cardigan./1.png"], ("Cardigan", "cardigan.")),
        (["pets/a/1.png", "pets/b/1.png"], ("a", "b")),
        (["pets/train/a/1.png", "pets/train/b/1.png", "pets/val/a/1.png"], ("a", "b")),
        (["train/a/1.png", "train/b/1.png", "unlabelled/1.png"], ("a", "b")),
    ],
)
def test_which_folders_are_the_classes(tmp_path, names, labels):
    assert read(pictures(tmp_path, *names), IMAGE, LABEL)[1]["kind"].labels == labels


def test_a_flat_folder_has_examples_and_no_answers(tmp_path):
    pictures(tmp_path, "1.png", "2.png")
    assert reds(read(tmp_path, IMAGE)[0]["train"]) == [0, 1]
    with refused("bad-data", "no answers for `kind`"):
        read(tmp_path, IMAGE, LABEL)


def test_a_link_in_a_circle_does_not_repeat_images(tmp_path):
    pictures(tmp_path, "a/1.png", "b/1.png")
    (tmp_path / "a/again").symlink_to(tmp_path / "a")
    with refused("bad-data", "again is a link"):
        read(tmp_path, IMAGE, LABEL)


def test_more_classes_than_the_input_has(tmp_path):
    with refused("bad-data", "3 classes", "classes: auto"):
        read(
            pictures(tmp_path, "a/1.png", "b/1.png", "c/1.png"),
            IMAGE,
            data.Class("kind", count=2, target=True),
        )


def test_a_path_with_no_data(tmp_path, write):
    with refused("no-data", "absent does not exist"):
        read(tmp_path / "absent", IMAGE)
    with refused("bad-data", "holds no data"):
        read(tmp_path, IMAGE)
    with refused("bad-data", "a.xlsx is not a kind of file"):
        read(write("", "a.xlsx"), IMAGE)


@pytest.mark.parametrize(("inside", "ending"), [("", ".gz"), ("raw", "")])
def test_idx(tmp_path, inside, ending):
    pixels = np.arange(12).reshape(3, 2, 2)
    for prefix, count in [("train", 3), ("t10k", 1)]:
        idx(tmp_path / inside / f"{prefix}-images-idx3-ubyte{ending}", pixels[:count])
        idx(tmp_path / inside / f"{prefix}-labels-idx1-ubyte{ending}", [2, 0, 1][:count])
    splits, _ = read(tmp_path, GREY, LABEL)
    assert splits["train"]["photo"][..., 0].tolist() == pixels.tolist()
    assert splits["test"]["kind"].tolist() == [2]
    assert rows(tmp_path, data.Tensor("flat", (4,)), LABEL)["flat"][1] == [4, 5, 6, 7]


def test_idx_files_that_do_not_belong_together(tmp_path):
    images = idx(tmp_path / "digits-train-images-idx3-ubyte", np.zeros((3, 2, 2)))
    with refused("bad-data", "no `digits-train-labels`"):
        read(tmp_path, GREY, LABEL)
    idx(tmp_path / "digits-train-labels-idx1-ubyte", [0, 1])
    with refused("bad-data", "`image` has 3, `label` has 2"):
        read(tmp_path, GREY, LABEL)
    idx(tmp_path / "digits-train-labels-idx1-ubyte", [0, 1, 0])
    idx(tmp_path / "letters-train-images-idx3-ubyte", np.zeros((1, 2, 2)))
    idx(tmp_path / "letters-train-labels-idx1-ubyte", [0])
    with refused("bad-data", "`digits-train` and `letters-train`"):
        read(tmp_path, GREY, LABEL)
    images.write_bytes(images.read_bytes()[:-1])
    with refused("bad-data", images.name, "promises 12 values, and has 11"):
        read(tmp_path, GREY, LABEL)


@pytest.mark.parametrize(
    "keys",
    [
        ("x_train", "y_train", "x_test", "y_test"),
        ("train_X", "train_y", "test_X", "test_y"),
        ("x", "y", "x_test", "y_test"),
        ("features_train", "kind_train", "features_test", "kind_test"),
    ],
)
def test_npz_splits(tmp_path, keys):
    arrays = [[[1, 2], [3, 4]], [1, 0], [[5, 6]], [1]]
    np.savez(tmp_path / "a.npz", **dict(zip(keys, arrays, strict=True)))
    splits, _ = read(tmp_path, FEATURES, LABEL)
    assert [a.tolist() for split in splits.values() for a in split.values()] == arrays


def test_an_npz_column_may_have_a_split_in_its_name(tmp_path):
    np.savez(tmp_path / "a.npz", age=[7, 8], test_score=[1, 2], kind=["b", "a"])
    assert rows(tmp_path, FEATURES, LABEL) == {"features": [[7, 1], [8, 2]], "kind": [1, 0]}


def test_npz_pickles_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{"a": 1}]), y=[0])
    with refused("bad-data", "a.npz", "plain arrays"):
        read(tmp_path, FEATURES, LABEL)


@pytest.mark.parametrize("kind", ["c8", "M8[s]", "V4"])
@pytest.mark.filterwarnings("error")
def test_only_real_numbers_are_features(tmp_path, kind):
    np.savez(tmp_path / "a.npz", x=np.ones(4, "i4").astype(kind), y=[0, 1, 0, 1])
    with refused("bad-data", "an array of numbers"):
        read(tmp_path, FEATURES, LABEL, val=0.5)


def test_damaged_strings_in_an_npz(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1], y=np.array([1 << 30], "u4").view("U1"))
    with refused("bad-data", "a.npz", "not Unicode"):
        read(tmp_path, FEATURES, LABEL)


@pytest.mark.parametrize("damage", [b"'\\escr'", b"1if 0or"])
def test_a_damaged_header_in_an_npz_gives_no_warning(tmp_path, recwarn, damage):
    np.save(tmp_path / "x.npy", [1])
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", (tmp_path / "x.npy").read_bytes().replace(b"'descr'", damage))
    with refused("bad-data", "a.npz"):
        read(tmp_path / "a.npz", FEATURES)
    assert not recwarn.list


def test_a_table_beside_its_images_is_the_data(tmp_path, write):
    pictures(tmp_path, "images/1.png", "thumbnails/1.png")
    write("photo,kind\nimages/1.png,cat", "labels.csv")
    assert read(tmp_path, IMAGE, LABEL)[1]["kind"].labels == ("cat",)


def test_a_missing_number_in_an_npz_is_no_class(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1, 2], y=[0, np.nan])
    with refused("bad-data", "example 2", "empty"):
        read(tmp_path, FEATURES, LABEL)


@pytest.mark.parametrize(
    ("images", "masks"),
    [("{}/images/a.png", "{}/masks/a_mask.png"), ("images/{}/a.png", "masks/{}/a.png")],
)
def test_pairs_keep_their_own_splits(tmp_path, images, masks):
    for value, split in enumerate(["train", "val"], 1):
        picture(tmp_path / images.format(split), (value, 0, 0))
        picture(tmp_path / masks.format(split), value, mode="L")
    splits, _ = read(tmp_path, IMAGE, MASK)
    found = {split: (reds(a), np.unique(a["regions"]).tolist()) for split, a in splits.items()}
    assert found == {"train": ([1], [1]), "val": ([2], [2])}


def test_a_mask_is_cropped_as_its_image_is(tmp_path):
    stripes = PIL.Image.fromarray(np.tile(np.arange(8, dtype=np.uint8), (4, 1)))
    for name in ("images", "masks"):
        (tmp_path / name).mkdir()
        stripes.save(tmp_path / name / "a.png")
    arrays = read(tmp_path, IMAGE, MASK)[0]["train"]
    assert arrays["regions"][0, 0].tolist() == arrays["photo"][0, 0, :, 0].tolist() == [2, 3, 4, 5]


def test_an_image_without_a_mask(tmp_path):
    with refused("bad-data", "no partner for `images/b.png`"):
        read(pictures(tmp_path, "images/a.png", "images/b.png", "masks/a.png"), IMAGE, MASK)


def test_a_folder_of_tables(tmp_path, write):
    write("a,kind\n1,x\n2,y", "train.csv")
    write('{"kind": "y", "a": 3}', "validation.jsonl")
    splits, _ = read(tmp_path, FEATURES, LABEL)
    assert {k: v.tolist() for k, v in splits["val"].items()} == {"features": [[3]], "kind": [1]}


def test_two_tables_that_are_not_splits(tmp_path, write):
    write("a\n1", "one.csv")
    write("a\n1", "two.csv")
    with refused("bad-data", "`one.csv`, `two.csv`"):
        read(tmp_path, FEATURES)


def test_inline_rows(tmp_path):
    pictures(tmp_path, "a.png", "b.png")
    inline = [
        {"photo": "b.png", "features": [1, 2], "kind": True},
        {"photo": "a.png", "features": [3, 4], "kind": False},
    ]
    splits, fields = read(None, IMAGE, FEATURES, LABEL, rows=inline, base=tmp_path)
    assert reds(splits["train"]) == [1, 0]
    assert splits["train"]["features"].tolist() == [[1, 2], [3, 4]]
    assert fields["kind"].labels == ("false", "true")
