"""The rule `auto`: scale a row, blend the members' margins, then let each member learn."""

import numpy as np
from numpy.typing import NDArray

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Slots
from dogvane.jit.compiling import inline, part, widened
from dogvane.jit.lanes import decay, each, greater, load, prefetch, store, where
from dogvane.rules.auto import members as bank
from dogvane.rules.auto.blend import blend, judge_many, judge_two, review
from dogvane.rules.auto.scaler import BIAS_INPUT, THINNING, note_row, scale_row, unit_for
from dogvane.rules.decision import choose, odds_of
from dogvane.rules.layout import (
    BELIEF,
    MEAN,
    MEMBER_COLUMNS,
    NOW,
    SCORE,
    SERVED_AT,
    SERVED_CLASS,
    SERVED_FRESH,
    SERVED_HEADS,
    VARIANCE,
    Learner,
    Span,
    Tuning,
    admit,
    weight_of,
)

_CACHED_SLOTS = 2048
LARGEST_WEIGHT = 1e4
"""A heavier row would leave a filter no variance, and so nothing more to learn."""


@inline
def _luck(age: int) -> float:
    """A number in (0, 1) for each row. The golden ratio spreads them evenly over any period."""
    return ((age * 2654435769 & 0xFFFFFFFF) + 0.5) / 2**32


@inline
def _fetch(learner: Learner, rows: Rows, row: int) -> None:
    """Have a sparse row's weights on their way from memory while the row before it is learned."""
    for cell in range(rows.starts[row], rows.starts[row + 1]):
        at = (max(rows.slots[cell], ~rows.slots[cell]) + 1) * MEMBER_COLUMNS
        for column in (NOW, MEAN, VARIANCE):
            prefetch(learner.members, at + column)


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


@part
def learn_rows(learner: Learner, tuning: Tuning, span: Span, odds: NDArray[np.float32]) -> None:
    rows, answers, start, stop, chosen = span
    clock, marks, jury = learner.clock[0], learner.marks, learner.jury
    for row in range(max(start, 0), stop):
        truth, known, luck = widened(answers.codes[row]), clock.heads, _luck(clock.age)
        weight, sign = min(weight_of(answers, row), LARGEST_WEIGHT), 2.0 * truth - 1.0
        admit(learner, rows, row)
        if rows.width < 0 and clock.slots > _CACHED_SLOTS and row + 1 < rows.size:
            _fetch(learner, rows, row + 1)
        if tuning.many:
            clock.heads = max(known, truth + 1)
        feed = THINNING if luck * THINNING > THINNING - 1 else 0.0
        slots, count, squared = scale_row(learner.scaler, rows, row, clock.age, tuning.bias, feed)
        unit = unit_for(squared, learner.usual)
        note_row(learner.usual, squared, truth, clock.age)
        for head in range(clock.heads):
            bank.mark(learner, head, slots, rows.inputs, count, unit)
        chosen[row - start] = choose(tuning, marks, known)
        odds[row - start] = odds_of(tuning, marks, known, truth)

        # Members are judged by what they said when asked. By now a fast one may have learned this
        # row's answer from its neighbours, which would not have helped whoever was asking.
        judged, first = marks, 0
        if len(answers.served) and answers.served[row, SERVED_CLASS] >= 0:
            served = answers.served[row]
            if served[SERVED_FRESH]:
                judged, first, known = answers.marks, served[SERVED_AT], served[SERVED_HEADS]
        if tuning.many:
            if known > max(truth, 1):
                judge_many(jury, judged, first, known, truth, weight)
            _expect_many(marks, clock.heads, truth)
        else:
            _expect_two(marks, sign)
            judge_two(jury, judged, first, sign, weight)
        if unit > 0:
            scaled = (slots, rows.inputs, count, unit)
            for head in range(clock.heads):
                if tuning.many:
                    sign = 1.0 if head == truth else -1.0
                bank.step(learner, head, scaled, squared * unit * unit, sign, weight, luck)
        clock.age += 1
        clock.work += count
        clock.longest = max(clock.longest, count)
        if clock.age % 8 == 0 or clock.age < 256:
            review(jury)
            if clock.age % 32 == 0:
                bank.sweep(learner)


@part
def score_row(learner: Learner, tuning: Tuning, rows: Rows, row: int) -> tuple[Slots, int, float]:
    """Mark a row without learning it."""
    clock = learner.clock[0]
    slots, count, squared = scale_row(learner.scaler, rows, row, clock.age, tuning.bias, -1.0)
    unit = unit_for(squared, learner.usual)
    for head in range(clock.heads):
        bank.mark(learner, head, slots, rows.inputs, count, unit)
    return slots, count, unit


@inline
def _weight(learner: Learner, head: int, place: int) -> float:
    now = load(learner.members, (head, place, NOW)) * load(learner.factors, (head, bank.SCALE))
    return blend(learner.jury, now, load(learner.members, (head, place, MEAN)))


@inline
def common_score(marks: Floats, heads: int) -> float:
    """A softmax ignores what all classes share, so that is taken out of all that is shown."""
    common = 0.0
    for head in range(heads):
        common += marks[head, SCORE]
    return common / heads if heads > 1 else 0.0


@part
def direction(learner: Learner, into: Floats, biases: Floats) -> None:
    """The blend, which is itself one linear model."""
    clock, marks = learner.clock[0], learner.marks
    for place in range(clock.slots + 1):
        for head in range(clock.heads):
            marks[head, SCORE] = _weight(learner, head, place)
        common = common_score(marks, clock.heads)
        for head in range(clock.heads):
            if place:
                into[head, place - 1] = marks[head, SCORE] - common
            else:
                biases[head] = (marks[head, SCORE] - common) * BIAS_INPUT


@part
def steady_direction(learner: Learner, slots: int, into: Floats, biases: Floats) -> None:
    """One chain's mean. Unlike the blend, it does not jump when the shares move."""
    clock, members = learner.clock[0], learner.members
    for head in range(clock.heads):
        biases[head] = members[head, 0, MEAN + bank.WATCHED]
        for slot in range(slots):
            into[head, slot] = members[head, slot + 1, MEAN + bank.WATCHED]


@part
def contributions(learner: Learner, tuning: Tuning, rows: Rows, row: int, head: int) -> int:
    """Leave each slot of the row in `rows.places` and its share of the score in `rows.inputs`."""
    slots, count, unit = score_row(learner, tuning, rows, row)
    heads, marks = learner.clock[0].heads, learner.marks
    for i in range(count - 1):
        for other in range(heads):
            marks[other, SCORE] = _weight(learner, other, slots[i] + 1)
        rows.places[i] = slots[i]
        rows.inputs[i] *= (marks[head, SCORE] - common_score(marks, heads)) * unit
    return count - 1
