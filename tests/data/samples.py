"""Small data files, and a short way to read them."""

import gzip
from contextlib import contextmanager

import numpy as np
import PIL.Image
import pytest

from netc_runtime import data

IMAGE = data.Image("photo", (3, 4, 4))
LABEL = data.Class("kind", target=True)


def picture(path, colour=0, size=(4, 4), mode="RGB", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    PIL.Image.new(mode, size, colour).save(path, **options)
    return path


def pictures(folder, *names):
    """The red of each is its place among `names`."""
    for index, name in enumerate(names):
        picture(folder / name, (index, 0, 0))
    return folder


def idx(path, array):
    array = np.asarray(array, np.uint8)
    raw = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(raw) if path.suffix == ".gz" else raw)
    return path


def read(location, *fields, **options):
    """Each split's arrays, and the fitted fields by name. Nothing is held out unless asked."""
    source = data.Source(location, **{"val": 0, **options})
    tables, fitted, _ = data.read_splits(source, fields)
    splits = {split: {f.name: f.encode(table) for f in fitted} for split, table in tables.items()}
    return splits, {field.name: field for field in fitted}


def rows(location, *fields, **options):
    return {k: v.tolist() for k, v in read(location, *fields, **options)[0]["train"].items()}


@contextmanager
def refused(code, *words):
    with pytest.raises(data.Error) as caught:
        yield
    assert caught.value.code == code
    for word in words:
        assert word in str(caught.value)
