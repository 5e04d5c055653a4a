"""One model's run over a history, and its figures."""

import time
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.cases.block import Counts
from dogvane.cases.casebook import default_of
from dogvane.errors import InvalidInput, quoted
from dogvane.evaluation.history import History
from dogvane.evaluation.ranking import Backtest, Budget, Difference, backtest, difference
from dogvane.evaluation.replay import CaseReplay, Timeline, as_samples
from dogvane.formats.files import predictions
from dogvane.formats.files.reader import Progress
from dogvane.history.memory import MemoryHistory
from dogvane.jit.arrays import Floats
from dogvane.model.first_start import warm_up
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How late the labels are, unless the history has their times, and what is reviewed."""

    delay_seconds: float | None = None
    delay_rows: int | None = None
    budget: Budget | None = None


@dataclass(frozen=True)
class Trial:
    model: Model
    entities: MemoryHistory
    backtest: Backtest | None
    cpu_seconds: float
    notes: list[str]
    scores: Floats
    """What each row is ranked by: its probability, or its score if the rule gives none."""
    positive: Mask
    ranked: Mask
    cases: Counts

    def summary(self) -> dict[str, object]:
        """What is shown beside the trials of other rules."""
        return {
            "rule": self.model.settings.rule,
            "error": self.model.report().error.total,
            "cpu_seconds": round(self.cpu_seconds, 3),
            **({"backtest": msgspec.to_builtins(self.backtest)} if self.backtest else {}),
        }

    def difference_from(self, other: "Trial") -> Difference | None:
        """Of their average precision on the same history."""
        if self.backtest is None:
            return None
        rows = self.ranked
        return difference(self.scores[rows], other.scores[rows], self.positive[rows])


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
    budget, delays = plan.budget, (plan.delay_seconds, plan.delay_rows, history.label_times)
    is_late = any(delay is not None for delay in delays)
    if budget is None and is_late and (given.get("positive") or _has_two_classes(history)):
        budget = Budget()
    if budget is not None and history.classes and given.get("positive") is None:
        given = {**given, "positive": _rarer_class(history)}
        notes.append(f"{quoted(given['positive'])} is ranked as the rarer class; see --positive")
    model = Model(parse_settings(dict(given), limits), limits)
    warm_up(model.settings.rule)
    started, default = time.process_time(), default_of(model.settings)
    positive = history.labels == history.code_of(model.settings.positive or 1)
    known = history.has_label | (default is not None)
    timeline = _timeline(history, plan, None if default is None else history.code_of(default))
    record, counts = _Record(history, known, model, progress, output), Counts()
    entities = MemoryHistory()
    if timeline is not None:
        replay = CaseReplay(model, history.batches(), timeline, entities)
        record.add_all(replay.predictions())
        replay.finish(complete=history.label_times is None)
        counts = replay.learner.book.counts()
        if replay.expired_labels:
            notes.append(
                f"{replay.expired_labels:,} labels came when their cases were no longer kept, and"
                " were not learned; see --keep-cases-seconds"
            )
    elif output or (budget and not _has_two_classes(history)):
        record.add_all(_one_by_one(model, as_samples(model, history.batches(), entities)))
    else:
        record.add_odds(_learn(model, history, entities, progress), positive)
    seconds = time.process_time() - started

    ranked = known & (np.arange(len(history)) >= _first_ranked(timeline, positive, default))
    if is_late and not ranked.any():
        notes.append(
            "the delay is longer than the file, so every row was scored by an untrained model"
        )
    if default is not None and (young := ranked & _unsettled(history, model)).any():
        if positive[ranked & ~young].any():
            ranked &= ~young
            notes.append(f"the last {young.sum():,} rows are not ranked: a label may yet come")
        else:
            notes.append("few rows have passed their deadline, so labels to come count as none")
    scores, calibrated, found = record.scores, model.engine.rule.calibrated, None
    if budget is not None:
        times = None if history.times is None else history.times[ranked]
        probabilities = record.probabilities[ranked] if calibrated else None
        found = backtest(scores[ranked], positive[ranked], times, budget, probabilities)
    ranked_by = record.probabilities if calibrated else scores
    return Trial(model, entities, found, seconds, notes, ranked_by, positive, ranked, counts)


def _timeline(history: History, plan: Plan, default: int | None) -> Timeline | None:
    """None if every label comes at once."""
    times, label_times, unsent = history.times, history.label_times, ~history.has_label
    if times is not None and plan.delay_seconds is not None:
        # Nobody sends the default label: a case gets it at its deadline.
        label_times = times + plan.delay_seconds
        if default is not None:
            unsent = unsent | (history.labels == default)
        elif not plan.delay_seconds:
            return None
    elif plan.delay_rows:
        # Without times, the clock counts one second for each row.
        rows = np.arange(len(history))
        times = rows.astype(np.float64) if times is None else times
        label_times = np.append(times, times[-1] + 1)[
            np.minimum(rows + plan.delay_rows + 1, len(rows))
        ]
    if times is None or label_times is None:
        return None
    label_times, names = np.where(unsent, np.nan, label_times), history.classes or (0, 1)
    return Timeline(times, label_times, history.labels, names, plan.delay_rows or 0)


def _unsettled(history: History, model: Model) -> Mask:
    """The rows that are within their deadline at the last time in a file with label times."""
    if history.times is None or history.label_times is None:
        return np.zeros(len(history), np.bool_)
    end = np.nanmax(history.label_times, initial=history.times[-1])
    young: Mask = history.times + model.settings.label_ttl_seconds > end
    return young


def _first_ranked(timeline: Timeline | None, positive: Mask, default: object) -> int:
    """How many rows are predicted before the model can know of both kinds of row."""
    due = np.arange(len(positive)) + 1 if timeline is None else timeline.due_rows()
    firsts = [int(due[kind].min(initial=len(due))) for kind in (positive, ~positive)]
    # Under a default label, the open cases stand for one kind from the start.
    unsent = timeline is not None and default is not None and np.isnan(timeline.label_times).any()
    return min(firsts) if unsent else max(firsts)


def _learn(
    model: Model, history: History, entities: MemoryHistory, progress: Progress
) -> NDArray[np.float32]:
    """The log-odds that each row's own class had. This is many times quicker than predicting."""
    odds = np.empty(len(history), np.float32)
    for batch in as_samples(model, history.batches(), entities):
        model.learn(batch, odds=odds[model.version : model.version + len(batch)])
        progress(model.version, len(history))
    return odds


