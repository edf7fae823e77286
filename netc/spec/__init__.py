"""The front end: YAML with positions, then validated options, then the typed graph."""

from .compiler import compile_spec, without_collection
from .document import dump
from .fitting import Fit
from .overrides import Overrides

__all__ = ["Fit", "Overrides", "compile_spec", "dump", "without_collection"]
