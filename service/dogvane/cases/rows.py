"""What was sent and answered for some cases. Unlike their labels, this never changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import msgspec
import numpy as np
import zstandard
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.formats.bodies.decoder import decode_rows
from dogvane.formats.bodies.rows import Body
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.history.derived import Derived, joined_derived, with_derived
from dogvane.samples.batch import Batch
from dogvane.samples.rows import joined, reordered

Places = NDArray[np.intp]
NO_FEATURES = b"null"
"""Stands for features that an earlier release did not keep."""
_ANY_NUMBER = 1 << 24
_LARGEST_BYTES = 1 << 30


@dataclass(frozen=True, slots=True)
class CaseRows:
    """The rows of some cases, in one order throughout."""

    features: list[bytes] | Batch
    """Each row's JSON text as it was sent, or a batch without labels for rows that came as one."""
    ids: list[str]
    """Empty for plain samples."""
    answers: list[bytes]
    """The served predictions, packed by `cases.answers`. Empty if nobody will look them up."""
    derived: Derived | None = None
    """What they got from history when they were served. Plain samples have that as features."""

    def __len__(self) -> int:
        return len(self.features)

    def batch(self) -> Batch:
        """The features as the model takes them."""
        return with_derived(self.own_batch(), self.derived)

    def own_batch(self) -> Batch:
        """The features without the derived ones."""
        features = self.features
        if isinstance(features, Batch):
            return features
        samples = (b"{}" if text == NO_FEATURES else text for text in features)
        body = b'[{"features":' + b'},{"features":'.join(samples) + b"}]"
        return decode_rows(Body(body), labelled=False, most_features=_ANY_NUMBER).batch

    def sent(self, place: int) -> bytes:
        """One row's features as JSON text."""
        return NO_FEATURES if isinstance(self.features, Batch) else self.features[place]

    def take(self, places: Places) -> "CaseRows":
        """The rows at these places."""
        listed, features = places.tolist(), self.features
        return CaseRows(
            reordered(features, places)
            if isinstance(features, Batch)
            else [features[at] for at in listed],
            self.ids and [self.ids[at] for at in listed],
            self.answers and [self.answers[at] for at in listed],
            self.derived and self.derived.take(places),
        )

    def is_like(self, other: "CaseRows") -> bool:
        """Whether the two can be joined and each row still be shown as it was sent."""
        return type(self.features) is type(other.features)

    def sizes(self) -> NDArray[np.uint32]:
        """The bytes of each row before compression."""
        features, sizes = self.features, np.zeros(len(self), np.uint32)
        if isinstance(features, Batch):
            sizes[:] = len(pack_batch(features)) // len(self)
        for column in (features, self.ids, self.answers):
            if isinstance(column, list) and column:
                sizes += np.fromiter(map(len, column), np.uint32, len(self))
        return sizes + np.uint32(self.derived.row_bytes if self.derived else 0)

    def packed(self) -> "PackedRows":
        features = self.features
        return PackedRows(
            pack_batch(features) if isinstance(features, Batch) else features,
            self.ids,
            self.answers,
            self.derived.packed() if self.derived else None,
        )


class PackedRows(msgspec.Struct, array_like=True, gc=False):
    """`CaseRows` as stream entries and checkpoints hold them."""

    features: list[bytes] | bytes
    ids: list[str]
    answers: list[bytes]
    derived: bytes | None = None

    def unpacked(self) -> CaseRows:
        features = self.features
        rows = CaseRows(
            unpack_batch(features) if isinstance(features, bytes) else features,
            self.ids,
            self.answers,
            None if self.derived is None else Derived.unpacked(self.derived),
        )
        lengths = {len(self.ids), len(self.answers), len(rows.derived or ())}
        if not len(rows) or lengths - {0, len(rows)}:
            raise UnreadableModel("stored cases are corrupt: their columns differ in length")
        return rows


def joined_rows(parts: Sequence[CaseRows]) -> CaseRows:
    if len(parts) == 1:
        return parts[0]
    texts = [part.features for part in parts if isinstance(part.features, list)]
    return CaseRows(
        [row for some in texts for row in some]
        if len(texts) == len(parts)
        else joined([part.own_batch() for part in parts]),
        [id_ for part in parts for id_ in part.ids],
        [answer for part in parts for answer in part.answers],
        joined_derived([part.derived or len(part) for part in parts]),
    )


def compressed(value: object) -> bytes:
    # On events, the default level takes half as long again and saves next to nothing.
    return zstandard.compress(msgspec.msgpack.encode(value), 1)


def decompressed(data: bytes) -> bytes:
    try:
        if zstandard.frame_content_size(data) > _LARGEST_BYTES:
            raise UnreadableModel("stored cases are corrupt: a block of them is too large")
        return zstandard.decompress(data)
    except zstandard.ZstdError as error:
        raise UnreadableModel(f"stored cases are corrupt: {error}") from None


@lru_cache(maxsize=32)
def rows_in(data: bytes) -> CaseRows:
    """Read what `compressed(rows.packed())` gave."""
    try:
        return msgspec.msgpack.decode(decompressed(data), type=PackedRows).unpacked()
    except msgspec.DecodeError as error:
        raise UnreadableModel(f"stored cases are corrupt: {error}") from None
