"""Reading a user's data, for training and for inference alike.

This package needs only NumPy, Pillow and safetensors, and is copied into every build folder.
"""

from .errors import Error, listing
from .examples import Arrays, Examples, unreadable_report
from .fields import Class, Field, Tensor, Text
from .files import replacing, write_text
from .pictures import Image, Mask, Picture
from .provenance import Provenance, code_hash, field_from_json, read_metadata, read_provenance
from .sources import Source
from .splits import Holdout, read_splits
from .table import Table

__all__ = [
    "Arrays",
    "Class",
    "Error",
    "Examples",
    "Field",
    "Holdout",
    "Image",
    "Mask",
    "Picture",
    "Provenance",
    "Source",
    "Table",
    "Tensor",
    "Text",
    "code_hash",
    "field_from_json",
    "listing",
    "read_metadata",
    "read_provenance",
    "read_splits",
    "replacing",
    "unreadable_report",
    "write_text",
]
