"""Whatever a spec holds, the result is a diagnostic, or code that Python can parse."""

import ast
import resource
import shutil
import time
import traceback
from collections import Counter
from pathlib import Path

import pytest

import netc
from netc.backends.pytorch import write_model, write_train
from netc.passes import function_hash, inline
from netc.spec import compile_spec, dump
from tests.fuzz import Hang, seeds, within
from tests.support import SPECS

from . import fuzzing
from .helpers import hash_of

FOLDER = Path(__file__).parent / "fuzz"
CASES, MOST_CPU_SECONDS, MOST_NEW_KILOBYTES = 120, 10, 500_000


def peak_kilobytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def outcome(path, overrides):
    try:
        network = compile_spec(path, overrides)
    except netc.Error as failure:
        assert str(failure).encode(errors="backslashreplace").startswith(b"error[")
        return "refused"
    for source in (write_model(network), network.stages and write_train(network, path.parent)):
        tree = ast.parse(source or "")
        compile(tree, "emitted.py", "exec")
        assert fuzzing.MARK not in {getattr(node, "id", None) for node in ast.walk(tree)}
    resolved = path.with_name("resolved.yaml")
    resolved.write_text(dump(network.resolved), encoding="utf-8")
    assert hash_of(resolved) == function_hash(inline(network.graph))
    netc.check(resolved, overrides=["data=null"])
    return "accepted"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.yaml")), ids=lambda path: path.stem)
def test_the_specs_are_valid_before_the_damage(path):
    assert compile_spec(path).remarks == ()


@pytest.mark.parametrize("fuzzer", [fuzzing.damaged, fuzzing.with_an_expression])
def test_any_spec_gives_a_diagnostic_or_valid_code(tmp_path, fuzzer):
    shutil.copytree(SPECS, tmp_path, dirs_exist_ok=True)
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    specs = sorted(tmp_path.rglob("*.yaml")) + 5 * sorted(FOLDER.glob("*.yaml"))
    outcomes, faults, start = Counter(), {}, time.process_time()
    for seed in seeds(CASES):
        text, overrides = fuzzer(seed, specs)
        (path := tmp_path / "net.yaml").write_bytes(text)
        try:
            before = peak_kilobytes()
            with within(MOST_CPU_SECONDS):
                outcomes[outcome(path, overrides)] += 1
            assert peak_kilobytes() - before < MOST_NEW_KILOBYTES
        except (Exception, Hang) as failure:
            frame = traceback.extract_tb(failure.__traceback__)[-1]
            if faults.setdefault((frame.filename, frame.lineno), seed) == seed:
                report = "".join(traceback.format_exception(failure, limit=-4))
                print(f"seed {seed}, with {overrides!a}\n{text!r}\n{report}", flush=True)
    print(dict(outcomes), f"in {time.process_time() - start:.0f} s of CPU")
    assert faults == {}
    assert outcomes.keys() == {"accepted", "refused"}
