"""Learning a row: scale it, blend the members' margins, judge them, then let each one learn."""

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiler import inline, kernel, part, unsigned, widened
from dogvane.jit.lanes import WIDTH, Lanes, decay, each, greater, load, prefetch, store, where
from dogvane.rules.auto import extras, fast_members, steady_members
from dogvane.rules.auto.blend import (
    HELD_ROWS,
    OUTLIER_LIMIT,
    PROMPT,
    SLOPE,
    blended,
    judge_many,
    judge_two,
    prefer_strong_priors,
    update_shares,
    update_slopes,
)
from dogvane.rules.auto.curves import allot_curves, bucket_of_input, find_buckets
from dogvane.rules.auto.fast_members import JOINT, JOINT_PLACES
from dogvane.rules.auto.runs import continues_rare_run, discount, note_label
from dogvane.rules.auto.scaler import (
    OUTLIER,
    THINNING,
    label_variety,
    length_factor,
    note_row,
    scale_row,
)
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
    BUCKETS,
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
_TRACKED_ROWS, _LEAST_TRACKED = 512, 1 / 160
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


@kernel
def allot(state: State, rows: Rows, most_curves: int, most_features: int) -> None:
    """Number the curves and the features that are new in a batch, before it is learned."""
    allot_curves(state.curve_of, state.counts, rows, most_curves)
    extras.allot_features(state.extras, rows, most_features)


@inline
def _margins(
    state: State, head: int, row: ScaledRow, inputs: Floats
) -> tuple[Lanes, Lanes, Lanes, bool]:
    """The three vectors of margins before `row.unit`, and whether the row has a blank cell."""
    now, mean, line, bend, lowest = each(0.0), each(0.0), each(0.0), each(0.0), FIRST_CELL
    for i in range(row.size):
        cell, x = unsigned(state.cell_of[head, unsigned(row.slots[i] + 1)]), each(inputs[i])
        now += load(state.fast, (cell, NOW)) * x
        mean += load(state.fast, (cell, MEAN)) * x
        line += load(state.steady, (cell, WEIGHT)) * x
        lowest = min(lowest, cell)
    for i in range(row.curves):
        bend += load(state.curves, (head, state.buckets[i], WEIGHT))
    return now, mean, line + bend, lowest < FIRST_CELL


@inline
def _score_head(state: State, head: int, unit: float, margins: tuple[Lanes, Lanes, Lanes]) -> None:
    """Fill a head's score and marks, with what the row's extras add."""
    now = margins[0] * (load(state.factors, (head, fast_members.SCALE)) * unit)
    mean, steady, plain = margins[1] * unit, margins[2] * unit, 0.0
    if state.extras.totals[0].active:
        more_now, more_mean, more_steady, plain = extras.extras_of(state, head)
        now, mean = now + more_now * unit, mean + more_mean * unit
        steady += more_steady * unit
    state.scores[head] = blended(state.blend, now, mean, steady) + plain
    for at, margin in ((NOW, now), (MEAN, mean), (STEADY, steady)):
        # A member's slope turns its margin into log-odds, so this turns log-odds into its margin.
        share = plain / greater(load(state.blend, (SLOPE, at)), 1.0) if plain else each(0.0)
        store(state.marks, (head, at), margin + share)


@inline
def _is_tracked(state: State) -> bool:
    """Whether a row updates the features' usual contributions. At first all do, then ever fewer.

    Where one class is rare, each row says less, so more of them are taken.
    """
    age, more = state.clock[0].age, min(1 / label_variety(state.usual), 6.0)
    chance = more * max(_TRACKED_ROWS / (age + 1), _LEAST_TRACKED)
    return bool(state.extras.totals[0].features and _sampling_draw(age) < chance)


