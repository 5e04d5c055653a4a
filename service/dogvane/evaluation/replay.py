"""Plays a history through a model as the service would see it.

With labels at once, the rows are plain samples. With late labels each row is a case, and the
service's own `CaseLearner` takes the labels, runs the deadlines and refits. No choice here depends
on a label that has yet to come.
"""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.answers import flagged
from dogvane.cases.casebook import Verdict, plain_label
from dogvane.cases.learner import CaseLearner
from dogvane.cases.rows import CaseRows
from dogvane.history.derived import with_derived
from dogvane.history.memory import MemoryHistory
from dogvane.jit.arrays import Floats
from dogvane.model.model import Model
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch
from dogvane.samples.labels import Label
from dogvane.samples.rows import joined, rows_of

_TURNS = 2000
"""A turn from predicting to learning and back costs as much as several hundred rows. So a history
of more than twice this many rows hands its labels over in groups, as a queue would."""
_LATER_BY = 0.1
"""A label is never early, and is late by at most this share of the median delay so far."""
_TICKS_PER_DEADLINE = 120
_MOST_ROWS = 8192


class Timeline(NamedTuple):
    """When each row happened, and what became of it."""

    times: Floats
    """They never fall."""
    label_times: Floats
    """NaN for a row that never gets a label."""
    labels: NDArray[np.uint8]
    names: Sequence[Label]
    """What each value of `labels` stands for."""
    delay_rows: int = 0
    """A label also waits for so many more predictions."""

    def due_rows(self) -> NDArray[np.intp]:
        """For each label, how many rows are predicted before it comes."""
        count = len(self.times)
        earliest = np.minimum(np.arange(count) + min(self.delay_rows, count) + 1, count)
        due: NDArray[np.intp] = np.maximum(np.searchsorted(self.times, self.label_times), earliest)
        return due


def as_samples(model: Model, batches: Iterable[Batch], history: MemoryHistory) -> Iterator[Batch]:
    """The rows with their history features. Each sees the labels of all the rows before it."""
    for batch in batches:
        yield with_derived(batch, history.enrich(batch, model.schema, time.time()))


