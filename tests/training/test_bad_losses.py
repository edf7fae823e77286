"""Steps and losses that cannot train, and runs whose loss stops being a number."""

import pytest

import netc
import netc_runtime
from netc_runtime.data import Error
from tests.support import compile_document

from .projects import (
    CRITIC,
    GENERATOR,
    HIDDEN,
    OUT,
    POINTS,
    Project,
    dense,
    gan,
    points,
    refusal,
    same,
    unlabelled,
)


def assert_refused(document, code, words):
    found = refusal(compile_document, document)
    assert (found.code, found.position is not None) == (code, True)
    assert words in found.message


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"update": None}, "missing-key", "updates nothing"),
        ({"update": []}, "missing-key", "updates nothing"),
        ({"update": "$nothing"}, "missing-key", "updates nothing"),
        ({"update": "generater"}, "unknown-name", "no layer or module `generater`"),
        ({"loss": None}, "missing-key", "needs a `loss`"),
        ({"loss": {}}, "missing-key", "needs a `loss`"),
        ({"loss": "bce(on_real, 1)"}, "no-gradient", "does not reach `generator`"),
        ({"loss": "bce(detach(on_fake), 1)"}, "no-gradient", "does not reach `generator`"),
        ({"name": "critic"}, "duplicate-name", "two steps are named `critic`"),
        ({"loss": {"critic_loss": "mean(fake)"}}, "duplicate-name", "named `critic_loss`"),
        ({"repeat": 0}, "bad-option", "whole number from 1"),
        ({"repeat": True}, "bad-option", "whole number from 1"),
        ({"epochs": 2}, "unknown-key", "epochs"),
    ],
)
def test_bad_steps(changes, code, words):
    assert_refused(gan([CRITIC, GENERATOR | changes]) | {"params": {"nothing": []}}, code, words)


TIED = [
    dense("first", 3, "x", bias=False),
    dense("twin", 3, "x", bias=False, tie="first"),
    dense("last", 3, "first"),
]


@pytest.mark.parametrize(
    ("train", "words"),
    [
        ({"loss": "mean(detach(last))"}, "reaches no weight"),
        ({"loss": "mean(x)"}, "reaches no weight"),
        ({"loss": "mean(first)", "freeze": ["twin"]}, "reaches no weight"),
        ({"steps": [{"update": "first", "loss": "mean(last)"}], "freeze": ["twin"]}, "is frozen"),
        ({"steps": [{"update": ["first", "last"], "loss": "mean(twin)"}]}, "not reach `last`"),
    ],
)
def test_a_loss_must_reach_a_weight_that_learns(train, words):
    assert_refused(unlabelled(TIED, **train) | {"outputs": ["twin", "last"]}, "no-gradient", words)


def test_a_loss_reaches_a_tied_weight_by_either_name():
    document = unlabelled(TIED, steps=[{"update": "first", "loss": "mean(twin)"}])
    (stage,) = compile_document(document | {"outputs": ["twin", "last"]}).stages
    assert stage.steps[0].settings["update"] == ["first"]


def test_params_may_name_what_a_step_updates_and_how_often():
    document = gan([CRITIC | {"update": "$who", "repeat": "$k + 1"}, GENERATOR])
    (stage,) = compile_document(document | {"params": {"who": ["critic"], "k": 1}}).stages
    assert stage.steps[0].settings == {"name": "critic", "update": ["critic"], "repeat": 2}


def test_class_weights_and_smoothing_need_only_one_step_that_they_apply_to():
    steps = [
        {"update": "hidden", "loss": "mean(hidden ** 2)"},
        {"update": "out", "loss": "cross_entropy(out, label)"},
    ]
    document = points(steps=steps, class_weights="balanced", label_smoothing=0.1)
    assert compile_document(document).stages[0].settings["class_weights"] == {"label": "balanced"}
    assert_refused(points(steps=steps[:1], label_smoothing=0.1), "bad-option", "needs a `cross")


@pytest.mark.parametrize(
    ("stages", "words"),
    [([{"when": False}], "leaves out every stage"), ([{"when": 1}], "true or false")],
)
def test_bad_conditions(stages, words):
    assert_refused(points(stages=stages), "bad-option", words)


def rebuilding(loss, declared=None, rows=POINTS):
    layer = {"conv": {"name": "out", "filters": 1, "kernel": 1}}
    is_image = declared and declared["type"] == "image"
    document = unlabelled([layer if is_image else dense("out", 3, "x")], rows, loss=loss)
    return document | ({"inputs": {"x": declared}} if declared else {})


IMAGE = {"type": "image", "shape": [1, 2, 2]}


