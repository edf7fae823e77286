"""A repeated layer as an nn.Sequential, or as a loop over an nn.ModuleList."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import replace

from .steps import CARRIED, LAYER, LOOP, Step, as_one, attribute


def is_chain(steps: list[Step], modules: list[str]) -> bool:
    """Whether each step applies its module to the result of the step before."""
    pure = len(steps) == len(modules) and all(map(Step.only_calls, steps, modules))
    return pure and all(b.operands == [*a.results] for a, b in itertools.pairwise(steps))


def _listed(constructors: Iterable[str]) -> str:
    parts = []
    for constructor, run in itertools.groupby(constructors):
        count = len(list(run))
        parts += (
            [f"*[{constructor} for _ in range({count})]"] if count > 2 else [constructor] * count
        )
    return ", ".join(parts)


def sequential(constructors: Iterable[str]) -> str:
    return f"nn.Sequential({_listed(constructors)})"


def _as_loop(steps: list[Step], name: str, count: int) -> Step | None:
    """One step for all the copies, if each does the same to the result of the one before."""
    size, spare = divmod(len(steps), count)
    copies = [as_one(steps[start : start + size]) for start in range(0, len(steps), size)]
    bodies, carried = set(), steps[0].operands[:1]
    for index, copy in enumerate(copies):
        if spare or copy is None or copy.members or copy.operands[:1] != carried:
            return None
        body = copy.expression.replace(attribute(f"{name}.{index}"), LAYER)
        bodies.add(re.sub(rf"{carried[0]}\b", CARRIED, body))
        carried = list(copy.results)
    if len(bodies) > 1 or not steps[0].operands:
        return None
    expression = f"{LOOP}({attribute(name)}, {steps[0].operands[0]}, {bodies.pop()})"
    ties = tuple(tie for step in steps for tie in step.ties)
    return Step(steps[0].layer, expression, steps[-1].results, ties=ties)


def gather_repeats(steps: list[Step], may_loop: bool) -> list[Step]:
    """Put the modules `layer.0`, `layer.1` and so on in one container."""
    copies = {path: text for step in steps for path, text in step.members.items() if "." in path}
    if not copies:
        return steps
    name = next(iter(copies)).partition(".")[0]
    if is_chain(steps, list(map(attribute, copies))):
        expression = f"{attribute(name)}({steps[0].operands[0]})"
        members = {name: sequential(copies.values())}
        ties = tuple(tie for step in steps for tie in step.ties)
        return [Step(steps[0].layer, expression, steps[-1].results, members, ties)]
    steps = [
        replace(s, members={k: v for k, v in s.members.items() if k not in copies}) for s in steps
    ]
    if may_loop and (loop := _as_loop(steps, name, len(copies))):
        steps = [loop]
    items = _listed(copies.values())
    one_run = len(copies) > 2 and len(set(copies.values())) == 1
    container = {name: f"nn.ModuleList({items[1:] if one_run else f'[{items}]'})"}
    return [replace(steps[0], members=container | steps[0].members), *steps[1:]]
