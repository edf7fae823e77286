"""What a caller chooses when a model generates, and the noise that a seed stands for."""

import math
import secrets
from dataclasses import dataclass, field

import numpy as np

from .contract import Contract
from .data import Arrays, Error
from .data.examples import Rows


def _fresh_seed() -> int:
    return secrets.randbits(32)


@dataclass(frozen=True)
class Sampling:
    """None leaves a setting as the spec has it."""

    n: int = 1  # results for each example
    seed: int = field(default_factory=_fresh_seed)
    temperature: float | None = None
    top_k: int | None = None
    max_length: int | None = None

    @classmethod
    def of(cls, **options: float | None) -> "Sampling":
        given = {key: value for key, value in options.items() if value is not None}
        for key, value in given.items():
            whole, least = key != "temperature", int(key in ("n", "max_length"))
            kinds = (int, np.integer) if whole else (int, float, np.number)
            if not isinstance(value, kinds) or not least <= value < 2**63 or math.isnan(value):
                wanted = f"a {'whole ' * whole}number, {least} or more"
                raise Error("bad-option", f"`{key}` must be {wanted}, not {value}")
        return cls(**given)  # type: ignore[arg-type]

    def check(self, contract: Contract) -> None:
        generation = contract.generation
        samples = bool(generation and generation.samples)
        asked = {"n": self.n > 1, "temperature": self.temperature is not None, "top_k": self.top_k}
        for key, given in asked.items():
            if given and not samples:
                hint = "an entry with `generate` and `sample: true` does"
                raise Error("bad-option", f"`{key}` needs a model that samples", hint)
        if self.max_length is None:
            return
        if generation is None:
            raise Error("bad-option", "`max_length` needs a model that generates text")
        most = contract.maximum_sizes.get(f"{generation.target}_tokens", 1_000_000)
        if self.max_length > most:
            message = f"`max_length` is {self.max_length:,}, and this model's limit is {most:,}"
            raise Error("bad-option", message)

    def feed(self, contract: Contract, rows: Rows) -> Arrays:
        """Each row has a stream of its own, so its result does not depend on its batch."""
        generation = contract.generation
        if generation is None:
            return {}
        settings = {
            "max_length": (self.max_length, np.int64),
            "temperature": (self.temperature, np.float32),
            "top_k": (self.top_k, np.int64),
        }
        arrays = {k: np.array(v, dtype) for k, (v, dtype) in settings.items() if v is not None}
        if not generation.samples:
            arrays.pop("top_k", None)
            return arrays
        streams = (np.random.default_rng([self.seed, row]) for row in rows.tolist())
        places = self.max_length or generation.max_length
        return arrays | {generation.noise: np.stack([s.random(places, "f") for s in streams])}
