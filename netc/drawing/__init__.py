"""Diagrams of a compiled network, as SVG or Mermaid text."""

from .mermaid import draw_mermaid
from .svg import draw_svg

__all__ = ["draw_mermaid", "draw_svg"]
