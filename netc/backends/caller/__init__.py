"""A short script that calls an ONNX file with ONNX Runtime alone.

It reads labels and vocabularies from the file's metadata, so a user's words are never in its code.
"""

import re
from pathlib import Path

from netc.backends.interface import Interface, Port
from netc.backends.pytorch.source import docstring

from .feeding import feeding
from .literals import lines, literal
from .reading import reading

_STANDARD = ("base64", "csv", "datetime", "json", "os", "re", "sys", "unicodedata")
_NUMPY_TYPES = re.compile(r"bool|float(16|32|64)|u?int(8|16|32|64)|string")
_USUAL_SIZE = 32


def _imports(body: str) -> list[str]:
    def used(name: str) -> bool:
        return re.search(rf"(?<![\w.]){name}\.", code) is not None

    code = re.sub(r""""(\\.|[^"\\])*"|'(\\.|[^'\\])*'|#.*""", "", body)
    pillow = ", ".join(filter(used, ("Image", "ImageOps")))
    standard = [f"import {name}" for name in _STANDARD if name == "os" or used(name)]
    return [
        *standard,
        "",
        'os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before onnxruntime is imported',
        "",
        *["import numpy as np"] * used("np"),
        "import onnxruntime",
        *["import sentencepiece"] * used("sentencepiece"),
        *[f"from PIL import {pillow}"] * bool(pillow),
    ]


def _made_up(port: Port) -> list[str]:
    """Ones are fit for an id, a length and a mask alike."""
    given = (1,) if port.shape is None else port.shape
    shape = [n if isinstance(n, int) else _USUAL_SIZE if i else 1 for i, n in enumerate(given)]
    ones = f'np.ones({shape}, "{port.type}")'
    value = f'np.full({shape}, "", object)' if port.type == "string" else ones
    return lines(f"feed[{literal(port.name)}] = ", value)


def write_caller(interface: Interface, path: Path) -> str | None:
    """None if an input is no array that NumPy can hold."""
    providers = 'providers=["CPUExecutionProvider"]'
    body = lines("session = ", f"onnxruntime.InferenceSession({literal(str(path))}, {providers})")
    run = [
        "names = [output.name for output in session.get_outputs()]",
        "outputs = dict(zip(names, session.run(names, feed), strict=True))",
    ]
    if contract := interface.contract:
        arguments, feed = feeding(contract, interface.inputs)
        usage = f"Usage: python caller.py {' '.join(arguments)}".strip()
        rest = ["feed = {}", *feed, "", *run, *reading(contract, interface.outputs)]
        if any("fields[" in line for line in rest):
            body += [
                'metadata = json.loads(session.get_modelmeta().custom_metadata_map["netc"])',
                'fields = {field["name"]: field for field in metadata["fields"]}',
            ]
        body += rest
    else:
        required = [port for port in interface.inputs.values() if not port.optional]
        if not all(_NUMPY_TYPES.fullmatch(port.type) for port in required):
            return None
        usage = "Runs the model on made-up inputs. Put your own in `feed`."
        body += ["feed = {}", *(line for port in required for line in _made_up(port)), "", *run]
        body += ["for name, value in outputs.items():", "    print(name, value)"]
    return "\n".join([*docstring(0, usage), "", *_imports("\n".join(body)), "", *body, ""])
