"""The files that inference.py runs. Each is made on first use, and kept in the work folder."""

import contextlib
import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import data_sets
import numpy as np
from inference_cases import Case, PhotographCase
from peer_inference import label_files, network, on_openvino
from peer_inputs import photograph

import netc

CALIBRATION_IMAGES = 300  # NNCF's default


def _kept(folder: Path, fill: Callable[[Path], object]) -> Path:
    """A folder appears only when it is whole."""
    if not folder.exists():
        partial = folder.with_name(f"{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        print(f"making {folder}", file=sys.stderr, flush=True)
        with contextlib.redirect_stdout(sys.stderr):
            fill(partial)
        partial.rename(folder)
    return folder


def build(case: Case) -> None:
    for older in set(case.folder.glob("netc-*")) - {case.own}:
        shutil.rmtree(older)
    _kept(case.build, case.build_with_netc)


def netc_file(case: Case, target: str, precision: str) -> Path:
    if target == "portable":
        return case.portable
    precision = precision.replace("tf32", "fp32")  # the target settles that

    def fill(folder: Path) -> None:
        data = None if precision == "fp32" else case.labelled_data()
        form = {"target": target, "precision": precision, "data": data}
        if not case.weights:  # an untrained network's scores are all near ties
            form["max_loss"] = 100
        netc.export(case.build, folder / "model.onnx", entry=case.entry, **form)

    return _kept(case.own / f"{target}-{precision}", fill) / "model.onnx"


def peer_files(case: Case, exporter: str) -> list[Path]:
    """One file, or a translator's encoder and its step."""
    folder = case.folder / exporter.replace(" ", "-")
    return sorted(_kept(folder, lambda to: case.export_peer(to, exporter)).glob("*.onnx"))


def quantised_peer(case: PhotographCase, exporter: str) -> tuple[Path, str]:
    """The export in int8 by NNCF, and how accurate it is."""
    (exact,) = peer_files(case, exporter)

    def top1(model: Path) -> float:
        paths = case.files("val")
        found = label_files(network(on_openvino(model, 20)), photograph, paths, 20)
        return float(np.mean(np.equal(found, [case.label_of(path) for path in paths])))

    def fill(folder: Path) -> None:
        import nncf
        import openvino

        paths = case.files("train")
        paths = data_sets.drawn(paths, min(CALIBRATION_IMAGES, len(paths)))
        images = nncf.Dataset(paths, lambda path: photograph(path)[None])
        model = nncf.quantize(openvino.Core().read_model(exact), images, subset_size=len(paths))
        openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)
        figures = {"value": top1(folder / "model.xml"), "fp32": top1(exact)}
        figures |= {"metric": "top1", "examples": len(case.files("val")), "split": "val"}
        (folder / "comparison.json").write_text(json.dumps(figures))

    folder = _kept(exact.parent.with_name(f"{exact.parent.name}-int8"), fill)
    return folder / "model.xml", accuracy(json.loads((folder / "comparison.json").read_text()))


def accuracy(comparison: dict | None) -> str:
    text = "{metric} {value:.4g} against {fp32:.4g} in fp32, on {examples:,} of `{split}`"
    return text.format_map(comparison) if comparison else ""
