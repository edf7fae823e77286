"""Each errors/CODE.yaml beside the text that it gives. UPDATE_SNAPSHOTS=1 writes the texts anew."""

import ast
import os
from pathlib import Path

import pytest

import netc
from netc.codes import CODES
from netc.spec import compile_spec
from tests.support import ROOT

from .helpers import VECTOR, failure, failures

FOLDER = Path(__file__).parent / "errors"
CASES = sorted(FOLDER.glob("*.yaml"))
# The place of the code among the arguments of each function that takes one.
TAKES_A_CODE = {"error": 0, "note": 0, "Error": 0, "Diagnostic": 0, "Invalid": 0, "wrong": 2}


def codes_in(*folders):
    found = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Call):
                index = TAKES_A_CODE.get(getattr(node.func, "id", getattr(node.func, "attr", "")))
                given = [] if index is None else node.args[index : index + 1]
                given += [keyword.value for keyword in node.keywords if keyword.arg == "code"]
                found |= {code.value for code in given if isinstance(code, ast.Constant)}
    return found


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_snapshot(path, monkeypatch):
    monkeypatch.chdir(FOLDER)
    try:
        found = compile_spec(Path(path.name)).remarks
    except netc.Error as caught:
        found = caught.diagnostics
    text = "\n\n".join(map(str, found)) + "\n"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.with_suffix(".txt").write_text(text, encoding="utf-8")
    assert path.name.partition(".")[0] in [each.code for each in found]
    assert text == path.with_suffix(".txt").read_text(encoding="utf-8")


def test_every_code_of_the_front_end_has_a_snapshot():
    needs_a_package = {"plugin"}
    emitted = codes_in("netc/spec", "netc/ops", "netc/ir") - needs_a_package
    assert emitted == {path.name.partition(".")[0] for path in CASES}


def test_the_table_of_codes_lists_just_those_in_the_source():
    listed = [code for causes in CODES.values() for code in causes]
    assert sorted(listed) == sorted(codes_in("netc", "runtime"))


def test_an_error_as_json_has_its_place_and_its_block(write):
    write("blocks:\n  wide:\n    - dense: 0", "library.yaml")
    path = write(VECTOR + "imports: library.yaml\nlayers:\n  - wide")
    found = failure(path).to_json()
    assert (Path(found["file"]).name, found["line"], found["column"]) == ("library.yaml", 3, 14)
    assert found["context"] == f"in block `wide` used at {path}:4:5"


@pytest.mark.parametrize("form", ["dense: 0", "f(a, b)", "dense: {{units: 1, a{}: 1}}"])
def test_a_flood_of_errors_is_cut_short(write, form):
    layers = ", ".join(map(form.format, range(1000)))
    assert len(failures(write(f"{VECTOR}layers: [{layers}]"))) == 50
