"""What params, defaults, blocks, modules, ties and expressions compute, in both back ends."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from netc.ir import Start
from netc.passes import inline, parameter_count
from netc.spec import compile_spec
from tests.support import Compiled

from .helpers import VECTOR, dense, failure, relu, shapes, softmax, weights


def test_params_follow_from_one_another_and_from_inputs(write):
    path = write("""
        params: {base: 3, wide: $base * 2, out: $label.classes, sizes: {last: 7}}
        inputs: {v: {type: tensor, shape: [4]}, label: {type: class, classes: 5}}
        layers: [dense: $wide, dense: $dense1.channels / 2, dense: $sizes.last, dense: $out]
    """)
    assert list(shapes(path).values()) == [(6, 4), (3, 6), (7, 3), (5, 7)]
    for overrides in (["base=4", "sizes.last=2"], {"base": np.int64(4), "sizes.last": 2}):
        assert list(shapes(path, overrides).values()) == [(8, 4), (4, 8), (2, 4), (5, 2)]


def test_set_reaches_layers_blocks_and_sections(write):
    path = write("""
        params: {layers: 2, data: 1}
        inputs: {v: {type: tensor, shape: [4]}, y: {type: tensor, shape: [4]}}
        blocks: {short: [dense: 3]}
        layers: [dense: 5, short, expr: x * 2, dense: {name: out, units: 4, repeat: $layers}]
        train: {loss: "mse(out, y)", optimizer: sgd}
    """)
    overrides = ["layers.dense1.units=6", "blocks.short.dense1.units=2", "layers=1"]
    overrides += ["train.optimizer.lr=0.5", "data.split.val=0.3", "layers.expr1.formula=x * 3"]
    compiled = Compiled(path, overrides=overrides)
    assert compiled.network.stages[0].settings["optimizer"] == ("SGD", {"lr": 0.5})
    assert compiled.network.data["val"] == 0.3
    (x,) = compiled.sample()
    hidden = dense(compiled, "short1.dense1", dense(compiled, "dense1", x))
    assert hidden.shape == (2, 2)
    compiled.assert_gives([x], dense(compiled, "out.0", hidden * 3))


@pytest.mark.parametrize(
    ("setting", "code"),
    [
        ("widht=3", "unknown-name"),
        ("width", "bad-option"),
        ("width=", "bad-option"),
        ("width.inner=3", "unknown-name"),
        ("params.other=3", "unknown-name"),
        ("layers.dense9.units=3", "unknown-name"),
        ("layers.dense1=3", "bad-option"),
        ("layers.dense1.unit=3", "unknown-key"),
        ("inputs.v.shape.1=3", "unknown-name"),
        ("extends=other.yaml", "bad-option"),
        ("width=[1,", "yaml"),
        ("width=\udcff", "yaml"),
    ],
)
def test_a_set_that_would_change_nothing_is_an_error(write, setting, code):
    found = failure(write(VECTOR + "params: {width: 2}\nlayers: [dense: $width]"), [setting])
    assert (found.code, found.position.source.name) == (code, "--set")


def test_defaults_stay_beside_their_layers(write):
    compiled = Compiled(
        write("""
        inputs: {v: {type: tensor, shape: [4]}}
        defaults: {dense: {act: relu, units: 3}}
        blocks:
          plain: [dense: 5]
          own: {defaults: {dense: {act: tanh}}, layers: [dense: 2]}
        layers: [dense, plain, own, dense: {units: 6, act: null}]
    """)
    )
    (x,) = compiled.sample(8)
    y = dense(compiled, "plain1.dense1", relu(dense(compiled, "dense1", x)))
    y = np.tanh(dense(compiled, "own1.dense1", y))
    compiled.assert_gives([x], dense(compiled, "dense2", y))


def test_a_block_repeats_with_fresh_weights_and_its_own_conditions(write):
    compiled = Compiled(
        write("""
        params: {width: 3}
        inputs: {v: {type: tensor, shape: [4]}}
        blocks:
          step:
            params: {width: $width, gain: 1}
            layers:
              - dense: {name: main, units: $width, act: tanh}
              - dense: {name: skip, from: input, units: $width, when: $input.channels != $width}
              - expr: $gain * main + skip
        layers:
          - step: {name: a, repeat: 3, each: {gain: [2, 0.5]}}
          - step: {name: b, each: {width: [5, 5]}}
    """)
    )
    (x,) = compiled.sample()
    y = x
    for name, gain, projects in [
        *[("a.0", 2, True), ("a.1", 0.5, False), ("a.2", 0.5, False)],
        *[("b.0", 1, True), ("b.1", 1, False)],
    ]:
        assert (f"{name}.skip.weight" in compiled.weights) == projects
        skip = dense(compiled, f"{name}.skip", y) if projects else y
        y = gain * np.tanh(dense(compiled, f"{name}.main", y)) + skip
    compiled.assert_gives([x], y)


def test_each_varies_an_op_and_its_activation(write):
    compiled = Compiled(
        write(VECTOR + "layers: [dense: {name: d, each: {units: [3, 2], act: [relu, none]}}]")
    )
    (x,) = compiled.sample(8)
    compiled.assert_gives([x], dense(compiled, "d.1", relu(dense(compiled, "d.0", x))))


def test_a_block_param_can_be_named_as_the_keys_of_map_and_expr(write):
    path = write(
        VECTOR
        + """params: {n: 2}
