"""A training run, from the starting weights to the kept ones."""

import json
import math
import sys
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from . import data, hardware
from .feeding import Feed, StageFeed
from .learner import Learner, Tally
from .progress import bar
from .project import Project, Stage
from .runs import Run, State, load_weights, restore_optimizer

_SAVE_SECONDS = 1.0  # epochs that are quicker than this share a checkpoint and a line


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _watched(row: dict[str, Any]) -> dict[str, float]:
    figures: dict[str, float] = row["val"] or row["train"]
    return figures


def _describe(figures: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in figures.items())


def _edited_model(project: Project) -> str | None:
    """The hash of model.py, if it is no longer what netc wrote."""
    written = json.loads((project.folder / "build.json").read_text(encoding="utf-8"))["model"]
    found = data.code_hash((project.folder / "model.py").read_bytes())
    return None if found == written else found


def _provenance(path: Path) -> data.Provenance:
    if not path.exists() or (found := data.read_provenance(path)) is None:
        hint = "run `netc build` again; its --weights option brings in other weights"
        raise data.Error("bad-weights", f"{path} is missing, or netc did not write it", hint)
    return found


def _store_scales(model: nn.Module, fields: list[data.Field]) -> None:
    buffers = dict(model.named_buffers())
    for field in fields:
        for key in ("mean", "std"):
            buffer, fitted = buffers.get(f"{field.name}_scale.{key}"), getattr(field, key, None)
            if buffer is not None and fitted is not None:
                buffer.copy_(torch.tensor(fitted).view_as(buffer))


