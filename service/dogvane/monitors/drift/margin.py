"""The margin watch: does a frozen copy of the weights tell a class apart less well than it did?

A frozen copy neither learns nor wanders, so on steady data its mean score for a class is constant,
however many weights there are and however rare the class. Each copy's rows are split in two at a
point that moves up for as long as no fall shows, as in Page's CUSUM, and the parts are compared.
"""

import math

from dogvane.jit.arrays import Floats
from dogvane.jit.compiling import inline, part
from dogvane.monitors.state import FIRST_PAST

TOTAL, TESTED, FIRST_SPLIT = range(3)
"""The stages: all rows, those as of the last test, and those before each split."""
COUNT, SUM, SQUARES, TESTS, SCATTER, SUMS = range(6)
"""SCATTER sums how far the rows of each test lay from the mean before them."""

_SMALLEST_FALLS = (0.08, 0.3)
"""In standard deviations, for a split each: one follows slow changes, and one sudden ones."""
STAGES = FIRST_SPLIT + len(_SMALLEST_FALLS)

_FEWEST_NEW, _FEWEST_AFTER, _FEWEST_TESTS = 6, 12, 4
_SUDDEN_FALL, _SUDDEN_COUNT = 0.2, 1000
_SCALING_ERROR = 0.03
"""A rule that scales its numbers goes on measuring them, which moves every score a little."""
_TOGETHER = 0.9
"""The evidence of two classes counts for less than its sum, as each chose its own split."""


@inline
def _fall(sums: Floats, split: int, lane: int, scaled: bool) -> tuple[float, float]:
    """From before the split to after it, in standard deviations and in standard errors."""
    earlier, tests = sums[split, COUNT, lane], sums[split, TESTS, lane]
    later = sums[TOTAL, COUNT, lane] - earlier
    before = sums[split, SUM, lane] / earlier
    after = (sums[TOTAL, SUM, lane] - sums[split, SUM, lane]) / later
    usual = sums[split, SQUARES, lane] / earlier - before**2
    now = (sums[TOTAL, SQUARES, lane] - sums[split, SQUARES, lane]) / later - after**2
    if not (tests >= _FEWEST_TESTS and usual > 1e-12 * before**2):
        return 0.0, 0.0
    pooled = (earlier * usual + later * now) / (earlier + later)
    # Where rows come in runs that resemble each other, more of them do not make a mean surer.
    surplus = sums[split, SCATTER, lane] / tests - usual * (1 + 2 * math.sqrt(2 / tests))
    wander = max(surplus, 0.0) * tests / earlier
    wander += scaled * _SCALING_ERROR**2 * (usual + before**2)
    error = math.sqrt(usual / earlier + max(now, pooled) / later + wander) * (1 + 4 / earlier)
    return (before - after) / math.sqrt(usual), (before - after) / error * (later >= _FEWEST_AFTER)


@part
def test(margins: Floats, classes: int, copies: int, scaled: bool) -> tuple[float, int, int, bool]:
    """The best evidence of a fall, in standard errors; its class and lane; and if it was sudden."""
    best, best_class, best_lane, sudden = 0.0, 0, 0, False
    for lane in range(FIRST_PAST, FIRST_PAST + copies):
        both = 0.0
        for code in range(classes):
            sums, own = margins[code], 0.0
            tested = sums[TESTED, COUNT, lane]
            new = sums[TOTAL, COUNT, lane] - tested
            if new >= _FEWEST_NEW and tested > 0:
                off = (sums[TOTAL, SUM, lane] - sums[TESTED, SUM, lane]) / new
                off -= sums[TESTED, SUM, lane] / tested
                sums[TOTAL, SCATTER, lane] += off * off / (1 / new + 1 / tested)
                sums[TOTAL, TESTS, lane] += 1
            for stage in range(TESTED, STAGES):
                fall, evidence = _fall(sums, stage, lane, scaled) if stage != TESTED else (0.0, 0.0)
                if fall > _SMALLEST_FALLS[max(stage - FIRST_SPLIT, 0)]:
                    own = max(own, evidence)
                    if classes == 2 and both > 0:
                        evidence = max(evidence, _TOGETHER * (both + evidence) / math.sqrt(2))
                    if evidence > best:
                        count = sums[TOTAL, COUNT, lane] - sums[stage, COUNT, lane]
                        best, best_class, best_lane = evidence, code, lane
                        sudden = fall > _SUDDEN_FALL and count < _SUDDEN_COUNT
                elif new >= _FEWEST_NEW:
                    for at in range(SUMS):
                        sums[stage, at, lane] = sums[TOTAL, at, lane]
            both = own
    return best, best_class, best_lane, sudden
