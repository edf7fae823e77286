"""Running any ONNX file on the raw tensors of an NPY or NPZ file."""

from functools import partial
from pathlib import Path

import numpy as np

from ..data import Arrays, Error, listing
from ..data.arrays import read_array, read_arrays
from ..model import Model
from .destinations import refuse_replacing, refuse_several
from .vectors import save_arrays

_SUFFIXES = (".npy", ".npz")


def _require_tensors(model: Model) -> None:
    for found in model.session.native.get_outputs():
        if not found.type.startswith("tensor("):
            message = f"the output `{found.name}` is a {found.type}, and netc writes only tensors"
            raise Error("bad-model", message, "from Python, a loaded model's `run` gives it")


def _read(model: Model, path: Path) -> Arrays:
    required = model.signature.required
    hint = f"give an NPZ file with the arrays {listing(required)}"
    if not path.exists():
        raise Error("no-data", f"{path} does not exist")
    if path.suffix.lower() not in _SUFFIXES:
        message = f"{model.path} runs on raw tensors, and {path} is no NPY or NPZ file"
        raise Error("bad-input", message, hint)
    if path.suffix.lower() == ".npy":
        if len(required) != 1:
            message = f"the model takes {len(required)} inputs, and {path} holds one array"
            raise Error("bad-input", message, hint)
        return {required[0]: read_array(path)}
    arrays = read_arrays(path)
    unnamed = len(required) == 1 and list(arrays) == ["arr_0"]  # as `np.savez(path, array)` has it
    return {required[0]: arrays["arr_0"]} if unnamed else arrays


def _check_output(model: Model, output: Path) -> None:
    names = [found.name for found in model.session.native.get_outputs()]
    if output.suffix.lower() not in _SUFFIXES:
        message = f"raw tensors are written as NPY or NPZ, and {output} ends in neither"
        raise Error("bad-option", message)
    if output.suffix.lower() == ".npy":
        refuse_several(names)


def run_on_file(model: Model, path: Path, output: Path | None = None) -> Arrays:
    """One run, with the arrays as they are: nothing is converted, and no batch axis is added."""
    _require_tensors(model)
    if output:
        _check_output(model, output)
        refuse_replacing(output, [path, model.path])
    arrays = _read(model, path)
    try:
        model.signature.checked(arrays)
    except Error as error:
        raise Error(error.code, f"{path}: {error.message}", error.hint) from None
    outputs = {  # strings come as objects, which NumPy would pickle
        name: array.astype(str) if array.dtype == object else array
        for name, array in model.run(arrays).items()
    }
    if output:
        save_arrays({name: partial(np.save, arr=array) for name, array in outputs.items()}, output)
    return outputs
