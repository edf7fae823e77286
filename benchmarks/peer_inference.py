"""torch's exports on ONNX Runtime and OpenVINO, as someone would deploy them: without torch.

As a script it is the peer of `netc run`, and prints an answer a line:
python peer_inference.py SETTINGS.json INPUT BATCH MODEL.onnx [STEP.onnx]
"""

import json
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import numpy as np
import peer_inputs
from peer_inputs import END, LONGEST, PAD, START, numbered, sentence, stacked, token_ids

Engine = Callable[..., Sequence[np.ndarray]]
Run = Callable[[np.ndarray], np.ndarray]  # pixels or ids, to scores or ids


def on_onnx_runtime(path: Path, batch: int, device: str, spin: bool = True) -> Engine:
    """Threads that `spin` between runs start sooner, and take cores from those that decode."""
    import onnxruntime as ort

    options, providers = ort.SessionOptions(), ["CPUExecutionProvider"]
    options.log_severity_level = 3
    options.add_free_dimension_override_by_name("N", batch)
    options.add_session_config_entry("session.force_spinning_stop", str(int(not spin)))
    if device == "cuda":
        ort.preload_dlls()
        providers.insert(0, "CUDAExecutionProvider")
    session = ort.InferenceSession(path, options, providers=providers, enable_fallback=0)
    if session.get_providers()[0] != providers[0]:
        raise RuntimeError(f"ONNX Runtime could not start {providers[0]}")
    names = [found.name for found in session.get_inputs()]
    return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))


def on_openvino(path: Path, batch: int) -> Engine:
    """Every size is static, except a text's length."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    shapes = {found: found.get_partial_shape() for found in model.inputs}
    for shape in shapes.values():
        shape[0] = batch
    model.reshape(shapes)
    hints = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(model, "CPU", hints).create_infer_request()
    return lambda *arrays: request.infer(arrays, share_inputs=True).to_tuple()


def network(first: Engine, step: Engine | None = None) -> Run:
    """A classifier, or with a `step` the greedy search of a translator."""
    if step is None:
        return lambda batch: first(batch)[0]

    def translate(source: np.ndarray) -> np.ndarray:
        memory, mask, h, c = first(source)
        token, ended, tokens = np.full(len(source), START), np.zeros(len(source), bool), []
        while len(tokens) < LONGEST and not ended.all():
            token, h, c = step(token, memory, mask, h, c)
            token[ended] = PAD
            ended |= token == END
            tokens.append(token)
        return np.stack(tokens, 1)

    return translate


def in_batches(run: Run, rows: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    """Each row's result. The batch's size is static, so the last one is filled up."""
    rows = iter(rows)
    while batch := list(islice(rows, size)):
        yield from run(stacked(batch + batch[-1:] * (size - len(batch))))[: len(batch)]


def label_files(
    run: Run, decode: Callable[[Path], np.ndarray], paths: Sequence[Path], size: int
) -> list[int]:
    """A pool decodes the later files while the network runs on the earlier ones."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [int(row.argmax()) for row in in_batches(run, pool.map(decode, paths), size)]


def main(settings_file: str, location: str, batch: str, *files: str) -> None:
    settings, path, size = json.loads(Path(settings_file).read_bytes()), Path(location), int(batch)
    texts, names = "tokens" in settings, settings["answers"]
    run = network(*(on_onnx_runtime(Path(f), size, settings["device"], texts) for f in files))
    if not texts:
        decode = getattr(peer_inputs, settings["decode"])
        answers = [names[i] for i in label_files(run, decode, sorted(path.iterdir()), size)]
    else:
        ids, lines = numbered(settings["vocabulary"]), path.read_text("utf-8").splitlines()
        rows = [token_ids(line, settings["tokens"], ids) for line in lines]
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        answers = [""] * len(rows)
        for index, row in zip(order, in_batches(run, (rows[i] for i in order), size), strict=True):
            answers[index] = sentence(row, names) if len(files) > 1 else names[row.argmax()]
    print(*answers, sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
