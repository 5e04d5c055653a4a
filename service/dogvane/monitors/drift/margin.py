"""The margin watch: does a frozen copy of the weights tell a class apart less well than it did?

A frozen copy neither learns nor wanders, so on steady data its mean score for a class is constant,
however many weights there are and however rare the class. Each copy's rows are split in two at a
point that moves up for as long as no fall shows, as in Page's CUSUM, and the parts are compared.
"""

import math

from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part
from dogvane.monitors.state import FIRST_PAST, Copies

TOTAL, TESTED, FIRST_SPLIT = range(3)
"""The stages: all rows, those as of the last test, and those before each split."""
COUNT, SUM, SQUARES, TESTS, SCATTER, SUMS = range(6)
"""SCATTER sums how far the rows of each test lay from the mean before them."""

_SMALLEST_FALLS = (0.08, 0.3)
"""In standard deviations, for a split each: one follows slow changes, and one sudden ones."""
STAGES = FIRST_SPLIT + len(_SMALLEST_FALLS)

_FEWEST_NEW, _FEWEST_AFTER, _FEWEST_TESTS = 6, 12, 4
_TESTS_ALONE = 32
"""A cycle in the inputs moves all classes one way, so one common class must have seen some."""
_SUDDEN_FALL, _SUDDEN_EVIDENCE, _SUDDEN_COUNT, _SUDDEN_RARE_COUNT = 0.2, 3.0, 700, 150
_CLEAR, _CLEAR_GAIN = 2.5, 0.75
"""A common class that still lies so many deviations clear moves most with the scaler."""
_MIXTURE, _PURE_SPREAD = 0.05, 1.2
"""A class whose scores vary more than those of all rows do is taken for a mixture of kinds."""
_RARE_GAIN = 1.1
"""A rare class has far fewer chances to fall by luck, so its evidence counts for more."""
_TOGETHER = 0.9 / math.sqrt(2)
"""The evidence of two classes counts for a little less than usual, as each chose its own split."""


@inline
def _fall(
    sums: Floats, split: int, lane: int, scaling: float, spread: float
) -> tuple[float, float, float, bool]:
    """From before the split to after it, in standard deviations and in standard errors.

    Then the errors of a fall that no change of scale explains, and whether the class is clear.
    """
    earlier, tests = sums[split, COUNT, lane], sums[split, TESTS, lane]
    later = sums[TOTAL, COUNT, lane] - earlier
    before = sums[split, SUM, lane] / earlier
    after = (sums[TOTAL, SUM, lane] - sums[split, SUM, lane]) / later
    usual = sums[split, SQUARES, lane] / earlier - before**2
    now = (sums[TOTAL, SQUARES, lane] - sums[split, SQUARES, lane]) / later - after**2
    if not (tests >= _FEWEST_TESTS and usual > 1e-12 * before**2):
        return 0.0, 0.0, 0.0, False
    pooled = (earlier * usual + later * now) / (earlier + later)
    # More rows do not make a mean surer where they come in runs that resemble each other, where
    # the scaler moves, or where a class is a mixture of kinds, whose shares come and go.
    surplus = sums[split, SCATTER, lane] / tests - usual * (1 + 2 * math.sqrt(2 / tests))
    wander = max(surplus, 0.0) * tests / earlier + scaling * (usual + before**2)
    wander += _MIXTURE * max(pooled - _PURE_SPREAD * spread, 0.0)
    error = math.sqrt(usual / earlier + max(now, pooled) / later + wander) * (1 + 4 / earlier)
    was, stays = before / math.sqrt(usual), after / math.sqrt(now)
    evidence = (before - after) / error * (later >= _FEWEST_AFTER)
    unscaled = (was - stays) / math.sqrt((1 + was**2 / 2) * (1 / earlier + 1 / later))
    return (before - after) / math.sqrt(usual), evidence, unscaled, stays > _CLEAR


@inline
def _copy(sums: Floats, stage: int, lane: int) -> None:
    for at in range(SUMS):
        sums[stage, at, lane] = sums[TOTAL, at, lane]


@inline
def _test_class(
    sums: Floats, lane: int, scaling: float, spread: float, rare: bool
) -> tuple[float, float, bool]:
    """The evidence of any fall and of a large one, and whether it was sudden."""
    tested = sums[TESTED, COUNT, lane]
    new, best, large, sudden = sums[TOTAL, COUNT, lane] - tested, 0.0, 0.0, False
    if new >= _FEWEST_NEW:
        if tested > 0:
            off = (sums[TOTAL, SUM, lane] - sums[TESTED, SUM, lane]) / new
            off -= sums[TESTED, SUM, lane] / tested
            sums[TOTAL, SCATTER, lane] += off * off / (1 / new + 1 / tested)
            sums[TOTAL, TESTS, lane] += 1
        _copy(sums, TESTED, lane)
    for split in range(FIRST_SPLIT, STAGES):
        fall, evidence, unscaled, clear = _fall(sums, split, lane, scaling, spread)
        if fall > _SMALLEST_FALLS[split - FIRST_SPLIT]:
            # A slow fall ends by passing the larger size too, but has long held the first split.
            count = sums[TOTAL, COUNT, lane] - sums[split if rare else FIRST_SPLIT, COUNT, lane]
            if fall > _SUDDEN_FALL and rare:
                sudden |= count < _SUDDEN_RARE_COUNT and evidence > 1.25 * _SUDDEN_EVIDENCE
            elif fall > _SUDDEN_FALL and not clear:
                sudden |= count < _SUDDEN_COUNT and min(evidence, unscaled) > _SUDDEN_EVIDENCE
            evidence *= _CLEAR_GAIN if clear and not rare else 1.0
            best, large = max(best, evidence), max(large, evidence * (fall > _SMALLEST_FALLS[-1]))
        elif new >= _FEWEST_NEW:
            _copy(sums, split, lane)
    return best, large, sudden


@inline
def evidence_from_turn(band_position: float) -> float:
    """More evidence, for a rare class: luck seldom lowers a margin and turns the weights too."""
    return min(max(3 * (band_position - 0.1), 0.0), 0.8)


@part
def test(copies: Copies, classes: int, past: int, scaling: float) -> tuple[float, int, bool]:
    """The best evidence of a fall, in standard errors; its class; and whether it was sudden.

    `scaling` is the variance that a moving scaler adds to a mean score, as a share of its square.
    """
    best, best_class, best_sudden = 0.0, 0, False
    for lane in range(FIRST_PAST, FIRST_PAST + past):
        spread = copies.moments[SQUARES, lane] / max(copies.moments[COUNT, lane], 1.0)
        other, other_sudden = 0.0, False
        for code in range(classes):
            sums, rare = copies.margins[code], copies.rare[code] != 0
            own, large, own_sudden = _test_class(sums, lane, scaling, spread, rare)
            # Of two classes, a slight fall in one alone is the inputs' doing, or the scaler's.
            alone = large if classes == 2 else own
            evidence, sudden = alone * (sums[TOTAL, TESTS, lane] >= _TESTS_ALONE), own_sudden
            if rare:
                evidence = own * _RARE_GAIN
            if classes == 2:
                together = _TOGETHER * min(own + other, 3 * min(own, other))
                evidence, sudden = max(evidence, together), own_sudden and other_sudden
            sudden |= own_sudden and rare
            if evidence > best:
                best, best_class = evidence, code
            best_sudden |= sudden
            other, other_sudden = own, own_sudden
    return best, best_class, best_sudden
