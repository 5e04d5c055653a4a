"""Answering requests for predictions."""

import time
from collections.abc import AsyncIterator, Sequence

from dogvane.cases import labels
from dogvane.errors import TooLarge
from dogvane.intake.input_watch import InputWatch
from dogvane.intake.merger import Merger
from dogvane.journal.guarded import Demand, Guarded
from dogvane.journal.journal import Journal
from dogvane.model.model import Model
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch, is_heavy
from dogvane.samples.sample import Sample, batch_of, rows_of

MOST_SCORES = 1 << 24
"""Rows times classes in one request. Their reply takes about 500 MB."""
_SLICE_SCORES = 1 << 13
_QUICK_SCORES = 1000
_CROWD_SECONDS = 0.001


class Predicting:
    def __init__(self, journal: Journal, inputs: InputWatch) -> None:
        self.demand = Demand()
        """For quick predictions, of any model."""
        self._journal = journal
        self._inputs = inputs
        self._merger = Merger(self._together)
        """Its key is the name, the model, and whether there are ids: only those wait for Redis."""
        self._asked_at = 0.0

    async def few(self, name: str, found: Guarded, samples: list[Sample]) -> list[Prediction]:
        """A small request. It looks for company, at two passes of the loop, only in a crowd."""
        key, now = (name, found, has_ids(samples)), time.monotonic()
        crowded, self._asked_at = now - self._asked_at < _CROWD_SECONDS, now
        if not crowded:
            return await self._together(key, samples)
        group, start = await self._merger.add(key, samples)
        return group[start : start + len(samples)]

    async def in_slices(
        self, name: str, found: Guarded, batch: Batch, samples: Sequence[Sample], explain: bool
    ) -> AsyncIterator[list[Prediction]]:
        """The predictions of some rows at a time, between which the model goes on learning.

        `samples` are the batch's rows, if it came as such: they hold the ids. A batch that the
        model cannot take is refused before the first slice.
        """
        classes = _classes(found.model)
        if len(batch) * classes > MOST_SCORES:
            raise TooLarge(
                f"the request has {len(batch):,} rows; a model of {classes} classes predicts"
                f" at most {MOST_SCORES // classes:,} at once"
            )
        step = max(1, _SLICE_SCORES // _cost(found.model, explain))
        if len(batch) > step:
            await found.use(lambda model: model.schema.check(Batch(batch.features)), long=True)
        for start in range(0, len(batch), step):
            rows = rows_of(batch, start, start + step)
            yield await self._predict(name, found, rows, samples[start : start + step], explain)

    async def _together(
        self, key: tuple[str, Guarded, bool], samples: list[Sample]
    ) -> list[Prediction]:
        name, found, _ = key
        return await self._predict(name, found, batch_of(samples, labelled=False), samples, False)

    async def _predict(
        self, name: str, found: Guarded, batch: Batch, samples: Sequence[Sample], explain: bool
    ) -> list[Prediction]:
        held = has_ids(samples)

        def score(model: Model) -> tuple[list[Prediction], list[bytes]]:
            made = model.serve(batch, explain) if held else (model.predict(batch, explain), [])
            self._inputs.saw(name, model, batch, made[0])
            return made

        if len(batch) * _cost(found.model, explain) > _QUICK_SCORES or is_heavy(batch):
            predictions, served = await found.use(score, long=True)
        else:
            self.demand.note()
            predictions, served = await found.glance(score)
        if held:
            await labels.hold(self._journal, name, samples, predictions, served)
        return predictions


def has_ids(samples: Sequence[Sample]) -> bool:
    return any(sample.id is not None for sample in samples)


def _cost(model: Model, explain: bool) -> int:
    """Of one row, in linear scores. A rule that is not linear explains a row by scoring others."""
    return _classes(model) * (1 if model.engine.rule.linear else 400 if explain else 10)


def _classes(model: Model) -> int:
    return max(2, len(model.schema.classes))
