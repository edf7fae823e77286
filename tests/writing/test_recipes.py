"""Each recipe's own commands, spec and code, on a little made-up data."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support import ROOT

from .calling import call, write_table

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
RECIPES = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", PAGE, re.DOTALL | re.MULTILINE))
ROWS = range(24)
NAMES = ["one", "two", "six"]


def digits():
    Path("digits/images").mkdir(parents=True)
    for row in ROWS:
        Image.new("L", (32, 32), row).save(f"digits/images/{row}.png")
    tags = [";".join(name for bit, name in enumerate(NAMES) if row >> bit & 1) for row in ROWS]
    return {"file": [f"{row}.png" for row in ROWS], "tags": tags}


def pairs():
    return {
        "german": [f"ein hund sieht {row} katzen" for row in ROWS],
        "english": [f"a dog sees {row + row % 2} cats" for row in ROWS],
        "match": [["yes", "no"][row % 2] for row in ROWS],
    }


def tagging():
    return {
        "sentence": [f"the dog saw {row}" + " cats" * (row % 2) for row in ROWS],
        "tags": ["O NOUN O O" + " NOUN" * (row % 2) for row in ROWS],
    }


def customers():
    numbers = np.random.default_rng(0).random((4, len(ROWS)))
    return {
        "customer_id": [f"C{row}" for row in ROWS],
        "signed up": [f"2024-01-{row + 1:02}" for row in ROWS],
        "age": numbers[0],
        "income": ["", *numbers[1, 1:]],
        "plan": [NAMES[row % 3] for row in ROWS],
        "city": [["York", "Bath", ""][row % 3] for row in ROWS],
        "support calls": numbers[2],
        "churned": ["no" if row % 6 else "yes" for row in ROWS],
        "spend": numbers[3],
    }


MAKERS = {maker.__name__: maker for maker in (digits, pairs, tagging, customers)}


def without_numbers(text):
    """Sizes follow from the data."""
    return re.sub(r"\d+", "", text)


@pytest.mark.parametrize("title", RECIPES)
def test_a_recipe(title, in_process):
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", RECIPES[title], re.DOTALL))
    name = re.search(r"--from-data (\w+)", blocks["sh"])[1]
    columns = MAKERS[name]()
    Path(name).mkdir(exist_ok=True)
    for split in ("train", "test"):
        write_table(columns, f"{name}/{split}.csv")
    for line in blocks["sh"].splitlines():
        call(line.removeprefix("netc ") + " --epochs 1" * line.startswith("netc train"))
    assert without_numbers(blocks["yaml"]) in without_numbers(Path(f"{name}.yaml").read_text())
    exec(blocks["python"], {})
