"""Reading a user's data, for training and for inference alike.

This package is copied into every build folder. It needs only NumPy, Pillow and safetensors, and
SentencePiece for subwords.
"""

from .dates import Date
from .errors import Error, listing
from .examples import Arrays, Examples, unreadable_report
from .fields import Class, Field, Noise, Tensor
from .files import cache_folder, file_of, flush, replacing, write_text
from .grids import grid, write_png
from .history import score, stage_is_over, watched
from .holdouts import Holdout
from .labels import Labels
from .pictures import Image, Mask, Picture
from .provenance import Provenance, code_hash, field_from_json, read_provenance
from .run_folders import (
    BEST,
    INITIAL,
    LAST,
    LOCK,
    MANIFEST,
    PARTIAL,
    PENDING,
    REQUEST,
    SPEC,
    WEIGHTS,
    begin_run,
    discard_run,
    is_waiting,
    locked,
    read_manifest,
    read_request,
    read_run_state,
    run_folders,
    run_state_metadata,
    run_to_resume,
    write_manifest,
)
from .sequences import Frames, Sequential, Text
from .sources import Source
from .splits import find_splits, read_splits
from .table import Table
from .threads import DECODERS, ahead
from .vectors import read_vectors

__all__ = [
    "BEST",
    "DECODERS",
    "INITIAL",
    "LAST",
    "LOCK",
    "MANIFEST",
    "PARTIAL",
    "PENDING",
    "REQUEST",
    "SPEC",
    "WEIGHTS",
    "Arrays",
    "Class",
    "Date",
    "Error",
    "Examples",
    "Field",
    "Frames",
    "Holdout",
    "Image",
    "Labels",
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
    "begin_run",
    "cache_folder",
    "code_hash",
    "discard_run",
    "field_from_json",
    "file_of",
    "find_splits",
    "flush",
    "grid",
    "is_waiting",
    "listing",
    "locked",
    "read_manifest",
    "read_provenance",
    "read_request",
    "read_run_state",
    "read_splits",
    "read_vectors",
    "replacing",
    "run_folders",
    "run_state_metadata",
    "run_to_resume",
    "score",
    "stage_is_over",
    "unreadable_report",
    "watched",
    "write_manifest",
    "write_png",
    "write_text",
]
