"""Repositories, read by Triton's own definition of a config, and served by its documented rules."""

import json
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import triton_to_np_dtype
from typer.testing import CliRunner

import netc
import netc_runtime
from netc.api import bundles
from netc.commands import app

from . import builds


class Served:
    """Holds the config against the file, as Triton's ONNX Runtime back end does on loading."""

    def __init__(self, folder):
        text = (folder / "config.pbtxt").read_text(encoding="utf-8")
        self.config = config = text_format.Parse(text, model_config_pb2.ModelConfig())
        assert (config.name, config.backend) == (folder.name, "onnxruntime")
        assert config.HasField("dynamic_batching") == (config.max_batch_size > 0)
        path = folder / "1" / "model.onnx"
        self.session = session = netc_runtime.load(path, "cpu").session.native
        required = {given.name for given in session.get_inputs()}
        assert {given.name for given in config.input if not given.optional} == required
        ends = [*session.get_inputs(), *session.get_overridable_initializers()]
        actual = {end.name: end for end in (*ends, *session.get_outputs())}
        for port in (*config.input, *config.output):
            kind = model_config_pb2.DataType.Name(port.data_type).removeprefix("TYPE_")
            name = np.dtype(triton_to_np_dtype(kind)).name.replace("float32", "float")
            assert port.dims and actual[port.name].type == f"tensor({name})"
            sizes = [n if isinstance(n, int) else -1 for n in actual[port.name].shape]
            dims = port.reshape.shape if port.HasField("reshape") else port.dims
            batch = [-1] * (config.max_batch_size > 0)
            assert [*batch, *dims] == (sizes or [1])
            assert dims or batch

    def run(self, *requests):
        """Requests of one row each, as one batch."""
        ports = {port.name: port for port in self.config.input}
        feed = {name: np.concatenate([one[name] for one in requests]) for name in requests[0]}
        feed = {n: x[:, 0] if ports[n].HasField("reshape") else x for n, x in feed.items()}
        return self.session.run([port.name for port in self.config.output], feed)


def test_a_classifier_has_batching_and_its_labels_one_on_a_line(tmp_path):
    folder = builds.classifier(tmp_path)
    result = CliRunner().invoke(app, ["export", str(folder), "--format", "triton", "--json"])
    (model,) = map(Path, json.loads(result.stdout)["models"])
    config = Served(model).config
    assert model == folder / "triton" / "Net"
    assert (config.max_batch_size, config.input[0].dims) == (32, [16, 16, 3])
    labels = (model / config.output[0].label_filename).read_text(encoding="utf-8")
    assert labels.split("\n") == [*builds.HOSTILE[:3], "two\\nlines \\ é", ""]
    assert (
        json.loads((model / "metadata.json").read_text())["fields"][1]["labels"] == builds.HOSTILE
    )

    netc.export(folder, format="triton", any_size=True, target="cpu", max_batch=4)
    config = Served(model).config
    assert (config.max_batch_size, config.input[0].dims) == (4, [-1, -1, 3])
    assert config.instance_group[0].kind == model_config_pb2.ModelInstanceGroup.KIND_CPU


def test_labels_are_left_out_where_triton_would_misplace_them(tmp_path):
    inputs = {"x": {"type": "tensor", "shape": [2]}, "y": {"type": "class", "classes": ["a", "b"]}}
    one_unit = builds.built(tmp_path / "a", inputs, [{"dense": {"units": 1, "predicts": "y"}}])
    for folder in (one_unit, builds.segmenter(tmp_path / "b")):
        config = Served(*netc.export(folder, format="triton")).config
        assert not any(port.label_filename for port in config.output)


@pytest.mark.parametrize("prompted", [False, True])
def test_a_decoders_requests_give_the_same_alone_and_in_a_batch(tmp_path, prompted):
    folder = builds.writer(tmp_path, builds.WORDS, temperature=1.0)
    served, random = Served(*netc.export(folder, format="triton")), np.random.default_rng(0)
    requests = []
    for length in (5, 1, 3):
        request = {
            "source": random.integers(4, 18, (1, 5)) * (np.arange(5) < length),
            "source_lengths": np.array([[length]]),
            "target_noise": random.random((1, 12), np.float32),
        }
        prompt = {"target_prompt": np.array([[5, 6]]), "target_prompt_lengths": [[length % 3]]}
        requests.append(request | prompt if prompted else request)
    tokens, lengths, scores = served.run(*requests)
    for row, request in enumerate(requests):
        alone = served.run(request)
        assert tokens[row, : lengths[row]].tolist() == alone[0][0].tolist()
        assert scores[row] == pytest.approx(alone[2][0], abs=1e-4)

    config = Served(*netc.export(folder, format="triton", max_batch=0)).config
    assert {"temperature", "top_k", "max_length"} < {p.name for p in config.input if p.optional}


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_users_files_are_never_replaced(tmp_path, monkeypatch):
    folder, repository = builds.classifier(tmp_path), tmp_path / "models"
    (repository / "other").mkdir(parents=True)
    (repository / "other" / "config.pbtxt").write_text("mine")
    (model,) = netc.export(folder, repository, format="triton")
    for name in ("config.pbtxt", "2/model.onnx", ".git/HEAD"):
        original = contents(model).get(model / name)
        (model / name).parent.mkdir(exist_ok=True)
        (model / name).write_text("mine")
        before = contents(repository)
        with pytest.raises(netc.Error, match=f"your own `{name}`"):
            netc.export(folder, repository, format="triton")
        assert contents(repository) == before
        (model / name).write_bytes(original) if original else (model / name).unlink()
    for output in (folder, repository / "other", repository / "other" / "config.pbtxt"):
        with pytest.raises(netc.Error, match=r"your own|is a file"):
            netc.export(folder, output, format="web")
    assert (repository / "other" / "config.pbtxt").read_text() == "mine"
    monkeypatch.chdir(model)
    with pytest.raises(netc.Error, match="working directory"):
        netc.export(folder, repository, format="triton")


@pytest.mark.parametrize("step", ["writing", "moving"])
def test_an_export_that_is_stopped_leaves_the_earlier_one(tmp_path, monkeypatch, step):
    folder = builds.classifier(tmp_path)
    (model,) = netc.export(folder, format="triton")
    before, rename = contents(model.parent), Path.rename

    def stop(*_):
        raise KeyboardInterrupt

    if step == "writing":
        monkeypatch.setattr(bundles.triton, "triton_files", stop)
    else:
        monkeypatch.setattr(
            Path, "rename", lambda a, b: stop() if a.name == "new" else rename(a, b)
        )
    with pytest.raises(KeyboardInterrupt):
        netc.export(folder, format="triton", max_batch=2)
    assert (contents(model.parent), list(model.parent.iterdir())) == (before, [model])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "tritin"}, "no format"),
        ({"max_batch": 4}, "needs --format triton"),
        ({"format": "triton", "max_batch": 1.5}, "whole number"),
        ({"format": "triton", "web_runtime": "x"}, "needs --format web"),
    ],
)
def test_options_that_do_not_fit(tmp_path, options, message):
    with pytest.raises(netc.Error, match=message):
        netc.export(tmp_path, **options)
