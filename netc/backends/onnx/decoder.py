"""An entry that generates, as a model: its decoder, and what that takes and gives."""

import numpy as np
from onnx import numpy_helper

from netc.ir import Graph
from netc.ir.network import Decoding
from netc_runtime.contract import Contract
from netc_runtime.data import Text

from .decoding import Decoder
from .graph import OnnxModel, assemble, declare, declare_value, tensor_shape
from .image_decoder import ImageDecoder
from .text_decoder import TextDecoder


def build_decoder(flat: Graph, decoding: Decoding, contract: Contract) -> OnnxModel:
    names, name, field = contract.generation, decoding.target, contract.field_named(decoding.target)
    assert names is not None
    decoder: Decoder
    defaults = {}
    if is_text := isinstance(field, Text):
        decoder = TextDecoder(flat, decoding, names, field)
        defaults["max_length"] = np.array(decoding.max_length, np.int64)
    else:
        decoder = ImageDecoder(flat, decoding, names)
    target, results = decoder.target.type, decoder.write()
    places = tensor_shape(target)[1:]
    inputs = [declare_value(value.name, value.type) for value in decoder.given]
    if decoding.temperature is not None:
        inputs.append(
            declare(names.noise, "float32", ["N", *(["noise_places"] if is_text else places)])
        )
        defaults["temperature"] = np.array(decoding.temperature, np.float32)
        defaults |= {"top_k": np.array(decoding.top_k, np.int64)} if is_text else {}
    optional = bool(decoder.given) or not is_text
    rows = "prompts" if optional else "N"  # one prompt can serve all the examples
    inputs += [
        declare(names.prompt, target.dtype, [rows, *(["prompt_tokens"] if is_text else places)]),
        declare(f"{names.prompt}_lengths", "int64", [rows]),
        *(declare(key, str(array.dtype), []) for key, array in defaults.items()),
    ]
    if optional:
        shape = [size if isinstance(size, int) else 1 for size in places]
        defaults[names.prompt] = np.zeros((1, *shape), target.dtype)
        # A text's prompt also ends at its padding, so one that comes without lengths counts whole.
        defaults[f"{names.prompt}_lengths"] = np.array([2**31 - 1 if is_text else 0], np.int64)
    outputs = [
        declare_value(name, target),
        *[declare(f"{name}_lengths", "int64", ["N"])] * is_text,
        declare(names.score, "float32", ["N"]),
    ]
    pairs = zip(outputs, results, strict=True)
    constants = [numpy_helper.from_array(array, key) for key, array in defaults.items()]
    proto, weights = assemble(
        flat.name, decoder.graph, inputs, pairs, contract.metadata(), constants
    )
    return OnnxModel(proto, weights, {})
