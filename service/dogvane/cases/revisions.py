"""What the history of entities must be told when a case's label changes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dogvane.cases.block import Block, statuses
from dogvane.cases.rows import Places
from dogvane.history.derived import Derived
from dogvane.history.sums import VOID, Verdict
from dogvane.samples.batch import Batch
from dogvane.settings import Settings

OnRevision = Callable[[Derived, list[Verdict], list[Verdict]], None]
"""Is given some cases' derived rows, and the labels that they counted as before, and do now."""
OnErasure = Callable[[Derived, list[Verdict], Batch], None]
"""Is given erased cases' derived rows, the labels that they counted as, and their own features."""


class Counted(NamedTuple):
    """Those of some cases that history has counted, and the label that it has for each."""

    block: Block
    places: Places
    labels: list[Verdict]

    def report_changes(self, settings: Settings, on_revision: OnRevision) -> None:
        """Compare them with the block as it is now."""
        now = _labels(self.block, self.places, settings)
        changed = [at for at, label in enumerate(now) if label != self.labels[at]]
        if changed and (derived := self.block.rows.derived) is not None:
            before, after = ([some[at] for at in changed] for some in (self.labels, now))
            on_revision(derived.take(self.places[changed]), before, after)

    def report_erasure(self, on_erasure: OnErasure) -> None:
        if len(self.places) and (rows := self.block.rows.take(self.places)).derived is not None:
            on_erasure(rows.derived, self.labels, rows.own_batch())


def counted(block: Block, places: Places, settings: Settings) -> Counted:
    """Call it before the cases change. It costs nothing on a model without entities."""
    derived = block.rows.derived if settings.entities and len(places) else None
    places = places[:0] if derived is None else places[~np.isnan(derived.times[places])]
    return Counted(block, places, _labels(block, places, settings))


def _labels(block: Block, places: Places, settings: Settings) -> list[Verdict]:
    """An open case counts as having the default label. VOID stands for no label at all."""
    if not len(places):
        return []
    columns = block.columns[places]
    default = VOID if settings.default_label is None else settings.default_label
    cases = zip(columns["verdict"].tolist(), statuses(columns, settings).void.tolist(), strict=True)
    return [VOID if void else block.labels[code] if code >= 0 else default for code, void in cases]
