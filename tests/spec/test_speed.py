"""Speed, in counts that are the same on every machine."""

import cProfile
import subprocess
import sys

import pytest

import netc
from tests.support import SPECS

from .helpers import VECTOR


def plain(count):
    return VECTOR + "layers:\n" + "- dense: {units: 4, act: relu}\n" * count


def repeated(count):
    return VECTOR + f"layers: [dense: {{units: 4, repeat: {count}}}]"


def varied(count):
    return VECTOR + f"layers: [dense: {{each: {{units: {[4] * count}}}}}]"


def blocks(count):
    defined = "".join(f"  b{n}: [dense: 4, add: {{from: [input, dense1]}}]\n" for n in range(count))
    return VECTOR + f"blocks:\n{defined}layers:\n" + "".join(f"- b{n}\n" for n in range(count))


def tied(count):
    return plain(1) + "".join(f"- dense: {{units: 4, tie: dense{n + 1}.T}}\n" for n in range(count))


def extended(count):
    changes = (f"- dense: {{name: dense{n + 1}, bias: false}}" for n in range(count))
    additions = (f"- expr: {{formula: x * 2, after: dense{n + 1}}}" for n in range(count))
    return "\n".join(["extends: base.yaml", "layers:", *changes, *additions])


def heads(count):
    inputs = "".join(f"  y{n}: {{type: class, classes: 2}}\n" for n in range(count))
    layers = "".join(f"- dense: {{from: v, units: 2, predicts: y{n}}}\n" for n in range(count))
    outputs = ", ".join(f"dense{n + 1}" for n in range(count))
    return (
        f"inputs:\n  v: {{type: tensor, shape: [4]}}\n{inputs}layers:\n{layers}outputs: [{outputs}]"
    )


SHAPES = [plain, repeated, varied, blocks, tied, extended, heads]


@pytest.mark.parametrize("spec", SHAPES)
def test_the_work_of_checking_is_linear_in_the_layers(write, spec):
    def calls(count):
        write(plain(count), "base.yaml")
        with cProfile.Profile() as profile:
            netc.check(write(spec(count)))
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)  # validators are built on first use
    few, more, most = map(calls, (20, 60, 100))
    assert most - more < 1.02 * (more - few)


def test_check_imports_no_numerical_library():
    script = (
        "import sys, netc.commands, netc.commands.check, netc\n"
        "for path in sys.argv[1:]: netc.check(path)\n"
        "print(*sorted({'numpy', 'onnx', 'onnxruntime', 'torch', 'PIL'} & sys.modules.keys()))"
    )
    specs = [SPECS / name for name in ("alexnet.yaml", "xor.yaml")]
    done = subprocess.run([sys.executable, "-c", script, *specs], capture_output=True, text=True)
    assert (done.returncode, done.stdout.strip()) == (0, "")
