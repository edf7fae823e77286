"""Buffers, graphs, overlap and DLPack, on the CPU. Its torch tensors stand for those of a GPU."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import netc_runtime
from netc_runtime import checking, pieces
from netc_runtime.contract import Output
from netc_runtime.gpu import replays
from netc_runtime.gpu.buffers import Buffers
from netc_runtime.gpu.gate import Gate
from tests.data.samples import refused

from . import mixer, models, networks
from .mixer import assert_right, batch
from .pretend import Machine


@pytest.fixture
def machine(monkeypatch, tmp_path):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 8 * mixer.ROW_BYTES)
    return Machine(monkeypatch, tmp_path)


@pytest.fixture
def model(machine, tmp_path):
    return netc_runtime.load(mixer.save(tmp_path), "cuda", graphs=True)


def on_torch(feed):
    return {name: torch.from_numpy(array) for name, array in feed.items()}


def test_each_size_that_repeats_gets_a_graph(machine, model):
    feeds = mixer.a_b_a_smaller()
    assert_right([model.run(feed) for feed in feeds], feeds)
    assert model.graphs == "2 captured"
    assert [len(graph.runs) for graph in machine.graphs] == [1 + 4, 1 + 2]


def test_predict_replays_too(machine, model):
    found = [model.predict([n, n, n], "red")["scaled"] for n in range(5)]
    assert np.concatenate(found).tolist() == [[n, 2 * n, 3 * n] for n in range(5)]
    assert len(machine.graphs[0].runs) == 3


def test_graphs_are_bounded_by_number_and_by_weights(machine, model, monkeypatch):
    feeds = [batch(size) for size in range(1, 9) for _ in range(4)]
    with ThreadPoolExecutor(1) as other:
        assert_right(other.map(model.run, feeds), feeds)
    assert_right(map(model.run, feeds), feeds)
    assert len(machine.graphs) == 8
    monkeypatch.setattr(replays, "_WEIGHT_BYTES", 2 * model.path.stat().st_size)
    heavy = netc_runtime.load(model.path, "cuda", graphs=True)
    assert_right(map(heavy.run, feeds), feeds)
    assert heavy.graphs == "2 captured"


def test_a_failed_capture_is_reported_and_not_tried_again(machine, model):
    machine.outcomes["graph"] = "operation not permitted when stream is capturing"
    feeds = mixer.a_b_a_smaller()
    assert_right(map(model.run, feeds), feeds)
    assert model.graphs.startswith("off: a capture failed (operation not permitted")
    assert len(machine.graphs) == 1


def test_no_capture_while_another_thread_may_use_torch(machine, tmp_path, monkeypatch):
    model = netc_runtime.load(mixer.save(tmp_path), "cuda")
    for threads, expected in ((2, "0 captured"), (1, "1 captured")):
        monkeypatch.setattr(threading, "active_count", lambda threads=threads: threads)
        for _ in range(4):
            model.run(batch(2))
        assert model.graphs == expected


@pytest.mark.parametrize(
    ("graph", "keywords", "words"),
    [
        ("(float[N,2] x) => (float[N,2] y) { y = Neg(x) }", {"graphs": False}, "as asked"),
        ("(float[N,2] x) => (float[N,2] y) { y = Neg(x) }", {"profile": "p"}, "profiler"),
        ("(float[N,T] x) => (float[N,T] y) { y = Neg(x) }", {}, "free axes"),
        ("(float[N,2] x) => (int64[2,M] y) { y = NonZero(x) }", {}, "`NonZero`"),
        ("(float[N,2] x) => (float[N,2] y) { y = RandomNormalLike(x) }", {}, "`RandomNormalLike`"),
        (
            """(float[N,2] x) => (float[N,2] y) <float zero = {0}> {
                total = ReduceSum<keepdims = 0>(x)
                positive = Greater(total, zero)
                y = If<
                    then_branch = a () => (float[N,2] kept) { kept = Identity(x) },
                    else_branch = b () => (float[N,2] turned) { turned = Neg(x) }
                >(positive)
            }""",
            {},
            "`If`",
        ),
        ("(float[N,2] x) => (seq(float[N,2]) y) { y = SequenceConstruct(x) }", {}, "numeric"),
        (
            "(float[N,2] x, float k) => (float[N,2] y) <float k = {2}> { y = Mul(x, k) }",
            {},
            "optio",
        ),
    ],
)
def test_what_is_never_captured(machine, tmp_path, monkeypatch, graph, keywords, words):
    monkeypatch.chdir(tmp_path)
    path = models.save(tmp_path / "model.onnx", graph)
    model = netc_runtime.load(path, "cuda", **{"graphs": True} | keywords)
    for _ in range(5):
        model.run({"x": np.ones((2, 2), np.float32)})
    assert words in model.graphs
    assert not machine.graphs


def test_a_decoder_is_not_captured_or_cut(machine, tmp_path):
    texts = networks.sentences(12)
    gpu, cpu = (
        networks.Exported(tmp_path, networks.WRITER, device=name).model for name in ("cuda", "cpu")
    )
    assert "`Loop`" in gpu.graphs
    options = {"seed": 0, "temperature": 0.5, "max_length": 12}
    assert gpu.generate(texts, **options).texts() == cpu.generate(texts, **options).texts()


def test_a_large_batch_goes_in_equal_pieces_through_two_buffers(machine, model):
    (session,) = machine.sessions
    for rows in range(9, 70):
        session.runs.clear()
        assert_right([model.run(batch(rows))], [batch(rows)])
        addresses, shapes = zip(*(run["x"] for run in session.runs), strict=True)
        assert len(set(addresses)) == 2
        assert shapes == (shapes[0],) * -(-rows // 8)
        assert shapes[0][0] <= 8


def test_a_foreign_batch_is_never_cut(machine, tmp_path):
    graph = "(float[N,2] x) => (float[N,2] y) { y = Softmax<axis = 0>(x) }"
    model = netc_runtime.load(models.save(tmp_path / "model.onnx", graph), "cuda")
    assert model.run({"x": np.ones((50, 2), np.float32)})["y"].sum() == pytest.approx(2)


def test_streams_of_any_sizes_keep_their_order(model):
    random = np.random.default_rng(0)
    for count in (0, 1, 2, 3, 4, 9, 20):
        feeds = [batch(int(random.integers(1, 30)), seed) for seed in range(count)]
        assert_right(list(model.session.stream(feeds)), feeds)


def test_rows_stay_with_their_results_over_many_batches(model):
    feed = batch(700)
    found = model.predict(feed["x"], [models.KIND.labels[kind] for kind in feed["kind"]])
    assert_right([found], [feed])


def test_a_stream_may_be_interrupted_by_runs_or_dropped(model):
    feeds, before = [batch(5, seed) for seed in range(6)], threading.active_count()
    stream = model.session.stream(feeds)
    for feed in feeds[:4]:
        assert_right([next(stream), model.run(feeds[0])], [feed, feeds[0]])
    del stream
    assert threading.active_count() <= before


def test_the_next_copy_happens_during_a_run(machine, model, monkeypatch):
    """Each waits for the other, so taking turns would break the barrier."""
    meeting, fill, runs = threading.Barrier(2, timeout=20), Buffers.fill, machine.sessions[0].runs

    def slow_fill(self, feed):
        if threading.current_thread() is not threading.main_thread():
            meeting.wait()
        fill(self, feed)

    monkeypatch.setattr(Buffers, "fill", slow_fill)
    machine.before_run = lambda session: len(runs) < 3 and meeting.wait()
    assert_right([model.run(batch(32))], [batch(32)])
    assert len(runs) == 4


def test_strided_arrays_are_read_in_their_own_order(model):
    for rows in (3, 3, 3, 3, 20):
        feed = batch(rows) | {"x": np.asfortranarray(batch(rows)["x"])[::-1]}
        assert_right([model.run(feed)], [feed])


def test_tensors_come_back_as_tensors_that_later_runs_leave_alone(model):
    feeds = [*mixer.a_b_a_smaller(), batch(50)]
    results = [model.run(on_torch(feed)) for feed in feeds]
    assert {type(value) for result in results for value in result.values()} == {torch.Tensor}
    assert_right(results, feeds)
    assert model.graphs == "2 captured"
    assert_right([model.run(feeds[0] | on_torch({"x": feeds[0]["x"]}))], feeds[:1])


def test_a_strided_tensor_is_read_in_its_own_order(machine, tmp_path):
    model = netc_runtime.load(models.save(tmp_path / "a.onnx", models.FLATTEN), "cuda", graphs=True)
    for _ in range(5):
        found = model.run({"x": torch.tensor([[0.0, 1], [2, 3]], requires_grad=True).T})["y"]
        assert (found.tolist(), found.requires_grad) == ([0, 2, 1, 3], False)


def test_tensorrt_never_gets_more_rows_than_its_engine_has(machine, tmp_path):
    machine.tensorrt = 101300
    model = netc_runtime.load(mixer.save(tmp_path), "tensorrt", graphs=True)
    assert_right([model.run(on_torch(batch(37))), model.run(batch(37))], [batch(37)] * 2)
    options = next(iter(machine.sessions[0].options.values()))
    assert options["trt_profile_max_shapes"] == "x:8x3,kind:8"
    assert {run["x"][1][0] for session in machine.sessions for run in session.runs} == {8}


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"x": torch.zeros(2, 3, dtype=torch.bfloat16)}, "float32 [N, 3], not bfloat16 [2, 3]"),
        ({"x": torch.zeros(3, 3)}, "axis N has size 3"),
        ({"kind": torch.tensor([0, 3])}, "the id 3"),
    ],
)
def test_tensors_are_checked_like_arrays(model, change, words):
    model.run(on_torch(batch(2)))
    with refused("bad-input", words):
        model.run(on_torch(batch(2)) | change)


def test_a_tensor_from_elsewhere(model, monkeypatch):
    with refused("bad-input", "`x` is on GPU 0, and the model is on the CPU"):
        netc_runtime.load(model.path, "cpu").run(on_torch(batch(2)))
    monkeypatch.setattr(checking, "on_gpu", lambda value: True)
    with refused("bad-input", "only torch and CuPy"):
        model.run(batch(2) | {"x": object()})


@pytest.mark.parametrize("feed", [batch(2), batch(30), on_torch(batch(2))])
@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        ("BFCArena: Failed to allocate memory for requested buffer", "out-of-memory", "`x` ["),
        ("CUDNN failure 2: CUDNN_STATUS_ALLOC_FAILED", "out-of-memory", "memory on the cuda"),
        ("CUDA failure 700: illegal access\nfile=a.cc", "run-failed", "700: illegal access"),
    ],
)
def test_a_failed_run_is_an_error_and_the_next_works(machine, model, feed, text, code, words):
    def fail(session):
        machine.before_run = lambda session: None
        raise RuntimeError(text)

    machine.before_run = fail
    with refused(code, "mixer.onnx", words):
        model.run(feed)
    assert_right([model.run(batch(30))], [batch(30)])


@pytest.mark.parametrize("convert", [dict, on_torch])
def test_many_threads(model, convert):
    mixer.check_threads(model, (1, 4, 20), lambda feed: model.run(convert(feed)))
    assert "off" not in model.graphs
    assert model.graphs != "0 captured"


def test_a_capture_is_alone_on_the_gpu():
    gate, inside = Gate(), []

    def enter(way):
        with getattr(gate, way)():
            inside.append(way)
            threading.Event().wait(0.001)
            seen = list(inside)
            inside.remove(way)
        return seen

    with ThreadPoolExecutor(6) as pool:
        seen = list(pool.map(enter, (["shared"] * 5 + ["alone"]) * 20))
    assert all(ways == ["alone"] for ways in seen if "alone" in ways)


@pytest.mark.parametrize("bad", [-1, 3])
@pytest.mark.parametrize("form", [dict, on_torch])
def test_an_id_outside_the_table_gets_the_cpus_error(machine, tmp_path, bad, form):
    """CUDA's Gather would read zeros, or wrap."""
    graph = "(int64[N] kind) => (float[N] y) <float[3] t = {1, 2, 3}> { y = Gather(t, kind) }"
    path = models.save(tmp_path / "a.onnx", graph, [models.KIND], [Output("y", None, "numbers")])
    feed, words = {"kind": np.array([0, bad])}, f"the id {bad}; ids run from 0 to 2"
    with refused("bad-input", words):
        netc_runtime.load(path, "cpu").run(feed)
    with refused("bad-input", words):
        netc_runtime.load(path, "cuda").run(form(feed))
