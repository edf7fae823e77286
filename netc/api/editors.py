"""`netc schema`."""

import json
from pathlib import Path
from typing import Any

from netc.diagnostics import error
from netc.spec.json_schema import spec_schema

from .faults import Location, reporting


@reporting
def schema(output: Location | None = None) -> dict[str, Any]:
    """The JSON Schema of specs, with the ops of installed packages. `output` is a file for it."""
    found = spec_schema()
    if output is not None:
        if Path(output).suffix != ".json":  # most likely a spec, which must not be replaced
            raise error("bad-option", f"the schema goes in a .json file, not in {output}")
        from netc_runtime.data import write_text  # NumPy is slow to import

        write_text(Path(output), json.dumps(found, indent=2) + "\n")
    return found
