import argparse

import pytest

from netc import kit
from netc.api import training
from tests.training.projects import load_project


@pytest.fixture
def in_process(monkeypatch):
    """`netc.train` calls the folder's train.py in this process, which saves seconds each time."""

    def run_script(folder, arguments):
        parser = argparse.ArgumentParser()
        parser.add_argument("--data", dest="location")
        parser.add_argument("--epochs", type=int)
        parser.add_argument("--resume", action="store_true")
        parser.add_argument("--device")
        options = vars(parser.parse_args(arguments)) | {"device": "cpu"}
        return kit.train(load_project(folder), **options)

    monkeypatch.setattr(training, "_run_script", run_script)
