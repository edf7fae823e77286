import csv
import io
import json
import random

import numpy as np
import pytest

from netc_runtime import data

from .samples import LABEL, pictures, read, refused, rows

NUMBERS = data.Tensor("numbers")
NOTE = data.Text("note", size=7)


CSV = """\
file,a,b,colour,note,wave,Kind
1,1.5,-2,red,"Good, good",1.npy,y
0,3,4e1,blue,bad,0.npy,x
"""
RECORDS = [
    {
        "file": 1,
        "a": 1.5,
        "b": -2,
        "colour": "red",
        "note": "Good, good",
        "wave": [2, 3],
        "kind": "y",
    },
    {"kind": "x", "file": 0, "a": 3, "b": "4e1", "colour": "blue", "note": "bad", "wave": [0, 1]},
]


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_each_kind_of_column(tmp_path, write, name):
    write(CSV if name == "a.csv" else "\n\n".join(map(json.dumps, RECORDS)), name)
    pictures(tmp_path, "photos/0.png", "photos/1.png")
    np.save(tmp_path / "0.npy", [0, 1])
    np.save(tmp_path / "1.npy", [2, 3])
    photo = data.Image("photo", (3, 1, 1), bind="photos/{file}.png")
    inputs = [photo, NUMBERS, data.Class("colour"), NOTE, data.Tensor("wave"), LABEL]
    assert rows(tmp_path, *inputs) == {
        "photo": [[[[1, 0, 0]]], [[[0, 0, 0]]]],
        "numbers": [[1.5, -2], [3, 40]],
        "colour": [1, 0],
        "note": [[4, 5, 4], [6, 0, 0]],
        "wave": [[2, 3], [0, 1]],
        "kind": [1, 0],
    }


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a,b,kind\n1,2,x\n\n3,n/a,y", "row 4, column `b`: `n/a` is not a finite number"),
        ("Title\n\na,b,kind\n1,2,x\n,4,y", "row 5, column `a`: the cell is empty"),
        ('a,kind\n1,"two\nlines"\nnan,y', "row 4, column `a`"),
        ("a,kind\n1e39,x", "row 2, column `a`"),
        ("a,kind\n2024_01,x", "row 2, column `a`"),
        ("a,b,kind\n1,2,x\n3,4,y\n5,6", "row 4, column `kind`: the cell is empty"),
        ("a,kind\n1,x\n2,y\n3,5,z", "row 4: 3 cells under a header of 2"),
        ('a,kind\n1,"x\n2,y', "row 2: unexpected end of data"),
        ("a,a,kind\n1,2,x", "row 1: two columns are named `a`"),
        ("a;kind\n1,234;x\n5;y", "row 2, column `a`: `1,234` has a mark"),
        ('a,kind\n"1,234",x\n0.5,y', "row 2, column `a`: `1,234` has a mark"),
        ("a;kind\n1,5;x\n2.5;y", "row 3, column `a`: `2.5` has a mark"),
        ("a,kind\n1,Red\n2,red\n3,red", "row 2, column `kind`: `Red` looks like another spelling"),
        ("a,kind\n1,red\n2,red.", "row 3, column `kind`: `red.` looks like"),
        ("a,kind\n1,1\n2,1.0", "row 3, column `kind`: `1.0` looks like"),
        ("1.5,2\n3.5,4", "has no header"),
        ("1,2\n3,4", "has no header"),
        ("a,,kind\n1,2,x", "row 1: column 2 has values and no name"),
        ("a,kind\n", "has no rows"),
        ("a,b\n1,2", "has no column for `numbers`, `kind`"),
        ("", "is empty"),
    ],
)
def test_a_fault_in_a_csv_has_its_place(write, text, words):
    with refused("bad-data", "a.csv", words):
        read(write(text, "a.csv"), NUMBERS, LABEL)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ('{"numbers": [1, 2], "kind": "x",}', "line 2: not JSON"),
        ("[1, 2]", "line 2: not a JSON object"),
        ('{"numbers": [1], "kind": "x"}', "row 2, column `numbers`: every row needs"),
        ('{"numbers": [1, null], "kind": "x"}', "row 2, column `numbers`: a number is missing"),
        ('{"numbers": [1, 2]}', "row 2, column `kind`: the cell is empty"),
        ('{"numbers": [1, 2], "kind": [0, 1]}', "row 2, column `kind`: a class is one"),
    ],
)
def test_a_fault_in_json_lines_has_its_place(write, line, words):
    with refused("bad-data", "a.jsonl", words):
        read(write(f'{{"numbers": [1, 2], "kind": "x"}}\n{line}', "a.jsonl"), NUMBERS, LABEL)


