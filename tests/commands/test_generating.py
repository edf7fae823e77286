"""`run`, `verify` and `export` on models that generate."""

import json
import shutil

import pytest
from typer.testing import CliRunner

import netc
from netc.api.weight_files import provenance_of, read_weights, write_weights
from netc.commands import app
from tests.runtime.networks import (
    AUTOENCODER,
    CAPTIONER,
    PAINTER,
    TRANSLATOR,
    WRITER,
    Exported,
    write_images,
)
from tests.training.projects import refusal, write_spec


def call(*words, status=0):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def build(home, document):
    return netc.build(write_spec(document, home / "net.yaml"), home / "build").folder


def edit(folder, old, new, count=-1):
    source = (folder / "model.py").read_text()
    assert old in source
    (folder / "model.py").write_text(source.replace(old, new, count))


@pytest.fixture(scope="module")
def built_translator(tmp_path_factory):
    return build(tmp_path_factory.mktemp("translator"), TRANSLATOR)


@pytest.fixture
def translator(built_translator, tmp_path):
    return shutil.copytree(built_translator, tmp_path / "build")


def test_texts_are_printed_bare_and_the_seed_goes_to_stderr(tmp_path):
    net = Exported(tmp_path, WRITER)
    result = call("run", net.path, "--text", "a", "-n", 2, "--top-k", 3, "--max-length", 5)
    seed = int(result.stderr.partition("seed: ")[2])
    expected = net.model.generate("a", n=2, top_k=3, max_length=5, seed=seed).texts()
    assert result.stdout.splitlines() == expected
    options = ["--prompt", "b", "--temperature", 0.5, "--seed", 4, "--json"]
    found = json.loads(call("run", net.path, *options).stdout)
    assert found["seed"] == 4
    (text,) = net.model.generate("b", temperature=0.5, seed=4).texts()
    assert found["results"] == [{"source": {"text_prompt": "b"}, "outputs": {"text": text}}]


def test_a_caption_comes_with_the_name_of_its_image(tmp_path):
    net, ((path,), _) = Exported(tmp_path, CAPTIONER), write_images(tmp_path, 1)
    (caption,) = net.model.predict(path).texts()
    assert call("run", net.path, path).stdout == f"{path}\n  caption: {caption}\n"


def test_an_untrained_model_writes_ids_and_warns(translator):
    result = call(
        "run", translator / "model.onnx", "--text", "a", "--prompt", "b", "--max-length", 1
    )
    assert result.stdout == "<unk>\n" and "untrained" in result.stderr


def test_nearest_and_its_options(tmp_path):
    net, (paths, _) = Exported(tmp_path, AUTOENCODER, "encode"), write_images(tmp_path / "in", 3)
    search = ["run", net.path, paths[1], "--nearest", tmp_path / "in"]
    assert call(*search, "-k", 1).stdout.split()[1:] == ["(euclidean", "distance)", "0", paths[1]]
    assert "--nearest" in call(*search, "--seed", 1, status=2).stderr
    assert "--top-k" in call(*search[:3], "-k", 1, status=2).stderr


@pytest.mark.parametrize(
    ("document", "weight"),
    [(TRANSLATOR, "decoder.weight_hh_l0"), (WRITER, "logits.weight"), (PAINTER, "logits.weight")],
)
def test_verify_passes_until_the_weights_change(tmp_path, document, weight):
    folder = build(tmp_path, document)
    verified = netc.verify(folder, device="cpu")
    assert len(verified) == len(document["entries"])
    path = folder / "weights.safetensors"
    arrays = dict(read_weights(path))
    write_weights(path, arrays | {weight: -arrays[weight]}, provenance_of(path))
    for found in verified:
        fault = refusal(netc.verify, folder, found.model, device="cpu")
        assert fault.code == "mismatch" and f"`{weight.partition('.')[0]}`" in fault.message


@pytest.mark.parametrize("new", ["self.logits(x * 2)", "self.logits(x)[..., 1:]"])
def test_an_edited_decoder_neither_verifies_nor_exports(translator, new):
    edit(translator, "self.logits(x)", new)
    found = refusal(netc.verify, translator, device="cpu")
    assert found.code == "mismatch" and "score `target` differently" in found.message
    assert ("differently from `" in found.message) == ("x * 2" in new)
    assert refusal(netc.export, translator).code == "edited-model"


def test_a_harmless_edit_exports(translator):
    edit(translator, "self.logits(x)", "self.logits(x + 0)")
    assert len(netc.export(translator)) == 4


@pytest.mark.parametrize("method", ["forward", "encode"])
def test_export_checks_more_than_the_first_entry(tmp_path, method):
    folder = build(tmp_path, AUTOENCODER)
    source = (folder / "model.py").read_text().replace(f"self.{method}(", "self.inner(")
    doubled = f"def {method}(self, x):\n        return 2 * self.inner(x)\n\n    def inner("
    (folder / "model.py").write_text(source.replace(f"def {method}(", doubled))
    found = refusal(netc.export, folder)
    assert found.code == "edited-model" and f"`{method}`" in found.label
