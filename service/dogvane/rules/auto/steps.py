"""Learning a row: scale it, blend the members' margins, judge them, then let each one learn."""

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import WIDTH, Lanes, decay, each, greater, load, prefetch, store, where
from dogvane.rules.auto import fast_members, steady_members
from dogvane.rules.auto.blend import (
    blended,
    judge_many,
    judge_two,
    prefer_strong_priors,
    update_shares,
    update_slopes,
)
from dogvane.rules.auto.curves import find_buckets
from dogvane.rules.auto.fast_members import JOINT, JOINT_PLACES
from dogvane.rules.auto.runs import continues_rare_run, discount, note_label
from dogvane.rules.auto.scaler import THINNING, label_variety, length_factor, note_row, scale_row
from dogvane.rules.auto.state import (
    FAST_COLUMNS,
    FAST_MISS,
    FIRST_CELL,
    MEAN,
    NOW,
    STEADY,
    STEADY_COLUMNS,
    STEADY_MISS,
    VARIANCE,
    WEIGHT,
    ScaledRow,
    State,
)
from dogvane.rules.block import (
    Answers,
    Span,
    Task,
    Trace,
    admit,
    choose,
    odds_of,
    was_served_too_early,
    weight_of,
)

SHARED_PLACES = 1024
"""This many of the oldest places, which are the common ones, get a weight in every class."""
CELL_BYTES = 8 * FAST_COLUMNS + 4 * STEADY_COLUMNS + 1


@part
def _allot_cells(state: State, head: int, slots: Slots, size: int, own: bool) -> None:
    """Give a head cells for a row's slots. `own` says whether the row is of the head's class.

    With many classes, a rare word or value gets a weight only in the classes that it was seen with.
    """
    counts = state.counts[0]
    for i in range(size):
        # The bias stands last, and must not be the one for which no room is left.
        place = slots[i - 1 if i else size - 1] + 1
        blank, cell = state.cell_of[head, place], counts.cells
        if blank >= FIRST_CELL or cell == len(state.fast) or not (own or place < SHARED_PLACES):
            continue
        for column in range(0, FAST_COLUMNS, WIDTH):
            store(state.fast, (cell, column), load(state.fast, (blank, column)))
        for column in range(0, STEADY_COLUMNS, WIDTH):
            store(state.steady, (cell, column), load(state.steady, (blank, column)))
        if place < JOINT_PLACES:
            state.fast[cell, VARIANCE + JOINT] = 0.0
        state.cell_of[head, place], state.cell_heads[cell] = cell, head
        counts.cells += 1


_CACHED_SLOTS = 2048
LARGEST_WEIGHT = 1e4
"""A heavier row would leave a filter no variance, and so nothing more to learn."""


@inline
def _sampling_draw(age: int) -> float:
    """A number in (0, 1) for each row. The golden ratio spreads them evenly over any period."""
    return ((age * 2654435769 & 0xFFFFFFFF) + 0.5) / 2**32


@inline
def _prefetch_row(state: State, rows: Rows, row: int) -> None:
    """Start loading a sparse row's weights into the cache while the row before it is learned."""
    for at in range(rows.starts[row], rows.starts[row + 1]):
        cell = state.cell_of[0, max(rows.slots[at], ~rows.slots[at]) + 1]
        prefetch(state.steady, cell * STEADY_COLUMNS)
        for column in (NOW, MEAN):
            prefetch(state.fast, cell * FAST_COLUMNS + column)


@inline
def _note_misses_of_two(marks: Floats, at: int, into: int, sign: float) -> None:
    """Note how much probability each filter gave to the wrong side."""
    logit = sign * load(marks, (0, at))
    e = decay(greater(logit, 0.0 - logit))
    store(marks, (0, into), where(logit > 0.0, e, 1.0) / (1.0 + e))


@part
def _note_misses_of_many(marks: Floats, heads: int, at: int, into: int, truth: int) -> None:
    top, mass = load(marks, (0, at)), each(0.0)
    for head in range(1, heads):
        top = greater(load(marks, (head, at)), top)
    for head in range(heads):
        e = decay(top - load(marks, (head, at)))
        store(marks, (head, into), e)
        mass += e
    for head in range(heads):
        belief = load(marks, (head, into)) / mass
        store(marks, (head, into), 1.0 - belief if head == truth else belief)


@inline
def _margins(
    state: State, head: int, row: ScaledRow, inputs: Floats
) -> tuple[Lanes, Lanes, Lanes, bool]:
    """Note all the members' margins on a row. Gives them, and whether it has a blank cell."""
    now, mean, line, bend, lowest = each(0.0), each(0.0), each(0.0), each(0.0), FIRST_CELL
    for i in range(row.size):
        cell, x = unsigned(state.cell_of[head, unsigned(row.slots[i] + 1)]), each(inputs[i])
        now += load(state.fast, (cell, NOW)) * x
        mean += load(state.fast, (cell, MEAN)) * x
        line += load(state.steady, (cell, WEIGHT)) * x
        lowest = min(lowest, cell)
    for i in range(row.curves):
        bend += load(state.curves, (head, state.buckets[i], WEIGHT))
    now *= load(state.factors, (head, fast_members.SCALE)) * row.unit
    mean, slow = mean * row.unit, (line + bend) * row.unit
    store(state.marks, (head, NOW), now)
    store(state.marks, (head, MEAN), mean)
    store(state.marks, (head, STEADY), slow)
    return now, mean, slow, lowest < FIRST_CELL


