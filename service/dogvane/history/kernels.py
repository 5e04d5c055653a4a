"""The compiled arithmetic of history: finding entities, deriving features and adding records."""

import math

import numpy as np
from numpy.typing import NDArray

from dogvane.history import record as r
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, kernel

Keys = NDArray[np.uint64]
Places = NDArray[np.int64]

_DAY = 86_400.0
_YEAR = 366 * _DAY
_LEAPS_TO_BELIEVE = 3
_MOST_PRIOR_LABELS = 20.0
_LEAST_SPREAD = 1e-3
"""As a share of a number's size, so that a change from a constant is large but finite."""
_LARGEST_EXACT = 2.0**53
_ZERO, _NINE, _POINT, _MINUS = b"09.-"


@inline
def _mixed(key: np.uint64, value: int | np.uint64) -> np.uint64:
    key = (key ^ np.uint64(value)) * np.uint64(0x9E3779B97F4A7C15)
    key = (key ^ (key >> np.uint64(32))) * np.uint64(0xD6E8FEB86659FD93)
    return key ^ (key >> np.uint64(32))


@inline
def _key_of_string(points: NDArray[np.uint32], start: int, stop: int) -> np.uint64:
    """420.0 is the id 420, since pandas writes a column of integers so once it has a gap."""
    first = end = start + (points[start] == _MINUS)
    while end < stop and _ZERO <= points[end] <= _NINE:
        end += 1
    last = end + 1
    while last < stop and points[last] == _ZERO:
        last += 1
    whole = first < end and end + 1 < last == stop and points[end] == _POINT
    key = np.uint64(1)
    for at in range(start, end if whole else stop):
        key = _mixed(key, points[at])
    return key


