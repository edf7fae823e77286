"""The weights that can be set only once the inputs have been fitted to the data."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from . import data
from .project import Vectors


def store_scales(model: nn.Module, fields: Sequence[data.Field]) -> None:
    buffers = dict(model.named_buffers())
    for field in fields:
        for key in ("mean", "std", "gaps"):
            buffer, fitted = buffers.get(f"{field.name}_scale.{key}"), getattr(field, key, None)
            if buffer is not None and fitted is not None:
                buffer.copy_(torch.tensor(fitted).view_as(buffer))


def wanted_vectors(vectors: Sequence[Vectors], start: data.Provenance) -> list[Vectors]:
    """Those for the embeddings that start afresh: a file never overwrites what was learned."""
    fresh = start.run is None
    return [one for one in vectors if fresh and one.module not in start.learned_embeddings]


@torch.no_grad()
def store_vectors(model: nn.Module, vectors: Vectors, fields: Sequence[data.Field]) -> str:
    """A token that the file lacks keeps its random vector, scaled to the others' size."""
    text = next(field for field in fields if field.name == vectors.text)
    assert isinstance(text, data.Text) and text.vocabulary
    weight = model.get_parameter(f"{vectors.module}.weight")
    found = data.read_vectors(vectors.path, text.vocabulary, weight.shape[1], text.lower)
    known = torch.from_numpy(np.stack(list(found.values())))
    weight.mul_(known.square().mean().sqrt() / weight.square().mean().sqrt())
    weight[list(found)] = known
    count = f"{len(found):,} of {len(text.vocabulary):,}"
    return f"`{vectors.module}` takes {count} vectors from {vectors.path.name}"
