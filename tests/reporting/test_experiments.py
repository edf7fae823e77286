"""The commands of docs/networks.md."""

import re
import shlex
from pathlib import Path

import netc
from netc.api.variants import combinations

ROOT = Path(__file__).parents[2]


def test_every_variant_in_the_docs_compiles():
    page = (ROOT / "docs/networks.md").read_text(encoding="utf-8").replace("\\\n", "")
    commands = list(map(shlex.split, re.findall(r"^netc train (.*)", page, re.M)))
    assert {ROOT / words[0] for words in commands} == set(ROOT.glob("specs/experiments/*.yaml"))
    for spec, *words in commands:
        sweeps = [word for word in words if "=" in word and not word.startswith("seed=")]
        for settings in combinations(sweeps):
            changes = [f"{key}={value}" for key, value in settings.items()]
            assert netc.check(ROOT / spec, overrides=changes).parameters
