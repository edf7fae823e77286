"""Sources that are folders of images: one folder a class, or images beside their masks."""

import os
from pathlib import Path

from .errors import Error, listing
from .files import entries
from .images import find_images, is_image_name
from .table import Table

IMAGE_FOLDERS = ("images", "image", "imgs")
MASK_FOLDERS = ("masks", "mask")


def _relative_images(folder: Path, base: Path) -> list[str]:
    skip = len(os.path.join(base, ""))
    return [path[skip:].replace(os.sep, "/") for path in find_images(folder)]


def holds_images(folder: Path) -> bool:
    """Whether images lie in the folder itself, not only below it."""
    return any(is_image_name(entry.name) for entry in entries(folder))


def read_class_folders(folder: Path) -> Table:
    """Where no folder holds images, those beside the folders are examples with no class."""
    base = folder.absolute()
    images: list[str] = []
    labels: list[str] = []
    for entry in entries(base):
        if entry.is_dir():
            found = _relative_images(Path(entry.path), base)
            images += found
            labels += [entry.name] * len(found)
    if not images and (loose := _relative_images(base, base)):
        return Table(str(folder), {"image": loose}, base, loose, named=False)
    if not images:
        raise Error(
            "bad-data",
            f"{folder} holds no data in a layout that netc knows",
            "put each class's images in a folder of its own, such as cats/1.jpg and dogs/1.jpg; "
            "or give a CSV, JSON Lines or NPZ file, IDX files, images/ beside masks/, or for a "
            "network of texts a .txt file",
        )
    return Table(str(folder), {"image": images, "label": labels}, base, images, named=False)


def read_pairs(images: Path, masks: Path, base: Path) -> Table:
    """Images and masks pair up by name; a mask's may end in `_mask`."""
    origin = str(base if images.parent == base else images)
    base = base.absolute()

    def by_stem(folder: Path, ending: str) -> dict[str, str]:
        found: dict[str, str] = {}
        inside = f"{folder.absolute().relative_to(base).as_posix()}/"
        for path in _relative_images(folder.absolute(), base):
            stem = os.path.splitext(path.removeprefix(inside))[0].removesuffix(ending)
            if found.setdefault(stem, path) != path:
                raise Error("bad-data", f"{base}: `{found[stem]}` and `{path}` share one name")
        return found

    left, right = by_stem(images, ""), by_stem(masks, "_mask")
    if alone := [(left | right)[stem] for stem in sorted(left.keys() ^ right.keys())]:
        raise Error(
            "bad-data",
            f"{base}: no partner for {listing(alone)}",
            "each image needs a mask of the same name",
        )
    columns = {"image": list(left.values()), "mask": [right[stem] for stem in left]}
    return Table(origin, columns, base, columns["image"], named=False)
