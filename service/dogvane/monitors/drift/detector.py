"""Drift alarms, from the direction of the weights, the error and the margins.

Two watches run side by side (`direction`, `error`), and a third reports from outside (`margin`).
When any suspects a change, the detector follows the direction for a few more looks, so that the
alarm can say where it went, and drops a turn that does not last. After an alarm all start again:
one change, one alarm.

The detector is pure and counts rows. Its whole state is one float64 vector (`state`); nothing
depends on that vector's spare room or on how rows were split into batches. `classes` is the number
of weight vectors in use (1 for a binary model) and `features` the number of weights in use in each,
without the bias, both as of the row just learned.

    # In the fold, after each row that makes the model's count of rows a multiple of LOOK_ROWS:
    if wants_direction(state, classes, features, sensitivity):
        ...                                        # fill `weights` and `bias`; else they are unread
    if observe(state, weights, bias, classes, features, mistakes, sensitivity, ...):
        change = last_change(state)                # outside compiled code, before the next look

`mistakes` counts the wrong predictions among those LOOK_ROWS rows. The direction is the rule's
`steady_direction`, and may have any length, even 0. A wide model is asked for it less often, so
that the cost per row is bounded.

Call `restart` when the rate or the annealing is patched. A patched sensitivity and new features or
classes need no call.
"""

import math
from typing import NamedTuple

import numpy as np

from dogvane.jit.arrays import Floats, unit_rows
from dogvane.jit.compiler import kernel, part
from dogvane.monitors.drift import state as slot
from dogvane.monitors.drift.direction import LEAST_TURN, move_means, watch_direction
from dogvane.monitors.drift.error import watch_error

LOOK_ROWS = 64

# A suspected change is followed for as long as the turn grows, within these bounds.
_FEWEST_LOOKS = 6.0
_MOST_LOOKS = 10.0
_GROWING = 1.03
_LEAST_GAIN = 0.35
_LASTING_SHARE = 0.85
_FEW_MISTAKES = 20
"""Where more are expected, a model that has adapted to a change may make a few less by chance."""


class Change(NamedTuple):
    """What an alarm reports."""

    cause: str
    turn: float
    """In radians, for the class that turned most."""
    error_before: float
    error_after: float
    before: Floats
    """Unit directions, of shape (classes, features + 1), with the bias last."""
    after: Floats


def restart(state: Floats) -> None:
    """Measure everything afresh, because the learner was changed rather than the world."""
    state[slot.LOOKS_LEFT : slot.HEADER] = 0.0


def is_armed(state: Floats, sensitivity: float) -> bool:
    """Whether a band has been measured. The error is watched from long before that."""
    return bool(sensitivity > 0 and state[slot.FIRST_SCALE + slot.WIDTH] > 0)


def last_change(state: Floats) -> Change:
    """What the look that raised an alarm saw."""
    means = np.roll(slot.means_in_use(state), -1, axis=1)
    before, after = unit_rows(means[..., slot.REFERENCE]), unit_rows(means[..., 0])
    chord = math.sqrt(np.square(after - before).sum(axis=1).max(initial=0))
    cause = "error" if state[slot.CAUSE] == slot.BY_ERROR else "direction"
    if state[slot.CAUSE] == slot.BY_MARGIN and chord < LEAST_TURN:
        cause = "margin"
    return Change(
        cause=cause,
        turn=2 * math.asin(min(1.0, chord / 2)),
        error_before=float(state[slot.ERROR_BEFORE]),
        error_after=min(1.0, float(state[slot.MISTAKES_AFTER] / max(state[slot.ROWS_AFTER], 1))),
        before=before,
        after=after,
    )


@part
def feature_capacity(state: Floats) -> int:
    """For so many features."""
    return int(state[slot.FEATURE_ROOM])


@part
def is_following(state: Floats) -> bool:
    """Whether a change is suspected, and has yet to be confirmed or dropped."""
    return bool(state[slot.LOOKS_LEFT] > 0)


@part
def suspect(state: Floats) -> None:
    """The margins have fallen, which is an alarm whether or not a turn lasts."""
    if state[slot.LOOKS_LEFT] == 0:
        state[slot.LOOKS_LEFT], state[slot.CAUSE] = _FEWEST_LOOKS, slot.BY_MARGIN
        state[slot.ERROR_BEFORE] = state[slot.USUAL_RATE]
        state[slot.ROWS_AFTER] = state[slot.MISTAKES_AFTER] = 0.0
    state[slot.EDGE] = 0.0


