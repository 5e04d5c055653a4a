"""A model's weights, by name."""

import heapq

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.model.engine import Engine
from dogvane.model.shapes import ClassState, ClassWeights, Curve, Weights
from dogvane.monitors.state import ANGLE, measured
from dogvane.rules.formula import Formula

LISTED_CODES = 256
_TRACED_AT = np.array([-6.0, -4, -3, -2, -1, 0, 1, 2, 3, 4, 6])
"""Where a curve has a point even without a step, in standard deviations from the mean."""
LISTED_WEIGHTS = 1024
LISTED_IN_ALL = 4096
"""A state's classes share so many between them."""


def listed_states(engine: Engine, asked: int | None) -> list[ClassState]:
    """The weights that a state lists for each head. Call `engine.update_angles` first."""
    if asked is None:
        asked = min(LISTED_WEIGHTS, LISTED_IN_ALL // max(int(engine.clock["heads"]), 1))
    watch = engine.monitors.watch
    surveyed = watch.direction.shape[1] > engine.clock["slots"]
    weights, biases = (watch.direction, watch.biases) if surveyed else engine.direction()
    return _class_states(engine, weights, biases, asked)


def all_weights(engine: Engine, version: int, most: int | None) -> Weights:
    formula, each = engine.formula(), []
    for head, state in enumerate(_class_states(engine, formula.weights, formula.biases, most)):
        named = dict(zip(state.feature_names, state.weights, strict=True))
        each.append(ClassWeights(named, state.bias, _curves(engine, formula, head)))
    shown = ClassWeights({}, 0.0) if (at := shown_head(engine)) is None else each[at]
    classes = dict(zip(engine.classes, each, strict=False)) if engine.many else UNSET
    return Weights(version=version, **asdict(shown), classes=classes)


def shown_head(engine: Engine) -> int | None:
    awaited = engine.many and engine.schema.settings.positive is not None
    head = engine.task.positive if awaited else 0
    return head if 0 <= head < engine.clock["heads"] else None


def _class_states(
    engine: Engine, weights: Floats, biases: Floats, most: int | None
) -> list[ClassState]:
    """Each head's largest weights, in the order of their slots."""
    monitors, vocabulary, schema = engine.monitors, engine.vocabulary, engine.schema
    names = vocabulary.names
    if not names and schema.settings.initial_weights:
        names = [f"x{position}" for position in range(engine.started)]
    # A category or a text has its weights by value or word. Hash buckets wait until they are used.
    idle = np.zeros(len(names), np.bool_)
    idle[vocabulary.field_slots[schema.idle]] = True
    if (start := vocabulary.sizes["buckets_at"]) >= 0:
        idle[start : start + vocabulary.table.buckets] = True
    states = []
    for head in range(engine.clock["heads"]):
        vector, bias = weights[head, : len(names)], float(biases[head])
        length = _length(engine, vector, bias)
        slots = _largest(vector, ~idle | (vector != 0), most)
        listed = [names[slot] for slot in slots.tolist()]
        angle = measured(monitors.watch.turns[head, ANGLE])
        states.append(ClassState(listed, (vector[slots] / length).tolist(), bias / length, angle))
    return states


def _length(engine: Engine, vector: Floats, bias: float) -> float:
    """The divisor of a head's weights when they are shown."""
    if not engine.rule.calibrated:
        return 1.0
    return float(np.sqrt(np.square(vector).sum() + bias * bias)) or 1.0


def _curves(engine: Engine, formula: Formula, head: int) -> dict[str, Curve]:
    """The curve of each number that has varied, with its edges and values in the user's units."""
    curves, scaling, found = formula.curves, formula.scaling, {}
    if curves is None or scaling is None:
        return {}
    length = _length(engine, formula.weights[head], float(formula.biases[head]))
    if not scaling.usual_size:
        return {}
    missing = formula.extras.missing.values() if formula.extras else ()
    usual_sum = formula.biases[head] + sum(_own(one.scaled, head) for one in missing)
    scaled_edges = np.r_[-curves.edges[::-1], 0.0, curves.edges]
    for slot, bends in zip(curves.slots.tolist(), curves.weights[head], strict=True):
        gain, low, high = scaling.gain[slot], scaling.low[slot], scaling.high[slot]
        if not (gain > 0 and low < high):
            continue
        # The least and the greatest value are raw data, which a read token must not get.
        step = 10 ** np.floor(np.log10(min(1 / gain, high - low)))
        low, high = np.floor(low / step) * step, np.ceil(high / step) * step
        origin = scaling.centre[slot] - scaling.shift[slot] / gain
        steps = np.flatnonzero(np.diff(bends))
        edges, bends = origin + scaled_edges[steps] / gain, bends[np.r_[steps, -1]]
        clipped = origin + np.array([-scaling.clip, scaling.clip]) / gain
        kinks = np.r_[low, clipped, origin + _TRACED_AT / gain, high].clip(low, high)
        values, levels = _corners(edges, bends, kinks)
        scaled = (values.clip(*clipped) - origin) * gain
        usual, codes = _usual_and_codes(formula, head, slot)
        # A far value also lengthens its row, and so shrinks all else that is in the score.
        sums = usual_sum - usual + formula.weights[head, slot] * scaled + levels
        others = max(scaling.usual_size - 1, scaling.bias_squared)
        sizes = scaling.own * (others + scaled**2) + (1 - scaling.own) * scaling.usual_size
        effects = sums / np.sqrt(sizes.clip(1e-20)) - usual_sum / np.sqrt(scaling.usual_size)
        found[engine.vocabulary.names[slot]] = Curve(
            edges.tolist(), (bends / length).tolist(), values.tolist(), effects.tolist(), codes
        )
    return found


def _corners(edges: Floats, bends: Floats, kinks: Floats) -> tuple[Floats, Floats]:
    """The kinks and both sides of each edge between them, in order, with the bend at each."""
    inside = np.flatnonzero((kinks[0] < edges) & (edges <= kinks[-1]))
    kinks = np.setdiff1d(kinks, edges[inside])
    values = np.r_[kinks, edges[inside], edges[inside]]
    places = np.r_[edges.searchsorted(kinks, "right"), inside, inside + 1]
    order = np.lexsort((places, values))
    return values[order], bends[places[order]]


def _usual_and_codes(formula: Formula, head: int, slot: int) -> tuple[float, dict[str, float]]:
    """A number's usual contribution, from which its effect is measured, and its largest codes."""
    if formula.extras is None:
        return 0.0, {}
    missing, codes = formula.extras.missing.get(slot), formula.extras.codes.get(slot, {})
    largest = heapq.nlargest(LISTED_CODES, codes, key=lambda value: abs(codes[value][head]))
    listed = {str(value): _own(codes[value], head) for value in sorted(largest)}
    return _own(missing.scaled, head) if missing else 0.0, listed


def _own(by_head: Floats, head: int) -> float:
    """One head's part, less what all heads have in common."""
    return float(by_head[head] - by_head.mean() * (len(by_head) > 1))


def _largest(vector: Floats, listed: NDArray[np.bool_], most: int | None) -> NDArray[np.intp]:
    if most == 0:
        return np.zeros(0, np.intp)
    if most is not None and np.count_nonzero(listed) > most:
        sizes = np.where(listed, np.abs(vector), -1.0)
        least = np.partition(sizes, -most)[-most]
        listed = sizes > least
        listed[np.flatnonzero(sizes == least)[: most - np.count_nonzero(listed)]] = True
    return np.flatnonzero(listed)