@inline
def mark_row(state: State, task: Task, rows: Rows, row: int, truth: int) -> ScaledRow:
    """Score a row that is about to be learned as `truth`, or with −1, one that is not."""
    clock, feed, inputs = state.clock[0], -1.0, rows.inputs
    if truth >= 0:
        admit(state.clock, rows, row)
        if task.many:
            clock.heads = max(clock.heads, truth + 1)
        elif rows.width < 0 and clock.slots > _CACHED_SLOTS and row + 1 < rows.size:
            _prefetch_row(state, rows, row + 1)
        feed = THINNING if _sampling_draw(clock.age) * THINNING > THINNING - 1 else 0.0
    curves = find_buckets(state, rows, row, truth >= 0)
    slots, size, squared = scale_row(state.scaler, rows, row, clock.age, task.bias, feed)
    scaled = ScaledRow(slots, size, length_factor(squared, state.usual), squared, curves)
    head, allotted = widened(0), truth < 0
    while head < clock.heads:
        now, mean, slow, blank = _margins(state, head, scaled, inputs)
        if blank and not allotted:
            _allot_cells(state, head, slots, size, head == truth or not task.many)
            allotted = True
            continue
        state.scores[head] = blended(state.blend, now, mean, slow)
        head, allotted = head + 1, truth < 0
    return scaled


@inline
def guarded_weight(state: State, answers: Answers, row: int) -> float:
    """A row's weight, capped, and discounted if its label continues an improbable run."""
    weight = min(weight_of(answers, row), LARGEST_WEIGHT)
    return weight * discount(state, widened(answers.codes[row]))


@inline
def learn_scaled(
    state: State, task: Task, span: Span, row: int, scaled: ScaledRow, known: int
) -> None:
    """`known` is the number of heads before the row was marked."""
    inputs, answers = span.rows.inputs, span.answers
    clock, marks, blend = state.clock[0], state.marks, state.blend
    truth, draw = widened(answers.codes[row]), _sampling_draw(clock.age)
    weight, sign = guarded_weight(state, answers, row), 2.0 * truth - 1.0
    evidence = 0.0 if continues_rare_run(state, truth) else weight
    note_label(state, truth)
    note_row(state.usual, scaled.squared, truth, clock.age)
    variety = label_variety(state.usual)

    # Members are judged by what they said when asked. By now a fast one may have learned this
    # row's answer from its neighbours, which would not have helped whoever was asking.
    judged, first = marks, 0
    if len(answers.served) and answers.served[row].chosen >= 0:
        served = answers.served[row]
        if was_served_too_early(answers, row, clock.age):
            evidence = 0.0
            prefer_strong_priors(blend)
        elif served.fresh:
            judged, first, known = answers.marks, served.first_head, served.heads
            evidence = weight
    if task.many:
        if known > max(truth, 1):
            judge_many(blend, judged, first, known, truth, weight, evidence)
        _note_misses_of_many(marks, clock.heads, widened(NOW), widened(FAST_MISS), truth)
        _note_misses_of_many(marks, clock.heads, widened(STEADY), widened(STEADY_MISS), truth)
    else:
        _note_misses_of_two(marks, NOW, FAST_MISS, sign)
        _note_misses_of_two(marks, STEADY, STEADY_MISS, sign)
        judge_two(blend, judged, first, sign, weight, evidence)
    if scaled.unit > 0:
        for head in range(clock.heads):
            if task.many:
                sign = 1.0 if head == truth else -1.0
            fast_members.step(state, head, scaled, inputs, (sign, weight, draw, variety))
            steady_members.step(state, head, scaled, inputs, (sign, weight, draw, variety))
    clock.age += 1
    clock.longest = max(clock.longest, scaled.size)
    state.counts[0].work += scaled.size
    if clock.age % 8 == 0 or clock.age < 256:
        update_slopes(blend, variety * (1 if clock.age < 256 else 8))
        update_shares(blend, state.steady_only, state.usual)
        if clock.age % 32 == 0:
            fast_members.sweep(state)


@inline
def trace_row(trace: Trace, k: int, inputs: Floats, scaled: ScaledRow) -> None:
    """Leave the span's row k for the monitors, if they want it."""
    slots, count, end = scaled.slots, scaled.size, trace.starts[k]
    if trace.wanted[k]:
        for i in range(count - 1):
            trace.slots[unsigned(end + i)], trace.inputs[unsigned(end + i)] = slots[i], inputs[i]
        end += count - 1
    trace.starts[k + 1] = end


@part
def learn(state: State, task: Task, span: Span) -> None:
    rows, answers, start, stop, trace = span
    for row in range(max(start, 0), stop):
        truth, known = widened(answers.codes[row]), state.clock[0].heads
        scaled = mark_row(state, task, rows, row, truth)
        trace.chosen[row - start] = choose(task, state.scores, known)
        trace.odds[row - start] = odds_of(task, state.scores, known, truth)
        trace_row(trace, row - start, rows.inputs, scaled)
        learn_scaled(state, task, span, row, scaled, known)


@part
def score_row(state: State, task: Task, rows: Rows, row: int) -> ScaledRow:
    return mark_row(state, task, rows, row, widened(-1))


@inline
def score(state: State, task: Task, rows: Rows, row: int) -> None:
    score_row(state, task, rows, row)
