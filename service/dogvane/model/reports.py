"""Builds a model's state, history and alarms from its monitors."""

import numpy as np
from msgspec import UNSET

from dogvane.model.engine import Engine
from dogvane.model.shapes import Alarm, ClassState, Drift, ErrorRates, Metrics, Move, Point, Report
from dogvane.model.warnings import warnings_of
from dogvane.model.weights import listed_states, shown_head
from dogvane.monitors.angles import Turn
from dogvane.monitors.copies import score_angle
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.ranking import Ranking, ranking
from dogvane.monitors.state import REFERENCE, ROTATION, measured
from dogvane.monitors.window import WindowCounts, count_window

LISTED_MOVES = 5
_LEAST_MOVE = 0.001
"""As a share of the largest."""
BIAS_NAME = "(bias)"
_NO_HEAD = ClassState([], [], 0.0, None)


def report(
    engine: Engine, version: int, rejected: int, alarms: list[Alarm], weights: int | None
) -> Report:
    engine.update_angles()
    monitors, counts = engine.monitors, count_window(engine.monitors.watch)
    states = listed_states(engine, weights)
    head = shown_head(engine)
    shown = states[head] if head is not None else _NO_HEAD
    samples, mistakes = int(monitors.life["samples"]), int(monitors.life["mistakes"])
    filled = int(monitors.recent["filled"])
    rolling, majority, previous = (_ratio(wrong, filled) for wrong in counts.mistakes)
    error = ErrorRates(rolling, _ratio(mistakes, samples), majority, previous)
    armed = drift.is_armed(monitors.watch.drift, engine.options.sensitivity)
    last = alarms[-1] if alarms else None
    ranked, copies = _ranking(engine), monitors.watch.copies
    warnings = [*warnings_of(engine, counts, ranked), *engine.warnings()]
    by_scores = measured(score_angle(copies.notes, copies.moments, REFERENCE))
    has_reference = any(state.angle is not None for state in states)
    return Report(
        settings=engine.schema.settings.shown(),
        version=version,
        samples=samples,
        mistakes=mistakes,
        rejected=rejected,
        bytes=engine.nbytes(),
        feature_names=shown.feature_names,
        weights=shown.weights,
        bias=shown.bias,
        angle=shown.angle,
        score_angle=by_scores if has_reference else None,
        rotation=None if head is None else measured(monitors.watch.turns[head, ROTATION]),
        error=error,
        metrics=_metrics(engine, counts, filled, ranked),
        drift=Drift(armed, last.number if last else 0, last),
        classes=dict(zip(engine.classes, states, strict=False)) if engine.many else UNSET,
        warnings=[sentence for _, sentence in warnings],
        warning_codes=[code for code, _ in warnings],
    )


def points(engine: Engine) -> list[Point]:
    history = engine.monitors.watch.history[: engine.monitors.life["points"]]
    return [
        Point(int(sample), measured(angle), error, majority, previous, *map(measured, rest))
        for sample, angle, error, majority, previous, *rest in history.tolist()
    ]


def alarm(engine: Engine, number: int, version: int) -> Alarm:
    """The alarm that the last row learned has raised."""
    change, turn = engine.monitors.take_change()
    head, moves = _moves(engine, change, turn)
    return Alarm(
        number=number,
        sample=int(engine.monitors.life["samples"]),
        version=version,
        cause=change.cause,
        turn=turn.angle if turn else change.turn,
        error_before=change.error_before,
        error_after=change.error_after,
        features=moves,
        class_=engine.classes[head] if engine.many and head < len(engine.classes) else None,
        since=turn.since if turn else None,
        score_angle=turn.score_angle if turn else None,
    )


def _moves(engine: Engine, change: drift.Change, turn: Turn | None) -> tuple[int, list[Move]]:
    """The head that turned, and its weights that the detector saw move most.

    Of a blend it follows one member, so there the values are the blend's, as the turn is.
    """
    if not len(change.before):
        return 0, []
    distances = np.abs(change.after - change.before)
    head = int(np.square(distances).sum(axis=1).argmax())
    if turn and turn.head < len(distances):
        head = turn.head
    moves, names, bias = [], engine.vocabulary.names, distances.shape[1] - 1
    for slot in np.argsort(-distances[head], kind="stable")[:LISTED_MOVES].tolist():
        if distances[head, slot] > 0 and (slot == bias or slot < len(names)):
            before, after = change.before[head], change.after[head]
            if turn and engine.rule.calibrated and slot < min(bias, len(turn.before)):
                before, after = turn.before, turn.after
            name = BIAS_NAME if slot == bias else names[slot]
            moves.append(Move(name, float(before[slot]), float(after[slot])))
    moves.sort(key=_size, reverse=True)
    return head, [move for move in moves if _size(move) >= _LEAST_MOVE * _size(moves[0])]


def _size(move: Move) -> float:
    return abs(move.after - move.before)


def _ranking(engine: Engine) -> Ranking | None:
    """Of two classes with neither named as positive, it is the rarer that is looked for."""
    watch, positive = engine.monitors.watch, engine.task.positive if engine.many else 1
    if engine.many and engine.clock["heads"] != 2:
        return None
    return ranking(watch, positive if positive in (0, 1) else _rarer(engine))


def _rarer(engine: Engine) -> int:
    counts = engine.monitors.watch.class_counts
    return int(counts[1] <= counts[0])


def _metrics(engine: Engine, counts: WindowCounts, filled: int, ranked: Ranking | None) -> Metrics:
    log_loss = None
    average_precision, auc, _, base_rate = ranked or (None, None, None, None)
    if engine.rule.calibrated and filled:
        losses = np.log1p(np.exp(-engine.monitors.watch.odds[:filled]))
        log_loss = float(losses.sum(dtype=np.float64)) / filled
    by_class = np.c_[counts.cases, counts.predicted, counts.hits]
    if not engine.many or engine.schema.settings.positive is not None:
        code = engine.task.positive if engine.many else 1
        cases, predicted, hits = by_class[code].tolist() if code >= 0 else (0, 0, 0)
        f1 = _ratio(2 * hits, cases + predicted)
        precision, recall = _ratio(hits, predicted), _ratio(hits, cases)
        base_rate, flagged = base_rate or _ratio(cases, filled), _ratio(predicted, filled)
        return Metrics(precision, recall, f1, log_loss, average_precision, auc, base_rate, flagged)
    found = [column for column in by_class[: len(engine.classes)].tolist() if any(column)]
    sums = (
        sum(hits / max(predicted, 1) for _, predicted, hits in found),
        sum(hits / max(cases, 1) for cases, _, hits in found),
        sum(2 * hits / (cases + predicted) for cases, predicted, hits in found),
    )
    precision, recall, f1 = (_ratio(total, len(found)) for total in sums)
    flagged = _ratio(int(counts.predicted[_rarer(engine)]), filled) if ranked else None
    return Metrics(precision, recall, f1, log_loss, average_precision, auc, base_rate, flagged)


def _ratio(part: float, whole: int) -> float | None:
    return part / whole if whole else None
