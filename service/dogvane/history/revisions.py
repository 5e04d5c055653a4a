"""Changes of labels, and erasures, that wait to be added to a history that is kept elsewhere."""

from collections import deque
from dataclasses import dataclass, replace
from itertools import takewhile

from dogvane.history.derived import Derived, joined_derived
from dogvane.history.enrichment import revision
from dogvane.history.events import Events
from dogvane.history.sums import Layout, Sums, Verdict
from dogvane.settings import Settings


@dataclass(frozen=True, slots=True)
class Revision:
    derived: Derived
    before: list[Verdict]
    after: list[Verdict]
    erased: Events | None = None
    """Given if the rows' events are taken back too."""

    def __len__(self) -> int:
        return len(self.before)

    def sums(self, layout: Layout, settings: Settings) -> Sums:
        return revision(self.derived, self.before, self.after, layout, settings, self.erased)

    def after_row(self, start: int) -> "Revision":
        erased = self.erased and replace(self.erased, numbers=self.erased.numbers[start:])
        derived = self.derived.take(slice(start, None))
        return Revision(derived, self.before[start:], self.after[start:], erased)


class RevisionQueue:
    """Rows are numbered in the order in which they were revised, which a replay repeats."""

    def __init__(self, done: int = 0) -> None:
        self.done = done
        """How many rows came before the pending ones."""
        self.pending = deque[Revision]()

    def drop_until(self, done: int) -> None:
        """History has had this many rows."""
        while self.pending and self.done < done:
            first = self.pending.popleft()
            count = min(len(first), done - self.done)
            if count < len(first):
                self.pending.appendleft(first.after_row(count))
            self.done += count

    def first(self, enough_rows: int) -> Revision:
        """The first pending revisions as one. An erasure stays apart."""
        parts: list[Revision] = []
        for part in takewhile(lambda one: one.erased is None, self.pending):
            if enough_rows > 0:
                parts.append(part)
            enough_rows -= len(part)
        if (derived := joined_derived([part.derived for part in parts])) is None:
            return self.pending[0]
        before = [label for part in parts for label in part.before]
        return Revision(derived, before, [label for part in parts for label in part.after])
