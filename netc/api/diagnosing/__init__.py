"""`netc doctor`."""

from .findings import Finding, doctor

__all__ = ["Finding", "doctor"]
