"""The cache of decoded images. Its shards hold four images here, and no split counts as small."""

import errno
import multiprocessing
import os
import random
import resource
import shutil
import signal
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest

from netc.kit import caching, loading
from netc.kit import feeding as feeding_module
from netc_runtime import data

from .feeds import feeding, noisy, on_disk, photos, served
from .samples import IMAGE, LABEL, picture, refused

pytestmark = pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
FORK = multiprocessing.get_context("fork")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(caching, "_SHARD_BYTES", 4 * 48)
    monkeypatch.setattr(loading, "SMALL", 0)
    monkeypatch.setattr(feeding_module, "SMALL", 0)
    return tmp_path / "cache/netc/images"


@pytest.fixture
def folder(tmp_path):
    return photos(tmp_path / "data")


@pytest.fixture
def decoded(tmp_path, monkeypatch):
    """Gives the names of the files that any process has decoded since the last call."""
    log, decode = tmp_path / "decoded", data.Image.decode

    def logged(field, cell, base):
        with log.open("a") as file:
            file.write(f"{Path(cell).stem}\n")
        return decode(field, cell, base)

    def since():
        names = sorted(log.read_text().split())
        log.write_text("")
        return names

    log.touch()
    monkeypatch.setattr(data.Image, "decode", logged)
    return since


def size(cache):
    return sum(path.stat().st_size for path in cache.rglob("*") if path.is_file())


def copies(cache):
    return [path for path in cache.iterdir() if path.is_dir()]


def in_children(work, count=1):
    children = [FORK.Process(target=work) for _ in range(count)]
    for child in children:
        child.start()
    for child in children:
        child.join(60)
    return [child.exitcode for child in children]


def test_each_file_is_decoded_once_and_the_data_folder_is_left_alone(folder, cache, decoded):
    before = sorted(folder.rglob("*"))
    assert served(feeding(folder)) == served(feeding(folder)) == on_disk(folder)
    assert len(decoded()) == 12 and sorted(folder.rglob("*")) == before
    assert cache.stat().st_mode & 0o077 == 0


def test_only_new_and_changed_files_are_decoded(folder, decoded):
    feeding(folder), decoded()
    noisy(folder / "b/new.bmp", 100)
    assert (served(feeding(folder)), decoded()) == (on_disk(folder), ["new"])
    old = (folder / "b/new.bmp").stat()
    time.sleep(0.02)  # a tick of the file system's clock
    noisy(folder / "b/new.bmp", 101)
    os.utime(folder / "b/new.bmp", ns=(old.st_atime_ns, old.st_mtime_ns))  # as `cp -p` leaves it
    assert (served(feeding(folder)), decoded()) == (on_disk(folder), ["new"])


@pytest.mark.parametrize("seed", range(2))
def test_it_follows_any_edits_and_stays_small(folder, cache, seed):
    chance = random.Random(seed)
    for step in range(100, 125):
        first, second = chance.sample(sorted(folder.glob("*/*.bmp")), 2)
        match chance.randrange(4):
            case 0:
                first.unlink()
                noisy(first.with_stem(str(step)), step)
            case 1:
                noisy(first, step)
            case 2:
                spare = first.rename(folder / "spare")
                second.rename(first), spare.rename(second)
            case 3:
                for old, new in ("ac", "ba", "cb"):
                    (folder / old).rename(folder / new)
        assert served(feeding(folder)) == on_disk(folder)
    assert size(cache) < 2 * 12 * 48 + len(str(folder))


def test_many_small_additions_are_merged(folder, cache, monkeypatch):
    monkeypatch.setattr(caching, "_SHARD_BYTES", 1 << 20)
    monkeypatch.setattr(caching, "_MOST_SCRAPS", 2)
    for step in range(100, 108):
        noisy(folder / f"a/{step}.bmp", step)
        assert served(feeding(folder)) == on_disk(folder)
        assert len(list(cache.rglob("*.shard"))) <= 3


