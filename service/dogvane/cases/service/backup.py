"""A backup: a model's export, with its cases and the samples that a pause has kept back.

It is the export's JSON document with one more key, `cases`, so a reader of models can open it too.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from dogvane.cases.block import Block
from dogvane.cases.rows import compressed
from dogvane.cases.saved import Header, base_in, header_in
from dogvane.cases.service.entries import AdoptedBase, AdoptedBlock, AdoptedChanges
from dogvane.cases.service.reader import WholeCheckpoint
from dogvane.cases.service.writer import CaseWriter
from dogvane.errors import DogvaneError, UnreadableModel
from dogvane.formats.saved.batches import unpack_batch
from dogvane.formats.saved.entries import Kind
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.journal.journal import Record
from dogvane.samples.limits import LARGEST_VALUE, Limits
from dogvane.store.stream import Addition, Key

_LATEST_SECONDS = 1e11


class _Cases(msgspec.Struct, forbid_unknown_fields=True):
    header: bytes | None = None
    """As a checkpoint has it, with the format's version."""
    base: msgspec.Raw = msgspec.Raw(b"null")
    """An export."""
    blocks: list[tuple[bytes, bytes]] = []
    samples: list[tuple[bytes, bytes]] = []
    backlog: list[bytes] = []
    """Packed batches that have yet to be learned."""


class _Document(msgspec.Struct):
    cases: _Cases = msgspec.field(default_factory=_Cases)


class Backup(NamedTuple):
    """What an export has beside its model, checked."""

    header: Header | None
    base: bytes
    blocks: list[Block]
    samples: list[Block]
    backlog: list[bytes]


def backup_parts(saved: WholeCheckpoint, backlog: list[bytes]) -> Iterator[bytes]:
    """The document, a part at a time."""
    header, pieces, encode = saved.header, saved.pieces, msgspec.json.encode
    model = export_model(unpack_model(saved.checkpoint.model))
    if header is None and not backlog:
        yield model
        return
    yield model[:-1] + b',"cases":{"backlog":['
    yield from (b"," * bool(at) + encode(one) for at, one in enumerate(backlog))
    if header is not None:
        bare = msgspec.structs.replace(header, base=[], cases=[], samples=[])
        yield b'],"header":' + encode(compressed(bare))
        yield b',"base":' + export_model(unpack_model(base_in(header, pieces)))
        for opening, blocks in ((b',"blocks":[', header.cases), (b'],"samples":[', header.samples)):
            yield opening
            for at, one in enumerate(blocks):
                yield b"," * bool(at) + encode([pieces[one.rows], pieces[one.columns]])
    yield b"]}}"


def read_backup(document: bytes, limits: Limits) -> Backup:
    """Raises UnreadableModel unless all of it is sound, so that an import is refused whole."""
    try:
        found = msgspec.json.decode(document, type=_Document).cases
        for batch in found.backlog:
            unpack_batch(batch)
        if found.header is None:
            return Backup(None, b"", [], [], found.backlog)
        base = pack_model(import_model(bytes(found.base), limits))
        blocks = [_checked(*one, with_ids=True) for one in found.blocks]
        samples = [_checked(*one, with_ids=False) for one in found.samples]
        return Backup(header_in(found.header), base, blocks, samples, found.backlog)
    except (msgspec.DecodeError, DogvaneError) as error:
        raise UnreadableModel(f"the cases in the export cannot be read: {error}") from None


def _checked(rows: bytes, columns: bytes, *, with_ids: bool) -> Block:
    block = Block.unpacked(rows, columns)
    found, cases = block.rows, block.columns
    times = np.concatenate([cases["time"], np.nan_to_num(cases["label_time"])])
    sound = (
        len(found.batch()) == len(block)
        and len(set(found.ids)) == len(found.ids) == len(block) * with_ids
        and isinstance(found.features, list) == with_ids
        and ((cases["weight"] >= 0) & (cases["weight"] <= LARGEST_VALUE)).all()
        and (np.abs(times) < _LATEST_SECONDS).all()
        and np.isfinite(cases["stamp"]).all()
        and np.isin(cases["counted_as"], range(-1, 256)).all()
    )
    if not sound:
        raise UnreadableModel("a block of them is corrupt")
    return block


async def begin_restore(writer: CaseWriter, name: str, backup: Backup, key: Key | None) -> None:
    """Give its base to the model that was just imported from a backup, before traffic comes."""
    if (header := backup.header) is not None:
        ledger = msgspec.structs.replace(header.ledger, changes=0, corrections=0)
        refits = header.refits
        start = AdoptedBase(backup.base, ledger, refits.began_at_reading, refits.ended_at)
        await writer.adopt_unindexed(name, start, _key_of_step(key, "base"))


async def finish_restore(
    writer: CaseWriter, name: str, backup: Backup, key: Key | None
) -> str | None:
    """Add the rest of the backup, and give the last position.

    If this is cut off, a repeat under the same key adds only what is missing.
    """
    header, position = backup.header, None
    if header is not None:
        ledger, reading = header.ledger, header.ledger.clock.reading
        for number, block in enumerate(backup.samples):
            samples = AdoptedBlock(*block.packed(), reading, True)
            await writer.adopt_unindexed(name, samples, _key_of_step(key, f"samples {number}"))
        for block in backup.blocks:
            await writer.adopt(name, block, reading)
        changes = ledger.changes + (header.refits.from_version is not None)
        end = AdoptedChanges(changes, ledger.corrections)
        position = await writer.adopt_unindexed(name, end, _key_of_step(key, "end"))
    for number, payload in enumerate(backup.backlog):

        async def make(_: Record, payload: bytes = payload) -> Addition:
            return Addition(Kind.BATCH, payload)

        own_key = _key_of_step(key, f"backlog {number}")
        position = (await writer.journal.append(name, make, own_key, awaited=True)).position
    return position


def _key_of_step(key: Key | None, step: str) -> Key | None:
    return key and Key(f"{key.text} {step}", key.digest)
