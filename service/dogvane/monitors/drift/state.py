"""The layout of the drift detector's state: a header of named slots, then the mean directions.

Every slot of the header is finite and not negative, and all zeros is a detector that has seen
nothing. For each class, and in it for the bias and then each feature, there follow MEANS numbers:
that weight's recent means, shortest first, and its reference.
"""

import numpy as np

from dogvane.jit.arrays import Floats

# Raise this when the meaning of a slot changes. A state of another layout is not an error: the
# detector measures its band again.
LAYOUT = 1.0

SCALES = 3
REFERENCE = SCALES
MEANS = SCALES + 1
LEVELS = 3

VERSION, CLASS_ROOM, FEATURE_ROOM, CLASSES, FEATURES = range(5)

# A suspected change, and what its alarm will say.
LOOKS_LEFT, CAUSE, EDGE, ERROR_BEFORE, ROWS_AFTER, MISTAKES_AFTER = range(5, 11)
BY_DIRECTION, BY_ERROR, BY_MARGIN = range(3)

# The error watch: its running estimates, the copy that waits, and the copy in force.
ROWS, RATE, RECENT_RATE, DISPERSION, DUE_ROWS = range(11, 16)
NEXT_RATE, NEXT_CEILING, NEXT_DISPERSION, USUAL_RATE, USUAL_DISPERSION = range(16, 21)
# One group of these for each level of rise, from FIRST_LEVEL.
DRAG, EVIDENCE, RUN_ROWS, RUN_MISTAKES, LEVEL_SLOTS = range(5)
FIRST_LEVEL = 21

# The direction watch.
AGE, UNSEEN_ROWS, UNSEEN_MISTAKES = range(33, 36)
# One group of these for each scale, from FIRST_SCALE.
DISTANCE, TURN, MISTAKES, MEAN, VARIANCE, DUE_AGE = range(6)
NEXT_CENTRE, NEXT_WIDTH, CENTRE, WIDTH, SCALE_SLOTS = range(6, 11)
FIRST_SCALE = 36

HEADER = FIRST_SCALE + SCALES * SCALE_SLOTS

_RATES = [ERROR_BEFORE, RATE, RECENT_RATE, NEXT_RATE, NEXT_CEILING, USUAL_RATE]
_LARGEST_SLOT = 1e30
_ROUNDING = 1e-6


def new_state(classes: int = 1, features: int = 0) -> Floats:
    state = np.zeros(HEADER + classes * (features + 1) * MEANS)
    state[VERSION], state[CLASS_ROOM], state[FEATURE_ROOM] = LAYOUT, classes, features
    return state


def compact(state: Floats) -> Floats:
    """A copy without spare room: finite numbers, equal for equal histories."""
    result = _resized(state, int(state[CLASSES]), int(state[FEATURES]))
    # An imported state may start at the bound and grow past it, and must still load again.
    return np.minimum(result, _LARGEST_SLOT)


def restored(saved: Floats, classes: int, features: int) -> Floats:
    """A state with this much room, from an untrusted `compact` one. Raises ValueError.

    Features for which there is no room are left out.
    """
    if saved.ndim != 1 or saved.size == 0 or not np.isfinite(saved).all():
        raise ValueError("the drift detector's state is not a list of finite numbers")
    if saved[VERSION] != LAYOUT:
        return new_state(classes, features)
    header, means = saved[:HEADER], saved[HEADER:]
    if header.size < HEADER:
        raise ValueError("the drift detector's state is cut short")
    if (
        header.min() < 0
        or header.max() > _LARGEST_SLOT
        or header[_RATES].max() > 1
        or np.abs(means).max(initial=0) > 1 + _ROUNDING
    ):
        raise ValueError("the drift detector's state holds a value out of range")
    used = int(header[CLASSES]), int(header[FEATURES])
    if (
        header[CLASS_ROOM : FEATURES + 1].tolist() != [*used, *used]
        or used[0] > classes
        or means.size != used[0] * (used[1] + 1) * MEANS
    ):
        raise ValueError("the drift detector's state does not fit the model")
    return _resized(saved, classes, features)


def means_in_use(state: Floats) -> Floats:
    """A view of shape (classes, 1 + features, MEANS)."""
    means = state[HEADER:].reshape(int(state[CLASS_ROOM]), int(state[FEATURE_ROOM]) + 1, MEANS)
    return means[: int(state[CLASSES]), : int(state[FEATURES]) + 1]


def _resized(state: Floats, classes: int, features: int) -> Floats:
    result = new_state(classes, features)
    result[CLASSES:HEADER] = state[CLASSES:HEADER]
    result[FEATURES] = kept = min(int(state[FEATURES]), features)
    means_in_use(result)[...] = means_in_use(state)[:, : kept + 1]
    return result
