"""Creates, resizes, saves and restores the monitors of a model.

A very wide model is monitored by its oldest slots, which are the common ones. How many depends on
the settings alone, never on how soon a class was seen.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.jit.arrays import Record, Slots, aligned, enlarged
from dogvane.jit.compiler import unchecked
from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, Ranges, fill, require, require_ranges, take
from dogvane.monitors import class_weights, copies, presence, ranking, sizes, window
from dogvane.monitors.angles import Turn, find_angles, last_turn
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.drift import margin
from dogvane.monitors.drift import state as drift_state
from dogvane.monitors.state import (
    ANCHORED,
    ANGLE,
    LIFE,
    LIVE,
    RECENT,
    REFERENCE,
    UNDEFINED,
    Copies,
    MonitorOptions,
    MonitorState,
)
from dogvane.rules.block import BUCKETS, LARGEST_LOGIT, NO_CLASS
from dogvane.rules.protocol import Rule
from dogvane.settings import Settings

FIRST_STRIDE = 8
_EXACT_HISTORY_SLOTS = 512
_find_angles = unchecked(find_angles)


class Monitors:
    """The monitors of one rule, with capacity for `heads` heads and `slots` slots."""

    def __init__(self, rule: Rule, settings: Settings, heads: int, slots: int) -> None:
        self._rule = rule
        self._clock: np.void = rule.state.clock[0]
        self.watch = _new_state(settings, heads, slots, rule.calibrated)
        self.recent: np.void = self.watch.recent[0]
        self.life: np.void = self.watch.life[0]
        self.life["stride"], self.recent["primed"] = FIRST_STRIDE, 1
        start = rule.start[: self.watch.earlier.shape[1]]
        self.watch.earlier[:, : len(start)] = start

    @property
    def slots(self) -> int:
        """How many of those in use are watched."""
        return min(int(self._clock["slots"]), int(self.watch.anchor.shape[1]))

    def find_angles(self, options: MonitorOptions) -> None:
        """Of `watch.direction`, which the caller has brought up to date."""
        _find_angles(self.watch, options, int(self._clock["heads"]), self.slots)

    def records(self) -> list[Record]:
        return [self.watch.recent, self.watch.life]

    def arrays(self) -> Named:
        """All of the state but the records, without the spare room."""
        bends = self.watch.copies.bends[: self._clock["heads"]]
        bent = np.flatnonzero(bends.any(axis=(0, 2, 3))).astype(np.int32)
        return self._parts() | {
            "drift": drift_state.compact(self.watch.drift),
            "copy_bend_slots": bent,
            "copy_bends": bends[:, bent].reshape(len(bends), len(bent), BUCKETS * WIDTH),
        }

    def load(self, counters: Mapping[str, int], given: Named) -> None:
        """Check and restore saved state. The rule's clock has already been checked and set."""
        _check_counters(counters, len(self.watch.outcomes), max(self._clock["heads"], 2))
        for record in self.records():
            for name in record.dtype.names or ():
                record[name] = counters[name]
        if "presence" in given:
            fill(self._parts(), given)
            self._restore_bends(given)
        else:
            fill(self._parts(), self._upgraded(given))
            self._take_bends(slice(None))
        notes = self.watch.copies.notes
        require(((notes >= 0) & (notes <= 2**62)).all(), "its copies")
        require(
            notes[copies.THINNING] <= 6 and notes[copies.HEADS] <= self._clock["heads"],
            "its copies",
        )
        try:
            self._restore_drift(take(given, "drift", np.float64, -1))
        except UnreadableModel:
            raise
        except ValueError as error:
            raise UnreadableModel(f"the saved model is corrupt: {error}") from None

    def ranges(self) -> Ranges:
        parts, classes = self._parts(), max(self._clock["heads"], 2)
        largest_odds = LARGEST_LOGIT if self._rule.calibrated else np.inf
        return {
            "the labels in its window": (parts["outcomes"] & 255, 0, classes - 1),
            "its counts of classes": (parts["class_counts"], 0, 2**53),
            "its turns": (parts["turns"], UNDEFINED, np.pi),
            "the samples in its history": (parts["history"][:, window.SAMPLE], 0, 2**62),
            "the rates in its history": (parts["history"][:, window.ERROR :], 0, 1),
            "its odds": (parts["odds"], -largest_odds, largest_odds),
            "its copies": (parts["copies"], -1.001, 1.001),
            "its ranks": (parts["ranks"], 0, 2**53),
            "the shares in its history": (parts["history_positives"], UNDEFINED, 1),
            "its features' shares": (parts["presence"][:, presence.SHARE], 0, 1.001),
            "its recalls": (parts["recalls"][:, class_weights.RECALL :], 0, 1),
        }

    def copied(self, rule: Rule, settings: Settings, heads: int, slots: int) -> "Monitors":
        """The same state with other room, and with the newest rows of the window that fit.

        `rule` is the one watched so far, or a copy of it.
        """
        twin, length = Monitors(rule, settings, heads, slots), settings.window
        for mine, theirs in zip(self.records(), twin.records(), strict=True):
            theirs[:] = mine
        parts = self._parts()
        if length != len(self.watch.outcomes):
            for ring in ("outcomes", "odds"):
                parts[ring] = np.roll(parts[ring], -self.recent["next"])[-length:]
            parts["ranks"] = np.zeros_like(parts["ranks"])
            twin.recent["filled"] = len(parts["outcomes"])
            twin.recent["next"] = len(parts["outcomes"]) % length
            twin.recent["since_turn"] = min(self.recent["since_turn"], length - 1)
        fill(twin._parts(), parts)
        bends = self.watch.copies.bends[: self._clock["heads"], : self._clock["slots"]]
        enlarged(bends[:, : twin.watch.copies.bends.shape[1]], twin.watch.copies.bends)
        twin._restore_drift(drift_state.compact(self.watch.drift))
        return twin

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        """Keep only these heads and slots, in this order. A slot of −1 starts afresh."""
        _keep(self.watch, heads, slots)

    def move_slots(self, old_slots: Slots) -> None:
        """Follow the slots to new places, where −1 is a new slot. Nothing is measured afresh."""
        watch = self.watch
        for weights in (watch.anchor, watch.earlier, watch.copies.weights, watch.copies.bends):
            _select(weights.swapaxes(0, 1), old_slots)
        _select(watch.sizes, old_slots)
        _select(drift_state.means_in_use(watch.drift)[:, 1:].swapaxes(0, 1), old_slots)

    def take_change(self) -> tuple[drift.Change, Turn | None]:
        """Describe the alarm that was just raised, and discard the copies from before it."""
        turn = last_turn(self.watch, int(self._clock["heads"]), self.slots)
        copies.restart(self.watch)
        return drift.last_change(self.watch.drift), turn

    def pin(self) -> None:
        """Measure the angle from the direction as it was last worked out."""
        watch, used = self.watch, np.s_[: self._clock["heads"], : self.slots]
        weights = watch.anchor[used] = watch.direction[used]
        watch.turns[used[0], ANCHORED] = weights.any(axis=1)
        self._take_bends(LIVE)
        copies.pin(watch, int(self._clock["heads"]), self.slots)

    def keep_history_of(
        self, undone: "Monitors", pinned: tuple[list[int], list[int]] | None
    ) -> None:
        """After a rollback, keep the history. `pinned` maps a pinned reference to the new slots."""
        watch, now = self.watch, undone.watch
        watch.life[:], watch.history[:] = now.life, now.history
        if pinned is not None:
            (kept, moved), heads = pinned, min(self._clock["heads"], undone._clock["heads"])
            pairs = np.array([kept, moved], np.intp)
            old, new = pairs[:, (pairs[0] < undone.slots) & (pairs[1] < watch.anchor.shape[1])]
            watch.anchor[:heads] = 0.0
            watch.anchor[:heads, new] = now.anchor[:heads, old]
            bends, earlier = watch.copies.bends[:heads], now.copies.bends[:heads]
            bent = (old < earlier.shape[1]) & (new < bends.shape[1])
            bends[..., REFERENCE] = 0.0
            bends[:, new[bent], :, REFERENCE] = earlier[:, old[bent], :, REFERENCE]
            watch.turns[:heads, ANCHORED] = now.turns[:heads, ANCHORED]

    def presence_of(self, slots: Slots) -> list[float]:
        """For these features' slots, the share of the latest rows learned that had each."""
        shares: list[float] = presence.shares(
            self.watch.presence, slots, int(self._clock["age"])
        ).tolist()
        return shares

    def restart_drift(self) -> None:
        """Measure afresh, because a setting has changed how the model learns."""
        drift.restart(self.watch.drift)

    def _take_bends(self, lanes: int | slice) -> None:
        """Copy the rule's curves into these lanes of the copies."""
        heads, bends = int(self._clock["heads"]), self.watch.copies.bends
        curves = self._rule.formula(np.zeros((heads, 0)), np.zeros(heads)).curves
        if curves is not None:
            bent = curves.slots < bends.shape[1]
            for slot, weights in zip(
                curves.slots[bent], curves.weights.swapaxes(0, 1)[bent], strict=True
            ):
                np.moveaxis(bends[:heads, slot], -1, 0)[lanes] = weights

    def _restore_bends(self, given: Named) -> None:
        heads, bends = int(self._clock["heads"]), self.watch.copies.bends
        bent = take(given, "copy_bend_slots", np.int32, -1)
        require_ranges({"the curves of its copies": (bent, 0, bends.shape[1] - 1)})
        saved = take(given, "copy_bends", np.float32, heads, len(bent), BUCKETS * WIDTH)
        bends[:heads, bent] = saved.reshape(heads, len(bent), BUCKETS, WIDTH)

    def _restore_drift(self, saved: NDArray[np.float64]) -> None:
        room = self.watch.drift[[drift_state.CLASS_ROOM, drift_state.FEATURE_ROOM]]
        self.watch = self.watch._replace(drift=drift_state.restored(saved, *map(int, room)))

    def _upgraded(self, given: Named) -> Named:
        """The arrays of saved format 1 or 2, with a fresh start for all that they lack."""
        parts, heads, slots = self._parts(), self._clock["heads"], self._clock["slots"]
        upgraded = parts | {name: given[name] for name in parts.keys() & given.keys()}
        if "copies" in given:
            return upgraded
        for name in ("anchor", "earlier"):
            upgraded[name] = take(given, name, np.float64, heads, slots)[:, : self.slots]
        if slots > _EXACT_HISTORY_SLOTS:
            # It repeated the last angle where it had measured none.
            history = upgraded["history"] = take(given, "history", np.float64, -1, 5).copy()
            angles = history[:, window.POINT_ANGLE]
            angles[1:][np.diff(angles) == 0] = UNDEFINED
        return upgraded

    def _parts(self) -> dict[str, NDArray[Any]]:
        watch, filled, points = self.watch, self.recent["filled"], self.life["points"]
        heads, slots = self._clock["heads"], self._clock["slots"]
        classes = max(heads, 2)
        return {
            "outcomes": watch.outcomes[:filled],
            "odds": watch.odds[:filled],
            "class_counts": watch.class_counts[:classes],
            "ranks": watch.ranks,
            "recalls": watch.recalls[: classes + 1],
            "sizes": watch.sizes[:slots],
            "anchor": watch.anchor[:heads, :slots],
            "earlier": watch.earlier[:heads, :slots],
            "turns": watch.turns[:heads, :ANGLE],
            "history": watch.history[:points, : window.SCORE_ANGLE],
            "history_positives": watch.history[:points, window.AVERAGE_PRECISION :],
            "presence": watch.presence[:slots],
            "copy_scales": watch.copies.scales[:heads],
            "history_scores": watch.history[:points, window.SCORE_ANGLE],
            "copies": watch.copies.weights[:heads, :slots],
            "copy_notes": watch.copies.notes,
            "copy_sums": watch.copies.sums[:heads],
            "copy_moments": watch.copies.moments,
            "copy_margins": watch.copies.margins[:classes].reshape(classes, -1),
            "rare": watch.copies.rare[:classes],
        }


