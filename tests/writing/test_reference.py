import re
import runpy

import pytest

from tests.ops.harness import built_in_ops
from tests.support import ROOT

GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))


@pytest.mark.parametrize("page", GENERATOR["PAGES"], ids=lambda page: page.name)
def test_the_committed_page_is_current(page):
    assert page.read_text("utf-8") == GENERATOR["generated"](page), "run python docs/generate.py"


def test_each_op_has_one_row():
    text = (ROOT / "docs" / "layers.md").read_text("utf-8")
    tables = "".join(re.findall(r"<!-- generated.*?<!-- end -->", text, re.DOTALL))
    rows = re.findall(r"^\| `(\w+)` \|", tables, re.MULTILINE)
    assert sorted(rows) == sorted(built_in_ops()), "name the op's file in a marker in layers.md"
    assert "| `batchnorm` | `eps: 1e-5`, `momentum: 0.1` |" in text
    assert "| `maxpool` | **`kernel`**, `stride`, `pad: 0`, `ceil: false` |" in text
