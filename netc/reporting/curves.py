"""Charts of a history: figures by epoch, and gradients by layer."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

from .charts import NARROW, WIDE, Series, chart, legend
from .markup import Html, remark, row, spaced
from .runs import Row

GRADIENTS = (
    "The L2 norm of each layer's gradient before clipping, as a mean over a few of the epoch's"
    " updates. The scale is logarithmic, so a gradient of 0 is left out."
)


def by_epoch(history: Sequence[Row], split: str, name: str) -> dict[int, float]:
    """Epochs count on through all the stages."""
    return {n: found[split][name] for n, found in enumerate(history, 1) if name in found[split]}


def figure_chart(title: str, series: Sequence[Series], width: int = WIDE) -> Html:
    values = [y for one in series for y in one.points.values()]
    return chart(title, series, log=0 < 200 * min(values) < max(values), width=width)


def merged(orders: Iterable[Iterable[str]]) -> list[str]:
    """Every name once. One that the earlier orders lack follows the name before it in its own."""
    following: dict[str | None, str | None] = {None: None}  # None is both the start and the end
    for order in orders:
        for before, name in itertools.pairwise([None, *order]):
            if name not in following:
                following[name], following[before] = following[before], name
    names, name = [], None
    while (name := following[name]) is not None:
        names.append(name)
    return names


def gradient_chart(title: str, sizes: Sequence[tuple[str, Mapping[str, float]]]) -> Html:
    layers = merged(norms for _, norms in sizes)
    series = [
        Series(name, style, {x: norms[layer] for x, layer in enumerate(layers) if layer in norms})
        for style, (name, norms) in enumerate(sizes)
    ]
    return chart(title, series, layers, log=True)


def curves(history: Sequence[Row]) -> list[Html]:
    if not history:
        return []
    splits = ["train", "val"] if any(found["val"] for found in history) else ["train"]
    charts = [
        figure_chart(
            name, [Series(s, n, by_epoch(history, s, name)) for n, s in enumerate(splits)], NARROW
        )
        for name in dict.fromkeys(name for found in history for name in found["train"])
    ]
    rates = {n: found["lr"] for n, found in enumerate(history, 1)}
    charts.append(chart("learning rate", [Series("lr", 0, rates)], width=NARROW))
    starts = [f"stage {r['stage']} at {n}" for n, r in enumerate(history, 1) if r["epoch"] == 1]
    stages = [remark(f"Epochs count on: {', '.join(starts)}.")] if starts[1:] else []
    return [legend(splits), row(charts), *stages]


def gradients(history: Sequence[Row]) -> list[Html]:
    sizes = [(f"epoch {n}", r["gradients"]) for n, r in enumerate(history, 1) if r.get("gradients")]
    if not sizes:
        return [remark("This run recorded none.")] if history else []
    sizes = spaced(sizes, 5)
    names = [name for name, _ in sizes]
    return [remark(GRADIENTS), legend(names), gradient_chart("gradient norm", sizes)]
