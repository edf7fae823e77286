"""Training with `steps`, noise and stages, against loops in plain PyTorch."""

from functools import partial

import onnx
import pytest
import torch
import torch.nn.functional as F

import netc

from .projects import (
    CRITIC,
    GENERATOR,
    POINTS,
    Project,
    changed,
    dense,
    epoch_order,
    figures,
    gan,
    pass_seed,
    points,
    same,
    unlabelled,
)
from .test_runs import interrupt

SGD = partial(torch.optim.SGD, lr=0.1)
SHARES = POINTS.sigmoid()


def gan_by_hand(initial, rounds, optimizers, minimax=False, batch=2, accumulate=1, clip=None):
    """Two epochs. `rounds` are the critic's updates before each of the generator's."""
    weights = {name: value.clone().requires_grad_() for name, value in initial.items()}

    def run(module, x):
        hidden = F.linear(x, weights[f"{module}.hidden.weight"], weights[f"{module}.hidden.bias"])
        return F.linear(
            hidden.tanh(), weights[f"{module}.out.weight"], weights[f"{module}.out.bias"]
        )

    def noise(rows, number):
        random = torch.Generator().manual_seed(pass_seed(epoch, number))
        return torch.randn(rows, 2, generator=random)

    def on_fakes(reals, step):
        first = -(-12 // batch) - len(batches) - len(reals)
        z = torch.cat([noise(len(x), 2 * n + step) for n, x in enumerate(reals, first)])
        return run("critic", run("generator", z))

    def descend(optimizer, loss):
        optimizer.zero_grad()
        loss.mean().backward()
        if clip:
            torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], clip)
        optimizer.step()

    critic, generator = (
        make([value for name, value in weights.items() if name.startswith(module)])
        for make, module in zip(optimizers, ("critic", "generator"), strict=True)
    )
    for epoch in range(2):
        batches = list(POINTS[epoch_order(epoch)].split(batch))
        for k in rounds:
            for _ in range(k):
                reals, batches = batches[:accumulate], batches[accumulate:]
                on_reals = run("critic", torch.cat(reals))
                descend(
                    critic, -on_reals.sigmoid().log() - (1 - on_fakes(reals, 0).sigmoid()).log()
                )
            fooled = on_fakes(reals, 1).sigmoid()
            descend(generator, (1 - fooled).log() if minimax else -fooled.log())
        assert not batches
    return {name: value.detach() for name, value in weights.items()}


@pytest.mark.parametrize(
    ("critic", "generator", "settings", "reference"),
    [
        ({}, {}, {}, {"rounds": [1] * 6}),
        ({"repeat": 3}, {"loss": "-bce(on_fake, 0)"}, {}, {"rounds": [3, 3], "minimax": True}),
        ({"repeat": 4}, {}, {"clip": 0.1}, {"rounds": [2, 4]}),
        ({"repeat": 2}, {}, {"batch": 5, "accumulate": 2}, {"rounds": [2]}),
        (
            {"optimizer": {"momentum": 0.9}},
            {"optimizer": {"type": "rmsprop", "lr": 0.002}},
            {},
            {
                "rounds": [1] * 6,
                "optimizers": [partial(SGD, momentum=0.9), partial(torch.optim.RMSprop, lr=0.002)],
            },
        ),
    ],
    ids=["plain", "minimax", "a short round", "accumulate", "own optimisers"],
)
def test_a_gan_trains_as_a_loop_does(tmp_path, critic, generator, settings, reference):
    document = gan([CRITIC | critic, GENERATOR | generator], **{"epochs": 2, "batch": 2} | settings)
    project = Project(tmp_path, document).train()
    expected = gan_by_hand(project.initial, **{"optimizers": [SGD, SGD]} | settings | reference)
    torch.testing.assert_close(project.weights(), expected, rtol=1e-4, atol=2e-6)


def test_a_step_changes_only_what_it_updates(tmp_path):
    decay = {"type": "sgd", "lr": 0.1, "weight_decay": 0.1}
    document = gan([GENERATOR | {"update": "generator.out"}], optimizer=decay)
    assert changed(Project(tmp_path, document).train()) == {
        "generator.out.weight",
        "generator.out.bias",
    }


def test_the_figures_are_each_steps_loss_their_sum_and_the_metrics(tmp_path):
    steps = [CRITIC | {"metrics": {"real": "mean(on_real)"}}, GENERATOR]
    document = gan(
        steps, metrics={"fake": "mean(on_fake)"}, epochs=2, optimizer={"type": "sgd", "lr": 0}
    )
    document["data"]["split"] = {"val": 0.3}
    first, second = Project(tmp_path, document).train().history
    for found in (first["train"], first["val"]):
        assert list(found) == ["critic_loss", "generator_loss", "loss", "fake", "real"]
        assert found["loss"] == pytest.approx(found["critic_loss"] + found["generator_loss"])
    assert first["val"] == second["val"]  # the same noise
    assert first["train"]["fake"] != pytest.approx(second["train"]["fake"])


def test_resuming_several_optimisers_equals_an_unbroken_run(tmp_path, monkeypatch):
    both = GENERATOR | {"update": ["generator", "critic.out"]}  # it has a state in each optimiser
    steps = [CRITIC | {"repeat": 2, "optimizer": "rmsprop"}, both]
    document = gan(steps, optimizer="adam", schedule="cosine", epochs=3, batch=4)
    whole, broken = Project(tmp_path / "a", document).train(), Project(tmp_path / "b", document)
    interrupt(monkeypatch, 2)
    with pytest.raises(KeyboardInterrupt):
        broken.train()
    assert same(broken.train(resume=True).weights(), whole.weights())
    assert figures(broken.history) == figures(whole.history)


