"""The bounds on one model and on its values."""

import msgspec

LARGEST_VALUE = 1e30
MOST_CLASSES = 255
"""A class is one byte in a batch and in the window, whatever `Limits` allow."""


class Limits(msgspec.Struct, frozen=True):
    """Fixed when a model is created and saved with it, so that every replay learns alike."""

    max_features: int = 65_536
    max_classes: int = 64
    max_bytes: int = 512 << 20
    """The most memory for the weights and all that is kept beside them."""
