"""The payloads of the stream entries on cases. Each is msgpack."""

from typing import TypeVar

import msgspec

from dogvane.cases.casebook import Ledger
from dogvane.cases.rows import PackedRows
from dogvane.errors import UnreadableModel


class Opened(msgspec.Struct, array_like=True, gc=False):
    """Kind.OPEN. The entry's note is the first case's number."""

    rows: PackedRows
    tokens: list[bytes]
    """Empty for a case that was not predicted, since its label brought the features."""
    flagged: list[bool]
    times: list[float] | None = None
    """Only in a replay of history. Live cases have the entry's time."""


class Removed(msgspec.Struct, array_like=True):
    """Kind.REMOVE: the numbers of the cases and of the plain samples that are no longer kept."""

    cases: list[int]
    samples: list[int]
    erased: bool


class AdoptedBlock(msgspec.Struct, array_like=True, tag=0):
    """Kind.ADOPT: a block from a backup or an earlier release. The note is its first number."""

    rows: bytes
    columns: bytes
    reading: float
    """Of the clock by which the block is stamped."""
    are_samples: bool = False


class AdoptedBase(msgspec.Struct, array_like=True, tag=1):
    """Kind.ADOPT: what comes before the blocks of a backup."""

    base: bytes
    ledger: Ledger
    began_at_reading: float
    refitted_at: float | None


class AdoptedChanges(msgspec.Struct, array_like=True, tag=2):
    """Kind.ADOPT: what comes after them. Only now may these counts bring about a refit."""

    changes: int
    corrections: int


Adopted = AdoptedBlock | AdoptedBase | AdoptedChanges

T = TypeVar("T")
encode = msgspec.msgpack.Encoder().encode


def decode(data: bytes, decoder: msgspec.msgpack.Decoder[T]) -> T:
    try:
        return decoder.decode(data)
    except msgspec.DecodeError as error:
        raise UnreadableModel(f"an entry on cases is corrupt: {error}") from None
