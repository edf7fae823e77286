"""Specs that are made of other specs, and the resolved spec that stands alone."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import save_file

import netc
from netc.passes import function_hash, inline, parameter_count
from netc.spec import compile_spec, dump
from tests.support import Compiled

from .helpers import VECTOR, dense, failure, hash_of, relu, shapes, softmax

BASE = """
    params: {width: 3, double: $width * 2}
    inputs: {v: {type: tensor, shape: [4]}, label: {type: class, classes: 2}}
    defaults: {dense: {act: relu}}
    layers:
      - dense: $width
      - dense: {name: hidden, units: $double}
      - dense: {name: out, units: 2, act: null, predicts: label}
    data: {rows: [{v: [1, 2, 3, 4], label: 0}]}
    train: {optimizer: sgd, epochs: 3, clip: 1, best: {max: top1}}
"""


def test_extends_merges_by_key_and_by_layer_name(write):
    write(BASE, "parents/base.yaml")
    compiled = Compiled(
        write("""
        extends: parents/base.yaml
        params: {width: 5}
        layers:
          - dense: {name: hidden, act: null}
          - tanh: {after: hidden}
          - dense: 7
          - abs: {before: dense1}
        data: {source: rows.csv}
        train: {optimizer: {lr: 0.5}, clip: null, best: {min: loss}}
    """)
    )
    (x,) = compiled.sample(8)
    y = np.tanh(dense(compiled, "hidden", relu(dense(compiled, "dense1", abs(x)))))
    assert y.shape == (8, 10)
    compiled.assert_gives([x], dense(compiled, "out", relu(dense(compiled, "dense3", y))))
    settings = compiled.network.stages[0].settings
    assert (settings["optimizer"], settings["epochs"]) == (("SGD", {"lr": 0.5}), 3)
    assert "clip" not in settings
    assert compiled.network.resolved["train"]["best"] == {"min": "loss"}
    assert compiled.network.data["rows"] is None


def test_extends_replaces_a_layer_of_another_op_and_switches_one_off(write):
    write(BASE, "base.yaml")
    path = write(
        "extends: base.yaml\nlayers: [relu: {name: hidden}, dense: {name: dense1, when: false}]"
    )
    assert shapes(path) == {"out": (2, 4)}


def test_extends_merges_the_layers_of_blocks_and_the_short_forms(write):
    write(
        """
        params: {layers: [2, 3], type: a}
        inputs: {v: {type: tensor, shape: [4]}}
        init: {normal: 1}
        blocks: {pair: [dense: 2, expr: x + 1]}
        layers: [pair, dense: {name: d, each: {units: $layers}}]
    """,
        "base.yaml",
    )
    compiled = Compiled(
        write("""
        extends: base.yaml
        params: {layers: [5], type: b}
        init: {uniform: 1}
        blocks: {pair: [expr: {name: expr1, formula: x - 1}]}
    """)
    )
    (x,) = compiled.sample()
    compiled.assert_gives([x], dense(compiled, "d.0", dense(compiled, "pair1.dense1", x) - 1))


@pytest.mark.parametrize(
    ("layers", "code"),
    [
        ("[relu: {after: hiden}]", "unknown-name"),
        ("[dense: {name: out, before: hidden}]", "bad-option"),
        ("[relu: {after: hidden, before: out}]", "bad-option"),
        ("[relu: {name: a}, relu: {name: a}]", "duplicate-name"),
    ],
)
def test_extends_refuses_a_layer_that_it_cannot_place(write, layers, code):
    write(BASE, "base.yaml")
    assert failure(write(f"extends: base.yaml\nlayers: {layers}")).code == code


def test_imports_bring_blocks_and_their_params(write):
    write("params: {width: 3}\nblocks: {wide: [dense: $width]}", "library/a.yaml")
    write("imports: a.yaml\nblocks: {twice: [wide, wide]}", "library/b.yaml")
    path = write(VECTOR + "imports: [library/a.yaml, library/b.yaml]\nlayers: [twice]")
    assert shapes(path) == {"twice1.wide1.dense1": (3, 4), "twice1.wide2.dense1": (3, 3)}
    assert list(shapes(path, ["width=2"]).values()) == [(2, 4), (2, 2)]


def test_imports_that_disagree_need_the_spec_to_decide(write):
    write("params: {width: 3}\nblocks: {a: [dense: $width]}", "a.yaml")
    write("params: {width: 5}\nblocks: {b: [dense: $width]}", "b.yaml")
    text = VECTOR + "imports: [a.yaml, b.yaml]\nlayers: [a, b]\n"
    assert failure(write(text)).code == "duplicate-name"
    assert list(shapes(write(text + "params: {width: 2}")).values()) == [(2, 4), (2, 2)]


PICTURES = """
    params: {width: 3}
    inputs:
      image: {type: image, shape: [1, 2, 2], mean: 100, std: 50}
      label: {type: class, classes: names.txt}
    layers:
      - flatten
      - dense: {name: pool, units: $width, act: tanh}
      - dense: {name: fc, units: $label.classes}
      - softmax: {predicts: label}
