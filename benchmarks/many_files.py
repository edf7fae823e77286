"""The peak memory and the speed of `netc run` over 10,000 and 100,000 files, with a tiny model."""

import argparse
import os
import tempfile
from pathlib import Path

import PIL.Image
from timing import NETC, print_heading, print_row, run_process

SPEC = """
name: Tiny
inputs:
  image: {type: image, shape: [3, 8, 8]}
  label: {type: class, classes: 1000}
layers:
  - flatten
  - dense: {units: 1000, predicts: label}
"""
# A child's peak starts from this process's, which reading all the results would raise.
UNREAD = ["sh", "-c", 'exec "$@" > /dev/null', "sh"]
LINKS = 10_000  # to one file: ext4 allows 65,000


def make_folder(folder: Path, count: int) -> Path:
    folder.mkdir()
    for index in range(count):
        path = folder / f"{index:08}.jpg"
        if index % LINKS:
            os.link(folder / f"{index - index % LINKS:08}.jpg", path)
        else:
            PIL.Image.new("RGB", (16, 16), "teal").save(path)
    return folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs="+", default=[10_000, 100_000])
    counts = parser.parse_args().counts
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        (home / "tiny.yaml").write_text(SPEC)
        run_process([*NETC, "build", home / "tiny.yaml", "-o", home / "build"])
        folders = {count: make_folder(home / str(count), count) for count in counts}
        routes = {"stdout": [], "`--json`": ["--json"], "`-o FILE.csv`": ["-o", home / "out.csv"]}
        print_heading("Results to", "Files", "Peak MB", "Seconds", "Files/s")
        for route, options in routes.items():
            for count, folder in folders.items():
                command = [*NETC, "run", home / "build/model.onnx", folder, "--device", "cpu"]
                found = run_process([*UNREAD, *command, *options])
                figures = f"{found.megabytes:.0f}", f"{found.seconds:.1f}"
                print_row(route, f"{count:,}", *figures, f"{count / found.seconds:,.0f}")


if __name__ == "__main__":
    main()
