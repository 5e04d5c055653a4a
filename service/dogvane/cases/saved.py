"""A casebook as pieces that are named by their content, so a checkpoint writes only the new ones.

One piece, the header, names all the others: those of the base model, and two for each block.
"""

from collections.abc import Mapping
from typing import NamedTuple

import msgspec
import xxhash
import zstandard

from dogvane.cases.block import Block
from dogvane.cases.block_list import BlockList
from dogvane.cases.casebook import Casebook, Ledger
from dogvane.cases.learner import CaseLearner, Refits
from dogvane.cases.rows import compressed, decompressed
from dogvane.errors import UnreadableModel
from dogvane.model.model import Model

FORMAT = 1
_BASE_PIECE_BYTES = 256 << 10


class BlockNames(msgspec.Struct, array_like=True, frozen=True):
    last_number: int
    rows: str
    columns: str


class Header(msgspec.Struct):
    format: int
    ledger: Ledger
    refits: Refits
    base: list[str]
    cases: list[BlockNames]
    samples: list[BlockNames]

    def names(self) -> list[str]:
        blocks = (*self.cases, *self.samples)
        return [*self.base, *(name for one in blocks for name in (one.rows, one.columns))]


class _Stamp(msgspec.Struct):
    format: int


class SavedCases(NamedTuple):
    header: str
    pieces: dict[str, bytes]


class CasePacker:
    """Packs one casebook again and again. It remembers the last time, so as not to redo work."""

    def __init__(self) -> None:
        self._names: dict[bytes, str] = {}
        self._base: tuple[bytes, list[bytes]] = b"", []

    def pack(self, learner: CaseLearner) -> SavedCases | None:
        """None if the model has never had a case."""
        if (base := learner.base) is None:
            return None
        if base is not self._base[0]:
            starts = range(0, len(base), _BASE_PIECE_BYTES)
            self._base = base, [zstandard.compress(base[n : n + _BASE_PIECE_BYTES]) for n in starts]
        known, self._names = self._names, {}

        def name(piece: bytes) -> str:
            self._names[piece] = known.get(piece) or xxhash.xxh3_128_hexdigest(piece)
            return self._names[piece]

        def names(blocks: BlockList) -> list[BlockNames]:
            return [
                BlockNames(int(one.columns["number"][-1]), *map(name, one.packed()))
                for one in blocks
            ]

        book, base_names = learner.book, list(map(name, self._base[1]))
        header = Header(
            FORMAT, book.ledger, learner.refits, base_names, names(book.cases), names(book.samples)
        )
        own = name(compressed(header))
        return SavedCases(own, {name: piece for piece, name in self._names.items()})


def header_in(piece: bytes) -> Header:
    data = decompressed(piece)
    try:
        if (found := msgspec.msgpack.decode(data, type=_Stamp).format) > FORMAT:
            raise UnreadableModel(f"the cases have format {found}; they need a newer dogvane")
        return msgspec.msgpack.decode(data, type=Header)
    except msgspec.DecodeError as error:
        raise UnreadableModel(f"stored cases are corrupt: {error}") from None


def block_in(names: BlockNames, pieces: Mapping[str, bytes]) -> Block:
    return Block.unpacked(pieces[names.rows], pieces[names.columns])


def base_in(header: Header, pieces: Mapping[str, bytes]) -> bytes:
    return b"".join(decompressed(pieces[name]) for name in header.base)


def unpack_cases(model: Model, header: Header, pieces: Mapping[str, bytes]) -> CaseLearner:
    cases, samples = (
        BlockList([block_in(names, pieces) for names in some])
        for some in (header.cases, header.samples)
    )
    book = Casebook(model.settings, header.ledger, cases, samples)
    return CaseLearner(model, book, base_in(header, pieces), header.refits)
