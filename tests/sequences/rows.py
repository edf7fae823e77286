"""Batches of rows of unequal lengths, with junk in their padding."""

import numpy as np
import torch

from tests.ops.harness import normal

TEXT = {"type": "text", "vocab": 11}


def ragged(*shape):
    return {"type": "tensor", "shape": list(shape), "ragged": True}


def numbers(lengths, *rest, seed=0):
    """A row for each length."""
    return [normal(length, *rest, seed=seed + row) for row, length in enumerate(lengths)]


def tokens(lengths, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(4, TEXT["vocab"], length) for length in lengths]


def padded(rows, width=1, junk=True):
    """The batch, at least `width` places wide, and its lengths."""
    lengths = np.array([len(row) for row in rows])
    shape, dtype = (len(rows), max(width, *lengths), *rows[0].shape[1:]), rows[0].dtype
    batch = np.zeros(shape, dtype)
    if junk and dtype == np.float32:
        batch += 50 * normal(*shape, seed=99)
    elif junk:
        batch += np.random.default_rng(99).integers(TEXT["vocab"], size=shape)
    for place, row in zip(batch, rows, strict=True):
        place[: len(row)] = row
    return batch, lengths


def feed(compiled, width=1, junk=True, **inputs):
    """In the graph's order. A list is ragged rows, and an array is as it is."""
    arrays = dict(inputs)
    for name, rows in inputs.items():
        if isinstance(rows, list):
            arrays[name], arrays[f"{name}_lengths"] = padded(rows, width, junk)
    return [arrays[value.name] for value in compiled.entry.graph.inputs]


def stacked(results, shape):
    """Each row's own result, with zeros after it."""
    batch = np.zeros(shape, np.float32)
    for row, result in zip(range(len(batch)), results, strict=True):
        batch[(row, *map(slice, np.shape(result)))] = result
    return batch


def assert_rows(compiled, inputs, results):
    """`results` holds, for each row, what each output is for that row alone."""
    for outputs in (compiled.torch(*inputs), compiled.onnx(*inputs)):
        for found, wanted in zip(outputs, zip(*results, strict=True), strict=True):
            np.testing.assert_allclose(found, stacked(wanted, found.shape), rtol=1e-3, atol=1e-4)


def gradients(compiled, inputs, bf16=False):
    """Of each weight, in training, for a loss that reads all of every output."""
    model = compiled.model.train()
    model.zero_grad()
    device = next(model.parameters()).device
    with torch.autocast(device.type, torch.bfloat16, enabled=bf16):
        outputs = model(*(torch.from_numpy(array).to(device) for array in inputs))
    outputs = outputs if isinstance(outputs, tuple) else [outputs]
    sum(output.float().sin().sum() for output in outputs).backward()
    model.eval()
    return {name: weight.grad.cpu().numpy() for name, weight in model.named_parameters()}
