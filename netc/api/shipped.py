"""The specs that come with netc, and copies of them that work in another folder."""

import re
from collections.abc import Iterable
from pathlib import Path

from netc.diagnostics import error, nearest

_PACKAGE = Path(__file__).parents[1]
# A wheel holds them in the package, and a checkout beside it.
FOLDER = _PACKAGE / "specs" if (_PACKAGE / "specs").is_dir() else _PACKAGE.parent / "specs"


def _summary(text: str) -> str:
    """The first sentence of the opening comment, without its citation."""
    comment = " ".join(re.findall(r"^# (\S.*)", text, re.MULTILINE))
    return re.split(r"[.:](?: |$)", re.sub(r" \([^()]*\d{4}\)", "", comment))[0]


def shipped() -> dict[str, str]:
    """What each shipped spec is, by the name that `new` takes."""
    paths = [*sorted(FOLDER.glob("*.yaml")), *sorted(FOLDER.glob("*/*.yaml"))]
    return {
        path.relative_to(FOLDER).with_suffix("").as_posix(): _summary(path.read_text("utf-8"))
        for path in paths
    }


def _needs(text: str, folder: Path) -> list[Path]:
    """The files beside a spec that its values name, or the commands in its comments."""
    values = re.findall(r"[\w.]+", re.sub(r"#.*", "", text))
    named = {*values, *re.findall(r"specs/([\w.]+)", text)}
    return sorted(path for path in folder.glob("*.*") if path.name in named)


def _moved(text: str) -> str:
    """Shipped specs are run from the folder above them, and a copy from its own."""
    return text.replace("specs/", "").replace("../build/", "build/")


def copies(files: Iterable[str]) -> dict[str, str]:
    """The texts of these shipped files, and of all that they need."""
    found: dict[str, str] = {}
    waiting = [FOLDER / file for file in files]
    while waiting:
        if (path := waiting.pop(0)).name not in found:
            text = path.read_text("utf-8")
            found[path.name] = _moved(text)
            waiting += _needs(text, path.parent)
    return found


def copy_of(name: str, file: str) -> tuple[str, dict[str, str]]:
    """A shipped spec's text for a file of this name, and the other files that it needs."""
    if name not in (known := shipped()):
        hint = nearest(name, known)
        raise error("unknown-name", f"`netc new` lists no spec named `{name}`", hint=hint)
    others, name = copies([f"{name}.yaml"]), Path(name).name
    text = others.pop(f"{name}.yaml")
    if file.isprintable():  # the commands in its comments follow its new name
        text = re.sub(rf"\b{name}\.yaml", lambda _: file, text)
        text = re.sub(rf"\bbuild/{name}\b", lambda _: f"build/{Path(file).stem}", text)
    return text, others
