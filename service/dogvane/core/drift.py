"""Drift alarms, from the direction of the weights and from the error.

The detector is pure and counts rows. Its whole state is one opaque float64 vector, made by the
functions here; nothing depends on that vector's spare room or on how rows were split into batches.
`classes` is the number of weight vectors in use (1 for a binary model) and `features` the number of
weights in use in each, without the bias, both as of the row just learned.

    state = new_state()
    state = grown(state, classes, features)        # before a fold: room for all that it may add

    # In the fold, after each row that makes the model's count of rows a multiple of LOOK_ROWS:
    if wants_direction(state, classes, features, sensitivity):
        ...                                        # fill `weights` and `bias`; else they are unread
    if observe(state, weights, bias, classes, features, mistakes, sensitivity):
        change = last_change(state)                # outside compiled code, before the next look

`mistakes` counts the wrong predictions among those LOOK_ROWS rows. The direction may have any
length, even 0. For `normalized` and `standard` it is the weights. For `auto` it is not the blend,
which jumps as the shares move, but one member: the running mean of the chain with the largest rate
and the largest margin, in scaled units. A wide model is asked for it less often, so that the cost
per row is bounded.

Call `restart` when the rate or the annealing is patched. A patched sensitivity and new features or
classes need no call. Save `compact(state)`, and load it through `restored`.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LOOK_ROWS = 32

_LAYOUT = 0.0
(_VERSION, _CLASS_ROOM, _FEATURE_ROOM, _CLASSES, _FEATURES, _AGE, _WAITED, _SPREAD) = range(8)
(_FAST_ERROR, _SLOW_ERROR, _CAUSE) = range(8, 11)
_HEADER = 11


class Change(NamedTuple):
    """What an alarm reports."""

    cause: str
    turn: float
    error_before: float
    error_after: float
    before: Floats
    """Unit directions, of shape (classes, features + 1), with the bias last."""
    after: Floats


def new_state(classes: int = 1, features: int = 0) -> Floats:
    state = np.zeros(_HEADER + classes * (features + 1) * 2)
    state[_VERSION], state[_CLASS_ROOM], state[_FEATURE_ROOM] = _LAYOUT, classes, features
    return state


def grown(state: Floats, classes: int, features: int) -> Floats:
    """The same state if it has this much room, else a larger copy."""
    class_room, feature_room = int(state[_CLASS_ROOM]), int(state[_FEATURE_ROOM])
    if classes <= class_room and features <= feature_room:
        return state
    return _resized(state, max(classes, class_room), max(features, feature_room))


def compact(state: Floats) -> Floats:
    """A copy without spare room: finite numbers, equal for equal histories."""
    return _resized(state, int(state[_CLASSES]), int(state[_FEATURES]))


def restored(saved: Floats, classes: int, features: int) -> Floats:
    """A state with this much room, from an untrusted `compact` one. Raises ValueError."""
    if saved.ndim != 1 or saved.size < _HEADER or not np.isfinite(saved).all():
        raise ValueError("the drift detector's state is malformed")
    if saved[_VERSION] != _LAYOUT:
        return new_state(classes, features)
    rows, width = saved[_CLASSES], saved[_FEATURES]
    if (
        (rows, width) != (saved[_CLASS_ROOM], saved[_FEATURE_ROOM])
        or not (0 <= rows <= classes and 0 <= width <= features)
        or saved.size != _HEADER + int(rows) * (int(width) + 1) * 2
    ):
        raise ValueError("the drift detector's state does not fit the model")
    return _resized(saved, classes, features)


def restart(state: Floats) -> None:
    """Measure the band afresh, because the learner was changed rather than the world."""
    state[_AGE] = 0.0


def is_armed(state: Floats, sensitivity: float) -> bool:
    return bool(sensitivity > 0 and state[_AGE] >= 6000)


def last_change(state: Floats) -> Change:
    tracks = np.roll(_tracks(compact(state)), -1, axis=1)
    after, before = (
        tracks[..., k] / np.maximum(np.linalg.norm(tracks[..., k], axis=1, keepdims=True), 1e-300)
        for k in range(2)
    )
    turn = 2 * math.asin(min(1.0, float(np.linalg.norm(after - before, axis=1).max()) / 2))
    cause = "error" if state[_CAUSE] else "direction"
    return Change(cause, turn, float(state[_SLOW_ERROR]), float(state[_FAST_ERROR]), before, after)


@njit(cache=True, nogil=True)
def wants_direction(state: Floats, classes: int, features: int, sensitivity: float) -> bool:
    """Whether the next `observe` will read the weights."""
    return bool(sensitivity > 0 and (state[_WAITED] + LOOK_ROWS) * 8 >= classes * features)


@njit(cache=True, nogil=True)
def observe(
    state: Floats,
    weights: Floats,
    bias: Floats,
    classes: int,
    features: int,
    mistakes: int,
    sensitivity: float,
) -> bool:
    """Take one look, and say whether it raises an alarm.

    Only `weights[:classes, :features]` and `bias[:classes]` are read.
    """
    if sensitivity <= 0:
        state[_AGE] = 0.0
        return False
    if not wants_direction(state, classes, features, sensitivity):
        state[_WAITED] += LOOK_ROWS
        return False
    rows = state[_WAITED] + LOOK_ROWS
    state[_WAITED], state[_CLASSES], state[_FEATURES] = 0.0, classes, features
    state[_AGE] += rows
    fast, slow = min(1.0, rows / 300), min(1.0, rows / min(12000, state[_AGE] / 3))
    state[_FAST_ERROR] += 0.1 * (mistakes / LOOK_ROWS - state[_FAST_ERROR])
    state[_SLOW_ERROR] += slow * (mistakes / LOOK_ROWS - state[_SLOW_ERROR])
    distance = 0.0
    for c in range(classes):
        length = bias[c] * bias[c]
        for j in range(features):
            length += weights[c, j] * weights[c, j]
        scale = 1.0 / math.sqrt(length) if length > 0 else 0.0
        for j in range(features + 1):
            at = _HEADER + (c * (int(state[_FEATURE_ROOM]) + 1) + j) * 2
            value = scale * (weights[c, j - 1] if j else bias[c])
            state[at] += fast * (value - state[at])
            state[at + 1] += slow * (value - state[at + 1])
            distance += (state[at] - state[at + 1]) ** 2
    if state[_AGE] >= 6000 and distance * sensitivity > 25 * state[_SPREAD] + 1e-3:
        state[_AGE] = 0.0
        return True
    state[_SPREAD] += slow * (distance - state[_SPREAD])
    return False


def _tracks(state: Floats) -> Floats:
    return state[_HEADER:].reshape(int(state[_CLASS_ROOM]), int(state[_FEATURE_ROOM]) + 1, 2)


def _resized(state: Floats, classes: int, features: int) -> Floats:
    result = new_state(classes, features)
    result[_CLASSES:_HEADER] = state[_CLASSES:_HEADER]
    used = np.s_[: int(state[_CLASSES]), : int(state[_FEATURES]) + 1]
    _tracks(result)[used] = _tracks(state)[used]
    return result
