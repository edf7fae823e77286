"""A table as a model's examples: each row once for each sample, and with its prompt."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .contract import Contract
from .data import Error, Examples, Field, Table, Text
from .sampling import Sampling
from .values import as_rows

_MOST_SAMPLES = 10_000_000


def prompted_examples(
    contract: Contract, fields: Sequence[Field], table: Table, sampling: Sampling, prompt: Any
) -> Examples:
    """`prompt` is one for all the rows, one for each, or None."""
    if prompt is not None:
        if contract.prompt is None or contract.prompt.name in (field.name for field in fields):
            reason = "its input is its prompt" if contract.prompt else "it does not generate"
            raise Error("bad-option", f"this model takes no further prompt: {reason}")
        fields = [*fields, replace(contract.prompt, bind=None)]
        table = _with_column(table, fields[-1], prompt)
    prompted = bool(contract.prompt and fields and fields[-1].name == contract.prompt.name)
    sampling.check(contract, prompted)
    if sampling.n > 1:
        if (count := len(table) * sampling.n) > _MOST_SAMPLES:
            message = f"`n` asks for {count:,} results, and the limit is {_MOST_SAMPLES:,}"
            raise Error("too-large", message, "run it several times, each with another seed")
        table = table.select(np.arange(len(table)).repeat(sampling.n))
    examples = Examples(fields, table)
    if contract.generation and prompted and isinstance(fields[-1], Text):
        _check_room(examples, fields[-1], sampling.max_length or contract.generation.max_length)
    return examples


def examples_from_nothing(contract: Contract, sampling: Sampling, prompt: Any) -> Examples:
    """For a model that needs no input."""
    if prompt is None and isinstance(contract.prompt, Text):
        prompt = ""  # the graph counts its rows by their prompts
    if prompt is None or contract.prompt is None:
        table = Table("the samples", {"": np.zeros((1, 0))}, named=False)
        return prompted_examples(contract, [], table, sampling, prompt)
    table = Table(
        "the prompt", {contract.prompt.name: _cells(contract.prompt, prompt)}, named=False
    )
    return prompted_examples(contract, [contract.prompt], table, sampling, None)


def _cells(field: Field, prompt: Any) -> list[Any]:
    if not (cells := list(as_rows(field, prompt))):
        raise Error("bad-input", "the list of prompts is empty")
    return cells


def _with_column(table: Table, field: Field, prompt: Any) -> Table:
    cells = _cells(field, prompt)
    if len(cells) not in (1, len(table)):
        raise Error("bad-input", f"there are {len(cells)} prompts for {len(table)} examples")
    return replace(table, columns={**table.columns, field.name: cells * (len(table) // len(cells))})


def _check_room(examples: Examples, prompt: Text, most: int) -> None:
    lengths = examples.ragged[prompt.name].lengths
    if (over := np.flatnonzero(lengths > most)).size:
        problem = f"the prompt has {lengths[over[0]]:,} tokens, and `max_length` is {most:,}"
        hint = "`max_length` counts the prompt; --max-length raises it"
        raise prompt.fault(examples.table, int(over[0]), problem, hint)
