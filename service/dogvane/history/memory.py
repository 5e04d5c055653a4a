"""A history that is kept in this process, for backtests and for `Classifier`."""

from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from dogvane.features.schema import Schema
from dogvane.history import record as r
from dogvane.history.cell_kernels import Keys, Places
from dogvane.history.derived import Derived, with_derived
from dogvane.history.enrichment import (
    Enrichment,
    Mask,
    derived_of,
    enrich,
    revision,
    without_history,
)
from dogvane.history.events import gets_features, read_events
from dogvane.history.kernels import add_records
from dogvane.history.sums import Distinct, Layout, Sums, Verdict, empty_overall, empty_records
from dogvane.jit.arrays import Floats
from dogvane.samples.batch import Batch
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Settings

MOST_ENTITIES = 10_000_000
"""The default limit on the values of one entity feature."""
_NOWHERE = 0
"""The place of the empty record that stands for every unknown entity."""


class _Table:
    """The records of one entity feature."""

    def __init__(self) -> None:
        self.places: dict[int, int] = {}
        self.records = empty_records(1)

    def find(self, keys: Keys) -> Places:
        found = map(self.places.get, keys.tolist(), repeat(_NOWHERE))
        return np.fromiter(found, np.int64, len(keys))

    def add(self, keys: Keys, added: Floats, most: int) -> None:
        places = self.find(keys)
        new = (places == _NOWHERE) & (added[:, r.EVENTS + r.LONGEST] > r.NOTHING)
        first = len(self.places) + 1
        places[new] = np.arange(first, first + np.count_nonzero(new))
        self.places.update(zip(keys[new].tolist(), places[new].tolist(), strict=True))
        if len(self.places) >= len(self.records):
            self.records = np.concatenate([self.records, empty_records(len(self.places))])
        add_records(self.records, places, added)
        if len(self.places) > most:
            # Some room is left, so that the table is not sorted again for each new entity.
            keys, records = self.contents()
            kept = np.argsort(-records[:, r.TIME], kind="stable")[: most - most // 16]
            self.places = dict(zip(keys[kept].tolist(), range(1, len(kept) + 1), strict=True))
            self.records = np.concatenate([empty_records(1), records[kept]])

    def contents(self) -> tuple[Keys, Floats]:
        keys = np.fromiter(self.places, np.uint64, len(self.places))
        records = self.records[1 : len(keys) + 1]
        kept = records[:, r.EVENTS + r.LONGEST] > r.NOTHING
        return keys[kept], records[kept]


class MemoryHistory:
    """Gives the same features as the service. Beyond `most_entities`, the stalest go first."""

    def __init__(self, most_entities: int = MOST_ENTITIES) -> None:
        self.layout = Layout()
        self._overall = empty_overall()
        self._tables: dict[str, _Table] = {}
        self._most_entities = most_entities

    def enrich(
        self, batch: Batch, schema: Schema, now: float | Floats, counted: bool | Mask = True
    ) -> Derived | None:
        """Derive each row's features, and add the `counted` rows and their labels to history.

        Gives None if there is nothing to derive.
        """
        made = self.look_up(batch, schema, now, counted)
        if isinstance(made, Enrichment) and counted is not False:
            self.add(made.addition())
        return derived_of(made)

    def look_up(
        self,
        batch: Batch,
        schema: Schema,
        now: float | Floats,
        counted: bool | Mask,
        explain: bool = False,
    ) -> Enrichment | Derived | None:
        """The first half of `enrich`, which changes nothing. With no entities, it gives less."""
        settings = schema.settings
        if not gets_features(batch, schema):
            return None
        events = read_events(batch, schema)
        if not settings.entities:
            return without_history(events)
        found = self.read(events.distinct)
        return enrich(events, batch.labels, found, settings, now, counted, explain)

    def relabel(
        self, derived: Derived, schema: Schema, before: Sequence[Verdict], after: Sequence[Verdict]
    ) -> None:
        """Replace the verdicts of rows that were counted earlier."""
        if derived.entities and len(derived):
            self.add(revision(derived, before, after, self.layout, schema.settings))

    def read(self, distinct: Distinct) -> Sums:
        records = empty_records(len(distinct.keys))
        for entity, span in distinct.spans():
            if table := self._tables.get(entity):
                records[span] = table.records[table.find(distinct.keys[span])]
        return Sums(self.layout, self._overall.copy(), distinct, records)

    def add(self, added: Sums) -> None:
        self.layout, overall = added.layout, self._overall
        overall[r.ALL_LABELS :] += added.overall[r.ALL_LABELS :]
        overall[r.CLOCK] = max(overall[r.CLOCK], added.overall[r.CLOCK])
        if added.overall[r.LEAPS] >= 0:
            overall[r.LEAPS] = added.overall[r.LEAPS]
        for entity, span in added.distinct.spans():
            table = self._tables.get(entity) or self._tables.setdefault(entity, _Table())
            table.add(added.distinct.keys[span], added.records[span], self._most_entities)

    def keep_only(self, entities: Sequence[str]) -> None:
        """Forget the entity features that are not among these."""
        if not entities:
            self.layout, self._overall = Layout(), empty_overall()
        self._tables = {name: table for name, table in self._tables.items() if name in entities}

    def parts(self, size: int) -> Iterator[Sums]:
        """All that it holds, as additions of at most `size` records that rebuild it from empty."""
        overall = self._overall.copy()
        for entity, table in self._tables.items():
            keys, records = table.contents()
            for start in range(0, len(keys), size):
                some = keys[start : start + size]
                distinct = Distinct((entity,), some, [0, len(some)])
                yield Sums(self.layout, overall, distinct, records[start : start + size])
                overall = np.concatenate([overall[: r.ALL_LABELS], 0 * overall[r.ALL_LABELS :]])


def warm_up() -> None:
    """Compile history's kernels, or load them, so that no request need wait."""
    schema = Schema(Settings(entities=["card"]), Limits())
    batch = batch_of([Sample({"card": "a", "amount": 1.5}, 1)])
    with_derived(batch, MemoryHistory().enrich(batch, schema, 0.0))
