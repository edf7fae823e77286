"""What a caller chooses when a model generates, and the noise that a seed stands for."""

import os
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

import numpy as np

from .contract import Contract
from .data import Arrays, Error, Image, Text
from .data.examples import Rows

_WHOLE_FROM = {"n": 1, "seed": 0, "top_k": 0, "max_length": 1}
_GRAPH_INPUTS = {"max_length": np.int64, "temperature": np.float32, "top_k": np.int64}
_LONGEST = 1_000_000  # tokens, where the network has no limit of its own


def _check_number(key: str, value: Any) -> None:
    if key in _WHOLE_FROM:
        fits = isinstance(value, Integral) and _WHOLE_FROM[key] <= int(value) < 2**63
        wanted = f"a whole number, {_WHOLE_FROM[key]} or more"
    else:
        most = 1 if key == "keep" else 1_000_000
        fits = isinstance(value, Real) and 0 <= float(value) <= most
        wanted = f"a number from 0 to {most:,}"
    if not fits or isinstance(value, bool):
        raise Error("bad-option", f"`{key}` must be {wanted}, not {value!r}")


@dataclass(frozen=True)
class Sampling:
    """None leaves a setting as the spec has it."""

    n: int = 1  # results for each example
    seed: int = field(default_factory=lambda: int.from_bytes(os.urandom(4)))
    temperature: float | None = None
    top_k: int | None = None
    max_length: int | None = None
    keep: float | None = None  # the share of an image's rows that its prompt gives; half by default

    @classmethod
    def of(cls, **options: Any) -> "Sampling":
        """From a user's values."""
        given = {key: value for key, value in options.items() if value is not None}
        for key, value in given.items():
            _check_number(key, value)
        return cls(**given)

    def check(self, contract: Contract, prompted: bool) -> None:
        """A setting that would change nothing is an error."""
        text, image = (isinstance(contract.generated, kind) for kind in (Text, Image))
        samples = bool(contract.generation and contract.generation.samples)
        needs = {
            "n": (contract.random, "takes noise or samples"),
            "temperature": (samples, "samples a text or pixels"),
            "top_k": (samples and text, "samples a text"),
            "max_length": (text, "generates a text"),
            "keep": (image, "generates an image pixel by pixel"),
        }
        for key, (able, model) in needs.items():
            if not able and getattr(self, key) != getattr(Sampling, key):
                hint = "another entry of the same spec may be one"
                raise Error("bad-option", f"`{key}` needs a model that {model}", hint)
        if self.keep is not None and not prompted:
            raise Error("bad-option", "`keep` needs an image to keep a part of")
        if self.max_length and contract.generated:
            most = contract.maximum_sizes.get(f"{contract.generated.name}_tokens", _LONGEST)
            if self.max_length > most:
                message = f"`max_length` is {self.max_length:,}, and this model's limit is {most:,}"
                raise Error("bad-option", message)

    def feed(self, contract: Contract, rows: Rows, prompted: bool = False) -> Arrays:
        """The graph's inputs that follow from these settings, for the rows of these numbers."""
        arrays = {
            key: np.array(value, dtype)
            for key, dtype in _GRAPH_INPUTS.items()
            if (value := getattr(self, key)) is not None
        }
        if prompted and isinstance(contract.prompt, Image):
            height, width = contract.prompt.size
            kept = round((0.5 if self.keep is None else self.keep) * height) * width
            arrays[f"{contract.prompt.name}_lengths"] = np.full(len(rows), kept, np.int64)
        if contract.random:
            # Each row has a stream of its own, so its result does not depend on its batch.
            streams = [np.random.default_rng([self.seed, row]) for row in rows.tolist()]
            for noise in contract.noises(self.max_length):
                arrays[noise.name] = np.stack([noise.draw(stream) for stream in streams])
        return arrays
