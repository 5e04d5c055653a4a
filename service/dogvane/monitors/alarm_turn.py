"""How far the published weights have turned across an alarm."""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats
from dogvane.monitors import copies
from dogvane.monitors.state import FIRST_PAST, Watch, measured

_USUAL_DELAY_ROWS = 1536
"""From a change to its alarm."""


class Turn(NamedTuple):
    head: int
    """The one whose margin fell, or else the one that turned most."""
    since: int
    angle: float
    score_angle: float | None
    before: Floats
    after: Floats
    """That head's weights, at length 1."""


def last_turn(watch: Watch, heads: int, slots: int) -> Turn | None:
    """From a copy that is older than the change to `watch.direction`. None if there is no copy."""
    notes, now = watch.copies.notes, int(watch.life[0]["samples"])
    frozen_at = notes[copies.FIRST_FROZEN_AT :][: min(int(notes[copies.FROZEN]), copies.PAST)]
    if not (len(frozen_at) and heads):
        return None
    older = np.flatnonzero(frozen_at <= now - _USUAL_DELAY_ROWS)
    place = int(older[frozen_at[older].argmax()] if len(older) else frozen_at.argmin())
    after = copies.unit_direction(watch, heads, slots)
    before = watch.copies.weights[:heads, : after.shape[1], FIRST_PAST + place]
    apart, together = (np.sqrt(np.square(after + sign * before).sum(axis=1)) for sign in (-1, 1))
    head = int(apart.argmax())
    if heads > 1 and notes[copies.EVIDENCE] > copies.ALARMING:
        head = min(int(notes[copies.FALLEN_CLASS]), heads - 1)
    by_scores = measured(copies.score_angle(notes, watch.copies.moments, FIRST_PAST + place))
    angle = 2 * math.atan2(apart[head], together[head])
    return Turn(head, int(frozen_at[place]), angle, by_scores, before[head].copy(), after[head])