def _one_by_one(model: Model, batches: Iterable[Batch]) -> Iterator[list[Prediction]]:
    for batch in batches:
        made: list[Prediction] = []
        for row in range(len(batch)):
            sample = rows_of(batch, row, row + 1)
            made += model.predict(Batch(sample.features), lenient=True)
            model.learn(sample, lenient=True)
        yield made


def _has_two_classes(history: History) -> bool:
    return history.classes is None or len(history.classes) == 2


def _rarer_class(history: History) -> str:
    if not (history.classes and _has_two_classes(history)):
        raise InvalidInput("--budget needs a class to flag; name it with --positive")
    return history.classes[int(np.bincount(history.labels, minlength=2).argmin())]


class _Record:
    """Keeps each row's score and probability, and writes its whole prediction if asked to."""

    def __init__(
        self,
        history: History,
        known: Mask,
        model: Model,
        progress: Progress,
        output: IO[str] | None,
    ) -> None:
        self.scores, self.probabilities = np.zeros((2, len(history)))
        self._history, self._known, self._progress, self._output = history, known, progress, output
        classes = model.settings.classes
        self._classes = list(classes if isinstance(classes, list) else history.classes or ())
        if output is not None:
            header = ["line", *predictions.header(self._classes), "actual"]
            output.write(predictions.csv_lines([header]))

    def add_odds(self, odds: NDArray[np.float32], positive: Mask) -> None:
        self.scores[:] = np.where(positive, odds, -odds)
        self.probabilities[:] = (1 + np.tanh(self.scores / 2)) / 2

    def add_all(self, batches: Iterable[list[Prediction]]) -> None:
        done = 0
        for made in batches:
            rows = slice(done, done := done + len(made))
            self.scores[rows] = [one.score for one in made]
            self.probabilities[rows] = [one.probability or 0.0 for one in made]
            if self._output is not None:
                self._output.write(self._lines(made, rows))
            self._progress(done, len(self.scores))

    def _lines(self, made: list[Prediction], rows: slice) -> str:
        history, names = self._history, self._history.classes or (0, 1)
        columns = (column[rows].tolist() for column in (history.lines, history.labels, self._known))
        return predictions.csv_lines(
            [line, *predictions.cells(prediction, self._classes), names[label] if known else None]
            for prediction, line, label, known in zip(
                msgspec.to_builtins(made), *columns, strict=True
            )
        )
