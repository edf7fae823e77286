"""Data sets that are known by name: downloaded once, and checked against their checksums."""

import gzip
import hashlib
import http.client
import shutil
import sys
import tarfile
import tempfile
import urllib.request
import zlib
from dataclasses import dataclass
from pathlib import Path

from .errors import Error
from .files import cache_folder


@dataclass(frozen=True)
class Download:
    address: str
    checksums: dict[str, str]  # file name to MD5, the digest that the publishers give
    root: str = ""  # the folder inside an archive


DATASETS = {
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
    ),
    "imagenette": Download(
        "https://s3.amazonaws.com/fast-ai-imageclas",
        {"imagenette2-320.tgz": "3df6f0d01a2c9592104656642f5e78a3"},
        "imagenette2-320",
    ),
}


def _download(address: str, path: Path, checksum: str) -> None:
    print(f"downloading {address}", file=sys.stderr)
    try:
        with urllib.request.urlopen(address, timeout=60) as response, path.open("wb") as file:
            shutil.copyfileobj(response, file)
    except (OSError, http.client.HTTPException) as error:
        raise Error(
            "download",
            f"could not download {address}: {getattr(error, 'reason', error)}",
            "try again, or get the files another way and pass their folder with --data",
        ) from None
    with path.open("rb") as saved:
        found = hashlib.file_digest(saved, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()
    if found != checksum:
        raise Error("download", f"{address} has the checksum {found}, not {checksum}", "try again")


def _unpack(path: Path) -> None:
    try:
        with tarfile.open(path) as archive:
            archive.extractall(path.parent, filter="data")
    except (tarfile.TarError, KeyError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise Error("download", f"{path.name} cannot be unpacked: {error}") from None
    path.unlink()


def fetch(name: str) -> Path:
    """The folder that holds a named data set. It appears only once all of it is there."""
    dataset = DATASETS[name]
    cache = cache_folder() / "data"
    folder = cache / name
    if not folder.is_dir():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=f".{name}.", dir=cache) as scratch:
            staged = Path(scratch, name)
            staged.mkdir()
            for file, checksum in dataset.checksums.items():
                _download(f"{dataset.address}/{file}", staged / file, checksum)
                if file.endswith(".tgz"):
                    _unpack(staged / file)
            if not folder.is_dir():  # another process may have finished first
                staged.rename(folder)
    return folder / dataset.root
