"""A model's tensors in words: how a caller prepares each input, and reads each output."""

import onnx

from netc.backends.interface import Interface
from netc_runtime.contract import Contract, Generation, Output
from netc_runtime.data import (
    Class,
    Date,
    Field,
    Image,
    Labels,
    Noise,
    Picture,
    Sequential,
    Tensor,
    Text,
)

_COLOURS = {1: "grey", 3: "RGB", 4: "RGBA"}
_TOKENS = {
    "char": "into characters",
    "space": "at white space",
    "word": "at white space, with each punctuation mark and symbol on its own",
    "subword": "by the SentencePiece model in `segmenter`",
}
_SETTINGS = {
    "max_length": "the most tokens, with the prompt and <eos>",
    "temperature": "divides the logits; 0 picks the likeliest",
    "top_k": "samples among this many; 0 is all",
}


def _picture(field: Picture, any_size: bool) -> list[str]:
    (height, width), (high, wide) = field.size, field.uncropped().size
    is_image = isinstance(field, Image)
    method = field.interpolation if isinstance(field, Image) else "nearest"
    scale = "scale to cover" if field.fit_by == "crop" else "stretch to"
    steps = f"{scale} {wide}x{high} ({method}), then cut {width}x{height} from the centre"
    if not is_image:
        return ["a class number for each pixel", steps]
    return [
        f"an upright {_COLOURS[field.shape[0]]} image, from 0 to 255; the graph normalises it",
        f"of any size; the graph will {steps}" if any_size else steps,
    ]


def _text(field: Text) -> list[str]:
    size = f"{len(field.vocabulary):,} tokens" if field.vocabulary else "empty before training"
    case = "lower the case, " * field.lower
    return [
        f"a text: {case}normalise to NFC, split {_TOKENS[field.tokens]}",
        f"each token's place in `vocabulary` ({size}), or 1 if it is unknown",
        *["append 3, which is <eos>"] * field.eos,
        *[f"cut at {field.truncate}"] * bool(field.truncate),
    ]


def _input(field: Field, any_size: bool) -> list[str]:
    match field:
        case Picture():
            said = _picture(field, any_size)
        case Text():
            said = _text(field)
        case Class():
            said = [f"a place in the labels of `{field.name}`"]
            said += ["that of <empty> for no name; 0 for any that it lacks"] * field.takes_any_name
        case Labels():
            said = [f"1 at the place of each of the labels of `{field.name}` that applies, else 0"]
        case Date():
            said = ["days since 1970-01-01", *["NaN if it is missing"] * field.missing]
        case Tensor(missing=True):
            said = [*_numbers(field), "NaN for one that is missing"]
        case Noise(distribution="normal"):
            said = ["standard normal noise"]
        case Noise():
            said = ["uniform noise, at least 0 and less than 1"]
        case _:
            said = _numbers(field)
    if isinstance(field, Sequential):
        least = f", to {field.shortest} at least" * (field.shortest > 1)
        most = f"; the limit is {field.longest}" * bool(field.longest)
        said.append(f"pad with 0{least}{most}")
    return said


def _numbers(field: Field) -> list[str]:
    columns = [field.bind] if isinstance(field.bind, str) else field.bind
    said = ["numbers in the data's own units"]
    return said + [f"the columns {', '.join(columns or ())}"] * bool(columns)


def _output(output: Output, field: Field | None) -> list[str]:
    if field is None:
        return ["probabilities"] * (output.form == "probabilities")
    if output.form == "generated":
        text = "ids in `vocabulary`: the prompt, what follows, 3 for <eos>, then zeros"
        return [text if isinstance(field, Text) else "the pixels that were drawn"]
    if isinstance(field, Tensor):
        return _numbers(field)
    if isinstance(field, Image) and not output.form.endswith("logits"):
        black, white = (
            ", ".join(f"{n:g}" for n in end or ()) for end in (field.black, field.white)
        )
        return [f"an image, channels first, from {black or 0} for black to {white or 1} for white"]
    if isinstance(field, Labels):
        scores = "a probability" if output.form == "probabilities" else "a logit, for a sigmoid,"
        return [f"{scores} for each of the labels of `{field.name}`; any number may apply"]
    classes = {"image": "grey levels", "text": "tokens"}.get(field.kind, "labels")
    return [f"{output.form} of the {classes} of `{field.name}`, on axis {output.class_axis + 1}"]


def _decoder(contract: Contract, names: Generation, model: onnx.ModelProto) -> dict[str, list[str]]:
    assert contract.prompt is not None
    said = {
        names.prompt: ["how each result starts", *_input(contract.prompt, any_size=False)],
        names.score: [f"the log-probability of `{names.target}`"],
    }
    if isinstance(contract.prompt, Image):
        said[f"{names.prompt}_lengths"] = ["how many pixels are given, row by row"]
    for tensor in model.graph.initializer:
        if tensor.name in _SETTINGS and not tensor.external_data:
            default = onnx.numpy_helper.to_array(tensor).item()
            said[tensor.name] = [f"{_SETTINGS[tensor.name]}; {default:g} by default"]
    return said


def meanings(
    contract: Contract, interface: Interface, model: onnx.ModelProto
) -> dict[str, list[str]]:
    names = [*interface.inputs, *interface.outputs]
    said = {
        name: [f"the length of each row of `{name.removesuffix('_lengths')}`"]
        for name in names
        if name.endswith("_lengths")
    }
    said |= {f.name: _input(f, contract.any_size) for f in (*contract.required, *contract.noises())}
    said |= {o.name: _output(o, contract.target_of(o)) for o in contract.outputs}
    if contract.generation:
        said |= _decoder(contract, contract.generation, model)
    return {name: said[name] for name in names if said.get(name)}