@pytest.mark.parametrize("bind", ["file", "photos/{file}"])
def test_an_empty_file_cell(write, bind):
    with refused("bad-data", "row 2, column `file`: the cell is empty"):
        read(write("file,kind\n,x", "a.csv"), data.Image("photo", (3, 1, 1), bind=bind), LABEL)


def test_a_bad_cell_keeps_its_row_through_a_split(write):
    text = "a,kind\n" + "1,x\n" * 7 + "oops,x\n" + "1,x\n" * 7
    with refused("bad-data", "row 9, column `a`"):
        read(write(text, "a.csv"), NUMBERS, LABEL, val=0.5)


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1,234", "0,5"], None, [1.234, 0.5]),
        (["1,234", "5"], ",", [1.234, 5]),
        (["1,234", "5"], ".", [1234, 5]),
        (["23.000", "1.250,5"], None, [23000, 1250.5]),
        (["23,000", "1,234,567", "0.5"], None, [23000, 1234567, 0.5]),
        (["1\u00a0250,5", "23\u00a0000"], None, [1250.5, 23000]),
        (["\u22121,5", "1,5E+02"], None, [-1.5, 150]),
    ],
)
def test_decimal_marks_and_thousands(write, cells, decimal, expected):
    path = write("a;kind\n" + "".join(f"{cell};x\n" for cell in cells), "a.csv")
    assert np.ravel(rows(path, NUMBERS, LABEL, decimal=decimal)["numbers"]) == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (",a,b\n0,1,2\n1,3,4", [[1, 2], [3, 4]]),
        ("By,me\nDate,March\n\na,b,c\n1,2,3\n4,5,6", [[1, 2, 3], [4, 5, 6]]),
        ("Results, March\na\tb\n1,5\t2", [[1.5, 2]]),
        ("sep=|\na|b\n1|2", [[1, 2]]),
        ("a,b\n1,2\n\ufeffa,b\n3,4", [[1, 2], [3, 4]]),
        ("0,1\n0,1\n1,1", [[0, 1], [1, 1]]),
        ("a\n1,5\n2,5", [[1.5], [2.5]]),
    ],
)
def test_odd_headers(write, text, expected):
    assert rows(write(text, "a.csv"), NUMBERS)["numbers"] == expected


SALES = "shop,sold,cost\nA,1,2.5\nB,2,4\nC,5,1\nD,3,3\n"


@pytest.mark.parametrize(
    "text",
    [
        SALES + "Total,11,10.5",
        SALES + "\nGrand Total:,11,",
        SALES + ",11,10.5",
        (SALES + "Summe,11,10.5").replace(",", ";").replace(".", ","),
        SALES.replace("C,", "North Total,3,6.5\nC,") + "South Total,8,4\nTotal,11,10.5",
    ],
)
def test_totals_are_not_examples(write, text):
    numbers = data.Tensor("numbers", bind=("sold", "cost"))
    assert rows(write(text, "a.csv"), numbers)["numbers"] == [[1, 2.5], [2, 4], [5, 1], [3, 3]]


@pytest.mark.parametrize("last", ["Total,99,98", "Average,2.75,2.6"])
def test_a_summary_that_is_no_sum_is_refused(write, last):
    with refused("bad-data", "row 6", "move it up"):
        read(write(SALES + last, "a.csv"), data.Tensor("sold"))


@pytest.mark.parametrize(
    "text",
    [
        "kind,x\n" + "Partial,1\nAnnular,2\nTotal,3\n" + "Partial,1\nAnnular,2\nTotal,7\n" * 6,
        "kind,x\ngood,1\nbad,0\nfine,1\ntotal junk,0\n",
        "kind,x\nTotal,9\nPartial,1\n",
    ],
)
def test_total_may_be_data(write, text):
    assert len(rows(write(text, "a.csv"), data.Tensor("x"))["x"]) == text.count("\n") - 1


