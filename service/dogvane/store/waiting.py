"""Predictions that wait for their labels."""

from typing import NamedTuple


class Summary(NamedTuple):
    pending: int = 0
    """Predictions that have no label yet."""
    held: int = 0
    """Labels that wait for earlier predictions."""
    unstored: int = 0
    oldest_us: int | None = None
    """How long the oldest prediction has waited."""
    ready: bool = False
    """Whether the oldest has its label."""
