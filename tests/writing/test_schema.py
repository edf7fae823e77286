import json
import re
from pathlib import Path

import pytest
from jsonschema import Draft7Validator

import netc
from netc.spec import compile_spec
from netc.spec.document import read
from tests.ops.harness import EXAMPLES
from tests.support import ROOT, SPECS

from .calling import call

INPUTS = "inputs: {x: {type: tensor, shape: [4]}, y: {type: class, classes: 2}}\n"
LAYERS = "layers: [dense: {units: 2, predicts: y}]\n"
SLIPS = [
    INPUTS,
    INPUTS + LAYERS + "trian: {}",
    INPUTS + "layers: [dens: 3]",
    INPUTS + "layers: [rellu]",
    INPUTS + "layers: [dense: {unit: 3}]",
    INPUTS + "layers: [dense: 0]",
    INPUTS + "layers: [dense: width]",
    INPUTS + "layers: [{dense: null, units: 3}]",
    INPUTS + "layers: [dense: {units: 3, act: rellu}]",
    INPUTS + "layers: [dense: {units: 3, bias: no}]",
    INPUTS + "layers: [dense: {units: 3, dropout: 50}]",
    INPUTS + "layers: [dense: {units: 3, init: kaiming}]",
    INPUTS + "layers: [flatten: 3]",
    INPUTS + "layers: [mse]",
    INPUTS + "blocks: {b: [dense: {unit: 3}]}\nlayers: [b]",
    INPUTS + "blocks: {b: [dense: 3]}\nlayers: [b: {repeat: twice}]",
    INPUTS + "blocks: {b: [dense: 3]}\nlayers: [b, rellu]",
    INPUTS + "blocks: {b: [desne: 3]}\nlayers: [b]",
    INPUTS + "modules: {b: {layers: [linear: 3]}}\nlayers: [b]",
    INPUTS + LAYERS + "modules: {m: {specs: a.yaml}}",
    INPUTS + LAYERS + "defaults: {conv: {kernel_size: 3}}",
    INPUTS + LAYERS + "entries: {a: {output: dense1}}",
    INPUTS + LAYERS + "data: {split: {val: 10}}",
    INPUTS + LAYERS + "train: {epoch: 3}",
    INPUTS + LAYERS + "train: {optimizer: adamm}",
    INPUTS + LAYERS + "train: {optimizer: {type: adam, momentum: 0.9}}",
    INPUTS + LAYERS + "train: {stages: [{seed: 1}]}",
    INPUTS + LAYERS + "train: {augment: [flip]}",
    LAYERS + "inputs: {x: {type: img}}",
    LAYERS + "inputs: {x: {type: image, shape: [32, 32, 3]}}",
    LAYERS + "inputs: {x: {type: tensor, vocab: 10}}",
]


@pytest.fixture(scope="module")
def validator():
    return Draft7Validator(netc.schema())


def faults(validator, document):
    return [error.json_path for error in validator.iter_errors(json.loads(json.dumps(document)))]


def test_the_command_gives_a_valid_schema_with_descriptions_and_defaults():
    call("schema -o netc.json")
    found = json.loads(Path("netc.json").read_text())
    assert found == json.loads(call("schema").stdout)
    Draft7Validator.check_schema(found)
    lrn = found["definitions"]["op.lrn"]
    assert "neighbouring channels" in lrn["description"]
    assert lrn["anyOf"][0]["properties"]["beta"]["default"] == 0.75
    assert "bad-option" in call("schema -o net.yaml", 1).stderr


def test_every_spec_that_we_have_validates(validator, write):
    page = (ROOT / "docs" / "spec.md").read_text(encoding="utf-8")
    examples = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    paths = [*SPECS.rglob("*.yaml"), *(ROOT / "tests/spec/fuzz").glob("*.yaml")]
    paths += [write(text, f"example{index}.yaml") for index, text in enumerate(examples)]
    found = {path.name: faults(validator, read(path).plain()) for path in paths}
    assert {name: places for name, places in found.items() if places} == {}


def test_each_ops_examples_and_a_resolved_spec_validate(validator):
    documents = [example.values[0] for example in EXAMPLES]
    documents.append(compile_spec(SPECS / "finetune.yaml").resolved)
    assert [document for document in documents if faults(validator, document)] == []


def test_a_block_can_be_named_almost_as_an_op_is(validator, write):
    path = write(INPUTS + "blocks: {dense2: [dense: 3]}\nlayers: [dense2]")
    assert faults(validator, compile_spec(path).resolved) == []


def test_only_this_version_of_the_format_validates(validator, write):
    assert faults(validator, read(write(INPUTS + LAYERS)).plain() | {"netc": 2}) == ["$.netc"]


@pytest.mark.parametrize("text", SLIPS)
def test_a_slip_fails_as_it_does_in_the_compiler(validator, write, text):
    assert not faults(validator, read(write(INPUTS + LAYERS)).plain())
    path = write(text)
    assert faults(validator, read(path).plain())
    with pytest.raises(netc.Error):
        compile_spec(path)
