"""The metadata in an ONNX file that tells a caller how to feed it and how to read it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from .consistency import check_contract, check_types
from .data import Arrays, Error, Field, Holdout, Image, Noise, Text
from .data.fields import without_noise
from .data.provenance import KEY, dump_record, load_record, parse_versioned

SHAPE_NODE_PREFIX = "shape:"  # arithmetic on sizes, which ONNX Runtime rightly keeps on the CPU
FORM_KEY = "netc.export"
_FORM_FORMAT = 1


@dataclass(frozen=True)
class Output:
    name: str
    predicts: str | None = None  # the field whose labels or units it is in
    form: str = "numbers"  # numbers, logits, probabilities, generated, or an image's causal logits
    class_axis: int = 0  # not counting the batch
    # For each ragged axis: its number, the tensor of lengths, and steps `(length * a + b) // c`.
    ragged: Sequence[tuple[int, str, Sequence[Sequence[int]]]] = ()


@dataclass(frozen=True)
class Generation:
    """What a file that holds a decoder takes and gives, besides the network's other inputs."""

    target: str
    max_length: int
    samples: bool

    @property
    def prompt(self) -> str:
        return f"{self.target}_prompt"

    @property
    def noise(self) -> str:
        return f"{self.target}_noise"

    @property
    def score(self) -> str:
        return f"{self.target}_score"


@dataclass(frozen=True)
class Contract:
    name: str
    fields: tuple[Field, ...]  # the graph's inputs, and those that its outputs predict
    inputs: tuple[str, ...]
    outputs: tuple[Output, ...]
    trained: bool
    holdout: Holdout | None = None
    minimum_sizes: dict[str, int] = field(default_factory=dict)  # of free axes
    maximum_sizes: dict[str, int] = field(default_factory=dict)
    generation: Generation | None = None
    any_size: bool = False  # the graph scales and crops its images

    def field_named(self, name: str) -> Field:
        return next(field for field in self.fields if field.name == name)

    def target_of(self, output: Output) -> Field | None:
        return self.field_named(output.predicts) if output.predicts else None

    @cached_property
    def random(self) -> bool:
        """Whether its results follow from a seed."""
        noise = any(isinstance(field, Noise) for field in self.fields)
        return noise or bool(self.generation and self.generation.samples)

    @cached_property
    def generated(self) -> Field | None:
        return self.field_named(self.generation.target) if self.generation else None

    @cached_property
    def prompt(self) -> Field | None:
        """The start of what a decoder generates, as an input. It reads the target's column."""
        if self.generation is None:
            return None
        target = self.field_named(self.generation.target)
        column = target.bind or target.name
        prompt = replace(target, name=self.generation.prompt, bind=column, target=False)
        if isinstance(prompt, Text):
            return replace(prompt, eos=False, shortest=0, window=None, truncate=None)
        return prompt

    @cached_property
    def required(self) -> list[Field]:
        """The inputs that it cannot run without."""
        return without_noise(map(self.field_named, self.inputs))

    @cached_property
    def given(self) -> list[Field]:
        """What each example gives. For a decoder with no other input, that is its prompt."""
        return self.required or ([self.prompt] if self.prompt else [])

    def noises(self, max_length: int | None = None) -> list[Noise]:
        """The inputs that a caller draws, with that of a decoder which samples."""
        noises = [field for field in self.fields if isinstance(field, Noise)]
        if (generation := self.generation) and generation.samples:
            shape: tuple[int, ...] = (max_length or generation.max_length,)
            if isinstance(image := self.generated, Image):
                shape = (*image.size, image.shape[0])
            noises.append(Noise(generation.noise, shape, "uniform"))
        return noises

    @cached_property
    def resized(self) -> list[Image]:
        """The inputs that the graph takes at any size."""
        return [field for field in self.required if self.any_size and isinstance(field, Image)]

    def with_margins(self, arrays: Arrays) -> Arrays:
        """Pad images that are framed already, so that the graph's crop gives just their pixels."""
        padded = dict(arrays)
        for image in self.resized:
            spare = np.subtract(image.uncropped().size, image.size).tolist()
            margins = [(round(n / 2), n - round(n / 2)) for n in spare]
            padded[image.name] = np.pad(arrays[image.name], [(0, 0), *margins, (0, 0)])
        return padded

    def metadata(self) -> dict[str, str]:
        record = {key: getattr(self, key) for key in self.__dataclass_fields__}
        if not self.any_size:  # older runtimes refuse the key, as they would crop twice
            del record["any_size"]
        return {KEY: dump_record(record)}


def _contract(inputs: list[str], outputs: list[dict[str, Any]], **rest: Any) -> Contract:
    if rest.get("generation"):
        rest["generation"] = Generation(**rest["generation"])
    contract = Contract(inputs=tuple(inputs), outputs=tuple(Output(**o) for o in outputs), **rest)
    check_contract(contract)
    return contract


def read_contract(metadata: dict[str, str], path: Path) -> Contract | None:
    """None for a model that netc did not write."""
    return load_record(metadata[KEY], path, _contract) if KEY in metadata else None


@dataclass(frozen=True)
class Form:
    """What a file was made for. That changes its speed and rounding, and not how it is called."""

    target: str = "portable"
    precision: str = "fp32"
    rows: int | None = None  # the batch that a CPU runs fastest; larger ones are best cut up
    # Below fp32: how it measured beside fp32, and the layers that were kept in float32.
    comparison: dict[str, Any] | None = None

    def metadata(self) -> dict[str, str]:
        record = {"format": _FORM_FORMAT, **asdict(self)}
        return {} if self == Form() else {FORM_KEY: json.dumps(record)}


def read_form(metadata: Mapping[str, str]) -> Form:
    try:
        record = parse_versioned(
            metadata.get(FORM_KEY, "{}"), _FORM_FORMAT, f"the model's {FORM_KEY}"
        )
        form = Form(**{key: record[key] for key in Form.__dataclass_fields__ if key in record})
        check_types(form)
        if form.rows is not None and form.rows < 1:
            raise ValueError(f"{form.rows} rows")
        return form
    except (ValueError, TypeError) as error:
        raise Error("bad-model", f"the model has damaged netc metadata: {error!r}") from None
