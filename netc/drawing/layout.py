"""A layered layout, from top to bottom: order each rank, align what can be straight, then relax."""

import bisect
import graphlib
import itertools
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

_SWEEPS, _RELAXATIONS = 6, 60
_GAP, _WIRE_GAP = 24, 14


@dataclass(eq=False)
class Cell:
    width: float
    height: float = 0
    passing: bool = False  # a wire on its way through a rank
    rank: int = 0
    x: float = 0  # its centre
    order: int = 0  # in its rank
    above: "list[Step]" = field(default_factory=list)
    below: "list[Step]" = field(default_factory=list)


@dataclass(eq=False)
class Step:
    """From a cell to one in the next rank. Each end lies some way right of its cell's centre."""

    upper: Cell
    lower: Cell
    start: float = 0
    end: float = 0

    def __post_init__(self) -> None:
        self.upper.below.append(self)
        self.lower.above.append(self)

    @property
    def places(self) -> tuple[float, float]:
        upper, lower = self.upper, self.lower
        return upper.order + self.start / (upper.width + 1), lower.order + self.end / (
            lower.width + 1
        )


def assign_ranks(parents: dict[Cell, list[Cell]]) -> None:
    """Each cell comes after its parents. One with none sinks to just above where it is needed."""

    def tighten() -> None:
        for cell, above in parents.items():
            cell.rank = max((parent.rank + 1 for parent in above), default=cell.rank)

    tighten()
    latest: dict[Cell, int] = {}
    for cell, above in reversed(parents.items()):
        cell.rank = latest.get(cell, cell.rank)
        for parent in above:
            latest[parent] = min(latest.get(parent, cell.rank), cell.rank - 1)
    tighten()


def _number(rank: list[Cell]) -> None:
    for order, cell in enumerate(rank):
        cell.order = order


def _crossings(ranks: Sequence[list[Cell]]) -> int:
    count = 0
    for rank in ranks:
        ends: list[float] = []
        for _, end in sorted(step.places for cell in rank for step in cell.below):
            count += len(ends) - bisect.bisect(ends, end)
            bisect.insort(ends, end)
    return count


def _sweep(ranks: Sequence[list[Cell]], down: bool) -> None:
    """Sort each rank by where its neighbours are. Cells that have none keep their places."""
    for rank in ranks if down else reversed(ranks):
        means = {
            cell: statistics.fmean(step.places[not down] for step in steps)
            for cell in rank
            if (steps := cell.above if down else cell.below)
        }
        moving = iter(sorted(means, key=means.__getitem__))
        rank[:] = [next(moving) if cell in means else cell for cell in rank]
        _number(rank)


def _order(ranks: list[list[Cell]]) -> None:
    for rank in ranks:
        _number(rank)
    best, fewest = list(map(list, ranks)), _crossings(ranks)
    for sweep in range(_SWEEPS if fewest else 0):
        _sweep(ranks, down=sweep % 2 == 0)
        if (count := _crossings(ranks)) < fewest:
            best, fewest = list(map(list, ranks)), count
    ranks[:] = best
    for rank in ranks:
        _number(rank)


def _priority(step: Step) -> int:
    """How much it should be straight: a long wire most, then a main path, then a lone step."""
    if step.upper.passing and step.lower.passing:
        return 3
    siblings = {*step.upper.below, *step.lower.above} - {step}
    if step.upper.passing or step.lower.passing:
        return int(not siblings)
    if all(other.upper.passing or other.lower.passing for other in siblings):
        return 2
    # Where a wire enters a frame and forks in two, one branch is a shortcut and the other goes on.
    return int(not step.upper.height and len(step.upper.below) == 2)


def _columns(ranks: Sequence[list[Cell]]) -> dict[Cell, tuple[Cell, float]]:
    """For each cell, the top of the straight run that it is in, and how far right of that it is."""
    columns = {cell: (cell, 0.0) for rank in ranks for cell in rank}
    for rank in ranks:
        kept: list[Step] = []
        steps = filter(_priority, (step for cell in rank for step in cell.below))
        for step in sorted(steps, key=_priority, reverse=True):
            upper, lower = step.upper.order, step.lower.order
            if all((upper - s.upper.order) * (lower - s.lower.order) > 0 for s in kept):
                kept.append(step)
                top, offset = columns[step.upper]
                columns[step.lower] = top, offset + step.start - step.end
    return columns


def _spread(ranks: Sequence[list[Cell]]) -> None:
    columns = _columns(ranks)
    # For each column's top: other tops, each with the distance that it must keep, or would like.
    lefts: dict[Cell, dict[Cell, float]] = {top: {} for top, _ in columns.values()}
    rights: dict[Cell, dict[Cell, float]] = {top: {} for top in lefts}
    pulls: dict[Cell, list[tuple[Cell, float]]] = {top: [] for top in lefts}
    for rank in ranks:
        for first, second in itertools.pairwise(rank):
            (left, a), (right, b) = columns[first], columns[second]
            gap = _WIRE_GAP if first.passing or second.passing else _GAP
            least = (first.width + second.width) / 2 + gap + a - b
            lefts[right][left] = rights[left][right] = max(least, lefts[right].get(left, least))
        for step in (step for cell in rank for step in cell.below):
            (upper, a), (lower, b) = columns[step.upper], columns[step.lower]
            if upper is not lower:
                pulls[lower].append((upper, a + step.start - b - step.end))
                pulls[upper].append((lower, b + step.end - a - step.start))
    tops = list(graphlib.TopologicalSorter(lefts).static_order())
    for top in tops:
        top.x = max((left.x + least for left, least in lefts[top].items()), default=0)
    for top in [top for top in (*reversed(tops), *tops) if pulls[top]] * _RELAXATIONS:
        wanted = statistics.fmean([other.x + distance for other, distance in pulls[top]])
        wanted = min([wanted, *(right.x - least for right, least in rights[top].items())])
        top.x = max([wanted, *(left.x + least for left, least in lefts[top].items())])
    places = {cell: top.x + offset for cell, (top, offset) in columns.items()}
    edge = min(x - cell.width / 2 for cell, x in places.items())
    for cell, x in places.items():
        cell.x = x - edge


def arrange(cells: Sequence[Cell]) -> list[list[Cell]]:
    """Set each cell's `x`, from 0 at the left edge, and give the ranks."""
    ranks: list[list[Cell]] = [[] for _ in range(max(cell.rank for cell in cells) + 1)]
    for cell in cells:
        ranks[cell.rank].append(cell)
    _order(ranks)
    _spread(ranks)
    return ranks
