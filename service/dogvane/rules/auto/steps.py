"""Learning a row: scale it, blend the members' margins, judge them, then let each one learn."""

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import Lanes, decay, each, greater, load, prefetch, store, where
from dogvane.rules.auto import fast_members, steady_members
from dogvane.rules.auto.blend import (
    blended,
    favour_the_wary,
    judge_many,
    judge_two,
    review,
    share_out,
)
from dogvane.rules.auto.cells import allot
from dogvane.rules.auto.curves import find_buckets
from dogvane.rules.auto.runs import discount, is_clump, note_label
from dogvane.rules.auto.scaler import THINNING, note_row, scale_row, unit_for, variety_of
from dogvane.rules.auto.state import (
    AGILE_COLUMNS,
    BELIEF,
    FIRST_CELL,
    MEAN,
    NOW,
    STEADY,
    STEADY_BELIEF,
    STEADY_COLUMNS,
    WEIGHT,
    Marked,
    State,
)
from dogvane.rules.block import (
    SERVED_AT,
    SERVED_CLASS,
    SERVED_FRESH,
    SERVED_HEADS,
    Answers,
    Span,
    Task,
    Trace,
    admit,
    is_outgrown,
    weight_of,
)
from dogvane.rules.decision import choose, odds_of

_CACHED_SLOTS = 2048
LARGEST_WEIGHT = 1e4
"""A heavier row would leave a filter no variance, and so nothing more to learn."""


@inline
def _luck(age: int) -> float:
    """A number in (0, 1) for each row. The golden ratio spreads them evenly over any period."""
    return ((age * 2654435769 & 0xFFFFFFFF) + 0.5) / 2**32


@inline
def _fetch(state: State, rows: Rows, row: int) -> None:
    """Have a sparse row's weights on their way from memory while the row before it is learned."""
    for at in range(rows.starts[row], rows.starts[row + 1]):
        cell = state.cell_of[0, max(rows.slots[at], ~rows.slots[at]) + 1]
        prefetch(state.steady, cell * STEADY_COLUMNS)
        for column in (NOW, MEAN):
            prefetch(state.agile, cell * AGILE_COLUMNS + column)


@inline
def _expect_two(marks: Floats, at: int, into: int, sign: float) -> None:
    """Note how much probability each filter gave to the wrong side."""
    logit = sign * load(marks, (0, at))
    e = decay(greater(logit, 0.0 - logit))
    store(marks, (0, into), where(logit > 0.0, e, 1.0) / (1.0 + e))


@part
def _expect_many(marks: Floats, heads: int, at: int, into: int, truth: int) -> None:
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
    state: State, head: int, row: Marked, inputs: Floats
) -> tuple[Lanes, Lanes, Lanes, bool]:
    """Note all the members' margins on a row. Gives them, and whether it has a blank cell."""
    now, mean, line, bend, lowest = each(0.0), each(0.0), each(0.0), each(0.0), FIRST_CELL
    for i in range(row.size):
        cell, x = unsigned(state.cell_of[head, unsigned(row.slots[i] + 1)]), each(inputs[i])
        now += load(state.agile, (cell, NOW)) * x
        mean += load(state.agile, (cell, MEAN)) * x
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
def mark_row(state: State, task: Task, rows: Rows, row: int, truth: int) -> Marked:
    """Score a row that is about to be learned as `truth`, or with −1, one that is not."""
    clock, feed, inputs = state.clock[0], -1.0, rows.inputs
    if truth >= 0:
        admit(state.clock, rows, row)
        if task.many:
            clock.heads = max(clock.heads, truth + 1)
        elif rows.width < 0 and clock.slots > _CACHED_SLOTS and row + 1 < rows.size:
            _fetch(state, rows, row + 1)
        feed = THINNING if _luck(clock.age) * THINNING > THINNING - 1 else 0.0
    curves = find_buckets(state, rows, row, truth >= 0)
    slots, size, squared = scale_row(state.scaler, rows, row, clock.age, task.bias, feed)
    marked = Marked(slots, size, unit_for(squared, state.usual), squared, curves)
    head, allotted = widened(0), truth < 0
    while head < clock.heads:
        now, mean, slow, blank = _margins(state, head, marked, inputs)
        if blank and not allotted:
            allot(state, head, slots, size, head == truth or not task.many)
            allotted = True
            continue
        state.scores[head] = blended(state.blend, now, mean, slow)
        head, allotted = head + 1, truth < 0
    return marked


