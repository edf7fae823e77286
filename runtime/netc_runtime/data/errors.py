"""The one exception for faults in a user's data, model or machine."""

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


def quoted(cell: object, most: int = 200) -> str:
    text = str(cell)
    return f"`{text[:most]}...`" if len(text) > most else f"`{text}`"


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names and count the rest."""
    names = list(names)
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest


def choices(wrong: str, known: Iterable[str]) -> str:
    """A hint for a name that is not among `known`."""
    import difflib  # only a failing command needs it

    known = list(known)
    close = difflib.get_close_matches(wrong[:200], known[:10_000], n=1)  # it is slow on more
    return f"did you mean `{close[0]}`?" if close else f"there are {listing(known)}"