class CaseReplay:
    """Use `predictions` to its end, and then `finish`."""

    def __init__(
        self, model: Model, batches: Iterable[Batch], timeline: Timeline, history: MemoryHistory
    ) -> None:
        self.learner = CaseLearner(model)
        self.expired_labels = 0
        """Those that came when their case was no longer kept."""
        self._timeline, self._rows, self._history = timeline, _Queue(batches), history
        self._labels = [plain_label(model.settings, name) for name in timeline.names]
        self._weights = np.ones(len(timeline.times))
        # Unless a deadline gives a default or frees a held label, it need not be met so closely.
        settings = model.settings
        matter = settings.default_label is not None or settings.label_order == "prediction"
        self._tick_seconds = settings.label_ttl_seconds / (_TICKS_PER_DEADLINE if matter else 4)
        self._ticked_at, self._delivered = -np.inf, 0
        self.learner.book.on_revision = lambda derived, before, after: self._history.relabel(
            derived, model.schema, before, after
        )

        labelled = np.flatnonzero(~np.isnan(timeline.label_times))
        due = timeline.due_rows()[labelled]
        order = np.lexsort((timeline.label_times[labelled], due))
        self._arrivals, self._due = labelled[order], due[order]
        """The rows in the order of their labels, and how many are predicted before each comes."""

    def predictions(self) -> Iterator[list[Prediction]]:
        times = self._timeline.times
        while (start := self._rows.taken) < len(times):
            self._deliver(int(self._due.searchsorted(start, "right")))
            self._pass_time(float(times[start]))
            if self.learner.is_refit_due():
                self._refit()
            yield self._open(self._rows.until(self._end_of_turn(start)), start)

    def finish(self, *, complete: bool) -> None:
        """Take the labels that come after the last row, and refit.

        If the labels are `complete`, all deadlines then pass. Otherwise young cases stay open.
        """
        learner, book = self.learner, self.learner.book
        self._deliver(len(self._arrivals))
        if learner.model.settings.refit == "auto":
            self._refit()
        if complete:
            book.pass_time(book.now + 1.001 * learner.model.settings.label_ttl_seconds)
            book.clock.complete_through(book.now)
        learner.run_deadlines()

    def _end_of_turn(self, start: int) -> int:
        """The next row before which a label comes, deadlines run, or a refit may be due."""
        times, clock = self._timeline.times, self.learner.book.clock
        stop = min(start + min(max(start // 64, 16), _MOST_ROWS), len(times))
        stop = min(stop, int(times.searchsorted(self._ticked_at + self._tick_seconds)))
        if self._delivered < len(self._due):
            latest = times[start] + _LATER_BY * (clock.median_delay_seconds or 0.0)
            group = min(start + len(times) // _TURNS, int(times.searchsorted(latest)))
            stop = min(stop, max(int(self._due[self._delivered]), group))
        return max(stop, start + 1)

    def _open(self, batch: Batch, start: int) -> list[Prediction]:
        learner, book, model = self.learner, self.learner.book, self.learner.model
        times = self._timeline.times[start : start + len(batch)]
        if batch.weights is not None:
            self._weights[start : start + len(batch)] = batch.weights
        book.pass_time(max(float(times[-1]), book.now))
        events = Batch(batch.features)
        # Without the setting `time`, an event happens when it arrives.
        arrival = times if model.settings.time is None else time.time()
        rows = CaseRows(events, [], [], self._history.enrich(events, model.schema, arrival))
        made, tokens = model.serve(rows.batch(), lenient=True)
        # Nobody would act on the flags of a model that knows nothing, whatever its threshold.
        flags = np.array(flagged(model.settings, made)) & (model.engine.clock["age"] > 0)
        block = learner.new_block(rows, tokens, flags)
        columns = block.columns
        columns["number"], columns["time"] = np.arange(start, start + len(batch)) + 1, times
        columns["stamp"] = book.clock.reading - (book.now - times)
        columns["weight"] = self._weights[start : start + len(batch)]
        book.clock.opened(len(batch))
        learner.open(block)
        return made

    def _deliver(self, count: int) -> None:
        """Hand over labels until `count` have come. Those of one tick are one request."""
        rows, self._delivered = self._arrivals[self._delivered : count], count
        label_times, cases = self._timeline.label_times[rows], self.learner.book.cases
        ends = np.flatnonzero(np.diff(label_times // self._tick_seconds, append=np.inf)) + 1
        for start, stop in zip([0, *ends.tolist()], ends.tolist(), strict=False):
            # Deadlines that are earlier run first. A label that comes at its deadline is in time.
            came = float(label_times[stop - 1])
            self._pass_time(came - self._tick_seconds)
            self.learner.book.pass_time(max(came, self.learner.book.now))
            some = rows[start:stop]
            labels, weights = self._timeline.labels[some].tolist(), self._weights[some].tolist()
            numbers = (some + 1).tolist()
            self.expired_labels += sum(cases.find(number) is None for number in numbers)
            given = zip(labels, weights, label_times[start:stop].tolist(), strict=True)
            verdicts = (Verdict(self._labels[code], weight, time=at) for code, weight, at in given)
            self.learner.label(zip(numbers, verdicts, strict=True))
            self._pass_time(self.learner.book.now)

    def _pass_time(self, now: float) -> None:
        learner, book = self.learner, self.learner.book
        book.pass_time(now if book.clock.now is None else max(now, book.now))
        if now >= self._ticked_at + self._tick_seconds:
            self._ticked_at = now
            learner.run_deadlines()
        learner.learn_ready()

    def _refit(self) -> None:
        learner = self.learner
        learner.remove(learner.book.departures())
        if job := learner.begin_refit():
            learner.end_refit(job.serial, job.run())


class _Queue:
    """Rows that come in batches of one size, and are taken in others."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.taken = 0
        self._batches = iter(batches)
        self._batch, self._start = next(self._batches), 0

    def until(self, stop: int) -> Batch:
        parts = []
        while self.taken < stop:
            if self.taken == self._start + len(self._batch):
                self._batch, self._start = next(self._batches), self.taken
            parts.append(rows_of(self._batch, self.taken - self._start, stop - self._start))
            self.taken += len(parts[-1])
        return joined([replace(part, labels=None) for part in parts])
