"""The blend as one linear model with curves: its weights, and each feature's share of a score."""

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import each, load
from dogvane.rules.auto import fast_members
from dogvane.rules.auto.blend import blended
from dogvane.rules.auto.curves import BUCKETS
from dogvane.rules.auto.scaler import BIAS_INPUT
from dogvane.rules.auto.state import BLANK, MEAN, NOW, WEIGHT, State
from dogvane.rules.auto.steps import score_row
from dogvane.rules.block import Task


@inline
def _weight(state: State, head: int, place: int) -> float:
    cell = state.cell_of[head, place]
    if cell == BLANK:
        return 0.0
    now = load(state.fast, (cell, NOW)) * load(state.factors, (head, fast_members.SCALE))
    mean, steady = load(state.fast, (cell, MEAN)), load(state.steady, (cell, WEIGHT))
    return blended(state.blend, now, mean, steady)


@inline
def _common(scores: Floats, heads: int) -> float:
    """A softmax ignores what all classes share, so that is taken out of all that is shown."""
    common = 0.0
    for head in range(heads):
        common += scores[head]
    return common / heads if heads > 1 else 0.0


@part
def direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    heads, found = state.clock[0].heads, state.scores
    if heads == 1:
        biases[0] = _weight(state, widened(0), widened(0)) * BIAS_INPUT
        for slot in range(slots):
            into[0, unsigned(slot)] = _weight(state, widened(0), slot + 1)
        return
    for place in range(slots + 1):
        for head in range(heads):
            found[head] = _weight(state, head, place)
        common = _common(found, heads)
        for head in range(heads):
            if place:
                into[head, place - 1] = found[head] - common
            else:
                biases[head] = (found[head] - common) * BIAS_INPUT


@part
def steady_direction(state: State, slots: int, into: Floats, biases: Floats) -> None:
    """One chain's mean. Unlike the blend, it does not jump when the shares move."""
    for head in range(state.clock[0].heads):
        cell_of = state.cell_of[head]
        biases[head] = state.fast[cell_of[0], MEAN + fast_members.WATCHED]
        for slot in range(slots):
            into[head, slot] = state.fast[cell_of[slot + 1], MEAN + fast_members.WATCHED]


@part
def explain(state: State, task: Task, rows: Rows, row: int, head: int) -> int:
    """A number's share is that of its line and its curve together."""
    scaled, heads, found = score_row(state, task, rows, row), state.clock[0].heads, state.scores
    met = 0
    for i in range(scaled.size - 1):
        slot, bucket = scaled.slots[i], state.buckets[met]
        # The buckets are in the order of the row's values.
        curved = met < scaled.curves and bucket // BUCKETS == state.curve_of[slot]
        for other in range(heads):
            found[other] = _weight(state, other, slot + 1) * rows.inputs[i]
            if curved:
                bend = load(state.curves, (other, bucket, WEIGHT))
                found[other] += blended(state.blend, each(0.0), each(0.0), bend)
        rows.places[i], rows.inputs[i] = slot, (found[head] - _common(found, heads)) * scaled.unit
        met += curved
    return scaled.size - 1
