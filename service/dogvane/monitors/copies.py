"""Frozen copies of the weights, scored on the rows that really come.

They give the score angle, which ignores the weights that traffic never touches, and the margins
for the drift alarms. All eight are scored at once, on a sample of the rows. Everything else
happens at the end of a block of BLOCK_ROWS rows.
"""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats, unit_rows
from dogvane.jit.compiler import inline, kernel, part, unsigned, widened
from dogvane.jit.lanes import WIDTH, Lanes, each, greater, lane, lesser, load, root, store
from dogvane.monitors.drift import margin
from dogvane.monitors.drift.direction import band_position
from dogvane.monitors.drift.margin import COUNT, SQUARES, SUM, TOTAL
from dogvane.monitors.drift.state import LOOKS_LEFT
from dogvane.monitors.state import (
    ANCHORED,
    AUTOMATIC,
    FIRST_PAST,
    GIVEN,
    LIVE,
    REFERENCE,
    UNDEFINED,
    Copies,
    MonitorOptions,
    MonitorState,
)
from dogvane.rules.block import BUCKETS, SPAN_ROWS, Trace

BLOCK_ROWS = 256
PAST = WIDTH - FIRST_PAST
PRODUCTS = 3

AGE, WATCHED_ROWS, FROZEN, THINNING, HEADS, ANY_RARE, REFERENCE_KIND, SETTLED, QUIET_ROWS = range(9)
EVIDENCE, FALLEN_CLASS, RENEWED, BEYOND_SHARE, BEYOND_TURN, FIRST_FROZEN_AT = range(9, 15)
NOTES = FIRST_FROZEN_AT + PAST
"""WATCHED_ROWS and FROZEN count from the last change. One row in 2 ** THINNING is scored. Once
SETTLED, the reference no longer follows the young model. RENEWED says that the rule has yet to be
told of a new reference; see `note_beyond` for the next two."""

_FIRST_FREEZE_ROWS, _SLOWEST_FREEZE_ROWS = 512, 32_768
_MATURE_ROWS, _MATURE_CASES, _FEWEST_CASES = 16_384, 256, 100
_CASES_A_WEIGHT, _OLDEST_ROWS, _LEARNING_TURN = 8, 262_144, math.radians(25)
"""A wide model is still learning its rare weights until it has so many cases, or rows."""
_FADING = 0.75
_BENDS_ROWS = 2048
_USUAL_DELAY_ROWS = 1536
"""From a change to its alarm."""
_LEAST_TURN = math.radians(10)
_FEWEST_SCORES = 16
_THINNEST, _NARROW_SLOTS = 5, 4096
_RARE_SHARE = 0.1
_LARGEST_SCORE = 1e30
_SUSPICIOUS, ALARMING, _SURELY_SLOW = 3.5, 5.0, 7.0
"""In standard errors."""
_QUIET_ROWS = 100_000.0
"""For so long after a change, a slow fall of the margins is taken for the rest of it."""
_SCALER_NOISE, _SCALER_ROWS = 6.0, 32_768.0


@inline
def _is_sampled(age: int, thinning: int) -> bool:
    """A run of rows in each span. It moves, so as not to keep step with a cycle in the data."""
    return (age + (age >> 6) * 27 & SPAN_ROWS - 1) < SPAN_ROWS >> thinning


@inline
def want_rows(copies: Copies, codes: NDArray[np.uint8], age: int, trace: Trace) -> None:
    thinning, wanted = widened(copies.notes[THINNING]), trace.wanted
    for k in range(len(codes)):
        wanted[k] = _is_sampled(age + k, thinning)
    if copies.notes[ANY_RARE]:
        for k in range(len(codes)):
            wanted[k] |= copies.rare[codes[k]] != 0


@inline
def _scores(copies: Copies, head: int, trace: Trace, k: int) -> Lanes:
    weights, scores = copies.weights[head], each(0.0)
    for cell in range(trace.starts[k], trace.starts[k + 1]):
        slot = unsigned(trace.slots[unsigned(cell)])
        if slot < len(weights):
            scores = scores + load(weights, (slot, 0)) * trace.inputs[unsigned(cell)]
    return greater(lesser(scores, each(_LARGEST_SCORE)), each(-_LARGEST_SCORE))


@inline
def _bends(copies: Copies, head: int, trace: Trace, k: int) -> Lanes:
    bends, found = copies.bends[head], each(0.0)
    for cell in range(trace.starts[k], trace.starts[k + 1] if len(bends) else 0):
        slot, bucket = unsigned(trace.slots[unsigned(cell)]), trace.buckets[unsigned(cell)]
        if slot < len(bends) and bucket >= 0:
            found += load(bends, (slot, bucket, 0))
    found *= load(copies.scales, (head, 0))
    return greater(lesser(found, _LARGEST_SCORE), -_LARGEST_SCORE)


