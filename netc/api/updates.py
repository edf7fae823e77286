"""Changing several files of a folder in one step, which a kill cannot leave half done.

An update is a folder of new files, and of a mark for each file that is to go. It takes effect when
it is renamed to `.pending`: from then on, whoever holds the folder's lock finishes it.
"""

import os
import shutil
from pathlib import Path

from netc_runtime import data

_MARK = ".removed"


def names_in(update: Path) -> list[str]:
    """Each model comes after the file of weights that it points to."""
    names = (path.relative_to(update).as_posix() for path in update.rglob("*") if path.is_file())
    return sorted(names, key=lambda name: (name.endswith(".onnx"), name))


def target_of(name: str) -> str:
    return name.removesuffix(_MARK)


def mark_removed(update: Path, name: str) -> None:
    data.write_text(update / f"{name}{_MARK}", "")


def write_inverse(update: Path, folder: Path, inverse: Path) -> None:
    """The update that would undo `update`."""
    for name in map(target_of, names_in(update)):
        if not (folder / name).exists():
            mark_removed(inverse, name)
            continue
        (inverse / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(folder / name, inverse / name)  # enough, since netc never writes into a file
        except OSError:
            shutil.copyfile(folder / name, inverse / name)


def apply(update: Path, folder: Path) -> None:
    for name in names_in(update):
        if (folder / name).exists():
            data.flush(update / name)
    os.replace(update, folder / data.PENDING)
    finish(folder)


def finish(folder: Path) -> None:
    if not (pending := folder / data.PENDING).is_dir():
        return
    for name in names_in(pending):
        if name.endswith(_MARK):
            (folder / target_of(name)).unlink(missing_ok=True)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            os.replace(pending / name, folder / name)
    shutil.rmtree(pending)
