"""A model's monitors together: what they start as, how they grow, and what is saved of them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.jit.arrays import Record, Slots
from dogvane.jit.compiler import unchecked
from dogvane.jit.untrusted import Named, Ranges, fill, require, take
from dogvane.monitors import copies
from dogvane.monitors.alarm_turn import Turn, last_turn
from dogvane.monitors.angles import find_angles
from dogvane.monitors.capacity import HISTORY_POINTS, keep, new_watch
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.drift import state as drift_state
from dogvane.monitors.state import ANCHORED, ANGLE, UNDEFINED, Aim
from dogvane.rules.decision import LARGEST_LOGIT
from dogvane.rules.protocol import Rule
from dogvane.settings import Settings

FIRST_STRIDE = 8
_EXACT_HISTORY_SLOTS = 512
_find_angles = unchecked(find_angles)


class Monitors:
    """Those of a rule that has learned nothing, with room for so many heads and slots."""

    def __init__(self, rule: Rule, settings: Settings, heads: int, slots: int) -> None:
        self._rule = rule
        self._clock: Any = rule.state.clock[0]
        self.watch = new_watch(settings, heads, slots, rule.calibrated)
        self.recent: Any = self.watch.recent[0]
        self.life: Any = self.watch.life[0]
        self.life["stride"], self.recent["primed"] = FIRST_STRIDE, 1
        start = rule.start[: self.watch.earlier.shape[1]]
        self.watch.earlier[:, : len(start)] = start

    @property
    def slots(self) -> int:
        """How many of those in use are watched."""
        return min(int(self._clock["slots"]), int(self.watch.anchor.shape[1]))

    def find_angles(self, aim: Aim) -> None:
        """Of `watch.direction`, which the caller has brought up to date."""
        _find_angles(self.watch, aim, int(self._clock["heads"]), self.slots)

    def records(self) -> list[Record]:
        return [self.watch.recent, self.watch.life]

    def arrays(self) -> Named:
        """All of the state but the records, without the spare room."""
        return self._parts() | {"drift": drift_state.compact(self.watch.drift)}

    def load(self, counters: Mapping[str, int], given: Named) -> None:
        """Take on saved state from anyone. The rule's clock has been checked and set."""
        _check_counters(counters, len(self.watch.outcomes), max(self._clock["heads"], 2))
        for record in self.records():
            for name in record.dtype.names or ():
                record[name] = counters[name]
        fill(self._parts(), given if "copies" in given else self._upgraded(given))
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
            "the samples in its history": (parts["history"][:, 0], 0, 2**62),
            "the rates in its history": (parts["history"][:, 2:], 0, 1),
            "its odds": (parts["odds"], -largest_odds, largest_odds),
            "its copies": (parts["copies"], -1.001, 1.001),
            "its ranks": (parts["ranks"], 0, 2**53),
            "its recalls": (parts["recalls"][:, 2:], 0, 1),
        }

    def copied(self, rule: Rule, settings: Settings, heads: int, slots: int) -> "Monitors":
        """The same state with other room, and with the newest rows of the window that fit.

        `rule` is the one watched so far, or a copy of it.
        """
        twin, window = Monitors(rule, settings, heads, slots), settings.window
        for mine, theirs in zip(self.records(), twin.records(), strict=True):
            theirs[:] = mine
        parts = self._parts()
        if window != len(self.watch.outcomes):
            for ring in ("outcomes", "odds"):
                parts[ring] = np.roll(parts[ring], -self.recent["next"])[-window:]
            parts["ranks"] = np.zeros_like(parts["ranks"])
            twin.recent["filled"] = len(parts["outcomes"])
            twin.recent["next"] = len(parts["outcomes"]) % window
            twin.recent["since_turn"] = min(self.recent["since_turn"], window - 1)
        fill(twin._parts(), parts)
        twin._restore_drift(drift_state.compact(self.watch.drift))
        return twin

    def keep(self, heads: Sequence[int], slots: Slots) -> None:
        """Keep only these, in this order, as the clock already says. A slot of −1 starts afresh."""
        keep(self.watch, heads, slots)

    def take_change(self) -> tuple[drift.Change, Turn | None]:
        """What the alarm just raised has seen. The copies then start again."""
        turn = last_turn(self.watch, int(self._clock["heads"]), self.slots)
        copies.restart(self.watch)
        return drift.last_change(self.watch.drift), turn

    def pin(self) -> None:
        """Measure the angle from the direction as it was last worked out."""
        watch, used = self.watch, np.s_[: self._clock["heads"], : self.slots]
        weights = watch.anchor[used] = watch.direction[used]
        watch.turns[used[0], ANCHORED] = weights.any(axis=1)
        copies.pin(watch, int(self._clock["heads"]), self.slots)

    def go_on_from(self, undone: "Monitors", pinned: tuple[list[int], list[int]] | None) -> None:
        """After a rollback, keep the life's record; and a pinned reference, from slots to slots."""
        watch, now = self.watch, undone.watch
        watch.life[:], watch.history[:] = now.life, now.history
        if pinned is not None:
            (kept, moved), heads = pinned, min(self._clock["heads"], undone._clock["heads"])
            pairs = np.array([kept, moved], np.intp)
            old, new = pairs[:, (pairs[0] < undone.slots) & (pairs[1] < watch.anchor.shape[1])]
            watch.anchor[:heads] = 0.0
            watch.anchor[:heads, new] = now.anchor[:heads, old]
            watch.turns[:heads, ANCHORED] = now.turns[:heads, ANCHORED]

    def restart_drift(self) -> None:
        """Because the learner was changed, rather than the world."""
        drift.restart(self.watch.drift)

    def _restore_drift(self, saved: NDArray[np.float64]) -> None:
        room = self.watch.drift[[drift_state.CLASS_ROOM, drift_state.FEATURE_ROOM]]
        self.watch = self.watch._replace(drift=drift_state.restored(saved, *map(int, room)))

    def _upgraded(self, given: Named) -> Named:
        """Those of saved format 1, with a fresh start for all that it lacks."""
        parts, heads, slots = self._parts(), self._clock["heads"], self._clock["slots"]
        upgraded = parts | {name: given[name] for name in parts.keys() & given.keys()}
        for name in ("anchor", "earlier"):
            upgraded[name] = take(given, name, np.float64, heads, slots)[:, : self.slots]
        if slots > _EXACT_HISTORY_SLOTS:
            # It repeated the last angle where it had measured none.
            history = upgraded["history"] = take(given, "history", np.float64, -1, 5).copy()
            history[1:, 1][np.diff(history[:, 1]) == 0] = UNDEFINED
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
            "history": watch.history[:points, :5],
            "history_scores": watch.history[:points, 5],
            "copies": watch.copies.weights[:heads, :slots],
            "copy_notes": watch.copies.notes,
            "copy_sums": watch.copies.sums[:heads],
            "copy_moments": watch.copies.moments,
            "copy_margins": watch.copies.margins[:classes].reshape(classes, -1),
            "rare": watch.copies.rare[:classes],
        }


def _check_counters(counters: Mapping[str, int], window: int, classes: int) -> None:
    filled, stride = counters["filled"], counters["stride"]
    require(filled <= window and counters["since_turn"] < window, "its window")
    require(counters["next"] < window if filled == window else counters["next"] == filled, "'next'")
    require(max(counters["leader"], counters["previous"]) < classes, "its baselines")
    require(counters["missed"] <= drift.LOOK_ROWS, "'missed'")
    require(counters["mistakes"] <= counters["samples"], "'mistakes'")
    require(counters["points"] < HISTORY_POINTS, "'points'")
    require(stride >= FIRST_STRIDE and stride.bit_count() == 1, "'stride'")