@inline
def _add(sums: Floats, scores: Lanes) -> None:
    store(sums, (COUNT, 0), load(sums, (COUNT, 0)) + 1.0)
    store(sums, (SUM, 0), load(sums, (SUM, 0)) + scores)
    store(sums, (SQUARES, 0), load(sums, (SQUARES, 0)) + scores * scores)


@part
def score_rows(
    copies: Copies, many: bool, codes: NDArray[np.uint8], age: int, trace: Trace
) -> None:
    """Score the rows that `want_rows` asked for with all eight copies."""
    thinning, heads = widened(copies.notes[THINNING]), max(widened(copies.notes[HEADS]), 1)
    for k in range(len(codes)):
        if trace.wanted[k]:
            code = widened(codes[k])
            scores = _scores(copies, code if many else 0, trace, k)
            _add(copies.margins[code, TOTAL], scores * (1.0 if many or code else -1.0))
            if _is_sampled(age + k, thinning):
                head = ((age + k) * 40503 >> 8) % heads if many else 0
                scores = _scores(copies, head, trace, k) if many else scores
                sums, scores = copies.sums[head], scores + _bends(copies, head, trace, k)
                _add(sums, scores)
                store(sums, (PRODUCTS, 0), load(sums, (PRODUCTS, 0)) + scores * lane(scores, LIVE))


@part
def _angle_to_live(moments: Floats, lane: int) -> float:
    """The arc cosine of the correlation between a copy's scores and the live model's."""
    squares = moments[SQUARES, lane]
    if not (moments[COUNT, lane] >= _FEWEST_SCORES and min(squares, moments[SQUARES, LIVE]) > 0):
        return UNDEFINED
    return math.acos(max(-1.0, min(1.0, moments[PRODUCTS, lane] / squares)))


@inline
def note_beyond(notes: Floats, options: MonitorOptions, share: float, cosine: float) -> None:
    """Of the part of a rule's score that no weights give: its share, and how far it has turned."""
    notes[RENEWED], notes[BEYOND_TURN] = 0, 1 - min(cosine, 1.0)
    notes[BEYOND_SHARE] = share * (options.reference != GIVEN)


@kernel
def score_angle(notes: Floats, moments: Floats, lane: int) -> float:
    """The angle between a copy's scores and the live model's."""
    angle, share = _angle_to_live(moments, lane), notes[BEYOND_SHARE] * (lane == REFERENCE)
    if angle == UNDEFINED or not share:
        return angle
    cosine = (1 - share) * math.cos(angle) + share * (1 - notes[BEYOND_TURN])
    return math.acos(max(-1.0, min(1.0, cosine)))


@inline
def _fade(copies: Copies, heads: int) -> None:
    moments, rows, squares, products = copies.moments, each(0.0), each(0.0), each(0.0)
    for head in range(heads):
        sums = copies.sums[head]
        count, total = load(sums, (COUNT, 0)), load(sums, (SUM, 0))
        mean = total / greater(count, 1.0)
        rows += count
        squares += greater(load(sums, (SQUARES, 0)) - total * mean, 0.0)
        products += load(sums, (PRODUCTS, 0)) - total * lane(mean, LIVE)
        for at in range(len(sums)):
            store(sums, (at, 0), each(0.0))
    # The live scores may change their scale from block to block, which is no turn.
    live = lane(squares, LIVE)
    products = products * (root(squares) / math.sqrt(live)) if live > 0 else each(0.0)
    for at, new in ((COUNT, rows), (SQUARES, squares), (PRODUCTS, products)):
        store(moments, (at, 0), load(moments, (at, 0)) * _FADING + new)


@part
def _take(weights: Floats, lane: int, source: Floats, slots: int) -> float:
    """Copy one head's weights, at length 1. Returns the factor that took them there."""
    squares = 0.0
    for slot in range(slots):
        squares += source[slot] ** 2
    shrink = 1 / math.sqrt(squares) if 1e-300 < squares < math.inf else 0.0
    for slot in range(slots):
        weights[slot, lane] = source[slot] * shrink
    return shrink


