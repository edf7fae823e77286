"""train.py in processes of its own, forked from one that has imported PyTorch."""

import multiprocessing
import os
import socket
import sys
import tempfile
import time
from pathlib import Path

import pytest

from netc import kit

from .projects import load_project

forking = pytest.mark.skipif(sys.platform != "linux", reason="forks, and names Linux's loopback")


def _begin(log, environment, function, arguments):
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, 1)
    os.dup2(output, 2)
    os.environ.update(environment, GLOO_SOCKET_IFNAME="lo", OMP_NUM_THREADS="1")
    function(*arguments)


class Worker:
    def __init__(self, home, function, *arguments, environment=None):
        context = multiprocessing.get_context("forkserver")
        slow = ["torch._dynamo", "torch.distributed.run", "tensorboard.summary", "filelock"]
        context.set_forkserver_preload([__name__, *slow])
        handle, self._log = tempfile.mkstemp(".log", dir=home)
        os.close(handle)
        job = (self._log, environment or {}, function, arguments)
        self.process = context.Process(target=_begin, args=job)
        self.process.start()

    @property
    def output(self):
        return Path(self._log).read_text()

    def wait(self):
        self.process.join(90)
        self.process.kill()
        return self.process.exitcode

    def succeed(self):
        assert self.wait() == 0, self.output
        return self

    def wait_for(self, condition):
        deadline = time.monotonic() + 90
        while not condition():
            assert self.process.is_alive() and time.monotonic() < deadline, self.output
            time.sleep(0.002)


def _script(folder, arguments, prepare):
    if prepare:
        prepare()
    sys.argv = [str(folder / "train.py"), "--device=cpu", *map(str, arguments)]
    kit.main(load_project(folder))


def start(folder, *arguments, prepare=None, environment=None):
    """`prepare` is called in the new process first."""
    return Worker(folder.parent, _script, folder, arguments, prepare, environment=environment)


def start_several(folders, *arguments, prepare=None):
    """A process for each folder, as the launcher would start them."""
    store = Path(tempfile.mkdtemp(dir=folders[0].parent), "store")
    places = [{"RANK": str(n), "WORLD_SIZE": str(len(folders))} for n in range(len(folders))]
    return [
        start(folder, *arguments, f"--store={store}", prepare=prepare, environment=place)
        for folder, place in zip(folders, places, strict=True)
    ]


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
