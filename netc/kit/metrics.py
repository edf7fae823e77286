"""A run's history as JSON Lines and as TensorBoard's events. Both follow from its checkpoint."""

import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import data

type Row = dict[str, Any]


def _scalars(row: Row) -> dict[str, float]:
    groups = {group: row.get(group, {}) for group in ("train", "val", "gradients")}
    named = {f"{group}/{name}": x for group, found in groups.items() for name, x in found.items()}
    return named | {f"run/{key}": row[key] for key in ("lr", "seconds", "stage")}


class Metrics:
    def __init__(self, folder: Path) -> None:
        self._folder, self._events = folder, folder / f"events.out.tfevents.{time.time_ns()}"
        self._written = 0  # rows in that file
        self._clock = 0.0  # when the last of them ended

    def write(self, history: Sequence[Row]) -> None:
        if len(history) > self._written:
            lines = "".join(f"{json.dumps(row)}\n" for row in history)
            data.write_text(self._folder / "metrics.jsonl", lines)
            self._add_events(history)

    def _add_events(self, history: Sequence[Row]) -> None:
        try:  # not at the top, as they would delay the first batch
            from tensorboard.compat.proto.event_pb2 import Event
            from tensorboard.summary.writer.record_writer import RecordWriter
        except ModuleNotFoundError as error:
            hint = "run `pip install -r requirements.txt`, then --resume"
            raise data.Error("missing-package", f"training needs {error.name}", hint) from None
        events = []
        if not self._written:  # a new file takes over, so no point is ever there twice
            for earlier in self._folder.glob("events.out.tfevents.*"):
                earlier.unlink()
            self._clock = time.time() - sum(row["seconds"] for row in history)
            events.append(Event(wall_time=self._clock, file_version="brain.Event:2"))
        for step, row in enumerate(history[self._written :], self._written + 1):
            self._clock += row["seconds"]
            values = [{"tag": tag, "simple_value": x} for tag, x in _scalars(row).items()]
            events.append(Event(wall_time=self._clock, step=step, summary={"value": values}))
        with self._events.open("ab") as file:
            writer = RecordWriter(file)
            for event in events:
                writer.write(event.SerializeToString())
        self._written = len(history)
