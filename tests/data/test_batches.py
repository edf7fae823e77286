"""An epoch is the same from any batch on, in any number of processes, and however it is held."""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from netc.kit import feeding as feeding_module
from netc.kit import loading
from netc.kit.augment import Crop, Mirror, PcaColour
from netc_runtime import data

from .feeds import feeding, photos
from .samples import LABEL

FIELDS = [data.Image("photo", (3, 4, 4), resize=6), LABEL]
DITHERED = [data.Image("photo", (3, 4, 4), resize=6, levels=2, dither=True), LABEL]
AUGMENT = (Crop(1), Mirror(), PcaColour())
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return photos(tmp_path_factory.mktemp("data"), 24, side=6)


@pytest.fixture(scope="module", params=[FIELDS, DITHERED])
def feed(folder, request):
    return feeding(folder, request.param, batch=5, augment=AUGMENT, val=0.3)


def same(found, expected):
    torch.testing.assert_close(list(found), list(expected), rtol=0, atol=0)


def joined(parts):
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}


def test_an_epoch_follows_from_its_seed_alone(feed):
    state, whole = torch.get_rng_state(), list(feed.training_batches(7))
    assert torch.equal(torch.get_rng_state(), state)
    assert [len(batch["kind"]) for batch in whole] == feed.sizes() == [5, 5, 5, 2]
    torch.rand(1)
    for first in range(5):
        same(feed.training_batches(7, first), whole[first:])
    assert not torch.equal(next(feed.training_batches(8))["photo"], whole[0]["photo"])


@pytest.mark.parametrize("count", [2, 3, 6])
def test_the_ranks_parts_make_up_each_batch(feed, count):
    parts = [list(feed.training_batches(7, 1, (rank, count))) for rank in range(count)]
    same(map(joined, zip(*parts, strict=True)), feed.training_batches(7, 1))
    for size, batch in zip(feed.sizes()[1:], zip(*parts, strict=True), strict=True):
        expected = list(map(len, np.array_split(range(size), count)))
        assert [len(part["photo"]) for part in batch] == expected


@pytest.mark.parametrize("count", [2, 3, 6])
def test_each_validation_example_goes_to_one_rank(feed, count):
    whole = list(feed.validation_batches())
    assert [len(batch["kind"]) for batch in whole] == feed.validation_sizes() == [5, 2]
    parts = [list(feed.validation_batches((rank, count))) for rank in range(count)]
    assert all(len(batch["kind"]) for own in parts for batch in own)
    same([joined([own[n] for own in parts if n < len(own)]) for n in range(2)], whole)


def test_an_empty_part_of_texts_has_no_rows(write):
    fields = [data.Text("text"), data.Class("label", target=True)]
    feed = feeding(write("text,label\na b,x\nb,y\n", "rows.csv"), fields)
    (batch,) = feed.training_batches(0, share=(2, 3))
    assert {name: len(tensor) for name, tensor in batch.items()} == dict.fromkeys(
        ["text", "text_lengths", "label"], 0
    )


@pytest.mark.parametrize("cache", [True, False])
def test_a_large_split_gives_what_a_small_one_gives(folder, monkeypatch, cache):
    small = feeding(folder, FIELDS, augment=AUGMENT)
    monkeypatch.setattr(loading, "SMALL", 0)
    monkeypatch.setattr(feeding_module, "SMALL", 0)
    large = feeding(folder, FIELDS, augment=AUGMENT, cache=cache)
    assert small.feed.loader("train", True).resident
    assert not large.feed.loader("train", True).resident
    same(large.training_batches(3), small.training_batches(3))


def test_the_fixed_batch_is_the_centre_of_images_that_training_crops(folder):
    cropping, plain = feeding(folder, FIELDS, augment=AUGMENT), feeding(folder, FIELDS)
    same([cropping.fixed_batch(30)], [plain.fixed_batch(30)])


def test_work_runs_only_so_far_ahead_and_its_errors_come_in_order():
    taken = []
    results = data.ahead(lambda n: 6 // (3 - n), (taken.append(n) or n for n in range(9)), 2, 2)
    assert (next(results), taken) == (2, [0, 1, 2])
    assert [next(results), next(results)] == [3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_a_step_waits_for_its_own_copy_and_runs_during_the_next(monkeypatch):
    """With stand-ins for CUDA's streams, and tensors that note what is done to them."""
    events = []

    def pinned(tensor):
        def to(device, non_blocking):
            events.append(f"copy {tensor.item()}" if non_blocking else "blocked")
            return SimpleNamespace(number=tensor.item(), record_stream=events.append)

        return SimpleNamespace(to=to)

    computing = SimpleNamespace(wait_stream=lambda _: events.append("wait"))
    monkeypatch.setattr(torch.Tensor, "pin_memory", pinned)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: SimpleNamespace(device=device))
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: computing)
    for batch in loading._overlapped(({"x": np.array(n)} for n in range(2)), "cuda"):
        events.append(f"step {batch['x'].number}")
    assert events == ["copy 0", "wait", computing, "copy 1", "step 0", "wait", computing, "step 1"]


@pytest.mark.gpu
@needs_gpu
@pytest.mark.parametrize("share", [0, 0.1], ids=["copied", "resident"])
def test_a_gpu_gets_the_same_batches_and_is_never_waited_for(folder, monkeypatch, share):
    monkeypatch.setattr(loading, "_GPU_SHARE", share)
    feed = feeding(folder, DITHERED, augment=AUGMENT, device="cuda")
    torch.cuda.set_sync_debug_mode("error")
    try:
        found = list(feed.training_batches(3))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(tensor.is_cuda for batch in found for tensor in batch.values())
    expected = list(feeding(folder, DITHERED, augment=AUGMENT).training_batches(3))
    torch.testing.assert_close(found, expected, check_device=False)