def test_a_generators_export_holds_no_critic(tmp_path):
    project = Project(tmp_path, gan()).train()
    netc.export(project.folder)
    graph = onnx.load(project.folder / "model.onnx").graph
    stored = {tensor.name for tensor in graph.initializer} & project.initial.keys()
    assert stored == {name for name in project.initial if name.startswith("generator.")}
    assert [value.name for value in graph.input] == ["z"]


@pytest.mark.parametrize("k", [1, 3])
def test_an_rbms_update_is_contrastive_divergence(tmp_path, k):
    layer, step = {"name": "rbm", "units": 4, "k": k}, {"update": "rbm", "loss": "rbm.divergence"}
    project = Project(
        tmp_path, unlabelled([{"rbm": layer}], SHARES, steps=[step], epochs=4)
    ).train()
    names = ("rbm.weight", "rbm.bias", "rbm.visible_bias")
    w, b, a = (project.initial[name] for name in names)
    for epoch in range(4):
        torch.manual_seed(pass_seed(epoch, 0) + 1)
        v0 = vk = SHARES[epoch_order(epoch)]
        h0 = hk = torch.sigmoid(v0 @ w.T + b)
        for _ in range(k):
            vk = torch.sigmoid(torch.bernoulli(hk) @ w + a)
            hk = torch.sigmoid(vk @ w.T + b)
        w = w + 0.1 * (h0.T @ v0 - hk.T @ vk) / 12
        b, a = b + 0.1 * (h0 - hk).mean(0), a + 0.1 * (v0 - vk).mean(0)
    expected = dict(zip(names, (w, b, a), strict=True))
    torch.testing.assert_close(project.weights(), expected, rtol=1e-4, atol=1e-7)


def test_stacked_pretraining_with_tied_weights(tmp_path):
    layers = [
        dense("first", 4, "x", act="sigmoid"),
        dense("back1", 3, "first", tie="first.T"),
        dense("second", 2, "first", act="sigmoid"),
        dense("back2", 4, "second", tie="second.T"),
    ]
    stages = [
        {"steps": [{"update": ["first", "back1"], "loss": "bce(back1, x, how=sum)"}]},
        {"when": False, "loss": "mean(back1)"},
        {"steps": [{"update": ["second", "back2"], "loss": "bce(back2, first, how=sum)"}]},
    ]
    document = unlabelled(layers, SHARES, stages=stages, epochs=2) | {"outputs": ["back1", "back2"]}
    project, x = Project(tmp_path, document).train(), SHARES
    for up, down in (("first", "back1"), ("second", "back2")):
        names = f"{up}.weight", f"{up}.bias", f"{down}.bias"
        w, b, a = weights = [project.initial[name].clone().requires_grad_() for name in names]
        optimizer = SGD(weights)
        for _ in range(2):
            optimizer.zero_grad()
            rebuilt = torch.sigmoid(x @ w.T + b) @ w + a
            (F.binary_cross_entropy_with_logits(rebuilt, x, reduction="sum") / 12).backward()
            optimizer.step()
        torch.testing.assert_close([project.weights()[name] for name in names], weights)
        x = torch.sigmoid(x @ w.T + b).detach()
    assert [row["stage"] for row in project.history] == [1, 1, 2, 2]


def test_examples_are_the_same_few_rows_in_each_epoch_and_stage(tmp_path):
    def rows_seen(seed):
        powers = torch.tensor([[2.0**row, 0, 0] for row in range(12)])
        stages = [{"examples": 5}, {"examples": 5}, {"examples": 99}]
        settings = {"loss": "mean(tanh(out))", "metrics": {"rows": "sum(x)"}, "seed": seed}
        document = unlabelled([dense("out", 1, "x")], powers, stages=stages, epochs=2, **settings)
        history = Project(tmp_path / str(seed), document).train().history
        assert history[-1]["train"]["rows"] == pytest.approx((2**12 - 1) / 12)
        (bits,) = {round(row["train"]["rows"] * 5) for row in history[:4]}
        assert bits.bit_count() == 5
        return bits

    assert rows_seen(0) != rows_seen(1)


@pytest.mark.parametrize(
    ("distribution", "moments"), [("normal", [0, 1]), ("uniform", [1 / 2, 1 / 3])]
)
def test_noise_has_its_distribution(tmp_path, distribution, moments):
    document = points(metrics={"first": "mean(z)", "second": "mean(z * z)"}, epochs=1)
    document["inputs"]["z"] = {"type": "noise", "shape": [20, 50], "distribution": distribution}
    document["layers"][0]["dense"]["from"] = "x"
    found = Project(tmp_path, document).train().history[0]["train"]
    assert [found["first"], found["second"]] == pytest.approx(moments, abs=0.04)


def test_a_batch_norm_keeps_its_statistics_unless_some_step_updates_it(tmp_path):
    norms = [{"batchnorm": {"name": name}} for name in ("teacher", "student")]
    steps = [{"update": name, "loss": "mean(out ** 2)"} for name in ("out", "student")]
    document = unlabelled([*norms, dense("out", 1, "student")], steps=steps)
    weights = Project(tmp_path, document).train().weights("runs/1/last.safetensors")
    assert weights["teacher.num_batches_tracked"] == 0
    assert weights["student.num_batches_tracked"] == 2
