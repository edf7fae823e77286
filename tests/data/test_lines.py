"""Plain text files: labelled lines, pairs, parallel files and a corpus."""

import json

import numpy as np
import pytest

from netc_runtime import data

from .samples import refused

TEXT, LABEL = data.Text("text"), data.Class("label", target=True)
GERMAN, ENGLISH = data.Text("source", bind="de"), data.Text("target", bind="en", eos=True)
CORPUS = data.Text("text", tokens="char", lower=False, window=8)

SAVED = {
    "clean": lambda text: text,
    "bom": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.removesuffix("\n"),
    "joined files": lambda text: text.replace("\n", "\n\ufeff", 1),
}
SPACED = {**SAVED, "blank lines": lambda text: "\n" + text.replace("\n", "\n \n")}


def saved_as(ways):
    return pytest.mark.parametrize("save", ways.values(), ids=list(ways))


@pytest.fixture
def put(tmp_path):
    def put(text, name="a.txt", encoding="utf-8"):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return put


def cells(location, *fields, **options):
    """Each split's cells, a list for each field."""
    tables, bound, _ = data.read_splits(data.Source(location, **{"val": 0, **options}), fields)
    return {split: [list(f.cells(table)) for f in bound] for split, table in tables.items()}


def corpus(location, **options):
    found = cells(location, CORPUS, **options)
    return {split: "".join(pieces) for split, (pieces,) in found.items()}


@saved_as(
    {
        **SPACED,
        "tabs": lambda text: text.replace("s ", "s\t").replace("g ", "g\t"),
        "trailing tabs": lambda text: text.replace("\n", "\t\n"),
        "header": lambda text: "Label\ttext\n" + text,
        "fastText": lambda text: "".join(f"__label__{line}" for line in text.splitlines(True)),
    }
)
def test_labelled_lines(put, save):
    found = cells(put(save("pos a fine film\nneg 나쁜 영화\npos\n")), TEXT, LABEL)
    assert found == {"train": [["a fine film", "나쁜 영화", ""], ["pos", "neg", "pos"]]}


def test_a_label_before_a_tab_may_hold_spaces(put):
    found = cells(put("very good\ta b\nbad\tc\nvery good\t\n"), TEXT, LABEL)
    assert found["train"] == [["a b", "c", ""], ["very good", "bad", "very good"]]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("class sentence\n" + "pos a\nneg b\n" * 2, "line 1: no other line starts with `class`"),
        ("Reviews\n\nMarch 2020\n" + "pos a\nneg b\n" * 2, "line 1: no other line"),
        ("pos a\npos b\n\nPos c\n", "line 4: `Pos` looks like another spelling"),
        ("very good\ta\nbad\tb\nvery good c\n", "line 3: other lines have a tab"),
        ("__label__a __label__b text\n", "line 1: a second label"),
        ("".join(f"word{i} film\t1\n" for i in range(30)), "30 different words"),
        ("\n", "has no rows"),
    ],
)
def test_lines_that_are_not_labelled(put, text, words):
    with refused("bad-data", "a.txt", words):
        cells(put(text), TEXT, LABEL)


def test_listed_classes_may_be_rare(put):
    names = tuple(f"c{i}" for i in range(30))
    path = put("".join(f"{name} a\n" for name in names))
    assert cells(path, TEXT, data.Class("label", 30, names))["train"][1] == list(names)


def test_an_encoding_is_named_and_never_guessed(put):
    path = put("a x\nb caf\xe9\x85 y\n", encoding="latin-1")
    with refused("bad-data", "a.txt, line 2", "data.encoding"):
        cells(path, TEXT, LABEL)
    assert cells(path, TEXT, LABEL, encoding="latin-1")["train"][0] == ["x", "caf\xe9\x85 y"]
    with refused("bad-data", "a.txt, line 1", "utf-16"):
        cells(put("a x\n", encoding="utf-16-le"), TEXT, LABEL)


def test_names_give_the_splits_and_a_prefix_picks_a_set(put, tmp_path):
    for name in ("one.train.all", "one.dev.all", "one.vocab", "ones_train.txt", "README"):
        put(f"a {name}\n", name)
    found = cells(tmp_path / "one", TEXT, LABEL)
    assert found == {"train": [["one.train.all"], ["a"]], "val": [["one.dev.all"], ["a"]]}
    with refused("bad-data", "several files could be the `train` split"):
        cells(tmp_path, TEXT, LABEL)


def test_a_stray_file_does_not_hide_the_tables(put, tmp_path):
    put("text,label\nx,a\n", "train/rows.csv")
    put("text,label\ny,a\n", "val/rows.csv")
    put("from the archive\n", "notes.txt")
    assert cells(tmp_path, TEXT, LABEL)["val"] == [["y"], ["a"]]


