"""The six models of inference.py: each one's build folder, inputs and PyTorch twin."""

import csv
import hashlib
from argparse import Namespace
from functools import cached_property
from pathlib import Path
from typing import Any

import data_sets
import numpy as np
import torch
from handwritten_alexnet import AlexNet, NativeLrn, lrn
from handwritten_networks import (
    ALEXNET,
    IMAGENET,
    MNIST,
    MnistCnn,
    MobileNetV2,
    ResNet18,
    Scale,
    TextCnn,
)
from handwritten_translation import Encoder, Step, Translator
from peer_inputs import PAD, SPACES, WORDS, numbered, photograph, stacked, token_ids
from PIL import Image
from safetensors.torch import load_file, save_file
from timing import HERE, SPECS, installed
from torch import nn
from torch_export import export

import netc
import netc_runtime
from netc_runtime.predictions import label_names

DEFAULT_EXPORTER = "dynamo" if installed("onnxscript") else "legacy"
NATIVE_LRN = "native LRN"


def _stamp(*places: Path) -> str:
    """It changes with any of the files."""
    facts = [(str(p.resolve()), p.stat().st_mtime_ns) if p.exists() else str(p) for p in places]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:8]


class Case:
    name: str  # of the spec, and of the option that gives its weights
    title: str
    data_option: str
    large: int  # the batch on a CPU
    passes: tuple[int, int]  # how many different batches of one row, and how many large ones
    entry: str | None = None
    exporters: tuple[str, ...] = (DEFAULT_EXPORTER,)
    reduced = True  # whether netc also exports it in int8 or fp16
    quantised: tuple[str, ...] = ()  # the exports that OpenVINO also runs in int8
    labels_folders = False
    many = 1000  # inputs for a whole process
    suffix = ""  # of what holds them

    def __init__(self, options: Namespace) -> None:
        self.options, self.data = options, getattr(options, self.data_option)
        self.weights: str | None = getattr(options, self.name, None)
        self.spec, start = SPECS / f"{self.name}.yaml", [Path(self.weights)] if self.weights else []
        if start and start[0].is_dir():
            self.spec, start = start[0] / "spec.yaml", [start[0] / "weights.safetensors"]
        self.folder = options.work / f"{self.name}-{_stamp(self.spec, self.data, *start)}"
        # netc's files are made again when netc changes, and the peers' are kept.
        sources = [p for top in ("netc", "runtime") for p in (HERE.parent / top).rglob("*.py")]
        self.own = self.folder / f"netc-{_stamp(*sorted(sources))}"
        self.build = self.own / "build"
        self.portable = self.build / f"{self.entry or 'model'}.onnx"

    @cached_property
    def contract(self) -> Any:
        return netc_runtime.load(self.portable, "cpu").contract

    def build_with_netc(self, folder: Path) -> None:
        netc.build(self.spec, folder, weights=self.weights)

    def labelled_data(self) -> Path:
        """What netc calibrates on and is measured on."""
        return self.data

    def rows(self, count: int) -> list[np.ndarray]:
        """Examples that training did not see, as pixels or ids."""
        raise NotImplementedError

    def write_inputs(self, place: Path, count: int) -> None:
        """Make `place` a folder of images, or a file of texts."""
        raise NotImplementedError

    def peer(self, exporter: str = "") -> nn.Module:
        raise NotImplementedError

    def peer_settings(self) -> dict[str, Any]:
        """What peer_inference.py reads as a script."""
        return {"answers": label_names(self.contract.field_named("label"))}

    def export_peer(self, folder: Path, exporter: str) -> None:
        example = torch.from_numpy(stacked(self.rows(2)))
        axes = {0: "N"} if example.ndim == 4 else {0: "N", 1: "T"}
        tool = "legacy" if exporter == NATIVE_LRN else exporter
        export(self.peer(exporter), [example], [axes], folder / "model.onnx", tool)

    def loaded(self, model: nn.Module) -> nn.Module:
        model.load_state_dict(load_file(self.build / "weights.safetensors"))
        return model.eval()

    def classes(self) -> int:
        return self.contract.field_named("label").count


class PhotographCase(Case):
    data_option, large, passes, many = "imagenette", 32, (16, 2), 100

    def files(self, split: str) -> list[Path]:
        return data_sets.image_files(self.data / split)

    def label_of(self, path: Path) -> int:
        return self.class_names.index(path.parent.name)

    @cached_property
    def class_names(self) -> list[str]:
        return sorted({path.parent.name for path in self.files("train")})

    def rows(self, count: int) -> list[np.ndarray]:
        return [photograph(path) for path in data_sets.drawn(self.files("val"), count)]

    def write_inputs(self, place: Path, count: int) -> None:
        paths = data_sets.image_files(self.options.photos or self.data / "val")
        data_sets.link_images(data_sets.drawn(paths, count), place)

    def peer_settings(self) -> dict[str, Any]:
        return super().peer_settings() | {"decode": "photograph"}


class AlexNetCase(PhotographCase):
    name, title, labels_folders = "alexnet", "AlexNet", True
    exporters = tuple(dict.fromkeys((DEFAULT_EXPORTER, "legacy", NATIVE_LRN)))
    quantised = (DEFAULT_EXPORTER, NATIVE_LRN)

    def peer(self, exporter: str = "") -> nn.Module:
        network = AlexNet(self.classes(), NativeLrn.apply if exporter == NATIVE_LRN else lrn)
        return nn.Sequential(Scale(*ALEXNET), self.loaded(network), nn.Softmax(1))


