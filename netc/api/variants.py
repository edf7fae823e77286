"""A sweep's variants: their settings, their folders' names, and the record that each one keeps."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netc.diagnostics import error
from netc.spec import Overrides
from netc_runtime import data
from netc_runtime.data.provenance import parse_versioned

type Sweeps = Mapping[str, Sequence[Any]] | Sequence[str]
RECORD, _FORMAT = "variant.json", 1
_LONGEST_NAME, _MOST_VARIANTS = 80, 10_000
# A quote opens text only where a YAML value can start, so the one in `it's` does not.
_PIECE = re.compile(r"""(?:^|(?<=[\s,\[{(=]))(?:"(?:\\.|[^"\\])*"|'[^']*(?:''[^']*)*')|.""", re.S)


def split_values(text: str) -> list[str]:
    """At the commas that are outside brackets and quotes."""
    values, depth = [""], 0
    for piece in _PIECE.findall(text):
        depth += (piece in "[{(") - (piece in "]})")
        if depth < 0:
            break
        if piece == "," and not depth:
            values.append("")
        else:
            values[-1] += piece
    if depth:
        raise error("bad-option", f"the brackets in `{text}` do not match")
    return [value.strip() for value in values]


def _written(value: object) -> str:
    """As YAML, of which JSON is a part."""
    if isinstance(value, str) and re.fullmatch(r"(?!(?i:null|true|false)$)[A-Za-z]\w*", value):
        return value
    return json.dumps(value, default=lambda x: x.tolist() if hasattr(x, "tolist") else str(x))


def as_texts(overrides: Overrides) -> list[str]:
    if isinstance(overrides, Mapping):
        return [f"{key}={_written(value)}" for key, value in overrides.items()]
    return [overrides] if isinstance(overrides, str) else list(overrides)


def combinations(sweeps: Sweeps) -> list[dict[str, str]]:
    """Each variant's values as YAML, by key. The last key changes fastest."""
    if isinstance(sweeps, Mapping):
        if key := next((k for k, v in sweeps.items() if isinstance(v, str | int | float)), None):
            raise error("bad-option", f"the sweep of `{key}` needs a list of values")
        sweeps = [f"{key}={','.join(map(_written, values))}" for key, values in sweeps.items()]
    axes: dict[str, list[str]] = {}
    for text in as_texts(sweeps):
        key, _, written = text.partition("=")
        key, values = key.strip(), split_values(written)
        if not key or not all(values):
            message = f"`--sweep` takes KEY=A,B with no empty value, not `{text}`"
            raise error("bad-option", message, hint="to remove a value, write null")
        if key in axes:
            raise error("bad-option", f"`{key}` is swept twice", hint="list all its values once")
        if len(set(values)) < len(values):
            raise error("bad-option", f"`{text}` gives a value twice")
        axes[key] = values
    if not axes:
        raise error("bad-option", "a sweep needs at least one KEY=A,B")
    if (count := math.prod(map(len, axes.values()))) > _MOST_VARIANTS:
        raise error("too-large", f"this gives {count:,} variants, of at most {_MOST_VARIANTS:,}")
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def folder_name(settings: Mapping[str, str]) -> str:
    """It follows from the settings alone, so that a sweep can grow and be resumed."""
    text = ",".join(f"{key}={value}" for key, value in settings.items())
    name = re.sub(r"[^a-z0-9_.,=-]+", "_", text.lower())[:_LONGEST_NAME].strip(".")
    return name if name == text else f"{name}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def progress(folder: Path) -> list[int]:
    """The number of the folder's last run, and the size of its metrics."""
    runs = data.run_folders(folder)
    metrics = [path.stat().st_size for run in runs[-1:] for path in run.glob("metrics.jsonl")]
    return [*(int(run.name) for run in runs[-1:]), *metrics]


@dataclass(frozen=True)
class Record:
    request: str  # a hash of the spec, the data's location and the starting weights'
    epochs: int | None
    progress: list[int]  # the folder's, when this was written
    began_after: list[int] = field(default_factory=list)  # the last run of an earlier request
    ended: bool = False
    error: str | None = None
    code: str | None = None  # the error's

    def write(self, folder: Path) -> None:
        record = {"format": _FORMAT, **vars(self)}
        data.write_text(folder / RECORD, json.dumps(record, indent=1) + "\n")

    @classmethod
    def read(cls, folder: Path) -> "Record | None":
        try:
            return cls(**parse_versioned((folder / RECORD).read_bytes(), _FORMAT, folder / RECORD))
        except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
            return None

    def is_current(self, folder: Path) -> bool:
        """Whether nothing has trained in the folder since."""
        return self.progress == progress(folder)
