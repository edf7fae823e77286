"""Reading a user's data, for training and for inference alike.

This package is copied into every build folder. It needs only NumPy, Pillow and safetensors, and
SentencePiece for subwords.
"""

from .errors import Error, listing
from .examples import Arrays, Examples, unreadable_report
from .fields import Class, Field, Noise, Tensor
from .files import cache_folder, replacing, write_text
from .grids import grid, write_png
from .pictures import Image, Mask, Picture
from .provenance import Provenance, code_hash, field_from_json, read_metadata, read_provenance
from .run_folders import (
    BEST,
    LAST,
    REQUEST,
    RUN_STATE,
    locked,
    read_request,
    run_folders,
    run_to_resume,
)
from .sequences import Frames, Sequential, Text
from .sources import Source
from .splits import Holdout, find_splits, read_splits
from .table import Table
from .threads import DECODERS, ahead
from .vectors import read_vectors

__all__ = [
    "BEST",
    "DECODERS",
    "LAST",
    "REQUEST",
    "RUN_STATE",
    "Arrays",
    "Class",
    "Error",
    "Examples",
    "Field",
    "Frames",
    "Holdout",
    "Image",
    "Mask",
    "Noise",
    "Picture",
    "Provenance",
    "Sequential",
    "Source",
    "Table",
    "Tensor",
    "Text",
    "ahead",
    "cache_folder",
    "code_hash",
    "field_from_json",
    "find_splits",
    "grid",
    "listing",
    "locked",
    "read_metadata",
    "read_provenance",
    "read_request",
    "read_splits",
    "read_vectors",
    "replacing",
    "run_folders",
    "run_to_resume",
    "unreadable_report",
    "write_png",
    "write_text",
]
