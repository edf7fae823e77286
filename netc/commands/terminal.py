"""A label, a file's name or a model's text may hold codes that a terminal would obey."""

import io
from typing import TextIO

_CONTROLS = {*range(0x20), *range(0x7F, 0xA0)} - set(b"\t\n")
_SPELT_OUT = {code: f"\\x{code:02x}" for code in _CONTROLS}


class _Terminal(io.TextIOWrapper):
    def write(self, text: str) -> int:
        super().write(text.translate(_SPELT_OUT))
        return len(text)


def guarded(stream: TextIO) -> TextIO:
    """The same stream, which on a terminal spells those codes out. Files and pipes get them."""
    if not (isinstance(stream, io.TextIOWrapper) and stream.isatty()):
        return stream
    stream.flush()
    return _Terminal(stream.buffer, stream.encoding, stream.errors, line_buffering=True)
