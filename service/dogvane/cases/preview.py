"""What a change of the settings would do to the kept cases, for a dry run."""

import msgspec

from dogvane.cases.block import Columns, statuses
from dogvane.cases.clock import DeadlineClock
from dogvane.settings import Settings


class Preview(msgspec.Struct):
    """How many cases a change of the settings would affect."""

    past_deadline: int
    reopened: int
    no_longer_kept: int


def previewed(
    columns: Columns, clock: DeadlineClock, old: Settings, new: Settings
) -> tuple[int, int, int]:
    """The fields of `Preview`, for some cases."""
    after = columns.copy()
    if new.label_ttl_seconds != old.label_ttl_seconds:
        after["overdue"] = after["stamp"] <= clock.reading - new.label_ttl_seconds
    was, now = statuses(columns, old).pending, statuses(after, new).pending & ~after["in_base"]
    leaving = ~now & (after["stamp"] <= clock.reading - new.keep_seconds)
    return int((was & ~now).sum()), int((now & ~was).sum()), int(leaving.sum())
