"""What an owner appends to its own model, so that the fold needs no clock and no I/O."""

import msgspec

from dogvane.owner.guarded import Guarded
from dogvane.owner.journal import Journal, Record, change_of
from dogvane.store.appending import Addition
from dogvane.stored import entries
from dogvane.stored.entries import Held, Kind, Labelled


async def expire_predictions(journal: Journal, name: str) -> None:
    """Drop the oldest overdue predictions, or have them learned with the default label."""

    async def make(record: Record) -> Addition:
        ttl_seconds, label = record.settings.label_ttl_seconds, record.settings.default_label
        overdue = await journal.appender.overdue(name, ttl_seconds)
        addition = Addition(
            waiting_ids=[one.id for one in overdue], expired=True, ttl_seconds=ttl_seconds
        )
        if overdue and label is not None:
            labels = [Labelled(entries.decode(one.held or b"", Held), label) for one in overdue]
            addition.kind, addition.payload = Kind.LABELS, msgspec.json.encode(labels)
        return addition

    await journal.append(name, make)


async def share_schema(journal: Journal, name: str, owned: Guarded) -> None:
    """Add to the record what plain XADDs have taught, so that requests that clash get a 400."""

    async def make(record: Record) -> Addition:
        growth = await owned.use(lambda model: model.schema.beyond(record.schema), long=False)
        return Addition(change=change_of(growth))

    await journal.append(name, make)
