"""What the entries that give images or texts make: from nothing, from rows, and on a grid."""

import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from netc.ir.network import Entry
from netc_runtime import Model, data
from netc_runtime.contract import Output
from netc_runtime.predictions import Predictions
from netc_runtime.sampling import Sampling

from .markup import Html, embedded, figure, picture, remark, row, spaced, table, tag
from .subject import Subject, shown

_IMAGES, _DECODED_IMAGES, _TEXTS, _ROWS, _SIDE = 64, 16, 4, 8, 12
_MOST_LATENTS, _MOST_TOKENS = 128, 200


def _makes_something(entry: Entry) -> bool:
    targets = [entry.fields[name] for name in entry.predicts.values()]
    shows = any(t["kind"] in ("image", "mask") or t.get("aligned") for t in targets)
    return bool(entry.decoding) or shows


def _output(model: Model) -> tuple[Output, data.Field] | None:
    for output in model.contract.outputs:
        field = model.contract.target_of(output)
        if isinstance(field, data.Picture | data.Text) and output.form != "causal logits":
            return output, field
    return None


def _values(found: Predictions, output: Output, field: data.Field) -> Sequence[np.ndarray]:
    if isinstance(field, data.Text):
        return found.token_ids(output.name)[1]
    if isinstance(field, data.Mask):
        return list(found.probabilities(output.name).argmax(-1))
    return list(found.images(output.name))


def _grid(images: Sequence[np.ndarray], alt: str) -> Html:
    grid = data.grid(np.stack(list(images)))
    longer = max(grid.shape[:2])
    return picture(grid, alt, min(2 * longer, 900))


def _from_nothing(model: Model, output: Output, field: data.Field) -> Html:
    generation, random = model.contract.generation, model.contract.random
    if isinstance(field, data.Text) and generation:
        length = min(generation.max_length, _MOST_TOKENS)
        found = model.generate(n=_TEXTS if random else 1, seed=0, max_length=length)
        return tag("div", (tag("pre", text) for text in found.texts(output.name)))
    count = (_DECODED_IMAGES if generation else _IMAGES) if random else 1
    return _grid(list(model.generate(n=count, seed=0).images(output.name)), "samples")


def _from_rows(subject: Subject, model: Model, output: Output, field: data.Field) -> Html | None:
    contract, lines = model.contract, []
    for own in (*contract.required, field):  # an entry's own inputs may be none of the data's
        other = own.counterpart(subject.fields)
        if other is None or getattr(own, "shape", None) != getattr(other, "shape", None):
            return None
    columns = [*(given for given in contract.required if given.name != field.name), field]
    for number, batch in enumerate(subject.first(_ROWS)):
        feed = batch | Sampling(seed=0).feed(contract, np.array([number]))
        (made,) = _values(Predictions(model.run_batch(feed), contract, batch), output, field)
        lines.append([*(shown(f, batch[f.name][0], 112) for f in columns), shown(field, made, 112)])
    head = [*(column.name for column in columns), "result"]
    if lines and not any(isinstance(column, data.Text) for column in columns):
        return table([], zip(head, *lines, strict=True))
    return table(head, lines) if lines else None


def _latent_grid(model: Model, output: Output) -> Html | None:
    contract, noises = model.contract, model.contract.noises()
    if contract.generation or len(noises) != 1 or len(noises[0].shape) != 1:
        return None
    (noise,), uniform = noises, noises[0].distribution == "uniform"

    def decoded(quantiles: np.ndarray) -> np.ndarray:
        points = quantiles if uniform else np.vectorize(statistics.NormalDist().inv_cdf)(quantiles)
        parts = np.array_split(points.astype(np.float32), -(-len(points) // 16))
        found = (Predictions(model.run_batch({noise.name: part}), contract) for part in parts)
        return np.concatenate([part.images(output.name) for part in found])

    if (count := noise.shape[0]) < 2:
        return None
    steps = 0.4 * np.eye(min(count, _MOST_LATENTS), count)
    changes = np.abs(decoded(0.5 + steps).astype(np.int16) - decoded(0.5 - steps)).mean((1, 2, 3))
    down, across = sorted(np.argsort(-changes, kind="stable")[:2])
    points, line = np.full((_SIDE, _SIDE, count), 0.5), np.linspace(0.01, 0.99, _SIDE)
    points[..., down], points[..., across] = line[:, None], line
    text = f"Number {down} of {noise.name} goes down and {across} across, from percentile 1 to 99."
    rest = " These two change the picture most; the others are at their median." * (count > 2)
    return tag(
        "div", remark(text + rest), _grid(list(decoded(points.reshape(-1, count))), "latent grid")
    )


def samples(subject: Subject) -> tuple[list[Html], list[Html]]:
    """The samples, and the latent grids."""
    made, grids = [], []
    for entry in filter(_makes_something, subject.network.entries):
        model = subject.open(entry)
        if (found := _output(model)) is None:
            continue
        if model.contract.required:
            part = _from_rows(subject, model, *found)
        else:
            part = _from_nothing(model, *found)
            if isinstance(found[1], data.Image) and (grid := _latent_grid(model, found[0])):
                grids.append(grid)
        made += [tag("h3", f"The entry {entry.name}"), part] if part else []
    return made, grids


def saved_samples(paths: Sequence[Path]) -> list[Html]:
    figures = [
        figure(embedded(path.read_bytes(), "png", path.stem, width=280, class_="sharp"), path.stem)
        for path in spaced(paths, 4)
    ]
    return [tag("h3", "During training"), row(figures)] if figures else []
