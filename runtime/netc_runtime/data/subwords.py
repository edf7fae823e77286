"""Subword tokens, by SentencePiece. A character that has no token of its own goes as bytes."""

import base64
import io
import re
from collections.abc import Iterable
from typing import Any

from .errors import Error
from .text import END, PAD, SPECIAL_TOKENS, START, UNKNOWN

_SENTENCE = re.compile(r".{1,4000}")  # a line, or a part of a long one


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")  # JSON can hold half of a surrogate pair


def fit_segmenter(texts: Iterable[str], size: int, name: str) -> str:
    """A byte-pair model of `size` tokens at most, in base64."""
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    ids = {"pad": PAD, "unk": UNKNOWN, "bos": START, "eos": END}
    specials: dict[str, Any] = {f"{role}_id": id_ for role, id_ in ids.items()}
    specials |= {f"{role}_piece": SPECIAL_TOKENS[id_] for role, id_ in ids.items()}
    try:
        SentencePieceTrainer.train(
            sentence_iterator=(_utf8(line) for text in texts for line in _SENTENCE.findall(text)),
            model_writer=model,
            model_type="bpe",
            vocab_size=size,
            hard_vocab_limit=False,
            byte_fallback=True,
            normalization_rule_name="identity",
            remove_extra_whitespaces=False,
            max_sentence_length=1 << 30,
            unk_surface=SPECIAL_TOKENS[UNKNOWN],
            minloglevel=3,
            **specials,
        )
    except (RuntimeError, ValueError) as error:
        reason = str(error).rpartition("] ")[2].partition(" Increase")[0]
        message = f"cannot fit {size:,} subwords to the texts of `{name}`: {reason}"
        hint = "`vocab` needs room for 260 special and byte tokens, and for each common character"
        raise Error("bad-data", message, hint) from None
    return base64.b64encode(model.getvalue()).decode()


def load_segmenter(stored: str) -> Any:
    from sentencepiece import SentencePieceProcessor

    try:
        return SentencePieceProcessor(model_proto=base64.b64decode(stored))
    except (RuntimeError, ValueError):
        raise Error("bad-model", "the stored `segmenter` is not a SentencePiece model") from None


def segment(segmenter: Any, text: str) -> list[int]:
    return list(segmenter.encode(_utf8(text)))
