"""A training run, from the starting weights to the kept ones."""

import math
import sys
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from . import data, hardware
from .divergence import diverged
from .feeding import Feed, StageFeed
from .fitted import store_scales, store_vectors, wanted_vectors
from .learner import Learner
from .progress import bar
from .project import Project, Stage
from .runs import Run, load_weights, restore_optimizers
from .samples import save_samples
from .start import find_start

# In a stage of many epochs, those within a second of each other share a checkpoint and a line.
_FEW_EPOCHS, _SAVE_SECONDS = 50, 1.0


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _watched(row: dict[str, Any]) -> dict[str, float]:
    figures: dict[str, float] = row["val"] or row["train"]
    return figures


def _describe(figures: dict[str, float]) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in figures.items())


def _comparable(first: Stage, second: Stage) -> bool:
    """Whether two stages watch one figure, measured in one way."""
    if first.best is None or second.best is None:
        return False
    watches = [replace(best, patience=None) for best in (first.best, second.best)]
    measures = [[step.measure for step in stage.steps] for stage in (first, second)]
    measured_alike = measures[0] == measures[1] and first.class_weights == second.class_weights
    return measured_alike and watches[0] == watches[1]


class Trainer:
    def __init__(
        self, project: Project, location: str | None, epochs: int | None, resume: bool, device: str
    ) -> None:
        if all(isinstance(field, data.Noise) for field in project.inputs):
            raise data.Error("training", "every input is noise, so there is no data to learn from")
        self.project, self.device = project, hardware.choose_device(device)
        start = find_start(project.folder, resume)
        self.state = start.state
        self.state.data = location or self.state.data
        self.state.epochs = epochs or self.state.epochs
        source = replace(project.source, location=self.state.data or project.source.location)
        self.feed = Feed(source, project.inputs, start.provenance, self.device, resume)
        self._describe_data()
        self.model = project.model()
        self._optimizer_tensors = load_weights(self.model, start.weights)
        store_scales(self.model, self.feed.fields)
        for vectors in wanted_vectors(project.vectors, start.provenance):
            _say(store_vectors(self.model, vectors, self.feed.fields))
        hardware.place(self.model, self.device)
        if start.run is None:  # bad data stops the run before it takes a number
            StageFeed(self.feed, project.stages[0], project.seed)
        self.run = start.run or Run.create(project.folder)
        self.provenance = data.Provenance(
            start.provenance.function,
            tuple(self.feed.fields),
            trained=True,
            run=self.run.number,
            edited_model=start.edited_model,
            holdout=self.feed.holdout,
        )
        self._saved_at = time.monotonic()

    def _describe_data(self) -> None:
        _say(f"data: {self.feed.describe()}")
        for field in self.feed.fields:
            if not isinstance(field, data.Class):
                continue
            found, count = len(field.labels or ()), field.count or 0
            if found < count:
                _say(
                    f"note: the data has {found:,} of the {count:,} classes of `{field.name}`; "
                    "`classes: auto` would leave the others out"
                )

    def train(self) -> dict[str, Any]:
        history = self.state.history
        first = history[-1]["stage"] - 1 if history else 0
        for index, stage in list(enumerate(self.project.stages))[first:]:
            if index > first and self.project.stages[index - 1].best:
                load_weights(self.model, self.run.best)
            self._stage(index, replace(stage, epochs=self.state.epochs or stage.epochs))
        if self.state.best is None:
            self.run.save_best(self.model, self.provenance)
        self.run.publish(self.project.folder)
        kept = history[-1 if self.state.best is None else self.state.best]
        label = f"stage {kept['stage']}, " * (len(self.project.stages) > 1)
        figures = _describe(_watched(kept))
        _say(f"kept {label}epoch {kept['epoch']} of run {self.run.number}: {figures}")
        return {"run": self.run.number, "kept": kept, "history": history}

    def _stage(self, index: int, stage: Stage) -> None:
        feed = StageFeed(self.feed, stage, self.project.seed)
        noises = [field for field in self.feed.fields if isinstance(field, data.Noise)]
        learner = Learner(self.model, stage, self.device, noises)
        kinds = " and ".join(type(optimizer).__name__ for optimizer in learner.optimizers)
        rows = [row for row in self.state.history if row["stage"] == index + 1]
        if rows:
            self._restore(learner.optimizers, kinds)
        self._optimizer_tensors, self.state.optimizer = {}, kinds
        label = f"stage {index + 1}, " * (len(self.project.stages) > 1)
        place = f"on {self.device.type} in {learner.precision}"
        _say(f"run {self.run.number}: {label}{stage.epochs} epochs {place}")
        while not self._finished(stage, rows):
            title = f"{label}epoch {len(rows) + 1}/{stage.epochs}"
            row = self._epoch(index, learner, feed, rows, title)
            rows.append(row)
            self.state.history.append(row)
            improved = self._keep_if_best(stage)
            due = stage.epochs <= _FEW_EPOCHS or time.monotonic() - self._saved_at > _SAVE_SECONDS
            finished = self._finished(stage, rows)
            if improved or due or finished:  # `last` must say which epoch `best` holds
                self.run.save_last(self.model, learner.optimizers, self.provenance, self.state)
            if due or finished:
                self._save_samples(feed, row)
                self._saved_at = time.monotonic()
                val = f"  |  val {_describe(row['val'])}" if row["val"] else ""
                _say(f"{title}  {_describe(row['train'])}{val}  ({row['seconds']:.1f} s)")

    def _save_samples(self, feed: StageFeed, row: dict[str, Any]) -> None:
        if self.project.samples:
            stage = f"stage{row['stage']}_" if len(self.project.stages) > 1 else ""
            path = self.run.folder / "samples" / f"{stage}epoch{row['epoch']:03}.png"
            save_samples(self.model, self.project.samples, feed, path)

    def _restore(self, optimizers: list[torch.optim.Optimizer], now: str) -> None:
        if (before := self.state.optimizer) != now:
            message = f"run {self.run.number} used {before}, and cannot go on with {now}"
            raise data.Error("changed-function", message, "train without --resume")
        restore_optimizers(self.model, optimizers, self._optimizer_tensors)

    def _finished(self, stage: Stage, rows: list[dict[str, Any]]) -> bool:
        if rows and stage.best and stage.best.patience:
            scores = [stage.best.score(_watched(row)) for row in rows]
            if len(scores) - 1 - scores.index(max(scores)) >= stage.best.patience:
                return True
        return len(rows) >= stage.epochs

    def _keep_if_best(self, stage: Stage) -> bool:
        """An earlier stage's best stands until it is beaten, if both watch the same figure."""
        history, stages = self.state.history, self.project.stages
        if stage.best is None:
            self.state.best = None
            return False
        if self.state.best is not None:
            old, score = history[self.state.best], stage.best.score
            rivals = _comparable(stages[old["stage"] - 1], stage)
            if rivals and score(_watched(history[-1])) <= score(_watched(old)):
                return False
        self.state.best = len(history) - 1
        self.run.save_best(self.model, self.provenance)
        return True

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

        with bar(title, updates) as advance:
            batches = feed.training_batches(torch.initial_seed())
            figures = learner.train_epoch(batches, updates, rate, advance, title)
            # The loss comes before each update, so it cannot show what the last one did.
            for name, tensor in self.model.state_dict().items():
                if not tensor.isfinite().all():
                    raise diverged(f"`{name}` is not finite after {title}")
            advance(0, "validating")
            val = learner.evaluate(feed.validation_batches())
        lr = learner.optimizers[0].defaults["lr"] * rate(updates - 1)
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
