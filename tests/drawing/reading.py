"""Reads diagrams back, as a program that knows only the formats would."""

import re
from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"
TIMES = "\N{MULTIPLICATION SIGN}"


def shown(svg):
    """(element, x, y) for all that the first view holds, with the shift of the groups around it."""

    def walk(element, x, y):
        shift = re.fullmatch(r"translate\((\S+) (\S+)\)", element.get("transform", ""))
        if shift:
            x, y = x + float(shift[1]), y + float(shift[2])
        yield element, x, y
        for child in element:
            yield from walk(child, x, y)

    return list(walk(ElementTree.fromstring(svg).find(f"{SVG}g"), 0, 0))


def texts(svg):
    return [element.text for element, _, _ in shown(svg) if element.tag == f"{SVG}text"]


def flowchart(text):
    """Each node's lines by its name, and the links as (name, arrow, name)."""
    labels = {
        node: [re.sub(r"#(\d+);", lambda m: chr(int(m[1])), line) for line in label.split("<br>")]
        for node, label in re.findall(r'^ *(n\w+)[\[(]+"([^"]*)"[\])]+$', text, re.MULTILINE)
    }
    links = re.findall(r"^ *(\w+) (-->|==>) (\w+)$", text, re.MULTILINE)
    return (
        {lines[0]: lines[1:] for lines in labels.values()},
        {(labels[a][0], arrow, labels[b][0]) for a, arrow, b in links},
    )
