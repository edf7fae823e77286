"""Forked processes in one torch.distributed group, and a tower beside the whole network."""

import multiprocessing
import sys
import tempfile
import traceback
from datetime import timedelta
from unittest import mock

import torch
import torch.distributed as dist

from netc import kit
from netc.backends.pytorch import write_model, write_tower
from netc.kit import exchange
from netc.kit.towers import Towers
from tests.support import random_weights


def in_group(count, job):
    """What `job()` returns in each of `count` processes."""
    context = multiprocessing.get_context("fork")

    def run(rank, store, pipe):
        try:
            torch.set_num_threads(1)
            options = {"rank": rank, "world_size": count, "timeout": timedelta(seconds=60)}
            dist.init_process_group("gloo", init_method=f"file://{store}", **options)
            pipe.send((job(), None))
            dist.barrier()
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