class ResNetCase(PhotographCase):
    name, title, labels_folders = "resnet18", "ResNet-18", True
    quantised = (DEFAULT_EXPORTER,)
    _IN_IMAGENET = (0, 217, 482, 491, 497, 566, 569, 571, 574, 701)  # Imagenette's ten classes

    def label_of(self, path: Path) -> int:
        return self._IN_IMAGENET[super().label_of(path)]

    def labelled_data(self) -> Path:
        """Tables that give each image its class among ImageNet's thousand."""
        folder = self.folder / "data"
        if not folder.exists():
            folder.mkdir()
            for split in ("train", "val"):
                with (folder / f"{split}.csv").open("w", newline="", encoding="utf-8") as file:
                    rows = [(path.resolve(), self.label_of(path)) for path in self.files(split)]
                    csv.writer(file).writerows([("image", "label"), *rows])
        return folder

    def peer(self, exporter: str = "") -> nn.Module:
        return nn.Sequential(Scale(*IMAGENET), self.loaded(ResNet18(self.classes())))


class MobileNetCase(PhotographCase):
    name, title, reduced = "mobilenet_v2", "MobileNetV2", False

    def build_with_netc(self, folder: Path) -> None:
        """Random weights. Unless the batch norms fit them, every image gets the same scores."""
        torch.manual_seed(0)
        network, weights = MobileNetV2(), self.folder / "random.safetensors"
        if not weights.exists():
            images = Scale(*IMAGENET)(torch.from_numpy(stacked(self.rows(8)))).contiguous()
            torch.optim.swa_utils.update_bn([images], network)
            save_file(network.state_dict(), weights)
        netc.build(self.spec, folder, weights=weights)

    def peer(self, exporter: str = "") -> nn.Module:
        return nn.Sequential(Scale(*IMAGENET), self.loaded(MobileNetV2()))


class MnistCase(Case):
    name, title, data_option, large, passes = "mnist_cnn", "MNIST CNN", "mnist", 256, (256, 4)

    def rows(self, count: int) -> list[np.ndarray]:
        return data_sets.drawn(list(data_sets.read_digits(self.data, "t10k")[0]), count)

    def write_inputs(self, place: Path, count: int) -> None:
        place.mkdir()
        for index, row in enumerate(self.rows(count)):
            Image.fromarray(row[..., 0]).save(place / f"{index:07}.png")

    def peer(self, exporter: str = "") -> nn.Module:
        return nn.Sequential(Scale(*MNIST), self.loaded(MnistCnn()), nn.Softmax(1))

    def peer_settings(self) -> dict[str, Any]:
        return super().peer_settings() | {"decode": "digit"}


class TextCase(Case):
    tokens: str  # a regular expression
    suffix = ".txt"

    def texts(self) -> list[str]:
        raise NotImplementedError

    def rows(self, count: int) -> list[np.ndarray]:
        ids = numbered(self.contract.required[0].vocabulary)
        return [token_ids(text, self.tokens, ids) for text in data_sets.drawn(self.texts(), count)]

    def write_inputs(self, place: Path, count: int) -> None:
        data_sets.write_lines(place, data_sets.drawn(self.texts(), count))

    def reading(self) -> dict[str, Any]:
        return {"tokens": self.tokens, "vocabulary": self.contract.required[0].vocabulary}


class TextCnnCase(TextCase):
    name, title, data_option, large, passes = "text_cnn", "Text CNN", "trec", 256, (256, 4)
    tokens = WORDS

    def texts(self) -> list[str]:
        return [text for _, text in data_sets.read_questions(self.data, "test")]

    def labelled_data(self) -> Path:
        return self.data / "TREC"

    def peer(self, exporter: str = "") -> nn.Module:
        return self.loaded(TextCnn(self.classes()))

    def peer_settings(self) -> dict[str, Any]:
        return super().peer_settings() | self.reading()


class TranslationCase(TextCase):
    name, title, data_option, large, passes = "attention", "Translation", "multi30k", 64, (32, 4)
    tokens, entry = SPACES, "greedy"
    exporters = ("legacy",)  # the other one cannot export an LSTM over packed rows

    def texts(self) -> list[str]:
        return [source for source, _ in data_sets.read_pairs(self.data, "val")]

    def peer(self, exporter: str = "") -> nn.Module:
        return self.loaded(Translator())

    def peer_settings(self) -> dict[str, Any]:
        return {"answers": self.contract.field_named("target").vocabulary} | self.reading()

    def export_peer(self, folder: Path, exporter: str) -> None:
        source, encoder = torch.tensor([[4, 5, 6], [7, 8, PAD]]), self.loaded(Encoder())
        export(encoder, [source], [{0: "N", 1: "T"}], folder / "encoder.onnx", exporter)
        with torch.no_grad():
            examples = [source[:, 0], *encoder(source)]
        axes = [{0: "N"}, {0: "N", 1: "T"}, {0: "N", 2: "T"}, {0: "N"}, {0: "N"}]
        export(self.loaded(Step()), examples, axes, folder / "step.onnx", exporter)


CASES = {
    case.name: case
    for case in (AlexNetCase, ResNetCase, MobileNetCase, MnistCase, TextCnnCase, TranslationCase)
}
