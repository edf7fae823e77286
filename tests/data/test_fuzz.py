"""Damaged files give rows or an `Error`, quickly."""

import gzip
import io
import json
import random
import tarfile
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

from netc_runtime import data
from netc_runtime.data import downloads
from tests.fuzz import seeds, within

from .samples import IMAGE, LABEL

resource = pytest.importorskip("resource")

CASES = 30  # for each reader
PIECES = [
    *(bytes([byte]) for byte in b"\0\xff\x7f\x80,;|\t\n\r \"'\\{}[]().-_e019/"),
    *(b"\xff\xff\xff\x7f", b"\0\0\0\0", b"9" * 5000, b"[" * 900, b"a" * 300, b"\r\n", b"\n\n"),
    *(word.encode() for word in ("nan", "1e999", "null", "true", "[]", "{}", '""', "[[1],[]]")),
    *(word.encode() for word in ("\ufeff", "\u2212", "\u00a0", "²", "٣", "\\ud800", "\\u0000")),
    *(word.encode() for word in ("sep=", "Total", "__label__", "kind", ".npy", "1,234", "<c8")),
    *(word.encode() for word in ("|O", "<U0", "V0", "<M8[s]", "[('a','<f4')]", "999999999999")),
]
NOISE = np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
NUMBERS, NOTE = data.Tensor("x", standardise=0), data.Text("note")


def damaged(raw, choose):
    raw = bytearray(raw)
    for _ in range(choose.choice([1, 1, 1, 2, 3, 8])):
        start = choose.randint(0, min(len(raw), choose.choice([8, 128, len(raw)])))
        end, piece = start + choose.choice([0, 1, 1, 2, 4, 30]), choose.choice(PIECES)
        match choose.randrange(8):
            case 0 | 1:
                raw[start:end] = piece
            case 2 | 3:
                raw[start : start + len(piece)] = piece
            case 4 | 5:
                raw[start : start + 1] = choose.randbytes(1)
            case 6:
                raw[start:end] = raw[start:end] * choose.choice([0, 2, 50])
            case 7:
                del raw[start : choose.choice([end, len(raw)])]
    return bytes(raw)


def written(write, *arguments, **options):
    write(file := io.BytesIO(), *arguments, **options)
    return file.getvalue()


def train_on(location, *fields):
    tables, fitted, holdout = data.read_splits(data.Source(location, val=0.3), fields)
    for table in tables.values():
        list(data.Examples(fitted, table).in_order(4, skip=True))
    if holdout:
        holdout.resembles(tables["train"])


def put(path, raw):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(raw)
    return path


def delimited(folder, choose):
    lines = [
        "id@a@b@note@kind@day",
        '1@1.5@2@"so, so"@x@2024-01-31',
        '2@"1,250.5"@-4e1@good@y@2024-02-29',
        "3@3@4@bad@x@2024-03-01",
        choose.choice(["", "Total@1255@-34"]),
    ]
    text = "\n".join(lines).replace("@", choose.choice(",;\t"))
    lenient = [data.Tensor("x", standardise=0, missing=True), data.Labels("note", separator=",")]
    dated = [data.Date("day", format=choose.choice([None, "%Y-%m-%d"])), data.Tensor("a")]
    fields = [*choose.choice([[NUMBERS, NOTE], lenient]), LABEL, *dated]
    train_on(put(folder / "a.csv", damaged(text.encode(), choose)), *fields)


