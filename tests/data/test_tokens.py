"""From a string to token ids and back."""

import json
import random
import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from netc_runtime import data
from netc_runtime.data.text import detokenise, tokenise

from .samples import refused

SPECIAL = ("<pad>", "<unk>", "<sos>", "<eos>")
SCRIPTS = ["좋은 영화입니다.", "我喜欢这部电影。", "هل هذا جيد؟", "यह फ़िल्म अच्छी है।", "ok 👩‍🎨 ❤️"]


def table(texts):
    return data.Table("texts.csv", {"text": texts})


def fitted(texts, **options):
    return data.Text("text", **options).fit(table(texts))


@pytest.fixture(scope="module")
def subwords():
    return fitted([*SCRIPTS, "the other thing"] * 3, size=400, tokens="subword", lower=False)


@pytest.mark.parametrize(
    ("kind", "text", "tokens"),
    [
        ("word", "Don't\tpay $5.50!\n", ["don", "'", "t", "pay", "$", "5", ".", "50", "!"]),
        ("word", SCRIPTS[0], ["좋은", "영화입니다", "."]),
        ("word", SCRIPTS[1], ["我喜欢这部电影", "。"]),
        ("word", SCRIPTS[2], ["هل", "هذا", "جيد", "؟"]),
        ("word", "यह अच्छी है।", ["यह", "अच्छी", "है", "।"]),
        ("word", "so😀good", ["so", "😀", "good"]),
        ("space", "A&b\u00a0 don't .", ["a&b", "don't", "."]),
        ("char", "한 E\u0301\n", ["한", " ", "é", "\n"]),
    ],
)
def test_tokens(kind, text, tokens):
    assert list(tokenise(text, kind, lower=True)) == tokens


@pytest.mark.parametrize("text", [*SCRIPTS[:4], "it's well-known (i think), no?"])
def test_words_are_joined_as_they_were_written(text):
    assert detokenise(tokenise(text, "word", True), "word") == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("kind", ["word", "space", "char", "subword"])
def test_decomposed_jamo_are_the_same_text(kind):
    jamo = unicodedata.normalize("NFD", SCRIPTS[0])
    field = fitted([jamo], size=300, tokens=kind)
    assert field.ids(jamo) == field.ids(SCRIPTS[0])
    assert field.decode(field.ids(jamo)) == SCRIPTS[0]


@pytest.mark.parametrize("seed", range(10))
def test_a_vocabulary_is_the_commonest_tokens(seed):
    draw = random.Random(seed)
    texts = [" ".join(draw.choices("abcdefgh", range(1, 9), k=6)) for _ in range(5)]
    size, least = draw.choice([None, 6, 9, 50]), draw.choice([None, 2, 4])
    counts = Counter(" ".join(texts).split())
    common = sorted(sorted(counts), key=counts.get, reverse=True)
    expected = (*SPECIAL, *(token for token in common if counts[token] >= (least or 1)))[:size]
    field = fitted(texts, size=size, min_count=least)
    assert (field.vocabulary, field.size) == (expected, size or len(expected))


def test_empty_and_unknown_texts_have_ids():
    rows = fitted(["a b"]).rows(table(["", None, "x y", "b"]))
    ids, lengths = rows.take(np.arange(4))
    assert (ids.tolist(), lengths.tolist()) == ([[0, 0], [0, 0], [1, 1], [5, 0]], [1, 1, 2, 1])


def test_a_text_shorter_than_a_kernel_is_made_up_to_it():
    ids, lengths = fitted(["a b"], shortest=3).rows(table(["a", "a b a b"])).take(np.array([0]))
    assert (ids.tolist(), lengths.tolist()) == ([[4, 0, 0]], [3])


def test_a_text_cannot_spell_a_special_token(subwords):
    text = "<eos> <pad> a"
    assert fitted([text], tokens="space").ids(text) == [1, 1, 4]
    assert min(subwords.ids(text)) > 3


def test_a_truncated_text_does_not_claim_to_end():
    field = fitted(["a b c"], truncate=3, eos=True)
    assert field.encode(table(["a", "a b", "a b c a"])).tolist() == [
        [4, 3, 0],
        [4, 5, 3],
        [4, 5, 6],
    ]


def test_a_text_past_the_context_names_its_row():
    field = fitted(["a"], longest=2)
    with refused("bad-data", "texts.csv, row 2", "3 tokens, and the limit is 2", "truncate"):
        field.rows(table(["a a", "a a a"]))


@pytest.mark.parametrize(
    ("texts", "words"),
    [(["", " "], "every text of `text` is empty"), (["a", ["b"]], "row 2, column `text`")],
)
def test_texts_that_cannot_be_fitted(texts, words):
    with refused("bad-data", words):
        fitted(texts)


def test_a_text_bound_to_two_columns_does_not_drop_one():
    both = data.Table("a.csv", {"title": ["a"], "body": ["b"]})
    with refused("bad-data", "one column", "template"):
        data.Text("text", bind=("title", "body")).fit(both)
    assert data.Text("text", bind="{title} {body}").fit(both).vocabulary[4:] == ("a", "b")


def test_aligned_texts_need_a_token_for_each_place():
    fields = [fitted(["a"]), data.Text("tags", vocabulary=SPECIAL, aligned="text")]
    rows = data.Table("a.csv", {"text": ["a", "a a"], "tags": ["x", "x"]})
    with refused("bad-data", "row 2", "`tags` has 1 tokens, and `text` has 2"):
        data.Examples(fields, rows)


def test_subwords_give_back_any_text(subwords):
    draw = random.Random(0)
    alphabet = "".join(SCRIPTS) + "the \t\nЖ𝄞<>"
    for length in range(40):
        text = "".join(draw.choices(alphabet, k=length))
        assert subwords.decode(subwords.ids(text)) == unicodedata.normalize("NFC", text)
    assert subwords.pieces(subwords.ids("the other")) == ["▁the", "▁other"]


def test_subwords_are_stored_whole(subwords):
    loaded = data.field_from_json(json.loads(json.dumps(subwords.to_json())))
    assert loaded.ids("the 영화 Ж") == subwords.ids("the 영화 Ж")
    with refused("bad-model", "SentencePiece"):
        replace(subwords, segmenter="AAAA").ids("the")


def test_an_unused_subword_id_is_never_written():
    field = fitted(["a b", "half a pair \ud800"], size=1000, tokens="subword")
    assert field.writable.nonzero()[0].tolist() == [1, *range(4, len(field.vocabulary))]
    assert field.decode([999]) == "<unk>"


def test_too_few_subwords_for_the_alphabet():
    with refused("bad-data", "cannot fit 300 subwords", "`vocab` needs room"):
        fitted(["".join(map(chr, range(0x4E00, 0x4F00)))], size=300, tokens="subword")


@pytest.mark.parametrize("change", [{"tokens": "char"}, {"lower": False}])
def test_trained_weights_refuse_other_tokens(change):
    with refused("changed-function", f"`{next(iter(change))}: "):
        data.Text("text", size=9, **change).inheriting([fitted(["a"], size=9)], overrule=True)
