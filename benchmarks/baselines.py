"""The comparisons that judge a model whose own metric says too little.

python benchmarks/baselines.py pca AUTOENCODER_BUILD IDX_FOLDER
python benchmarks/baselines.py digits GENERATOR.onnx CLASSIFIER.onnx
python benchmarks/baselines.py shuffled CAPTIONER.onnx CAPTIONS.csv
python benchmarks/baselines.py retrieval ENCODER.onnx IDX_FOLDER
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

import netc
import netc_runtime
from netc_runtime.data.holdouts import divide


def _digits(folder: str, split: str) -> tuple[np.ndarray, ...]:
    return tuple(netc_runtime.Source(folder).read()[split].columns.values())


def pca(build: str, folder: str) -> None:
    """Mean squared errors on the test images, in 0..1, with codes of one size."""
    train, test = (_digits(folder, split)[0].reshape(-1, 784) / 255 for split in ("train", "test"))
    size = netc_runtime.load(Path(build, "encode.onnx")).session.native.get_outputs()[0].shape[1]
    mean, axes = train.mean(0), np.linalg.eigh(np.cov(train.T))[1][:, -size:]
    rebuilt = ((test - mean) @ axes @ axes.T + mean).clip(0, 1)
    (scores,) = netc.evaluate(Path(build, "model.onnx"), folder).outputs.values()
    print(
        f"{size} numbers: {scores.metrics['mse']:.5f}, PCA {np.square(rebuilt - test).mean():.5f}"
    )


def digits(generator: str, classifier: str) -> None:
    """What a classifier makes of 10,000 samples."""
    images = netc_runtime.load(generator).generate(n=10_000, seed=0).images()
    found = netc_runtime.load(classifier).predict(images).probabilities()
    shares = np.bincount(found.argmax(1), minlength=found.shape[1]) / len(found)
    print("shares", *(f"{share:.1%}" for share in shares), f"confidence {found.max(1).mean():.3f}")


def shuffled(captioner: str, table: str) -> None:
    """The held-out captions' loss with their own images, and with other held-out images."""
    model = netc_runtime.load(captioner)
    whole = netc_runtime.Source(table).read()["train"]
    held_out = divide(whole, model.contract.fields, model.contract.holdout)["val"].columns
    names = np.random.default_rng(0).permutation(sorted(set(held_out["image"])))
    others = dict(zip(names, np.roll(names, 1), strict=True))
    for title, images in (
        ("own", held_out["image"]),
        ("other", map(others.get, held_out["image"])),
    ):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "images").symlink_to(Path(table).resolve().with_name("images"))
            with Path(folder, "rows.csv").open("w", newline="", encoding="utf-8") as file:
                rows = zip(images, held_out["caption"], strict=True)
                csv.writer(file).writerows([("image", "caption"), *rows])
            (scores,) = netc.evaluate(model, Path(folder, "rows.csv"), split="all").outputs.values()
        print(f"{title} images:", scores.metrics)


def retrieval(encoder: str, folder: str) -> None:
    """For 1,000 test images, how many of the 10 nearest training images show the same digit."""
    model = netc_runtime.load(encoder)
    (images, labels), (queries, answers) = (_digits(folder, split) for split in ("train", "test"))
    codes, asked = (next(iter(model.predict(x).values())) for x in (images, queries[:1000]))
    distances = np.square(codes).sum(1) - 2 * asked @ codes.T
    nearest = np.argpartition(distances, 10, 1)[:, :10]
    print(f"precision at 10: {(labels[nearest] == answers[:1000, None]).mean():.1%}")


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (pca, digits, shuffled, retrieval)}
    if len(sys.argv) != 4 or sys.argv[1] not in jobs:
        sys.exit(__doc__)
    jobs[sys.argv[1]](*sys.argv[2:])
