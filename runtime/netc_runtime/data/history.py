"""Reading a run's history, which has a row for each epoch. The trainer and reports share this."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def watched(row: Mapping[str, Any]) -> dict[str, float]:
    figures: dict[str, float] = row["val"] or row["train"]
    return figures


def score(figures: Mapping[str, float], highest: str | None, lowest: str | None) -> float:
    """Higher is better. With no figure named, it follows the loss."""
    value = figures[highest] if highest else -figures[lowest or "loss"]
    return -math.inf if math.isnan(value) else value


def stage_is_over(rows: Sequence[Mapping[str, Any]], epochs: int, best: Mapping[str, Any]) -> bool:
    """`rows` are the stage's own, and `best` has the keys of the spec's `train.best`."""
    if rows and best.get("patience"):
        scores = [score(watched(row), best.get("max"), best.get("min")) for row in rows]
        if len(scores) - 1 - scores.index(max(scores)) >= best["patience"]:
            return True
    return len(rows) >= epochs
