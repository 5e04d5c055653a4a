"""What a model says of itself: its state, its history and its alarms."""

from typing import Any

import numpy as np
from msgspec import UNSET
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.model.engine import Engine
from dogvane.model.report import (
    Alarm,
    ClassState,
    Drift,
    ErrorRates,
    Metrics,
    Move,
    Point,
    Report,
)
from dogvane.model.weights import listed_states, shown_head
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.rolling import count_window
from dogvane.monitors.state import ROTATION, measured

LISTED_MOVES = 5
BIAS_NAME = "(bias)"
_FEWEST_TO_WARN = 20
_NO_HEAD = ClassState([], [], 0.0, None)


def report(
    engine: Engine, version: int, rejected: int, alarms: list[Alarm], weights: int | None
) -> Report:
    counts, monitors = np.zeros((4, 256), np.int64), engine.monitors
    engine.survey()
    count_window(monitors.watch, counts)
    states = listed_states(engine, weights)
    head = shown_head(engine)
    shown = states[head] if head is not None else _NO_HEAD
    samples, mistakes = int(monitors.life["samples"]), int(monitors.life["mistakes"])
    filled = int(monitors.recent["filled"])
    rolling, majority, previous = (_ratio(wrong, filled) for wrong in counts[3, :3].tolist())
    error = ErrorRates(rolling, _ratio(mistakes, samples), majority, previous)
    armed = drift.is_armed(monitors.watch.drift, engine.aim.sensitivity)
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
        rotation=None if head is None else measured(monitors.watch.turns[head, ROTATION]),
        error=error,
        metrics=_metrics(engine, counts, filled),
        drift=Drift(armed, last.number if last else 0, last),
        classes=dict(zip(engine.classes, states, strict=False)) if engine.many else UNSET,
        warnings=_warnings(engine, counts[0], error, filled),
    )


def points(engine: Engine) -> list[Point]:
    history = engine.monitors.watch.history[: engine.monitors.life["points"]]
    return [
        Point(int(sample), measured(angle), *rates) for sample, angle, *rates in history.tolist()
    ]


def alarm(engine: Engine, number: int, version: int) -> Alarm:
    """The alarm that the last row learned has raised."""
    change = drift.last_change(engine.monitors.watch.drift)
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
        sample=int(engine.monitors.life["samples"]),
        version=version,
        cause=change.cause,
        turn=change.turn,
        error_before=change.error_before,
        error_after=change.error_after,
        features=moves,
    )


def _metrics(engine: Engine, counts: NDArray[np.int64], filled: int) -> Metrics:
    log_loss = None
    if engine.rule.calibrated and filled:
        losses = np.log1p(np.exp(-engine.monitors.watch.odds[:filled]))
        log_loss = float(losses.sum(dtype=np.float64)) / filled
    if not engine.many or engine.schema.settings.positive is not None:
        code = engine.task.positive if engine.many else 1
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
