"""A streaming online-learning service, and its engine as `dogvane.Classifier`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dogvane.classifier import Classifier

__all__ = ["Classifier"]


def __getattr__(name: str) -> "type[Classifier]":
    # Importing the engine takes most of a second, which most commands need not wait for.
    if name == "Classifier":
        from dogvane.classifier import Classifier

        return Classifier
    raise AttributeError(f"module 'dogvane' has no attribute {name!r}")
