"""The entities' histories as a backup holds them."""

from base64 import b64decode
from collections.abc import AsyncIterator, Iterator, Sequence
from functools import partial

import numpy as np

from dogvane.formats.saved.batches import unpack_batch
from dogvane.history import record as r
from dogvane.history.derived import Derived
from dogvane.history.enrichment import revision, verdicts_of
from dogvane.history.sums import Distinct, Layout, Sums
from dogvane.journal.guarded import compute
from dogvane.journal.stream_entry import KeptBatch
from dogvane.owner.history import held_changes
from dogvane.settings import Settings
from dogvane.store import history
from dogvane.store.link import Link


async def history_parts(
    link: Link, name: str, settings: Settings, backlog: Sequence[KeptBatch]
) -> AsyncIterator[Sums]:
    """Additions that rebuild the history from empty, each of one entity feature.

    They include the labels that a pause has held back, which an import would otherwise lose.
    """
    layout = None
    async for part in history.parts(link, name, settings.entities or []):
        layout = part.layout
        yield part
    if layout is None or not settings.paused:
        return
    for change in await held_changes(link, name):
        for part in _by_entity(history.sums_in(change, layout)):
            yield part
    for kept in backlog:
        if kept.note:
            labels: Sums = await compute(partial(_labels_of, kept, layout, settings), long=True)
            layout = labels.layout
            for part in _by_entity(labels):
                yield part


def _labels_of(kept: KeptBatch, layout: Layout, settings: Settings) -> Sums:
    batch, derived = unpack_batch(kept.payload), Derived.unpacked(b64decode(kept.note))
    labels, codes = verdicts_of(batch.labels, settings, len(batch))
    given = [labels[code] for code in codes.tolist()]
    return revision(derived, [None] * len(batch), given, layout, settings)


def _by_entity(sums: Sums) -> Iterator[Sums]:
    """Only the first part has the overall record, since parts are added up."""
    overall = sums.overall
    for entity, span in sums.distinct.spans():
        keys, records = sums.distinct.keys[span], sums.records[span]
        if (changed := np.isfinite(records[:, r.TIME])).any():
            distinct = Distinct((entity,), keys[changed], [0, int(changed.sum())])
            yield Sums(sums.layout, overall, distinct, records[changed])
            overall = overall.copy()
            overall[r.ALL_LABELS :] = 0
