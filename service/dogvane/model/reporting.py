"""What a model says of itself: its state, its weights, its history and its alarms."""

from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.jit.arrays import Floats
from dogvane.model.engine import Engine
from dogvane.model.report import (
    Alarm,
    ClassState,
    ClassWeights,
    Drift,
    ErrorRates,
    Metrics,
    Move,
    Point,
    Report,
    Weights,
)
from dogvane.monitors.drift import detector as drift
from dogvane.rules.layout import ANGLE, ROTATION, UNDEFINED

LISTED_WEIGHTS = 1024
LISTED_MOVES = 5
BIAS_NAME = "(bias)"
_FEWEST_TO_WARN = 20
_NO_HEAD = ClassState([], [], 0.0, None)


def report(engine: Engine, version: int, rejected: int, alarms: list[Alarm]) -> Report:
    counts, arrays = engine.survey(), engine.arrays
    states = _class_states(engine, LISTED_WEIGHTS)
    head = _shown_head(engine)
    shown = states[head] if head is not None else _NO_HEAD
    samples, mistakes = int(arrays.life["samples"]), int(arrays.life["mistakes"])
    filled = int(arrays.recent["filled"])
    rolling, majority, previous = (_ratio(wrong, filled) for wrong in counts[3, :3].tolist())
    error = ErrorRates(rolling, _ratio(mistakes, samples), majority, previous)
    armed = drift.is_armed(arrays.watch.drift, engine.tuning.sensitivity)
    last = alarms[-1] if alarms else None
    return Report(
        settings=engine.schema.settings.shown(),
        version=version,
        samples=samples,
        mistakes=mistakes,
        rejected=rejected,
        feature_names=shown.feature_names,
        weights=shown.weights,
        bias=shown.bias,
        angle=shown.angle,
        rotation=None if head is None else _angle(arrays.watch.turns[head, ROTATION]),
        error=error,
        metrics=_metrics(engine, counts, filled),
        drift=Drift(armed, last.number if last else 0, last),
        classes=dict(zip(engine.classes, states, strict=False)) if engine.many else UNSET,
        warnings=_warnings(engine, counts[0], error, filled),
    )


def weights(engine: Engine, version: int) -> Weights:
    engine.survey()
    each = [
        ClassWeights(dict(zip(state.feature_names, state.weights, strict=True)), state.bias)
        for state in _class_states(engine, None)
    ]
    head = _shown_head(engine)
    shown = each[head] if head is not None else ClassWeights({}, 0.0)
    classes = dict(zip(engine.classes, each, strict=False)) if engine.many else UNSET
    return Weights(version=version, weights=shown.weights, bias=shown.bias, classes=classes)


def points(engine: Engine) -> list[Point]:
    history = engine.arrays.watch.history[: engine.arrays.life["points"]]
    return [Point(int(sample), _angle(angle), *rates) for sample, angle, *rates in history.tolist()]


def alarm(engine: Engine, number: int, version: int) -> Alarm:
    """The alarm that the last row learned has raised."""
    change = drift.last_change(engine.arrays.watch.drift)
    moves = []
    if len(change.before):
        distances = np.abs(change.after - change.before)
        head = int(np.square(distances).sum(axis=1).argmax())
        names, bias = engine.vocabulary.names, distances.shape[1] - 1
        for slot in np.argsort(-distances[head], kind="stable")[:LISTED_MOVES].tolist():
            if distances[head, slot] > 0 and (slot == bias or slot < len(names)):
                before, after = float(change.before[head, slot]), float(change.after[head, slot])
                moves.append(Move(BIAS_NAME if slot == bias else names[slot], before, after))
    return Alarm(
        number=number,
        sample=int(engine.arrays.life["samples"]),
        version=version,
        cause=change.cause,
        turn=change.turn,
        error_before=change.error_before,
        error_after=change.error_after,
        features=moves,
    )


def _shown_head(engine: Engine) -> int | None:
    awaited = engine.many and engine.schema.settings.positive is not None
    head = engine.tuning.positive if awaited else 0
    return head if 0 <= head < engine.arrays.clock["heads"] else None


