"""The keys of the `train` section."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from netc.ir import Amount, Count, Options

Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Optimizer(Options):
    """Options and their defaults are those of the class in `torch.optim`."""

    lr: NotNegative = 1e-3
    weight_decay: NotNegative = 0.0


class SGD(Optimizer):
    momentum: Share = 0.0
    nesterov: bool = False

    @model_validator(mode="after")
    def _nesterov_needs_momentum(self) -> Self:
        if self.nesterov and not self.momentum:
            raise ValueError("`nesterov` needs a `momentum`")
        return self


class Adam(Optimizer):
    betas: tuple[Share, Share] = (0.9, 0.999)
    eps: Positive = 1e-8


class AdamW(Adam):
    weight_decay: NotNegative = 0.01


class RMSprop(Optimizer):
    lr: NotNegative = 0.01
    alpha: Share = 0.99
    eps: Positive = 1e-8
    momentum: Share = 0.0


class Adadelta(Optimizer):
    lr: NotNegative = 1.0
    rho: Share = 0.9
    eps: Positive = 1e-6


class Watch(Options):
    max: str | None = None
    min: str | None = None

    @model_validator(mode="after")
    def _one_direction(self) -> Self:
        if self.max and self.min:
            raise ValueError("give `max` or `min`, not both")
        return self


class Best(Watch):
    patience: Count | None = None


class Constant(Options):
    warmup: NotNegative = 0.0  # in epochs


class Step(Constant):
    every: Count | None = None
    at: tuple[Count, ...] = ()
    factor: Positive = 0.1

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if bool(self.every) == bool(self.at):
            raise ValueError("give `every: EPOCHS` or `at: [EPOCH, ...]`")
        return self


class Plateau(Watch, Constant):
    factor: Annotated[float, Field(gt=0, lt=1)] = 0.1
    patience: Amount = 10


class Cosine(Constant):
    floor: Share = 0.0


class OneCycle(Constant):
    rise: Annotated[float, Field(gt=0, lt=1)] = 0.3


class Crop(Options):
    pad: Amount = 0


class Mirror(Options):
    pass


class PcaColour(Options):
    std: Positive = 0.1


OPTIMIZERS: dict[str, type[Optimizer]] = {
    kind.__name__.lower(): kind for kind in (SGD, Adam, AdamW, RMSprop, Adadelta)
}
SCHEDULES: dict[str, type[Constant]] = {
    "constant": Constant,
    "step": Step,
    "plateau": Plateau,
    "cosine": Cosine,
    "one_cycle": OneCycle,
}
AUGMENTATIONS: dict[str, type[Options]] = {"crop": Crop, "mirror": Mirror, "pca_colour": PcaColour}
STRUCTURED_KEYS = ("loss", "steps", "metrics", "optimizer", "schedule", "augment", "best", "freeze")


class Settings(Options):
    """The keys that hold plain values."""

    epochs: Count = 10
    batch: Count = 64
    accumulate: Count = 1
    examples: Count | None = None  # train on only this many rows, drawn by the seed
    clip: Positive | None = None
    label_smoothing: Share = 0.0
    class_weights: Literal["balanced"] | tuple[NotNegative, ...] | dict[str, NotNegative] | None = (
        None
    )
    lr_scale: dict[str, NotNegative] = Field(default_factory=dict)
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    seed: Amount = 0
