"""Names for a spec, from whatever text a model has."""

import keyword
import re
from collections import Counter
from collections.abc import Iterable, Sequence

from netc.ir.python_names import MODULE_ATTRIBUTES

from .layers import Layer

_ROLE = re.compile(  # what ends a weight's name
    r"([:@]\d+|\.mean|/ReadVariableOp(_\d+)?|/resource|/read|/(Conv2D|MatMul|depthwise|Cast)"
    r"|/(weights?|kernel|gamma|bias|scale)|[_.](weights?|kernel|gamma|bias|scale|[wbsW])(_0)?)+$"
)
_LONGEST = 300  # of a name, whose end is kept
_NUMBERED = re.compile(  # what an exporter calls a tensor or a node that nobody named
    r"onnx::.*|node_.*|const_fold.*|.*__\d+|OC2_.*|.*/constant(#\d+)?|[A-Za-z]?_?[\d.]*"
    r"|(val|permute|transpose|Constant|Parameter|initializer|const|weight)_?\d*"
)
_NODE = re.compile(r"/?(.+)/[A-Z]\w*(#\d+)?")  # SCOPE/Op


def word(text: str) -> str:
    """Letters, digits and single underscores."""
    return "_".join(re.findall("[A-Za-z0-9]+", text))[-60:].lstrip("_")


def wanted_name(layer: Layer) -> str:
    """After its weight, or else after the scope of its node."""
    weight, node = (hint[-_LONGEST:] for hint in layer.hints)
    stem = _ROLE.sub("", weight)
    if layer.weights and not _NUMBERED.fullmatch(stem):
        return stem
    if layer.weights and (scope := _NODE.fullmatch(node)):
        parts = scope[1].split("/")  # PyTorch repeats a container: layer1/layer1.0/conv1
        pairs = zip(parts, [*parts[1:], ""], strict=True)
        return "/".join(part for part, inner in pairs if not inner.startswith(f"{part}."))
    named = layer.weights and not _NUMBERED.fullmatch(node) and not re.fullmatch(r"[A-Z]\w*", node)
    return node if named else ""


def without_shared_scope(names: Sequence[str]) -> list[str]:
    """`model/dense` and `model/conv` are `dense` and `conv`."""
    while True:
        splits = [re.split("[/.]", name, maxsplit=1) for name in names if name]
        if len(splits) < 2 or len({split[0] for split in splits}) > 1:
            return list(names)
        if not all(split[1:] and split[1][:1].isalpha() for split in splits):
            return list(names)
        names = [name[len(splits[0][0]) + 1 :] for name in names]


class Names:
    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = {*MODULE_ATTRIBUTES, *keyword.kwlist, "self", *taken}
        self._counts: Counter[str] = Counter()

    def claim(self, text: str, kind: str) -> str:
        """The nearest name to the text that is allowed and free. `kind` says what it names."""
        stem = word(text)
        if not stem[:1].isalpha() or stem.lower() in ("true", "false", "null"):
            stem = word(f"{kind}_{stem}")
            stem = stem if stem[0].isalpha() else kind
        stem += "_in" * stem.endswith(("_lengths", "_scale"))  # the compiler makes such names
        name = stem
        while name in self.taken:
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem] + 1}"
        self.taken.add(name)
        return name
