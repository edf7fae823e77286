"""The SVG in Chromium, with real fonts."""

import shutil

import pytest

from netc.drawing import draw_svg

# Texts that meet each other or a slab, or that leave their card or the picture.
CLASHES = """svg => {
  const found = [], whole = svg.getBoundingClientRect();
  const meet = (a, b) =>
    a.left < b.right && b.left < a.right && a.top + 2 < b.bottom && b.top + 2 < a.bottom;
  const within = (a, b) =>
    a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
  const view = svg.querySelector('g');
  const boxes = name => [...view.querySelectorAll(name)].map(e => [e, e.getBoundingClientRect()]);
  const texts = boxes('text'), slabs = boxes('polygon'), cards = boxes('rect[rx="7"]');
  for (const [text, box] of texts) {
    const clashes = [...texts, ...slabs].some(([other, at]) => other !== text && meet(box, at));
    const leaves = cards.some(([, card]) => meet(box, card) && !within(box, card));
    if (clashes || leaves || !within(box, whole)) found.push(text.textContent);
  }
  return found;
}"""


@pytest.fixture(scope="module")
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium).new_page()


def test_no_text_overlaps_in_any_shipped_network(page, shipped):
    cases = [(stem, depth) for stem in shipped for depth in (0, 9)]
    page.set_content("".join(draw_svg(shipped[stem], depth=depth) for stem, depth in cases))
    found = page.evaluate(f"[...document.querySelectorAll('svg')].map({CLASHES})")
    assert {case: texts for case, texts in zip(cases, found, strict=True) if texts} == {}


def test_a_click_unfolds_a_block_in_its_own_diagram_only(page, shipped):
    page.set_content(draw_svg(shipped["resnet18"]) * 2)
    first, second = page.locator("svg").all()
    folded = second.bounding_box()["height"]

    def visible(svg, words):
        return svg.locator("text", has_text=words).filter(visible=True)

    visible(second, "layer2").click()
    assert (visible(first, "downsample").count(), visible(second, "downsample").count()) == (0, 1)
    assert second.bounding_box()["height"] > 2 * folded
    visible(second, "layer2.1").click()
    assert visible(second, "downsample").count() == 0
    assert second.bounding_box()["height"] == folded
    assert page.locator("[id], style, script").count() == 0
