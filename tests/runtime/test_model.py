import json
import subprocess
import sys

import numpy as np
import onnx
import PIL.Image
import pytest

import netc
import netc_runtime
from netc_runtime import data
from netc_runtime.contract import Output
from tests.data.samples import picture, refused

from . import mixer, models


def test_predict_takes_an_image_in_any_form(tmp_path):
    model = models.colours(tmp_path)
    path = picture(tmp_path / "a.png", (1, 2, 3))
    image = PIL.Image.new("RGB", (5, 3), (1, 2, 3))
    array = np.asarray(image)
    for one in (path, str(path), image, array, array[:2, :2]):
        assert model.predict(one)["out"].tolist() == [[1, 2, 3]]
    for three in (
        [path, image, array],
        np.stack([array] * 3),
        iter([path] * 3),
        np.array([str(path)] * 3),
    ):
        assert model.predict(photo=three)["out"].tolist() == [[1, 2, 3]] * 3


def test_a_turned_jpeg_is_upright_in_training_and_in_inference(tmp_path):
    exif, path = PIL.Image.Exif(), tmp_path / "a.jpg"
    exif[0x0112] = 6
    PIL.Image.fromarray(np.uint8([[0, 0, 255, 255]] * 2)).save(path, exif=exif, quality=100)
    photo = data.Image("photo", (1, 4, 2))
    tables, fields, _ = data.read_splits(data.Source(tmp_path, val=0), [photo])
    ((_, batch),) = data.Examples(fields, tables["train"]).in_order(1)
    graph = "(uint8[N,4,2,1] photo) => (float[N,4,2,1] out) { out = Cast<to = 1>(photo) }"
    model = models.load(tmp_path, graph, [photo], [Output("out", None, "numbers")])
    for pixels in (batch["photo"], model.predict(path)["out"]):
        assert (pixels[0, ..., 0] > 127).tolist() == [[0, 0], [0, 0], [1, 1], [1, 1]]


def test_an_image_is_prepared_as_for_training(tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(models.coloured([[0, 1], [2, 2]])).save(tmp_path / "a.png", exif=exif)
    found = models.segmenter(tmp_path).predict(tmp_path / "a.png").probabilities()
    assert found.argmax(-1).tolist() == [[[2, 0], [2, 1]]]


def test_predict_takes_numbers_in_any_form(tmp_path):
    model = models.echo(tmp_path)
    for one in ([1, 2, 3], (1, 2, 3), np.arange(1, 4), [[1, 2, 3]]):
        assert model.predict(one)["out"].tolist() == [[1, 2, 3]]
    many = np.arange(1800).reshape(3, 600).T
    np.testing.assert_array_equal(model.predict(many)["out"], many)


def test_top_gives_labels_with_probabilities(tmp_path):
    (top,) = models.echo(tmp_path).predict(np.log([2, 1, 5]) + 100).top(2)
    assert top == [("blue", pytest.approx(5 / 8, 1e-4)), ("red", pytest.approx(2 / 8, 1e-4))]


@pytest.mark.parametrize(("form", "value"), [("probabilities", 0.75), ("logits", np.log(3))])
def test_one_unit_scores_the_second_class(tmp_path, form, value):
    model = models.echo(tmp_path, data.Class("kind", 2, ("no", "yes")), form, width=1)
    np.testing.assert_allclose(model.predict([value] * 2).probabilities(), [[0.25, 0.75]] * 2, 1e-6)


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        ([1, 2], "bad-data", "`x` is [3]"),
        ([[1, 2, 3], [1]], "bad-data", "example 2"),
        ([1, 2, np.nan], "bad-data", "not finite"),
        ("three", "bad-data", "`three` is not a finite number"),
        ([], "bad-input", "`x` has 0"),
        (None, "bad-input", "NoneType"),
        ({1, 2, 3}, "bad-input", "set"),
    ],
)
def test_predict_refuses_wrong_numbers(tmp_path, value, code, words):
    with refused(code, words):
        models.echo(tmp_path).predict(value)


@pytest.mark.parametrize(
    ("value", "code", "words"),
    [
        (np.zeros((2, 2, 3)), "bad-data", "float64"),
        (np.zeros((1, 3, 8, 8), np.uint8), "bad-data", "[H, W, C]"),
        (np.zeros((0, 0, 3), np.uint8), "bad-data", "[0, 0, 3]"),
        ("absent.png", "bad-image", "absent.png: No such file"),
    ],
)
def test_predict_refuses_wrong_images(tmp_path, value, code, words):
    with refused(code, words):
        models.colours(tmp_path).predict(value)


