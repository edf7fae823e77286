import pytest

from netc_runtime import data

from .samples import refused

GLOVE = "the 0.5 -1\ncafé 2 3e0\nunused 9 9\n개 4 5\n"


@pytest.fixture
def read(tmp_path):
    def read(text, vocabulary=("<pad>", "개", "the", "café", "absent"), encoding="utf-8"):
        (path := tmp_path / "vectors.txt").write_bytes(text.encode(encoding))
        found = data.read_vectors(path, vocabulary, 2, lower=True)
        return {vocabulary[index]: vector.tolist() for index, vector in found.items()}

    return read


@pytest.mark.parametrize(
    "text",
    [
        GLOVE,
        "4 2\n" + GLOVE.replace("\n", " \n"),  # word2vec
        "\ufeff\n4 2\n" + GLOVE.replace("\n", "\r\n\r\n"),
        GLOVE.replace("\n", "\r"),
        GLOVE.replace(" ", "\t").removesuffix("\n"),
        GLOVE.replace("é", "e\u0301"),
    ],
)
def test_vectors_by_token(read, text):
    assert read(text) == {"the": [0.5, -1], "café": [2, 3], "개": [4, 5]}


def test_a_capital_stands_in_and_a_phrase_does_not(read):
    text = "The 1 1\nthe end 7 7\nthe 2 2\nTHE 3 3\nthe 4 4\nCafé 5 5\nCAFÉ 6 6\n"
    assert read(text) == {"the": [2, 2], "café": [5, 5]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("unused 1 2 3\n", "line 1: vectors of 3 numbers, and `size` is 2"),
        ("9 300\n", "line 1: vectors of 300 numbers"),
        ("a 1 2\nthe 1\n", "line 2: 1 numbers"),
        ("a 1 2\nthe 0.1 0.2 0.3\n", "line 2: 3 numbers"),
        ("a 1 2\nthe 0,1 2\n", "line 2: these are not all finite"),
        ("the nan 2\n", "line 1: these are not all finite"),
        ("other 1 2\n", "none of the vocabulary's tokens"),
        ("", "none of the vocabulary's tokens"),
    ],
)
def test_bad_vectors(read, text, words):
    with refused("bad-data", "vectors.txt", words):
        read(text)


def test_vectors_in_another_encoding(read):
    with refused("bad-data", "line 2: the text is not UTF-8"):
        read("the 1 2\ncafé 1 2\n", encoding="latin-1")


def test_no_file_of_vectors(tmp_path):
    with refused("no-data", "word vectors"):
        data.read_vectors(tmp_path / "glove.txt", ["a"], 2, lower=True)