def _check_counters(counters: Mapping[str, int], length: int, classes: int) -> None:
    filled, stride = counters["filled"], counters["stride"]
    require(filled <= length and counters["since_turn"] < length, "its window")
    require(counters["next"] < length if filled == length else counters["next"] == filled, "'next'")
    require(max(counters["leader"], counters["previous"]) < classes, "its baselines")
    require(counters["missed"] <= drift.LOOK_ROWS, "'missed'")
    require(counters["mistakes"] <= counters["samples"], "'mistakes'")
    require(counters["points"] < HISTORY_POINTS, "'points'")
    require(stride >= FIRST_STRIDE and stride.bit_count() == 1, "'stride'")


HISTORY_POINTS = 512
_MOST_SLOTS = {False: (1 << 17, 1 << 15, 1 << 17), True: (1 << 14, 1 << 11, 1 << 12)}
"""Of one head, and of each of many: for the angles, for the copies and for the drift detector."""


_MOST_BENT = {False: 256, True: 32}
"""The score angle includes the curves of this many of the oldest slots."""


def _new_state(settings: Settings, heads: int, slots: int, calibrated: bool) -> MonitorState:
    angled, copied, followed = (min(slots, most) for most in _MOST_SLOTS[settings.many])
    classes, bent = max(heads, 2), min(slots, _MOST_BENT[settings.many]) * calibrated
    return MonitorState(
        calibrated=calibrated,
        recent=np.zeros(1, RECENT),
        life=np.zeros(1, LIFE),
        outcomes=np.zeros(settings.window, np.uint32),
        odds=np.zeros(settings.window, np.float32),
        class_counts=np.zeros(256, np.int64),
        ranks=np.zeros((2, ranking.BINS), np.float32),
        recalls=np.zeros((classes + 1, class_weights.COLUMNS)),
        sizes=np.zeros((0 if calibrated else min(slots, sizes.MOST_SLOTS), 2)),
        presence=np.zeros((min(slots, presence.MOST_SLOTS), presence.COLUMNS), np.float32),
        direction=aligned(heads, angled),
        biases=np.zeros(heads),
        reference=aligned(angled),
        anchor=aligned(heads, angled),
        earlier=aligned(heads, angled),
        turns=np.tile([0, UNDEFINED, UNDEFINED], (heads, 1)),
        history=np.full((HISTORY_POINTS, window.POINT_COLUMNS), UNDEFINED),
        ranked=np.zeros((2, ranking.BINS), np.float32),
        drift=drift_state.new_state(heads, followed),
        copies=Copies(
            notes=np.zeros(copies.NOTES),
            weights=aligned(heads, copied, WIDTH),
            bends=aligned(heads, bent, BUCKETS, WIDTH, dtype=np.float32),
            scales=aligned(heads, WIDTH),
            sums=aligned(heads, copies.PRODUCTS + 1, WIDTH),
            moments=aligned(copies.PRODUCTS + 1, WIDTH),
            margins=aligned(classes, margin.STAGES, margin.SUMS, WIDTH),
            rare=np.zeros(classes, np.uint32),
        ),
    )


def _keep(watch: MonitorState, heads: Sequence[int], slots: Slots) -> None:
    """Keep only these heads and slots, in this order. What measured the others starts again."""
    kept = np.array(heads, np.intp)
    for weights in (watch.anchor, watch.earlier, watch.copies.weights, watch.copies.bends):
        _select(weights, kept)
        _select(weights.swapaxes(0, 1), slots)
    _select(watch.sizes, slots)
    _select(watch.presence, slots)
    _select(watch.copies.scales, kept)
    _select(watch.turns, kept)
    watch.turns[len(kept) :, ANCHORED + 1 :] = UNDEFINED
    if len(watch.turns) > 1 or not heads:
        _keep_classes(watch, kept)
    watch.copies.sums[:] = watch.copies.margins[:] = watch.copies.rare[:] = 0
    watch.copies.notes[[copies.HEADS, copies.WATCHED_ROWS, copies.FROZEN, copies.EVIDENCE]] = 0
    watch.drift[drift_state.CLASSES :] = 0.0


def _keep_classes(watch: MonitorState, kept: NDArray[np.intp]) -> None:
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
