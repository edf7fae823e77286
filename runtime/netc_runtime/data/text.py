"""Tokens and vocabularies."""

import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

SPECIAL_TOKENS = ("<pad>", "<unk>", "<sos>", "<eos>")
PAD, UNKNOWN, START, END = range(4)

_STOPS = ".,!?;:。、\uff0c\uff01\uff1f\u060c\u061b\u061f\u0964"  # Latin, Chinese, Arabic and Hindi
NO_SPACE_BEFORE = re.compile(rf" (?=[{_STOPS}%)\]}}])|(?<=[(\[{{¿¡]) ")
INSIDE_A_WORD = re.compile(r"(?<=\w) (['\u2019-]) (?=\w)")


class _Spacing(dict[int, str]):
    """For `str.translate`: puts spaces around each punctuation mark and symbol."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        self[code] = f" {character} " if unicodedata.category(character)[0] in "PS" else character
        return self[code]


_SPACING = _Spacing()


def normalise(text: str, lower: bool) -> str:
    return unicodedata.normalize("NFC", text.lower() if lower else text)


def tokenise(text: str, tokens: str, lower: bool) -> Sequence[str]:
    """Split into characters, at spaces, or into words with each mark and symbol on its own."""
    text = normalise(text, lower)
    if tokens == "char":
        return text
    return (text if tokens == "space" else text.translate(_SPACING)).split()


def detokenise(pieces: Sequence[str], tokens: str) -> str:
    text = ("" if tokens == "char" else " ").join(pieces)
    return INSIDE_A_WORD.sub(r"\1", NO_SPACE_BEFORE.sub("", text)) if tokens == "word" else text


def fit_vocabulary(rows: Iterable[Sequence[str]], size: int | None, least: int) -> tuple[str, ...]:
    """The special tokens, then the commonest that occur `least` times: `size` in all at most."""
    counts = Counter(itertools.chain.from_iterable(rows))
    kept = (token for token, n in counts.items() if n >= least and token not in SPECIAL_TOKENS)
    return (*SPECIAL_TOKENS, *sorted(kept, key=lambda token: (-counts[token], token)))[:size]
