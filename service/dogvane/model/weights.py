"""A model's weights, by name."""

import numpy as np
from msgspec import UNSET
from msgspec.structs import asdict
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.model.engine import Engine
from dogvane.model.shapes import ClassState, ClassWeights, Curve, Weights
from dogvane.monitors.state import ANGLE, measured
from dogvane.rules.formula import Formula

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
    """On the scale of the weights, with edges in the user's units. Level stretches are joined."""
    curves, scaling, found = formula.curves, formula.scaling, {}
    if curves is None or scaling is None:
        return {}
    length = _length(engine, formula.weights[head], float(formula.biases[head]))
    scaled_edges = np.r_[-curves.edges[::-1], 0.0, curves.edges]
    for slot, weights in zip(curves.slots.tolist(), curves.weights[head] / length, strict=True):
        steps = np.flatnonzero(np.diff(weights))
        if scaling.gain[slot] > 0 and len(steps):
            edges = (scaled_edges[steps] - scaling.shift[slot]) / scaling.gain[slot]
            curve = Curve(
                (edges + scaling.centre[slot]).tolist(), weights[np.r_[steps, -1]].tolist()
            )
            found[engine.vocabulary.names[slot]] = curve
    return found


def _largest(vector: Floats, listed: NDArray[np.bool_], most: int | None) -> NDArray[np.intp]:
    if most == 0:
        return np.zeros(0, np.intp)
    if most is not None and np.count_nonzero(listed) > most:
        sizes = np.where(listed, np.abs(vector), -1.0)
        least = np.partition(sizes, -most)[-most]
        listed = sizes > least
        listed[np.flatnonzero(sizes == least)[: most - np.count_nonzero(listed)]] = True
    return np.flatnonzero(listed)
