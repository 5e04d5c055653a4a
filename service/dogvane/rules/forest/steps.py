"""Learning a row under `forest`: collect the opinions, stack them, then let each member learn."""

from typing import NamedTuple

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, Singles
from dogvane.jit.compiler import inline, part, widened
from dogvane.rules.auto import linear_view
from dogvane.rules.auto import steps as auto
from dogvane.rules.auto.blend import BATCH, HELD_ROWS, MIX, ORDERED
from dogvane.rules.auto.runs import continues_rare_run
from dogvane.rules.auto.state import State as AutoState
from dogvane.rules.block import (
    Span,
    Task,
    choose,
    odds_of,
    was_served_too_early,
)
from dogvane.rules.forest import score_angle
from dogvane.rules.forest.batch_trees import trees_margin
from dogvane.rules.forest.explanation import Asked, Walk, walk_to_usual
from dogvane.rules.forest.members import LINEAR_PART, Members, collect_opinions, learn_newest_row
from dogvane.rules.forest.stack import (
    BOOSTED,
    LINEAR,
    MIXED,
    OPINIONS,
    Stack,
    forgetting_rate,
    judge,
    stacked,
)
from dogvane.rules.forest.window import FREE, add_row, read_row


class State(NamedTuple):
    clock: Record
    scores: Floats
    marks: Floats
    """Those that `auto` keeps, then from column OPINIONS on the members' opinions."""
    linear: AutoState
    members: Members
    stack: Stack
    walk: Walk
    steady: bool


@inline
def _shares(linear: AutoState) -> tuple[float, float, float]:
    """Of the stack, which is the live member, and of the two members that a refit has frozen."""
    if not linear.hold[HELD_ROWS]:
        return 1.0, 0.0, 0.0
    ordered, batch = linear.blend[MIX, ORDERED], linear.blend[MIX, BATCH]
    return 1.0 - ordered - batch, ordered, batch


@part
def _score_heads(state: State, many: bool, heads: int) -> None:
    """Fill the scores and marks for the row that `auto` has scored and the window has read."""
    linear, marks = state.linear, state.marks[:heads]
    live, ordered, batch = _shares(linear)
    held = linear.hold[HELD_ROWS] > 0
    for head in range(heads if held else 0):
        frozen = ordered * linear.marks[head, ORDERED] + batch * linear.marks[head, BATCH]
        linear.scores[head] = (linear.scores[head] - frozen) / live
    collect_opinions(state.members, linear.scores, many, state.steady, marks)
    for head in range(heads):
        state.scores[head] = stacked(state.stack, marks, head)
        for column in range(OPINIONS):
            marks[head, column] = linear.marks[head, column]
        if held:
            trees = trees_margin(state.members, head)
            marks[head, BATCH] = LINEAR_PART * marks[head, BATCH] + trees
            frozen = ordered * marks[head, ORDERED] + batch * marks[head, BATCH]
            state.scores[head] = live * state.scores[head] + frozen


@inline
def _note_turn(state: State, task: Task, head: int, known: int) -> None:
    members, label = state.members, head if task.many else 1
    whole = odds_of(task, state.scores, known, label)
    linear = odds_of(task, state.linear.scores, known, label)
    score_angle.note(members.angle, members.boosted, members.window.row, head, (whole, linear))


@part
def learn(state: State, task: Task, span: Span) -> None:
    rows, answers, start, stop, trace = span
    clock, linear, window = state.clock[0], state.linear, state.members.window
    for row in range(max(start, 0), stop):
        truth, known = widened(answers.codes[row]), clock.heads
        scaled = auto.mark_row(linear, task, rows, row, truth)
        read_row(window, rows, row)
        judged = state.marks[:known]
        _score_heads(state, task.many, known)
        trace.chosen[row - start] = choose(task, state.scores, known)
        trace.odds[row - start] = odds_of(task, state.scores, known, truth)
        if known and clock.age % score_angle.SAMPLED_ROWS == 0:
            _note_turn(state, task, clock.age // score_angle.SAMPLED_ROWS % known, known)
        auto.trace_row(linear, trace, row - start, rows.inputs, scaled)
        weight = auto.guarded_weight(linear, answers, row)
        evidence = 0.0 if continues_rare_run(linear, truth) else weight
        auto.learn_scaled(linear, task, span, row, scaled, known)

        # A late label is compared with the opinions that were served, not with those of today.
        lag = 0
        if len(answers.served) and answers.served[row].chosen >= 0:
            served = answers.served[row]
            lag = served.lag
            if served.fresh and not was_served_too_early(answers, row, clock.age - 1):
                judged = answers.marks[served.first_head :][: served.heads]
                evidence = weight
        judge(state.stack, judged, task.many, truth, evidence, forgetting_rate(lag, state.steady))
        add_row(window, rows, row, truth, weight)
        learn_newest_row(state.members, known, clock.heads, task.many)


@inline
def score(state: State, task: Task, rows: Rows, row: int) -> None:
    heads = state.clock[0].heads
    auto.score_row(state.linear, task, rows, row)
    read_row(state.members.window, rows, row)
    _score_heads(state, task.many, heads)


@inline
def explain(state: State, task: Task, rows: Rows, row: int, head: int) -> int:
    """A feature's share of the linear member, times its weight in the stack, plus the others'."""
    members, (live, ordered, batch) = state.members, _shares(state.linear)
    weights, frozen = state.stack.weights[MIXED], ordered + LINEAR_PART * batch
    marks = state.marks[: state.clock[0].heads]
    score(state, task, rows, row)
    asked = Asked(state.linear.scores, task.many, state.steady, marks, head, (live, batch))
    walk_to_usual(state.walk, members, state.stack, asked)
    count = linear_view.explain(state.linear, task, rows, row, head)
    for i in range(count):
        rows.inputs[i] *= live * (weights[LINEAR] + LINEAR_PART * weights[BOOSTED]) + frozen
        column = members.window.column_of[rows.places[i]]
        if column != FREE:
            rows.inputs[i] += state.walk.shares[column]
            state.walk.shares[column] = 0.0
    return count


@inline
def turn_beyond(state: State, renewed: bool) -> tuple[float, float]:
    members, clock = state.members, state.clock[0]
    rows = members.window.counters[0].rows
    return score_angle.end_block(members.angle, members.boosted, clock.heads, rows, renewed)


@inline
def direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    linear_view.direction(state.linear, slots, into, biases)


@inline
def steady_direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    linear_view.steady_direction(state.linear, slots, into, biases)


@inline
def bends(state: State, into: Singles) -> None:
    linear_view.bends(state.linear, into)
