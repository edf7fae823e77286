"""Texts, ragged inputs and noise in the front end: their lengths, ports, names and paths."""

import numpy as np
import pytest

import netc
from netc.backends.pytorch import write_train
from netc.spec import compile_spec
from tests.support import Compiled

from .helpers import failure, weights

TEXT = "inputs: {a: {type: text, vocab: 9}}\n"
TEXTS = "inputs: {a: {type: text, vocab: 9}, b: {type: text, vocab: 9}}\n"
READER = (
    "[embed: 4, conv: {filters: 4, kernel: 3, stride: 2, pad: 1},"
    " gru: {size: 2, bidirectional: true}, reduce: T]"
)
TRAINED = "layers: [{}, reduce: T, dense: 1]\ntrain: {{loss: 'mse(dense1, 0)'}}\n"


def test_a_translator_needs_no_predicts(write):
    path = write("""
        inputs:
          source: {type: text, tokens: word, vocab: 8000}
          target: {type: text, tokens: word, vocab: 6000}
        layers:
          - embed: {from: source, size: 256}
          - lstm: {name: encoder, size: 128, bidirectional: true}
          - shift: {from: target}
          - embed: 256
          - lstm: {name: decoder, size: 256, state: encoder}
          - attention: {name: context, from: decoder, memory: encoder, score: dot}
          - concat: {from: [decoder, context]}
          - dense: {units: 256, act: tanh}
          - dense: {name: logits, units: $target.vocab}
        train:
          loss: cross_entropy(logits, target)
        entries:
          translate: {generate: target, from: logits, beam: 4, max_length: 80}
          align: {outputs: [context.weights]}
    """)
    network = compile_spec(path)
    translate, align = network.entries
    assert (translate.decoding.beam, translate.decoding.max_length) == (4, 80)
    assert str(align.graph.outputs[0].type) == "[target_tokens, source_tokens]"
    assert [network.fields[name]["eos"] for name in ("source", "target")] == [False, True]
    assert network.remarks == ()


def test_a_gan_exports_only_its_generator(write):
    path = write("""
        inputs:
          real: {type: image, shape: [1, 28, 28], mean: 127.5, std: 127.5}
          z: {type: noise, shape: [100]}
        modules:
          generator:
            [{dense: 6272}, {reshape: [128, 7, 7]}, {deconv: {filters: 1, kernel: 4, stride: 4}}]
          critic: [{conv: {filters: 64, kernel: 4, stride: 2, pad: 1}}, flatten, {dense: 1}]
        layers:
          - generator: {name: fake, from: z}
          - critic: {name: on_real, from: real}
          - critic: {name: on_fake, from: fake}
        outputs: [fake]
        train:
          steps:
            - {update: critic, loss: "bce(on_real, 1) + bce(on_fake, 0)", repeat: 1}
            - {update: generator, loss: "bce(on_fake, 1)"}
    """)
    (entry,) = compile_spec(path).entries
    assert [node.module for node in entry.graph.nodes] == ["generator"]


