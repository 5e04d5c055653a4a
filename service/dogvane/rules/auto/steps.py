"""The rule `auto`: scale a row, blend the members' margins, then let each member learn."""

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiling import inline, part, widened
from dogvane.jit.lanes import decay, each, greater, load, prefetch, store, where
from dogvane.rules.auto import members
from dogvane.rules.auto.blend import blended, judge_many, judge_two, review
from dogvane.rules.auto.scaler import BIAS_INPUT, THINNING, note_row, scale_row, unit_for
from dogvane.rules.auto.state import BELIEF, MEAN, MEMBER_COLUMNS, NOW, VARIANCE, State
from dogvane.rules.block import (
    SERVED_AT,
    SERVED_CLASS,
    SERVED_FRESH,
    SERVED_HEADS,
    Span,
    Task,
    Trace,
    admit,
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
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        at = (max(rows.slots[cell], ~rows.slots[cell]) + 1) * MEMBER_COLUMNS
        for column in (NOW, MEAN, VARIANCE):
            prefetch(state.members, at + column)


@inline
def _expect_two(marks: Floats, sign: float) -> None:
    """Note how much probability each filter gave to the wrong side."""
    logit = sign * load(marks, (0, NOW))
    e = decay(greater(logit, 0.0 - logit))
    store(marks, (0, BELIEF), where(logit > 0.0, e, 1.0) / (1.0 + e))


@part
def _expect_many(marks: Floats, heads: int, truth: int) -> None:
    top, mass = load(marks, (0, NOW)), each(0.0)
    for head in range(1, heads):
        top = greater(load(marks, (head, NOW)), top)
    for head in range(heads):
        e = decay(top - load(marks, (head, NOW)))
        store(marks, (head, BELIEF), e)
        mass += e
    for head in range(heads):
        belief = load(marks, (head, BELIEF)) / mass
        store(marks, (head, BELIEF), 1.0 - belief if head == truth else belief)


Marked = tuple[Slots, int, float, float]
"""A scaled row's slots, their count with the bias, its unit, and its squared length.
Its values are in `rows.inputs`."""


@inline
def mark_row(state: State, task: Task, rows: Rows, row: int, truth: int) -> Marked:
    """Score a row that is about to be learned as `truth`, or with −1, one that is not."""
    clock, feed = state.clock[0], -1.0
    if truth >= 0:
        admit(state.clock, rows, row)
        if rows.width < 0 and clock.slots > _CACHED_SLOTS and row + 1 < rows.size:
            _fetch(state, rows, row + 1)
        if task.many:
            clock.heads = max(clock.heads, truth + 1)
        feed = THINNING if _luck(clock.age) * THINNING > THINNING - 1 else 0.0
    slots, count, squared = scale_row(state.scaler, rows, row, clock.age, task.bias, feed)
    unit = unit_for(squared, state.usual)
    for head in range(clock.heads):
        members.mark(state, head, slots, rows.inputs, count, unit)
    return slots, count, unit, squared


@inline
def learn_marked(
    state: State, task: Task, span: Span, row: int, marked: Marked, known: int
) -> None:
    """`known` is the number of heads before the row was marked."""
    rows, answers, (slots, count, unit, squared) = span.rows, span.answers, marked
    clock, marks, blend = state.clock[0], state.marks, state.blend
    truth, luck = widened(answers.codes[row]), _luck(clock.age)
    weight, sign = min(weight_of(answers, row), LARGEST_WEIGHT), 2.0 * truth - 1.0
    note_row(state.usual, squared, truth, clock.age)

    # Members are judged by what they said when asked. By now a fast one may have learned this
    # row's answer from its neighbours, which would not have helped whoever was asking.
    judged, first = marks, 0
    if len(answers.served) and answers.served[row, SERVED_CLASS] >= 0:
        served = answers.served[row]
        if served[SERVED_FRESH]:
            judged, first, known = answers.marks, served[SERVED_AT], served[SERVED_HEADS]
    if task.many:
        if known > max(truth, 1):
            judge_many(blend, judged, first, known, truth, weight)
        _expect_many(marks, clock.heads, truth)
    else:
        _expect_two(marks, sign)
        judge_two(blend, judged, first, sign, weight)
    if unit > 0:
        scaled = (slots, rows.inputs, count, unit)
        for head in range(clock.heads):
            if task.many:
                sign = 1.0 if head == truth else -1.0
            members.step(state, head, scaled, squared * unit * unit, sign, weight, luck)
    clock.age += 1
    clock.work += count
    clock.longest = max(clock.longest, count)
    if clock.age % 8 == 0 or clock.age < 256:
        review(blend)
        if clock.age % 32 == 0:
            members.sweep(state)


@inline
def trace_row(trace: Trace, k: int, inputs: Floats, marked: Marked) -> None:
    """Leave the span's row k for the monitors, if they want it."""
    (slots, count, _, _), end = marked, trace.starts[k]
    if trace.wanted[k]:
        for i in range(count - 1):
            trace.slots[end + i], trace.inputs[end + i] = slots[i], inputs[i]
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


@inline
def _weight(state: State, head: int, place: int) -> float:
    now = load(state.members, (head, place, NOW)) * load(state.factors, (head, members.SCALE))
    return blended(state.blend, now, load(state.members, (head, place, MEAN)))


@inline
def common_score(state: State, heads: int) -> float:
    """A softmax ignores what all classes share, so that is taken out of all that is shown."""
    common = 0.0
    for head in range(heads):
        common += state.scores[head]
    return common / heads if heads > 1 else 0.0


@part
def direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    """The blend, which is itself one linear model."""
    clock = state.clock[0]
    for place in range(slots + 1):
        for head in range(clock.heads):
            state.scores[head] = _weight(state, head, place)
        common = common_score(state, clock.heads)
        for head in range(clock.heads):
            if place:
                into[head, place - 1] = state.scores[head] - common
            else:
                biases[head] = (state.scores[head] - common) * BIAS_INPUT


@part
def steady_direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    """One chain's mean. Unlike the blend, it does not jump when the shares move."""
    clock = state.clock[0]
    for head in range(clock.heads):
        biases[head] = state.members[head, 0, MEAN + members.WATCHED]
        for slot in range(slots):
            into[head, slot] = state.members[head, slot + 1, MEAN + members.WATCHED]


@part
def explain(state: State, task: Task, rows: Rows, row: int, head: int) -> int:
    slots, count, unit, _ = score_row(state, task, rows, row)
    heads = state.clock[0].heads
    for i in range(count - 1):
        for other in range(heads):
            state.scores[other] = _weight(state, other, slots[i] + 1)
        rows.places[i] = slots[i]
        rows.inputs[i] *= (state.scores[head] - common_score(state, heads)) * unit
    return count - 1