blocks: {stack: {params: {layers: 1}, layers: [dense: {name: d, units: 4, repeat: $layers}]}}
layers: [stack: $n]"""
    )
    assert list(shapes(path)) == ["stack1.d.0", "stack1.d.1"]


def test_a_block_with_several_inputs_and_outputs(write):
    compiled = Compiled(
        write("""
        inputs: {p: {type: tensor, shape: [4]}, q: {type: tensor, shape: [2]}}
        blocks:
          mix:
            inputs: [left, right]
            layers:
              - dense: {name: narrow, from: left, units: $right.channels}
              - subtract: {name: gap, from: [narrow, right]}
            outputs: [gap, narrow]
        layers:
          - mix: {name: m, from: {right: q, left: p}}
          - mix: {name: n, from: [q, m], repeat: 2}
          - mix: {name: off, from: {right: q, left: m.narrow}, when: false}
        outputs: [n.gap, off]
    """)
    )
    p, q = compiled.sample()
    narrow = dense(compiled, "m.narrow", p)
    gap = dense(compiled, "n.0.narrow", q) - (narrow - q)
    compiled.assert_gives([p, q], dense(compiled, "n.1.narrow", gap) - (narrow - q), narrow)


def test_a_module_has_one_set_of_weights(write):
    compiled = Compiled(
        write("""
        inputs: {a: {type: tensor, shape: [3]}, b: {type: tensor, shape: [3]}}
        modules: {twin: [dense: {units: 3, act: tanh}]}
        layers:
          - twin: {name: left, from: a}
          - twin: {name: right, from: b, repeat: 2}
          - expr: abs(left - right)
    """)
    )
    assert list(compiled.weights) == ["twin.dense1.weight", "twin.dense1.bias"]

    def twin(x):
        return np.tanh(dense(compiled, "twin.dense1", x))

    a, b = compiled.sample()
    compiled.assert_gives([a, b], np.abs(twin(a) - twin(twin(b))))


def test_ties_share_a_weight_either_way_round(write):
    compiled = Compiled(
        write("""
        inputs: {v: {type: tensor, shape: [3]}}
        blocks: {inner: [dense: {name: w, units: 3}]}
        defaults: {dense: {units: 3, bias: false}}
        layers:
          - inner: {name: a}
          - dense: {name: b, tie: a.w.T}
          - dense: {name: c, tie: b}
          - dense: {name: d, tie: b.T}
          - dense: {name: e, tie: a.w}
    """)
    )
    assert parameter_count(inline(compiled.network.graph)) == 12
    assert len(list(compiled.model.parameters())) == 2
    (x,), w = compiled.sample(), compiled.weights["a.w.weight"]
    compiled.assert_gives([x], dense(compiled, "a.w", x) @ w @ w @ w.T @ w.T)


def test_a_deconv_can_take_the_weight_of_a_conv(write):
    compiled = Compiled(
        write("""
        inputs: {v: {type: tensor, shape: [2, 5, 5]}}
        layers:
          - conv: {name: down, filters: 3, kernel: 3, bias: false}
          - deconv: {filters: 2, kernel: 3, bias: false, tie: down}
    """)
    )
    (x,), w = compiled.sample(), torch.from_numpy(compiled.weights["down.weight"])
    compiled.assert_gives([x], F.conv_transpose2d(F.conv2d(torch.from_numpy(x), w), w))


def test_expressions_and_ports(write):
    compiled = Compiled(
        write("""
        params: {gain: 3}
        inputs: {v: {type: tensor, shape: [4]}}
        layers:
          - split: {name: class, parts: 2}
          - expr: {name: in, formula: "class.0 * sigmoid(class.1) - 2 ** -class / $gain"}
          - expr: max(in, 0.1) ** 2 / (1 + sum(abs(v), keep=true))
    """)
    )
    (x,) = compiled.sample(8)
    gated = x[:, :2] / (1 + np.exp(-x[:, 2:])) - 2 ** -x[:, :2] / 3
    compiled.assert_gives([x], np.maximum(gated, 0.1) ** 2 / (1 + abs(x).sum(1, keepdims=True)))


def test_map_runs_its_layers_along_a_named_axis(write):
    compiled = Compiled(
        write("""
        inputs: {clip: {type: tensor, shape: [frames, 2, 3, 3]}}
        layers:
          - map: {axis: frames, layers: [flatten, dense: {units: 4, act: tanh}]}
          - reduce: {axis: frames, how: max}
          - dense: 2
    """)
    )
    for spare in (0, 4):
        (x,) = compiled.sample(2, spare)
        each = np.tanh(dense(compiled, "dense2", x.reshape(2, -1, 18)))
        compiled.assert_gives([x], dense(compiled, "dense1", each.max(1)))


ENTRIES = """
    inputs: {v: {type: tensor, shape: [4]}, label: {type: class, classes: [a, b, c]}}
    layers:
      - dense: {name: code, units: 2, act: tanh}
      - dense: {name: scores, units: $label.classes}
      - softmax: {name: probs, predicts: label}
    entries:
      whole: {}
      parts: {outputs: [scores, code]}
      decode: {from: code}
      vote:
        inputs: {views: {type: tensor, shape: [view, 4]}}
        layers:
          - map: {axis: view, layers: [self]}
          - reduce: {name: mean, axis: view, predicts: label}