@pytest.mark.parametrize(
    ("name", "cells", "shape", "columns"),
    [
        ("Id", "123", None, ("a",)),
        ("PassengerId", "pqr", (1,), ("a",)),
        ("Unnamed: 0", "012", None, ("a",)),
        ("id", "123", (2,), ("id", "a")),
        ("shop_id", "112", None, ("shop_id", "a")),
        ("acid", "123", None, ("acid", "a")),
    ],
)
def test_a_column_that_numbers_the_rows_is_no_feature(write, name, cells, shape, columns):
    path = write(f"{name},a,kind\n" + "".join(f"{cell},5,x\n" for cell in cells), "a.csv")
    assert read(path, data.Tensor("numbers", shape), LABEL)[1]["numbers"].bind == columns


def test_a_cell_may_be_a_long_document(write):
    assert rows(write(f"note,kind\n{'a' * 140_000} b,x", "a.csv"), NOTE, LABEL)["note"] == [[4, 5]]


def test_single_letters_differ_by_case(write):
    assert rows(write("kind\na\nA", "a.csv"), LABEL)["kind"] == [1, 0]


def test_text_that_is_not_utf8(tmp_path):
    path = tmp_path / "a.csv"
    path.write_bytes("a,kind\n1,tea\n2,café\n".encode("cp1252"))
    with refused("bad-data", "a.csv, line 3", "`data.encoding`"):
        read(path, NUMBERS, LABEL)
    assert read(path, NUMBERS, LABEL, encoding="cp1252")[1]["kind"].labels == ("café", "tea")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
def test_utf16_without_a_bom_is_not_taken_for_utf8(tmp_path, name):
    (tmp_path / name).write_bytes('{"kind": 1}\n'.encode("utf-16-le"))
    with refused("bad-data", f"{name}, line 1", "`data.encoding`"):
        read(tmp_path / name, LABEL)


def test_a_nul_further_on_is_only_a_character(write):
    assert rows(write("note,kind\nso \0,x", "a.csv"), NOTE, LABEL)["note"] == [[5, 4]]


def as_a_spreadsheet_saves(header, body, choose):
    delimiter = choose.choice(",;\t")
    mark = choose.choice(".,") if delimiter != "," else "."
    spare = [""] * choose.choice([0, 0, 2])
    width = len(header) + len(spare)
    table = [header + spare]
    for row in body:
        table += choose.choice([[], [], [[]], [[""] * width]])
        table.append(
            [f"{c:.2f}".replace(".", mark) if isinstance(c, float) else c for c in row] + spare
        )
    for title in choose.sample(
        ["Survey", "Results, March; final", "", "2024"], choose.randint(0, 2)
    ):
        table.insert(0, [title] + [""] * choose.choice([0, width - 1]))
    text = io.StringIO()
    quoting = choose.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    ending = choose.choice(["\n", "\r\n", "\r"])
    csv.writer(text, delimiter=delimiter, quoting=quoting, lineterminator=ending).writerows(table)
    return text.getvalue().encode(choose.choice(["utf-8", "utf-8-sig"]))


def test_a_csv_from_a_spreadsheet_reads_as_the_clean_one(tmp_path):
    labels = ("a, b", "c; d", 'say "e"', "café", "plain")
    for seed in range(400):
        choose = random.Random(seed)
        header = ["kind", *["size", "mass, kg", "age"][: choose.randint(1, 3)]]
        body = [
            [choose.choice(labels), *(choose.randint(-9999, 9999) / 4 for _ in header[1:])]
            for _ in range(choose.randint(1, 6))
        ]
        turn = choose.randint(0, 1)
        turned = [row[turn:] + row[:turn] for row in [header, *body]]
        saved = as_a_spreadsheet_saves(turned[0], turned[1:], choose)
        (tmp_path / "a.csv").write_bytes(saved)
        assert rows(tmp_path / "a.csv", NUMBERS, data.Class("kind", labels=labels)) == {
            "numbers": [row[1:] for row in body],
            "kind": [labels.index(row[0]) for row in body],
        }, saved
