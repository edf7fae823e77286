import pytest

from tests.commands.conftest import in_process

__all__ = ["in_process"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
