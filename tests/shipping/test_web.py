"""Exported pages in headless Chromium, served from this process. `make browser` sets them up."""

import functools
import json
import shutil
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

import netc
import netc_runtime
from netc.backends.web import PACKAGE
from netc.spec import dump
from tests.commands.conftest import in_process  # noqa: F401

from . import builds, digits

RUNTIME = Path(sys.prefix, "node_modules", "onnxruntime-web")
PIXELS = "c => [...c.getContext('2d').getImageData(0, 0, c.width, c.height).data]"
PATIENCE = 60_000  # milliseconds


@pytest.fixture(scope="module")
def tab():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    if not RUNTIME.is_dir():
        pytest.skip("onnxruntime-web is not installed; `make browser` installs it")
    assert PACKAGE.endswith(json.loads((RUNTIME / "package.json").read_text())["version"])
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[offline]).new_page()


@pytest.fixture
def visit(tab, tmp_path):
    """Exports a build folder's page, and opens it."""
    handler = functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()

        def visit(folder, **options):
            (site,) = netc.export(folder, format="web", web_runtime=RUNTIME, **options)
            place = site.relative_to(tmp_path).as_posix()
            tab.goto(f"http://127.0.0.1:{server.server_port}/{place}/")
            expect(tab.locator("main")).to_be_visible(timeout=PATIENCE)
            return tab

        yield visit
        server.shutdown()


def results(tab, selector):
    expect(tab.locator("#status")).to_contain_text("Ran in", timeout=PATIENCE)
    return tab.locator(f"#results {selector}")


def pixels(canvas, *size):
    return np.reshape(canvas.evaluate(PIXELS), (*size, 4))[..., :3]


def draw(tab, digit, left, top, size):
    """With the mouse; the place and the size are shares of the pad."""
    tab.evaluate("document.querySelector('#clear').click()")
    expect(tab.locator("#status")).to_contain_text("Draw")
    box = tab.locator("#pad").bounding_box()
    for stroke in digits.STROKES[digit]:
        points = (np.array(stroke) * size + (left, top)) * box["width"] + (box["x"], box["y"])
        tab.mouse.move(*points[0])
        tab.mouse.down()
        for point in points[1:]:
            tab.mouse.move(*point)
        tab.mouse.up()


@pytest.mark.usefixtures("in_process")
def test_a_drawn_digit_is_read_wherever_it_is_drawn(tmp_path, visit):
    random, labels = np.random.default_rng(0), np.arange(600) % 10
    images = np.stack([digits.written(label, random) for label in labels])
    np.savez(tmp_path / "digits.npz", image=images, label=labels)
    spec = {
        "netc": 1,
        "name": "Digits",
        "inputs": {
            "image": {"type": "image", "shape": [1, 28, 28]},
            "label": {"type": "class", "classes": 10},
        },
        # With no convolution, it reads only digits that are scaled and centred as its own were.
        "layers": ["flatten", {"dense": 10}, {"softmax": {"predicts": "label"}}],
        "train": {"optimizer": {"type": "adam", "lr": 0.01}, "epochs": 3, "batch": 50},
    }
    (tmp_path / "net.yaml").write_text(dump(spec))
    trained = netc.train(tmp_path / "net.yaml", tmp_path / "build", data=tmp_path / "digits.npz")
    tab = visit(trained.folder)
    for digit, place in {7: (0.02, 0.03, 0.3), 2: (0.05, 0.05, 0.9), 4: (0.6, 0.6, 0.35)}.items():
        draw(tab, digit, *place)
        expect(results(tab, ".label").first).to_have_text(str(digit))
    seen = pixels(tab.locator("#seen"), 28, 28)[..., 0]
    assert 19 <= np.count_nonzero(seen.max(1)) <= 21
    for axis in (0, 1):
        assert np.average(range(28), weights=seen.sum(axis)) == pytest.approx(14, abs=0.1)


def test_a_dropped_photograph_gets_netcs_answer_and_labels_stay_text(tmp_path, visit):
    folder, photo = builds.classifier(tmp_path), builds.photograph(tmp_path / "a.jpg")
    tab = visit(folder)
    drop = """([name, bytes]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    tab.evaluate(drop, ["<b>notes.txt", list(b"no picture")])
    expect(tab.locator("#status")).to_contain_text("<b>notes.txt is not a picture")
    tab.evaluate(drop, [photo.name, list(photo.read_bytes())])
    (expected,) = netc_runtime.load(folder / "model.onnx").predict(photo).top()
    assert results(tab, ".label").all_text_contents() == [label for label, _ in expected]
    shares = [float(text[:-1]) / 100 for text in results(tab, ".share").all_text_contents()]
    assert shares == pytest.approx([share for _, share in expected], abs=0.01)
    assert tab.evaluate("window.hit") is None and tab.locator("#pad").is_hidden()


def test_masks_pictures_captions_and_samples(tmp_path, visit):
    photo = builds.photograph(tmp_path / "a.png")

    def shown(folder):
        tab = visit(folder)
        tab.set_input_files("#file", photo)
        return tab, netc_runtime.load(folder / "model.onnx").predict(photo)

    tab, expected = shown(builds.segmenter(tmp_path / "a"))
    mask, picture = (pixels(canvas, 6, 8) for canvas in results(tab, "canvas").all())
    pairs = zip(mask[..., 0].flat, expected.probabilities().argmax(-1).flat, strict=True)
    assert 1 < len(set(pairs)) == len(set(mask[..., 0].flat))
    assert np.abs(picture - expected.images()[0]).max() <= 1

    tab, expected = shown(builds.writer(tmp_path / "b", builds.PHOTO | {"shape": [1, 16, 16]}))
    assert results(tab, ".text").all_text_contents() == expected.texts()

    tab = visit(builds.painter(tmp_path / "c"))
    first = pixels(results(tab, "canvas"), 4, 5)
    tab.evaluate("document.querySelector('#results').replaceChildren()")
    tab.click("#again")
    assert first.std() > 30 and not np.array_equal(first, pixels(results(tab, "canvas"), 4, 5))


def test_the_description_pins_the_runtime_and_knows_the_ink(tmp_path):
    folder = builds.classifier(tmp_path, {"type": "image", "shape": [1, 8, 8], "mean": 230})
    (site,) = netc.export(folder, format="web")
    found = json.loads((site / "model.json").read_text())
    assert f"/npm/{PACKAGE}/dist/" in found["runtime"]
    assert found["picture"]["drawn"] and found["picture"]["darkInk"]


def test_what_a_page_cannot_run_is_refused_and_nothing_is_written(tmp_path):
    for name, source, message in (("a", None, "continues a text"), ("b", builds.WORDS, "`source`")):
        with pytest.raises(netc.Error, match=message):
            netc.export(builds.writer(tmp_path / name, source), tmp_path / "site", format="web")
    with pytest.raises(netc.Error, match="is not onnxruntime-web"):
        netc.export(builds.classifier(tmp_path), tmp_path / "site", format="web", web_runtime=".")
    assert not (tmp_path / "site").exists()
