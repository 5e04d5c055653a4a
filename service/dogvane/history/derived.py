"""The features that rows got from history. They are kept with a case, and never made again."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.history.events import with_names
from dogvane.history.kernels import Keys
from dogvane.jit.arrays import Floats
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
        return replace(batch, features=_extended(rows, derived))
    names = rows.names or ()
    own = [column for column, name in enumerate(names) if name not in derived.names]
    values = np.hstack([rows.values[:, own], derived.values], dtype=np.float64)
    return replace(batch, features=Dense(values, (*(names[at] for at in own), *derived.names)))


def _extended(rows: Cells, derived: Derived) -> Cells:
    size, width = derived.values.shape
    starts = rows.starts + np.arange(size + 1) * width
    own = np.arange(len(rows.field)) + (starts - rows.starts)[:-1].repeat(np.diff(rows.starts))
    added = (starts[1:, None] + np.arange(-width, 0)).ravel()
    field, number = np.empty(starts[-1], np.int32), np.empty(starts[-1])
    string = np.full(starts[-1], -1, np.int32)
    field[own], number[own], string[own] = rows.field, rows.number, rows.string
    field[added] = np.tile(np.arange(len(rows.fields), len(rows.fields) + width), size)
    number[added] = derived.values.ravel()
    if not set(derived.names).isdisjoint(rows.fields):
        # Whoever sends an event must not be able to supply its history.
        forged = own[np.array([name in derived.names for name in rows.fields])[rows.field]]
        number[forged], string[forged] = np.nan, -1
    types = rows.types and (*rows.types, *[None] * width)
    fields = (*rows.fields, *derived.names)
    return replace(
        rows, fields=fields, starts=starts, field=field, number=number, string=string, types=types
    )
