import json

import pytest
from typer.testing import CliRunner

import netc
from netc.commands import app

from .conftest import SPECS
from .reading import flowchart, texts


@pytest.fixture
def draw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda stem, *options: CliRunner().invoke(
        app, ["draw", str(SPECS / f"{stem}.yaml"), *options]
    )


def test_the_picture_in_the_docs_is_what_the_command_draws(draw, tmp_path):
    assert draw("alexnet").exit_code == 0
    stored = (SPECS.parent / "docs/images/alexnet.svg").read_text(encoding="utf-8")
    drawn = (tmp_path / "build/alexnet.svg").read_text(encoding="utf-8")
    assert drawn == stored, "run `netc draw specs/alexnet.yaml -o docs/images/alexnet.svg`"


def test_the_files_name_chooses_the_format(draw, tmp_path):
    printed = draw("gan", "--format", "mermaid").stdout
    assert list(tmp_path.iterdir()) == []
    for name in ("a.mmd", "a.md", "a.md", "new/a.SVG"):
        assert draw("gan", "-o", name).exit_code == 0
    assert (tmp_path / "a.mmd").read_text(encoding="utf-8") == printed
    assert (tmp_path / "a.md").read_text(encoding="utf-8") == f"```mermaid\n{printed}```\n"
    assert "Gan" in texts((tmp_path / "new/a.SVG").read_text(encoding="utf-8"))


def test_an_entry_with_an_override(draw):
    result = draw("vae", "--entry", "sample", "--set", "latent=7", "--format", "mermaid", "--json")
    nodes, _ = flowchart(json.loads(result.stdout)["text"])
    assert list(nodes) == ["latent", "logits", "picture"]
    assert "7" in nodes["latent"]


def test_the_function_takes_one_name_or_several():
    one, several = (netc.draw(SPECS / "gan.yaml", unfold=u) for u in ("critic", ["critic"]))
    assert one == several
    assert texts(one.text).count("flatten1") == 2


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["-o", "a.png"], ".svg, .mmd or .md"),
        (["-o", "a.svg", "--format", "mermaid"], "the format is `mermaid`"),
        (["-o", "README.md"], "holds more than a diagram"),
        (["--unfold", "critik"], "`critic`"),
        (["--entry", "nothing"], "no entry `nothing`"),
    ],
)
def test_a_bad_option_writes_nothing(draw, tmp_path, options, words):
    (tmp_path / "README.md").write_text("# Mine\n")
    result = draw("gan", *options)
    assert result.exit_code == 1
    assert words in result.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"README.md": "# Mine\n"}
