"""The decoders in ONNX files, against searches over the PyTorch model."""

import re

import numpy as np
import onnx
import onnxruntime
import pytest

from netc.ir import REGISTRY
from netc_runtime.data.text import END, PAD, START, UNKNOWN
from tests.ops.harness import left_to_defaults
from tests.support import ROOT

from .rows import TEXT
from .writers import (
    MAX_LENGTH,
    NETWORKS,
    NOISE,
    SEARCHES,
    WORDS,
    arrays_for,
    assert_decodes,
    assert_writes,
    expected,
    shared_writer,
    writer,
    written,
)

VOCAB = TEXT["vocab"]
NO_PROMPTS = [[]] * 4


def plain_session(compiled, entry, tmp_path):
    path = compiled.export(entry, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return lambda **arrays: dict(zip(names, session.run(None, arrays), strict=True))


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("name", NETWORKS)
def test_a_decoder_writes_what_the_search_does(name, search):
    assert_decodes(name, search, "cpu")


@pytest.mark.parametrize("search", SEARCHES)
def test_max_length_counts_the_prompt_and_may_be_1(search):
    compiled = shared_writer("transformer")
    model = compiled.loaded(search)
    for most in (1, 2):
        results = expected(compiled, SEARCHES[search], max_length=most)
        assert_writes(model.run(arrays_for(model, max_length=most)), results)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_max_length_of_0_still_gives_a_row_for_each_example(search, tmp_path):
    """A Loop without a turn would give its stacked outputs no batch size."""
    compiled = shared_writer("rnn")
    arrays = arrays_for(compiled.loaded(search), max_length=0)
    outputs = plain_session(compiled, search, tmp_path)(**arrays)
    assert outputs["target"].shape == (4, 1)
    assert_writes(outputs, expected(compiled, SEARCHES[search], max_length=1))


def test_temperature_and_top_k_are_inputs():
    compiled = shared_writer("attention")
    model, greedy = compiled.loaded("sampled"), expected(compiled, {})
    for settings in ({"temperature": 3.0, "top_k": 0}, {"temperature": 1.0, "top_k": VOCAB}):
        assert_writes(model.run(arrays_for(model, **settings)), expected(compiled, settings))
    assert_writes(model.run(arrays_for(model, temperature=0)), greedy)
    assert_writes(model.run(arrays_for(model, top_k=1)), greedy)


def test_a_length_penalty_favours_longer_texts():
    searches = {f"beam{n}": {"beam": 4, "length_penalty": n} for n in (0, 5)}
    compiled, lengths = writer("gnmt", searches=searches, bias=np.eye(VOCAB)[END] * 2), []
    for key, search in searches.items():
        model = compiled.loaded(key)
        outputs = model.run(arrays_for(model))
        assert_writes(outputs, expected(compiled, search))
        lengths.append(outputs["target_lengths"].sum())
    assert lengths[0] < lengths[1]


def test_the_loop_stops_when_every_row_has_ended():
    compiled = writer("rnn", bias=np.eye(VOCAB)[END] * 50)
    model = compiled.loaded("greedy")
    outputs = model.run(arrays_for(model, max_length=1000))
    assert written(outputs) == [[END], [5, 4, 7, END], [6, END], [END]]
    assert outputs["target"].shape == (4, 4)


@pytest.mark.parametrize("search", ["greedy", "beam"])
def test_a_tie_goes_to_the_lower_id(search):
    bias = np.isin(range(VOCAB), [5, 6, 8, 9]) * 9
    model = writer("rnn", weight=np.zeros((VOCAB, 4)), bias=bias).loaded(search)
    assert written(model.run(arrays_for(model, prompts=NO_PROMPTS))) == [[5] * MAX_LENGTH] * 4


def test_padding_the_start_token_and_unused_ids_are_never_written(tmp_path):
    never = [PAD, START, *range(6, VOCAB)]
    searches = SEARCHES | {"beam": {"beam": 6, "length_penalty": 1}}  # wider than the choice
    target = TEXT | {"vocabulary": ["a", "b"]}
    compiled = writer("gpt", target, searches, bias=np.isin(range(VOCAB), never) * 30)
    for key, search in searches.items():
        model = compiled.loaded(key)
        outputs = model.run(arrays_for(model, prompts=NO_PROMPTS))
        assert_writes(outputs, expected(compiled, search, NO_PROMPTS, never))
    model, run = compiled.loaded("sampled"), plain_session(compiled, "sampled", tmp_path)
    for edge, token in ((0, UNKNOWN), (1, 5)):
        noise = np.full_like(NOISE, edge)
        outputs = run(**arrays_for(model, prompts=NO_PROMPTS, noise=noise, temperature=1e3))
        assert written(outputs) == [[token] * MAX_LENGTH] * 4


def test_a_model_of_windows_never_ends_its_text():
    compiled = writer("rnn", TEXT | {"window": 8}, bias=np.eye(VOCAB)[END] * 50)
    for key, search in SEARCHES.items():
        model = compiled.loaded(key)
        results = expected(compiled, search, never=(PAD, START, END))
        assert_writes(model.run(arrays_for(model)), results)


@pytest.mark.parametrize("search", SEARCHES)
def test_plain_onnxruntime_needs_only_the_source(search, tmp_path):
    compiled = shared_writer("attention")
    run, arrays = plain_session(compiled, search, tmp_path), arrays_for(compiled.loaded(search))
    del arrays["target_prompt"], arrays["target_prompt_lengths"]
    assert_writes(run(**arrays), expected(compiled, SEARCHES[search], NO_PROMPTS))
    one_for_all = run(**arrays, target_prompt=np.array([[6, 4, PAD]]))
    assert_writes(one_for_all, expected(compiled, SEARCHES[search], [[6, 4]] * 4))


def test_a_text_stops_at_the_last_learned_position(tmp_path):
    run = plain_session(writer("gpt", TEXT | {"window": 8}), "greedy", tmp_path)
    prompt = {"target_prompt": np.array([[4]]), "target_prompt_lengths": np.array([1])}
    assert run(**prompt, max_length=np.array(99))["target_lengths"].tolist() == [8]


def loop_body(compiled, entry, tmp_path):
    nodes = onnx.load(compiled.export(entry, tmp_path / "model.onnx")).graph.node
    (loop,) = (node for node in nodes if node.op_type == "Loop")
    return loop.attribute[0].g


def growing(body):
    """The carried tensors that a turn hands on with something joined to them."""
    makers = {name: node for node in body.node for name in node.output}

    def joined(name):
        while (node := makers.get(name)) and node.op_type in ("Identity", "Gather"):
            name = node.input[0]
        return node and node.op_type == "Concat"

    pairs = zip(body.input[2:], body.output[1:], strict=False)
    return {given.name.split("/")[-1].split("#")[0] for given, kept in pairs if joined(kept.name)}


@pytest.mark.parametrize(
    ("name", "entry", "states"),
    [
        *[(name, "greedy", set()) for name in ("peeky", "gnmt", "convolution", "map")],
        ("rnn", "sampled", set()),
        ("attention", "beam", {"tokens"}),
        ("gpt", "greedy", {"keys", "values"}),
        ("rnn", "plain_greedy", {"seen"}),
    ],
)
def test_only_caches_and_the_text_itself_grow(name, entry, states, tmp_path):
    assert growing(loop_body(shared_writer(name), entry, tmp_path)) == states


def test_what_does_not_change_is_outside_the_loop(tmp_path):
    body = loop_body(shared_writer("gnmt"), "greedy", tmp_path)
    kinds = [node.op_type for node in body.node]
    assert not any(node.name.startswith("encoder") for node in body.node)
    assert (kinds.count("LSTM"), kinds.count("MatMul")) == (2, 4)  # not the memory's keys
    assert len(kinds) <= 50


def test_the_op_of_the_manual_decodes_with_its_step_and_without(monkeypatch, request, tmp_path):
    manual = (ROOT / "docs" / "extending.md").read_text(encoding="utf-8")
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[1], {"__name__": "manual"})
    request.addfinalizer(lambda: REGISTRY.pop("running_sum"))
    monkeypatch.setitem(NETWORKS, "summed", [*WORDS, "running_sum"])
    assert_decodes("summed", "beam", "cpu")
    assert not growing(loop_body(shared_writer("summed"), "greedy", tmp_path))
    monkeypatch.delattr(REGISTRY["running_sum"], "step")
    assert_decodes("summed", "beam", "cpu")
    assert growing(loop_body(shared_writer("summed"), "greedy", tmp_path)) == {"seen"}


def test_a_decoder_is_the_same_file_each_time(tmp_path):
    paths = [writer("transformer").export("beam", tmp_path / f"{n}.onnx") for n in range(3)]
    assert len({path.read_bytes() for path in paths}) == 1


@pytest.mark.parametrize("search", SEARCHES)
def test_a_decoder_leaves_no_attribute_to_a_default(search, tmp_path):
    path = shared_writer("transformer").export(search, tmp_path / "model.onnx")
    assert not left_to_defaults(onnx.load(path))
