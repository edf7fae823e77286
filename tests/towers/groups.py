"""Forked processes in one torch.distributed group, and a tower beside the whole network."""

import multiprocessing
import os
import socket
import sys
import tempfile
import traceback
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist

from netc import kit
from netc.backends.pytorch import write_model, write_tower
from netc.kit import exchange
from netc.kit.towers import Towers
from tests.support import random_weights


def forked(count, job):
    """What `job(rank, store)` returns in each of `count` processes. They can meet in `store`."""
    if torch.cuda.is_available():
        pytest.skip("with a GPU, autograd does not work after a fork")
    context = multiprocessing.get_context("fork")

    def run(rank, store, pipe):
        try:
            torch.set_num_threads(1)
            os.environ["GLOO_SOCKET_IFNAME"] = socket.if_nameindex()[0][1]  # loopback
            pipe.send((job(rank, store), None))
        except Exception:
            pipe.send((None, traceback.format_exc()))

    with tempfile.TemporaryDirectory() as folder:
        pipes, processes = [], []
        for rank in range(count):
            ours, theirs = context.Pipe(duplex=False)
            processes.append(context.Process(target=run, args=(rank, f"{folder}/store", theirs)))
            processes[-1].start()
            theirs.close()
            pipes.append(ours)
        outcomes = [pipe.recv() for pipe in pipes]
        for process in processes:
            process.join()
    for _, failure in outcomes:
        assert failure is None, failure
    return [result for result, _ in outcomes]


def in_group(count, job):
    """What `job()` returns in each process of a group."""

    def joined(rank, store):
        options = {"rank": rank, "world_size": count, "timeout": timedelta(seconds=60)}
        dist.init_process_group("gloo", f"file://{store}", **options)
        result = job()
        dist.barrier()
        return result

    return forked(count, joined)


def defined(source, name):
    namespace = {}
    with mock.patch.dict(sys.modules, {"kit": kit, "kit.exchange": exchange}):
        exec(compile(source, f"{name}.py", "exec"), namespace)
    return namespace[name]


def both(network):
    """In a group: the whole network, this process's tower with the same weights, and the layout."""
    model = defined(write_model(network), network.name)()
    model.load_state_dict({k: torch.from_numpy(v) for k, v in random_weights(network).items()})
    tower = kit.Tower(defined(write_tower(network), f"{network.name}Tower"), dist.get_world_size())
    layout = Towers(torch.device("cpu"), tower)
    return model, layout.place(model), layout


class Meter:
    """Counts the bytes that the layers of all towers hand to torch.distributed."""

    def __init__(self):
        self.sent, self._send = 0, dist.batch_isend_irecv

    def __call__(self, messages):
        self.sent += sum(m.tensor.nbytes for m in messages if m.op is dist.isend)
        return self._send(messages)

    def take(self):
        total, self.sent = torch.tensor(self.sent), 0
        dist.all_reduce(total)
        return int(total)
