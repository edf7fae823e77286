"""The emitted project against a loop in plain PyTorch, from the same starting weights."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from torch.optim import lr_scheduler

from netc.kit import schedules

from .projects import CLASSES, HIDDEN, OUT, POINTS, Project, points

SGD = partial(torch.optim.SGD, lr=0.1)


def forward(weights):
    hidden = torch.tanh(F.linear(POINTS, weights["hidden.weight"], weights["hidden.bias"]))
    return hidden, F.linear(hidden, weights["out.weight"], weights["out.bias"])


def plain_loss(hidden, out):
    return F.cross_entropy(out, CLASSES)


def reference(initial, optimizer=SGD, loss=plain_loss, epochs=3, clip=None, schedule=None):
    weights = {name: value.clone().requires_grad_() for name, value in initial.items()}
    optimizer = optimizer(list(weights.values()))
    schedule = schedule and schedule(optimizer)
    for _ in range(epochs):
        optimizer.zero_grad()
        loss(*forward(weights)).backward()
        if clip:
            assert torch.nn.utils.clip_grad_norm_(weights.values(), clip) > clip
        optimizer.step()
        if schedule:
            schedule.step()
    return {name: value.detach() for name, value in weights.items()}


def assert_trains_as(project, **options):
    expected = reference(project.initial, **options)
    torch.testing.assert_close(project.train().weights(), expected, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SGD", {"lr": 0.1, "momentum": 0.9, "nesterov": True, "weight_decay": 0.01}),
        ("Adam", {"lr": 0.01, "betas": [0.8, 0.9], "weight_decay": 0.1}),
        ("AdamW", {"lr": 0.1}),
        ("RMSprop", {"alpha": 0.9, "momentum": 0.5}),
        ("Adadelta", {"rho": 0.8}),
    ],
)
def test_optimisers(tmp_path, name, options):
    project = Project(tmp_path, points(optimizer={"type": name.lower(), **options}))
    assert_trains_as(project, optimizer=partial(getattr(torch.optim, name), **options))


@pytest.mark.parametrize(
    ("written", "schedule"),
    [
        ({"type": "step", "every": 2}, partial(lr_scheduler.StepLR, step_size=2)),
        (
            {"type": "step", "at": [1, 4], "factor": 0.5},
            partial(lr_scheduler.MultiStepLR, milestones=[1, 4], gamma=0.5),
        ),
        (
            {"type": "cosine", "floor": 0.1},
            partial(lr_scheduler.CosineAnnealingLR, T_max=6, eta_min=0.01),
        ),
        (
            {"type": "constant", "warmup": 4},
            partial(lr_scheduler.LinearLR, start_factor=0.25, total_iters=3),
        ),
    ],
)
def test_schedules(tmp_path, written, schedule):
    project = Project(tmp_path, points(schedule=written, epochs=6))
    assert_trains_as(project, epochs=6, schedule=schedule)


def rates(schedule, count):
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    schedule = schedule(optimizer)
    for _ in range(count):
        yield optimizer.param_groups[0]["lr"]
        optimizer.step()
        schedule.step()


def test_one_cycle_is_within_an_update_of_pytorchs():
    theirs = partial(lr_scheduler.OneCycleLR, max_lr=1, total_steps=1000, cycle_momentum=False)
    ours = [schedules.OneCycle().scale(update, 100, 10, []) for update in range(1000)]
    assert ours == pytest.approx(list(rates(theirs, 1000)), abs=5e-3)
    assert (ours[0], max(ours)) == pytest.approx((0.04, 1))


def test_cosine_starts_to_fall_after_its_warm_up():
    def theirs(optimizer):
        rise = lr_scheduler.LinearLR(optimizer, 1 / 10, total_iters=9)
        fall = lr_scheduler.CosineAnnealingLR(optimizer, 30)
        return lr_scheduler.SequentialLR(optimizer, [rise, fall], [10])

    ours = [schedules.Cosine(warmup=2).scale(update, 5, 8, []) for update in range(40)]
    assert ours == pytest.approx(list(rates(theirs, 40)))


def test_plateau_drops_when_pytorchs_does(tmp_path):
    schedule = {"type": "plateau", "max": "top1", "patience": 1, "factor": 0.5}
    history = Project(tmp_path, points(schedule=schedule, epochs=12)).train().history
    optimizer = SGD([torch.zeros(1)])
    theirs = lr_scheduler.ReduceLROnPlateau(optimizer, "max", factor=0.5, patience=1)
    for row in history:
        assert row["lr"] == pytest.approx(optimizer.param_groups[0]["lr"])
        theirs.step(row["train"]["top1"])
    assert history[-1]["lr"] < 0.05


def test_a_schedule_counts_updates_and_not_batches(tmp_path):
    document = points(schedule={"type": "constant", "warmup": 2}, batch=3, accumulate=2)
    history = Project(tmp_path, document).train().history
    assert [row["lr"] for row in history] == pytest.approx([0.05, 0.1, 0.1])


def test_clipping(tmp_path):
    assert_trains_as(Project(tmp_path, points(clip=0.05)), clip=0.05)


def test_accumulating_unequal_batches_equals_the_larger_batch(tmp_path):
    assert_trains_as(Project(tmp_path, points(batch=5, accumulate=3, clip=0.05)), clip=0.05)


def test_label_smoothing(tmp_path):
    project = Project(tmp_path, points(label_smoothing=0.2))
    assert_trains_as(
        project, loss=lambda _, out: F.cross_entropy(out, CLASSES, label_smoothing=0.2)
    )


@pytest.mark.parametrize(
    ("written", "weights"),
    [([1, 2, 5], [1.0, 2, 5]), ({"c": 4}, [1.0, 1, 4]), ("balanced", [12 / 18, 12 / 12, 12 / 6])],
)
def test_class_weights(tmp_path, written, weights):
    def loss(hidden, out):
        return (F.cross_entropy(out, CLASSES, reduction="none") * scale).mean()

    scale = torch.tensor(weights)[CLASSES]
    assert_trains_as(Project(tmp_path, points(class_weights=written)), loss=loss)


def test_named_terms_are_summed_and_reported(tmp_path):
    terms = {"fit": "cross_entropy(out, label)", "quiet": "0.5 * mean(hidden ** 2)"}
    project = Project(tmp_path, points(loss=terms))
    assert_trains_as(project, loss=lambda h, out: plain_loss(h, out) + 0.5 * h.square().mean())
    first, (hidden, _) = project.history[0]["train"], forward(project.initial)
    assert first["quiet"] == pytest.approx(0.5 * hidden.square().mean().item())
    assert first["loss"] == pytest.approx(first["fit"] + first["quiet"])


def test_metrics_are_means_over_examples(tmp_path):
    metrics = ["top1", "top2", {"peak": "max(abs(out))", "raw": "cross_entropy(out, label)"}]
    still = {"type": "sgd", "lr": 0}
    project = Project(
        tmp_path, points(metrics=metrics, batch=5, optimizer=still, label_smoothing=0.3)
    )
    found, (_, out) = project.train(epochs=1).history[0]["train"], forward(project.initial)
    ranks = (out > out.gather(1, CLASSES[:, None])).sum(1)
    expected = {
        "loss": F.cross_entropy(out, CLASSES, label_smoothing=0.3),
        "top1": (ranks < 1).float().mean(),
        "top2": (ranks < 2).float().mean(),
        "peak": out.abs().amax(1).mean(),
        "raw": F.cross_entropy(out, CLASSES),
    }
    assert found == pytest.approx({key: value.item() for key, value in expected.items()}, rel=1e-5)


def test_every_layer_that_predicts_an_input_learns_by_default(tmp_path):
    side = {"dense": {"name": "side", "from": "hidden", "units": 3, "predicts": "label"}}
    project = Project(tmp_path, points([HIDDEN, OUT, side]) | {"outputs": ["out", "side"]}).train()
    assert {"out_loss", "side_loss"} < project.history[0]["train"].keys()
    assert not any(torch.equal(v, project.initial[k]) for k, v in project.weights().items())


def test_lr_scale(tmp_path):
    def optimizer(weights):
        names = dict(zip(project.initial, weights, strict=True))
        groups = [{"params": [w], "lr": 0.025 if "hidden" in n else 0.1} for n, w in names.items()]
        return SGD(groups)

    project = Project(tmp_path, points(lr_scale={"hidden": 0.25}))
    assert_trains_as(project, optimizer=optimizer)


def test_each_stage_starts_a_new_optimiser_where_the_last_one_ended(tmp_path):
    stages = [{"epochs": 2}, {"optimizer": {"lr": 0.01}}]
    document = points(stages=stages, optimizer={"type": "sgd", "lr": 0.1, "momentum": 0.9})
    project = Project(tmp_path, document).train()
    middle = reference(project.initial, partial(SGD, momentum=0.9), epochs=2)
    expected = reference(middle, partial(SGD, momentum=0.9, lr=0.01))
    torch.testing.assert_close(project.weights(), expected)


def test_bf16_trains_float32_weights_nearly_as_float32_does(tmp_path):
    project = Project(tmp_path, points(precision="bf16")).train()
    found, expected = project.weights(), reference(project.initial)
    torch.testing.assert_close(found, expected, rtol=0, atol=5e-3)
    assert (found["out.weight"] - expected["out.weight"]).abs().max() > 1e-6