@part
def _freeze(copies: Copies, lane: int, heads: int, slots: int) -> None:
    """Copy the live weights into a lane, together with their running sums."""
    moments, margins = copies.moments, copies.margins
    for head in range(heads):
        for slot in range(slots):
            copies.weights[head, slot, lane] = copies.weights[head, slot, LIVE]
        copies.scales[head, lane] = copies.scales[head, LIVE]
        for slot in range(copies.bends.shape[1]):
            for bucket in range(BUCKETS):
                copies.bends[head, slot, bucket, lane] = copies.bends[head, slot, bucket, LIVE]
    for at in range(len(moments)):
        moments[at, lane] = moments[at, LIVE]
    for code in range(len(margins)):
        for stage in range(margin.STAGES):
            for at in range(margin.SUMS):
                margins[code, stage, at, lane] = 0.0


@inline
def _is_freezing(rows: int) -> bool:
    doubled = rows >= _FIRST_FREEZE_ROWS and rows & rows - 1 == 0
    return doubled or (rows > 0 and rows % _SLOWEST_FREEZE_ROWS == 0)


@inline
def _is_quarter(rows: int) -> bool:
    """Four times in each doubling."""
    return rows < 8 * (rows & -rows)


@inline
def end_block(
    watch: MonitorState, options: MonitorOptions, heads: int, slots: int, longest: int
) -> bool:
    """Whether the margins have fallen. `longest` is the most values that a row has had."""
    copies, classes = watch.copies, max(heads, 2)
    notes, counts = copies.notes, watch.class_counts
    notes[AGE] += BLOCK_ROWS
    notes[WATCHED_ROWS] += BLOCK_ROWS
    notes[QUIET_ROWS] = max(notes[QUIET_ROWS] - BLOCK_ROWS, 0.0)
    if not options.sensitivity:
        notes[WATCHED_ROWS] = notes[FROZEN] = 0
    if notes[THINNING] == _THINNEST and widened(notes[AGE]) // BLOCK_ROWS % 2:
        return False  # It takes two blocks to have enough scores.
    _fade(copies, heads)
    past = min(widened(notes[FROZEN]), PAST)
    scaling = watch.calibrated * _SCALER_NOISE / min(notes[AGE], _SCALER_ROWS)
    evidence, code, sudden = margin.test(copies, classes, past, scaling)
    if evidence > 0 and copies.rare[code]:
        evidence += margin.evidence_from_turn(band_position(watch.drift))
    evidence *= options.sensitivity**0.125
    fallen: bool = evidence > ALARMING
    if fallen and notes[QUIET_ROWS] and not sudden:
        fallen = False
        if evidence > _SURELY_SLOW:
            notes[WATCHED_ROWS], notes[FROZEN], notes[QUIET_ROWS] = 0, 0, _QUIET_ROWS
    notes[EVIDENCE], notes[FALLEN_CLASS] = evidence, code

    # A sample must cost little beside learning, which scaling and sparse rows make dearer. And the
    # wider a model, the less its direction shows.
    if watch.calibrated:
        most = 0 if slots > 4 * longest else (slots <= 48) + (slots <= 128)
    else:
        most = _THINNEST - (heads > 1 or slots > _NARROW_SLOTS)
    notes[THINNING] = max(0, min(widened(notes[AGE]) // 2048, most - (evidence > _SUSPICIOUS)))
    notes[HEADS], notes[ANY_RARE] = heads, 0
    for code in range(classes):
        copies.rare[code] = counts[code] < _RARE_SHARE * counts[watch.recent[0].leader]
        notes[ANY_RARE] += copies.rare[code]
    return fallen


@inline
def wants_direction(copies: Copies, heads: int, slots: int) -> bool:
    """After `end_block`. A wide model is asked less often, which bounds the cost of a row."""
    blocks = widened(copies.notes[AGE]) // BLOCK_ROWS
    due = blocks % (heads * slots // (16 * BLOCK_ROWS) + 1) == 0
    rows, age = widened(copies.notes[WATCHED_ROWS]), widened(copies.notes[AGE])
    due |= _is_freezing(rows) or _is_freezing(age) or _is_quarter(age)
    return due or copies.notes[EVIDENCE] > _SUSPICIOUS


@inline
def wants_bends(copies: Copies, age: int) -> bool:
    """Whether the live curves are due to be renewed. They cost more than the lines."""
    return bool(copies.bends.shape[1] and (age <= _MATURE_ROWS or age % _BENDS_ROWS == 0))


def copy_before_change(watch: MonitorState) -> int:
    """The newest past copy that is older than a change just found, else the oldest, else −1."""
    notes, best = watch.copies.notes, -1
    for place in range(min(int(notes[FROZEN]), PAST)):
        at, best_at = notes[FIRST_FROZEN_AT + place], notes[FIRST_FROZEN_AT + max(best, 0)]
        limit = watch.life[0]["samples"] - _USUAL_DELAY_ROWS
        if best < 0 or (best_at < at <= limit) or (best_at > limit and at < best_at):
            best = place
    return best


_copy_before_change = inline(copy_before_change)


@inline
def has_hardly_turned(watch: MonitorState, sensitivity: float, heads: int, slots: int) -> bool:
    """Whether both the scores and the weights are much as they were before a suspected change."""
    place, least = _copy_before_change(watch), _LEAST_TURN / math.sqrt(sensitivity)
    if place < 0 or not 0 <= _angle_to_live(watch.copies.moments, FIRST_PAST + place) < least:
        return False
    for head in range(heads):
        weights, cosine = watch.copies.weights[head], 0.0
        for slot in range(slots):
            cosine += weights[slot, LIVE] * weights[slot, FIRST_PAST + place]
        if cosine < math.cos(least):
            return False
    return True


def _cases(watch: MonitorState) -> int:
    """The rows of all classes but the commonest, which are those that a model learns from."""
    return widened(watch.life[0]["samples"] - watch.class_counts[watch.recent[0]["leader"]])


_count_cases = inline(_cases)


@inline
def _is_maturing(watch: MonitorState, weights: int) -> bool:
    """Whether to replace the reference by the live weights, as is done while a model is young."""
    notes = watch.copies.notes
    age, cases = widened(notes[AGE]), _count_cases(watch)
    if notes[SETTLED] or notes[EVIDENCE] >= ALARMING:
        return False
    if _is_freezing(age) and (age <= _MATURE_ROWS or cases < _MATURE_CASES):
        return True
    if not (_is_quarter(age) and age <= _OLDEST_ROWS and cases < _CASES_A_WEIGHT * weights):
        return False
    calm = notes[EVIDENCE] < _SUSPICIOUS and not watch.drift[LOOKS_LEFT]
    return bool(calm and _angle_to_live(watch.copies.moments, REFERENCE) < _LEARNING_TURN)


@inline
def refresh(watch: MonitorState, options: MonitorOptions, heads: int, slots: int) -> None:
    """Take `watch.direction` as the live model, and freeze a copy if one is due."""
    notes, weights = watch.copies.notes, watch.copies.weights
    freezing = _is_freezing(widened(notes[WATCHED_ROWS]))
    # A reference that is given has no curves, so it is compared with the lines alone.
    scales, curved = watch.copies.scales, options.reference != GIVEN
    for head in range(heads):
        scales[head, LIVE] = _take(weights[head], LIVE, watch.direction[head], slots) * curved
        if options.reference != AUTOMATIC:
            pinned = watch.anchor[head] if watch.turns[head, ANCHORED] else watch.direction[head]
            given = watch.reference if options.reference == GIVEN else pinned
            scales[head, REFERENCE] = _take(weights[head], REFERENCE, given, slots) * curved
    if options.reference == AUTOMATIC and (
        notes[REFERENCE_KIND] != AUTOMATIC or _is_maturing(watch, heads * slots)
    ):
        _freeze(watch.copies, REFERENCE, heads, slots)
        notes[RENEWED], notes[BEYOND_SHARE] = 1, 0
    notes[REFERENCE_KIND] = options.reference
    if freezing:
        place = widened(notes[FROZEN]) % PAST
        _freeze(watch.copies, FIRST_PAST + place, heads, slots)
        notes[FIRST_FROZEN_AT + place] = watch.life[0].samples
        notes[FROZEN] += 1


def pin(watch: MonitorState, heads: int, slots: int) -> None:
    """`watch.direction` has just become the reference."""
    copies = watch.copies
    direction = unit_direction(watch, heads, slots)
    copies.weights[:heads, :slots, [LIVE, REFERENCE]] = direction[..., None]
    lengths = np.linalg.norm(watch.direction[:heads, : direction.shape[1]], axis=1, keepdims=True)
    copies.scales[:heads, [LIVE, REFERENCE]] = 1 / np.where(lengths > 0, lengths, np.inf)
    for sums in (copies.moments, copies.sums, copies.bends):
        sums[..., REFERENCE] = sums[..., LIVE]
    copies.notes[[RENEWED, BEYOND_SHARE]] = 1, 0


def unit_direction(watch: MonitorState, heads: int, slots: int) -> Floats:
    """`watch.direction`, as a copy of it would be."""
    return unit_rows(watch.direction[:heads, : min(slots, watch.copies.weights.shape[1])])


def restart(watch: MonitorState) -> None:
    """Discard the frozen copies after an alarm, since they describe the data before the change."""
    notes = watch.copies.notes
    notes[[WATCHED_ROWS, FROZEN, EVIDENCE, QUIET_ROWS]] = 0, 0, 0, _QUIET_ROWS
    notes[SETTLED] = notes[SETTLED] or _cases(watch) >= _FEWEST_CASES
