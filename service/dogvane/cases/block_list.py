"""A list of blocks, in which a case is found by its number."""

from bisect import bisect_right
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.block import MOST_CASES, Block, room_in_new_block
from dogvane.cases.rows import CaseRows, Places, joined_rows
from dogvane.samples.batch import Batch

Numbers = NDArray[np.int64]


class BlockList:
    """The numbers rise from the first case of the first block to the last of the last."""

    def __init__(self, blocks: list[Block] | None = None) -> None:
        self.blocks = blocks or []
        self._firsts = [int(block.columns["number"][0]) for block in self.blocks]

    def __iter__(self) -> Iterator[Block]:
        return iter(self.blocks)

    def __bool__(self) -> bool:
        return bool(self.blocks)

    @property
    def last_number(self) -> int:
        return int(self.blocks[-1].columns["number"][-1]) if self.blocks else 0

    def append(self, new: Block) -> None:
        """Add cases at the end: to the last block while it has room, and then to new ones."""
        start, sizes = 0, new.columns["size"]
        # Joining columns copies them all, so many rows that came as columns start a new block.
        apart = isinstance(new.rows.features, Batch) and len(new) >= MOST_CASES // 4
        while start < len(new):
            last = self.blocks[-1] if self.blocks else None
            alike = last is not None and last.replayed == new.replayed and not apart
            room = last.room_for(new.rows, sizes[start:]) if last and alike else 0
            stop = start + (room or room_in_new_block(sizes[start:]))
            part = new if stop - start == len(new) else new.take(np.arange(start, stop))
            if last and room:
                last.extend(part)
            else:
                self.blocks.append(part)
                self._firsts.append(int(part.columns["number"][0]))
            start = stop

    def find(self, number: int) -> tuple[Block, int] | None:
        """A case's block and its place there, or None if it is not kept."""
        if (at := bisect_right(self._firsts, number) - 1) < 0:
            return None
        block = self.blocks[at]
        numbers = block.columns["number"]
        place = int(numbers.searchsorted(number))
        return (block, place) if place < len(block) and numbers[place] == number else None

    def since(self, number: int) -> list[Block]:
        """The blocks that may hold this number or a higher one."""
        return self.blocks[max(bisect_right(self._firsts, number) - 1, 0) :]

    def holding(self, numbers: Numbers) -> Iterator[tuple[Block, Places]]:
        """Each block that holds some of these cases, with their places. `numbers` must rise."""
        owners = np.searchsorted(self._firsts, numbers, side="right") - 1
        for some in np.split(np.arange(len(numbers)), np.flatnonzero(np.diff(owners)) + 1):
            if len(some) and owners[some[0]] >= 0:
                block = self.blocks[owners[some[0]]]
                own, wanted = block.columns["number"], numbers[some]
                places = np.minimum(own.searchsorted(wanted), len(own) - 1)
                if len(places := places[own[places] == wanted]):
                    yield block, places

    def rows(self, numbers: Numbers) -> CaseRows:
        """The rows of these cases, in this order. All must be kept."""
        distinct, order = np.unique(numbers, return_inverse=True)
        found = joined_rows([block.rows.take(places) for block, places in self.holding(distinct)])
        return found if np.array_equal(distinct, numbers) else found.take(order)

    def remove(self, numbers: Numbers) -> list[Block]:
        """Take these cases out, and give them. Those that are not kept are passed over."""
        removed, rest = [], dict[Block, Block | None]()
        for block, places in self.holding(np.unique(numbers)):
            whole = len(places) == len(block)
            removed.append(block if whole else block.take(places))
            rest[block] = None if whole else block.take(np.delete(np.arange(len(block)), places))
        self.blocks = [left for block in self.blocks if (left := rest.get(block, block))]
        self._firsts = [int(block.columns["number"][0]) for block in self.blocks]
        return removed
