"""How `netc run` shows what it found."""

import json
from collections.abc import Mapping
from typing import IO, TYPE_CHECKING

from netc.diagnostics import Error

from .printing import json_line

if TYPE_CHECKING:
    from netc_runtime.contract import Contract
    from netc_runtime.data import Arrays
    from netc_runtime.running.neighbours import Neighbours
    from netc_runtime.running.results import Result, ResultStream

_WIDEST = 200  # characters of one output's numbers
_FINITE = json.JSONEncoder(allow_nan=False, default=str)


def _labelled(row: "Result", contract: "Contract") -> str:
    lines = [" ".join(map(str, row.source.values()))]
    for output in contract.outputs:
        name, value, target = output.name, row.outputs[output.name], contract.target_of(output)
        if target and target.kind in ("class", "labels"):
            if len(row.outputs) > 1:
                lines.append(f"  {name}:")
            lines += [f"  {guess['probability']:6.1%}  {guess['label']}" for guess in value]
        elif isinstance(value, str) or len(str(value)) <= _WIDEST:
            lines.append(f"  {name}: {value}")
        else:
            lines.append(f"  {name}: {str(value)[:_WIDEST]} ... (-o or --json gives all)")
    return "\n".join(lines)


def print_results(results: "ResultStream", file: IO[str]) -> None:
    """A text that comes from a text is printed bare, so that it can be piped."""
    from netc_runtime.data import Text
    from netc_runtime.running.results import write_csv

    contract = results.contract
    first, target = contract.outputs[0], contract.target_of(contract.outputs[0])
    from_texts = len(contract.outputs) == 1 and all(isinstance(f, Text) for f in contract.given)
    if not results.from_files:
        write_csv(results, file)
    elif from_texts and isinstance(target, Text):
        rule = f"{'-' * 40}\n" if "\n" in (target.vocabulary or ()) else ""
        for index, row in enumerate(results):
            print(f"{rule if index else ''}{row.outputs[first.name]}", file=file)
    else:
        for row in results:
            print(_labelled(row, contract), file=file)


def _result_line(row: "Result") -> str:
    """Only a row with NaN or an infinity needs the slow walk of `json_line`."""
    try:
        return _FINITE.encode(vars(row))
    except ValueError:
        return json_line(row)


def print_results_json(
    results: "ResultStream", heading: Mapping[str, object], file: IO[str]
) -> None:
    """One JSON object, with a result on each line. It is whole even if the run fails midway."""

    def members(values: Mapping[str, object]) -> str:
        return ",\n".join(f'  "{key}": {json_line(value)}' for key, value in values.items())

    def end(**last: object) -> None:
        print(f"\n  ],\n{members(last)}\n}}", file=file)

    file.write(f'{{\n{members(heading)},\n  "results": [')
    try:
        for index, row in enumerate(results):
            file.write(f"{',' if index else ''}\n    {_result_line(row)}")
    except Error as failure:
        end(errors=failure.diagnostics)
        raise
    end(unreadable=results.unreadable)


def print_tensors(arrays: "Arrays") -> None:
    for name, array in arrays.items():
        print(f"{name}: {array.dtype} {list(array.shape)}\n{array}")


def print_neighbours(found: "Neighbours") -> None:
    for query, nearest in zip(found.queries, found.nearest, strict=True):
        print(f"{query} ({found.measure} distance)")
        for name, distance in nearest:
            print(f"  {distance:8.4g}  {name}")
