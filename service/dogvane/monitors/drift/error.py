"""The error watch: has the rate of mistakes risen?

Page's CUSUM test, for three sizes of rise at once. Each sum gathers the log-likelihood ratio of
"the odds of a mistake are this many times the usual" and never falls below 0. On independent rows
at a known rate, a sum reaches h less than once in e^h looks. The usual rate is only estimated, so
the test takes a ceiling on it; and where mistakes come in bursts, h grows with their dispersion.
"""

import math

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import part
from dogvane.monitors.drift import state as slot

_ODDS = (1.5, 4.0, 32.0)
_LOG_ODDS = (math.log(_ODDS[0]), math.log(_ODDS[1]), math.log(_ODDS[2]))
_ENOUGH_EVIDENCE = 16.0
_CEILING_ERRORS = 1.5

_FIRST_ROWS = 256.0
_YOUTH_ROWS = 1000.0
_MEMORY_ROWS = 20_000.0
_RECENT_GAIN = 0.25
_PRIOR_ROWS = 128.0
_LONGEST_LAG_ROWS = 4096.0


@part
def watch_error(
    state: Floats, rows: float, mistakes: float, sensitivity: float, muted: bool
) -> int:
    """Count these rows. Gives the first slot of a level whose evidence is enough, or 0."""
    found = 0
    if state[slot.USUAL_DISPERSION] > 0:
        # At first there has been no time to see how large the usual bursts are.
        doubt = state[slot.USUAL_DISPERSION] * (1 + _YOUTH_ROWS / (state[slot.ROWS] + rows))
        enough = _ENOUGH_EVIDENCE * doubt / math.sqrt(sensitivity)
        for level in range(slot.LEVELS):
            at = slot.FIRST_LEVEL + level * slot.LEVEL_SLOTS
            gain = mistakes * _LOG_ODDS[level] - rows * state[at + slot.DRAG]
            evidence = 0.0 if muted else max(0.0, state[at + slot.EVIDENCE] + gain)
            running = 1.0 if evidence > 0 else 0.0
            state[at + slot.EVIDENCE] = evidence
            state[at + slot.RUN_ROWS] = running * (state[at + slot.RUN_ROWS] + rows)
            state[at + slot.RUN_MISTAKES] = running * (state[at + slot.RUN_MISTAKES] + mistakes)
            if evidence > enough:
                found = at

    # A memory of half the rows so far forgets the mistakes of a model that was still learning.
    seen = state[slot.ROWS] = state[slot.ROWS] + rows
    memory = min(seen / 2, _MEMORY_ROWS)
    state[slot.RATE] += (mistakes / rows - state[slot.RATE]) * min(1.0, rows / memory)
    state[slot.RECENT_RATE] += (mistakes / rows - state[slot.RECENT_RATE]) * max(
        _RECENT_GAIN, rows / seen
    )
    rate = (state[slot.RATE] * seen + 1) / (seen + 2)
    variance = max(rate * (1 - rate), 1e-30)
    expected = variance / rows * _RECENT_GAIN / (2 - _RECENT_GAIN)
    dispersion = (state[slot.RECENT_RATE] - state[slot.RATE]) ** 2 / expected
    state[slot.DISPERSION] += (dispersion - state[slot.DISPERSION]) * rows / (memory + _PRIOR_ROWS)

    # Estimates come into force one period late, so that a rise cannot become its own yardstick.
    if seen >= max(state[slot.DUE_ROWS], _FIRST_ROWS):
        state[slot.DUE_ROWS] = seen + min(seen / 4, _LONGEST_LAG_ROWS)
        state[slot.USUAL_RATE] = state[slot.NEXT_RATE]
        state[slot.USUAL_DISPERSION] = state[slot.NEXT_DISPERSION]
        for level in range(slot.LEVELS):
            at = slot.FIRST_LEVEL + level * slot.LEVEL_SLOTS
            state[at + slot.DRAG] = math.log1p(state[slot.NEXT_CEILING] * (_ODDS[level] - 1))
        dispersion = max(1.0, state[slot.DISPERSION])
        standard_error = math.sqrt(dispersion * variance / (1.5 * memory))
        state[slot.NEXT_RATE] = state[slot.RATE]
        state[slot.NEXT_CEILING] = min(1.0, rate + _CEILING_ERRORS * standard_error)
        state[slot.NEXT_DISPERSION] = dispersion
    return found
