"""What a rollback or an import does to the kept cases, and how a label brings one back.

The model that was put in place becomes the base, so refits pass over the cases that were learned
until then. Those that it lacks, since it went back in time, are *undone*. A label can bring
either kind back.
"""

from collections.abc import Callable

import numpy as np

from dogvane.cases.block import NO_LABEL, NOT_LEARNED, Block
from dogvane.cases.block_list import BlockList, Numbers
from dogvane.cases.rows import Places
from dogvane.samples.labels import Label


def put_in_base(block: Block, went_back_to: int, version: int) -> Places:
    """`version` is the model's now. Gives the cases that are newly undone, or no longer so."""
    columns = block.columns
    learned, undone_at = columns["learned_at"], columns["undone_at"]
    was_undone = undone_at > 0
    undone = (learned > went_back_to) | (was_undone & (undone_at <= went_back_to))
    if went_back_to < version and block.replaced:  # It may lack a correction of any older case.
        undone |= np.isin(columns["number"], list(block.replaced)) & (learned != NOT_LEARNED)
    columns["in_base"] |= learned != NOT_LEARNED
    columns["counted_at"] = 0
    columns["undone_at"] = np.where(undone, max(version, 1), 0)
    columns["learned_at"] = np.minimum(learned, version)
    block.changed()
    return np.flatnonzero(undone != was_undone)


def bring_back(block: Block, places: Places | int) -> None:
    """Have refits learn these cases again. An undone one also takes a new online step."""
    columns = block.columns
    undone = columns["undone_at"][places] > 0
    columns["learned_at"][places] = np.where(undone, NOT_LEARNED, columns["learned_at"][places])
    columns["undone_at"][places], columns["in_base"][places] = 0, False
    block.changed()


def bring_back_defaults(
    cases: BlockList, labelled: Numbers, is_default: Callable[[Label], bool]
) -> Numbers:
    """With each of these cases, bring back those of the default class just before it. Gives them.

    Nobody can send a default again, and the other labels alone would teach that all is fraud. This
    way the classes stay in proportion, however many of the labels come.
    """
    found, follows_one = [labelled[:0]], False
    for block in reversed(cases.blocks):
        numbers, verdicts = block.columns["number"], block.columns["verdict"]
        if numbers[-1] < labelled.min() and not follows_one:
            break
        defaults = [code for code, label in enumerate(block.labels) if is_default(label)]
        usual = np.isin(verdicts, [NO_LABEL, *defaults])
        ends = np.flatnonzero(~usual & (verdicts >= 0))
        is_back = np.append(np.isin(numbers[ends], labelled), follows_one)
        wanted = usual & block.columns["in_base"] & is_back[ends.searchsorted(range(len(block)))]
        if wanted.any():
            bring_back(block, np.flatnonzero(wanted))
            found.append(numbers[wanted])
        follows_one = bool(is_back[0])
    return np.sort(np.concatenate(found))
