import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from netc_runtime import data

from .samples import IMAGE, refused


def test_an_interrupted_write_leaves_the_old_file(tmp_path, write):
    path = write("old", "a.txt")
    with pytest.raises(KeyboardInterrupt), data.replacing(path) as scratch:
        scratch.write_text("ne")
        raise KeyboardInterrupt
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("a.txt", "old")]


def test_weights_carry_what_was_fitted(tmp_path):
    fields = (
        IMAGE,
        data.Class("kind", 2, ("a", "é"), target=True),
        data.Tensor("x", ("T", 2), 1, (0.5, 1.0), (2.0, 3.0), bind=("a", "b")),
    )
    provenance = data.Provenance("hash", fields, True, 3, holdout=data.Holdout("rows", 0.1, 0, 7))
    save_file({"w": np.zeros(1)}, tmp_path / "w.safetensors", provenance.metadata())
    assert data.read_provenance(tmp_path / "w.safetensors") == provenance


def test_a_pickle_is_not_weights(tmp_path):
    (tmp_path / "w.safetensors").write_bytes(pickle.dumps({"w": [0.0]}))
    with refused("bad-weights", "w.safetensors"):
        data.read_provenance(tmp_path / "w.safetensors")


def test_the_code_hash_follows_meaning_alone():
    plain = data.code_hash("def f(x):\n    return x + 1")
    assert data.code_hash('def f( x ):\n  "Doc."\n  return (x+1)  # why') == plain
    assert data.code_hash("def f(x):\n    return x + 2") != plain
