"""How `netc run` shows what it found."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from netc_runtime.contract import Contract
    from netc_runtime.neighbours import Neighbours
    from netc_runtime.results import Result, Results

_WIDEST = 200  # characters of one output's numbers


def _print_labelled(row: "Result", contract: "Contract") -> None:
    print(*row.source.values())
    for output in contract.outputs:
        name, value, target = output.name, row.outputs[output.name], contract.target_of(output)
        if target and target.kind == "class":
            if len(row.outputs) > 1:
                print(f"  {name}:")
            for guess in value:
                print(f"  {guess['probability']:6.1%}  {guess['label']}")
        elif isinstance(value, str) or len(str(value)) <= _WIDEST:
            print(f"  {name}: {value}")
        else:
            print(f"  {name}: {str(value)[:_WIDEST]} ... (-o or --json gives all)")


def print_results(results: "Results") -> None:
    """A text that comes from a text is printed bare, so that it can be piped."""
    contract = results.contract
    fields = [*contract.given, *map(contract.target_of, contract.outputs)]
    if results.rows and not results.from_files:
        print(results.csv(), end="")
    elif len(contract.outputs) == 1 and all(field and field.kind == "text" for field in fields):
        texts = [row.outputs[contract.outputs[0].name] for row in results.rows]
        several_lines = any("\n" in text for text in texts)
        print(*texts, sep=f"\n{'-' * 40}\n" if several_lines else "\n")
    else:
        for row in results.rows:
            _print_labelled(row, contract)


def print_neighbours(found: "Neighbours") -> None:
    for query, nearest in zip(found.queries, found.nearest, strict=True):
        print(f"{query} ({found.measure} distance)")
        for name, distance in nearest:
            print(f"  {distance:8.4g}  {name}")