@inline
def mark_row(state: State, task: Task, rows: Rows, row: int, truth: int) -> ScaledRow:
    """Score a row that is about to be learned as `truth`, or with −1, one that is not."""
    clock, feed, inputs, totals = state.clock[0], -1.0, rows.inputs, state.extras.totals[0]
    known, tracked = clock.slots, False
    if truth >= 0:
        admit(state.clock, rows, row)
        if task.many:
            clock.heads = max(clock.heads, truth + 1)
        elif rows.width < 0 and clock.slots > _CACHED_SLOTS and row + 1 < rows.size:
            _prefetch_row(state, rows, row + 1)
        feed = THINNING if _sampling_draw(clock.age) * THINNING > THINNING - 1 else 0.0
        tracked = _is_tracked(state)
        if state.hold[HELD_ROWS]:
            feed, tracked = 0.0, False
    curves = find_buckets(state, rows, row, truth >= 0)
    limit = state.hold[OUTLIER_LIMIT] or OUTLIER
    slots, size, squared = scale_row(state.scaler, rows, row, clock.age, task.bias, feed, limit)
    unit = length_factor(squared, state.usual)
    scaled = ScaledRow(slots, size, unit, squared, curves, known, tracked)
    complete = rows.leading and size > rows.width >= totals.last_regular
    totals.active = 0
    if tracked or totals.awake or (totals.features and not complete):
        extras.find_extras(state, rows, row, known, truth >= 0, tracked)
    head, allotted = widened(0), truth < 0
    while head < clock.heads:
        now, mean, steady, blank = _margins(state, head, scaled, inputs)
        if blank and not allotted:
            _allot_cells(state, head, slots, size, head == truth or not task.many)
            allotted = True
            continue
        _score_head(state, head, scaled.unit, (now, mean, steady))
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
    held = state.hold[HELD_ROWS] > 0
    note_row(state.usual, scaled.squared, truth, clock.age, held)
    variety = label_variety(state.usual)

    if scaled.tracked:
        extras.track_usual(state, task, span.rows, row, scaled)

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
    if state.extras.totals[0].active:
        # The effects are part of every member, so they are held too, unless labels are prompt.
        free = 0.0 if held and not state.hold[PROMPT] else 1.0
        target = (scaled.known_slots, truth, weight * free, evidence * free)
        extras.learn_extras(state, task, span.rows, row, target)
    clock.age += 1
    clock.longest = max(clock.longest, scaled.size)
    state.counts[0].work += scaled.size
    if held and not len(answers.served):
        state.hold[PROMPT] = 1.0  # Plain samples may be all that comes, and no refit may follow.
    state.hold[HELD_ROWS] -= held
    if clock.age % 8 == 0 or clock.age < 256 or (held and not state.hold[HELD_ROWS]):
        update_slopes(blend, variety * (1 if clock.age < 256 else 8))
        update_shares(blend, state.steady_only, state.usual, state.hold)
        if clock.age % 32 == 0:
            fast_members.sweep(state)


@inline
def trace_row(state: State, trace: Trace, k: int, inputs: Floats, scaled: ScaledRow) -> None:
    """Leave the span's row k for the monitors, if they want it."""
    end, met = trace.starts[k], 0
    for i in range(scaled.size - 1 if trace.wanted[k] else 0):
        bucket = bucket_of_input(state, scaled, i, met)
        trace.slots[unsigned(end)], trace.inputs[unsigned(end)] = scaled.slots[i], inputs[i]
        trace.buckets[unsigned(end)] = bucket % BUCKETS if bucket >= 0 else -1
        end, met = end + 1, met + (bucket >= 0)
    trace.starts[k + 1] = end


@part
def learn(state: State, task: Task, span: Span) -> None:
    rows, answers, start, stop, trace = span
    for row in range(max(start, 0), stop):
        truth, known = widened(answers.codes[row]), state.clock[0].heads
        scaled = mark_row(state, task, rows, row, truth)
        trace.chosen[row - start] = choose(task, state.scores, known)
        trace.odds[row - start] = odds_of(task, state.scores, known, truth)
        trace_row(state, trace, row - start, rows.inputs, scaled)
        learn_scaled(state, task, span, row, scaled, known)


@part
def score_row(state: State, task: Task, rows: Rows, row: int) -> ScaledRow:
    return mark_row(state, task, rows, row, widened(-1))


@inline
def score(state: State, task: Task, rows: Rows, row: int) -> None:
    score_row(state, task, rows, row)