def test_other_settings_or_another_routine_decode_again(folder, tmp_path, decoded, monkeypatch):
    plain = served(feeding(folder))
    assert served(feeding(folder, [replace(IMAGE, resize=8), LABEL])) != plain
    assert len(decoded()) == 24
    home = Path(shutil.copytree(Path(data.__file__).parent, tmp_path / "kit"))
    monkeypatch.setattr(caching, "inspect", SimpleNamespace(getfile=lambda _: home / "pictures.py"))
    assert (served(feeding(folder)), decoded()) == (plain, [])  # another build folder
    with (home / "images.py").open("a") as file:
        file.write("_MOST_SPARE = 1\n")
    feeding(folder)
    assert len(decoded()) == 12


def test_images_masks_and_rows_that_share_a_file(tmp_path, write, decoded):
    for shade in (1, 2):
        picture(tmp_path / f"{shade}.png", shade, mode="L")
    (tmp_path / "bad.png").write_text("<html>")
    rows = write("photo,mask\n1.png,2.png\n1.png,bad.png\n2.png,1.png\n1.png,1.png\n", "rows.csv")
    (batch,) = feeding(rows, [IMAGE, data.Mask("mask", (4, 4), count=3)]).training_batches(0)
    pairs = zip(batch["photo"][:, 0, 0, 0].tolist(), batch["mask"][:, 0, 0].tolist(), strict=True)
    assert (sorted(pairs), decoded()) == ([(1, 1), (1, 2), (2, 1)], ["1", "2"])


def test_unreadable_files_are_remembered_until_they_change(folder, decoded, capsys):
    whole = on_disk(folder)
    (folder / "a/bad.bmp").write_text("<html>")
    for expected in (13, 0):
        assert (served(feeding(folder)), len(decoded())) == (whole, expected)
        assert "bad.bmp: not an image" in capsys.readouterr().err
    noisy(folder / "a/bad.bmp", 100)
    assert (served(feeding(folder)), capsys.readouterr().err) == (on_disk(folder), "")


def test_unreadable_files_are_not_counted_as_data(folder):
    (folder / "a/00.bmp").write_bytes(b"junk")
    assert feeding(folder).feed.describe() == "11 train"


