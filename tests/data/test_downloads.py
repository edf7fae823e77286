import functools
import hashlib
import http.server
import tarfile
import threading
from types import SimpleNamespace

import pytest

from netc_runtime import data
from netc_runtime.data import downloads

from .samples import IMAGE, LABEL, idx, pictures, read, refused, rows

FLAT = data.Tensor("flat", (4,))


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A local server; `offer` makes its files the only data set that is known by name."""
    folder, requests = tmp_path / "site", []
    folder.mkdir()

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    def offer(root="", checksums=()):
        sums = {p.name: hashlib.md5(p.read_bytes()).hexdigest() for p in sorted(folder.iterdir())}
        address = f"http://127.0.0.1:{server.server_port}"
        known = {"toy": downloads.Download(address, sums | dict(checksums), root)}
        monkeypatch.setattr(downloads, "DATASETS", known)

    monkeypatch.setattr(downloads, "DATASETS", {})
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    handler = functools.partial(Handler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        cache = tmp_path / "cache/netc/data"
        yield SimpleNamespace(folder=folder, requests=requests, offer=offer, cache=cache)
        server.shutdown()


def put_digits(folder):
    idx(folder / "train-images-idx3-ubyte.gz", [[[1, 2], [3, 4]]])
    idx(folder / "train-labels-idx1-ubyte.gz", [0])


def test_a_data_set_is_downloaded_once(site, capsys):
    put_digits(site.folder)
    site.offer()
    assert (
        rows("toy", FLAT, LABEL)
        == rows("toy", FLAT, LABEL)
        == {"flat": [[1, 2, 3, 4]], "kind": [0]}
    )
    assert site.requests == ["/train-images-idx3-ubyte.gz", "/train-labels-idx1-ubyte.gz"]
    assert [path.name for path in site.cache.iterdir()] == ["toy"]
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("file", "words"),
    [("train-labels-idx1-ubyte.gz", "checksum"), ("absent.gz", "could not download")],
)
def test_a_failed_download_leaves_nothing(site, file, words):
    put_digits(site.folder)
    site.offer(checksums={file: "0" * 32})
    with refused("download", file, words):
        read("toy", FLAT, LABEL)
    assert list(site.cache.iterdir()) == []
    site.offer()
    assert rows("toy", FLAT, LABEL)["kind"] == [0]


def test_an_archive_is_unpacked(site, tmp_path):
    folder = pictures(tmp_path / "made", "train/a/1.png", "train/b/1.png", "val/b/1.png")
    with tarfile.open(site.folder / "toy.tgz", "w:gz") as archive:
        archive.add(folder, "toy-2")
    site.offer("toy-2")
    assert read("toy", IMAGE, LABEL)[0]["val"]["kind"].tolist() == [1]
    assert [path.name for path in (site.cache / "toy").iterdir()] == ["toy-2"]


@pytest.mark.parametrize("target", ["absent", "../outside"])
def test_an_archive_that_cannot_be_unpacked_leaves_nothing(site, target):
    link = tarfile.TarInfo("a.png")
    link.type, link.linkname = tarfile.LNKTYPE, target
    with tarfile.open(site.folder / "toy.tgz", "w:gz") as archive:
        archive.addfile(link)
    site.offer()
    with refused("download", "toy.tgz cannot be unpacked"):
        read("toy", IMAGE, LABEL)
    assert list(site.cache.iterdir()) == []


def test_a_folder_of_that_name_comes_first(site, tmp_path):
    site.offer(checksums={"absent.gz": "0" * 32})
    put_digits(tmp_path / "toy")
    assert rows("toy", FLAT, LABEL)["kind"] == [0]
    assert site.requests == []
