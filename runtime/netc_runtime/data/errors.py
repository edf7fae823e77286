"""The one exception for faults in a user's data, model or machine."""

import difflib
from collections.abc import Iterable


class Error(Exception):
    """A fault that the user can mend. `code` is stable; the words may change."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        hint = f"\n  = hint: {self.hint}" if self.hint else ""
        return f"error[{self.code}]: {self.message}{hint}"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names and count the rest."""
    quoted = [f"`{name}`" for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def choices(wrong: str, known: Iterable[str]) -> str:
    """A hint for a name that is not among `known`."""
    known = list(known)
    close = difflib.get_close_matches(wrong, known, n=1)
    return f"did you mean `{close[0]}`?" if close else f"there are {listing(known)}"
