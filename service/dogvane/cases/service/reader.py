"""Reads a model's cases from its checkpoint, on any replica.

To show all that has been acknowledged, a reader first asks the owner for a checkpoint that has it.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from dogvane.cases.answers import Case, case_at
from dogvane.cases.block import Block, Status, statuses
from dogvane.cases.preview import Preview, previewed
from dogvane.cases.saved import BlockNames, Header, block_in, header_in
from dogvane.cases.service.writer import CaseWriter, no_case
from dogvane.errors import BrokenModel, Overloaded, UnreadableModel, quoted
from dogvane.journal.stream_entry import KeptBatch, kept_back
from dogvane.settings import Settings
from dogvane.store import cases, roster
from dogvane.store.cases import Saved
from dogvane.store.link import Link
from dogvane.store.tenure import Checkpoint, entries_added, load_checkpoint

_PATIENCE_SECONDS = 15.0
_BLOCKS_AT_ONCE = 16
_LARGEST_PAGE_BYTES = 16 << 20
_BOOKMARK = re.compile(r"after~case~([0-9]{1,18})")
"""Where a page ended. Unlike an id, it still holds once that case has left or been erased."""


class WholeCheckpoint(NamedTuple):
    checkpoint: Checkpoint
    header: Header | None
    """None if the model has no cases, or if the store has lost them."""
    pieces: Mapping[str, bytes]


async def load_with_cases(link: Link, name: str) -> WholeCheckpoint:
    """A checkpoint and the cases that belong to it, even while newer ones are being written."""
    pieces: dict[str, bytes] = {}
    checkpoint = await load_checkpoint(link, name)
    while own := checkpoint.cases_header:
        pieces |= await cases.read_pieces(link, name, [own])
        if own in pieces:
            header = header_in(pieces[own])
            pieces = {one: pieces[one] for one in (own, *header.names()) if one in pieces}
            lacking = [one for one in header.names() if one not in pieces]
            pieces |= await cases.read_pieces(link, name, lacking)
            if all(one in pieces for one in lacking):
                return WholeCheckpoint(checkpoint, header, pieces)
        if (checkpoint := await load_checkpoint(link, name)).cases_header == own:
            break
    return WholeCheckpoint(checkpoint, None, {})


class CaseReader:
    def __init__(self, writer: CaseWriter) -> None:
        self._writer = writer
        self._journal = writer.journal
        self._link = writer.journal.link

    async def get(self, name: str, id_: str) -> Case:
        """Raises NotFound if there is no such case."""
        (number,) = await self._writer.find(name, [id_])
        if number:
            await self.catch_up(name)
            if found := (await self.located(name, [number])).get(number):
                return case_at(*found, (await self._journal.record(name)).settings)
        raise no_case(name, id_)

    async def page(
        self, name: str, status: Status | None, after: str | None, limit: int
    ) -> tuple[list[Case], str | None]:
        """Cases, oldest first, and a bookmark if there are more. `after` is an id or a bookmark."""
        (last,) = await self._writer.find(name, [after or ""])
        if bookmark := _BOOKMARK.fullmatch(after or ""):
            last = int(bookmark[1])
        elif after is not None and not last:
            raise no_case(name, after)
        await self.catch_up(name)
        settings, size_bytes = (await self._journal.record(name)).settings, 0
        found: list[Case] = []

        def add(block: Block, places: list[int]) -> None:
            found.extend(case_at(block, place, settings) for place in places)

        async for block in self.blocks(name, after=last):
            places = list(range(len(block)))
            if status is not None:
                places = np.flatnonzero(statuses(block.columns, settings).of(status)).tolist()
            if places:
                room = 0 if size_bytes > _LARGEST_PAGE_BYTES else limit - len(found)
                await asyncio.to_thread(add, block, places[:room])
                size_bytes += int(block.columns["size"][places[:room]].sum())
                last = int(block.columns["number"][places[:room]].max(initial=last))
                if len(places) > room:
                    return found, f"after~case~{last}"
        return found, None

    async def everything(self, name: str) -> tuple[WholeCheckpoint, list[KeptBatch]]:
        """All that has been acknowledged: a checkpoint, and the batches that a pause kept."""
        await self._writer.migrate(name)
        await self.catch_up(name, await entries_added(self._link, name))
        while True:
            try:
                whole = await load_with_cases(self._link, name)
            except UnreadableModel as error:
                raise BrokenModel(f"model {quoted(name)} cannot be read: {error}") from None
            backlog = await kept_back(self._link, name, whole.checkpoint)
            if backlog is not None:
                return whole, backlog

    async def preview(self, name: str, old: Settings, new: Settings) -> Preview:
        """What a change of the settings would do to the kept cases."""
        await self.catch_up(name)
        counts = np.zeros(3, np.int64)
        if (header := await self.header(name)) is not None:
            clock = header.ledger.clock
            async for block in self.blocks(name):
                counts += previewed(block.columns, clock, old, new)
        return Preview(*counts.tolist())

    async def located(self, name: str, numbers: Sequence[int]) -> dict[int, tuple[Block, int]]:
        """The saved cases among these, each as its block and its place there."""
        wanted, found = np.unique(numbers), {}

        def holding(blocks: list[BlockNames]) -> list[BlockNames]:
            places = np.unique(np.searchsorted([one.last_number for one in blocks], wanted))
            return [blocks[at] for at in places.tolist() if at < len(blocks)]

        async for block in self.blocks(name, choose=holding):
            own = block.columns["number"]
            for place in np.flatnonzero(np.isin(own, wanted)).tolist():
                found[int(own[place])] = block, place
        return found

    async def blocks(
        self,
        name: str,
        after: int = 0,
        choose: Callable[[list[BlockNames]], list[BlockNames]] = list,
    ) -> AsyncIterator[Block]:
        """The saved blocks with cases beyond a number. They may be of several checkpoints."""
        while (header := await self.header(name)) is not None:
            wanted = [one for one in choose(header.cases) if one.last_number > after]
            for start in range(0, len(wanted), _BLOCKS_AT_ONCE):
                some = wanted[start : start + _BLOCKS_AT_ONCE]
                names = [piece for one in some for piece in (one.rows, one.columns)]
                pieces = await cases.read_pieces(self._link, name, names)
                if not all(piece in pieces for piece in names):
                    break
                for one in some:
                    block = block_in(one, pieces)
                    fresh = np.flatnonzero(block.columns["number"] > after)
                    yield block if len(fresh) == len(block) else block.take(fresh)
                after = some[-1].last_number
            else:
                return

    async def header(self, name: str) -> Header | None:
        """That of the last checkpoint. None if the model has no cases."""
        tried = None
        while (own := (await cases.saved(self._link, name)).header) and own != tried:
            if pieces := await cases.read_pieces(self._link, name, [tried := own]):
                try:
                    return header_in(pieces[own])
                except UnreadableModel as error:
                    raise BrokenModel(f"model {quoted(name)} cannot be read: {error}") from None
        return None

    async def catch_up(self, name: str, entries: int = 0) -> None:
        """Wait for a checkpoint with all that was said of the cases, and with so many entries.

        Raises Overloaded if none comes in time.
        """
        started, now = time.monotonic(), await cases.saved(self._link, name)
        needed_offset = now.needed_offset

        def is_behind(saved: Saved) -> bool:
            offset = min(needed_offset, saved.needed_offset)  # The model may have been replaced.
            return saved.saved_offset < offset or saved.saved_entries < entries

        while is_behind(now):
            if (waited_seconds := time.monotonic() - started) > _PATIENCE_SECONDS:
                raise Overloaded(f"model {quoted(name)} is still loading its newest cases")
            await roster.tell_owner(self._link, name, now.owner, "checkpoint-now")
            await asyncio.sleep(0.005 + waited_seconds / 10)
            now = await cases.saved(self._link, name)
