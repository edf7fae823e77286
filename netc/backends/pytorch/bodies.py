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
_LONGEST_AROUND_A_MODULE = 64
_LONGEST_EXPRESSION = 400


def _length(expression: str) -> int:
    """Most variables will be one letter, but lengths keep their names."""
    return len(VALUE.sub(lambda name: name[0] if "_lengths_" in name[0] else "x", expression))


def _without_aliases(steps: Sequence[Step], returned: str) -> tuple[list[Step], str]:
    """A step that passes a value on needs no line, and a number needs no name."""
    aliases: dict[str, str] = {}
    kept = []
    for step in steps:
        step = replace(step, expression=fill(step.expression, aliases))
        (first, value), *_ = step.results.items()
        if VALUE.fullmatch(step.expression.strip("()")) or not value.type.batched:
            aliases[first] = step.expression
        else:
            kept.append(step)
    return kept, fill(returned, aliases)


def _reads_well_inside(inner: Step, outer: Step, merged: str) -> bool:
    """Parts of one layer share a line, and so does a layer with a light step that follows it."""
    if inner.loops or inner.stays_named:
        return False
    if next(iter(inner.results.values())).name:
        return outer.light and len(outer.operands) < 3 and _length(merged) <= _LONGEST_SHARED_LINE
    heavy = not outer.light and (outer.runs_module or outer.loops)
    longest = _LONGEST_AROUND_A_MODULE if inner.members else _LONGEST_EXPRESSION
    return not heavy and _length(merged) <= longest


def _share_lines(steps: Sequence[Step], outputs: Sequence[str]) -> list[Step]:
    """Fold a step that is read once into the next, which reads it."""
    uses = Counter([*(operand for step in steps for operand in step.operands), *outputs])
    kept: list[Step] = []
    for step in steps:
        while kept and len(kept[-1].results) == 1:
            (result,) = kept[-1].results
            merged = fill(step.expression, {result: kept[-1].expression})
            read_only_here = uses[result] == 1 and result in step.operands
            if not read_only_here or not _reads_well_inside(kept[-1], step, merged):
                break
            # The line stays open to more only while it does no more than light work.
            step = replace(step, expression=merged, light=kept.pop().light and step.light)
        kept.append(step)
    return kept


def _loop(depth: int, target: str, expression: str, layer: str, comment: str) -> list[str]:
    names = {LAYER: layer, CARRIED: target}
    named = re.sub(rf"\b({LAYER}|{CARRIED})\b", lambda match: names[match[0]], expression)
    tree = ast.parse(named, mode="eval").body
    assert isinstance(tree, ast.Call)
    modules, first, body = map(ast.unparse, tree.args)
    return [
        *(statement(depth, f"{target} = ", first) if first != target else []),
        f"{INDENT * depth}for {layer} in {tidy(modules)}:",
        *statement(depth + 1, f"{target} = ", body, comment),
    ]


def _name_variables(
    steps: Sequence[Step],
    given: Mapping[str, str],
    returned: list[str],
    names: Names,
    outputs: list[str],
) -> dict[str, str]:
    """A value that only the next line reads is x, y or z; any other has its layer's name."""
    readers = [*(step.operands for step in steps), returned]
    last_use = {operand: index for index, read in enumerate(readers) for operand in read}
    variables = dict(given)
    holders = {name: stand_in for stand_in, name in given.items() if name in _SCRATCH}
    scratch = [name for name in _SCRATCH if name in holders or name not in names]
    names.own.update(scratch)
    for index, step in enumerate(steps):
        for result, value in step.results.items():
            free = [name for name in scratch if last_use.get(holders.get(name, ""), -1) <= index]
            if step.loops:  # each turn reads the other operands again
                free = [name for name in free if holders.get(name) not in step.operands[1:]]
            brief = last_use.get(result) == index + 1 and len(readers[index + 1]) < 3
            one_of_several = len(step.results) > 1 or (result in outputs and len(outputs) > 1)
            if result not in last_use:
                variables[result] = "_"
            elif free and brief and not (one_of_several or step.stays_named):
                variables[result], holders[free[0]] = free[0], result
            else:
                variables[result] = names.take(value.name or step.variable or step.layer)
    return variables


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
    steps, returned = _without_aliases(steps, returned)
    outputs = VALUE.findall(returned)
    steps = _share_lines(steps, [*outputs, *(steps[0].results if keep_first else ())])
    note = ""
    # The last lines may move into the `return`.
    while steps[keep_first:] and len(steps[-1].results) == 1 and not steps[-1].loops:
        ((result, value),) = steps[-1].results.items()
        once = outputs.count(result) == VALUE.findall(returned).count(result) == 1
        if not once or steps[-1].stays_named or (len(outputs) > 1 and value.name):
            break
        note = comment(result) if len(outputs) == 1 else ""
        returned = fill(returned, {result: steps.pop().expression})
    variables = _name_variables(steps, variables, VALUE.findall(returned), names, outputs)
    lines = []
    for step in steps:
        expression = resolve(fill(step.expression, variables))
        targets = ", ".join(variables[result] for result in step.results)
        remark = comment(min(step.results, key=lambda result: variables[result] == "_"))
        if step.loops:
            lines += _loop(depth, targets, expression, Names(names).take("layer"), remark)
        else:
            lines += statement(depth, f"{targets} = ", expression, remark)
    return lines + statement(depth, "return ", resolve(fill(returned, variables)), note)
