"""HTML pages about one run or several. They hold their own pictures, and load nothing."""

from .comparison import comparison_page
from .markup import GENERATOR
from .run_page import run_page
from .runs import Outcome, Run, Status
from .subject import FEATURES, Subject, feature_vector

__all__ = [
    "FEATURES",
    "GENERATOR",
    "Outcome",
    "Run",
    "Status",
    "Subject",
    "comparison_page",
    "feature_vector",
    "run_page",
]
