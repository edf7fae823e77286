"""The lines of a caller that turn the graph's outputs into labels, texts and pictures."""

import re
from collections.abc import Mapping

from netc.backends.interface import Port
from netc_runtime.contract import Contract, Output
from netc_runtime.data import Class, Image, Labels, Mask, Text
from netc_runtime.data.text import INSIDE_A_WORD, NO_SPACE_BEFORE
from netc_runtime.predictions import label_names

from .literals import lines, literal, segmenter, stored


def _saved(output: Output, channels: int) -> list[str]:
    name = literal("predicted_" + re.sub(r"\W", "_", output.name) + ".png")
    image = f"Image.fromarray(pixels{'[..., 0]' * (channels == 1)}.astype(np.uint8))"
    return [*lines("path = ", name), f"{image}.save(path)", 'print("wrote", path)']


def _class(output: Output, field: Class, units: int | str) -> list[str]:
    if list(field.labels or ()) == label_names(field):
        body = lines("labels = ", stored(field.name, "labels"))
    else:
        body = lines("labels = ", stored(field.name, "labels") if field.labels else "[]")
        body.append(f'labels += [f"#{{n}}" for n in range(len(labels), {field.count})]')
    steps = []
    if units == 1:
        first = "1 - scores[0]" if output.form == "probabilities" else "0"
        steps.append(f"scores = np.array([{first}, scores[0]])  # one unit scores the second class")
    if output.form != "probabilities":
        steps += ["scores = np.exp(scores - scores.max())", "scores /= scores.sum()"]
    steps.append('print(labels[scores.argmax()], f"{scores.max():.4f}")')
    loop = "for scores in result.reshape(len(result), -1):"
    return [*body, loop, *(f"    {step}" for step in steps)]


def _labels(output: Output, field: Labels) -> list[str]:
    even = 0.5 if output.form == "probabilities" else 0
    names = stored(field.name, "labels") if field.labels else f"range({field.count})"
    return [
        *lines("labels = ", names),
        "for scores in result:",
        f"    print([label for label, score in zip(labels, scores) if score > {even}])",
    ]


def _mask(output: Output, units: int | str) -> list[str]:
    even = 0.5 if output.form == "probabilities" else 0
    axis = output.class_axis
    ids = f"result[0].squeeze({axis}) > {even}" if units == 1 else f"result[0].argmax({axis})"
    return [f"pixels = {ids}  # class numbers", *_saved(output, 0)]


def _image(output: Output, field: Image, units: int | str) -> list[str]:
    channels, height, width = field.shape
    if output.form == "generated":
        return ["pixels = result[0]", *_saved(output, channels)]
    if not output.form.endswith("logits"):
        ends = (list(field.black or [0]), list(field.white or [1]))
        body = [
            *lines("black = ", f"np.array({ends[0]})"),
            *lines("white = ", f"np.array({ends[1]})"),
            "shares = (np.moveaxis(result[0], 0, -1) - black) / (white - black)",
        ]
    else:
        body = [
            f"scores = np.moveaxis(result[0], 0, -1).reshape({height}, {width}, {channels}, -1)"
        ]
        body += ["scores = scores * [0, 1]  # one unit scores white"] * (units == channels)
        body += [
            "odds = np.exp(scores - scores.max(-1, keepdims=True))",
            "shares = odds @ np.linspace(0, 1, odds.shape[-1]) / odds.sum(-1)",
        ]
    return [*body, "pixels = (shares.clip(0, 1) * 255).round()", *_saved(output, channels)]


def _pattern(pattern: str) -> str:
    return 'r"' + pattern.encode("ascii", "backslashreplace").decode() + '"'


def _text(output: Output, field: Text) -> list[str]:
    body, ids = [], "result[0]"
    if output.form != "generated":
        used, ids = len(field.vocabulary or ()) or field.size, "scores.argmax(-1)"
        body = [
            f"scores = np.moveaxis(result[0], {output.class_axis}, -1)[..., :{used}]",
            f"scores[..., {[0, 2, *[3] * (not field.eos)]}] = -np.inf  # never written",
        ]
    body.append(f"row = [n for n in {ids}.tolist() if n not in (0, 3)]  # padding and <eos>")
    if field.segmenter:
        return [*body, *segmenter(field.name), "print(segmenter.decode(row))"]
    if not field.vocabulary:
        return [*body, "print(row)  # there is no vocabulary before training"]
    body += lines("vocabulary = ", stored(field.name, "vocabulary"))
    body.append(f'text = "{" " * (field.tokens != "char")}".join(vocabulary[n] for n in row)')
    if field.tokens == "word":
        before, after = NO_SPACE_BEFORE.pattern.split("|")  # together, they overfill a line
        body += [
            f"before = {_pattern(before)}",
            f'text = re.sub(before + {_pattern("|" + after)}, "", text)',
            f'text = re.sub({_pattern(INSIDE_A_WORD.pattern)}, r"\\1", text)',
        ]
    return [*body, "print(text)"]


def reading(contract: Contract, ports: Mapping[str, Port]) -> list[str]:
    body = []
    for output in contract.outputs:
        units = (*(ports[output.name].shape or ()), 1)[output.class_axis + 1]
        body += ["", *lines("result = ", f"outputs[{literal(output.name)}]")]
        match field := contract.target_of(output):
            case Class():
                body += _class(output, field, units)
            case Labels():
                body += _labels(output, field)
            case Mask():
                body += _mask(output, units)
            case Image():
                body += _image(output, field, units)
            case Text():
                body += _text(output, field)
            case _:
                body += ["for values in result:", "    print(values.tolist())"]
    return body
