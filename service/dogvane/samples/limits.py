"""The bounds on one model and on its values."""

import msgspec
from msgspec.structs import fields

LARGEST_VALUE = 1e30
MOST_CLASSES = 255
"""A class is one byte in a batch and in the window, whatever `Limits` allow."""
EDITION = 3
"""The rules by which a new model reads its features."""
SHARE = 8
"""No feature's terms, and no group of similar names, may outgrow this many times the free room."""


class Limits(msgspec.Struct, frozen=True):
    """Fixed when a model is created and saved with it, so that every replay learns alike."""

    max_features: int = 65_536
    max_classes: int = 64
    max_bytes: int = 512 << 20
    """The most memory for the weights and all that is kept beside them."""
    edition: int = EDITION
    """A model keeps the rules with which it began. Those stored before 0.3 have edition 2."""


def stored_limits(saved: dict[str, int]) -> Limits:
    """Read the limits in a model's record. Earlier releases wrote no edition there."""
    return Limits(*(({"edition": 2} | saved).get(f.name, f.default) for f in fields(Limits)))
