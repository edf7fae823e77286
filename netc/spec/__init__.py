"""The front end: YAML with positions, then validated options, then the typed graph."""

from .compiler import Fit, compile_spec
from .document import dump
from .loading import Overrides

__all__ = ["Fit", "Overrides", "compile_spec", "dump"]
