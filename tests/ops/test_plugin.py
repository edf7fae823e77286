"""The example in docs/extending.md, installed as a package."""

import re
import sys
import tomllib

import numpy as np
import pytest

import netc
from netc.ir import REGISTRY
from tests.support import ROOT, Compiled, compile_document

from .harness import normal, refusal


def example(language):
    text = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    block, *_ = re.findall(rf"```{language}\n(.*?)```", text, re.S)
    return block


@pytest.fixture
def install(write, tmp_path, monkeypatch):
    def install(source):
        ((group, entries),) = tomllib.loads(example("toml"))["project"]["entry-points"].items()
        lines = [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
        write("\n".join(lines), "site/netc_prelu-1.0.dist-info/entry_points.txt")
        write("Name: netc-prelu\nVersion: 1.0\n", "site/netc_prelu-1.0.dist-info/METADATA")
        write(source, "site/netc_prelu.py")
        monkeypatch.syspath_prepend(tmp_path / "site")

    yield install
    REGISTRY.pop("prelu", None)
    sys.modules.pop("netc_prelu", None)


def test_an_installed_op_runs_in_both_back_ends(install, write):
    assert refusal([3], "prelu").code == "unknown-op"
    install(example("python"))
    net, x = Compiled(write(example("yaml"))), normal(2, 3, 4, 5)
    slopes = net.weights["prelu1.weight"][:, None, None]
    net.assert_gives([x], np.where(x > 0, x, slopes * x))
    assert type(net.model)().prelu1.weight.tolist() == pytest.approx([0.1] * 3)
    assert "netc_prelu" not in net.source


def test_its_options_and_its_shape_rule_give_diagnostics(install):
    install(example("python"))
    assert "`slope`" in refusal([3], {"prelu": {"slop": 1}}).hint
    assert refusal(["T", 3], "prelu").message == "`prelu` needs the channels first"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("from netc.ir", "from netc.missing", "netc.missing"),
        (', op="prelu"', "", "does not define the op `prelu`"),
        ("def onnx", "def export", "has no `onnx` method"),
    ],
)
def test_a_broken_package_is_named(install, write, old, new, words):
    install(example("python").replace(old, new))
    for _ in range(2):  # the first attempt leaves nothing half registered
        with pytest.raises(netc.Error) as caught:
            compile_document(write(example("yaml")))
        (found,) = caught.value.diagnostics
        assert found.code == "plugin"
        assert "netc_prelu:Prelu" in found.message
        assert words in found.message
