"""A model's weights, by name."""

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from dogvane.jit.arrays import Floats
from dogvane.model.engine import Engine
from dogvane.model.report import ClassState, ClassWeights, Weights
from dogvane.monitors.state import ANGLE, measured

LISTED_WEIGHTS = 1024


def listed_states(engine: Engine, asked: int | None) -> list[ClassState]:
    """For a state, after a survey."""
    return class_states(engine, LISTED_WEIGHTS if asked is None else asked)


def all_weights(engine: Engine, version: int) -> Weights:
    engine.survey()
    each = [
        ClassWeights(dict(zip(state.feature_names, state.weights, strict=True)), state.bias)
        for state in class_states(engine, None)
    ]
    head = shown_head(engine)
    shown = each[head] if head is not None else ClassWeights({}, 0.0)
    classes = dict(zip(engine.classes, each, strict=False)) if engine.many else UNSET
    return Weights(version=version, weights=shown.weights, bias=shown.bias, classes=classes)


def shown_head(engine: Engine) -> int | None:
    awaited = engine.many and engine.schema.settings.positive is not None
    head = engine.task.positive if awaited else 0
    return head if 0 <= head < engine.clock["heads"] else None


def class_states(engine: Engine, most: int | None) -> list[ClassState]:
    """Each head's largest weights, in the order of their slots."""
    monitors, vocabulary, schema = engine.monitors, engine.vocabulary, engine.schema
    names = vocabulary.names
    if not names and schema.settings.initial_weights:
        names = [f"x{position}" for position in range(engine.started)]
    # A category or a text has its weights by value or word. Hash buckets wait until they are used.
    idle = np.zeros(len(names), np.bool_)
    idle[vocabulary.field_slots[schema.worded]] = True
    if (start := vocabulary.sizes["buckets_at"]) >= 0:
        idle[start : start + vocabulary.table.buckets] = True
    states = []
    for head in range(engine.clock["heads"]):
        vector, bias = (
            monitors.watch.direction[head, : len(names)],
            float(monitors.watch.biases[head]),
        )
        length = 1.0
        if engine.rule.calibrated:
            length = float(np.sqrt(np.square(vector).sum() + bias * bias)) or 1.0
        slots = _largest(vector, ~idle | (vector != 0), most)
        listed = [names[slot] for slot in slots.tolist()]
        angle = measured(monitors.watch.turns[head, ANGLE])
        states.append(ClassState(listed, (vector[slots] / length).tolist(), bias / length, angle))
    return states


def _largest(vector: Floats, listed: NDArray[np.bool_], most: int | None) -> NDArray[np.intp]:
    if most is not None and np.count_nonzero(listed) > most:
        sizes = np.where(listed, np.abs(vector), -1.0)
        least = np.partition(sizes, -most)[-most]
        listed = sizes > least
        listed[np.flatnonzero(sizes == least)[: most - np.count_nonzero(listed)]] = True
    return np.flatnonzero(listed)
