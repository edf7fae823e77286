"""Runs netc from a checkout: `python cli.py check specs/alexnet.yaml`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    sys.path.insert(1, str(Path(__file__).resolve().parent / "runtime"))
    from netc.commands import main

    main()
