"""The features that rows got from history. They are kept with a case, and never made again."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.history.cell_kernels import Keys, append_cells
from dogvane.history.events import with_names
from dogvane.jit.arrays import Floats, frozen
from dogvane.samples.batch import Batch, Cells, Dense


class _Packed(msgspec.Struct, array_like=True):
    names: tuple[str, ...]
    values: bytes
    times: bytes
    entities: tuple[str, ...]
    keys: bytes
    list_names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Derived:
    """Some rows' derived features, and what a later label needs to find their entities."""

    names: tuple[str, ...]
    values: NDArray[np.float32]
    """[rows, names], with NaN for a missing value."""
    times: Floats
    """When each row counted as having happened. NaN if history did not count it."""
    entities: tuple[str, ...]
    keys: Keys
    """[rows, entities], with 0 where a row has no such entity."""
    list_names: tuple[str, ...] = ()
    """The names of the values of rows that came as lists."""

    def __len__(self) -> int:
        return len(self.times)

    @property
    def row_bytes(self) -> int:
        return 4 * len(self.names) + 8 * (1 + len(self.entities))

    def take(self, places: NDArray[np.intp] | slice) -> "Derived":
        values, times, keys = self.values[places], self.times[places], self.keys[places]
        return Derived(self.names, values, times, self.entities, keys, self.list_names)

    def keys_only(self) -> "Derived":
        """Just what a later label needs."""
        return replace(self, names=(), values=self.values[:, :0])

    def shown(self, row: int) -> dict[str, float]:
        """One row's values by name, without those that are missing."""
        values = zip(self.names, self.values[row].tolist(), strict=True)
        return {name: value for name, value in values if value == value}

    def packed(self) -> bytes:
        """The values go column by column, which compresses best."""
        values, times, keys = self.values.T.tobytes(), self.times.tobytes(), self.keys.tobytes()
        packed = _Packed(self.names, values, times, self.entities, keys, self.list_names)
        return msgspec.msgpack.encode(packed)

    @staticmethod
    def unpacked(data: bytes) -> "Derived":
        try:
            found = msgspec.msgpack.decode(data, type=_Packed)
            times = np.frombuffer(found.times).copy()
            values = np.frombuffer(found.values, np.float32).reshape(len(found.names), len(times))
            keys = np.frombuffer(found.keys, np.uint64).reshape(len(times), len(found.entities))
        except (ValueError, msgspec.DecodeError) as error:
            raise UnreadableModel(f"stored history features are corrupt: {error}") from None
        if np.isinf(values).any() or np.isinf(times).any():
            raise UnreadableModel("stored history features are corrupt: a value is infinite")
        return Derived(
            found.names, values.T.copy(), times, found.entities, keys.copy(), found.list_names
        )


def joined_derived(parts: Sequence[Derived | int]) -> Derived | None:
    """Join rows whose names may differ. A number stands for so many rows without history."""
    given = [part for part in parts if isinstance(part, Derived)]
    if not given or len(parts) == 1:
        return given[0] if given else None
    names = tuple(dict.fromkeys(name for part in given for name in part.names))
    entities = tuple(dict.fromkeys(name for part in given for name in part.entities))
    sizes = [part if isinstance(part, int) else len(part) for part in parts]
    values = np.full((sum(sizes), len(names)), np.nan, np.float32)
    times, keys = np.full(sum(sizes), np.nan), np.zeros((sum(sizes), len(entities)), np.uint64)
    start = 0
    for part, size in zip(parts, sizes, strict=True):
        rows, start = slice(start, start + size), start + size
        if isinstance(part, Derived):
            values[rows, _columns(part.names, names)] = part.values
            keys[rows, _columns(part.entities, entities)] = part.keys
            times[rows] = part.times
    list_names = max((part.list_names for part in given), key=len)
    return Derived(names, values, times, entities, keys, list_names)


def _columns(names: tuple[str, ...], among: tuple[str, ...]) -> slice | list[int]:
    return slice(None) if names == among else [among.index(name) for name in names]


def with_derived(batch: Batch, derived: Derived | None) -> Batch:
    """The batch that the model learns or scores: each row's own features, then the derived ones."""
    if derived is None or not derived.names:
        return batch
    rows = with_names(batch.features, derived.list_names)
    if isinstance(rows, Cells):
        return Batch(_extended(rows, derived), batch.labels, batch.weights)
    names = rows.names or ()
    own = [column for column, name in enumerate(names) if name not in derived.names]
    values = np.hstack([rows.values[:, own], derived.values], dtype=np.float64)
    return replace(batch, features=Dense(values, (*(names[at] for at in own), *derived.names)))


def _extended(rows: Cells, derived: Derived) -> Cells:
    number, string, size = rows.number, rows.string, len(rows.field) + derived.values.size
    fields, is_forged = _fields(rows.fields, derived.names)
    if is_forged is not None:
        # Whoever sends an event must not be able to supply its history.
        forged = is_forged[rows.field]
        number, string = np.where(forged, np.nan, number), np.where(forged, -1, string)
    starts, numbers = np.empty(len(rows.starts), np.int64), np.empty(size)
    field, strings = np.empty(size, np.int32), np.empty(size, np.int32)
    append_cells(
        frozen(rows.starts, np.int64),
        frozen(rows.field, np.int32),
        frozen(number, np.float64),
        frozen(string, np.int32),
        len(rows.fields),
        frozen(derived.values, np.float32),
        starts,
        field,
        numbers,
        strings,
    )
    types = rows.types and (*rows.types, *[None] * len(derived.names))
    return Cells(
        fields, rows.widths, starts, field, numbers, strings, rows.strings, types, rows.version
    )


@functools.lru_cache(maxsize=64)
def _fields(
    own: tuple[str | int, ...], names: tuple[str, ...]
) -> tuple[tuple[str | int, ...], NDArray[np.bool_] | None]:
    """All the fields, and which of the rows' own bear a derived name, if any do."""
    is_forged = np.array([name in names for name in own], np.bool_)
    return (*own, *names), is_forged if is_forged.any() else None
