"""Tokens and vocabularies."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

SPECIAL_TOKENS = ("<pad>", "<unk>", "<sos>", "<eos>")
PAD, UNKNOWN = 0, 1


def tokenise(text: str, tokens: str, lower: bool) -> list[str]:
    """Split into characters, or into words with each punctuation mark and symbol on its own."""
    text = unicodedata.normalize("NFC", text.lower() if lower else text)
    if tokens == "char":
        return list(text)
    return "".join(f" {c} " if unicodedata.category(c)[0] in "PS" else c for c in text).split()


def fit_vocabulary(rows: Iterable[list[str]], size: int) -> tuple[str, ...]:
    """The special tokens, then the commonest ones, `size` in all at most."""
    counts = Counter(token for row in rows for token in row)
    common = sorted(counts, key=lambda token: (-counts[token], token))
    return (*SPECIAL_TOKENS, *common)[:size]