"""


@pytest.mark.parametrize("entry", ["whole", "parts", "decode", "vote"])
def test_entries_run_the_same_weights(write, entry):
    compiled = Compiled(write(ENTRIES), entry=entry)
    (x,) = compiled.sample(2, 2)
    code = x if entry == "decode" else np.tanh(dense(compiled, "code", x))
    scores = dense(compiled, "scores", code)
    expected = {"parts": [scores, code], "vote": [softmax(scores).mean(1)]}
    compiled.assert_gives([x], *expected.get(entry, [softmax(scores)]))
    assert list(compiled.entry.predicts.values()) == ["label"]


def test_an_entry_starts_from_the_inputs_that_the_network_reads(write):
    network = compile_spec(
        write("""
        inputs: {v: {type: tensor, shape: [4]}, y: {type: tensor, shape: [1], scale: standard}}
        layers: [dense: {name: out, units: 1}]
        train: {loss: "mse(out, y)", metrics: {gap: "mae(out, y)"}}
        entries: {flipped: {layers: [negate, self]}}
    """)
    )
    assert [value.name for value in network.entries[0].graph.inputs] == ["v"]


@pytest.mark.parametrize(
    ("entries", "code"),
    [
        ("{class: {}}", "bad-name"),
        ("{Model: {}, model: {}}", "bad-name"),
        ("{a_b: {}}", "duplicate-name"),
        ("{a: {layers: [dropout: {name: b, rate: 0.1}, self]}}", "duplicate-name"),
        ("{a: {layers: [self, dense: 2]}}", "bad-layer"),
        ("{a: {from: relu1}}", "bad-option"),
    ],
)
def test_an_entry_that_cannot_be_emitted_is_refused(write, entries, code):
    spec = VECTOR + f"layers: [dense: {{name: a_b, units: 4}}, relu]\nentries: {entries}"
    assert failure(write(spec)).code == code


def test_a_skipped_first_layer_keeps_the_fitted_scaling(write):
    path = write("""
        inputs: {v: {type: tensor, shape: [4], scale: standard}}
        layers: [dropout: {when: false}, dense: 2]
    """)
    assert {"v_scale.mean", "v_scale.std"} < weights(path).keys()


def test_the_nearest_init_wins(write):
    path = write("""
        inputs: {v: {type: tensor, shape: [T, 4]}}
        init: he
        blocks:
          plain: [dense: 4]
          own: {init: xavier, layers: [dense: 4]}
        layers:
          - dense: {name: a, units: 4}
          - dense: {name: b, units: 4, init: {bias: 1}}
          - plain: {name: c}
          - own: {name: d}
          - own: {name: e, init: {normal: 0.5}}
          - map: {axis: T, init: {uniform: 2}, layers: [dense: {name: f, units: 4}]}
    """)
    starts = {name: weight.start for name, weight in weights(path).items()}
    assert [starts[f"{name}.weight"] for name in ("a", "b", "c.dense1", "d.dense1")] == [
        *[Start("he")] * 3,
        Start("xavier"),
    ]
    assert starts["e.dense1.weight"] == Start("normal", 0.5)
    assert starts["f.weight"] == Start("uniform", 2)
    assert (starts["a.bias"], starts["b.bias"]) == (Start("constant", 0), Start("constant", 1))


@pytest.mark.parametrize(
    ("init", "warns"), [("zeros", True), ("0", True), ("{weight: 0}", True), ("{bias: 0}", False)]
)
def test_weights_that_all_start_at_zero_get_a_warning(write, init, warns):
    network = compile_spec(write(VECTOR + f"layers: [dense: {{units: 2, init: {init}}}]"))
    assert [remark.code for remark in network.remarks] == ["zero-weights"] * warns


@pytest.mark.parametrize("name", ["class", "0", "12", "self", "x", "torch", "nn", "lambda", "F"])
def test_awkward_layer_names_work(write, name):
    compiled = Compiled(
        write(
            VECTOR
            + f"""layers:
  - dense: {{name: {name}, units: 4}}
  - dense: {{name: next, units: 4, tie: {name}}}
  - add: {{from: [{name}, next]}}"""
        )
    )
    (x,) = compiled.sample()
    first = dense(compiled, name, x)
    compiled.assert_gives([x], first + dense(compiled, "next", first))


@pytest.mark.parametrize("name", ["train", "type", "a.b", "1st", "007", "a b", "a__b", "é", "''"])
def test_impossible_layer_names_are_refused(write, name):
    path = write(VECTOR + f"layers: [dense: {{name: {name}, units: 4}}, relu]")
    assert failure(path).code == "bad-name"


@pytest.mark.parametrize(
    ("layer", "code"),
    [
        ("dense: {units: 4, each: {from: [v, v]}}", "unknown-key"),
        ("dense: {units: 4, repeat: 2, each: {when: [true, false]}}", "unknown-key"),
        ("dense: {units: 4, repeat: 1, each: {bias: [true, false]}}", "bad-option"),
        ("expr: {formula: v * 2, from: first}", "bad-inputs"),
        ("expr: {formula: x * 2, from: [v, first]}", "bad-inputs"),
        ("expr: {formula: x * 2, init: he}", "bad-option"),
        ("relu: {name: me, from: me}", "unknown-name"),
        ("dense: {name: me, units: $me.channels}", "unknown-name"),
        ("dense: {name: me, units: 4, tie: me}", "unknown-name"),
        ("relu: {init: he}", "bad-option"),
        ("relu: {tie: first}", "bad-tie"),
        ("subtract: {from: {b: first, a: v}}", "bad-inputs"),
        ("batchnorm: {tie: first.T}", "bad-tie"),
        ("dense: {units: 4, act: batchnorm}", "bad-option"),
        ("dense: {units: 4, after: first}", "unknown-key"),
    ],
)
def test_no_key_is_dropped_in_silence(write, layer, code):
    path = write(VECTOR + f"layers:\n- dense: {{name: first, units: 4}}\n- {layer}")
    assert failure(path).code == code


def test_a_block_that_is_never_used_gets_warnings_for_its_ops_and_keys(write):
    blocks = """
        blocks:
          fine: {params: {width: null}, layers: [dense: $width]}
          spare: [fine: 3, rellu, map: {axis: T, layers: [dense: {unit: 3}]}]
        layers: [relu]
    """
    remarks = compile_spec(write(blocks + "    " + VECTOR)).remarks
    assert [(found.code, found.severity, found.context) for found in remarks] == [
        ("unknown-op", "warning", ", in the unused block `spare`"),
        ("unknown-key", "warning", ", in the unused block `spare`"),
    ]


@pytest.mark.parametrize(
    "layer", ["conv: {filters: 1, kernel: 5}", "maxpool: 5", "avgpool: {kernel: 5}"]
)
def test_an_input_smaller_than_the_window_is_refused(write, layer):
    path = write(f"inputs: {{v: {{type: tensor, shape: [1, 5, 5]}}}}\nlayers: [{layer}]")
    assert compile_spec(path).graph.outputs[0].type.shape == (1, 1, 1)
    assert failure(path, ["inputs.v.shape=[1, 5, 4]"]).code == "too-small"


def test_a_crop_needs_room_to_move_in(write):
    path = write("""
        inputs: {image: {type: image, shape: [1, 4, 6]}, y: {type: class, classes: 2}}
        layers: [flatten, dense: {units: 2, predicts: y}]
        train: {augment: [crop]}
    """)
    for setting in ([], ["inputs.image.resize=4"]):
        assert "no room" in compile_spec(path, setting).remarks[0].message
    for setting in ("inputs.image.resize=5", "train.augment=[crop: {pad: 1}]"):
        assert compile_spec(path, [setting]).stages[0].settings["augment"][0][0] == "Crop"
    outer = "inputs: {i: {like: m.image}}\nmodules: {m: {spec: net.yaml}}\nlayers: [m]"
    assert compile_spec(write(outer, "outer.yaml")).stages == ()


def test_a_steps_key_in_the_wrong_place_is_not_passed_down_to_it(write):
    train = "train: {repeat: {a: 1}, steps: [{update: dense1, loss: mean(dense1)}]}"
    assert failure(write(f"{VECTOR}layers: [dense: 1]\n{train}")).code == "unknown-key"
