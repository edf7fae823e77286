"""How fast a model runs, and in how much memory."""

import math
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path

import numpy as np

from ..data import Arrays, Error
from ..model import Model
from ..sampling import Sampling
from .profiling import LayerTime, Node, gpu_megabytes, layer_times, nodes_by_name, read_events
from .random_inputs import RandomInputs

_FEWEST_RUNS = 3
_WARM_UP = 0.1  # of the time that is measured
_GPU_WARM_UP_RUNS = 4  # the third run of a shape captures its CUDA graph
_PROFILED_RUNS, _PROFILED_SECONDS = 11, 0.5  # at most: the profiler keeps every event in memory


@dataclass(frozen=True)
class Timing:
    batch: int
    runs: int
    latency_ms: dict[str, float]  # of one run: min, p50, p90, p99, max and mean
    examples_per_second: float
    memory_mb: float  # how much more the process holds than before the model was loaded
    inputs: dict[str, list[int]]  # their shapes
    outputs: dict[str, list[int]]
    layers: Sequence[LayerTime] = ()
    gpu_memory_mb: float | None = None  # which, like `layers`, comes from the profiler


@dataclass(frozen=True)
class Benchmark:
    device: str
    device_reason: str
    graphs: str  # how many CUDA graphs were captured, or why none was
    target: str
    precision: str
    load_seconds: float
    sizes: dict[str, int]  # of the free axes
    batches: list[Timing]


def _resident_mb() -> float:
    import psutil  # `netc run` starts sooner without it

    return float(psutil.Process().memory_info().rss / 1e6)


def _repeat(
    model: Model, feed: Arrays, seconds: float, fewest: int = 1, most: float = math.inf
) -> list[float]:
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < fewest or (len(times) < most and time.perf_counter() < end):
        began = time.perf_counter()
        model.run(feed)
        times.append(time.perf_counter() - began)
    return times


def _shapes(arrays: Arrays) -> dict[str, list[int]]:
    return {name: list(a.shape) for name, a in arrays.items() if isinstance(a, np.ndarray)}


def _time(model: Model, inputs: RandomInputs, batch: int, seconds: float, before: float) -> Timing:
    feed = inputs.draw(batch)
    try:
        outputs = _shapes(model.run(feed))
    except Error as error:
        sizes = ", ".join(f"{axis}={size}" for axis, size in inputs.sizes.items())
        hint = f"the free axes had the sizes {sizes}; --size sets others" if sizes else None
        raise Error(error.code, error.message, error.hint or hint) from None
    _repeat(model, feed, seconds * _WARM_UP, 1 if model.device == "cpu" else _GPU_WARM_UP_RUNS)
    times = np.array(_repeat(model, feed, seconds, _FEWEST_RUNS)) * 1000
    ranks = {"min": 0, "p50": 50, "p90": 90, "p99": 99, "max": 100}
    latency = {name: float(np.percentile(times, rank)) for name, rank in ranks.items()}
    latency["mean"] = float(times.mean())
    rate, memory = batch * 1000 / latency["mean"], max(_resident_mb() - before, 0)
    return Timing(batch, len(times), latency, rate, memory, _shapes(feed), outputs)


def _profiled(
    timing: Timing, load: Callable[..., Model], feed: Arrays, nodes: Mapping[str, Node]
) -> Timing:
    with tempfile.TemporaryDirectory() as folder:
        model = load(profile=Path(folder, "profile"))
        try:
            _repeat(model, feed, _PROFILED_SECONDS, most=_PROFILED_RUNS)
        finally:
            path = model.end_profile()
        held = None if model.device == "cpu" else gpu_megabytes(read_events(path))
        return replace(timing, layers=layer_times(read_events(path), nodes), gpu_memory_mb=held)


def benchmark(
    load: Callable[..., Model],
    batches: Sequence[int],
    seconds: float,
    sizes: Mapping[str, int],
    sampling: Sampling,
    by_layer: bool,
) -> Benchmark:
    """`load` opens the model, and takes `profile`. The timed runs are not the profiled ones."""
    if not isinstance(seconds, Real) or not 0 <= float(seconds) < math.inf:
        raise Error("bad-option", f"`seconds` must be a number, 0 or more, not {seconds!r}")
    before, began = _resident_mb(), time.perf_counter()
    model = load()
    loading = time.perf_counter() - began
    inputs = RandomInputs(model, sizes, sampling)
    wanted = sorted(set(batches)) or [inputs.fixed_batch or 1]  # memory grows with each
    for batch in wanted:
        inputs.check(batch)
    timings = [_time(model, inputs, batch, seconds, before) for batch in wanted]
    if by_layer:
        nodes = nodes_by_name(model.path, from_spec=model.signature.contract is not None)
        timings = [_profiled(t, load, inputs.draw(t.batch), nodes) for t in timings]
    target, precision = model.form.target, model.form.precision
    return Benchmark(
        model.device,
        model.device_reason,
        model.graphs,
        target,
        precision,
        loading,
        inputs.sizes,
        timings,
    )
