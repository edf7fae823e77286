"""Faults in the `train` section are found by `netc check`, with their place."""

import pytest

import netc

from .projects import HIDDEN, OUT, points, refusal, write_spec


@pytest.mark.parametrize(
    ("train", "code", "words"),
    [
        ({"epoch": 3}, "unknown-key", "epochs"),
        ({"optimizer": {"type": "sgd", "nesterov": True}}, "bad-option", "momentum"),
        ({"schedule": "step"}, "bad-option", "every"),
        ({"best": {"max": "top2"}}, "unknown-name", "top1"),
        ({"best": {"max": "top1", "min": "loss"}}, "bad-option", "not both"),
        ({"freeze": ["hiden"]}, "unknown-name", "`hidden`"),
        ({"freeze": ["hidden", "batchnorm1", "out"]}, "bad-option", "every weight"),
        ({"lr_scale": {"outt": 0.1}}, "unknown-name", "`out`"),
        ({"class_weights": [1, 2]}, "bad-option", "2 weights for 3 classes"),
        ({"class_weights": "balanced", "loss": "mean(out)"}, "bad-option", "cross_entropy"),
        ({"label_smoothing": 0.1, "loss": "mean(out)"}, "bad-option", "cross_entropy"),
        ({"augment": ["mirror"]}, "bad-option", "an image"),
        ({"augment": ["miror"]}, "unknown-name", "`mirror`"),
        ({"metrics": ["mae"]}, "bad-option", "`tensor`"),
        ({"metrics": ["top1", "top1"]}, "duplicate-name", "top1"),
        ({"loss": "out"}, "shape-mismatch", "mean()"),
        ({"loss": "mse(hidden, x)"}, "shape-mismatch", "broadcast"),
        ({"loss": "cross_entropy(softmax(out), label)"}, "softmax-twice", "probabilities"),
        ({"loss": {"loss": "mean(out)", "more": "mean(out)"}}, "bad-name", "sum"),
        ({"stages": [{"seed": 1}]}, "bad-option", "one `seed`"),
        ({"batch": 1}, "bad-option", "a batch of one"),
    ],
)
def test_a_wrong_setting(tmp_path, train, code, words):
    spec = write_spec(points([HIDDEN, "batchnorm", OUT], **train), tmp_path / "net.yaml")
    found = refusal(netc.check, spec)
    assert found.code == code and words in str(found)
    assert found.position.line > spec.read_text().splitlines().index("train:")


def test_independent_faults_come_together(tmp_path):
    document = points(optimizer="adamm", schedule="cosin", loss="mean(nothing)", clip=-1)
    with pytest.raises(netc.Error) as caught:
        netc.check(write_spec(document, tmp_path / "net.yaml"))
    assert len(caught.value.diagnostics) == 4