@pytest.fixture
def lookup(tmp_path):
    graph = """(float[N] x, int64[N] kind) => (float[N] out) <float[3] table = {10, 20, 30}> {
        found = Gather(table, kind)
        out = Add(found, x)
    }"""
    return models.load(tmp_path, graph, [data.Tensor("x", ()), models.KIND], [Output("out")])


def test_a_class_goes_by_its_name(lookup):
    assert lookup.predict([1, 2], kind=["blue", "red"])["out"].tolist() == [31, 12]
    with refused("bad-data", "`blu` is not a known class", "`blue`"):
        lookup.predict(1, "blu")
    with refused("bad-input", "`x`, `kind`, once each"):
        lookup.predict(1, x=1)
    with refused("bad-input", "`x` has 2, `kind` has 1"):
        lookup.predict([1, 2], "red")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": np.zeros(2)}, "`x` is float32 [N], not float64 [2]"),
        ({"x": np.zeros((2, 1), np.float32)}, "not float32 [2, 1]"),
        ({"x": np.zeros(1, np.float32)}, "axis N has size 1 in `x`, and 2 in `kind`"),
        ({"x": np.zeros(0, np.float32)}, "needs at least 1"),
        ({"kind": np.array([0, -1])}, "the id -1; ids run from 0 to 2"),
        ({"kind": np.array([0, 3])}, "the id 3"),
        ({"y": 1}, "the model takes `x`, `kind`"),
    ],
)
def test_run_refuses_wrong_tensors(lookup, change, words):
    with refused("bad-input", words):
        lookup.run({"x": np.zeros(2, np.float32), "kind": np.array([0, 1])} | change)


def test_a_mask_may_be_an_input(tmp_path):
    graph = "(int64[N,2,2] regions) => (float[N,2,2] out) { out = Cast<to = 1>(regions) }"
    model = models.load(tmp_path, graph, [data.Mask("regions", (2, 2), count=4)], [Output("out")])
    assert model.predict(np.arange(4).reshape(2, 2))["out"].tolist() == [[[0, 1], [2, 3]]]


def test_a_strided_array_is_bound_in_its_own_order(tmp_path):
    transposed = np.array([[0, 1], [2, 3]], np.float32).T
    assert models.load(tmp_path, models.FLATTEN).run({"x": transposed})["y"].tolist() == [
        0,
        2,
        1,
        3,
    ]


def test_a_foreign_model_has_no_predict(tmp_path):
    with refused("bad-model", "not written by netc"):
        models.load(tmp_path, models.FLATTEN).predict([1, 2])


@pytest.mark.parametrize("kept", [0, 40, -5])
def test_a_cut_off_file(tmp_path, kept, capfd):
    path = models.echo(tmp_path).path
    path.write_bytes(path.read_bytes()[:kept])
    with refused("bad-model", "model.onnx: it is cut off"):
        netc_runtime.load(path, "cpu")
    assert capfd.readouterr() == ("", "")


def test_a_file_with_damaged_text(tmp_path):
    path = models.echo(tmp_path).path
    path.write_bytes(path.read_bytes().replace(b"green", b"gr\xffen"))
    with refused("bad-model", "model.onnx: its text is damaged"):
        netc_runtime.load(path, "cpu")


def test_a_build_folder_is_not_a_model(tmp_path):
    with refused("bad-model", f"did you mean {models.echo(tmp_path).path}"):
        netc_runtime.load(tmp_path)


def test_a_missing_file(tmp_path):
    with refused("bad-model", "a.onnx does not exist"):
        netc_runtime.load(tmp_path / "a.onnx")


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"format": 99, "fields": "in another form"}, "newer-format"),
        ({"outputs": None}, "bad-model"),
        ({"fields": []}, "bad-model"),
        ({"trained": "no"}, "bad-model"),
        ({"outputs": [{"name": "other"}]}, "bad-model"),
        ({"outputs": [{"name": "out", "predicts": "kind", "class_axis": 1}]}, "bad-model"),
    ],
)
def test_metadata_that_cannot_be_read(tmp_path, change, code):
    path = models.echo(tmp_path).path
    proto = onnx.load(path)
    proto.metadata_props[0].value = json.dumps(json.loads(proto.metadata_props[0].value) | change)
    onnx.save(proto, path)
    with refused(code, "model.onnx"):
        netc_runtime.load(path, "cpu")


