"""The data readers. In a build folder, a copy of that package stands in this file's place."""

from netc_runtime.data import *  # noqa: F403
from netc_runtime.data import __all__ as __all__
