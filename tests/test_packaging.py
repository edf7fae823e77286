"""The wheel, unpacked away from the checkout."""

import subprocess
import sys
import tomllib
import zipfile

import pytest
from hatchling.builders.wheel import WheelBuilder

import netc
from tests.support import ROOT, SPECS


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


def test_installs_two_packages_and_the_specs(installed):
    assert {path.name for path in installed.iterdir() if path.suffix != ".dist-info"} == {
        "netc",
        "netc_runtime",
    }
    assert {path.name for path in (installed / "netc/specs").iterdir()} == {
        path.name for path in SPECS.iterdir()
    }


def test_copies_builds_and_runs_a_shipped_spec_without_torch(installed, tmp_path):
    script = f"""
import sys
sys.path.insert(0, {str(installed)!r})
sys.modules["torch"] = None
import netc, netc_runtime
assert netc.__file__.startswith(sys.path[0]) and netc_runtime.__file__.startswith(sys.path[0])
built = netc.build(netc.new("xor").spec)
print(len(netc.run(built.models[0], "xor.csv").rows))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.stdout == "4\n", result.stderr
    assert (tmp_path / "build/xor/kit/data/images.py").is_file()


def test_a_build_folder_asks_for_the_releases_that_netc_does(tmp_path):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = (netc.build(SPECS / "xor.yaml", tmp_path).folder / "requirements.txt").read_text()
    assert {*wanted.split()} < {
        *project["dependencies"],
        *project["optional-dependencies"]["train"],
    }
