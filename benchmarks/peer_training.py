"""The training scripts that people write by hand, for training.py. It trains one spec's network.

Like netc's train.py, it validates and saves a checkpoint after each epoch, and writes the seconds
of training and validation to runs/1/metrics.jsonl in its output folder.
"""

import argparse
import json
import random
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import data_sets
import handwritten_networks as networks
import numpy as np
import peer_inputs
import torch
import torch.nn.functional as F
from handwritten_alexnet import AlexNet
from handwritten_translation import Translator
from peer_inputs import END, PAD, SPACES, START, WORDS, stacked, token_ids
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.utils.data import DataLoader

Options = argparse.Namespace
Batches = Callable[[str], Iterable[Sequence[Tensor]]]  # of a split; it has a length


@dataclass(frozen=True)
class Task:
    model: nn.Module
    batches: Batches
    updates: dict[nn.Module, Callable[..., Tensor]]  # each part that learns, with its loss
    optimizer: Callable[..., torch.optim.Optimizer]
    clip: float | None = None


def _started(model: nn.Module, options: Options) -> nn.Module:
    """With netc's initial weights, so that the two sides' losses can be compared."""
    model.load_state_dict(load_file(options.weights))
    return model


def _photographs(options: Options, model: nn.Module, scaling: tuple, **settings: float) -> Task:
    from torchvision import datasets, transforms

    if options.usual:
        mean, std = (np.divide(values, 255).tolist() for values in scaling)
        finish, scale = [transforms.ToTensor(), transforms.Normalize(mean, std)], nn.Identity()
    else:  # a quarter of the bytes leave the workers, already channels-last
        finish, scale = [np.array], networks.Scale(*scaling)
    crops = {
        "train": [transforms.RandomCrop(224), transforms.RandomHorizontalFlip()],
        "val": [transforms.CenterCrop(224)],
    }
    loaders = {
        split: DataLoader(
            datasets.ImageFolder(
                options.data / split, transforms.Compose([transforms.Resize(256), *crop, *finish])
            ),
            batch_size=64,
            shuffle=split == "train",
            num_workers=options.workers,
            pin_memory=options.device == "cuda",
            persistent_workers=not options.usual,
        )
        for split, crop in crops.items()
    }
    whole = nn.Sequential(scale, _started(model, options))
    updates = {whole: lambda images, labels: F.cross_entropy(whole(images), labels)}
    return Task(whole, loaders.__getitem__, updates, partial(torch.optim.SGD, **settings))


def _classes(options: Options) -> int:
    return len(list((options.data / "train").iterdir()))


def alexnet(options: Options) -> Task:
    model = AlexNet(_classes(options))
    return _photographs(options, model, networks.ALEXNET, lr=0.01, momentum=0.9, weight_decay=5e-4)


def resnet18(options: Options) -> Task:
    model = networks.ResNet18(_classes(options))
    return _photographs(options, model, networks.IMAGENET, lr=0.05, momentum=0.9, weight_decay=1e-4)


def _on_device(splits: dict[str, Sequence[np.ndarray]], size: int, device: str) -> Batches:
    tensors = {s: [torch.from_numpy(a).to(device) for a in found] for s, found in splits.items()}

    def batches(split: str) -> list:
        order = torch.randperm(len(tensors[split][0]), device=device)
        return list(zip(*(tensor[order].split(size) for tensor in tensors[split]), strict=True))

    return batches


def _digits(options: Options, size: int) -> Batches:
    splits = {split: data_sets.read_digits(options.data, split) for split in ("train", "val")}
    return _on_device(splits, size, options.device)


def _black_or_white(pixels: Tensor) -> Tensor:
    return torch.bernoulli(pixels.movedim(3, 1) / 255)


def mnist_cnn(options: Options) -> Task:
    model = nn.Sequential(networks.Scale(*networks.MNIST), _started(networks.MnistCnn(), options))
    updates = {model: lambda pixels, labels: F.cross_entropy(model(pixels), labels)}
    return Task(model, _digits(options, 128), updates, partial(torch.optim.Adam, lr=0.003))


def vae(options: Options) -> Task:
    model = networks.Vae()
    updates = {model: lambda pixels, _: model(_black_or_white(pixels).flatten(1))}
    return Task(model, _digits(options, 100), updates, partial(torch.optim.Adam, lr=0.003), 100)


def pixelcnn(options: Options) -> Task:
    model = _started(networks.PixelCnn(), options)

    def loss(pixels: Tensor, _: Tensor) -> Tensor:
        x = _black_or_white(pixels)
        return F.binary_cross_entropy_with_logits(model(x), x, reduction="sum") / len(x)

    optimizer = partial(torch.optim.Adam, lr=0.005)
    return Task(model, _digits(options, 32), {model: loss}, optimizer, 100)


def gan(options: Options) -> Task:
    """As in the paper, each of the two updates draws its own noise."""
    model = networks.Gan()

    def critic_loss(pixels: Tensor, _: Tensor) -> Tensor:
        on_real = model.critic(pixels.movedim(3, 1) / 127.5 - 1)
        return (F.softplus(-on_real) + F.softplus(model.on_fake(pixels))).mean()

    updates = {
        model.critic: critic_loss,
        model.generator: lambda pixels, _: F.softplus(-model.on_fake(pixels)).mean(),
    }
    optimizer = partial(torch.optim.Adam, lr=0.001, betas=(0.5, 0.999))
    return Task(model, _digits(options, 64), updates, optimizer)


def _reader(texts: Iterable[str], pattern: str, size: int, least: int = 1) -> Callable:
    """From a text to ids, by the commonest tokens of `texts`."""
    counts = Counter(token for text in texts for token in peer_inputs.tokens(text, pattern))
    common = sorted((t for t, n in counts.items() if n >= least), key=lambda t: (-counts[t], t))
    ids = {token: index for index, token in enumerate(common[: size - END - 1], END + 1)}
    return partial(token_ids, pattern=pattern, ids=ids)


