"""The lines of a caller that turn its arguments into the graph's inputs."""

import math
import re
from collections.abc import Container

from netc_runtime.contract import Contract
from netc_runtime.data import (
    Class,
    Date,
    Field,
    Frames,
    Image,
    Labels,
    Mask,
    Noise,
    Picture,
    Tensor,
    Text,
)
from netc_runtime.data.fields import MISSING

from .literals import lines, literal, segmenter, stored

_MODES = {1: "L", 3: "RGB"}
_FILTERS = {"bilinear": "BILINEAR", "bicubic": "BICUBIC", "nearest": "NEAREST"}
_MISSING = f'MISSING = {literal("|".join(MISSING))}.split("|")'
_HINTS = {"image": "FILE", "mask": "FILE", "tensor": "JSON", "frames": "JSON"}


def _framed(field: Picture, filter_name: str) -> list[str]:
    (height, width), (high, wide) = field.size, field.uncropped().size
    covering = [
        f"width = max({wide}, image.width * {high} // image.height)",
        f"height = max({high}, image.height * {wide} // image.width)",
    ]
    return [
        *(covering if field.fit_by == "crop" else [f"width, height = {wide}, {high}"]),
        f"image = image.resize((width, height), Image.Resampling.{_FILTERS[filter_name]})",
        f"left, top = round((width - {width}) / 2), round((height - {height}) / 2)",
        f"image = image.crop((left, top, left + {width}, top + {height}))",
    ]


def _image(field: Image, argument: str, any_size: bool) -> tuple[list[str], str]:
    steps = [
        f"image = ImageOps.exif_transpose(Image.open({argument}))",
        'if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip',
        "    image = Image.fromarray((np.asarray(image) >> 8).clip(0, 255).astype(np.uint8))",
        'image = image.convert("RGBA")',
    ]
    if mode := _MODES.get(field.shape[0]):
        white = 'Image.new("RGBA", image.size, "white")'
        steps.append(f'image = Image.alpha_composite({white}, image).convert("{mode}")')
    steps += [] if any_size else _framed(field, field.interpolation)
    return steps, f"np.asarray(image)[{'None, :, :, None' if mode == 'L' else 'None'}]"


def _mask(field: Mask, argument: str) -> tuple[list[str], str]:
    steps = [f"image = ImageOps.exif_transpose(Image.open({argument})).getchannel(0)"]
    ids = "np.asarray(image, np.int64)[None]"
    return steps + _framed(field, "nearest"), f"{ids}.clip(0, 1)" if field.count == 2 else ids


def _class_id(field: Class, cell: str) -> tuple[list[str], str]:
    if not field.labels:
        return [], f"int({cell})"
    steps = lines("labels = ", stored(field.name, "labels"))
    if not field.takes_any_name:
        return steps, f"labels.index({cell})"
    steps.append("ids = {label: number for number, label in enumerate(labels)}  # 0 is <unk>")
    return steps, f'ids.get({cell} or "<empty>", 0)'


def _days(field: Date, cell: str) -> tuple[list[str], str]:
    """The definition of a function, and its call."""
    parse = f"strptime(text, {literal(field.format)})" if field.format else "fromisoformat(text)"
    steps = [
        "def days(text):",
        *["    if text.lower() in MISSING:", "        return np.nan"] * field.missing,
    ]
    steps += [
        *(f"    {line}" for line in lines("moment = ", f"datetime.datetime.{parse}")),
        "    return moment.replace(tzinfo=datetime.timezone.utc).timestamp() / 86400",
    ]
    return [*[_MISSING, ""] * field.missing, "", *steps, "", ""], f"[days({cell})]"


def _flags(field: Labels, cell: str) -> tuple[list[str], str]:
    names = f"map(str.strip, {cell}.split({literal(field.separator)}))"
    labels = stored(field.name, "labels") if field.labels else "[]"
    steps = lines("labels = ", labels)
    if len(field.labels or ()) < (field.count or 0):
        steps.append(f"labels = labels + [str(n) for n in range(len(labels), {field.count})]")
    return steps, f"np.isin(labels, [*{names}])"


def _from_cell(field: Class | Date | Labels, cell: str) -> tuple[list[str], str, str]:
    """The statements, one row's value, and its type."""
    if isinstance(field, Class):
        return *_class_id(field, cell), "np.int64"
    return *(_days(field, cell) if isinstance(field, Date) else _flags(field, cell)), "np.float32"


