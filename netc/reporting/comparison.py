"""The page for several runs. Those that differ only in their seed are shown as one."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from netc.passes import inline, parameter_count

from .charts import Series, legend
from .curves import GRADIENTS, by_epoch, figure_chart, gradient_chart
from .differences import SEED, differing, settings
from .markup import Html, Section, number, page, remark, row, table, tag
from .runs import Run, figures

_FEW_KEYS, _LONGEST_VALUE = 4, 120


@dataclass
class _Group:
    name: str
    settings: Mapping[str, str]
    runs: list[Run]

    @property
    def counted(self) -> list[Run]:
        """A run that stopped early would spoil a mean, so it counts only if none finished."""
        finished = [run for run in self.runs if run.outcome.status == "finished"]
        return finished or [max(self.runs, key=lambda run: len(run.history))]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"


def _place(run: Run, others: Sequence[Run]) -> str:
    """As little of its path as tells it from the others."""
    path = run.outcome.folder
    alike = [other for other in others if other.outcome.folder.name == path.name]
    if len(alike) == 1:
        return path.name or str(path)
    shared = sum(other.outcome.folder == path for other in alike) > 1
    return f"{path}, run {run.outcome.run}" if shared else str(path)


def _groups(runs: Sequence[Run]) -> tuple[list[_Group], list[str]]:
    every = [settings(run) for run in runs]
    keys = [key for key in differing(every) if key != SEED] or differing(every)
    groups: list[_Group] = []
    alike: dict[frozenset[tuple[str, str]], list[_Group]] = defaultdict(list)
    for run, own in zip(runs, every, strict=True):
        peers = alike[frozenset(item for item in own.items() if item[0] != SEED)]
        for group in peers if own and SEED not in keys else ():
            if int(own[SEED]) not in (other.network.seed for other in group.runs if other.network):
                group.runs.append(run)
                break
        else:
            peers.append(_Group(_place(run, runs), own, [run]))
            groups.append(peers[-1])
    names = [
        ", ".join(f"{k.removeprefix('params.')}={_cut(g.settings.get(k, 'null'))}" for k in keys)
        for g in groups
    ]
    known = [(group, name) for group, name in zip(groups, names, strict=True) if group.settings]
    if 0 < len(keys) <= _FEW_KEYS and len({name for _, name in known}) == len(known):
        for group, name in known:
            group.name = name
    return groups, keys


def _gathered[Key](mappings: Iterable[Mapping[Key, float]]) -> dict[Key, list[float]]:
    found: dict[Key, list[float]] = {}
    for mapping in mappings:
        for key, value in mapping.items():
            found.setdefault(key, []).append(value)
    return found


def _means[Key](mappings: Iterable[Mapping[Key, float]]) -> dict[Key, float]:
    return {key: sum(values) / len(values) for key, values in _gathered(mappings).items()}


def _summary(values: Sequence[float]) -> str:
    if not values:
        return ""
    mean = sum(values) / len(values)
    has_spread = len(values) > 1 and abs(mean) < float("inf")
    return number(mean) + (f" ± {statistics.stdev(values):.2g}" if has_spread else "")


def _results(groups: Sequence[_Group]) -> list[Html]:
    found = [_gathered(figures(run.outcome.kept) for run in group.counted) for group in groups]
    names = sorted(dict.fromkeys(n for one in found for n in one), key=lambda n: n[:3] != "val")
    rows = []
    for group, values in zip(groups, found, strict=True):
        counts = Counter(run.outcome.status for run in group.runs)
        status = ", ".join(f"{n} {word}" if group.runs[1:] else word for word, n in counts.items())
        network = group.runs[0].network
        rows.append(
            [
                tag("span", group.name, title="\n".join(str(r.outcome.folder) for r in group.runs)),
                tag("span", status, class_=None if set(counts) == {"finished"} else "failed"),
                network and f"{parameter_count(inline(network.graph)):,}",
                _summary([len(run.history) for run in group.counted]).removesuffix(" ± 0"),
                *(_summary(values.get(name, ())) for name in names),
            ]
        )
    text = "Figures are those of the epoch whose weights were kept, or else of the last."
    if any(group.runs[1:] for group in groups):
        text += (
            " Runs that differ only in their seed share a row and a curve: the mean of those that"
            " finished, ± their standard deviation."
        )
    return [table(["", "status", "parameters", "epochs", *names], rows), remark(text)]


def _differences(groups: Sequence[_Group], keys: Sequence[str]) -> list[Html]:
    known = [group for group in groups if group.settings]
    if not keys:
        return [remark("Nothing in their specs.")] if known[1:] else []
    cells = [[_cut(group.settings.get(key, "")) for group in known] for key in keys]
    names = [group.name for group in known]
    if len(keys) > len(known):
        return [table(["", *names], ([key, *line] for key, line in zip(keys, cells, strict=True)))]
    return [table(["", *keys], zip(names, *cells, strict=True))]


def _curves(groups: Sequence[_Group]) -> list[Html]:
    rows = [found for group in groups for run in group.counted for found in run.history]
    charts = []
    for split in ("val", "train"):
        for name in dict.fromkeys(name for found in rows for name in found[split]):
            series = [
                Series(g.name, style, _means(by_epoch(r.history, split, name) for r in g.counted))
                for style, g in enumerate(groups)
            ]
            charts.append(figure_chart(f"{split} {name}", series))
    return [legend([group.name for group in groups]), row(charts)] if charts else []


def _gradients(groups: Sequence[_Group]) -> list[Html]:
    charts = []
    for title, place in (("first epoch", 0), ("last epoch", -1)):
        sizes = [
            (g.name, _means(r.history[place].get("gradients", {}) for r in g.counted if r.history))
            for g in groups
        ]
        if any(norms for _, norms in sizes):
            charts.append(gradient_chart(f"gradient norm, {title}", sizes))
    return [remark(GRADIENTS), legend([g.name for g in groups]), row(charts)] if charts else []


def comparison_page(runs: Sequence[Run]) -> tuple[str, list[Section]]:
    groups, keys = _groups(runs)
    failures = [
        tag("div", tag("h3", f"{_place(run, runs)}: {outcome.status}"), tag("pre", outcome.error))
        for run in runs
        if (outcome := run.outcome).error
    ]
    sections = [
        Section("Results", _results(groups)),
        Section("Failures", failures),
        Section("Curves", _curves(groups)),
        Section("Gradients", _gradients(groups)),
        Section("What differs", _differences(groups, keys)),
    ]
    names = {run.network.name for run in runs if run.network}
    title = f"{len(runs)} runs" + (f" of {names.pop()}" if len(names) == 1 else "")
    return page(title, None, sections), sections
