"""The settings in which runs differ, under the keys that `--set` takes."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from netc.spec.merging import holds_layers

from .curves import merged
from .runs import Run

SEED = "train.seed"


def _by_name(layers: Sequence[Any]) -> dict[str, Any]:
    """So that one more layer does not make all those after it differ."""
    named, counts = {}, Counter[str]()
    for layer in layers:
        op, options = next(iter(layer.items())) if isinstance(layer, Mapping) else (layer, None)
        counts[op] += 1
        options = dict(options) if isinstance(options, Mapping) else {"": options}
        named[str(options.pop("name", f"{op}{counts[op]}"))] = {"op": op, **options}
    return named


def _leaves(value: Any, keys: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    in_short_form = len(keys) == 2 and keys[0] in ("blocks", "modules")
    if isinstance(value, tuple) and (holds_layers(keys) or in_short_form):
        value = _by_name(value)
    # These are one choice, whether they are written as a word or as a mapping.
    whole = keys[-1:] in (("init",), ("act",)) or (len(keys) == 2 and keys[0] == "params")
    if isinstance(value, Mapping) and not whole:
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, str(key)))
    elif value is not None:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        yield ".".join(filter(None, keys)), text


def settings(run: Run) -> dict[str, str]:
    if run.network is None:
        return {}
    given = {"--data": run.data, "--epochs": run.epochs}
    return {**dict(_leaves({**run.network.resolved, **given}, ())), SEED: str(run.network.seed)}


def differing(every: Sequence[Mapping[str, str]]) -> list[str]:
    known = [found for found in every if found]
    return [key for key in merged(known) if len({found.get(key) for found in known}) > 1]
