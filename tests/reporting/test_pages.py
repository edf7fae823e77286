"""What a page shows, against the same things worked out in NumPy from the weights."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import load_file

import netc
from netc.reporting.charts import Series, chart, ticks

from .pages import NASTY, build, cells, pixels, read_page, text

IMAGES = np.random.default_rng(0).integers(0, 256, (24, 6, 6, 3), np.uint8)
ANSWERS = np.arange(24) % 4
SEEING = {
    "inputs": {
        "image": {"type": "image", "shape": [3, 6, 6]},
        "label": {"type": "class", "classes": NASTY},
    },
    "init": {"normal": 0.4},
    "layers": [
        {"conv": {"name": "first", "filters": 4, "kernel": 3, "towers": 2, "act": "tanh"}},
        "flatten",
        {"dense": {"name": "code", "units": 5, "act": "tanh"}},
        {"dense": {"name": "out", "units": 4, "predicts": "label"}},
    ],
    "data": {"split": {"val": 0}},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    home = tmp_path_factory.mktemp("seeing")
    np.savez(home / "data.npz", x=IMAGES, y=np.array(NASTY)[ANSWERS])
    return build(home, SEEING, data=home / "data.npz")


@pytest.fixture(scope="module")
def page(folder):
    return read_page(netc.report(folder, data=folder.parent / "data.npz").page)


@pytest.fixture(scope="module")
def reference(folder):
    """The kernels, maps, codes and probabilities."""
    w = load_file(folder / "weights.safetensors")
    windows = sliding_window_view(IMAGES / 255, (3, 3), (1, 2))
    maps = np.tanh(np.einsum("nhwcyx,fcyx->nfhw", windows, w["first.weight"]))
    codes = np.tanh(maps.reshape(24, -1) @ w["code.weight"].T)
    odds = np.exp(codes @ w["out.weight"].T)
    return w["first.weight"], maps, codes, odds / odds.sum(1, keepdims=True)


def which(element):
    """The rows of the images in it."""
    return [int((pixels(i) == IMAGES).all((1, 2, 3)).argmax()) for i in element.iter("img")]


def test_the_confusion_matrix_counts_each_answer_and_guess(page, reference):
    expected = np.zeros((4, 4), int)
    np.add.at(expected, (ANSWERS, reference[3].argmax(1)), 1)
    head, *rows = cells(page["confusion"])
    assert head[1:] == [row[0] for row in rows] == NASTY
    assert [[int(cell or 0) for cell in row[1:]] for row in rows] == expected.tolist()


def test_guesses_and_the_worst_mistakes(page, reference):
    shares = reference[3]
    wrong = np.flatnonzero(shares.argmax(1) != ANSWERS)
    worst = sorted(wrong, key=lambda row: shares[row, ANSWERS[row]])
    assert which(page["worst-mistakes"]) == worst[:16]
    cards = page["guesses"].findall(".//div[@class='card']")
    assert len(cards) == 8
    for card in cards:
        (row,) = which(card)
        expected = [f"{NASTY[c]}{shares[row, c]:.0%}" for c in np.argsort(-shares[row])]
        assert list(map(text, card.findall("div"))) == expected


def test_kernels_are_shown_by_tower(page, reference):
    towers = [[pixels(i) for i in figure.iter("img")] for figure in page["kernels"].iter("figure")]
    scaled = reference[0] / np.abs(reference[0]).max((1, 2, 3), keepdims=True)
    expected = 127.5 * (1 + scaled.transpose(0, 2, 3, 1))
    np.testing.assert_allclose(towers, expected.reshape(2, 2, 3, 3, 3), atol=0.51)


def test_feature_maps_are_those_of_the_image_beside_them(page, reference):
    image, *maps = page["feature-maps"].iter("img")
    expected = reference[1][which(image)[0]]
    expected = expected - expected.min((1, 2), keepdims=True)
    expected = 255 * expected / expected.max((1, 2), keepdims=True)
    np.testing.assert_allclose(list(map(pixels, maps)), expected, atol=0.6)


def test_neighbours_are_nearest_by_what_the_last_layer_reads(page, reference):
    rows, codes = list(map(which, page["nearest-images"].findall("div"))), reference[2]
    assert len(rows) == 6
    for row in rows:
        assert row == np.linalg.norm(codes - codes[row[0]], axis=1).argsort()[:9].tolist()


def test_rows_are_bounded_and_torch_is_not_imported(folder, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from netc.commands import main; main()"
    options = ["--data", folder.parent / "data.npz", "--rows=5", "-o", tmp_path, "--json"]
    command = [sys.executable, "-c", code, "report", folder, *options]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert found["outcomes"][0]["status"] == "no run" and "untrained" in found["notes"][0]
    counts = cells(read_page(Path(found["page"]))["confusion"])[1:]
    assert sum(int(cell or 0) for row in counts for cell in row[1:]) == 5


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_in_a_browser_labels_stay_text_and_nothing_is_fetched(folder, page):
    from playwright.sync_api import sync_playwright

    address, events = (folder / "report.html").as_uri(), []
    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.on("request", lambda request: events.append(request.url))
        tab.on("console", lambda message: events.append(message.text))
        tab.goto(address)
        assert tab.locator("#confusion th span").all_text_contents() == NASTY
        assert tab.locator("script, [onerror]").count() == 0
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert events == [address]


def test_a_thousand_classes_give_an_overview_and_the_commonest_mistakes(tmp_path):
    answers = np.r_[np.arange(1000), [7] * 30]
    np.savez(tmp_path / "data.npz", x=np.zeros((1030, 2)), y=answers)
    spec = {
        "inputs": {"x": {"type": "tensor", "shape": [2]}, "y": {"type": "class", "classes": 1000}},
        "layers": [{"dense": {"name": "out", "units": 1000, "predicts": "y"}}],
        "data": {"source": "data.npz", "split": {"val": 0}},
    }
    folder = build(tmp_path, spec)
    guess = load_file(folder / "weights.safetensors")["out.bias"].argmax()
    path = netc.report(folder, rows=2000).page
    section = read_page(path)["confusion"]
    assert cells(section)[1] == ["7", str(guess), "31 of 31"]
    overview = pixels(section.find(".//img"))
    assert np.flatnonzero((overview != 246).any((0, 2))).tolist() == [guess // 4]
    assert path.stat().st_size < 100_000


def test_attention_is_labelled_by_the_tokens_at_its_places(tmp_path):
    word = {"type": "text", "tokens": "space", "vocab": 8}
    source, target = ["<script>", "=1+1", '"""'], ["</table>", "b"]
    spec = {
        "inputs": {
            "source": word | {"vocabulary": source},
            "target": word | {"vocabulary": target},
        },
        "layers": [
            {"reverse": {"from": "source"}},
            {"embed": {"name": "keys", "size": 3}},
            {"shift": {"from": "target"}},
            {"embed": {"name": "queries", "size": 3}},
            {"attention": {"memory": "keys"}},
            {"dense": {"units": 8, "predicts": "target"}},
        ],
        "entries": {"write": {"generate": "target", "max_length": 3}},
        "data": {"rows": [{"source": " ".join(source), "target": " ".join(target)}]},
    }
    folder = build(tmp_path, spec)
    page, w = read_page(netc.report(folder).page), load_file(folder / "weights.safetensors")
    head, *rows = cells(page["attention"])
    assert head[1:] == source[::-1] and [row[0] for row in rows] == [*target, "<eos>"]
    odds = np.exp(w["queries.weight"][[2, 4, 5]] @ w["keys.weight"][[6, 5, 4]].T)
    titles = (cell.get("title") for cell in page["attention"].iter("td"))
    shares = [float(re.search(r"([\d.]+)%$", title)[1]) / 100 for title in titles]
    np.testing.assert_allclose(shares, (odds / odds.sum(1, keepdims=True)).ravel(), atol=6e-4)
    written = netc.run(folder / "model.onnx", text=" ".join(source)).rows[0]
    assert cells(page["samples"])[1][:2] == [" ".join(source), " ".join(target)]
    assert cells(page["samples"])[1][2] in str(written)


