import textwrap

import pytest

import netc_runtime.privacy  # noqa: F401  (some tests import ONNX Runtime themselves)


@pytest.fixture(autouse=True, scope="session")
def cache_home(tmp_path_factory):
    """Tests leave nothing in the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def unflushed():
    """Waiting for the disk at each of thousands of checkpoints would only slow the tests."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("os.fsync", lambda descriptor: None)
        yield


@pytest.fixture
def write(tmp_path):
    """Writes dedented text to a file under tmp_path, and returns its path."""

    def write(text, name="net.yaml"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write
