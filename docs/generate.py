"""Write the tables of layers.md and errors.md from the code: `python docs/generate.py`.

A page marks each table's place with `<!-- generated: KIND ARGUMENTS -->` and `<!-- end -->`.
"""

import re
from pathlib import Path

import netc.ops  # noqa: F401  (it fills the registry)
from netc.codes import CODES
from netc.ir import REGISTRY, Op

PAGES = [Path(__file__).with_name(name) for name in ("layers.md", "errors.md")]
_PLACE = re.compile(r"(<!-- generated: (\w+) ?(.*) -->\n)(?s:.*?)(<!-- end -->)")


def _table(*rows: tuple[str, ...]) -> str:
    head, *lines = ["| " + " | ".join(c.replace("|", r"\|") for c in row) + " |\n" for row in rows]
    return "".join([head, "|---" * len(rows[0]) + "|\n", *lines])


def _option(op: type[Op], name: str) -> str:
    default = op.model_fields[name].default
    if isinstance(default, bool):
        default = str(default).lower()
    elif isinstance(default, int | float):
        default = f"{default:g}".replace("e-0", "e-")
    shown = isinstance(default, str) and name != "towers"  # that one's default is the spec's own
    text = f"`{name}: {default}`" if shown else f"`{name}`"
    return f"**{text}**" if name == op.main else text


def _options(op: type[Op]) -> str:
    """The main one first, and then the others that must be given."""
    fields = op.model_fields
    names = sorted(fields, key=lambda name: (name != op.main, not fields[name].is_required()))
    return ", ".join(_option(op, name) for name in names)


def ops(files: str) -> str:
    """The ops that these files in netc/ops define; without any, those of the files left over."""
    kinds = [op for op in REGISTRY.values() if op.__module__.startswith("netc.ops.")]
    defined = [(op.__module__.removeprefix("netc.ops."), op) for op in kinds]
    placed = " ".join(place[3] for place in _PLACE.finditer(PAGES[0].read_text(encoding="utf-8")))
    wanted = files.split() or sorted({file for file, _ in defined} - {*placed.split()})
    rows = [
        (f"`{op.op}`", _options(op), op.description())
        for file in wanted
        for home, op in defined
        if home == file
    ]
    table = _table(("Op", "Options", "Result"), *rows)
    return table if files else f"## Other layers\n\n{table}" * bool(rows)


def codes(_: str) -> str:
    sections = []
    for title, causes in CODES.items():
        rows = [(f"`{code}`", cause) for code, cause in causes.items()]
        sections.append(f"\n## {title}\n\n{_table(('Code', 'Cause'), *rows)}")
    return "".join(sections)


def generated(page: Path) -> str:
    def fill(place: re.Match[str]) -> str:
        start, kind, arguments, end = place.groups()
        return f"{start}\n{ {'ops': ops, 'codes': codes}[kind](arguments).strip() }\n\n{end}"

    return _PLACE.sub(fill, page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(generated(page), encoding="utf-8", newline="\n")
