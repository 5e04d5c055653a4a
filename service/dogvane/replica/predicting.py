"""Answering requests for predictions."""

from collections.abc import Sequence

from dogvane.model.report import Prediction
from dogvane.owner.guarded import Guarded
from dogvane.owner.journal import Journal
from dogvane.replica import late_labels
from dogvane.replica.merging import Merger
from dogvane.samples.batch import Batch
from dogvane.samples.building import Sample, batch_of

_MANY_ROWS = 500


class Predicting:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.merger = Merger(self._together)
        """Its key is the name, the model, and whether there are ids: only those wait for Redis."""

    async def predict(
        self, name: str, found: Guarded, batch: Batch, samples: Sequence[Sample], explain: bool
    ) -> list[Prediction]:
        """`samples` are the batch's rows, if it came as such: they hold the ids."""
        long = len(batch) > _MANY_ROWS
        if not has_ids(samples):
            return await found.use(lambda model: model.predict(batch, explain), long=long)
        predictions, served = await found.use(lambda model: model.serve(batch, explain), long=long)
        await late_labels.hold(self._journal, name, samples, predictions, served)
        return predictions

    async def _together(
        self, key: tuple[str, Guarded, bool], samples: list[Sample]
    ) -> list[Prediction]:
        name, found, _ = key
        return await self.predict(name, found, batch_of(samples, labelled=False), samples, False)


def has_ids(samples: Sequence[Sample]) -> bool:
    return any(sample.id is not None for sample in samples)