@inline
def _key_of_number(number: float) -> np.uint64:
    """A whole number has the key of its digits."""
    if number != math.floor(number) or abs(number) > _LARGEST_EXACT:
        fraction, exponent = math.frexp(number)
        return _mixed(_mixed(np.uint64(2), exponent), int(fraction * _LARGEST_EXACT))
    key = _mixed(np.uint64(1), _MINUS) if number < 0 else np.uint64(1)
    whole, unit = int(abs(number)), 1
    while unit * 10 <= whole:
        unit *= 10
    while unit:
        key, unit = _mixed(key, _ZERO + whole // unit % 10), unit // 10
    return key


@kernel
def gather(
    starts: Places,
    field: NDArray[np.int32],
    number: Floats,
    string: NDArray[np.int32],
    points: NDArray[np.uint32],
    offsets: Places,
    id_columns: Places,
    number_columns: Places,
    parts: Places,
    ids: Keys,
    keys: Keys,
    numbers: Floats,
) -> int:
    """Fill `keys` and `numbers` from cells. An entity that lacks a part keeps the key 0.

    `id_columns` and `number_columns` give each field's column in `ids` and `numbers`, or -1.
    `parts` has a row for each entity: the columns of `ids` that make it up, and then -1.
    Gives how many of the numbers came as strings, and so were left missing.
    """
    quoted = 0
    for row in range(len(starts) - 1):
        for cell in range(starts[row], starts[row + 1]):
            if number_columns[field[cell]] >= 0:
                numbers[row, number_columns[field[cell]]] = number[cell]
                quoted += string[cell] >= 0 and math.isnan(number[cell])
            column, at = id_columns[field[cell]], string[cell]
            if column < 0:
                continue
            # The members of a set are added up, so that their order does not matter.
            if at >= 0:
                if offsets[at] < offsets[at + 1]:
                    ids[row, column] += _key_of_string(points, offsets[at], offsets[at + 1])
            elif not math.isnan(number[cell]):
                ids[row, column] += _key_of_number(number[cell])
        for entity in range(len(parts)):
            key, complete = np.uint64(0), True
            for part in parts[entity]:
                if part >= 0:
                    key = _mixed(key + np.uint64(1), ids[row, part])
                    complete &= ids[row, part] != 0
            keys[row, entity] = key if complete else np.uint64(0)
    return quoted


@kernel
def find_distinct(
    keys: Keys, table: Places, places: Places, distinct: Keys, bounds: Places
) -> None:
    """List each entity's distinct keys between its `bounds`, and give each row their `places`.

    `table` is room for a hash table: a power of two, and at least twice the number of rows.
    """
    mask, count = len(table) - 1, 0
    table[:] = -1
    for entity in range(keys.shape[1]):
        bounds[entity] = first = count
        for row in range(len(keys)):
            key = keys[row, entity]
            slot = np.int64(key >> np.uint64(1)) & mask
            while table[slot] >= first and distinct[table[slot]] != key:
                slot = (slot + 1) & mask
            if key != 0 and table[slot] < first:
                table[slot], distinct[count] = count, key
                count += 1
            places[row, entity] = table[slot] if key != 0 else -1
    bounds[keys.shape[1]] = count


@kernel
def append_cells(
    starts: Places,
    field: NDArray[np.int32],
    number: Floats,
    string: NDArray[np.int32],
    first_field: int,
    values: NDArray[np.float32],
    new_starts: Places,
    new_field: NDArray[np.int32],
    new_number: Floats,
    new_string: NDArray[np.int32],
) -> None:
    """Copy cells, and after each row's own add its `values`, in the fields from `first_field`."""
    new_starts[0] = at = 0
    for row in range(len(values)):
        for cell in range(starts[row], starts[row + 1]):
            new_field[at], new_number[at], new_string[at] = field[cell], number[cell], string[cell]
            at += 1
        for column in range(values.shape[1]):
            new_field[at], new_string[at] = first_field + column, -1
            new_number[at] = values[row, column]
            at += 1
        new_starts[row + 1] = at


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
    once a few in a row have said so, and until then it is treated like a missing time.
    """
    clock, future = overall[r.CLOCK], stated > arrival + _DAY
    known = clock > -math.inf
    fallback = clock if known and abs(clock - arrival) > _DAY else arrival
    if math.isnan(stated):
        return fallback
    absurd = stated > max(clock, arrival) + _YEAR
    leaps = stated > clock + (_DAY if future else _YEAR) if known else absurd
    if leaps and (overall[r.LEAPS] + 1 < _LEAPS_TO_BELIEVE or (known and absurd)):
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


@kernel
def derive(
    places: Places,
    times: Floats,
    numbers: Floats,
    outcomes: Places,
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

    `times` become the believed times. `seen_by_rows`, unless it is empty, gets the records that
    the features were made from. `scratch` is room for two records.
    """
    event, seen = scratch[0], scratch[1]
    for row in range(len(places)):
        time = times[row] = _believed_time(times[row], arrivals[row], overall, counted[row])
        for entity in range(places.shape[1]):
            place, out = places[row, entity], features[row, entity]
            if place < 0 or math.isnan(time):
                continue
            record = records[place]
            if record[r.EVENTS + r.LONGEST] > r.NOTHING:
                out[r.SINCE_LAST_FEATURE] = math.log1p(abs(time - record[r.TIME]))
            for column in range(r.WIDTH):
                seen[column] = record[column]
            _decay(seen, time)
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
        if math.isnan(times[row]):
            continue
        _count_overall(overall, before[row], -1.0)
        _count_overall(overall, after[row], 1.0)
        for place in places[row]:
            if place >= 0:
                _write_event(event, times[row], numbers[row], events)
                _count_outcome(event, before[row], -1.0)
                _count_outcome(event, after[row], 1.0)
                _add(added[place], event)


@kernel
def add_records(records: Floats, places: Places, added: Floats) -> None:
    """Add each of `added` to the record at its place. One that is left with no event is emptied."""
    for at in range(len(places)):
        record = records[places[at]]
        _add(record, added[at])
        if record[r.EVENTS + r.LONGEST] <= r.NOTHING:
            record[:] = 0.0
            record[r.TIME] = -math.inf