@pytest.mark.parametrize(
    "rest",
    [
        "modules: {m: READER}\nlayers: [m: {from: a}, m: {from: b}, add: {from: [m1, m2]}]",
        "blocks: {k: READER, o: [k]}\nlayers: [o: {from: b}, o: {from: a}, add: {from: [o1, o2]}]",
        "modules: {m: {spec: other.yaml}}\n"
        "layers: [m: {from: b}, m: {from: a}, add: {from: [m1, m2]}]",
        "layers: [embed: {from: a, size: 4}, last]\n"
        "entries: {e: {layers: [self, self: {from: b}, add: {from: [self1, self2]}]}}",
        "modules: {m: {inputs: [q, k], layers: [attention: {from: q, memory: k}, last]}}\n"
        "layers: [embed: {from: a, size: 4}, embed: {from: b, size: 4},"
        " m: {from: [embed1, embed2]}, m: {from: [embed2, embed1]}, add: {from: [m1, m2]}]",
        "layers: [embed: {from: b, size: 4}, embed: {from: a, size: 4},"
        " multihead: {heads: 2, memory: embed1, repeat: 3, act: relu},"
        " lstm: {name: r, size: 4, act: elu, dropout: 0.1, repeat: 2}, concat: {from: [r.h, r.c]}]",
    ],
    ids=["module", "blocks", "spec", "self", "swapped", "repeats"],
)
def test_each_text_keeps_its_own_lengths(write, rest):
    write(f"{TEXT}layers: {READER}", "other.yaml")
    compiled = Compiled(write(TEXTS + rest.replace("READER", READER)))
    a, b = np.random.default_rng(0).integers(4, 9, (2, 2, 7))
    padded = [a, np.array([3, 7]), b, np.array([7, 2])]
    alone = [
        compiled.torch(a[[row], :m], np.array([m]), b[[row], :n], np.array([n]))[0]
        for row, (m, n) in enumerate([(3, 7), (7, 2)])
    ]
    compiled.assert_gives(padded, np.concatenate(alone))


def test_a_block_takes_lengths_only_if_it_reads_them(write):
    blocks = "blocks: {ahead: [gru: 4], outer: [ahead], end: [last]}\n"
    compiled = Compiled(write(TEXT + blocks + "layers: [embed: 4, outer, end]"))
    assert compiled.source.count("def forward(self, x: Tensor) ->") == 2
    assert "def forward(self, x: Tensor, lengths: Tensor) ->" in compiled.source
    compiled.assert_agree(spare=3)


@pytest.mark.parametrize(
    "rest",
    [
        "layers: [shift: {name: shift}, embed: {name: recur, size: 4},"
        " gru: {name: fill_padding, size: 2, bidirectional: true},"
        " attention: {name: attend, memory: recur}, multihead: {name: MultiHead, heads: 2},"
        " add: {from: [recur, fill_padding, attend, MultiHead]}]",
        "blocks: {multi_head: [dense: 4]}\nlayers: [embed: 4, multi_head, multihead: 2]",
        "blocks: {k: [embed: {name: lengths, size: 4}, last]}\nlayers: [k]",
        "layers: [embed: {name: a_lengths, size: 4}, last]",
    ],
)
def test_names_that_the_emitted_code_uses(write, rest):
    Compiled(write(TEXT + rest)).assert_agree(spare=3)


def test_a_layer_may_have_the_name_of_a_generating_entrys_method(write):
    layers = "layers: [shift, embed: {name: w_scores, size: 4}, dense: {units: 9, predicts: a}]\n"
    compiled = Compiled(write(TEXT + layers + "outputs: [w_scores]\nentries: {w: {generate: a}}"))
    assert compiled.torch(np.array([[4, 5]]), np.array([2]))[0].shape == (1, 2, 9)


@pytest.mark.parametrize(
    ("text", "code", "words"),
    [
        (TEXT + "layers: [embed: {name: a_lengths, size: 4}]", "duplicate-name", "lengths"),
        (TEXT + "layers: [embed: 4, gru: {size: 4, dropout: 2}]", "bad-option", "`dropout`"),
        (TEXT + "layers: [embed: 4, attention]", "missing-key", "`memory`"),
        (TEXT + "layers: [shift: {dropout: 0.1}, embed: 4]", "bad-type", "this is text"),
        (
            TEXT + "layers: [embed: 4, last, lstm: {size: 4, from: [embed1, last1], state: last1}]",
            "bad-inputs",
            "one input",
        ),
        (
            TEXT + "layers: [embed: 4, gru: {size: 4, when: false}, tanh: {from: gru1.h}]",
            "unknown-name",
            "`when` leaves `gru1` out",
        ),
        (
            TEXT + "blocks: {k: {params: {f: v}, layers: [embed: {size: 4, vectors: $f}]}}\n"
            "layers: [k]",
            "bad-option",
            "cannot hold a path",
        ),
        (
            "inputs: {x: {type: tensor, shape: [T, 3], ragged: true},"
            " y: {type: tensor, shape: [T, 3]}}\nlayers: [attention: {from: x, memory: y}]",
            "ragged",
            "not in another input",
        ),
        (
            "inputs: {x: {type: tensor, shape: [T, 3]}}\nlayers: [dense: 3, tanh]\n"
            "entries: {e: {from: dense1, noise: normal}}",
            "free-axis",
            "fixed sizes",
        ),
    ],
)
def test_refusals(write, text, code, words):
    found = failure(write(text))
    assert found.code == code
    assert words in str(found)


