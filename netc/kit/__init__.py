"""What train.py uses. netc copies this package into each build folder."""

from .command import main
from .project import (
    Batch,
    Best,
    Measures,
    Project,
    Samples,
    Stage,
    Step,
    Tower,
    Vectors,
    full_precision,
)
from .training import train

__all__ = [
    "Batch",
    "Best",
    "Measures",
    "Project",
    "Samples",
    "Stage",
    "Step",
    "Tower",
    "Vectors",
    "full_precision",
    "main",
    "train",
]
