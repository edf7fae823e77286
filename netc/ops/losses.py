"""Losses and metrics. Each gives one number for each example, and runs only in training."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from netc.ir import (
    Code,
    Count,
    Invalid,
    Op,
    Operand,
    Ragged,
    TensorType,
    TorchWriter,
    call,
    unless,
)

from ._ragged import torch_reduce
from .activations import Pointwise

BCE = """
def bce(logits: Tensor, target: Tensor | float) -> Tensor:
    answers = target if isinstance(target, Tensor) else torch.full_like(logits, target)
    return F.binary_cross_entropy_with_logits(logits, answers, reduction="none")
"""

BINARY_CROSS_ENTROPY = """
def binary_cross_entropy(probabilities: Tensor, target: Tensor) -> Tensor:
    with torch.autocast(target.device.type, enabled=False):  # CUDA's autocast refuses this loss
        rounded = probabilities <= 1.01  # a mixture such as 0.3 * p + 0.7 * q can just pass 1
        shares = torch.where(rounded, probabilities.clamp(0, 1), probabilities)
        return F.binary_cross_entropy(shares, target, reduction="none")
"""

TOKEN_LOSSES = '''
def token_losses(logits: Tensor, ids: Tensor, label_smoothing: float = 0.0) -> Tensor:
    """Cross-entropy at each place. It is far faster with the classes on the last axis."""
    flat = logits.flatten(0, 1), ids.flatten()
    return F.cross_entropy(*flat, label_smoothing=label_smoothing, reduction="none").view_as(ids)
'''

SHARES = """
def shares(target: Tensor) -> Tensor:
    low, high = (end.item() for end in target.detach().aminmax())
    if low < -1e-5 or high > 1 + 1e-5:
        raise ValueError(f"a loss needs a target between 0 and 1, not from {low:g} to {high:g}")
    return target
"""

PIXEL_LOSSES = '''
def pixel_losses(logits: Tensor, image: Tensor, levels: int) -> Tensor:
    """Cross-entropy at each pixel and colour. Two levels may have one logit between them."""
    ids, scores = image.long() * levels // 256, logits.movedim(1, 3)  # [N, H, W, C]
    if scores.shape == ids.shape:
        return F.binary_cross_entropy_with_logits(scores, ids.float(), reduction="none")
    return F.cross_entropy(scores.reshape(-1, levels), ids.flatten(), reduction="none").view_as(ids)
'''

F1_SCORE = """
def f1_score(guessed: Tensor, target: Tensor) -> Tensor:
    both = guessed.sum(1) + target.sum(1)
    return (2 * (guessed * target).sum(1) / both).masked_fill(both == 0, 1)
"""

DICE = """
def dice(probabilities: Tensor, target: Tensor) -> Tensor:
    overlap = (probabilities * target).flatten(2).sum(2)
    total = (probabilities + target).flatten(2).sum(2)
    return 1 - ((2 * overlap + 1) / (total + 1)).mean(1)