@kernel
def wants_direction(state: Floats, classes: int, features: int, sensitivity: float) -> bool:
    """Whether the next `observe` will read the weights."""
    # Wide models turn slowly. Past a few thousand features, a row pays for 32 weights a class.
    due_rows = max(min(2 * features, 256), features // 32)
    due = state[slot.UNSEEN_ROWS] + LOOK_ROWS >= due_rows
    urgent = (state[slot.LOOKS_LEFT] > 0) | (state[slot.AGE] == 0)
    return bool((sensitivity > 0) & (due | urgent | (classes != state[slot.CLASSES])))


@part
def _is_harmless(state: Floats, slight: bool) -> bool:
    """Whether a turn has lowered the error, or is slight and has not clearly raised it.

    It is then dropped for now. If it goes on, it is suspected again.
    """
    expected = state[slot.ERROR_BEFORE] * state[slot.ROWS_AFTER]
    mistakes = state[slot.MISTAKES_AFTER]
    improved = mistakes < expected * (1.0 if expected < _FEW_MISTAKES else 0.5)
    return bool(improved or (slight and mistakes < expected + 4 * math.sqrt(expected + 1)))


@kernel
def observe(
    state: Floats,
    weights: Floats,
    bias: Floats,
    classes: int,
    features: int,
    mistakes: int,
    sensitivity: float,
    steered: bool,
    slight: bool,
) -> bool:
    """Take one look, and say whether it raises an alarm.

    Only `weights[:classes, :features]` and `bias[:classes]` are read. A model that is `steered`
    by a threshold or by weights has its boundary among ordinary rows, where the least move changes
    the error. A rise then raises nothing. `slight` says that the model has hardly turned.
    """
    if classes > state[slot.CLASS_ROOM] or features > state[slot.FEATURE_ROOM]:
        raise ValueError("the drift detector's state has no room for the model")
    if sensitivity <= 0:
        if state[slot.ROWS] > 0:
            for at in range(slot.LOOKS_LEFT, slot.HEADER):
                state[at] = 0.0
        return False

    wanted = wants_direction(state, classes, features, sensitivity)
    new_class = classes != state[slot.CLASSES]
    if wanted:
        state[slot.CLASSES], state[slot.FEATURES] = classes, features
    if new_class:
        # Its weights have yet to converge, which no band measured so far allows for.
        for at in range(slot.AGE, slot.HEADER):
            state[at] = 0.0
    risen = watch_error(state, float(LOOK_ROWS), float(mistakes), sensitivity, steered)

    if state[slot.LOOKS_LEFT] > 0:
        state[slot.LOOKS_LEFT] = max(0.0, state[slot.LOOKS_LEFT] - 1)
        state[slot.ROWS_AFTER] += LOOK_ROWS
        state[slot.MISTAKES_AFTER] += mistakes
        if risen:
            state[slot.EDGE] = 0.0
            state[slot.CAUSE] = min(state[slot.CAUSE], slot.BY_ERROR)
        # The shortest mean starts again, favouring later looks. The others keep the past.
        looks = max(1.0, _MOST_LOOKS - state[slot.LOOKS_LEFT])
        anew = 1.0 if new_class else 0.0
        earlier = state[slot.FIRST_SCALE + slot.DISTANCE]
        gain = max(2 / (1 + looks), _LEAST_GAIN, anew)
        move_means(state, weights, bias, (gain, anew, anew, anew))
        distance = state[slot.FIRST_SCALE + slot.DISTANCE]
        if looks >= _FEWEST_LOOKS and distance <= _GROWING * earlier:
            state[slot.LOOKS_LEFT] = 0.0
        if state[slot.LOOKS_LEFT] > 0 or distance < _LASTING_SHARE * state[slot.EDGE]:
            return False
        if state[slot.CAUSE] != slot.BY_ERROR and _is_harmless(state, slight):
            return False
        for at in range(slot.ROWS, slot.HEADER):
            state[at] = 0.0
        return True

    state[slot.UNSEEN_ROWS] += LOOK_ROWS
    state[slot.UNSEEN_MISTAKES] += mistakes
    edge = watch_direction(state, weights, bias, sensitivity) if wanted else 0.0
    if risen or edge > 0:
        state[slot.LOOKS_LEFT] = _MOST_LOOKS
        state[slot.CAUSE] = slot.BY_ERROR if risen else slot.BY_DIRECTION
        state[slot.EDGE] = 0.0 if risen else edge
        state[slot.ERROR_BEFORE] = state[slot.USUAL_RATE]
        state[slot.ROWS_AFTER] = state[risen + slot.RUN_ROWS] if risen else 0.0
        state[slot.MISTAKES_AFTER] = state[risen + slot.RUN_MISTAKES] if risen else 0.0
    return False
