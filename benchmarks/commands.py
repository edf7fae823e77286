"""Each command and Python entry: on every shipped spec, and on inputs of ten times the usual size.

python benchmarks/commands.py [shipped] [sizes] [large]

A command is a whole process: CPU seconds, user and system, and peak MB. A Python entry is one call
in a process that has imported everything: CPU seconds.
"""

import argparse
import contextlib
import io
import os
import random
import resource
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import PIL.Image
import yaml
from timing import NETC, SPECS, compile_netc, print_columns, print_machine, print_row, run_process

import netc

Job = tuple[list[object], Callable[[], object]]  # a command's arguments, and the same as a call
ON_SHIPPED = ("check", "draw", "build", "export", "inspect")
ON_SIZES = ("check", "draw", "build", "train", "export", "verify", "inspect", "run", "eval")
PICTURES = """
params: {depth: 10}
inputs:
  image: {type: image, shape: [3, 16, 16]}
  label: {type: class, classes: auto}
blocks:
  residual:
    - conv: {filters: 16, kernel: 3, pad: 1}
    - batchnorm
    - relu
    - conv: {filters: 16, kernel: 1}
    - add: {from: [conv2, input]}
layers:
  - conv: {filters: 16, kernel: 4, stride: 4}
  - residual: {repeat: $depth}
  - flatten
  - dense: {units: $label.classes, predicts: label}
train: {epochs: 1, batch: 100}
"""
TEXTS = """
inputs:
  text: {type: text, tokens: word, vocab: auto}
  label: {type: class, classes: auto}
layers:
  - embed: {from: text, size: 64}
  - conv: {filters: 16, kernel: 3, pad: 1}
  - globalmaxpool
  - dense: {units: $label.classes, predicts: label}
train: {epochs: 1, batch: 100}
"""
LARGE = """
inputs: {x: {type: tensor, shape: [4]}}
layers: [dense: {units: 8192, act: tanh, repeat: 10}, dense: 2]
"""


@dataclass(frozen=True)
class Case:
    name: str
    spec: Path
    overrides: list[str]
    data: Path | None = None

    def jobs(self, folder: Path) -> dict[str, Job]:
        spec, data, model = self.spec, self.data, folder / "model.onnx"
        drawing, results = folder.with_suffix(".svg"), folder.with_suffix(".csv")
        given = [
            spec,
            *(f"--set={text}" for text in self.overrides),
            *["--data", data] * bool(data),
        ]
        options = {"overrides": self.overrides, "data": data}
        return {
            "check": (given, lambda: netc.check(spec, **options)),
            "draw": ([*given, "-o", drawing], lambda: netc.draw(spec, drawing, **options)),
            "build": ([*given, "-o", folder], lambda: netc.build(spec, folder, **options)),
            "train": ([*given, "-o", folder], lambda: netc.train(spec, folder, **options)),
            "export": ([folder], lambda: netc.export(folder)),
            "verify": ([folder], lambda: netc.verify(folder)),
            "inspect": ([model], lambda: netc.inspect(model)),
            "run": ([model, data, "-o", results], lambda: netc.run(model, data, output=results)),
            "eval": ([model, "--data", data], lambda: netc.evaluate(model, data)),
        }


def shipped_cases() -> list[Case]:
    """Modules start from a seed, and open classes are ten, so that nothing is downloaded."""
    cases = []
    for path in sorted(SPECS.rglob("*.yaml")):
        document = yaml.safe_load(path.read_text(encoding="utf-8"))
        modules, inputs = document.get("modules", {}), document.get("inputs", {})
        overrides = [f"modules.{n}.weights=null" for n, m in modules.items() if "weights" in m]
        if "source" not in document.get("data", {}):
            unsized = (name for name, field in inputs.items() if field.get("classes") == "auto")
            overrides += [f"inputs.{name}.classes=10" for name in unsized]
        cases.append(Case(path.relative_to(SPECS).with_suffix("").as_posix(), path, overrides))
    return cases


