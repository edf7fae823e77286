import re

import pytest

from netc.spec import compile_spec
from tests.support import ROOT

PAGE = (ROOT / "docs" / "spec.md").read_text(encoding="utf-8")
EXAMPLES = re.findall(r"```yaml\n(.*?)```", PAGE, re.DOTALL)


@pytest.mark.parametrize("index", range(len(EXAMPLES)))
def test_the_examples_compile_without_a_warning(write, index):
    write(EXAMPLES[0], "digits.yaml")
    remarks = compile_spec(write(EXAMPLES[index])).remarks
    assert [remark for remark in remarks if remark.severity != "note"] == []


def test_the_example_of_set_works(write):
    network = compile_spec(write(EXAMPLES[0]), re.findall(r"--set (\S+=\S+)", PAGE))
    assert network.graph.outputs[0].type.shape == (3,)
