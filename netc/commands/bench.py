import re
from typing import TYPE_CHECKING, Annotated

import typer

from . import options
from .printing import print_json, print_table, remark, reported

if TYPE_CHECKING:
    from netc_runtime.benchmarking import Benchmark, Timing

_PERCENTILES = ("p50", "p90", "p99")


def _batches(values: list[str]) -> list[int]:
    words = [word for value in values for word in value.split(",")]
    if wrong := [word for word in words if not re.fullmatch(r" *[0-9]{1,12} *", word)]:
        raise typer.BadParameter(f"`{wrong[0]}` is not a whole number", param_hint="--batch")
    return list(map(int, words))


def _sizes(values: list[str]) -> dict[str, int]:
    sizes = {}
    for value in values:
        if not (match := re.fullmatch(r"(.+)=([0-9]{1,12})", value)):
            raise typer.BadParameter(f"`{value}` is not AXIS=N", param_hint="--size")
        sizes[match[1]] = int(match[2])
    return sizes


def _print_layers(timings: "list[Timing]") -> None:
    columns = [{layer.name: layer for layer in timing.layers} for timing in timings]
    rows = [["layer", *(cell for t in timings for cell in (f"ms at {t.batch}", "share"))]]
    for name in dict.fromkeys(name for column in columns for name in column):
        rows.append([name])
        for layer in (column.get(name) for column in columns):
            rows[-1] += [f"{layer.milliseconds:,.3f}", f"{layer.share:.1%}"] if layer else ["", ""]
    if len(rows) > 1:
        print()
        print_table(rows, "<" + ">>" * len(timings))


def _print(found: "Benchmark") -> None:
    print(f"{found.target} {found.precision}, loaded in {found.load_seconds:.2f} s")
    if found.device != "cpu":
        print(f"CUDA graphs: {found.graphs}")
    for label, shapes in (("in", found.batches[0].inputs), ("out", found.batches[0].outputs)):
        print(f"{label}:", ", ".join(f"{name} {shape}" for name, shape in shapes.items()))
    if found.sizes:
        print("free axes:", *(f"{axis}={size}" for axis, size in found.sizes.items()))
    heading = ["batch", "runs", *(f"{key} ms" for key in _PERCENTILES), "examples/s", "memory MB"]
    rows = [
        [
            timing.batch,
            timing.runs,
            *(f"{timing.latency_ms[key]:,.3f}" for key in _PERCENTILES),
            f"{timing.examples_per_second:,.1f}",
            round(timing.memory_mb),
        ]
        for timing in found.batches
    ]
    if any(timing.gpu_memory_mb for timing in found.batches):
        heading.append("GPU MB")
        for row, timing in zip(rows, found.batches, strict=True):
            row.append(round(timing.gpu_memory_mb or 0))
    print()
    print_table([heading, *rows], ">" * len(heading))
    _print_layers(found.batches)


def command(
    model_file: options.ModelFile,
    batch: Annotated[
        list[str] | None, typer.Option(metavar="N[,N...]", help="Batch sizes: 1 by default.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="To measure each batch size for.")] = 2.0,
    threads: Annotated[
        int | None, typer.Option(metavar="N", help="On the CPU: by default one for each core.")
    ] = None,
    size: Annotated[
        list[str] | None, typer.Option(metavar="AXIS=N", help="Of a free axis: 32 by default.")
    ] = None,
    max_length: Annotated[
        int | None, typer.Option(metavar="N", help="The most tokens that a decoder writes.")
    ] = None,
    layers: Annotated[bool, typer.Option(help="Also time each layer, under the profiler.")] = True,
    device: options.RunDevice = "auto",
    as_json: options.Json = False,
) -> None:
    """Measure a model's latency, throughput and memory, and the time of each layer."""
    from netc.api.inference import bench

    batches, sizes = _batches(batch or []), _sizes(size or [])
    with reported(as_json):
        found = bench(
            model_file,
            batch=batches,
            seconds=seconds,
            threads=threads,
            device=device,
            sizes=sizes,
            max_length=max_length,
            layers=layers,
        )
    remark(f"device: {found.device} ({found.device_reason})")
    (print_json if as_json else _print)(found)
