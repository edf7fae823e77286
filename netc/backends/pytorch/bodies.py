"""Steps as the statements of a function: what shares a line, and what the variables are called."""

import ast
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from .source import INDENT, Names, statement, tidy
from .steps import CARRIED, LAYER, VALUE, Step, fill

_SCRATCH = ("x", "y", "z")
_LONGEST_SHARED_LINE = 64
_LONGEST_EXPRESSION = 400


def _length(expression: str) -> int:
    return len(VALUE.sub("x", expression))


def _share_lines(steps: Sequence[Step], outputs: Sequence[str]) -> list[Step]:
    """Fold a step that is read once into its reader: within a layer, or into a light next step."""
    uses = Counter([*(operand for step in steps for operand in step.operands), *outputs])
    kept: list[Step] = []
    for step in steps:
        while kept and len(kept[-1].results) == 1:
            ((result, value),) = kept[-1].results.items()
            merged = fill(step.expression, {result: kept[-1].expression})
            room = _LONGEST_SHARED_LINE if value.name else _LONGEST_EXPRESSION
            if kept[-1].loops or (
                not step.light and (value.name or step.runs_module or step.loops)
            ):
                break
            if value.name and len(step.operands) > 2:
                break
            if uses[result] != 1 or result not in step.operands or _length(merged) > room:
                break
            # The line stays open to more only while it does no more than light work.
            step = replace(step, expression=merged, light=step.light and kept[-1].light)
            kept.pop()
        kept.append(step)
    return kept


def _loop(depth: int, target: str, expression: str, layer: str, comment: str) -> list[str]:
    tree = ast.parse(
        re.sub(
            rf"\b({LAYER}|{CARRIED})\b", lambda m: layer if m[0] == LAYER else target, expression
        ),
        mode="eval",
    ).body
    assert isinstance(tree, ast.Call)
    modules, first, body = map(ast.unparse, tree.args)
    return [
        *(statement(depth, f"{target} = ", first) if first != target else []),
        f"{INDENT * depth}for {layer} in {tidy(modules)}:",
        *statement(depth + 1, f"{target} = ", body, comment),
    ]


def write_body(
    depth: int,
    steps: Sequence[Step],
    variables: Mapping[str, str],
    returned: str,
    names: Names,
    comment: Callable[[str], str],
    resolve: Callable[[str], str] = str,
    keep_first: bool = False,
) -> list[str]:
    """`variables` name the inputs' stand-ins; `comment` describes a stand-in's value.

    `keep_first` gives the first step a line of its own.
    """
    aliases: dict[str, str] = {}
    real = []
    for step in steps:  # a step that passes a value on needs no line, and a number needs no name
        step = replace(step, expression=fill(step.expression, aliases))
        (first, value), *_ = step.results.items()
        if VALUE.fullmatch(step.expression.strip("()")) or not value.type.batched:
            aliases[first] = step.expression
        else:
            real.append(step)
    returned = fill(returned, aliases)
    outputs = VALUE.findall(returned)
    own_line = [*real[0].results] if keep_first else []
    real = _share_lines(real, [*outputs, *own_line])
    note = ""
    # The last lines may move into the `return`.
    while real[keep_first:] and len(real[-1].results) == 1 and not real[-1].loops:
        (result,) = real[-1].results
        if outputs.count(result) != 1 or VALUE.findall(returned).count(result) != 1:
            break
        if len(outputs) > 1 and real[-1].results[result].name:
            break
        note = comment(result) if len(outputs) == 1 else ""
        returned = fill(returned, {result: real.pop().expression})
    last_use = {operand: index for index, step in enumerate(real) for operand in step.operands}
    last_use |= dict.fromkeys(VALUE.findall(returned), len(real))
    variables = dict(variables)
    holders = {name: stand_in for stand_in, name in variables.items() if name in _SCRATCH}
    scratch = [name for name in _SCRATCH if name in holders or name not in names.taken]
    names.taken.update(scratch)
    lines = []
    for index, step in enumerate(real):
        expression = resolve(fill(step.expression, variables))
        for result, value in step.results.items():
            free = [name for name in scratch if last_use.get(holders.get(name, ""), -1) <= index]
            reader = real[index + 1].operands if index + 1 < len(real) else VALUE.findall(returned)
            brief = (
                last_use.get(result, 0) <= index + 1 and len(step.results) == 1 and len(reader) < 3
            )
            if result not in last_use:
                variables[result] = "_"
            elif free and brief and (result not in outputs or len(outputs) == 1):
                variables[result], holders[free[0]] = free[0], result
            else:
                variables[result] = names.take(value.name or step.layer)
        targets = ", ".join(variables[result] for result in step.results)
        remark = comment(next(iter(step.results)))
        if step.loops:
            lines += _loop(depth, targets, expression, Names(names.taken).take("layer"), remark)
        else:
            lines += statement(depth, f"{targets} = ", expression, remark)
    return lines + statement(depth, "return ", resolve(fill(returned, variables)), note)
