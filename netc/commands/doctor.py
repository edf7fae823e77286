import typer

from . import options
from .printing import print_json, print_table


def command(as_json: options.Json = False) -> None:
    """Check the driver, CUDA, cuDNN and the wheels, and say how to mend what is wrong."""
    from netc.api.diagnosing import doctor

    findings = doctor()
    if as_json:
        print_json(findings)
    else:
        rows = []
        for found in findings:
            rows.append([found.status, found.subject, found.detail])
            rows += [["", "", f"hint: {found.mend}"]] if found.mend else []
        print_table(rows, "<<<")
    raise typer.Exit(int(any(found.status == "fault" for found in findings)))