"""
ON_TOP = """
    imports: parts/blocks.yaml
    inputs: {photo: {like: net.image}, kind: {like: net.label}}
    modules: {net: {spec: parts/pictures.yaml, set: {width: 5}, outputs: [pool, softmax1]}}
    layers:
      - net: {name: n, from: photo}
      - head: {name: top, from: n.pool}
      - average: {from: [top, n.softmax1], predicts: kind}
    data: {rows: [{photo: a.png, kind: "007"}]}
"""


@pytest.fixture
def on_top(write):
    write("007\n1e3\nUS$A\n", "parts/names.txt")
    write(PICTURES, "parts/pictures.yaml")
    write("blocks: {head: [dense: $kind.classes, softmax]}", "parts/blocks.yaml")
    return write(ON_TOP)


def test_another_spec_is_a_module_with_its_own_scaling(on_top):
    compiled = Compiled(on_top)
    (pixels,) = compiled.sample()
    pool = np.tanh(dense(compiled, "net.pool", (pixels.reshape(2, 4) - 100.0) / 50))
    assert pool.shape == (2, 5)
    members = [softmax(dense(compiled, name, pool)) for name in ("top.dense1", "net.fc")]
    compiled.assert_gives([pixels], np.mean(members, 0))
    assert compiled.network.fields["kind"]["labels"] == ("007", "1e3", "US$A")


def test_the_resolved_spec_stands_alone(on_top, write, tmp_path):
    child = write("extends: net.yaml\nlayers: [expr: {after: top, formula: x}]", "child.yaml")
    overrides = ["modules.net.set.width=7", "layers.average1.from=[expr1, top]"]
    overrides += ["layers.average1.predicts=null", "layers.expr1.formula=x * 1e-1"]
    for path, given in ((on_top, ()), (child, [*overrides, "layers.top.act=relu"])):
        network = compile_spec(path, given)
        copy = write(dump(network.resolved), "far/away/spec.yaml")
        (tmp_path / "parts").rename(tmp_path / "gone")
        again = compile_spec(copy)
        (tmp_path / "gone").rename(tmp_path / "parts")
        assert function_hash(inline(again.graph)) == function_hash(inline(network.graph))
        assert (again.resolved, again.fields) == (network.resolved, network.fields)
        assert again.data["base"] == network.data["base"] == tmp_path
    assert hash_of(child, ["layers.average1.from=[top, top]"]) != hash_of(on_top)


def test_a_build_folder_as_a_module_brings_what_was_fitted(write, tmp_path):
    member = write(
        """
        inputs: {v: {type: tensor}, pet: {type: class}}
        layers: [dense: {units: $pet.classes, predicts: pet}]
        data:
          rows: [{a: 1, b: 2, c: 3, pet: dog}, {a: 3, b: 2, c: 1, pet: cat}]
          bind: {v: [a, b, c]}
    """,
        "member.yaml",
    )
    netc.train(member, output=tmp_path / "member", epochs=1)
    network = compile_spec(
        write("""
        inputs: {v: {like: m.v}, pet: {like: m.pet}}
        modules: {m: {build: member}}
        layers: [m: {predicts: pet}]
    """)
    )
    assert network.fields["pet"]["labels"] == ("cat", "dog")
    assert (network.fields["v"]["shape"], network.fields["v"]["bind"]) == ((3,), ("a", "b", "c"))


def test_open_sizes_come_from_the_data_unless_set(write):
    path = write("""
        params: {classes: 10}
        inputs: {v: {type: tensor}, label: {type: class, classes: $classes}}
        layers: [dense: {units: $classes, predicts: label}]
    """)

    def fit(records, data, needed):
        return [{**record, "shape": (6,), "count": 3} for record in records]

    def shape(*arguments):
        return compile_spec(path, *arguments).graph.nodes[0].weights["weight"].shape

    assert [shape([], fit), shape(["classes=4"], fit), shape()] == [(3, 6), (4, 6), (10, 2)]


ALEXNET = """
    netc: 1
    name: AlexNet
    params: {classes: 1000}
    inputs:
      image: {type: image, shape: [3, 224, 224], resize: 256, mean: [123.7, 116.8, 103.9]}
      label: {type: class, classes: $classes}
    towers: 2
    defaults:
      conv: {act: relu}
      maxpool: {kernel: 3, stride: 2}
      lrn: {size: 5, k: 2, alpha: 1e-4, beta: 0.75, over: sum}
    layers:
      - conv: {name: conv1, filters: 96, kernel: 11, stride: 4, pad: 2, expect: [96, 55, 55]}
      - lrn
      - maxpool
      - conv: {name: conv2, filters: 256, kernel: 5, pad: 2, reads: own}
      - lrn
      - maxpool
      - conv: {name: conv3, filters: 384, kernel: 3, pad: 1, reads: all}
      - conv: {name: conv4, filters: 384, kernel: 3, pad: 1, reads: own}
      - conv: {name: conv5, filters: 256, kernel: 3, pad: 1, reads: own}
      - maxpool
      - flatten
      - dense: {name: fc6, units: 4096, act: relu, dropout: 0.5}
      - dense: {name: fc7, units: 4096, act: relu, dropout: 0.5}
      - dense: {name: fc8, units: $classes, towers: 1}
      - softmax: {name: probs, predicts: label}
    train:
      loss: cross_entropy(fc8, label)
      optimizer: {type: sgd, lr: 0.01, momentum: 0.9, weight_decay: 5e-4}
      schedule: {type: plateau, factor: 0.1}
      batch: 128
      augment: [crop, mirror, pca_colour]
      metrics: [top1, top5]