def picture_case(home: Path, layers: int = 50, classes: int = 10, files: int = 1000) -> Case:
    name, draw = f"{layers:,} layers, {classes:,} classes, {files:,} files", random.Random(0)
    data = Path(tempfile.mkdtemp(dir=home))
    for number in range(files):
        (folder := data / f"class{number % classes}").mkdir(exist_ok=True)
        PIL.Image.frombytes("RGB", (16, 16), draw.randbytes(768)).save(folder / f"{number}.png")
    (spec := home / "pictures.yaml").write_text(PICTURES)
    return Case(name, spec, [f"depth={layers // 5}"], data)


def text_case(home: Path, words: int = 5000, length: int = 50, rows: int = 2000) -> Case:
    name, draw = f"{words:,} words, {length:,} in a text", random.Random(0)
    texts = (" ".join(f"w{draw.randrange(words)}" for _ in range(length)) for _ in range(rows))
    lines = (f"{text},{'ab'[number % 2]}\n" for number, text in enumerate(texts))
    (data := home / f"texts{words}_{length}.csv").write_text("text,label\n" + "".join(lines))
    (spec := home / "texts.yaml").write_text(TEXTS)
    return Case(name, spec, [], data)


def size_cases(home: Path) -> list[Case]:
    """The usual size of each kind, then one thing at a time ten times as large."""
    pictures = [{}, {"layers": 500}, {"classes": 100}, {"files": 10_000}]
    texts = [{}, {"words": 50_000}, {"length": 500}]
    return [*(picture_case(home, **n) for n in pictures), *(text_case(home, **n) for n in texts)]


def large_case(home: Path) -> Case:
    """Its weights are past protobuf's 2 GiB."""
    (data := home / "rows.csv").write_text("a,b,c,d\n1,2,3,4\n")
    (spec := home / "large.yaml").write_text(LARGE)
    return Case("2.4 GB of weights", spec, [], data)


def cpu_seconds() -> float:
    """Of this process, and of the children that have ended."""
    owners = resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN
    return sum(sum(resource.getrusage(owner)[:2]) for owner in owners)


def time_command(name: str, job: Job) -> str:
    began = cpu_seconds()
    process = run_process([*NETC, name, *job[0]])
    return f"{cpu_seconds() - began:.2f} s, {process.megabytes:,.0f} MB"


def time_entry(name: str, job: Job) -> str:
    began = cpu_seconds()
    with contextlib.redirect_stderr(io.StringIO()):
        job[1]()
    return f"{cpu_seconds() - began:.3f} s"


def timings(case: Case, names: Sequence[str], measure: Callable[[str, Job], str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch  # no case finds its images decoded already
        jobs = case.jobs(Path(scratch, "build"))
        return [measure(name, jobs[name]) for name in names]


def print_table(
    title: str, cases: list[Case], names: Sequence[str], measure: Callable[[str, Job], str]
) -> None:
    print_columns(title, *(f"`{name}`" for name in names))
    for case in cases:
        print_row(case.name, *timings(case, names, measure))
    print()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="shipped|sizes|large")
    parts = parser.parse_args().parts or ["shipped", "sizes", "large"]
    compile_netc()
    print_machine()
    with tempfile.TemporaryDirectory() as scratch:
        tables = [("Shipped spec", shipped_cases(), ON_SHIPPED)] if "shipped" in parts else []
        tables += [("Size", size_cases(Path(scratch)), ON_SIZES)] if "sizes" in parts else []
        # The commands come first: a child's peak size starts from its parent's.
        for title, cases, names in tables:
            print_table(f"{title}: command", cases, names, time_command)
        if "large" in parts:
            names = ("build", "export", "verify", "inspect", "run")
            print_table("Large: command", [large_case(Path(scratch))], names, time_command)
        timings(picture_case(Path(scratch), 5, 2, 20), ON_SIZES, time_entry)  # for the imports
        for title, cases, names in tables:
            # As a command, most of `verify` is importing torch, so shipped specs have it only here.
            print_table(f"{title}: Python", cases, [*dict.fromkeys([*names, "verify"])], time_entry)


if __name__ == "__main__":
    main()
