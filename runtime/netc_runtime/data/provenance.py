"""What a weights file says about itself, and the versioned JSON that stored files share."""

import ast
import dataclasses
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from .dates import Date
from .errors import Error
from .fields import Class, Field, Noise, Tensor
from .holdouts import Holdout
from .labels import Labels
from .pictures import Image, Mask
from .sequences import Frames, Text

FORMAT = 3  # each format only adds keys to the one before, and each key has a default
KEY = "netc"  # in the metadata of safetensors and ONNX files

_KINDS: dict[str, type[Field]] = {
    f.kind: f for f in (Image, Mask, Class, Labels, Tensor, Date, Frames, Text, Noise)
}
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef)


def field_from_json(record: dict[str, Any]) -> Field:
    options: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in record.items()}
    return _KINDS[options.pop("kind")](**options)


def dump_record(record: dict[str, Any]) -> str:
    def plain(value: Any) -> Any:
        return value.to_json() if isinstance(value, Field) else dataclasses.asdict(value)

    return json.dumps({"format": FORMAT, **record}, default=plain)


def parse_versioned(text: str | bytes, newest: int, path: Path | str) -> dict[str, Any]:
    """A JSON object without its `format`, which is 1 if it has none. Damage is a ValueError."""
    try:
        record = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(record, dict) or not isinstance(version := record.pop("format", 1), int):
        raise ValueError("not a record with a format")
    if version > newest:
        message = f"{path} is in format {version}, and this netc reads up to {newest}"
        raise Error("newer-format", message, "upgrade netc")
    return record


def load_record[Record](text: str, path: Path, build: Callable[..., Record]) -> Record:
    """`build` takes the record's keys as arguments."""
    try:
        record = parse_versioned(text, FORMAT, path)
        record["fields"] = tuple(map(field_from_json, record["fields"]))
        record["holdout"] = record["holdout"] and Holdout(**record["holdout"])
        return build(**record)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Error("bad-model", f"{path} has damaged netc metadata: {error!r}") from None


@dataclass(frozen=True)
class Provenance:
    function: str  # a hash of what the network computes
    fields: tuple[Field, ...]  # with their labels, vocabularies and scales
    trained: bool = False
    run: int | None = None  # the training run of the folder that gave these weights
    edited_model: str | None = None  # `code_hash` of model.py, if it had been edited by then
    holdout: Holdout | None = None
    # Of starting weights: the `embed` layers that a file of word vectors must not overwrite.
    learned_embeddings: list[str] = dataclasses.field(default_factory=list)

    def metadata(self) -> dict[str, str]:
        return {KEY: dump_record(vars(self))}


def read_metadata(path: Path) -> dict[str, str]:
    try:
        with safe_open(path, "numpy") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise Error("bad-weights", f"{path} is not a whole safetensors file: {error}") from None


def read_provenance(path: Path) -> Provenance | None:
    """None for weights that netc did not write."""
    text = read_metadata(path).get(KEY)
    return None if text is None else load_record(text, path, Provenance)


def code_hash(source: str | bytes) -> str:
    """A hash of Python source that comments, docstrings and layout do not change."""
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return "unreadable"
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node):
            del node.body[0]
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:16]
