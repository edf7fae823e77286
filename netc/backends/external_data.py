"""The files beside a model that is too large for one. This module does not import onnx."""

import glob
from collections.abc import Sequence
from pathlib import Path


def remove_stale_data(path: Path, keep: Sequence[str]) -> None:
    """Remove the external weights of the models that `path` held before."""
    for found in path.parent.glob(f"{glob.escape(path.name)}.{'[0-9a-f]' * 8}.data"):
        if found.name not in keep:
            found.unlink()
