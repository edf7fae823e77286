"""What it costs to be refused: each of the tests' inputs that are past a limit, as a whole process.

python benchmarks/refusals.py
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from timing import HERE, NETC, compile_netc, print_heading, print_row, run_process, shown

REFUSED = ["sh", "-c", '"$@"; test $? = 1', "sh", *NETC]


def write_inputs(home: Path) -> None:
    sys.path.insert(0, str(HERE.parent))
    import onnx

    from tests.importing.test_limits import TOO_LARGE
    from tests.spec.test_limits import PAST_A_LIMIT

    for name, (_, make) in PAST_A_LIMIT.items():
        (folder := home / "check" / name).mkdir(parents=True)
        for file, text in ({"0.yaml": made} if isinstance(made := make(), str) else made).items():
            (folder / file).write_text(text, encoding="utf-8")
    for name, make in TOO_LARGE.items():
        (folder := home / "import" / name).mkdir(parents=True)
        onnx.save(make(), folder / "0.onnx")


def main() -> None:
    compile_netc()
    print_heading("Command", "Inputs", "Slowest", "Largest")
    with tempfile.TemporaryDirectory() as scratch:
        # A child's peak size starts from this process's, so another one makes the inputs.
        with multiprocessing.Pool(1) as pool:
            pool.apply(write_inputs, [Path(scratch)])
        for command, options in (("check", []), ("import", ["-o", Path(scratch, "imported")])):
            found = {
                path.parent.name: run_process([*REFUSED, command, path, *options])
                for path in Path(scratch, command).glob("*/0.*")
            }
            slowest = max(found, key=lambda name: found[name].seconds)
            largest = max(process.megabytes for process in found.values())
            time = f"{shown(found[slowest].seconds)} ({slowest})"
            print_row(f"`{command}`", len(found), time, f"{largest:.0f} MB")


if __name__ == "__main__":
    main()
