"""How much of a model is watched, and the arrays for that.

The slots that came first are the common ones, so a wide model is watched by those. How many
follows from the settings alone: it must not depend on how soon a class was seen.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.jit.arrays import Slots, aligned
from dogvane.jit.lanes import WIDTH
from dogvane.monitors import class_weights, copies, ranking, sizes
from dogvane.monitors.drift import margin
from dogvane.monitors.drift import state as drift_state
from dogvane.monitors.state import LIFE, RECENT, UNDEFINED, Copies, Watch
from dogvane.rules.decision import NO_CLASS
from dogvane.settings import Settings

HISTORY_POINTS = 512
_MOST_SLOTS = {False: (1 << 17, 1 << 15, 1 << 17), True: (1 << 14, 1 << 11, 1 << 12)}
"""Of one head, and of each of many: for the angles, for the copies and for the drift detector."""


def new_watch(settings: Settings, heads: int, slots: int, calibrated: bool) -> Watch:
    angled, copied, followed = (min(slots, most) for most in _MOST_SLOTS[settings.many])
    classes = max(heads, 2)
    return Watch(
        calibrated=calibrated,
        recent=np.zeros(1, RECENT),
        life=np.zeros(1, LIFE),
        outcomes=np.zeros(settings.window, np.uint32),
        odds=np.zeros(settings.window, np.float32),
        class_counts=np.zeros(256, np.int64),
        ranks=np.zeros((2, ranking.BINS), np.float32),
        recalls=np.zeros((classes + 1, class_weights.COLUMNS)),
        sizes=np.zeros((0 if calibrated else min(slots, sizes.MOST_SLOTS), 2)),
        direction=aligned(heads, angled),
        biases=np.zeros(heads),
        reference=aligned(angled),
        anchor=aligned(heads, angled),
        earlier=aligned(heads, angled),
        turns=np.tile([0, UNDEFINED, UNDEFINED], (heads, 1)),
        history=np.full((HISTORY_POINTS, 6), UNDEFINED),
        drift=drift_state.new_state(heads, followed),
        copies=Copies(
            notes=np.zeros(copies.NOTES),
            weights=aligned(heads, copied, WIDTH),
            sums=aligned(heads, copies.PRODUCTS + 1, WIDTH),
            moments=aligned(copies.PRODUCTS + 1, WIDTH),
            margins=aligned(classes, margin.STAGES, margin.SUMS, WIDTH),
            rare=np.zeros(classes, np.uint32),
        ),
    )


def keep(watch: Watch, heads: Sequence[int], slots: Slots) -> None:
    """Keep only these heads and slots, in this order. What measured the others starts again."""
    kept = np.array(heads, np.intp)
    for weights in (watch.anchor, watch.earlier, watch.copies.weights):
        _select(weights, kept)
        _select(weights.swapaxes(0, 1), slots)
    _select(watch.sizes, slots)
    _select(watch.turns, kept)
    watch.turns[len(kept) :, 1:] = UNDEFINED
    if len(watch.turns) > 1 or not heads:
        _keep_classes(watch, kept)
    watch.copies.sums[:] = watch.copies.margins[:] = watch.copies.rare[:] = 0
    watch.copies.notes[[copies.HEADS, copies.WATCHED_ROWS, copies.FROZEN, copies.EVIDENCE]] = 0
    watch.drift[drift_state.CLASSES :] = 0.0


def _keep_classes(watch: Watch, kept: NDArray[np.intp]) -> None:
    """Rows of a class that has gone leave the window; a guess of one counts as of none."""
    recent, codes = watch.recent[0], np.full(256, NO_CLASS, np.uint8)
    if np.count_nonzero(watch.class_counts) == np.count_nonzero(watch.class_counts[kept]) and (
        np.array_equal(kept, np.arange(len(kept)))
    ):
        return
    codes[kept] = np.arange(len(kept))
    _select(watch.class_counts, kept)
    _select(watch.recalls[1:], kept)
    order = np.roll(np.arange(recent["filled"]), -recent["next"])
    outcomes = codes[watch.outcomes[order].astype("<u4").view(np.uint8)].view("<u4")
    staying = outcomes & 255 != NO_CLASS
    filled = int(np.count_nonzero(staying))
    watch.outcomes[:filled], watch.odds[:filled] = outcomes[staying], watch.odds[order][staying]
    recent["filled"], recent["next"] = filled, filled % len(watch.outcomes)
    recent["leader"] = watch.class_counts.argmax()
    recent["previous"] = watch.outcomes[filled - 1] & 255 if filled else 0
    watch.ranks[:] = 0


def _select(array: NDArray[Any], old: NDArray[np.integer[Any]]) -> None:
    """Along the first axis, in place. What has no old place, or none in reach, is 0."""
    old = old[: len(array)]
    known = np.flatnonzero((old >= 0) & (old < len(array)))
    values = array[old[known]]
    array[...] = 0
    array[known] = values
