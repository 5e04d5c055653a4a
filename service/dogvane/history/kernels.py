"""The compiled arithmetic of history: deriving features, and adding records."""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.history import record as r
from dogvane.history.cell_kernels import Places
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel

DUE, LABELLED_ROW, BEFORE, AFTER = range(4)
"""The columns of a late label: how many rows come before it, its own row, and its outcomes."""

_HOUR, _DAY = 3600.0, 86_400.0
_YEAR = 366 * _DAY
_LEAPS_TO_BELIEVE = 3
_SETTLED_LABELS, _SETTLED_LEAPS = 1000, 1000
_MOST_PRIOR_LABELS = 20.0
_LEAST_SPREAD = 1e-3
"""As a share of a number's size, so that a change from a constant is large but finite."""


@inline
def _decay(record: Floats, time: float) -> None:
    """Move a record forward to `time`, unless it is there or later already."""
    if record[r.TIME] < time:
        factor = 1.0
        for span in range(r.SPAN_COUNT):
            factor = math.exp(math.log(2) * (record[r.TIME] - time) / r.HALF_LIVES[span])
            for first in (r.EVENTS, r.LABELS, r.POSITIVES):
                record[first + span] *= factor
        for column in range(r.NUMBERS, r.WIDTH):
            record[column] *= factor
        record[r.TIME] = time


@inline
def _add(record: Floats, other: Floats) -> None:
    """Add `other` to a record. `other` may be moved forward in time."""
    _decay(record, other[r.TIME])
    _decay(other, record[r.TIME])
    for column in range(r.EVENTS, r.WIDTH):
        record[column] += other[column]


@inline
def _count_outcome(record: Floats, outcome: int, weight: float) -> None:
    if outcome != r.NO_OUTCOME:
        for span in range(r.SPAN_COUNT):
            record[r.LABELS + span] += weight
            record[r.POSITIVES + span] += weight * (outcome == r.POSITIVE)
        if outcome > r.POSITIVE:
            record[r.CLASSES + outcome - r.POSITIVE - 1] += weight


@inline
def _count_overall(overall: Floats, outcome: int, weight: float) -> None:
    if outcome != r.NO_OUTCOME:
        overall[r.ALL_LABELS] += weight
        if outcome != r.OTHER:
            overall[r.ALL_POSITIVES + outcome - r.POSITIVE] += weight


@inline
def _write_event(record: Floats, time: float, numbers: Floats, weight: float) -> None:
    """Make `record` that of one event, without its outcome."""
    record[:] = 0.0
    record[r.TIME] = time
    record[r.EVENTS : r.LABELS] = weight
    for at in range(len(numbers)):
        number, column = numbers[at], r.NUMBERS + 3 * at
        if not math.isnan(number):
            record[column], record[column + 1] = weight, weight * number
            record[column + 2] = weight * number * number


@inline
def _believed_time(stated: float, arrival: float, overall: Floats, counted: bool) -> float:
    """When an event counts as having happened, or NaN if there is no telling.

    A time far beyond all earlier ones would wipe its entities' histories. It is believed only
    once a few in a row have said so, and until then it is treated like a missing time. A stream
    that has long kept to the server's clock is trusted to go on doing so.
    """
    clock, future = overall[r.CLOCK], stated > arrival + _DAY
    known = clock > -math.inf
    is_live = abs(clock - arrival) <= _DAY
    fallback = clock if known and not is_live else arrival
    if math.isnan(stated):
        return fallback
    absurd = stated > max(clock, arrival) + _YEAR
    leaps = stated > clock + (_DAY if future else _YEAR) if known else absurd
    needed = _LEAPS_TO_BELIEVE
    if is_live and overall[r.ALL_LABELS] >= _SETTLED_LABELS:
        leaps, needed = stated > max(clock, arrival) + _HOUR, _SETTLED_LEAPS
    never = absurd if known else stated > arrival + 100 * _YEAR
    if leaps and (overall[r.LEAPS] + 1 < needed or never):
        overall[r.LEAPS] += counted
        return fallback if known else math.nan
    if counted:
        overall[r.CLOCK], overall[r.LEAPS] = max(clock, stated), 0.0
    return stated


@inline
def _log_odds_ratio(count: float, labels: float, all_count: float, all_labels: float) -> float:
    """How much likelier a class is for an entity than overall, shrunk towards no difference."""
    share = (max(all_count, 0.0) + 0.5) / (max(all_labels, all_count, 0.0) + 1.0)
    prior = min(1 / min(share, 1 - share), _MOST_PRIOR_LABELS)
    count = max(count, 0.0)
    rest = max(labels - count, 0.0)
    return math.log((prior + count / share) / (prior + rest / (1 - share)))


@inline
def _unusualness(number: float, count: float, total: float, squares: float) -> float:
    """How many spreads a number lies from the usual ones, once there have been two of those."""
    if count < r.NOTHING:
        return math.nan
    mean = total / count
    variance = squares / count - mean * mean
    if count < 1.5 and variance <= 1e-12 * mean * mean:
        return math.nan
    spread = math.sqrt(max(variance, 0.0)) + _LEAST_SPREAD * max(abs(mean), abs(number))
    return math.asinh((number - mean) / spread) if spread != 0 else 0.0


