"""A model's part in a refit: it replays cases in order, fixes its members, and is swapped in."""

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import frozen
from dogvane.jit.lanes import WIDTH
from dogvane.model.kernels import FIRST_MARK, SCORE
from dogvane.model.model import Model
from dogvane.model.tokens import NOT_SERVED
from dogvane.monitors.drift.detector import LOOK_ROWS
from dogvane.rules.block import SERVED, Answers
from dogvane.rules.lessons import Lessons, Prior
from dogvane.samples.batch import Batch

Places = NDArray[np.intp]

_JUDGED_STEPS, _SHORTEST_STEP = 96, 16
_MOST_JUDGED = 1 << 18
"""Rows times heads, which bounds the memory for their marks."""
_LAGS_USED = 4096


def begin(model: Model) -> Prior | None:
    """Get a model ready to replay cases. Gives what it knows so far, if its rule can use that."""
    engine = model.engine
    engine.admit()
    # A class may have lost its only case to a correction, and must still be learned as unlikely.
    engine.clock["heads"] = engine.heads
    return engine.refittable.begin_refit() if engine.refittable else None


def replay(model: Model, batch: Batch, lessons: Lessons, asked: Places) -> Rows:
    """Learn the rows in order. Row k was predicted when `asked[k]` of them had been learned.

    A rule judges its members by what they said when asked, so the last rows are scored at that
    point, as they were live. No label leaks into this record, and corrected labels leave no trace.
    """
    engine = model.engine
    if growth := engine.schema.check(batch, lenient=True):
        engine.grow(growth)
    rows = engine.vocabulary.rows_of(batch.features, engine.schema, learning=True)
    engine.make_room()
    codes, weights = frozen(lessons.codes, np.uint8), frozen(lessons.weights, np.float64)
    heads, kept, lag = engine.heads, engine.rule.kept_marks, usual_lag(asked)
    step = max(_SHORTEST_STEP, min(lag // 2, rows.size // 16))
    count = min(rows.size, _JUDGED_STEPS * step, _MOST_JUDGED // heads)
    first = rows.size - count if kept and 2 * lag >= _SHORTEST_STEP else rows.size
    model.fold(_sliced(rows, 0, first), Answers(codes, weights, *NOT_SERVED))

    # Each row is scored at the start of the step that is nearest to when it was asked.
    steps_asked = (np.maximum(asked[first:] - first, 0) + step // 2) // step
    steps_asked = np.minimum(steps_asked, np.arange(rows.size - first) // step)
    order = np.argsort(steps_asked, kind="stable")
    queries, ends = taken(rows, first + order), np.cumsum(np.bincount(steps_asked)).tolist()
    served = np.zeros(len(order), SERVED)
    served["first_head"], served["heads"], served["fresh"] = np.arange(len(order)) * heads, heads, 1
    served["lag"] = np.arange(len(order)) - steps_asked * step
    scores, marks = np.zeros((len(order), heads)), np.zeros((len(order), heads, kept))
    late, scored = (scores.ravel(), marks.reshape(len(order) * heads, kept)), 0
    for number, start in enumerate(range(first, rows.size, step)):
        if number < len(ends) and ends[number] > scored:
            some = order[scored : ends[number]]
            chosen, found = (
                np.empty(len(some), np.uint8),
                np.empty((len(some), heads, FIRST_MARK + kept)),
            )
            part, scored = _sliced(queries, scored, ends[number]), ends[number]
            engine.kernels.predict(engine.rule.state, engine.task, part, chosen, found)
            scores[some], marks[some] = found[..., SCORE], found[..., FIRST_MARK:]
        answers = Answers(codes[start:], weights[start:], served[start - first :], *late)
        model.fold(_sliced(rows, start, min(start + step, rows.size)), answers)
    engine.settle()
    model.version += rows.size
    return rows


def usual_lag(asked: Places) -> int:
    """How many rows are usually learned between a row's prediction and its label."""
    return int(np.median((np.arange(len(asked)) - asked)[-_LAGS_USED:]))


def adopt(served: Model, refitted: Model) -> None:
    """Move a refit's weights into the served model. `refitted` must not be used afterwards.

    The served model keeps its schema, counters and monitors, which are moved to the refit's slots.
    """
    ours, theirs = served.engine, refitted.engine
    heads = max(int(ours.clock["heads"]), int(theirs.clock["heads"]))
    old_slots = np.full(int(theirs.clock["slots"]), -1, np.int32)
    slot_of = ours.vocabulary.slot_of
    old_slots[: len(theirs.vocabulary.names)] = [
        slot_of.get(name, -1) for name in theirs.vocabulary.names
    ]
    theirs.clock["heads"] = heads
    if theirs.refittable:
        theirs.refittable.keep_watched_member(ours.rule.state, old_slots)

    # The detector looks at multiples of the rule's age, and the next look keeps the error rate.
    recent = ours.monitors.recent
    rate = recent["missed"] / max(ours.clock["age"] % LOOK_ROWS, 1)
    recent["missed"] = round(min(rate, 1.0) * (theirs.clock["age"] % LOOK_ROWS))
    ours.take_weights(theirs, old_slots)
    served.version += 1


def taken(rows: Rows, places: Places) -> Rows:
    """The rows at these places, to be scored."""
    if rows.width >= 0:
        cells = (places[:, None] * rows.width + np.arange(rows.width)).ravel()
    else:
        sizes = rows.starts[places + 1] - rows.starts[places]
        starts = np.append(0, np.cumsum(sizes))
        cells = np.repeat(rows.starts[places] - starts[:-1], sizes) + np.arange(starts[-1])
        cells = np.append(cells, np.arange(WIDTH))  # Kernels read whole vectors.
        rows = rows._replace(starts=starts, slots=rows.slots[cells], owners=rows.owners[cells])
    if len(rows.doubles):
        return rows._replace(size=len(places), doubles=frozen(rows.doubles[cells], np.float64))
    return rows._replace(size=len(places), singles=frozen(rows.singles[cells], np.float32))


def _sliced(rows: Rows, start: int, stop: int) -> Rows:
    if rows.width < 0:
        starts, extents = rows.starts[start : stop + 1], rows.extents[start:stop]
        return rows._replace(size=stop - start, starts=starts, extents=extents)
    cells = slice(start * rows.width, stop * rows.width)
    return rows._replace(
        size=stop - start, doubles=rows.doubles[cells], singles=rows.singles[cells]
    )
