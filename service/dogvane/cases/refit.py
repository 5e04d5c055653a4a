"""How a model is made anew from its base and its kept cases, and when."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.block import SERVED_NUMBERS
from dogvane.cases.evidence import Evidence
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.model.model import Model

_REFITS_PER_DEADLINE = 30
_CHANGED_SHARE = 0.25
_FEWEST_CHANGES = 256
_CORRECTION_WEIGHT = 25


def is_due(*, kept: int, changes: int, corrections: int, waited_deadlines: float) -> bool:
    """`changes` and `corrections` count from the last refit, and `waited_deadlines` too."""
    weighed = changes + _CORRECTION_WEIGHT * corrections
    overdue = waited_deadlines * _REFITS_PER_DEADLINE >= 1
    return overdue or weighed >= max(_FEWEST_CHANGES, _CHANGED_SHARE * kept)


def summary_of(tokens: Sequence[bytes]) -> NDArray[np.float32]:
    """[rows, SERVED_NUMBERS]: what a refit needs of the served predictions."""
    return np.full((len(tokens), SERVED_NUMBERS), np.nan, np.float32)


def refit(base: Model, evidence: Evidence) -> Model:
    model = unpack_model(pack_model(base))
    absorb(model, evidence)
    return model


def absorb(base: Model, evidence: Evidence) -> None:
    """Teach the base cases that are no longer kept."""
    base.learn(evidence.batch, lenient=True)


def adopt(served: Model, refitted: Model) -> None:
    """Give the served model a refit's weights."""
    served.rollback(refitted)
