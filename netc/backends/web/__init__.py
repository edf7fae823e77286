"""A static page that runs a model on onnxruntime-web. Only `model.json` differs between models."""

import json
from pathlib import Path
from statistics import mean
from typing import Any

from netc.diagnostics import error, quoted
from netc.ir import Graph
from netc.ops.encoding import ScalePixels
from netc_runtime.contract import Contract, Output
from netc_runtime.data import Class, Image, Labels, Mask, Text
from netc_runtime.data.text import INSIDE_A_WORD, NO_SPACE_BEFORE
from netc_runtime.predictions import label_names

PACKAGE = "onnxruntime-web@1.31.1"
_SCRIPT, _BINARY = "ort.wasm.bundle.min.mjs", "ort-wasm-simd-threaded.wasm"
_LOCAL_SCRIPT = "ort/ort.js"  # many servers give .mjs a type that browsers refuse
_LARGEST_DRAWING = 64


def runtime_files(package: Path) -> dict[str, Path]:
    """What the page needs of the npm package, by its name in the page's folder."""
    files = {
        _LOCAL_SCRIPT: package / "dist" / _SCRIPT,
        f"ort/{_BINARY}": package / "dist" / _BINARY,
    }
    for path in files.values():
        if not path.is_file():
            hint = f"run `npm install {PACKAGE}`, and give node_modules/onnxruntime-web"
            raise error("no-file", f"{package} is not onnxruntime-web: no {path}", hint=hint)
    return files


def check_for_page(contract: Contract) -> None:
    names = [field.name for field in contract.required]
    if len(names) > 1 or not all(isinstance(field, Image) for field in contract.required):
        message = f"a page gives a model one picture or none, and this one takes {quoted(names)}"
        raise error("bad-option", message, hint="`netc inspect` shows how to call the ONNX file")
    if not names and isinstance(contract.generated, Text):
        message = "a page gives a model one picture or none, and this one continues a text"
        raise error("bad-option", message, hint="`netc inspect` shows how to call the ONNX file")


def _picture(field: Image, flat: Graph) -> dict[str, Any]:
    scaling = next(value.type.pending for value in flat.inputs if value.name == field.name)
    height, width = field.uncropped().size
    return {
        "name": field.name,
        "channels": field.shape[0],
        "height": height,
        "width": width,
        "drawn": field.shape[0] == 1 and max(height, width) <= _LARGEST_DRAWING,
        # Most of a drawing is paper, so a bright mean says that the ink is dark.
        "darkInk": isinstance(scaling, ScalePixels) and mean(scaling.mean) > 128,
    }


def _output(contract: Contract, output: Output) -> dict[str, Any]:
    field = contract.target_of(output)
    record: dict[str, Any] = {"name": output.name, "form": output.form, "kind": "numbers"}
    if isinstance(field, Class | Labels | Mask):
        record |= {"kind": field.kind, "labels": label_names(field), "axis": output.class_axis + 1}
    elif isinstance(field, Image):
        record |= {"kind": "image", "shape": field.shape}
        record |= {"black": field.black or [0], "white": field.white or [1]}
    elif isinstance(field, Text) and output.form == "generated":
        record |= {"kind": "text", "tokens": field.tokens, "vocabulary": field.vocabulary or []}
        record |= {"needlessSpace": NO_SPACE_BEFORE.pattern, "insideWord": INSIDE_A_WORD.pattern}
    return record


def page_files(contract: Contract, flat: Graph, local_runtime: bool) -> dict[str, str]:
    """The texts that go beside model.onnx."""
    remote = f"https://cdn.jsdelivr.net/npm/{PACKAGE}/dist/{_SCRIPT}"
    description = {
        "name": contract.name.partition(".")[0],
        "trained": contract.trained,
        "runtime": f"./{_LOCAL_SCRIPT}" if local_runtime else remote,
        "picture": next((_picture(field, flat) for field in contract.resized), None),
        "noises": [noise.to_json() for noise in contract.noises()],
        "outputs": [_output(contract, output) for output in contract.outputs],
    }
    page = Path(__file__).with_name("page")
    files = {path.name: path.read_text(encoding="utf-8") for path in page.glob("[!.]*")}
    return files | {"model.json": json.dumps(description, indent=1) + "\n"}