def test_the_latent_grid_decodes_quantiles_and_needs_no_data(tmp_path):
    spec = {
        "inputs": {
            "image": {"type": "image", "shape": [1, 2, 2]},
            "z": {"type": "noise", "shape": [2], "distribution": "uniform"},
        },
        "layers": [
            {"dense": {"name": "out", "from": "z", "units": 4, "act": "sigmoid"}},
            {"reshape": {"shape": [1, 2, 2], "predicts": "image"}},
        ],
    }
    folder = build(tmp_path, spec)
    found, w = netc.report(folder), load_file(folder / "weights.safetensors")
    assert found.sections == ["Network", "Samples", "Latent grid", "Spec"]
    grid = pixels(read_page(found.page)["latent-grid"].find(".//img"))
    for corner, z in ((grid[:2, -2:], [0.01, 0.99]), (grid[-2:, :2], [0.99, 0.01])):
        expected = 255 / (1 + np.exp(-(w["out.weight"] @ z + w["out.bias"])))
        np.testing.assert_allclose(corner.ravel(), expected, atol=0.6)


def test_an_unreadable_image_is_left_out_and_named(folder, tmp_path):
    lines = ["image,label"]
    for n in range(4):
        PIL.Image.fromarray(IMAGES[n]).save(tmp_path / f"{n}.png")
        lines.append(f"{n}.png,=1+1")
    (tmp_path / "2.png").write_text("no")
    (tmp_path / "rows.csv").write_text("\n".join(lines))
    found = netc.report(folder, tmp_path, data=tmp_path / "rows.csv")
    assert "2.png" in found.notes[-1]
    assert sorted(which(read_page(found.page)["guesses"])) == [0, 1, 3]


def test_bad_requests(folder, tmp_path):
    mine = tmp_path / "report.html"
    mine.write_text("mine")
    data = folder.parent / "data.npz"
    for arguments, options, code in [
        ((folder, tmp_path), {}, "edited-file"),
        ((folder, folder / "spec.yaml"), {}, "bad-option"),
        ((tmp_path / "absent",), {}, "no-file"),
        (([],), {}, "bad-option"),
        ((folder,), {"rows": 0}, "bad-option"),
        ((folder,), {"data": tmp_path / "absent"}, "no-data"),
        ((folder,), {"data": data, "split": "test"}, "bad-data"),
        (([folder, folder],), {"data": data}, "bad-option"),
    ]:
        with pytest.raises(netc.Error) as caught:
            netc.report(*arguments, **options)
        assert caught.value.diagnostics[0].code == code
    assert mine.read_text() == "mine"


def test_charts_hold_any_numbers_inside_their_frame():
    random = np.random.default_rng(0)
    for _ in range(200):
        values = random.normal(random.choice([0, 1e3]), 1, random.integers(1, 5))
        values *= 10.0 ** random.integers(-30, 30)
        levels = ticks(values.min(), values.max())
        assert 2 <= len(levels) <= 8
        points = dict(enumerate([*values.tolist(), 0.0, np.nan, np.inf][: random.integers(8)]))
        svg = chart("", [Series("", 0, points)], log=bool(random.integers(2)))
        for x, y in re.findall(r'cx="(.*?)" cy="(.*?)"', svg):
            assert 52 <= float(x) <= 570 and 26 <= float(y) <= 226