def json_lines(folder, choose):
    put(folder / "a.npy", written(np.save, NOISE[0, 0]))
    put(folder / "a.png", written(PIL.Image.fromarray(NOISE).save, "PNG"))
    odd = [None, True, 0.5, 10**400, "", "a\0", [], [[]], {}, [None], ["a"], [[1, 2], [3]], "b.npy"]
    records = [
        {"x": x, "note": "so so", "kind": kind, "photo": photo, "clip": [[1], [2]]}
        for x, kind, photo in [("a.npy", 1, "a.png"), ([1, 2, 3], "b", [[1, 2]])] * 2
    ]
    record = choose.choice(records)
    record[choose.choice(list(record))] = choose.choice([*odd, *record.values()])
    raw = "\n".join(map(json.dumps, choose.sample(records, 4))).encode()
    others = [
        data.Frames("clip", ("T", 1), 1),
        data.Labels("tags", bind=choose.choice(list(record))),
    ]
    fields = choose.sample([NUMBERS, NOTE, LABEL, IMAGE, *others], 2)
    train_on(put(folder / "a.jsonl", choose.choice([raw, damaged(raw, choose)])), *fields)


def some_array(choose):
    shape = choose.choice([(4, 4, 4, 3), (4, 4, 4), (4, 3), (4, 1), (4,), (4,), (4, 0), (0,), ()])
    kinds = ["u1", "u1", "i8", ">f4", "f2", "?", "U2", "S2", "c8", "M8[s]", "V2", "u1,u1"]
    return np.ones(shape, "i2").astype(choose.choice(kinds))


def npz(folder, choose):
    file, inside = io.BytesIO(), choose.randrange(3)
    with zipfile.ZipFile(file, "w", choose.choice([0, zipfile.ZIP_DEFLATED])) as archive:
        for name in choose.choice([["x", "y"], ["x", "y", "x_val", "y_val"], ["x", "kind"]]):
            usual = np.arange(4) % 2 if name[0] != "x" else np.ones((4, 4, 4), np.uint8)
            raw = written(np.save, choose.choice([usual, some_array(choose)]))
            archive.writestr(f"{name}.npy", damaged(raw, choose) if inside == len(name) else raw)
    raw = damaged(file.getvalue(), choose) if inside == 2 else file.getvalue()
    example = choose.choice(
        [NUMBERS, IMAGE, NOTE, data.Frames("x", ("T",)), data.Mask("x", (2, 2))]
    )
    train_on(put(folder / "a.npz", raw), example, LABEL)


def npy(folder, choose):
    raw = written(np.save, some_array(choose))
    put(folder / "a.npy", choose.choice([raw, damaged(raw, choose)]))
    field = choose.choice([NUMBERS, data.Frames("x", ("T", 3), 1)])
    train_on(put(folder / "a.csv", b"x\na.npy\na.npy"), field)


def idx(folder, choose):
    images = b"\0\0\x08\x03" + np.array([4, 4, 4], ">u4").tobytes() + bytes(range(64))
    files = {"images-idx3": images, "labels-idx1": b"\0\0\x08\x01\0\0\0\x04\0\1\0\1"}
    name, outside = choose.choice(list(files)), choose.randrange(2)
    files[name] = files[name] if outside else damaged(files[name], choose)
    files = {name: gzip.compress(raw, mtime=0) for name, raw in files.items()}
    files[name] = damaged(files[name], choose) if outside else files[name]
    plain = not outside and choose.randrange(2)
    for name, raw in files.items():
        path = folder / f"{plain:d}/train-{name}-ubyte{'' if plain else '.gz'}"
        put(path, gzip.decompress(raw) if plain else raw)
    train_on(path.parent, choose.choice([IMAGE, NUMBERS]), LABEL)


def plain_text(folder, choose):
    raw = b"x\tso so\ny\tgood one\nx\tbad, bad\ny\ta b\n"
    put(folder / "a.tags", raw)
    put(folder / "a.note", damaged(raw, choose))
    tags, corpus = data.Text("tags", aligned="note"), data.Text("note", tokens="char", window=4)
    fields = choose.choice([[NOTE], [NOTE, LABEL], [NOTE, tags], [corpus]])
    train_on(folder / choose.choice(["a", "a.note"]), *fields)
    train_on(folder / "a.note", data.Text("de"), data.Text("en", eos=True))


