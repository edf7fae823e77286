"""The user's words in a spec's text, where they must stay words."""

import keyword
import re
import sys
import textwrap
import unicodedata
from collections.abc import Sequence

import yaml

from netc.ir.python_names import MODULE_ATTRIBUTES

_NOT_TEXT = ("true", "false", "null", "yes", "no", "on", "off")  # to YAML 1.1 or 1.2


def scalar(text: str) -> str:
    if re.fullmatch(r"(\.\./)*[A-Za-z][\w./-]*", text, re.ASCII) and text.lower() not in _NOT_TEXT:
        return text
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=sys.maxsize).strip()


def sequence(texts: Sequence[str]) -> str:
    """A list, broken into lines between its items."""
    lines = [""]
    for item in map(scalar, texts):
        if lines[-1] and len(lines[-1] + item) > 80:
            lines.append("")
        lines[-1] += f"{item}, "
    return "[" + "\n      ".join(map(str.rstrip, lines)).removesuffix(",") + "]"


def value(found: str | bool | list[str]) -> str:
    if isinstance(found, bool):
        return str(found).lower()
    return scalar(found) if isinstance(found, str) else sequence(found)


def one_line(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text)


def comment(text: str) -> list[str]:
    return textwrap.wrap(one_line(text), 100, initial_indent="# ", subsequent_indent="#   ")


def identifier(text: str, otherwise: str, taken: set[str]) -> str:
    """A name for an input or a layer, as near to `text` as can be. It joins `taken`."""
    plain = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode().lower()
    stem = "_".join(re.findall("[a-z0-9]+", plain))[:40].rstrip("_")
    reserved = keyword.iskeyword(stem) or stem in (*MODULE_ATTRIBUTES, *_NOT_TEXT, "self")
    if reserved or not stem[:1].isalpha():
        stem = otherwise
    if stem.endswith(("_lengths", "_scale")):  # the compiler names things so after an input
        stem += "_1"
    name, count = stem, 1
    while name in taken:
        count += 1
        name = f"{stem}_{count}"
    taken.add(name)
    return name
