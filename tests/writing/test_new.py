import json
import re
from pathlib import Path

import pytest

import netc
from netc.spec.loading import load
from tests.support import SPECS

from .calling import call, refusal


def test_alone_it_lists_every_shipped_spec():
    listed = json.loads(call("new --json").stdout)
    assert {SPECS / f"{name}.yaml" for name in listed} == set(SPECS.rglob("*.yaml"))
    assert listed["vae"] == "A variational autoencoder for black-and-white digits"
    assert len(call("new").stdout.splitlines()) == len(listed)


@pytest.mark.parametrize("name", netc.shipped())
def test_a_copy_is_the_same_spec_with_its_comments_and_needs_nothing_from_netc(name, tmp_path):
    original, made = SPECS / f"{name}.yaml", netc.new(name)
    assert made.spec.read_text().count("#") == original.read_text().count("#")
    assert "specs/" not in made.spec.read_text()
    expected = json.dumps(load(original).plain()).replace("../build/", "build/")
    expected = expected.replace(str(SPECS), str(tmp_path)).replace(str(SPECS.parent), str(tmp_path))
    assert json.dumps(load(made.spec).plain()) == expected
    assert all(Path(path).is_file() for path in re.findall(r'"([^"]*\.csv)"', expected))


def test_it_brings_just_what_the_spec_needs():
    def files(name):
        netc.new(name, name)
        return sorted(path.name for path in Path(name).iterdir())

    assert files("finetune") == ["finetune.yaml", "resnet18.yaml"]
    assert files("xor") == ["xor.csv", "xor.yaml"]
    assert files("alexnet") == ["alexnet.yaml"]  # a comment names another


def test_the_comments_follow_a_new_name():
    call("new hello -o mine/greeting.yaml")
    text = Path("mine/greeting.yaml").read_text()
    assert "netc train greeting.yaml && netc run build/greeting/model.onnx" in text


def test_it_never_replaces_a_file_and_writes_all_or_nothing():
    netc.new("resnet18")
    assert netc.new("resnet50").others == [Path("resnet18.yaml")]  # the same, so it is shared
    Path("resnet18.yaml").write_text("mine")
    Path("link.yaml").symlink_to("nowhere.yaml")
    before = sorted(Path().iterdir())
    assert "already exists" in refusal(netc.new, "resnet18")
    assert "resnet18.yaml is another file" in refusal(netc.new, "finetune")
    assert "already exists" in refusal(netc.new, "xor", "link.yaml")
    assert "needs a shipped file" in refusal(netc.new, "denoising", "autoencoder.yaml")
    assert sorted(Path().iterdir()) == before
    assert Path("resnet18.yaml").read_text() == "mine"


def test_wrong_usage():
    assert "did you mean `alexnet`?" in call("new alexnt", 1).stderr
    assert "unknown-name" in call("new ../pyproject", 1).stderr
    assert "not both" in call("new xor --from-data a.csv", 1).stderr
    assert "bad-option" in call("new xor --target a", 1).stderr


def test_the_shell_completes_commands_options_and_names():
    def offers(words):
        place = {"COMP_WORDS": words, "COMP_CWORD": str(len(words.split()) - 1)}
        return call("", _NETC_COMPLETE="complete_bash", **place).stdout.split()

    assert offers("netc doc") == ["doctor"]
    assert offers("netc check --wa") == ["--watch"]
    assert offers("netc new resn") == ["resnet18", "resnet50"]
