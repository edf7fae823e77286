import json
import os
from pathlib import Path

import pytest

import netc
from netc.api import watching

from .calling import call

BASE = "inputs: {x: {type: tensor, shape: [4]}}\nlayers: [dense: {units: %d, bias: false}]"
OUTER = "inputs: {x: {like: m.x}}\nmodules: {m: {spec: child.yaml}}\nlayers: [m]"


@pytest.fixture
def steps(monkeypatch):
    """One is run at each pause. When none is left, the watcher gets a Ctrl-C."""
    waiting = []

    def pause(seconds):
        if not waiting:
            raise KeyboardInterrupt
        waiting.pop(0)()

    monkeypatch.setattr(watching.time, "sleep", pause)
    return waiting


def rest():
    pass


def test_it_follows_modules_and_extends_through_any_way_of_saving(write, steps):
    base = write(BASE % 1, "base.yaml")
    write("extends: base.yaml", "child.yaml")
    passes = netc.watch(write(OUTER))

    def after(*edits):
        steps[:] = [*edits, rest]
        (result,) = next(passes)
        return result.diagnostics[0].code if isinstance(result, netc.Error) else result.parameters

    assert after() == 4
    assert after(lambda: os.replace(write(BASE % 2, "base.tmp"), base)) == 8
    assert after(lambda: base.rename("base.yaml~"), lambda: base.write_text(BASE % 3)) == 12
    assert after(lambda: base.write_text("layers: [")) == "yaml"
    assert after(lambda: write("extends: later.yaml", "child.yaml")) == "no-file"
    assert after(lambda: write(BASE % 5, "later.yaml")) == 20
    with pytest.raises(KeyboardInterrupt):  # nothing reads this file any more
        after(lambda: base.write_text(BASE % 6), rest, rest)


def test_the_command_goes_on_after_an_error_and_prints_a_line_of_json_each_time(write, steps):
    write(BASE % 0)
    steps += [lambda: Path("net.yaml").write_text(BASE % 10), rest]
    first, second = map(json.loads, call("check net.yaml --watch --json", 130).stdout.splitlines())
    assert (first["errors"][0]["code"], second["parameters"]) == ("bad-option", 40)