def _text(field: Text, owner: str, argument: str) -> tuple[list[str], str]:
    steps = [f'text = unicodedata.normalize("NFC", {argument}{".lower()" * field.lower})']
    if field.segmenter:
        steps += [*segmenter(owner), "row = segmenter.encode(text)"]
    else:
        if field.tokens == "word":
            spaced = 'f" {c} " if unicodedata.category(c)[0] in "PS" else c for c in text'
            steps.append(f'text = "".join({spaced})')
        tokens = "text" if field.tokens == "char" else "text.split()"
        steps += [
            *lines("vocabulary = ", stored(owner, "vocabulary") if field.vocabulary else "[]"),
            "ids = {token: number for number, token in enumerate(vocabulary) if number > 3}",
            f"row = [ids.get(token, 1) for token in {tokens}]  # 1 is <unk>",
        ]
    steps += ["row.append(3)  # <eos>"] * field.eos
    steps += [f"row = row[:{field.truncate}]"] * bool(field.truncate)
    if field.shortest:
        steps.append(f"row += [0] * ({field.shortest} - len(row))  # padding")
    return steps, f"np.array([row{' or [0]' * (not field.shortest)}], np.int64)"


def _numbers(field: Tensor, argument: str) -> tuple[list[str], str]:
    steps, sizes = [f"row = np.array(json.loads({argument}), np.float32)"], field.shape or ()
    if isinstance(field, Frames):
        inner = list(sizes[1:])
        steps.append(f"row = row.reshape({[-1, *inner]})")
        missing = f"[(0, max({field.shortest} - len(row), 0)){', (0, 0)' * len(inner)}]"
        return [*steps, f"row = np.pad(row, {missing})"], "row[None]"
    fixed = all(isinstance(size, int) for size in sizes)
    return steps, f"row.reshape({[1, *sizes]})" if fixed else "row[None]"


def _prepared(contract: Contract, field: Field, argument: str) -> tuple[list[str], str]:
    """The statements, and then the tensor."""
    match field:
        case Image():
            return _image(field, argument, contract.any_size)
        case Mask():
            return _mask(field, argument)
        case Class() | Date() | Labels():
            steps, value, dtype = _from_cell(field, argument)
            return steps, f"np.array([{value}], {dtype})"
        case Text():
            owner = contract.generated if field is contract.prompt else field
            return _text(field, (owner or field).name, argument)
    assert isinstance(field, Tensor)
    return _numbers(field, argument)


def _columns(field: Field) -> list[str] | None:
    """Those of a CSV file, if each holds just one of the field's numbers or its class."""
    names = [field.bind] if isinstance(field.bind, str) else list(field.bind or [field.name])
    if any("{" in name for name in names):
        return None
    if type(field) is Tensor and all(isinstance(size, int) for size in field.shape or ()):
        return names if math.prod(map(int, field.shape or ())) == len(names) else None
    return names if isinstance(field, Class | Date | Labels) and len(names) == 1 else None


def _table(fields: list[Field]) -> list[str]:
    body = [
        "",
        'with open(sys.argv[1], encoding="utf-8-sig", newline="") as file:',
        "    rows = list(csv.DictReader(file))",
    ]
    for field in fields:
        columns, tensor = list(map(literal, _columns(field) or ())), f"feed[{literal(field.name)}]"
        if isinstance(field, Class | Date | Labels):
            steps, value, dtype = _from_cell(field, "cell")
            body += ["", *steps, *lines("cells = ", f"[row[{columns[0]}].strip() for row in rows]")]
            array = f"np.array([{value} for cell in cells], {dtype})"
        else:
            assert isinstance(field, Tensor)
            number = (
                "np.nan if c.strip().lower() in MISSING else float(c)"
                if field.missing
                else "float(c)"
            )
            body += [*[_MISSING] * field.missing, *lines("columns = ", f"[{', '.join(columns)}]")]
            body.append("cells = [row[column] for row in rows for column in columns]")
            body.append(f"values = [{number} for c in cells]")
            array = f"np.array(values, np.float32).reshape({[-1, *(field.shape or ())]})"
        body += lines(f"{tensor} = ", array)
    return body


def _noise(noises: list[Noise]) -> list[str]:
    body = ["", "random = np.random.default_rng(0)  # another seed gives another sample"]
    for noise in noises:
        method = "standard_normal" if noise.distribution == "normal" else "random"
        drawn = f"random.{method}({[1, *noise.shape]}, np.float32)"
        body += lines(f"feed[{literal(noise.name)}] = ", drawn)
    return body if noises else []


def feeding(contract: Contract, inputs: Container[str]) -> tuple[list[str], list[str]]:
    """The names of the script's arguments, and its lines."""
    fields = contract.given if isinstance(contract.prompt, Text) else contract.required
    numbers = any(isinstance(field, Tensor) for field in fields)
    if numbers and all(map(_columns, fields)) and not contract.random:
        return ["ROWS.csv"], _table(fields)
    arguments, body = [], []
    for number, field in enumerate(fields, 1):
        name = re.sub(r"\W", "_", field.name).upper()
        arguments.append(f"{name}_{_HINTS[field.kind]}" if field.kind in _HINTS else name)
        steps, tensor = _prepared(contract, field, f"sys.argv[{number}]")
        body += ["", *steps]
        lengths = f"{field.name}_lengths"
        for key, value in ((field.name, tensor), (lengths, "np.array([len(row)], np.int64)")):
            body += lines(f"feed[{literal(key)}] = ", value) if key in inputs else []
    return arguments, body + _noise(contract.noises())
