"""How large the members' arrays are, and how they follow when rows, slots or heads come and go."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from dogvane.errors import InvalidSettings
from dogvane.jit.arrays import Slots
from dogvane.rules.forest import boosting, trees
from dogvane.rules.forest.members import Members, new_members
from dogvane.rules.forest.window import (
    FEWEST_COLUMNS,
    FEWEST_ROWS,
    FREE,
    GAIN,
    MISSING,
    MOST_COLUMNS,
    MOST_ROWS,
)

_STAGGER_ROWS = 16
_FIXED_BYTES = 32 << 10
_ROW_BYTES = 140
"""Its label and weight, its share of the trees, and room to fit them."""
_HEAD_BYTES = 2 * boosting.TREES * boosting.LEAVES * 9 + 640
"""Mostly its boosted trees, live and frozen."""


def bytes_for(rows: int, columns: int, heads: int) -> int:
    return _FIXED_BYTES + rows * (_ROW_BYTES + 4 * (columns + heads)) + heads * _HEAD_BYTES


def largest_within(most_bytes: int, heads: int) -> tuple[int, int]:
    """The window's final length and width. Both are halved until it fits."""
    rows, columns = MOST_ROWS, MOST_COLUMNS
    while bytes_for(rows, columns, heads) > most_bytes:
        if (rows, columns) == (FEWEST_ROWS, FEWEST_COLUMNS):
            raise InvalidSettings(
                f"the rule forest does not fit --max-model-bytes with {max(heads, 2)} classes"
            )
        rows, columns = rows // 2, columns // 2
    return rows, columns


def moved(old: Members, rows: int, columns: int, heads: int, slots: int) -> Members:
    """The same state in larger arrays."""
    new = new_members(rows, columns, heads, slots)
    # Columns that were never used stay unwritten, so the system gives them no memory.
    used = old.window.values[: old.window.counters[0]["width"]]
    _copy(old._replace(window=old.window._replace(values=used)), new)
    return new


def _copy(old: Any, new: Any) -> None:
    if isinstance(old, tuple):
        for before, after in zip(old, new, strict=True):
            _copy(before, after)
    else:
        shared = tuple(map(slice, np.minimum(old.shape, new.shape)))
        new[shared] = old[shared]


def keep_classes(members: Members, heads: Sequence[int]) -> None:
    """The rows of the other classes stay in the window, and count for nothing."""
    window, boosted, kept = members.window, members.boosted, list(heads)
    window.weights[~np.isin(window.labels, kept)] = 0.0
    renumbered = np.zeros(256, np.uint8)
    renumbered[kept] = np.arange(len(kept))
    window.labels[:] = renumbered[window.labels]
    for by_head, blank in (
        (members.totals, 0.0),
        (boosted.margins, boosting.ABSENT_MARGIN),
        (members.turning.products, 0.0),
    ):
        by_head[: len(kept)] = by_head[kept]
        by_head[len(kept) :] = blank
    for grove in (boosted.grove, members.turning.frozen):
        for field in grove:
            field[: len(kept)] = field[kept]
        boosting.fell(grove, len(kept))


def keep_slots(members: Members, slots: Slots) -> bool:
    """Wipe the columns of the other slots. Gives whether there were any."""
    window, counters = members.window, members.window.counters[0]
    to, old = np.flatnonzero(slots >= 0), slots[slots >= 0]
    for by_slot, blank in ((window.heat, 0), (window.column_of, FREE)):
        kept = by_slot[old]
        by_slot[:] = blank
        by_slot[to] = kept
    owners = np.flatnonzero(window.column_of != FREE)
    columns = window.column_of[owners]
    is_number = window.owners[columns] >= 0
    lost = np.setdiff1d(np.flatnonzero(window.last_seen != FREE), columns)
    window.owners[:] = 0
    window.owners[columns] = np.where(is_number, owners, ~owners)
    window.values[lost], window.last_seen[lost], window.profile[:, lost] = MISSING, FREE, 0.0
    counters["numbers"], counters["flags"] = is_number.sum(), (~is_number).sum()
    return bool(len(lost))


def start_over(members: Members, heads: int, many: bool) -> None:
    """Forget all that was fitted, and keep the rows to fit it again."""
    window, rows = members.window, int(members.window.counters[0]["rows"])
    totals = members.totals[: heads if many else 2] + 1.0
    usual_odds = np.log(totals / (totals.sum() - totals + 1.0))
    trees.clear(members.trees, rows)
    # One at a time, so that no single row takes long.
    members.trees.plan[:, trees.REGROW_AT] += _STAGGER_ROWS * np.arange(trees.TREES)
    boosting.clear(members.boosted, rows, usual_odds if many else usual_odds[1:])
    boosting.fell(members.turning.frozen, 0)
    members.turning.products[:] = 0.0
    window.profile[GAIN], window.counters["survey_at"] = 0.0, rows
