"""The arguments and options that several commands take."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option


class DecimalMark(StrEnum):
    point = "."
    comma = ","


def _device(name: str) -> str:
    from netc_runtime import Error
    from netc_runtime.devices import Device

    try:
        Device.named(name)
    except Error as error:
        raise BadParameter(f"{error.message}; {error.hint}") from None
    return name


Spec = Annotated[Path, Argument(metavar="SPEC", help="A YAML spec.")]
BuildFolder = Annotated[Path, Argument(metavar="DIR", help="A build folder.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL.onnx", help="An ONNX file.")]
OutputFolder = Annotated[
    Path | None, Option("--output", "-o", metavar="DIR", help="By default build/<the spec's stem>.")
]
Data = Annotated[
    str | None, Option("--data", metavar="PATH", help="A file, a folder or a data set's name.")
]
Weights = Annotated[
    str | None,
    Option(
        "--weights", metavar="FILE", help="safetensors, a PyTorch state dict, or hf://OWNER/MODEL."
    ),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="A param, or a dotted path such as train.batch."),
]
Force = Annotated[
    bool, Option("--force", help="Replace edited files, and weights that no longer fit.")
]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on stdout.")]
RunDevice = Annotated[
    str,
    Option(
        "--device",
        metavar="NAME",
        parser=_device,
        help="auto, cpu, cuda or tensorrt; cuda:1 is a second GPU.",
    ),
]
Encoding = Annotated[str, Option("--encoding", metavar="NAME", help="Of text files and tables.")]
Decimal = Annotated[
    DecimalMark | None, Option("--decimal", help="A CSV's decimal mark, where it is ambiguous.")
]