class Trainer:
    def __init__(
        self, project: Project, location: str | None, epochs: int | None, resume: bool, device: str
    ) -> None:
        self.project, self.device = project, hardware.choose_device(device)
        paths = [project.folder / f"{name}.safetensors" for name in ("initial", "weights")]
        start = paths[0] if paths[0].exists() else paths[1]
        function, edited = _provenance(start).function, _edited_model(project)
        resumed = Run.latest(project.folder) if resume else None
        self.state = resumed.read_state() if resumed else State()
        self.state.data, self.state.epochs = (
            location or self.state.data,
            epochs or self.state.epochs,
        )
        start = resumed.last if resumed else start
        before = _provenance(start)
        if resumed and (before.function, before.edited_model) != (function, edited):
            message = f"run {resumed.number} trained another network than the one that is here now"
            raise data.Error(
                "changed-function", message, "train without --resume, to start a new run"
            )
        source = replace(project.source, location=self.state.data or project.source.location)
        self.feed = Feed(source, project.inputs, before, self.device, resume)
        self._describe_data()
        self.feeds = {
            0: StageFeed(self.feed, project.stages[0])
        }  # bad data stops us before a run exists
        self.model = project.model()
        self.saved = load_weights(self.model, start)
        _store_scales(self.model, self.feed.fields)
        hardware.place(self.model, self.device)
        self.run = resumed or Run.create(project.folder)
        fields = tuple(self.feed.fields)
        self.provenance = data.Provenance(
            function, fields, True, self.run.number, edited, self.feed.holdout
        )
        self._saved_at = time.monotonic()

    def _describe_data(self) -> None:
        _say(
            "data: "
            + ", ".join(f"{len(rows):,} {split}" for split, rows in self.feed.tables.items())
        )
        for field in self.feed.fields:
            if isinstance(field, data.Class) and len(field.labels or ()) < (field.count or 0):
                named = f"{len(field.labels or ()):,} of the {field.count or 0:,} classes of `{field.name}`"
                _say(f"note: the data has {named}; `classes: auto` would leave the others out")

    def train(self) -> dict[str, Any]:
        history = self.state.history
        first = history[-1]["stage"] - 1 if history else 0
        for index, stage in list(enumerate(self.project.stages))[first:]:
            if index > first and self.project.stages[index - 1].best:
                load_weights(self.model, self.run.best)
            self._stage(index, replace(stage, epochs=self.state.epochs or stage.epochs))
        if not self.project.stages[-1].best:
            self.state.best = len(history) - 1
            self.run.save_best(self.model, self.provenance)
        self.run.publish(self.project.folder)
        kept = history[self.state.best or 0]
        _say(f"kept epoch {kept['epoch']} of run {self.run.number}: {_describe(_watched(kept))}")
        return {"run": self.run.number, "kept": kept, "history": history}

    def _stage(self, index: int, stage: Stage) -> None:
        feed = self.feeds.pop(index, None) or StageFeed(self.feed, stage)
        self.feeds.clear()
        learner = Learner(self.model, stage, self.device)
        rows = [row for row in self.state.history if row["stage"] == index + 1]
        optimizer = type(learner.optimizer).__name__
        if rows:
            if optimizer != self.state.optimizer:
                message = f"run {self.run.number} used {self.state.optimizer}, and cannot go on with {optimizer}"
                raise data.Error("changed-function", message, "train without --resume")
            restore_optimizer(self.model, learner.optimizer, self.saved)
        self.saved, self.state.optimizer = {}, optimizer
        label = f"stage {index + 1}, " * (len(self.project.stages) > 1)
        _say(
            f"run {self.run.number}: {label}{stage.epochs} epochs on {self.device.type} in {learner.precision}"
        )
        while not self._finished(stage, rows):
            title = f"{label}epoch {len(rows) + 1}/{stage.epochs}"
            rows.append(self._epoch(index, learner, feed, rows, title))
            self.state.history.append(rows[-1])
            improved = self._improved(stage)
            if improved:
                self.state.best = len(self.state.history) - 1
                self.run.save_best(self.model, self.provenance)
            due = time.monotonic() - self._saved_at > _SAVE_SECONDS or stage.epochs <= 50
            if improved or due or self._finished(stage, rows):
                self.run.save_last(self.model, learner.optimizer, self.provenance, self.state)
                self._saved_at = time.monotonic()
                val = f"  |  val {_describe(rows[-1]['val'])}" if rows[-1]["val"] else ""
                _say(f"{title}  {_describe(rows[-1]['train'])}{val}  ({rows[-1]['seconds']:.1f} s)")

    def _finished(self, stage: Stage, rows: list[dict[str, Any]]) -> bool:
        if rows and stage.best and stage.best.patience:
            scores = [stage.best.score(_watched(row)) for row in rows]
            if len(scores) - 1 - scores.index(max(scores)) >= stage.best.patience:
                return True
        return len(rows) >= stage.epochs

    def _improved(self, stage: Stage) -> bool:
        """An earlier stage's best stands until it is beaten, if both watch the same metric."""
        if stage.best is None:
            self.state.best = None
            return False
        if self.state.best is None:
            return True
        old, new = self.state.history[self.state.best], self.state.history[-1]
        before = self.project.stages[old["stage"] - 1]
        same = before.best and (before.best.max, before.best.min) == (
            stage.best.max,
            stage.best.min,
        )
        if not same or before.measure is not stage.measure:
            return True
        return stage.best.score(_watched(new)) > stage.best.score(_watched(old))

    def _epoch(
        self, index: int, learner: Learner, feed: StageFeed, rows: list[dict[str, Any]], title: str
    ) -> dict[str, Any]:
        began, stage, epoch, sizes = time.monotonic(), learner.stage, len(rows), feed.sizes()
        # Order, augmentation and dropout follow from this alone, so a resumed run is the same run.
        seeds = np.random.SeedSequence([self.project.seed, index, epoch])
        torch.manual_seed(int(seeds.generate_state(1)[0]))
        updates, watched = math.ceil(len(sizes) / stage.accumulate), [_watched(row) for row in rows]

        def rate(update: int) -> float:
            return stage.schedule.scale(epoch * updates + update, updates, stage.epochs, watched)

        def after_update(update: int, tally: Tally) -> None:
            if self.device.type != "cpu" and update % 16 and update + 1 < updates:
                return advance(1)  # reading the loss would make the CPU wait for the GPU
            if not math.isfinite(loss := tally.sums["loss"].item() / tally.count):
                hint = "lower `train.optimizer.lr`, set `train.clip`, or scale the inputs"
                message = f"the loss is {loss} by update {update + 1} of {title}; earlier checkpoints are kept"
                raise data.Error("training", message, hint)
            return advance(1, f"loss {loss:.4g}")

        with bar(title, updates) as advance:
            figures = learner.train_epoch(feed.training_batches(), sizes, rate, after_update)
            advance(0, "validating")
            val = learner.evaluate(feed.validation_batches())
        lr = learner.optimizer.defaults["lr"] * rate(updates - 1)
        seconds = round(time.monotonic() - began, 3)
        return {
            "stage": index + 1,
            "epoch": epoch + 1,
            "lr": lr,
            "seconds": seconds,
            "train": figures,
            "val": val,
        }


def train(
    project: Project,
    location: str | None = None,
    epochs: int | None = None,
    resume: bool = False,
    device: str = "auto",
) -> dict[str, Any]:
    """Returns the run's number, its history, and the row of the epoch whose weights were kept."""
    return Trainer(project, location, epochs, resume, device).train()
