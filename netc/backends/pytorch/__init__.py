"""Writes model.py, tower.py and train.py as text. It never imports torch."""

from .model_file import entry_method, write_model
from .tower_file import write_tower
from .train_file import write_train

__all__ = ["entry_method", "write_model", "write_tower", "write_train"]
