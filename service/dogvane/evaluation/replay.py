"""A history through a model as the service would see it: predictions first, their labels later."""

from collections.abc import Iterable, Iterator

import numpy as np

from dogvane.evaluation.delays import Arrivals
from dogvane.model.model import Model
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch
from dogvane.samples.rows import rows_of

_TURNS = 10_000
"""A turn from predicting to learning and back costs as much as a hundred rows. A history with more
than twice this many rows hands its labels over in groups, as a queue would."""
_LATER_BY = 0.01
"""A label is never early, and is late by at most this share of the rows that are waiting."""
_MOST_ROWS = 8192


def replay(
    model: Model, events: Iterable[Batch], labelled: Iterable[Batch], arrivals: Arrivals
) -> Iterator[list[Prediction]]:
    """The predictions for `events`. `labelled` has the same rows, in the order of `arrivals`.

    The labels that are still to come after the last row are learned at the end.
    """
    count, to_predict, to_learn = len(arrivals.rows), _Queue(events), _Queue(labelled)
    tokens: dict[int, bytes] = {}
    while to_predict.taken < count:
        start, learned = to_predict.taken, to_learn.taken
        group = min(count // _TURNS, int((start - learned) * _LATER_BY))
        stop = min(max(int(arrivals.after[learned]), start + group), start + _MOST_ROWS, count)
        for batch in to_predict.until(stop):
            made, served = model.serve(Batch(batch.features))
            tokens.update(enumerate(served, to_predict.taken - len(batch)))
            yield made
        for batch in to_learn.until(int(np.searchsorted(arrivals.after, stop, side="right"))):
            rows = arrivals.rows[to_learn.taken - len(batch) : to_learn.taken]
            model.learn(batch, list(map(tokens.pop, rows.tolist())))


class _Queue:
    """Rows in batches of one size, taken in others."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self.taken = 0
        self._batches = iter(batches)
        self._batch, self._start = next(self._batches), 0

    def until(self, stop: int) -> Iterator[Batch]:
        while self.taken < stop:
            if self.taken == self._start + len(self._batch):
                self._batch, self._start = next(self._batches), self.taken
            rows = rows_of(self._batch, self.taken - self._start, stop - self._start)
            self.taken += len(rows)
            yield rows
