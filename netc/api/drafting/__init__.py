"""`netc new --from-data`: what the data's columns hold, and a spec that learns from them."""

from .writing import Draft, draft

__all__ = ["Draft", "draft"]
