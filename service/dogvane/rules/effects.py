"""What a rule adds to a score beyond the shares that its step `explain` gives."""

from collections.abc import Callable
from typing import Any, NamedTuple

from dogvane.jit.compiler import inline

OF_VALUE, OF_MISSING, OF_NEW = range(3)
"""What an effect is of. That of a value is shown as part of its feature's own share."""
SUFFIXES = ("", " (missing)", " (new)")
NO_SLOT = -1


@inline
def _no_effect(_: Any, heads: int, head: int, k: int) -> tuple[int, int, float]:
    return NO_SLOT, OF_VALUE, 0.0


class EffectReader(NamedTuple):
    """How a kernel reads the effects of the row that was last explained."""

    step: Callable[[Any, int, int, int], tuple[int, int, float]] = _no_effect
    """Given `arrays`, the number of heads, a head and k, it gives the kth effect: its feature's
    slot, what it is of, and its share. After the last one, the slot is NO_SLOT."""
    arrays: Any = 0
    factor: float = 1.0
    """Every share is multiplied by this."""