def _bucketed(splits: dict[str, list[Sequence[np.ndarray]]], size: int) -> Batches:
    def batches(split: str) -> list:
        rows, groups = random.sample(splits[split], len(splits[split])), []
        for start in range(0, len(rows), 50 * size):
            pool = sorted(rows[start : start + 50 * size], key=lambda r: (len(r[1]), len(r[0])))
            groups += [pool[i : i + size] for i in range(0, len(pool), size)]
        random.shuffle(groups)
        return [[torch.from_numpy(stacked(c)) for c in zip(*g, strict=True)] for g in groups]

    return batches


def attention(options: Options) -> Task:
    pairs = {split: data_sets.read_pairs(options.data, split) for split in ("train", "val")}
    german, english = (
        _reader(texts, SPACES, size, least=2)
        for texts, size in zip(zip(*pairs["train"], strict=True), (8000, 6000), strict=True)
    )
    splits = {
        split: [(german(source), np.append(english(target), END)) for source, target in found]
        for split, found in pairs.items()
    }
    model = _started(Translator(), options)

    def loss(source: Tensor, target: Tensor) -> Tensor:
        logits = model(source, F.pad(target[:, :-1], (1, 0), value=START))
        return F.cross_entropy(logits.flatten(0, 1), target.flatten(), ignore_index=PAD)

    return Task(model, _bucketed(splits, 64), {model: loss}, partial(torch.optim.Adam, lr=0.005), 1)


def text_cnn(options: Options) -> Task:
    rows = {split: data_sets.read_questions(options.data, split) for split in ("train", "val")}
    labels = peer_inputs.numbered(sorted({label for label, _ in rows["train"]}))
    read = _reader((text for _, text in rows["train"]), WORDS, 20000)
    splits = {
        split: [(read(text), np.array([labels[label]])) for label, text in found]
        for split, found in rows.items()
    }
    model = _started(networks.TextCnn(len(labels)), options)
    updates = {model: lambda ids, label: F.cross_entropy(model(ids), label[:, 0])}
    return Task(model, _bucketed(splits, 50), updates, partial(torch.optim.Adam, lr=0.002))


def char_rnn(options: Options) -> Task:
    texts = {s: (options.data / f"{s}.txt").read_text("utf-8") for s in ("train", "val")}
    read = _reader([texts["train"]], "(?s).", 100)
    splits = {split: [read(text).reshape(-1, data_sets.WINDOW)] for split, text in texts.items()}
    model = _started(networks.CharRnn(), options)
    updates = {model: lambda ids: F.cross_entropy(model(ids).flatten(0, 1), ids.flatten())}
    optimizer = partial(torch.optim.AdamW, lr=0.01, weight_decay=0.1)
    return Task(model, _on_device(splits, 16, options.device), updates, optimizer, 1)


def fit(task: Task, options: Options) -> None:
    device, expert = options.device, not options.usual
    task.model.to(device, memory_format=torch.channels_last if expert else torch.contiguous_format)
    torch.backends.cudnn.benchmark = True
    weights = [list(part.parameters()) for part in task.updates]
    losses = [torch.compile(loss, disable=not options.compile) for loss in task.updates.values()]
    optimizers = [task.optimizer(found, fused=expert or None) for found in weights]
    steps = options.epochs * len(task.batches("train"))
    schedules = [
        torch.optim.lr_scheduler.OneCycleLR(o, o.defaults["lr"], steps, cycle_momentum=False)
        for o in optimizers
    ]

    def learn(index: int, loss: Tensor) -> None:
        loss.backward()
        if task.clip:
            nn.utils.clip_grad_norm_(weights[index], task.clip)
        optimizers[index].step()
        optimizers[index].zero_grad()
        schedules[index].step()

    def mean_loss(split: str) -> float:
        training, total = split == "train", torch.zeros((), device=device)
        task.model.train(training)
        for batch in (batches := task.batches(split)):
            batch = [tensor.to(device, non_blocking=True) for tensor in batch]
            for index, part in enumerate(task.updates):
                if part is not task.model:
                    task.model.requires_grad_(False)
                    part.requires_grad_(True)
                with (
                    torch.set_grad_enabled(training),
                    torch.autocast(device, torch.bfloat16, enabled=options.precision == "bf16"),
                ):
                    loss = losses[index](*batch)
                if training:
                    learn(index, loss)
                total += loss.detach()
        return total.item() / len(batches)

    run = options.output / "runs" / "1"
    run.mkdir(parents=True)
    for _ in range(options.epochs):
        began = time.perf_counter()
        row = {split: {"loss": mean_loss(split)} for split in ("train", "val")}
        row["seconds"] = time.perf_counter() - began
        torch.save([kept.state_dict() for kept in (task.model, *optimizers)], run / "last.pt")
        with (run / "metrics.jsonl").open("a") as file:
            print(json.dumps(row), file=file)


def main() -> None:
    known = (alexnet, resnet18, mnist_cnn, attention, gan, text_cnn, char_rnn, vae, pixelcnn)
    tasks = {task.__name__: task for task in known}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=tasks)
    for name in ("--data", "--weights", "--output"):
        parser.add_argument(name, type=Path, required=True)
    parser.add_argument("--epochs", type=int, required=True)
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--compile", action="store_true")
    parser.add_argument("--usual", action="store_true", help="as a tutorial has it, untuned")
    options = parser.parse_args()
    torch.manual_seed(0)
    random.seed(0)
    fit(tasks[options.name](options), options)


if __name__ == "__main__":
    main()
