"""Reading and writing files of weights as NumPy arrays."""

import os
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from netc.diagnostics import Position, error
from netc_runtime import data

from .faults import Location, require

_HUB = "hf://"


def find_weights(location: Location, at: Position | None = None) -> Path:
    """A file; a build folder; or `hf://OWNER/MODEL[/FILE]`, which is downloaded once."""
    text = os.fspath(location)
    if not text.startswith(_HUB):
        path = Path(text, data.WEIGHTS) if os.path.isdir(text) else Path(text)
        if not path.is_file():
            raise error("no-file", f"there is no file of weights at {path}", at)
        return path
    require("huggingface_hub", f"reading {text}", "hub")
    from huggingface_hub import hf_hub_download

    parts = text.removeprefix(_HUB).split("/", 2)
    try:
        return Path(hf_hub_download("/".join(parts[:2]), "".join(parts[2:]) or "model.safetensors"))
    except Exception as failure:  # its own, and those of its HTTP client
        reason = str(failure).strip().partition("\n")[0]
        raise error("download", f"could not download {text}: {reason}", at) from None


def _is_pickle(path: Path) -> bool:
    return path.suffix.lower() in (".pt", ".pth", ".bin", ".ckpt", ".tar")


def provenance_of(path: Path) -> data.Provenance | None:
    return None if _is_pickle(path) else data.read_provenance(path)


def function_of(path: Path) -> str | None:
    found = provenance_of(path) if path.exists() else None
    return found.function if found else None


def read_weights(path: Path) -> data.Arrays:
    if _is_pickle(path):
        require("torch", f"reading {path.name}", "train")
        from netc.kit.probing import read_state_dict

        return read_state_dict(path)
    import ml_dtypes  # noqa: F401  (importing it teaches NumPy bfloat16)

    try:
        with safe_open(path, "numpy", backend="pread") as file:  # mapped pages are a second copy
            names = [name for name in file.offset_keys() if not name.startswith("optimizer/")]
            return {name: file.get_tensor(name) for name in names}
    except SafetensorError as failure:
        raise error("bad-weights", f"{path} is not a whole safetensors file: {failure}") from None
    except (TypeError, AttributeError, KeyError) as failure:
        message = f"{path} holds numbers of a type that netc does not read: {failure}"
        raise error("bad-weights", message, hint="save it as float32, float16 or bf16") from None


def write_weights(path: Path, arrays: data.Arrays, provenance: data.Provenance) -> None:
    try:
        with data.replacing(path) as scratch:
            save_file(arrays, scratch, provenance.metadata())
    except SafetensorError as failure:
        raise error("io", f"cannot write {path}: {failure}") from None
