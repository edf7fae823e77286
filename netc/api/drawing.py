"""`netc draw`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from netc.diagnostics import Diagnostic, error
from netc.drawing import draw_mermaid, draw_svg
from netc.spec import Overrides

from .checking import compile_as_it_stands
from .faults import Location, reporting

_WRITERS = {"svg": draw_svg, "mermaid": draw_mermaid}
_FORMATS = {".svg": "svg", ".mmd": "mermaid", ".md": "mermaid"}


@dataclass(frozen=True)
class Drawing:
    format: str
    text: str
    path: Path | None
    remarks: tuple[Diagnostic, ...]


def _format(path: Path | None, asked: str | None) -> str:
    if asked is not None and asked not in _WRITERS:
        raise error("bad-option", f"the format is `svg` or `mermaid`, not `{asked}`")
    if path is None:
        return asked or "svg"
    found = _FORMATS.get(path.suffix.lower())
    if found is None:
        raise error("bad-option", f"a diagram's file ends in .svg, .mmd or .md, unlike {path}")
    if path.is_dir():
        raise error("bad-option", f"{path} is a folder")
    if asked not in (None, found):
        raise error("bad-option", f"{path} is a name for `{found}`, and the format is `{asked}`")
    return found


def _as_markdown(text: str, path: Path) -> str:
    """Refuse to replace a page that someone wrote, such as a README."""
    if path.exists() and not re.fullmatch(rb"\s*(```mermaid[^`]*```\s*)?", path.read_bytes()):
        hint = "choose another file, or paste in what `--format mermaid` prints"
        raise error("bad-option", f"{path} holds more than a diagram", hint=hint)
    return f"```mermaid\n{text}```\n"


@reporting
def draw(
    spec: Location,
    output: Location | None = None,
    *,
    format: str | None = None,
    entry: str | None = None,
    unfold: str | Sequence[str] = (),
    depth: int = 0,
    data: Location | None = None,
    overrides: Overrides = (),
) -> Drawing:
    """Draw a spec's layers, or one entry's. With `output`, also write the diagram there."""
    path = None if output is None else Path(output)
    format = _format(path, format)
    network = compile_as_it_stands(spec, data, overrides)
    chosen = None
    if entry:
        from .onnx_files import find_entry

        chosen = find_entry(network, entry)
    names = [unfold] if isinstance(unfold, str) else unfold
    text = _WRITERS[format](network, chosen, unfold=names, depth=depth)
    if path:
        from netc_runtime.data.files import write_text

        write_text(path, _as_markdown(text, path) if path.suffix.lower() == ".md" else text)
    return Drawing(format, text, path, network.remarks)