@pytest.mark.parametrize(
    ("loss", "declared", "words"),
    [
        ("bce(out, 2)", None, "this one is 2"),
        ("bce(out, -0.1)", None, "this one is -0.1"),
        ("bce(out, x)", IMAGE | {"mean": 127.5, "std": 127.5}, "runs from -1 to 1"),
        ("bce(out, x)", {"type": "tensor", "shape": [3], "scale": "standard"}, "is standardised"),
    ],
)
def test_a_target_that_is_sure_to_be_out_of_range(loss, declared, words):
    assert_refused(rebuilding(loss, declared), "target-range", words)


def test_an_images_levels_take_no_smoothing():
    document = rebuilding("bce(out, x, label_smoothing=0.1)", IMAGE | {"levels": 2})
    assert_refused(document, "bad-option", "does not go with an image's `levels`")


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("bce(out, x)", "`x` holds -?[0-9.]+, and its loss needs numbers from 0 to 1"),
        ("cross_entropy(out, tanh(x))", "train.py, line .* between 0 and 1, not from -0.9"),
    ],
)
def test_a_target_that_only_the_data_puts_out_of_range(tmp_path, loss, message):
    with pytest.raises(Error, match=message):
        Project(tmp_path, rebuilding(loss)).train()


def test_an_rbm_refuses_values_that_are_not_shares(tmp_path):
    document = unlabelled([{"rbm": {"name": "rbm", "units": 2}}], loss="rbm.divergence")
    with pytest.raises(Error, match="an RBM learns from values between 0 and 1"):
        Project(tmp_path, document).train()


def test_the_range_of_a_target_binds_only_training(tmp_path):
    project = Project(tmp_path, rebuilding("bce(out, x)", rows=POINTS.sigmoid())).train()
    netc.export(project.folder)
    found = netc_runtime.load(project.folder / "model.onnx", "cpu").predict(x=[[2.0, 0, 0]])
    weights = project.weights()
    expected = 2 * weights["out.weight"][:, 0] + weights["out.bias"]
    assert found["out"][0] == pytest.approx(expected.numpy(), abs=1e-5)


def test_noise_alone_is_no_data(tmp_path):
    document = unlabelled([dense("out", 3, "x")], loss="mean(out)")
    document["inputs"]["x"]["type"] = "noise"
    with pytest.raises(Error, match="every input is noise"):
        Project(tmp_path, document).train()


@pytest.mark.parametrize("target", ["tanh(relu(x))", "sigmoid(x * 99) * 1.0000002"])
def test_a_computed_target_in_range_trains(tmp_path, target):
    history = Project(tmp_path, rebuilding(f"bce(out, {target})")).train(epochs=2).history
    assert history[1]["train"]["loss"] < history[0]["train"]["loss"]


def expr(name, formula):
    return {"expr": {"name": name, "formula": formula}}


HUGE = [
    expr("huge", "exp(hidden * 0 + 88)"),
    dense("wide", 3, "huge", init={"weight": {"constant": 1}}),
]
LOGGED = expr("logged", "log(hidden)")


@pytest.mark.parametrize(
    ("layers", "loss", "cause"),
    [
        (HUGE, "mean(out)", r"the first bad layer is `wide` \(.*model.py, line \d+: "),
        ([LOGGED], "mean(out)", r"the one with `log` after `hidden` \(.*model.py.*logged"),
        ([LOGGED], "bce(sigmoid(out), 1)", "the one with `log` after `hidden`"),  # PyTorch raises
        ([], "mean(log(out))", r"finite, and `log` in the loss is not \(.*train.py, line"),
    ],
    ids=["module", "expr", "refused by bce", "loss"],
)
def test_a_bad_loss_names_its_step_and_its_cause(tmp_path, layers, loss, cause):
    steps = [
        {"update": "hidden", "loss": "mean(hidden)"},
        {"name": "fit", "update": "out", "loss": loss},
    ]
    message = f"the loss of the step `fit` is -?(nan|inf) by update 1 of epoch 1/3; .*{cause}"
    with pytest.raises(Error, match=message):
        Project(tmp_path, points([HIDDEN, *layers, OUT], steps=steps)).train()


def test_the_search_for_the_bad_layer_repeats_the_dropout(tmp_path):
    few = {"dropout": {"name": "few", "rate": 0.01}}
    layers = [HIDDEN, expr("ones", "hidden * 0 + 1"), few, expr("logged", "log(few)"), OUT]
    document = points(layers, batch=2, epochs=20)
    with pytest.raises(Error, match="the one with `log`"):
        Project(tmp_path, document).train()


def test_the_last_good_checkpoint_is_kept(tmp_path):
    document = points(loss="mean(log(out + 9))", optimizer={"type": "sgd", "lr": 20}, epochs=30)
    project = Project(tmp_path, document)
    with pytest.raises(Error, match="earlier checkpoints are kept") as caught:
        project.train()
    good = len((project.folder / "runs/1/metrics.jsonl").read_text().splitlines())
    assert f"of epoch {good + 1}/30" in str(caught.value)
    expected = Project(tmp_path / "short", document).train(epochs=good).weights()
    assert same(project.weights("runs/1/last.safetensors"), expected)
