"""`netc check` and `netc build` on AlexNet, against a process that exports a hand-written one.

python benchmarks/building.py
"""

import statistics
import sys
import tempfile
from pathlib import Path

from timing import (
    HERE,
    NETC,
    SPECS,
    Process,
    compile_netc,
    print_ratio,
    print_ratio_heading,
    run_process,
)

SPEC = SPECS / "alexnet.yaml"
PEER = [sys.executable, HERE / "handwritten_alexnet.py"]
EXPORTERS = ("dynamo", "legacy")


def main() -> None:
    # Nothing heavy is imported here: a child's peak size starts from its parent's.
    compile_netc()
    runs: dict[str, list[Process]] = {}
    for _ in range(3):
        with tempfile.TemporaryDirectory() as folder:
            commands = [
                *[("check", [*NETC, "check", SPEC])] * 3,
                ("build", [*NETC, "build", SPEC, "-o", Path(folder, "build")]),
                *((name, [*PEER, Path(folder, f"{name}.onnx"), name]) for name in EXPORTERS),
            ]
            for name, command in commands:
                runs.setdefault(name, []).append(run_process(command))
    seconds = {name: statistics.median(p.seconds for p in found) for name, found in runs.items()}
    memory = {name: max(p.megabytes for p in found) for name, found in runs.items()}
    print_ratio_heading()
    for work in ("check", "build"):
        for name in EXPORTERS:
            remark = f"{memory[work]:,.0f} MB against {memory[name]:,.0f} MB"
            title, peer = f"`netc {work}`, whole process", f"a process that exports ({name})"
            print_ratio(title, seconds[work], peer, seconds[name], remark)


if __name__ == "__main__":
    main()