def _class_states(engine: Engine, most: int | None) -> list[ClassState]:
    """Each head's largest weights, in the order of their slots."""
    arrays, vocabulary, schema = engine.arrays, engine.vocabulary, engine.schema
    names = vocabulary.names
    if not names and schema.settings.initial_weights:
        names = [f"x{position}" for position in range(engine.started)]
    # A category or a text has its weights by value or word. Hash buckets wait until they are used.
    idle = np.zeros(len(names), np.bool_)
    idle[vocabulary.field_slots[schema.worded]] = True
    if (start := vocabulary.sizes["buckets_at"]) >= 0:
        idle[start : start + vocabulary.table.buckets] = True
    states = []
    for head in range(arrays.clock["heads"]):
        vector, bias = arrays.watch.direction[head, : len(names)], float(arrays.watch.biases[head])
        length = 1.0
        if arrays.auto:
            length = float(np.sqrt(np.square(vector).sum() + bias * bias)) or 1.0
        slots = _largest(vector, ~idle | (vector != 0), most)
        listed = [names[slot] for slot in slots.tolist()]
        angle = _angle(arrays.watch.turns[head, ANGLE])
        states.append(ClassState(listed, (vector[slots] / length).tolist(), bias / length, angle))
    return states


def _largest(vector: Floats, listed: NDArray[np.bool_], most: int | None) -> NDArray[np.intp]:
    if most is not None and np.count_nonzero(listed) > most:
        sizes = np.where(listed, np.abs(vector), -1.0)
        least = np.partition(sizes, -most)[-most]
        listed = sizes > least
        listed[np.flatnonzero(sizes == least)[: most - np.count_nonzero(listed)]] = True
    return np.flatnonzero(listed)


def _metrics(engine: Engine, counts: NDArray[np.int64], filled: int) -> Metrics:
    log_loss = None
    if engine.arrays.auto and filled:
        losses = np.log1p(np.exp(-engine.arrays.watch.odds[:filled]))
        log_loss = float(losses.sum(dtype=np.float64)) / filled
    if not engine.many or engine.schema.settings.positive is not None:
        code = engine.tuning.positive if engine.many else 1
        cases, predicted, hits = counts[:3, code].tolist() if code >= 0 else (0, 0, 0)
        f1 = _ratio(2 * hits, cases + predicted)
        return Metrics(_ratio(hits, predicted), _ratio(hits, cases), f1, log_loss)
    found = [column for column in counts[:3, : len(engine.classes)].T.tolist() if any(column)]
    sums = (
        sum(hits / max(predicted, 1) for _, predicted, hits in found),
        sum(hits / max(cases, 1) for cases, _, hits in found),
        sum(2 * hits / (cases + predicted) for cases, predicted, hits in found),
    )
    precision, recall, macro_f1 = (_ratio(total, len(found)) for total in sums)
    return Metrics(precision, recall, macro_f1, log_loss)


def _warnings(
    engine: Engine, cases: NDArray[np.int64], error: ErrorRates, filled: int
) -> list[str]:
    if filled < min(_FEWEST_TO_WARN, max(engine.schema.settings.window, 2)):
        return []
    warnings, code, classes = [], int(cases.argmax()), engine.classes
    if cases[code] == filled:
        label: Any = classes[code] if code < len(classes) else code
        warnings.append(
            f"The last {filled:,} samples all have one class, {quoted(label)}, so the error says"
            " little and the model may forget the others; send all classes, in their natural order."
        )
    baselines = {
        "Always guessing the majority class": error.majority,
        "Repeating the previous label": error.previous_label,
    }
    for baseline, rate in baselines.items():
        if rate is not None and error.rolling is not None and rate < error.rolling:
            warnings.append(
                f"{baseline} beats the model: that baseline was wrong on {rate:.1%} of the last"
                f" {filled:,} samples, and the model on {error.rolling:.1%}."
            )
    return warnings


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None


def _angle(value: float) -> float | None:
    return None if value == UNDEFINED else float(value)
