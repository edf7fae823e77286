"""One exception type for callers, whichever part finds the fault."""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable

from netc.diagnostics import error

type Location = str | os.PathLike[str]


def reporting[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    @functools.wraps(function)
    def wrapper(*arguments: Parameters.args, **keywords: Parameters.kwargs) -> Result:
        try:
            return function(*arguments, **keywords)
        except OSError as failure:
            place = f"{failure.filename}: " if failure.filename else ""
            raise error("io", f"{place}{failure.strerror or failure}") from None
        except MemoryError as failure:
            raise error("too-large", f"there is not enough memory. {failure}".strip()) from None
        except Exception as failure:
            runtime = sys.modules.get("netc_runtime.data.errors")  # loaded, if it raised this
            if runtime and isinstance(failure, runtime.Error):
                raise error(failure.code, failure.message, hint=failure.hint) from None
            raise

    return wrapper


def require(package: str, purpose: str, extra: str) -> None:
    if importlib.util.find_spec(package) is None:
        hint = f"install netc with its `{extra}` extra, or run `pip install {package}`"
        raise error(
            "missing-package", f"{purpose} needs {package}, which is not installed", hint=hint
        )
