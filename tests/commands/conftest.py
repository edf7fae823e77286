import pytest

from netc import kit
from netc.api import training
from netc.kit import command
from tests.training.projects import load_project


@pytest.fixture
def in_process(monkeypatch):
    """`netc.train` calls the folder's train.py in this process, which saves seconds each time."""

    def run_script(folder, arguments):
        options = vars(command._parser().parse_args(arguments)) | {"device": "cpu"}
        return kit.train(load_project(folder), **options)

    monkeypatch.setattr(training, "_run_script", run_script)
