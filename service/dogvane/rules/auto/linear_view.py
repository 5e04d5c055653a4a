"""The blend as one linear model with curves: its weights, and each feature's share of a score."""

import math

from dogvane.features.rows import Rows, bounds_of, value_at
from dogvane.jit.arrays import Floats, Singles
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import each, load, total
from dogvane.rules.auto import fast_members
from dogvane.rules.auto.blend import MIX, blended
from dogvane.rules.auto.curves import HIGHEST, LOWEST, bucket_of_input
from dogvane.rules.auto.extras import feature_at, share_of_one
from dogvane.rules.auto.scaler import BIAS_INPUT
from dogvane.rules.auto.state import BLANK, MEAN, NOW, STEADY, WEIGHT, State
from dogvane.rules.auto.steps import score_row
from dogvane.rules.block import BUCKETS, Task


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
def bends(state: State, into: Singles) -> None:
    heads, mix = state.clock[0].heads, load(state.blend, (MIX, STEADY))
    for slot in range(min(into.shape[1], state.clock[0].slots)):
        curve = state.curve_of[slot]
        low, high = state.reach[LOWEST, max(curve, 0)], state.reach[HIGHEST, max(curve, 0)]
        for bucket in range(BUCKETS if curve >= 0 and low <= high else 0):
            at = curve * BUCKETS + min(max(bucket, low), high)
            for head in range(heads):
                state.scores[head] = total(load(state.curves, (head, at, WEIGHT)) * mix)
            common = _common(state.scores, heads)
            for head in range(heads):
                into[head, slot, bucket, 0] = state.scores[head] - common


@part
def explain(state: State, task: Task, rows: Rows, row: int, head: int) -> int:
    """A number's share is that of its line and its curve together.

    A feature that most rows have is measured from its usual contribution, which counts as part of
    the bias. Otherwise every value of a category would seem to speak against a rare class.
    """
    scaled, heads, found = score_row(state, task, rows, row), state.clock[0].heads, state.scores
    (start, first, size), extras, k, met = bounds_of(rows, row), state.extras, 0, 0
    for i in range(size):
        if math.isnan(value_at(rows, start + i)):
            continue
        slot, bucket = scaled.slots[k], bucket_of_input(state, scaled, k, met)
        feature = feature_at(extras, rows, first + i)
        centred = task.bias > 0 and feature >= 0 and slot < scaled.known_slots
        centred = centred and extras.features[feature].regular > 0
        for other in range(heads):
            found[other] = _weight(state, other, slot + 1) * rows.inputs[k]
            if bucket >= 0:
                bend = load(state.curves, (other, bucket, WEIGHT))
                found[other] += blended(state.blend, each(0.0), each(0.0), bend)
            if centred:
                own, share = (
                    extras.usual[other, feature],
                    share_of_one(extras.features[feature].terms),
                )
                usual = blended(state.blend, load(own, NOW), load(own, MEAN), load(own, STEADY))
                found[other] -= usual * share
        rows.places[k], rows.inputs[k] = slot, (found[head] - _common(found, heads)) * scaled.unit
        k, met = k + 1, met + (bucket >= 0)
    return k