"""
RESIDUAL = """
    inputs: {image: {type: image, shape: [3, 4, 4]}}
    blocks:
      project:
        params: {width: null, stride: 1}
        layers: [conv: {name: 0, filters: $width, kernel: 1, stride: $stride, bias: false}]
      basic:
        params: {width: 64, stride: 1}
        layers:
          - conv: {name: conv1, filters: $width, kernel: 3, pad: 1, stride: $stride, bias: false}
          - batchnorm: {name: bn1, act: relu}
          - conv: {name: conv2, filters: $width, kernel: 3, pad: 1, bias: false}
          - batchnorm: {name: bn2}
          - project: {name: downsample, from: input, width: $width, stride: $stride,
                      when: $stride != 1 or $input.channels != $width}
          - add: {from: [bn2, downsample], act: relu}
    layers:
      - basic: {name: layer2, width: 128, each: {stride: [2, 1]}}
      - globalavgpool: {name: pool}
"""
FINE_TUNING = """
    inputs:
      image: {like: backbone.image}
      label: {type: class, classes: auto}
    modules:
      backbone: {spec: resnet18.yaml, weights: resnet18.safetensors, outputs: [pool]}
    layers:
      - backbone: {from: image}
      - dense: {name: head, units: $label.classes, predicts: label}
    data:
      source: labels.csv
      bind: {image: "photos/{file}", label: species}
      split: {val: 0.1, test: 0.1, seed: 0}
    train:
      loss: cross_entropy(head, label)
      best: {max: top1, patience: 5}
      stages:
        - {freeze: [backbone], epochs: 2}
        - {lr_scale: {backbone: 0.1}, epochs: 10}
"""


def test_alexnet_has_the_papers_parameters(write):
    assert parameter_count(inline(compile_spec(write(ALEXNET)).graph)) == 60_965_224


def test_a_residual_block_matches_pytorch(write):
    compiled = Compiled(write(RESIDUAL), overrides=["layers.layer2.width=4"])
    w = {name: torch.from_numpy(array) for name, array in compiled.weights.items()}

    def conv_bn(x, block, number, stride):
        y = F.conv2d(x, w[f"{block}.conv{number}.weight"], stride=stride, padding=1)
        keys = ("running_mean", "running_var", "weight", "bias")
        return F.batch_norm(y, *(w[f"{block}.bn{number}.{key}"] for key in keys))

    (pixels,) = compiled.sample()
    x = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
    for block, stride in (("layer2.0", 2), ("layer2.1", 1)):
        skip = F.conv2d(x, w[f"{block}.downsample.0.weight"], stride=2) if stride == 2 else x
        x = F.relu(conv_bn(F.relu(conv_bn(x, block, 1, stride)), block, 2, 1) + skip)
    compiled.assert_gives([pixels], x.mean((2, 3)))


def test_fine_tuning_finds_its_files_beside_the_spec(write, tmp_path):
    write(RESIDUAL, "resnet18.yaml")
    save_file({"x": np.zeros(1, np.float32)}, tmp_path / "resnet18.safetensors")
    network = compile_spec(write(FINE_TUNING))
    assert [found.location for found in network.pretrained] == [
        str(tmp_path / "resnet18.safetensors")
    ]
    assert network.data["location"] == str(tmp_path / "labels.csv")
    assert network.fields["image"]["bind"] == "photos/{file}"
    assert [stage.settings["epochs"] for stage in network.stages] == [2, 10]
    assert [remark.code for remark in network.remarks] == ["assumed-size"]