def test_a_built_model_runs_without_netc_or_torch(tmp_path, write):
    spec = write("""
        netc: 1
        name: Net
        inputs:
          x: {type: tensor, shape: [2]}
          kind: {type: class, classes: [a, b]}
        layers:
          - dense: {units: 2, bias: false, predicts: kind}
    """)
    script = """if True:
        import sys, netc_runtime, netc_runtime.running.results
        model = netc_runtime.load(sys.argv[1], "cpu")
        print(model.trained, model.predict([0, 0]).top(), {"netc", "torch"} & set(sys.modules))
    """
    (path,) = netc.build(spec, tmp_path / "build").models
    printed = subprocess.check_output([sys.executable, "-c", script, path], text=True)
    assert printed == "False [[('a', 0.5), ('b', 0.5)]] set()\n"


def test_a_check_that_passed_hides_nothing_later(lookup):
    good = {"x": np.zeros(2, np.float32), "kind": np.array([0, 1])}
    for change in ({"kind": np.array([0, -1])}, {"x": np.zeros(2)}, {"x": good["x"][:1]}, {"y": 1}):
        assert lookup.run(good)["out"].tolist() == [10, 20]
        for _ in range(2):
            with refused("bad-input"):
                lookup.run(good | change)
    with refused("bad-input", "a dict of `x`, `kind`, not ndarray"):
        lookup.run(good["x"])


def test_results_share_no_memory_with_inputs(tmp_path):
    x = np.ones((2, 3), np.float32)
    assert not np.shares_memory(models.echo(tmp_path).run({"x": x})["out"], x)


def test_many_threads(tmp_path):
    mixer.check_threads(netc_runtime.load(mixer.save(tmp_path), "cpu", threads=2), (1, 4, 20))


def test_a_foreign_model_takes_strings_sequences_and_any_rank(tmp_path):
    graph = """(string[N] words, seq(float[2]) parts, float[] x)
        => (float[N] numbers, float[M] whole, float[] y) {
        numbers = Cast<to = 1>(words)
        whole = ConcatFromSequence<axis = 0>(parts)
        y = Neg(x)
    }"""
    part = np.float32([1, 2])
    feed = {"words": np.array(["1.5"]), "parts": [part, part], "x": part[None]}
    found = {name: v.tolist() for name, v in models.load(tmp_path, graph).run(feed).items()}
    assert found == {"numbers": [1.5], "whole": [1, 2, 1, 2], "y": [[-1, -2]]}


def test_running_out_of_memory(tmp_path):
    model = models.load(tmp_path, "(int64[1] n) => (float[M] y) { y = ConstantOfShape(n) }")
    with refused("out-of-memory", "model.onnx ran out of memory on the cpu, with `n` [1]"):
        model.run({"n": np.array([1 << 58])})


def test_threads_and_the_profiler(tmp_path):
    model = netc_runtime.load(mixer.save(tmp_path), "cpu", threads=3, profile=tmp_path / "times")
    assert model.session.native.get_session_options().intra_op_num_threads == 3
    model.run(mixer.batch(2))
    events = json.loads(model.end_profile().read_text())
    assert {"Mul", "Gather"} <= {event.get("args", {}).get("op_name") for event in events}
    with refused("bad-input", "`threads` must be 1 or more, not 0"):
        netc_runtime.load(model.path, threads=0)


def test_a_file_of_weights_that_is_cut_off_or_missing(tmp_path, capfd):
    path, weights = mixer.save(tmp_path), tmp_path / "weights.data"
    proto = onnx.load(path)
    proto.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(np.ones(3, "f"), "scale"))
    onnx.save(proto, path, save_as_external_data=True, location=weights.name, size_threshold=0)
    weights.write_bytes(weights.read_bytes()[:-1])
    with refused("bad-model", "weights.data is cut off, at 11 of 12 bytes"):
        netc_runtime.load(path, "cpu")
    weights.unlink()
    with refused("bad-model", "weights.data is missing"):
        netc_runtime.load(path, "cpu")
    assert capfd.readouterr() == ("", "")