def test_a_passing_fault_of_the_system_is_not_remembered(folder, monkeypatch):
    def flaky(path, *arguments, opened=PIL.Image.open, **options):
        if path.stem == "03":
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return opened(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(PIL.Image, "open", flaky)
        assert len(served(feeding(folder))) == 11
    assert served(feeding(folder)) == on_disk(folder)


def test_no_readable_image_is_an_error(tmp_path, write):
    write("<html>", "data/a/1.png"), write("<html>", "data/b/1.png")
    for _ in range(2):
        with refused("bad-image", "no image of", "1.png"):
            feeding(tmp_path / "data")


def test_a_killed_filling_keeps_its_whole_shards(folder, cache, decoded):
    def work():
        def sync(descriptor):
            if len(list(cache.rglob("*.shard"))) == 2:
                os.kill(os.getpid(), signal.SIGKILL)

        os.fsync = sync
        feeding(folder)

    assert in_children(work) == [-signal.SIGKILL] and list(cache.rglob("*.partial"))
    decoded()
    assert (served(feeding(folder)), len(decoded())) == (on_disk(folder), 4)
    assert not list(cache.rglob("*.partial"))


@pytest.mark.parametrize("length", [0, 7, 100])
def test_a_damaged_shard_is_made_again(folder, cache, decoded, length):
    feeding(folder), decoded()
    os.truncate(next(cache.rglob("*.shard")), length)
    assert (served(feeding(folder)), len(decoded())) == (on_disk(folder), 4)


def test_processes_that_start_together_decode_each_file_once(folder, decoded):
    def work():
        together.wait()
        assert served(feeding(folder)) == on_disk(folder)

    together = FORK.Barrier(3)
    assert in_children(work, 3) == [0, 0, 0]
    assert len(decoded()) == 12


def test_a_running_job_keeps_its_images_whatever_happens_to_the_files(folder, cache):
    running, before, shards = feeding(folder), on_disk(folder), set(cache.rglob("*.shard"))
    for index, path in enumerate(list(folder.glob("*/*.bmp"))):
        path.unlink()
        noisy(path.with_stem(f"new{index}"), 100 + index)
    assert served(feeding(folder)) == on_disk(folder)
    assert shards < set(cache.rglob("*.shard"))
    shutil.rmtree(cache), shutil.rmtree(folder)
    assert served(running) == before and len(running.fixed_batch(3)["photo"]) == 3


def test_a_shard_that_is_cut_during_a_run_is_an_error(folder, cache):
    running = feeding(folder)
    os.truncate(next(cache.rglob("*.shard")), 0)
    with refused("io", "cut short", "--resume"):
        served(running)


def test_stale_copies_go_unless_they_are_in_use(folder, tmp_path, cache):
    running = feeding(folder)
    (first,) = copies(cache)
    for resize in range(5, 10):
        feeding(folder, [replace(IMAGE, resize=resize), LABEL])
    assert len(copies(cache)) == 4 and first in copies(cache)
    del running
    other = photos(tmp_path / "other", 2)
    shutil.rmtree(folder)
    feeding(other)
    (idle,) = copies(cache)
    os.utime(idle / "source", (time.time() - 31 * 86_400,) * 2)
    feeding(photos(tmp_path / "third", 2))
    assert len(copies(cache)) == 1 and not idle.exists()
    assert len(list(cache.glob("*-*.lock"))) == 1


def disk_of(monkeypatch, cache, capacity):
    def usage(path):
        held = sum(shard.stat().st_size for shard in cache.rglob("*.shard"))
        return SimpleNamespace(free=capacity - held)

    monkeypatch.setattr(shutil, "disk_usage", usage)


def test_an_idle_copy_makes_room_and_one_in_use_does_not(tmp_path, cache, monkeypatch, capsys):
    disk_of(monkeypatch, cache, 1500)
    running, other = feeding(photos(tmp_path / "first")), photos(tmp_path / "other")
    shards = set(cache.rglob("*.shard"))
    assert served(feeding(other)) == on_disk(other) and set(cache.rglob("*.shard")) == shards
    said = capsys.readouterr().err
    assert "it needs" in said and "`train` streams from its files" in said
    del running
    assert served(feeding(other)) == on_disk(other) and not capsys.readouterr().err
    assert len(set(cache.rglob("*.shard")) - shards) == 3 and len(copies(cache)) == 1


def test_a_disk_that_fills_meanwhile_gets_its_room_back(folder, cache, monkeypatch, capsys):
    def sync(descriptor):
        if list(cache.rglob("*.shard")):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", sync)
    assert served(feeding(folder)) == on_disk(folder)
    assert "No space left" in capsys.readouterr().err and size(cache) == len(str(folder))


def test_a_write_that_the_system_refuses_kills_nothing(folder, cache):
    def work():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))
        assert served(feeding(folder)) == on_disk(folder)

    assert in_children(work) == [0] and not list(cache.rglob("*.shard*"))


@pytest.mark.parametrize("home", ["data/.cache", "data/a/00.bmp/cache", "file"])
def test_a_cache_that_cannot_be_there_streams(folder, tmp_path, monkeypatch, capsys, home):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / home))
    before = sorted(tmp_path.rglob("*"))
    assert served(feeding(folder)) == on_disk(folder) and sorted(tmp_path.rglob("*")) == before
    assert "XDG_CACHE_HOME" in capsys.readouterr().err


def test_without_the_cache_a_vanished_file_is_named(folder, cache, capsys):
    running = feeding(folder, cache=False)
    assert served(running) == on_disk(folder) and not cache.exists()
    assert "streams from its files" in capsys.readouterr().err
    (folder / "b/03.bmp").unlink()
    with refused("bad-image", "03.bmp", "when training began", "--resume"):
        served(running)


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux's /proc")
def test_an_epoch_leaves_no_page_of_the_cache_resident(tmp_path, monkeypatch):
    def mapped_from_files():
        return int(Path("/proc/self/statm").read_text().split()[2]) * resource.getpagesize()

    monkeypatch.setattr(caching, "_SHARD_BYTES", 1 << 30)
    field = data.Image("photo", (3, 512, 512), interpolation="nearest")
    feed = feeding(photos(tmp_path / "data", 40), [field, LABEL], batch=2)
    before = mapped_from_files()
    read = np.sum([batch["photo"].numel() for batch in feed.training_batches(0)])
    assert read > 30e6 and mapped_from_files() - before < read / 4