def word_vectors(folder, choose):
    raw = choose.choice([b"", b"3 2\n"]) + b"the 0.5 -1\nThe 2 3e0\n. . 1 2\n"
    data.read_vectors(put(folder / "a.txt", damaged(raw, choose)), ["the", "."], 2, True)


def images(folder, choose):
    kind = choose.choice(["JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "PPM"])
    modes = {"JPEG": ["L", "CMYK"], "PNG": ["P", "LA", "1"], "TIFF": ["I", "LAB", "PA", "CMYK"]}
    image = PIL.Image.fromarray(NOISE)
    mode = choose.choice(["RGB", *modes.get(kind, ["L"])])
    image = PIL.Image.new(mode, (16, 12)) if mode == "LAB" else image.convert(mode)
    exif = PIL.Image.Exif()
    exif[0x0112] = choose.randint(1, 8)
    options = {"exif": exif, "progressive": choose.randrange(2), "speed": 10}
    options |= {"transparency": 3} if mode == "P" else {}
    put(folder / "a.jpg", damaged(written(image.save, kind, **options), choose))
    field = data.Image("image", (choose.choice([1, 3, 4]), 2, 2))
    choose.choice([field, field, data.Mask("mask", (2, 2), count=256)]).decode("a.jpg", folder)


def folders(folder, choose):
    names = ["train", "val", "images", "masks", "a", "b", "é", "1", ".x", "a.png", "a.csv", " "]
    root = folder / str(choose.random())
    root.mkdir()
    raw = written(PIL.Image.new("L", (2, 2)).save, "PNG")
    for _ in range(choose.randrange(8)):
        parent = root.joinpath(*choose.choices(names, k=choose.randrange(4)))
        path = parent / choose.choice(["a.png", "b.png", "a_mask.png", "\udcff.png", *names])
        with suppress(OSError):
            if choose.randrange(6):
                put(path, raw)
            else:
                path.symlink_to(choose.choice([root, parent, path, root / "absent"]))
    fields = choose.choice([[IMAGE], [IMAGE, LABEL], [IMAGE, data.Mask("m", (2, 2), target=True)]])
    with suppress(OSError):  # every command reports these as `io`
        train_on(root, *fields)


def archives(folder, choose):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        member = tarfile.TarInfo(choose.choice(["a/1.png", "../1.png", "a" * 120, "é/1.png"]))
        member.type = choose.choice([tarfile.REGTYPE, tarfile.SYMTYPE, tarfile.LNKTYPE])
        member.linkname = choose.choice(["", "..", "absent"])
        archive.addfile(member, io.BytesIO())
    raw = file.getvalue()[:2048]
    raw = choose.choice([gzip.compress(damaged(raw, choose)), damaged(gzip.compress(raw), choose)])
    with suppress(OSError):
        downloads._unpack(put(folder / str(choose.random()) / "a.tgz", raw))


@contextmanager
def capped(memory=1 << 30):
    """On top of what is mapped, where the system says how much that is."""
    limits, usage = resource.getrlimit(resource.RLIMIT_AS), Path("/proc/self/statm")
    if usage.exists() and limits[0] == resource.RLIM_INFINITY:
        mapped = int(usage.read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + memory, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)


READERS = [
    delimited,
    json_lines,
    npz,
    npy,
    idx,
    plain_text,
    word_vectors,
    images,
    folders,
    archives,
]


@pytest.mark.filterwarnings("error::RuntimeWarning:netc_runtime", "ignore:::PIL")
@pytest.mark.parametrize("reader", READERS)
def test_no_traceback_and_no_hang(tmp_path, monkeypatch, reader):
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 1 << 20)  # larger ones only take longer
    for seed in seeds(CASES):
        try:
            with capped(), within(cpu_seconds=5), suppress(data.Error):
                reader(tmp_path, random.Random(seed))
        except BaseException as error:
            error.add_note(f"NETC_FUZZ_SEED={seed}")
            raise
