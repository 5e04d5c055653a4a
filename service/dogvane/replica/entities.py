"""Reading and erasing the history of one entity."""

from contextlib import suppress

import msgspec
import numpy as np

from dogvane.errors import InvalidInput, NotFound, quoted
from dogvane.formats.state import timestamp
from dogvane.history import record as r
from dogvane.history.events import key_of
from dogvane.history.reports import EntityHistory, entity_history
from dogvane.history.sums import Distinct
from dogvane.journal.journal import Journal
from dogvane.settings import entity_parts
from dogvane.store import history


async def read(journal: Journal, name: str, feature: str, value: str) -> EntityHistory:
    """Raises NotFound if the feature is no entity, or the value has no history."""
    keys = np.array([await _key(journal, name, feature, value)], np.uint64)
    found = await history.read(journal.link, name, Distinct((feature,), keys, [0, 1]))
    (record,) = found.records
    if record[r.EVENTS + r.LONGEST] <= r.NOTHING:
        raise _no_history(feature, value)
    return entity_history(feature, value, timestamp(float(record[r.TIME])), record, found.layout)


async def erase(journal: Journal, name: str, feature: str, value: str) -> None:
    """Raises NotFound as `read` does."""
    key = await _key(journal, name, feature, value)
    if not await history.erase(journal.link, name, feature, key):
        raise _no_history(feature, value)


async def _key(journal: Journal, name: str, feature: str, value: str) -> int:
    entities = (await journal.record(name)).settings.entities or []
    if feature not in entities:
        raise NotFound(
            f"{quoted(feature)} is not among the entities of model {quoted(name)}:"
            f" {quoted(entities, 200)}"
        )
    parts, values = entity_parts(feature), [value]
    if len(parts) > 1:
        values = value.split("+")
        with suppress(msgspec.DecodeError):
            values = msgspec.json.decode(value, type=list[str])
    if len(values) != len(parts):
        raise InvalidInput(
            f"{quoted(feature)} needs {len(parts)} values, joined by + or as a JSON list of strings"
        )
    return key_of(values)


def _no_history(feature: str, value: str) -> NotFound:
    return NotFound(f"the {quoted(feature)} {quoted(value)} has no history")
