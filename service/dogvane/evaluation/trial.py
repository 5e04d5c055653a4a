"""One model's run over a history."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput, quoted
from dogvane.evaluation.delays import Arrivals, after_rows, by_clock
from dogvane.evaluation.history import History
from dogvane.evaluation.ranking import Backtest, backtest
from dogvane.evaluation.replay import replay
from dogvane.formats.files import predictions
from dogvane.formats.files.reader import Progress
from dogvane.model.model import Model, warm_up
from dogvane.model.settings_checks import parse_settings
from dogvane.model.shapes import Prediction
from dogvane.samples.labels import binary_code
from dogvane.samples.limits import Limits
from dogvane.settings import Settings

DEFAULT_BUDGET = 0.01


@dataclass(frozen=True, kw_only=True)
class Plan:
    delay_seconds: float | None = None
    """By the history's times."""
    delay_rows: int | None = None
    budget: float | None = None

    @property
    def is_late(self) -> bool:
        return self.delay_seconds is not None or self.delay_rows is not None


@dataclass(frozen=True)
class Trial:
    model: Model
    backtest: Backtest | None
    cpu_seconds: float
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """What sets it beside the trial of another rule."""
        model = self.model
        return {
            "rule": model.settings.rule,
            "error": model.report().error.total,
            "cpu_seconds": round(self.cpu_seconds, 3),
            **({"backtest": msgspec.to_builtins(self.backtest)} if self.backtest else {}),
        }


def run_trial(
    history: History,
    given: Mapping[str, Any],
    limits: Limits,
    plan: Plan,
    progress: Progress,
    output: IO[str] | None = None,
) -> Trial:
    """Predict each row, and learn it when its label comes. `output` gets the predictions as CSV."""
    notes: list[str] = []
    budget = plan.budget
    if budget is None and plan.is_late and (given.get("positive") or _has_two_classes(history)):
        budget = DEFAULT_BUDGET
    if budget is not None and history.classes and given.get("positive") is None:
        given = {**given, "positive": _rarer_class(history)}
        notes.append(f"{quoted(given['positive'])} is ranked as the rarer class; see --positive")
    model = Model(parse_settings(dict(given), limits), limits)
    warm_up(model.settings.rule)
    started = time.process_time()
    arrivals = _arrivals(history, model.settings, plan)
    if plan.is_late and arrivals.after[0] == len(history):
        notes.append("the delay is longer than the file, so no row met a model that had learned")
    positive = history.labels == history.code_of(model.settings.positive or 1)
    # The fold's own record of each row is many times quicker, and is enough for two classes.
    if plan.is_late or output or (budget and not _has_two_classes(history)):
        scores, versions = _serve(model, history, arrivals, progress, output)
    else:
        odds, versions = _learn(model, history, progress), arrivals.rows
        scores = np.where(positive, odds, -odds).astype(np.float64)
    seconds = time.process_time() - started
    if budget is None:
        return Trial(model, None, seconds, notes)
    ranked = versions > _first_of_both(positive[arrivals.rows])
    times = None if history.times is None else history.times[ranked]
    return Trial(model, backtest(scores[ranked], positive[ranked], times, budget), seconds, notes)


def _learn(model: Model, history: History, progress: Progress) -> NDArray[np.float32]:
    """The log-odds that each row's own class had."""
    odds = np.empty(len(history), np.float32)
    for batch in history.batches():
        model.learn(batch, odds=odds[model.version : model.version + len(batch)])
        progress(model.version, len(history))
    return odds


def _serve(
    model: Model, history: History, arrivals: Arrivals, progress: Progress, output: IO[str] | None
) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
    """Each row's score, and how many labels had been learned by then."""
    scores, versions = np.empty(len(history)), np.empty(len(history), np.intp)
    write, done = _writer(history, model, output), 0
    for made in replay(model, history.batches(), history.batches(arrivals.rows), arrivals):
        rows = slice(done, done := done + len(made))
        scores[rows], versions[rows] = [p.score for p in made], made[0].version
        write(made, rows)
        progress(done, len(history))
    return scores, versions


def _has_two_classes(history: History) -> bool:
    return history.classes is None or len(history.classes) == 2


def _rarer_class(history: History) -> str:
    if not (history.classes and _has_two_classes(history)):
        raise InvalidInput("a budget is spent on one class; name it with --positive")
    return history.classes[int(np.bincount(history.labels).argmin())]


def _arrivals(history: History, settings: Settings, plan: Plan) -> Arrivals:
    """Nobody sends the default label: it is learned when its prediction expires."""
    if history.times is None or plan.delay_seconds is None:
        return after_rows(len(history), plan.delay_rows or 0)
    delays = np.full(len(history), plan.delay_seconds)
    if (default := settings.default_label) is not None:
        if plan.delay_seconds > settings.label_ttl_seconds:
            raise InvalidInput(
                "every prediction would expire before its label came; give a"
                f" --label-ttl-seconds of at least {plan.delay_seconds:.0f}"
            )
        code = history.code_of(default if history.classes else binary_code(default, 0))
        delays[history.labels == code] = settings.label_ttl_seconds
    return by_clock(history.times, history.times + delays, settings.label_order == "prediction")


def _first_of_both(positive: NDArray[np.bool_]) -> int:
    """The place of the first label that is not like those before it."""
    other = positive != positive[0]
    return int(other.argmax()) if other.any() else len(positive)


def _writer(
    history: History, model: Model, output: IO[str] | None
) -> Callable[[list[Prediction], slice], None]:
    if output is None:
        return lambda made, rows: None
    names = history.classes or (0, 1)
    classes = list(model.schema.classes or history.classes or ())
    output.write(predictions.csv_lines([["line", *predictions.header(classes), "actual"]]))

    def write(made: list[Prediction], rows: slice) -> None:
        known = history.lines[rows].tolist(), history.labels[rows].tolist()
        output.write(
            predictions.csv_lines(
                [line, *predictions.cells(prediction, classes), names[label]]
                for prediction, line, label in zip(msgspec.to_builtins(made), *known, strict=True)
            )
        )

    return write
