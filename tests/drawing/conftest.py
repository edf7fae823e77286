from pathlib import Path

import pytest

from netc.spec import compile_spec

SPECS = Path(__file__).resolve().parents[2] / "specs"


@pytest.fixture(scope="package")
def shipped():
    """Every shipped network, by its file's stem."""
    paths = sorted(SPECS.glob("*.yaml"))
    return {path.stem: compile_spec(path, (), lambda *_: None) for path in paths}
