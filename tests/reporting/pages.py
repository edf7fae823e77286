"""Reading a page back as a tree, and tiny folders to report on."""

import base64
import io
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import PIL.Image

import netc
from netc.spec import dump

NASTY = ["<script>alert(1)</script>", "=1+1", '"""', '"><img src=x onerror=alert(1)>']


class _Parser(HTMLParser):
    def __init__(self):
        super().__init__()
        self.tree = ElementTree.TreeBuilder()

    def handle_starttag(self, tag, attrs):
        self.tree.start(tag, dict(attrs))
        if tag in ("img", "meta"):
            self.tree.end(tag)

    def handle_endtag(self, tag):
        self.tree.end(tag)

    def handle_data(self, data):
        self.tree.data(data)


def read_page(path):
    """Its sections by id, with the whole page as `html`."""
    parser = _Parser()
    parser.feed(path.read_text(encoding="utf-8").partition("\n")[2].strip())
    root = parser.tree.close()
    return {"html": root} | {section.get("id"): section for section in root.iter("section")}


def text(element):
    return "".join(element.itertext())


def cells(table):
    return [[text(cell) for cell in row] for row in table.iter("tr")]


def pixels(image):
    content = base64.b64decode(image.get("src").partition(",")[2])
    return np.asarray(PIL.Image.open(io.BytesIO(content)))


def build(folder, spec, **options):
    (folder / "net.yaml").write_text(dump(spec), encoding="utf-8")
    return netc.build(folder / "net.yaml", folder / "built", **options).folder