@inline
def _write_features(
    out: NDArray[np.float32], seen: Floats, numbers: Floats, overall: Floats, named: bool
) -> None:
    all_labels = overall[r.ALL_LABELS]
    for span in range(r.SPAN_COUNT):
        out[r.EVENTS_FEATURES + span] = math.log1p(max(seen[r.EVENTS + span], 0.0))
        # A named class has no feature before its first label, however the rows are batched.
        if overall[r.ALL_POSITIVES] > 0 or not named:
            out[r.RATE_FEATURES + span] = _log_odds_ratio(
                seen[r.POSITIVES + span],
                seen[r.LABELS + span],
                overall[r.ALL_POSITIVES],
                all_labels,
            )
    for at in range(len(numbers)):
        column = r.NUMBERS + 3 * at
        out[r.NUMBER_FEATURES + at] = _unusualness(
            numbers[at], seen[column], seen[column + 1], seen[column + 2]
        )
    first = r.NUMBER_FEATURES + len(numbers)
    for at in range(len(out) - first):
        all_count = overall[r.ALL_POSITIVES + 1 + at]
        if all_count > 0:
            out[first + at] = _log_odds_ratio(
                seen[r.CLASSES + at], seen[r.LABELS + r.LONGEST], all_count, all_labels
            )


@inline
def _revise_row(
    row: tuple[Places, float, Floats],
    change: tuple[int, int, float],
    overall: Floats,
    records: Floats,
    event: Floats,
) -> None:
    """Add a change of one row's outcome, and `events` times its event, to its entities' records."""
    (places, time, numbers), (before, after, events) = row, change
    if math.isnan(time):
        return
    _count_overall(overall, before, -1.0)
    _count_overall(overall, after, 1.0)
    for place in places:
        if place >= 0:
            _write_event(event, time, numbers, events)
            _count_outcome(event, before, -1.0)
            _count_outcome(event, after, 1.0)
            _add(records[place], event)


@kernel
def derive(
    places: Places,
    times: Floats,
    numbers: Floats,
    outcomes: Places,
    late: Places,
    counted: NDArray[np.bool_],
    arrivals: Floats,
    named: bool,
    records: Floats,
    overall: Floats,
    features: NDArray[np.float32],
    seen_by_rows: Floats,
    scratch: Floats,
) -> None:
    """Give each row its features, and then add it to `records` and `overall`.

    `times` become the believed times. `late` has the labels that come between the rows, in order.
    `seen_by_rows`, unless it is empty, gets the records that the features were made from.
    `scratch` is room for two records.
    """
    event, seen, taken = scratch[0], scratch[1], 0
    for row in range(len(places)):
        while taken < len(late) and late[taken, DUE] <= row:
            own, change = late[taken, LABELLED_ROW], (late[taken, BEFORE], late[taken, AFTER], 0.0)
            _revise_row((places[own], times[own], times[:0]), change, overall, records, event)
            taken += 1
        time = times[row] = _believed_time(times[row], arrivals[row], overall, counted[row])
        for entity in range(places.shape[1]):
            place, out = places[row, entity], features[row, entity]
            if place < 0 or math.isnan(time):
                continue
            record = records[place]
            for column in range(r.WIDTH):
                seen[column] = record[column]
            _decay(seen, time)
            # Without a history all are missing. Zeros could lie far beyond all that was learned.
            if record[r.EVENTS + r.LONGEST] > r.NOTHING:
                out[r.SINCE_LAST_FEATURE] = math.log1p(abs(time - record[r.TIME]))
                _write_features(out, seen, numbers[row], overall, named)
            for column in range(r.WIDTH if len(seen_by_rows) else 0):
                seen_by_rows[row, entity, column] = seen[column]
            if counted[row]:
                _write_event(event, time, numbers[row], 1.0)
                _count_outcome(event, outcomes[row], 1.0)
                for column in range(r.WIDTH):
                    record[column] = seen[column]
                _add(record, event)
        if counted[row] and not math.isnan(time):
            _count_overall(overall, outcomes[row], 1.0)


@kernel
def revise(
    places: Places,
    times: Floats,
    numbers: Floats,
    before: Places,
    after: Places,
    events: float,
    overall: Floats,
    added: Floats,
    event: Floats,
) -> None:
    """Add to `added` and `overall` a change of each row's outcome, and `events` times its event."""
    for row in range(len(places)):
        change = before[row], after[row], events
        _revise_row((places[row], times[row], numbers[row]), change, overall, added, event)


@kernel
def add_records(records: Floats, places: Places, added: Floats) -> None:
    """Add each of `added` to the record at its place. One that is left with no event is emptied."""
    for at in range(len(places)):
        record = records[places[at]]
        _add(record, added[at])
        if record[r.EVENTS + r.LONGEST] <= r.NOTHING:
            record[:] = 0.0
            record[r.TIME] = -math.inf