"""


def _class_first(x: Operand) -> Code:
    axis = x.type.channel_axis + 1
    return Code(f"{x}.movedim({axis}, 1)" if axis > 1 else x)


class Measure(Op):
    training_only = True
    arity: ClassVar[tuple[int, int | None]] = (2, 2)

    how: Literal["mean", "sum"] = "mean"  # over an example's places

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        if len(value.ragged) > 1:
            raise Invalid("ragged", f"`{self.op}` takes one ragged axis at most")
        return Ragged(lengths=index == 0)

    def places(self, x: TensorType, target: TensorType) -> TensorType:
        """The shape of what `at_each_place` gives."""
        return x

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        raise NotImplementedError

    def torch(
        self,
        code: TorchWriter,
        x: Operand,
        target: Operand,
        *class_weights: Operand,
        lengths: Operand | None = None,
    ) -> str:
        text = self.at_each_place(code, x, target, *class_weights)
        places = self.places(x.type, target.type)
        if lengths:
            text = torch_reduce(code, self.how, text, lengths, next(iter(places.ragged)) + 1)
        rank = places.rank - bool(lengths)
        return f"({text}){'.flatten(1)' * (rank > 1)}.{self.how}(1)" if rank else text

    def check(self, x: TensorType, target: TensorType) -> None:
        if target.batched and x.shape != target.shape:
            hint = "PyTorch would broadcast one against the other, and train on the wrong pairs"
            raise Invalid("shape-mismatch", f"`{self.op}` needs inputs of one shape", hint)

    def infer(self, x: TensorType, target: TensorType, *class_weights: TensorType) -> TensorType:
        if not x.batched:
            raise Invalid("bad-type", f"`{self.op}` takes the network's output first")
        self.check(x, target)
        return x.computed(shape=(), axes=(), towers=1)


class ClassMeasure(Measure):
    """One whose second input may be class ids."""

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return index == 1 and value.classes is not None

    def places(self, x: TensorType, target: TensorType) -> TensorType:
        return target if target.classes else x

    def check_classes(self, x: TensorType, target: TensorType, units: int | None) -> None:
        if x.channels != units or x.without(x.channel_axis).shape != target.shape:
            raise Invalid(
                "shape-mismatch",
                f"`{self.op}` needs {units} {'score' if units == 1 else 'scores'} "
                f"for each answer of {target.classes} classes",
                "give the last layer `$INPUT.vocab` units; its places must be the text's own, "
                "through `shift` or `aligned`"
                if target.is_text
                else "give the last layer `$INPUT.classes` units; "
                "for one unit and two classes, use `bce`",
            )


class CrossEntropy(ClassMeasure, op="cross_entropy"):
    """Of logits against a class, a mask, a text, or probabilities of the same shape.

    Probabilities as the output are an error.
    """

    arity = (2, 3)  # the trainer gives the third: a weight for each class

    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def check(self, x: TensorType, target: TensorType) -> None:
        if x.probabilities:
            raise Invalid(
                "softmax-twice",
                "`cross_entropy` applies softmax itself, and its input is already probabilities",
                "give it the layer before the softmax or sigmoid; with `act: softmax`, make the "
                "softmax a layer of its own",
            )
        if not target.batched:
            raise Invalid("bad-type", "`cross_entropy` takes a `class` input second")
        if target.classes is not None:
            self.check_classes(x, target, target.classes)
            return
        super().check(x, target)
        if x.channel_axis != target.channel_axis:
            message = "`cross_entropy` needs the classes on the same axis of both inputs"
            raise Invalid("shape-mismatch", message, "`transpose` reorders axes")
        if x.channels == 1:
            message = "`cross_entropy` over one score is always 0"
            raise Invalid("too-small", message, "for one unit, use `bce`")

    def places(self, x: TensorType, target: TensorType) -> TensorType:
        return x.without(x.channel_axis)

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        options = {"label_smoothing": unless(0, self.label_smoothing), "reduction": "none"}
        if target.type.is_text and x.type.channel_axis:
            code.require(TOKEN_LOSSES)
            return call("token_losses", x, target, label_smoothing=options["label_smoothing"])
        answers = target if target.type.classes else _class_first(target)
        return call("F.cross_entropy", _class_first(x), answers, *more, **options)


class Bce(ClassMeasure, op="bce"):
    """Binary cross-entropy of logits or probabilities.

    The answer is values in 0..1 or a number; for one unit, also one of two classes.
    """

    arity = (2, 3)

    label_smoothing: Annotated[float, Field(ge=0, lt=1)] = 0.0

    def check(self, x: TensorType, target: TensorType) -> None:
        if target.classes is None:
            super().check(x, target)
        elif target.classes != 2:
            message = f"`bce` is for two classes, and there are {target.classes}"
            raise Invalid("bad-type", message, "use `cross_entropy`")
        else:
            self.check_classes(x, target, 1)

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        scores, answers = x.text, target.text
        if target.type.classes:
            scores = f"{x}.squeeze({x.type.channel_axis + 1})"
            answers = f"{target}.float()"
        elif x.type.probabilities and not target.type.batched:
            answers = f"torch.full_like({x}, {target})"
        if self.label_smoothing:
            answers += f" * {1 - self.label_smoothing} + {self.label_smoothing / 2}"
        code.require(BINARY_CROSS_ENTROPY if x.type.probabilities else BCE)
        loss = f"{'binary_cross_entropy' if x.type.probabilities else 'bce'}({scores}, {answers})"
        return loss + "".join(f" * {weights}[{target}]" for weights in more)


class Shares(Pointwise, op="shares", hidden=True):
    """Stops training if a computed target of a cross-entropy leaves 0..1."""

    training_only = True

    def ragged(self, index: int, value: TensorType, axis: int) -> Ragged:
        return Ragged(0.0)

    def torch(self, code: TorchWriter, x: Operand) -> str:
        code.require(SHARES)
        return call("shares", x)


def scores_levels(x: TensorType, image: TensorType) -> bool:
    """Whether `x` has a logit for each level of each colour, or one for each colour of two."""
    counts = (image.levels or 0, *[1] * (image.levels == 2))
    shapes = [(image.channels * count, *image.shape[1:]) for count in counts]
    return x.shape in shapes and x.axes == image.axes


class PixelLoss(Measure, op="pixel_loss", hidden=True):
    """What `bce` and `cross_entropy` are against an image that has `levels`."""

    def reads_raw(self, index: int, value: TensorType) -> bool:
        return index == 1

    def check(self, x: TensorType, target: TensorType) -> None:
        if x.probabilities:
            hint = "give it the layer before the sigmoid or softmax"
            raise Invalid("softmax-twice", "against an image's `levels`, a loss takes logits", hint)
        if not scores_levels(x, target):
            count = target.channels * (1 if target.levels == 2 else target.levels or 0)
            message = f"the image's levels need {count} channels of logits at each pixel"
            raise Invalid("shape-mismatch", message)

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        code.require(PIXEL_LOSSES)
        return call("pixel_losses", x, target, target.type.levels)


class Mse(Measure, op="mse"):
    """The mean squared error, between numbers of one shape or against a number."""

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        return f"({x} - {target}).square()"


class Mae(Measure, op="mae"):
    """The mean absolute error, between numbers of one shape or against a number."""

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        return f"({x} - {target}).abs()"


class Huber(Measure, op="huber"):
    """As `mse`, but half the squared error up to `delta`, and a straight line beyond."""

    delta: Annotated[float, Field(gt=0)] = 1.0

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        answers: Any = target if target.type.batched else call("torch.full_like", x, target)
        return call("F.huber_loss", x, answers, delta=unless(1, self.delta), reduction="none")


class Dice(ClassMeasure, op="dice"):
    """1 minus the classes' mean soft overlap of logits or probabilities `[C, H, W]` with a mask.

    One channel scores the second of two classes. It has no sum.
    """

    def check(self, x: TensorType, target: TensorType) -> None:
        if x.rank < 2 or x.channel_axis or x.ragged or not target.batched:
            raise Invalid("bad-rank", "`dice` compares scores [classes, H, W] with a mask")
        if self.how != "mean":
            raise Invalid("bad-option", "`dice` takes no `how`: it is one number for each example")
        if target.classes is None:
            super().check(x, target)
        else:
            binary = x.channels == 1 and target.classes == 2
            self.check_classes(x, target, 1 if binary else target.classes)

    def places(self, x: TensorType, target: TensorType) -> TensorType:
        return TensorType((), ())

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        code.require(DICE)
        scaled = f"{x}.sigmoid()" if x.type.channels == 1 else f"{x}.softmax(1)"
        answers = target.text
        if target.type.classes and x.type.channels == 1:
            answers = f"{target}.unsqueeze(1)"
        elif target.type.classes:
            answers = f"F.one_hot({target}, {target.type.classes}).movedim(-1, 1)"
        return call("dice", Code(x if x.type.probabilities else scaled), Code(answers))


class F1(Measure, op="f1"):
    """Each example's F1 score: the labels whose probability is over a half, against `labels`.

    It is 1 if neither has any.
    """

    differentiable = False

    def check(self, x: TensorType, target: TensorType) -> None:
        if not target.probabilities or target.rank != 1:
            raise Invalid("bad-type", "`f1` is measured against a `labels` input")
        super().check(x, target)

    def places(self, x: TensorType, target: TensorType) -> TensorType:
        return TensorType((), ())

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        code.require(F1_SCORE)
        return call("f1_score", Code(f"{x} > {0.5 if x.type.probabilities else 0}"), target)


class Accuracy(ClassMeasure, op="accuracy"):
    """Whether the answer, a class, a mask or a text, is among the `k` highest scores."""

    differentiable = False

    k: Count = 1

    def check(self, x: TensorType, target: TensorType) -> None:
        if target.classes is None:
            raise Invalid("bad-type", "accuracy is measured against a `class` input")
        binary = x.channels == 1 and target.classes == 2 and self.k == 1
        self.check_classes(x, target, 1 if binary else target.classes)

    def at_each_place(self, code: TorchWriter, x: Operand, target: Operand, *more: Operand) -> str:
        dim, k = x.type.channel_axis + 1, min(self.k, x.type.channels)
        if x.type.channels == 1:
            right = f"(({x}.squeeze({dim}) > {0.5 if x.type.probabilities else 0}) == {target})"
        elif k == 1:
            right = f"({x}.argmax({dim}) == {target})"
        else:
            right = f"({x}.topk({k}, {dim}).indices == {target}.unsqueeze({dim})).any({dim})"
        return f"{right}.float()"
