from pathlib import Path

import numpy as np
import pytest

import netc
import netc_runtime
from netc_runtime.gpu import providers
from netc_runtime.sessions import Settings
from tests.data.samples import refused

from . import mixer, models, networks

# Only the lack of a GPU skips these: with one, a provider that does not start is a failure.
MISSING = providers.missing_gpu()
pytestmark = [pytest.mark.gpu, pytest.mark.skipif(bool(MISSING), reason=f"no GPU: {MISSING}")]


@pytest.fixture(scope="module")
def alexnet(tmp_path_factory):
    spec = Path(__file__).parents[2] / "specs/alexnet.yaml"
    return netc.build(spec, tmp_path_factory.mktemp("alexnet")).models


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this build of torch has no CUDA")
    return torch


@pytest.fixture(params=["cuda", "cuda:1", "tensorrt"])
def device(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")
    obstacles = {
        "cuda:1": providers.missing_gpu(1),
        "tensorrt": providers.tensorrt_obstacle(Settings()),
    }
    if obstacle := obstacles.get(request.param):
        pytest.skip(obstacle)
    return request.param


@pytest.fixture
def model(tmp_path, device):
    return netc_runtime.load(mixer.save(tmp_path), device, graphs=True)


def photos(*shape):
    return np.random.default_rng(0).integers(256, size=(*shape, 224, 224, 3), dtype=np.uint8)


def test_every_compute_node_of_alexnet_is_on_the_gpu(alexnet):
    for path in alexnet:
        model = netc_runtime.load(path)
        assert (model.device, model.device_reason) == ("cuda", "a GPU was found")
        assert model.graphs == "0 captured"


@pytest.mark.parametrize("nhwc", [False, True])
def test_alexnet_matches_the_cpu_as_batches_change(alexnet, device, nhwc):
    """Two graphs, then a batch in pieces, then the first graph again."""
    cpu = netc_runtime.load(alexnet[0], "cpu")
    gpu = netc_runtime.load(alexnet[0], device, nhwc=nhwc, graphs=True)
    (a, b), name = photos(2, 3), gpu.inputs[0].name
    for images in (a, b, a, b, a, *[a[:1], b[:1]] * 3, photos(131), a):
        found, expected = (model.run({name: images})["probs"] for model in (gpu, cpu))
        np.testing.assert_allclose(found, expected, rtol=1e-4)
    assert gpu.graphs == "2 captured"


def test_a_b_a_then_a_smaller_batch(model):
    feeds = [*mixer.a_b_a_smaller(), mixer.batch(10_001), *mixer.a_b_a_smaller()]
    mixer.assert_right([model.run(feed) for feed in feeds], feeds)
    assert model.graphs == "2 captured"


def test_many_threads(model):
    mixer.check_threads(model, (1, 4, 9000))
    assert "off" not in model.graphs


def test_a_strided_array_is_bound_in_its_own_order(tmp_path):
    model = netc_runtime.load(models.save(tmp_path / "a.onnx", models.FLATTEN), "cuda", graphs=True)
    for _ in range(5):
        assert model.run({"x": np.float32([[0, 1], [2, 3]]).T})["y"].tolist() == [0, 2, 1, 3]


def test_torch_tensors_stay_on_the_gpu(model, torch):
    place = torch.device("cuda", model.session.gpu)
    feeds, results = [*mixer.a_b_a_smaller(), mixer.batch(10_001)], []
    with torch.cuda.stream(torch.cuda.Stream(place)):
        for feed in feeds:
            x, kind = (torch.from_numpy(feed[name]).to(place) for name in ("x", "kind"))
            torch.cuda._sleep(10_000_000)  # so the strided copy is still to come at the call
            results.append(model.run({"x": x.T.contiguous().T, "kind": kind}))
    assert {value.device for result in results for value in result.values()} == {place}
    mixer.assert_right([{k: v.cpu() for k, v in result.items()} for result in results], feeds)
    with refused("bad-input", "the id 3"):
        model.run({"x": x, "kind": torch.full_like(kind, 3)})


def test_cupy_arrays_stay_on_the_gpu(model):
    cupy, feeds = pytest.importorskip("cupy"), mixer.a_b_a_smaller()
    with cupy.cuda.Device(model.session.gpu):
        given = [{name: cupy.asfortranarray(cupy.array(v)) for name, v in f.items()} for f in feeds]
    results = [model.run(feed) for feed in given]
    mixer.assert_right([{k: v.get() for k, v in result.items()} for result in results], feeds)


def test_an_input_that_is_read_on_the_cpu_is_never_frozen_in_a_graph(tmp_path):
    graph = "(float[4] x, int64[2] shape) => (float[A,B] y) { y = Reshape(x, shape) }"
    model = netc_runtime.load(models.save(tmp_path / "a.onnx", graph), "cuda", graphs=True)
    for shape in [(1, 4)] * 4 + [(2, 2)]:
        assert model.run({"x": np.ones(4, "f"), "shape": np.array(shape)})["y"].shape == shape


def test_running_out_of_memory_is_an_error_and_the_next_run_works(tmp_path):
    graph = "(int64[1] n) => (float[M] y) { y = ConstantOfShape(n) }"
    model = netc_runtime.load(models.save(tmp_path / "a.onnx", graph))
    with refused("out-of-memory", "on the cuda"):
        model.run({"n": np.array([1 << 40])})
    assert model.run({"n": np.array([2])})["y"].tolist() == [0, 0]


def test_a_gpu_that_is_not_there(tmp_path):
    with refused("device", "there is no GPU 99"):
        netc_runtime.load(mixer.save(tmp_path), "cuda:99")


@pytest.mark.parametrize("device", ["tensorrt"], indirect=True)
def test_tensorrt_is_chosen_and_builds_its_engine_once(tmp_path, device):
    path, built = mixer.save(tmp_path, target="cuda"), []
    for rows in (2, 100):
        model = netc_runtime.load(path)
        mixer.assert_right([model.run(mixer.batch(rows))], [mixer.batch(rows)])
        built.append([engine.stat().st_mtime_ns for engine in tmp_path.rglob("*.engine")])
    assert model.device == device
    assert built[0] == built[1] != []


@pytest.mark.parametrize(
    ("document", "entry", "options"),
    [
        (networks.TRANSLATOR, "greedy", {}),
        (networks.TRANSLATOR, "beam", {"prompt": "a", "max_length": 5}),
        (networks.WRITER, "write", {"seed": 0}),
        (networks.WRITER, "write", {"seed": 0, "temperature": 0.5, "top_k": 3, "max_length": 12}),
    ],
)
def test_a_text_decoder_matches_the_cpu(tmp_path, document, entry, options):
    """With and without its optional inputs. `cuda` is an error if real work stays on the CPU."""
    texts = networks.sentences(5)
    found, expected = (
        networks.Exported(tmp_path, document, entry, device=device).model.generate(texts, **options)
        for device in ("cuda", "cpu")
    )
    assert found.texts() == expected.texts()


def test_a_pixel_decoder_matches_the_cpu(tmp_path):
    found, expected = (
        networks.Exported(tmp_path, networks.PAINTER, device=device).model.generate(n=3, seed=0)
        for device in ("cuda", "cpu")
    )
    assert (found.images() == expected.images()).all()
