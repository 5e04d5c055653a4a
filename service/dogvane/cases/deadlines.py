"""Moving predictions whose turn has come into the stream: with their held label, or as expired."""

import msgspec

from dogvane.formats.saved.entries import Kind, Labelled
from dogvane.journal.journal import Journal, Record
from dogvane.store.stream import Addition
from dogvane.store.waiting import Standing


async def settle(journal: Journal, name: str, *, awaited: bool = False) -> tuple[int, str]:
    """Settle a bounded share. Gives how many were due, and the stream's last position after it."""
    count = 0

    async def make(record: Record) -> Addition:
        nonlocal count
        settings, labels = record.settings, []
        due = await journal.waiting.due(name, settings)
        for one in due:
            if one.standing is Standing.HELD:
                label, weight = one.verdict()
            elif settings.default_label is not None:
                label, weight = settings.default_label, 1.0
            else:
                continue
            if (prediction := one.prediction()) is not None:
                labels.append(Labelled(prediction, label, weight))
        count, addition = len(due), Addition(script=journal.waiting.settling(due, settings))
        if labels:
            addition.kind, addition.payload = Kind.LABELS, msgspec.json.encode(labels)
        return addition

    async with journal.waiting.turn(name):
        receipt = await journal.append(name, make, awaited=awaited)
    return count, receipt.position
