"""What a caller chooses when a model generates, and the noise that a seed stands for."""

import math
import secrets
from dataclasses import dataclass, field

import numpy as np

from .contract import Contract
from .data import Arrays, Error, Image, Noise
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
    keep: float | None = None  # the share of an image's rows that its prompt gives; half by default

    @classmethod
    def of(cls, **options: float | None) -> "Sampling":
        given = {key: value for key, value in options.items() if value is not None}
        for key, value in given.items():
            whole, least = key not in ("temperature", "keep"), int(key in ("n", "max_length"))
            kinds = (int, np.integer) if whole else (int, float, np.number)
            if not isinstance(value, kinds) or not least <= value < 2**63 or math.isnan(value):
                wanted = f"a {'whole ' * whole}number, {least} or more"
                raise Error("bad-option", f"`{key}` must be {wanted}, not {value}")
        return cls(**given)  # type: ignore[arg-type]

    def check(self, contract: Contract) -> None:
        generation = contract.generation
        kind = generation and contract.field_named(generation.target).kind
        samples = bool(generation and generation.samples)
        needs = {
            "n": (contract.random, "takes noise or samples"),
            "temperature": (samples, "samples a text or pixels"),
            "top_k": (samples and kind == "text", "samples a text"),
            "max_length": (kind == "text", "generates a text"),
            "keep": (kind == "image", "generates an image pixel by pixel"),
        }
        for key, (able, model) in needs.items():
            if not able and getattr(self, key) != getattr(Sampling, key):
                hint = "another entry of the same spec may be one"
                raise Error("bad-option", f"`{key}` needs a model that {model}", hint)
        if (self.keep or 0) > 1:
            raise Error("bad-option", f"`keep` is a share from 0 to 1, not {self.keep}")
        most = contract.maximum_sizes.get(f"{generation and generation.target}_tokens", 1_000_000)
        if (self.max_length or 0) > most:
            message = f"`max_length` is {self.max_length:,}, and this model's limit is {most:,}"
            raise Error("bad-option", message)

    def feed(self, contract: Contract, rows: Rows, prompted: bool = False) -> Arrays:
        """Each row has a stream of its own, so its result does not depend on its batch."""
        settings = {
            "max_length": (self.max_length, np.int64),
            "temperature": (self.temperature, np.float32),
            "top_k": (self.top_k, np.int64),
        }
        arrays = {k: np.array(v, dtype) for k, (v, dtype) in settings.items() if v is not None}
        noises = [field for field in contract.fields if isinstance(field, Noise)]
        if (generation := contract.generation) and generation.samples:
            shape: tuple[int, ...] = (self.max_length or generation.max_length,)
            if isinstance(image := contract.field_named(generation.target), Image):
                shape = (*image.size, image.shape[0])
                kept = round((0.5 if self.keep is None else self.keep) * shape[0]) * shape[1]
                if prompted:
                    arrays[f"{generation.prompt}_lengths"] = np.full(len(rows), kept)
            noises.append(Noise(generation.noise, shape, "uniform"))
        streams = [np.random.default_rng([self.seed, row]) for row in rows.tolist() if noises]
        return arrays | {noise.name: np.stack([noise.draw(s) for s in streams]) for noise in noises}
