"""A training run, from the starting weights to the kept ones."""

import time
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from typing import Any

import torch

from . import checkpoints, data, hardware, interrupts, speedups
from .epochs import Epoch
from .feeding import Feed, StageFeed
from .fitted import store_scales, store_vectors, wanted_vectors
from .layout import Layout
from .learner import Learner
from .options import Options
from .processes import joined
from .progress import say
from .project import Project, Stage
from .runs import Run
from .samples import draw_samples
from .start import Start, find_start

# In a stage of many epochs, those within a second of each other share a checkpoint and a line.
_FEW_EPOCHS, _SAVE_SECONDS = 50, 1.0
# A GPU can train an epoch faster than a disk takes its checkpoint, so those are spaced by size.
_BYTES_A_SECOND = 100_000_000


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


def _describe_data(feed: Feed) -> None:
    say(f"data: {feed.describe()}")
    for field in feed.fields:
        if not isinstance(field, data.Class):
            continue
        found, count = len(field.labels or ()), field.count or 0
        if found < count:
            say(
                f"note: the data has {found:,} of the {count:,} classes of `{field.name}`; "
                "`classes: auto` would leave the others out"
            )


class Trainer:
    def __init__(self, project: Project, options: Options, layout: Layout) -> None:
        if all(isinstance(field, data.Noise) for field in project.inputs):
            raise data.Error("training", "every input is noise, so there is no data to learn from")
        if (batch := min(stage.batch for stage in project.stages)) < layout.share[1]:
            message = f"{layout.share[1]} processes cannot share a batch of {batch}"
            raise data.Error("training", message, "`train.batch` is the whole batch; raise it")
        self.project, self.options, self.layout = project, options, layout
        start = layout.lead(lambda: find_start(project.folder, options.resume))
        self.state = state = start.state
        state.data = options.location or state.data
        state.epochs = layout.lead(lambda: options.epochs or state.epochs)
        request = {
            "function": start.provenance.function,
            "data": state.data,
            "epochs": state.epochs,
        }
        self.run = start.run or layout.lead(lambda: Run.create(project.folder, request))
        if options.resume and not start.from_checkpoint:
            say(f"note: run {self.run.number} has no checkpoint, so it starts from the beginning")
        try:
            self._prepare(start)
        except Exception:  # bad data must not take a number, nor be what --resume finds
            if layout.leader and start.run is None:
                self.run.discard()
            raise
        self._signals: set[int] = set()
        self._saved_at = self._reported_at = time.monotonic()
        self._spacing = 0

    def _prepare(self, start: Start) -> None:
        project, layout, cache = self.project, self.layout, self.options.cache
        source = replace(project.source, location=self.state.data or project.source.location)
        resuming = start.from_checkpoint
        self.feed = Feed(source, project.inputs, start.provenance, layout.device, resuming, cache)
        model = project.model()
        self._optimizer_tensors = checkpoints.load_weights(model, start.weights, layout)
        store_scales(model, self.feed.fields)
        for vectors in wanted_vectors(project.vectors, start.provenance):
            say(store_vectors(model, vectors, self.feed.fields))
        self.model = layout.place(model)
        if "channels-last" in self.options.without:
            hardware.channels_first(self.model)
        stage = self.state.underway.stage if self.state.underway else 0
        StageFeed(self.feed, project.stages[stage], project.seed)
        _describe_data(self.feed)
        self.provenance = data.Provenance(
            start.provenance.function,
            tuple(self.feed.fields),
            trained=True,
            run=self.run.number,
            edited_model=start.edited_model,
            holdout=self.feed.holdout,
        )

    def train(self) -> dict[str, Any]:
        state, stages, history = self.state, self.project.stages, self.state.history
        first = history[-1]["stage"] - 1 if history else 0
        if state.underway:
            first = state.underway.stage
        self._complete_checkpoint()
        for index, stage in list(enumerate(stages))[first:]:
            if index > first and stages[index - 1].best:
                checkpoints.reload_weights(self.model, self.run.best, self.layout)
            self._stage(index, replace(stage, epochs=state.epochs or stage.epochs))
        if state.best is None:
            self._save_best(checkpoints.whole_weights(self.model, self.layout))
        self.layout.lead(lambda: self.run.publish(self.project.folder))
        kept = history[-1 if state.best is None else state.best]
        label = f"stage {kept['stage']}, " * (len(stages) > 1)
        figures = _describe(data.watched(kept))
        say(f"kept {label}epoch {kept['epoch']} of run {self.run.number}: {figures}")
        return {"run": self.run.number, "kept": kept, "history": history}

    def _save_best(self, weights: checkpoints.Tensors) -> None:
        self.layout.lead(lambda: self.run.save_best(weights, self.provenance))

    def _is_best(self) -> bool:
        """Whether the weights as they are now are those to keep."""
        return self.state.underway is None and self.state.best == len(self.state.history) - 1

    def _save(self, learner: Learner) -> None:
        """`last` comes first: the other files follow from it, and it does not follow from them."""
        weights = checkpoints.whole_weights(self.model, self.layout)
        tensors = weights | checkpoints.whole_optimizers(
            self.model, learner.optimizers, self.layout
        )
        self.layout.lead(lambda: self.run.save_last(tensors, self.provenance, self.state))
        if self._is_best():
            self._save_best(weights)
        self._saved_at = time.monotonic()
        self._spacing = sum(tensor.nbytes for tensor in tensors.values()) // _BYTES_A_SECOND

    def _complete_checkpoint(self) -> None:
        """A kill may have come just after `last` was written."""
        self.layout.lead(lambda: self.run.save_metrics(self.state))
        if self._is_best():
            self._save_best(checkpoints.whole_weights(self.model, self.layout))

    def _stage(self, index: int, stage: Stage) -> None:
        state, feed = self.state, StageFeed(self.feed, stage, self.project.seed)
        rows = [row for row in state.history if row["stage"] == index + 1]
        if state.underway:  # its epoch is finished, however few --epochs asks for
            stage = replace(stage, epochs=max(stage.epochs, len(rows) + 1))
        self._check_alike(feed)
        noises = [field for field in self.feed.fields if isinstance(field, data.Noise)]
        chosen = speedups.choose(feed, self.options, self.layout, self.project.multiply_adds)
        torch.backends.cudnn.benchmark = not feed.train.ragged  # it times kernels for each shape
        learner = Learner(self.model, stage, self.layout, chosen, noises)
        kinds = " and ".join(type(optimizer).__name__ for optimizer in learner.optimizers)
        if rows or state.underway:
            self._restore(learner.optimizers, kinds)
        self._optimizer_tensors, state.optimizer = {}, kinds
        label = f"stage {index + 1}, " * (len(self.project.stages) > 1)
        place = f"{self.layout.describe()} in {chosen.precision}"
        say(f"run {self.run.number}: {label}{stage.epochs} epochs {place}")
        say(chosen.describe())
        with interrupts.deferred() as self._signals:
            self._epochs(index, learner, feed, rows, label)

    def _epochs(
        self, index: int, learner: Learner, feed: StageFeed, rows: list[dict[str, Any]], label: str
    ) -> None:
        state, stage = self.state, learner.stage
        while state.underway or not self._finished(stage, rows):
            title = f"{label}epoch {len(rows) + 1}/{stage.epochs}"
            epoch = Epoch(learner, feed, index, [data.watched(row) for row in rows], title)
            row = epoch.run(self.project.seed, state.underway, lambda e: self._pause(learner, e))
            state.underway = None
            rows.append(row)
            state.history.append(row)
            self._choose_best(stage)
            stop, late = self._wishes(self._reported_at, _SAVE_SECONDS)
            _, spaced = self._wishes(self._saved_at, self._spacing)
            finished = self._finished(stage, rows)
            reported = late or stage.epochs <= _FEW_EPOCHS or finished
            if reported:
                self._save_samples(feed, row)
            if (reported and spaced) or finished or stop or self._is_best():
                self._save(learner)
            elif reported:
                self.layout.lead(lambda: self.run.save_metrics(state))
            if reported:
                self._reported_at = time.monotonic()
                val = f"  |  val {_describe(row['val'])}" if row["val"] else ""
                say(f"{title}  {_describe(row['train'])}{val}  ({row['seconds']:.1f} s)")
            if stop:
                raise KeyboardInterrupt

    def _wishes(self, since: float, seconds: float) -> tuple[bool, ...]:
        """Whether the run has been told to stop, and whether that time has passed."""
        return self.layout.agree(bool(self._signals), time.monotonic() - since >= seconds)

    def _pause(self, learner: Learner, epoch: Epoch) -> None:
        stop, late = self._wishes(self._saved_at, self.options.save_every)
        if stop or late:
            self.state.underway = epoch.underway()
            self._save(learner)
        if stop:
            raise KeyboardInterrupt

    def _check_alike(self, feed: StageFeed) -> None:
        """Each machine has its own copy of the folder and of the data."""
        stage = feed.stage
        own = {
            "model.py": data.code_hash((self.project.folder / "model.py").read_bytes()),
            "the number of rows": (len(feed.train), len(feed.val or ())),
            "the seed": self.project.seed,
            "the stage's epochs, batch or accumulate": (
                stage.epochs,
                stage.batch,
                stage.accumulate,
            ),
        }
        first, *others = self.layout.gather(own)
        for rank, other in enumerate(others, 1):
            for what in (what for what in own if other[what] != first[what]):
                message = (
                    f"processes 0 and {rank} differ in {what}: {first[what]} and {other[what]}"
                )
                raise data.Error("training", message, "give each machine the same folder and data")

    def _save_samples(self, feed: StageFeed, row: dict[str, Any]) -> None:
        if self.project.samples:
            stage = f"stage{row['stage']}_" if len(self.project.stages) > 1 else ""
            path = self.run.folder / "samples" / f"{stage}epoch{row['epoch']:03}.png"
            grid = draw_samples(self.model, self.project.samples, feed)
            self.layout.lead(lambda: data.write_png(grid, path))

    def _restore(self, optimizers: list[torch.optim.Optimizer], now: str) -> None:
        if (before := self.state.optimizer) != now:
            message = f"run {self.run.number} used {before}, and cannot go on with {now}"
            raise data.Error("changed-function", message, "train without --resume")
        checkpoints.restore_optimizers(self.model, optimizers, self._optimizer_tensors, self.layout)

    def _finished(self, stage: Stage, rows: list[dict[str, Any]]) -> bool:
        return data.stage_is_over(rows, stage.epochs, vars(stage.best) if stage.best else {})

    def _choose_best(self, stage: Stage) -> None:
        """An earlier stage's best stands until it is beaten, if both watch the same figure."""
        history, stages = self.state.history, self.project.stages
        if stage.best and self.state.best is not None:
            old, score = history[self.state.best], stage.best.score
            rivals = _comparable(stages[old["stage"] - 1], stage)
            if rivals and score(data.watched(history[-1])) <= score(data.watched(old)):
                return
        self.state.best = len(history) - 1 if stage.best else None


def holding(project: Project, options: Options) -> AbstractContextManager[None]:
    """The folder's lock, unless the command that started this one has it."""
    return nullcontext() if options.parent else data.locked(project.folder)


def run(project: Project, options: Options) -> dict[str, Any]:
    """Returns the run's number, its history, and the row of the epoch whose weights were kept."""
    with joined(project, options) as layout, ExitStack() as lock:
        layout.lead(lambda: lock.enter_context(holding(project, options)))
        return Trainer(project, options, layout).train()


def train(
    project: Project, location: str | None = None, epochs: int | None = None, **others: Any
) -> dict[str, Any]:
    """`run`, with the fields of `Options` as arguments."""
    return run(project, Options(location, epochs, **others))
