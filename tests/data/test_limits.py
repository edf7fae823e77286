import gzip
import io
import json
import struct
import zipfile
import zlib

import numpy as np
import pytest

from netc_runtime import data
from netc_runtime.data import fields, limits

from .samples import IMAGE, LABEL, idx, picture, read, refused

NUMBERS = data.Tensor("x")


def npz_claiming(path, shape, **options):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), header)
    with zipfile.ZipFile(path, "w", **options) as archive:
        archive.writestr("x.npy", file.getvalue() + bytes(8))
    return path


@pytest.mark.parametrize(
    ("shape", "code", "words"),
    [
        ((1000,), "bad-data", "not a whole NPZ"),
        ((1 << 55,), "too-large", "damaged, or too large"),
        ((1 << 40, 0), "bad-data", "rows are empty"),
    ],
)
def test_an_array_that_claims_more_than_it_has(tmp_path, shape, code, words):
    with refused(code, "a.npz", words):
        read(npz_claiming(tmp_path / "a.npz", shape), NUMBERS)


def test_an_npz_that_unpacks_to_too_much(tmp_path):
    raw = bytearray(npz_claiming(path := tmp_path / "a.npz", (2,)).read_bytes())
    struct.pack_into("<I", raw, raw.index(b"PK\1\2") + 24, 3 << 30)
    path.write_bytes(raw)
    with refused("too-large", "a.npz", "without compression"):
        read(path, NUMBERS)
    with refused("bad-data", "not compressed as NumPy does"):
        read(npz_claiming(path, (2,), compression=zipfile.ZIP_BZIP2), NUMBERS)


@pytest.mark.parametrize(
    ("rows", "code", "words"), [(1 << 30, "too-large", "unpack"), (1, "bad-data", "has more")]
)
def test_gzip_is_unpacked_no_further_than_its_header_allows(tmp_path, rows, code, words):
    idx(tmp_path / "train-labels-idx1-ubyte.gz", [0])
    raw = b"\0\0\x08\x03" + struct.pack(">3I", rows, 2, 2) + bytes(1 << 20)
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(raw)[:-8])
    with refused(code, words):
        read(tmp_path, IMAGE, LABEL)


def test_an_image_of_too_many_pixels(tmp_path):
    raw = bytearray(picture(path := tmp_path / "a.png").read_bytes())
    struct.pack_into(">2I", raw, 16, 13_400, 13_400)
    struct.pack_into(">I", raw, 29, zlib.crc32(raw[12:29]))
    path.write_bytes(raw)
    with refused("bad-image", "a.png", "178956970 pixels"):
        IMAGE.decode("a.png", tmp_path)


@pytest.mark.parametrize("depth", [100, 900, 100_000])
def test_json_that_is_nested_too_deep(write, depth):
    with refused("too-large", "line 1", "100 deep"):
        read(write(f'{{"kind": {"[" * depth}{"]" * depth}}}', "a.jsonl"), LABEL)


def test_many_brackets_are_not_depth(write):
    path = write(json.dumps({"x": [[1]] * 300, "note": "[" * 300}), "a.jsonl")
    assert read(path, NUMBERS)[0]["train"]["x"].shape == (1, 300, 1)


@pytest.mark.parametrize("inside", ["", "a/"])
def test_folders_that_are_nested_too_deep(tmp_path, inside):
    picture(tmp_path / f"{inside}{'d/' * 102}1.png")
    if inside:
        picture(tmp_path / "b/1.png")
    with refused("too-large", "100", "deep"):
        read(tmp_path, IMAGE, LABEL)


def test_too_many_columns(write):
    with refused("too-large", "row 1", "250,001 columns"):
        read(write("," * limits.MOST_COLUMNS, "a.csv"), NUMBERS)


def test_rows_that_leave_nearly_every_column_out(write):
    names = [f"c{index}" for index in range(4000)]
    with refused("too-large", "4,000 rows of 4,000 columns"):
        read(write("\n".join(f'{{"{name}": 1}}' for name in names), "a.jsonl"), NUMBERS)
    full = ",".join(names) + "\n" + ("1," * 3999 + "1\n") * 101
    with refused("too-large", "20,101 rows of 4,000 columns"):
        read(write(full + "1\n" * 20_000, "a.csv"), NUMBERS)


def test_a_cell_or_a_line_of_vectors_that_is_too_long(write):
    path = write('x,kind\n1,"' + "a" * (limits.MOST_CELL + 1), "a.csv")
    with refused("bad-data", "row 2", "stray quote"):
        read(path, NUMBERS, LABEL)
    with refused("bad-data", "line 1", "16,777,216 characters"):
        data.read_vectors(write("a" * (limits.MOST_CELL + 1), "a.txt"), ["a"], 2, True)


def test_too_many_classes(write, monkeypatch):
    monkeypatch.setattr(fields, "MOST_CLASSES", 2)
    with refused("too-large", "`kind` has over 2 classes"):
        read(write("kind\na\nb\nc", "a.csv"), LABEL)


def test_a_message_shows_only_the_start_of_a_long_cell(write):
    with pytest.raises(data.Error) as caught:
        read(write("x\n1\n" + "a" * 100_000, "a.csv"), NUMBERS)
    assert "row 3" in caught.value.message and len(caught.value.message) < 500
