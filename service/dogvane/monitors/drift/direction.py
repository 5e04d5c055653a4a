"""The direction watch: have the weights left their stationary band?

Three recent means of the unit direction, each three times as long as the last, are compared with a
much longer one, the reference. The band of each distance is measured, not assumed: its own mean
plus a multiple of its own standard deviation. That holds for any rule, rate and number of features.

While the watch is young, every memory is a fixed share of its age in rows. A model that is still
converging moves less and less, and so stays inside a band that was measured on its own past.
"""

import math

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import part, unsigned
from dogvane.monitors.drift import state as slot

_SPANS_ROWS = (256.0, 768.0, 2304.0)
_REFERENCE_ROWS = 24_000.0

# A band is measured over this many spans of its mean, and comes into force this many spans late.
_FEWEST_SPANS = 8.0
_MOST_SPANS = 200.0
_LAG_SPANS = 2.0

_DEVIATIONS = 6.0
_YOUTH_SPANS = 10.0
_YOUTH_MISTAKES = 150.0
_PRIOR_MISTAKES = 100.0
_LEAST_DEVIATION = 0.12
_CHANCE_WIDENING = 4.0

# A smaller turn is of no use to anyone, and one made by fewer mistakes is an outlier's doing.
LEAST_TURN = 0.2
_FEWEST_MISTAKES = 2.5


@part
def move_means(
    state: Floats, weights: Floats, bias: Floats, gains: tuple[float, float, float, float]
) -> None:
    """Move each mean towards the unit direction, and note how far it then is from the reference.

    DISTANCE is taken over all classes together; TURN is the largest for a single class.
    """
    features = int(state[slot.FEATURES])
    class_slots = (int(state[slot.FEATURE_ROOM]) + 1) * slot.MEANS
    for scale in range(slot.SCALES):
        band = slot.FIRST_SCALE + scale * slot.SCALE_SLOTS
        state[band + slot.DISTANCE] = state[band + slot.TURN] = 0.0
    for c in range(int(state[slot.CLASSES])):
        length = bias[c] * bias[c]
        for j in range(features):
            length += weights[c, j] * weights[c, j]
        # Below this the squares have lost their precision, and the direction counts as none.
        shrink = 1 / math.sqrt(length) if length > 1e-300 else 0.0
        short = middle = long = 0.0
        means = state[slot.HEADER + c * class_slots :]
        for j in range(features + 1):
            at = unsigned(j * slot.MEANS)
            value = shrink * (weights[c, unsigned(j - 1)] if j else bias[c])
            for mean in range(slot.MEANS):
                means[at + mean] += gains[mean] * (value - means[at + mean])
            reference = means[at + slot.REFERENCE]
            short += (means[at] - reference) ** 2
            middle += (means[at + 1] - reference) ** 2
            long += (means[at + 2] - reference) ** 2
        squares = (short, middle, long)
        for scale in range(slot.SCALES):
            band = slot.FIRST_SCALE + scale * slot.SCALE_SLOTS
            state[band + slot.DISTANCE] += squares[scale]
            state[band + slot.TURN] = max(state[band + slot.TURN], squares[scale])
    for scale in range(slot.SCALES):
        band = slot.FIRST_SCALE + scale * slot.SCALE_SLOTS
        state[band + slot.DISTANCE] = math.sqrt(state[band + slot.DISTANCE])
        state[band + slot.TURN] = math.sqrt(state[band + slot.TURN])


@part
def watch_direction(state: Floats, weights: Floats, bias: Floats, sensitivity: float) -> float:
    """Take in the direction. Gives the edge of a band that it has just left, or 0."""
    rows, mistakes = state[slot.UNSEEN_ROWS], state[slot.UNSEEN_MISTAKES]
    state[slot.UNSEEN_ROWS] = state[slot.UNSEEN_MISTAKES] = 0.0
    age = state[slot.AGE] = state[slot.AGE] + rows
    gains = (
        min(1.0, rows / (min(_SPANS_ROWS[0], age / _FEWEST_SPANS) + rows / 2)),
        min(1.0, rows / (min(_SPANS_ROWS[1], age / _FEWEST_SPANS) + rows / 2)),
        min(1.0, rows / (min(_SPANS_ROWS[2], age / _FEWEST_SPANS) + rows / 2)),
        min(1.0, rows / (min(_REFERENCE_ROWS, age / 2) + rows / 2)),
    )
    move_means(state, weights, bias, gains)

    root = math.sqrt(sensitivity)
    crossed = 0.0
    for scale in range(slot.SCALES):
        band = slot.FIRST_SCALE + scale * slot.SCALE_SLOTS
        distance = state[band + slot.DISTANCE]
        state[band + slot.MISTAKES] = (1 - gains[scale]) * state[band + slot.MISTAKES] + mistakes
        if crossed == 0 and state[band + slot.WIDTH] > 0:
            edge = state[band + slot.CENTRE] + state[band + slot.WIDTH] / math.sqrt(root)
            if (
                distance > edge
                and state[band + slot.TURN] * root > LEAST_TURN
                and state[band + slot.MISTAKES] >= _FEWEST_MISTAKES
            ):
                crossed = edge

        span = max(_SPANS_ROWS[scale], rows)
        gain = min(1.0, rows / min(_MOST_SPANS * span, age / 2))
        step = distance - state[band + slot.MEAN]
        mean = state[band + slot.MEAN] = state[band + slot.MEAN] + gain * step
        variance = (1 - gain) * (state[band + slot.VARIANCE] + gain * step * step)
        state[band + slot.VARIANCE] = variance

        # A band comes into force one period late, so that a turn cannot widen its own band.
        if age >= max(state[band + slot.DUE_AGE], _FEWEST_SPANS * span):
            state[band + slot.DUE_AGE] = age + min(_LAG_SPANS * span, age / 6)
            state[band + slot.CENTRE] = state[band + slot.NEXT_CENTRE]
            state[band + slot.WIDTH] = state[band + slot.NEXT_WIDTH]
            # A deviation measured over few spans may be far too small, as may one measured over few
            # mistakes, for those are what move the weights. And a model that is hardly better than
            # chance has little to hold its direction, which then jumps about.
            youth = _YOUTH_SPANS / min(age / span, _MOST_SPANS)
            youth += _YOUTH_MISTAKES / (state[slot.RATE] * age + _PRIOR_MISTAKES)
            chance = 1 - 1 / max(state[slot.CLASSES], 2.0)
            doubt = (1 + youth) * (1 + _CHANCE_WIDENING * (state[slot.RATE] / chance) ** 6)
            deviation = math.sqrt(variance + (_LEAST_DEVIATION * mean) ** 2 + 1e-12)
            state[band + slot.NEXT_CENTRE] = mean
            state[band + slot.NEXT_WIDTH] = _DEVIATIONS * doubt * deviation
    return crossed


@part
def band_position(state: Floats) -> float:
    """How far the longest mean has gone from the centre of its band: 1 at the edge."""
    band = slot.FIRST_SCALE + (slot.SCALES - 1) * slot.SCALE_SLOTS
    width, off = state[band + slot.WIDTH], state[band + slot.DISTANCE] - state[band + slot.CENTRE]
    return off / width if width > 0 else 0.0