@inline
def guarded_weight(state: State, answers: Answers, row: int) -> float:
    """What the next row to be learned counts for."""
    weight = min(weight_of(answers, row), LARGEST_WEIGHT)
    return weight * discount(state, widened(answers.codes[row]))


@inline
def learn_marked(
    state: State, task: Task, span: Span, row: int, marked: Marked, known: int
) -> None:
    """`known` is the number of heads before the row was marked."""
    inputs, answers = span.rows.inputs, span.answers
    clock, marks, blend = state.clock[0], state.marks, state.blend
    truth, luck = widened(answers.codes[row]), _luck(clock.age)
    weight, sign = guarded_weight(state, answers, row), 2.0 * truth - 1.0
    evidence = 0.0 if is_clump(state, truth) else weight
    note_label(state, truth)
    note_row(state.usual, marked.squared, truth, clock.age)
    variety = variety_of(state.usual)

    # Members are judged by what they said when asked. By now a fast one may have learned this
    # row's answer from its neighbours, which would not have helped whoever was asking.
    judged, first = marks, 0
    if len(answers.served) and answers.served[row, SERVED_CLASS] >= 0:
        served = answers.served[row]
        if is_outgrown(answers, row, clock.age):
            evidence = 0.0
            favour_the_wary(blend)
        elif served[SERVED_FRESH]:
            judged, first, known = answers.marks, served[SERVED_AT], served[SERVED_HEADS]
            evidence = weight
    if task.many:
        if known > max(truth, 1):
            judge_many(blend, judged, first, known, truth, weight, evidence)
        _expect_many(marks, clock.heads, widened(NOW), widened(BELIEF), truth)
        _expect_many(marks, clock.heads, widened(STEADY), widened(STEADY_BELIEF), truth)
    else:
        _expect_two(marks, NOW, BELIEF, sign)
        _expect_two(marks, STEADY, STEADY_BELIEF, sign)
        judge_two(blend, judged, first, sign, weight, evidence)
    if marked.unit > 0:
        for head in range(clock.heads):
            if task.many:
                sign = 1.0 if head == truth else -1.0
            fast_members.step(state, head, marked, inputs, (sign, weight, luck, variety))
            steady_members.step(state, head, marked, inputs, (sign, weight, luck, variety))
    clock.age += 1
    clock.longest = max(clock.longest, marked.size)
    state.counts[0].work += marked.size
    if clock.age % 8 == 0 or clock.age < 256:
        review(blend, variety * (1 if clock.age < 256 else 8))
        share_out(blend, state.steady_only, state.usual)
        if clock.age % 32 == 0:
            fast_members.sweep(state)


@inline
def trace_row(trace: Trace, k: int, inputs: Floats, marked: Marked) -> None:
    """Leave the span's row k for the monitors, if they want it."""
    slots, count, end = marked.slots, marked.size, trace.starts[k]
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
        marked = mark_row(state, task, rows, row, truth)
        trace.chosen[row - start] = choose(task, state.scores, known)
        trace.odds[row - start] = odds_of(task, state.scores, known, truth)
        trace_row(trace, row - start, rows.inputs, marked)
        learn_marked(state, task, span, row, marked, known)


@part
def score_row(state: State, task: Task, rows: Rows, row: int) -> Marked:
    return mark_row(state, task, rows, row, widened(-1))


@inline
def score(state: State, task: Task, rows: Rows, row: int) -> None:
    score_row(state, task, rows, row)
