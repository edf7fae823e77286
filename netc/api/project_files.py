"""A build folder's text files: the spec, the PyTorch project and the kit."""

from dataclasses import dataclass
from pathlib import Path

import netc
from netc.backends.pytorch import write_model, write_tower, write_train
from netc.diagnostics import Diagnostic, error, note, quoted
from netc.ir.network import Network
from netc.passes import function_hash, inline
from netc.spec import compile_spec, dump
from netc_runtime import data

from .faults import Location
from .folder import SPEC, Folder, file_names

_REQUIREMENTS = (
    "filelock>=4.7\nnumpy>=2.5\npillow>=13.1\nrich>=15\nsafetensors>=0.8\n"
    "tensorboard>=2.22\ntorch>=2.11\n"
)
_HEADER = "# The spec that this folder was built from, with all that it took from other files.\n"
_NOT_COPIED = ("kit/data.py", "kit/probing.py")


@dataclass(frozen=True)
class ProjectFiles:
    texts: dict[str, str]  # all of them, by their paths in the folder
    kept: list[str]  # those that stay as the user has them
    unused: list[str]  # those of an earlier build
    remarks: list[Diagnostic]

    @property
    def model_hash(self) -> str:
        return data.code_hash(self.texts["model.py"])

    def write(self, staging: Path) -> None:
        for name, text in self.texts.items():
            if name not in self.kept:
                data.write_text(staging / name, text)


def _texts(network: Network, folder: Path) -> dict[str, str]:
    texts = {"model.py": write_model(network), SPEC: _HEADER + dump(network.resolved)}
    if not network.stages:
        return texts
    subwords = any(record.get("tokens") == "subword" for record in network.fields.values())
    requirements = _REQUIREMENTS + "sentencepiece>=0.2.3\n" * subwords
    texts |= {"train.py": write_train(network, folder), "requirements.txt": requirements}
    if tower := write_tower(network):
        texts["tower.py"] = tower
    homes = {"kit": Path(netc.__file__).with_name("kit"), "kit/data": Path(data.__file__).parent}
    for target, home in homes.items():
        for path in sorted(home.glob("*.py")):
            if (name := f"{target}/{path.name}") not in _NOT_COPIED:
                texts[name] = path.read_text(encoding="utf-8")
    return texts


def _check_stands_alone(spec: Path, network: Network) -> None:
    """Export reads the folder's spec.yaml, with no data and no --set."""
    alone = compile_spec(spec)
    if function_hash(inline(alone.graph)) != function_hash(inline(network.graph)):
        message = f"this would replace the spec itself, {spec}, to record its sizes and --set"
        raise error("edited-file", message, hint="-o builds in another folder")


def plan_files(network: Network, spec: Location, folder: Folder, force: bool) -> ProjectFiles:
    """Without `force`, it is an error if a file that the user has edited needs replacing."""
    texts, own = _texts(network, folder.path), folder.path / SPEC
    source = [SPEC] if own.exists() and own.samefile(spec) else []
    if source:
        _check_stands_alone(own, network)
    others = {name: text for name, text in texts.items() if name not in source}
    edited = [] if force else folder.sort_out(others, list(file_names(network)))
    remark = note("edited-file", f"kept your changes to {quoted(edited)}", "--force undoes them")
    return ProjectFiles(
        texts, source + edited, folder.unused_sources(texts), [remark] if edited else []
    )
