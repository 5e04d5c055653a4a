"""History as Redis, backups and saved classifiers hold it. Numbers are little-endian."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec
import numpy as np

from dogvane.errors import UnreadableModel
from dogvane.history import record as r
from dogvane.history.sums import Distinct, Layout, Sums, empty_overall, empty_records
from dogvane.jit.arrays import Floats

FORMAT = 1
RECORDS_PER_PART = 4096

_RECORD_BYTES = 8 * r.WIDTH
_EMPTY_RECORD = empty_records(1).tobytes()


class _Part(msgspec.Struct, forbid_unknown_fields=True):
    """Some records of one entity feature. A history is the sum of its parts."""

    format: int
    layout: Layout
    overall: bytes
    entity: str
    keys: bytes
    records: bytes


class _Document(msgspec.Struct):
    history: list[_Part] = []


def stored_records(found: Sequence[bytes | None]) -> Floats:
    """Records as Redis has them, without the columns that are not in use. None is no record."""
    padded = [one.ljust(_RECORD_BYTES, b"\0") if one else _EMPTY_RECORD for one in found]
    data = bytearray().join(padded)
    if len(data) != _RECORD_BYTES * len(found):
        raise UnreadableModel("an entity's stored history is corrupt, or from a newer release")
    return np.frombuffer(data).reshape(-1, r.WIDTH)


def stored_overall(found: bytes | None) -> Floats:
    if found and len(found) != 8 * r.OVERALL_WIDTH:
        raise UnreadableModel("a stored history is corrupt, or from a newer release")
    return np.frombuffer(found).copy() if found else empty_overall()


def document_item(part: Sums) -> bytes:
    """One item of the list `history` in an export, as JSON."""
    (entity,), keys = part.distinct.entities, part.distinct.keys.tobytes()
    records = part.records[:, : part.layout.width].tobytes()
    return msgspec.json.encode(
        _Part(FORMAT, part.layout, part.overall.tobytes(), entity, keys, records)
    )


def with_history(export: bytes, parts: Iterable[Sums]) -> bytes:
    """An export's JSON document, with the key `history` if there is any."""
    items = b",".join(map(document_item, parts))
    return export.rstrip()[:-1] + b',"history":[' + items + b"]}" if items else export


def history_in(document: bytes) -> list[Sums]:
    """The parts of an export's history. Raises UnreadableModel unless all of them are sound."""
    try:
        return list(_checked(msgspec.json.decode(document, type=_Document).history))
    except (msgspec.DecodeError, ValueError) as error:
        raise UnreadableModel(f"the history in the export cannot be read: {error}") from None


def _checked(parts: list[_Part]) -> Iterator[Sums]:
    for part in parts:
        layout, keys = part.layout, np.frombuffer(part.keys, np.uint64).copy()
        if part.format != FORMAT:
            raise ValueError(f"it has format {part.format}, and this release reads {FORMAT}")
        most = r.MOST_NUMBERS_WITH_CLASSES if len(layout.classes) > 1 else r.MOST_NUMBERS
        if len(layout.numbers) > most or len(layout.classes) > r.MOST_CLASSES:
            raise ValueError("it has too many numbers or classes")
        records, overall = empty_records(len(keys)), stored_overall(part.overall)
        records[:, : layout.width] = np.frombuffer(part.records).reshape(len(keys), layout.width)
        sound = np.isfinite(records).all() and np.isfinite(overall[r.LEAPS :]).all()
        if not sound or not overall[r.CLOCK] < np.inf or len(np.unique(keys)) < len(keys):
            raise ValueError("its records are corrupt")
        yield Sums(layout, overall, Distinct((part.entity,), keys, [0, len(keys)]), records)