def test_an_entrys_noise_can_be_a_param(write):
    path = write("""
        params: {kind: uniform}
        inputs: {x: {type: tensor, shape: [3]}}
        layers: [dense: 2, tanh]
        entries: {e: {from: dense1, noise: $kind}}
    """)
    assert compile_spec(path).entries[0].fields["dense1"]["distribution"] == "uniform"


def test_a_formula_chooses_by_a_blocks_param(write):
    path = write("""
        inputs: {x: {type: tensor, shape: [3]}}
        blocks: {k: {params: {plain: true}, layers: [expr: 2 * x if $plain else x - 1]}}
        layers: [k, k: false, k]
    """)
    x = np.array([[1, 2, 3]], np.float32)
    Compiled(path).assert_gives([x], 2 * (2 * x - 1))


def vector_files(path, overrides=()):
    """As train.py has them, if it lies beside the spec."""
    source = write_train(compile_spec(path, overrides), path.parent)
    return [part.split('"')[0] for part in source.split('HERE / "')[1:]]


def test_a_path_of_vectors_is_relative_to_where_it_is_written(write, tmp_path, monkeypatch):
    library = "params: {file: v.txt}\nblocks: {k: [embed: {size: 4, vectors: $file}]}"
    write(library, "library/blocks.yaml")
    path = write(TEXT + "imports: library/blocks.yaml\n" + TRAINED.format("k"))
    assert vector_files(path) == ["library/v.txt"]
    assert vector_files(path, ["file=null"]) == []
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assert vector_files(path, ["file=w.txt"]) == ["here/w.txt"]


def test_a_module_keeps_its_own_path_of_vectors(write):
    inner = "params: {file: v.txt}\nlayers: [embed: {size: 4, vectors: $file}]"
    write(TEXT + inner, "other/inner.yaml")
    outer = "params: {file: wrong.txt}\nmodules: {m: {spec: other/inner.yaml}}\n"
    assert vector_files(write(TEXT + outer + TRAINED.format("m"))) == ["other/v.txt"]


@pytest.mark.parametrize("file", ["v.txt", "null"])
def test_a_build_folders_spec_keeps_the_param_of_its_vectors(write, tmp_path, file):
    layers = TRAINED.format("embed: {size: 4, vectors: $file}")
    path = write(f"{TEXT}params: {{file: {file}}}\n{layers}")
    netc.build(path, tmp_path / "out")
    resolved = tmp_path / "out" / "spec.yaml"
    assert weights(resolved).keys() == weights(path).keys()
    assert vector_files(resolved) == ["../v.txt"] * (file != "null")
    assert vector_files(resolved, [f"file={tmp_path / 'w.txt'}"]) == ["../w.txt"]


def test_only_training_asks_for_a_target_between_0_and_1(write):
    path = write("""
        inputs: {x: {type: tensor, shape: [3]}, z: {type: noise, shape: [3]}}
        layers: [dense: {from: x, units: 3}]
        train: {loss: "bce(dense1, x) + bce(dense1, z)"}
    """)
    network = compile_spec(path)
    assert [name for name, field in network.fields.items() if field.get("shares")] == ["x"]
    assert "shares" not in network.entries[0].fields["x"]