@saved_as(
    {
        **SPACED,
        "credits": lambda text: text.replace("\n", "\tCC-BY\n"),
        "header": lambda text: "de\ten\n" + text,
        "other order": lambda text: "id\tTarget\tSource\n1\ta dog\tein Hund\n2\tyes\tja\n",
    }
)
@pytest.mark.parametrize("order", [1, -1], ids=["source first", "target first"])
def test_pairs(put, save, order):
    found = cells(put(save("ein Hund\ta dog\nja\tyes\n")), *[GERMAN, ENGLISH][::order])
    assert found["train"][::order] == [["ein Hund", "ja"], ["a dog", "yes"]]


def test_a_pair_without_its_tab(put):
    with refused("bad-data", "a.txt, line 2", "need a tab", "`.de`, `.en`"):
        cells(put("ja\tyes\nnein no\n"), GERMAN, ENGLISH)


@saved_as({**SAVED, "blank end": lambda text: text + "\n\n"})
def test_parallel_files(put, tmp_path, save):
    put(save("ein Hund\n\n\nja\n"), "train.de")
    put("a dog\n\nnothing\nyes\n", "train.en")
    put("nein\n", "val.de"), put("no\n", "val.en"), put("non\n", "val.fr")
    assert cells(tmp_path, GERMAN, ENGLISH) == {
        "train": [["ein Hund", "", "ja"], ["a dog", "nothing", "yes"]],
        "val": [["nein"], ["no"]],
    }


def test_an_ending_may_hold_a_dot(put):
    put("ja\n", "a.de.txt")
    fields = data.Text("source", bind="de.txt"), data.Text("target", bind="en.txt")
    assert cells(put("yes\n", "a.en.txt"), *fields)["train"] == [["ja"], ["yes"]]


@pytest.mark.parametrize("english", ["one\nthree\n", "one\nthree\n\n"])
def test_parallel_files_of_unequal_length(put, tmp_path, english):
    put("eins\nzwei\ndrei\n", "a.de"), put(english, "a.en")
    with refused("bad-data", "a.de, line 3", "a.en has 2 lines"):
        cells(tmp_path, GERMAN, ENGLISH)


def test_a_fault_in_parallel_files_names_its_own_file(put, tmp_path):
    put("a\n\nb\n", "a.de")
    with refused("no-data", "a.en", "does not exist"):
        cells(tmp_path, GERMAN, ENGLISH)
    put("a\n\nb c\n", "a.en")
    fields = [GERMAN, data.Text("target", bind="en", eos=True, longest=2)]
    tables, fields, _ = data.read_splits(data.Source(tmp_path, val=0), fields)
    with refused("bad-data", "a.en, line 3: 3 tokens with <eos>"):
        data.Examples(fields, tables["train"])


@saved_as(SAVED)
def test_a_corpus_is_cut_into_windows(put, save):
    tables, (field,), _ = data.read_splits(
        data.Source(put(save("To be,\n\nor not to be\n")), val=0), [CORPUS]
    )
    ((_, batch),) = data.Examples([field], tables["train"]).batches([np.arange(3)])
    assert list(map(field.decode, batch["text"])) == ["To be,\n\n", "or not t", "o be\n"]
    assert batch["text_lengths"].tolist() == [8, 8, 5]


@pytest.mark.parametrize("gap", ["\n", " ", ""], ids=["lines", "one line", "no spaces"])
def test_a_corpus_gives_its_end_to_test(put, gap):
    text = gap.join(map(str, range(2000))) + "\n"
    found = corpus(put(text), val=0.2, test=0.1)
    assert found["train"] + found["val"] + found["test"] == text
    assert found["train"].endswith(gap) and found["val"].endswith(gap)
    assert 0 <= len(text) * 0.1 - len(found["test"]) <= 80
    assert abs(len(text) * 0.2 - len(found["val"])) <= 80


def test_a_corpus_of_several_files(put, tmp_path):
    put("second", "b.txt"), put("first", "a.txt"), put("no", "LICENSE")
    assert corpus(tmp_path) == {"train": "first\nsecond\n"}
    put("third", "night-train.txt")
    with refused("bad-data", "night-train.txt is named as the `train` split", "`a.txt`, `b.txt`"):
        corpus(tmp_path)


def test_a_corpus_with_its_own_splits(put, tmp_path):
    put("a\n", "ptb.train.txt"), put("b\n", "ptb.valid.txt")
    assert corpus(tmp_path) == {"train": "a\n", "val": "b\n"}


def test_the_rows_of_a_table_make_a_corpus(put):
    documents = ["longer than a window", "two\nlines"]
    lines = put("".join(json.dumps({"id": 1, "text": d}) + "\n" for d in documents), "a.jsonl")
    table = put('id,text\n1,longer than a window\n2,"two\nlines"\n', "a.csv")
    assert corpus(lines) == corpus(table) == {"train": "longer than a window\ntwo\nlines\n"}


def test_windows_have_no_labels_and_no_groups(put):
    path = put("text,label\nx,a\n", "a.csv")
    with refused("bad-data", "windows, which have no `label`", "truncate"):
        cells(path, CORPUS, LABEL)
    with refused("bad-data", "split.by"):
        corpus(path, val=0.1, by="label")
