"""The columns that a result has in a CSV file."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..contract import Contract, Output
from ..data import Class


def _cells(contract: Contract, output: Output, value: Any) -> dict[str, str]:
    alike = [other for other in contract.outputs if other.predicts == output.predicts]
    alone = output.predicts and len(alike) == 1
    heading = f"predicted_{output.predicts}" if alone else output.name
    if isinstance(value, str):
        return {heading: value}
    if isinstance(contract.target_of(output), Class):
        label, probability = value[0]["label"], value[0]["probability"]
        return {heading: label, f"{heading}_probability": f"{probability:.6g}"}
    if output.ragged:  # no fixed columns would fit every row
        return {heading: json.dumps(value)}
    numbers = [f"{number:.7g}" for number in np.ravel(value).tolist()]
    return {f"{heading}_{i}" if len(numbers) > 1 else heading: n for i, n in enumerate(numbers)}


def as_record(
    contract: Contract, source: Mapping[str, Any], outputs: Mapping[str, Any]
) -> dict[str, Any]:
    record = dict(source)
    for output in contract.outputs if outputs else ():
        for key, cell in _cells(contract, output, outputs[output.name]).items():
            while key in record:  # never in place of a column of the user's
                key += "_"
            record[key] = cell
    return record
