"""A model's monitors together: what they start as, how they grow, and what is saved of them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import UnreadableModel
from dogvane.jit.arrays import Record, aligned
from dogvane.jit.untrusted import Named, Ranges, fill, require, take
from dogvane.monitors.drift import detector as drift
from dogvane.monitors.state import ANCHORED, ANGLE, LIFE, RECENT, UNDEFINED, Watch
from dogvane.rules.decision import LARGEST_LOGIT
from dogvane.rules.protocol import Rule

HISTORY_POINTS = 512
FIRST_STRIDE = 8


class Monitors:
    """Those of a rule that has learned nothing, with room for so many heads and slots."""

    def __init__(self, rule: Rule, window: int, heads: int, slots: int) -> None:
        self._rule = rule
        self._clock: Any = rule.state.clock[0]
        self.watch = Watch(
            recent=np.zeros(1, RECENT),
            life=np.zeros(1, LIFE),
            outcomes=np.zeros(window, np.uint32),
            odds=np.zeros(window if rule.calibrated else 0, np.float32),
            class_counts=np.zeros(256, np.int64),
            direction=aligned(heads, slots),
            biases=np.zeros(heads),
            reference=aligned(slots),
            anchor=aligned(heads, slots),
            earlier=aligned(heads, slots),
            turns=np.tile([0, UNDEFINED, UNDEFINED], (heads, 1)),
            history=np.zeros((HISTORY_POINTS, 5)),
            drift=drift.new_state(heads, slots),
        )
        self.recent: Any = self.watch.recent[0]
        self.life: Any = self.watch.life[0]
        self.life["stride"], self.recent["primed"] = FIRST_STRIDE, 1
        self.watch.earlier[:, : len(rule.start)] = rule.start

    def records(self) -> list[Record]:
        return [self.watch.recent, self.watch.life]

    def arrays(self) -> Named:
        """All of the state but the records, without the spare room."""
        return self._parts() | {"drift": drift.compact(self.watch.drift)}

    def load(self, counters: Mapping[str, int], given: Named) -> None:
        """Take on saved state from anyone. The rule's clock has been checked and set."""
        _check_counters(counters, len(self.watch.outcomes), max(self._clock["heads"], 2))
        for record in self.records():
            for name in record.dtype.names or ():
                record[name] = counters[name]
        fill(self._parts(), given)
        try:
            detector = drift.restored(
                take(given, "drift", np.float64, -1), *self.watch.anchor.shape
            )
        except UnreadableModel:
            raise
        except ValueError as error:
            raise UnreadableModel(f"the saved model is corrupt: {error}") from None
        self.watch = self.watch._replace(drift=detector)

    def ranges(self) -> Ranges:
        parts, classes = self._parts(), max(self._clock["heads"], 2)
        return {
            "the labels in its window": (parts["outcomes"] & 255, 0, classes - 1),
            "its counts of classes": (parts["class_counts"], 0, 2**53),
            "its turns": (parts["turns"], UNDEFINED, np.pi),
            "the samples in its history": (parts["history"][:, 0], 0, 2**62),
            "the rates in its history": (parts["history"][:, 2:], 0, 1),
            "its odds": (self.watch.odds, -LARGEST_LOGIT, LARGEST_LOGIT),
        }

    def copied(self, rule: Rule, window: int, heads: int, slots: int) -> "Monitors":
        """The same state with other room, and with the newest rows of the window that fit.

        `rule` is the one watched so far, or a copy of it.
        """
        twin = Monitors(rule, window, heads, slots)
        for mine, theirs in zip(self.records(), twin.records(), strict=True):
            theirs[:] = mine
        parts = self._parts()
        if window != len(self.watch.outcomes):
            for ring in parts.keys() & {"outcomes", "odds"}:
                parts[ring] = np.roll(parts[ring], -self.recent["next"])[-window:]
            twin.recent["filled"] = len(parts["outcomes"])
            twin.recent["next"] = len(parts["outcomes"]) % window
            twin.recent["since_turn"] = min(self.recent["since_turn"], window - 1)
        fill(twin._parts(), parts)
        detector = drift.grown(drift.compact(self.watch.drift), heads, slots)
        twin.watch = twin.watch._replace(drift=detector)
        return twin

    def pin(self) -> None:
        """Measure the angle from the direction as it was last worked out."""
        watch, used = self.watch, np.s_[: self._clock["heads"], : self._clock["slots"]]
        weights = watch.anchor[used] = watch.direction[used]
        watch.turns[used[0], ANCHORED] = weights.any(axis=1)

    def go_on_from(self, undone: "Monitors", pinned: tuple[list[int], list[int]] | None) -> None:
        """After a rollback, keep the life's record; and a pinned reference, from slots to slots."""
        watch, now = self.watch, undone.watch
        watch.life[:], watch.history[:] = now.life, now.history
        if pinned is not None:
            (kept, moved), heads = pinned, min(self._clock["heads"], undone._clock["heads"])
            watch.anchor[:heads] = 0.0
            watch.anchor[:heads, moved] = now.anchor[:heads, kept]
            watch.turns[:heads, ANCHORED] = now.turns[:heads, ANCHORED]

    def restart_drift(self) -> None:
        """Because the learner was changed, rather than the world."""
        drift.restart(self.watch.drift)

    def _parts(self) -> dict[str, NDArray[Any]]:
        watch, filled = self.watch, self.recent["filled"]
        heads, slots = self._clock["heads"], self._clock["slots"]
        parts: dict[str, NDArray[Any]] = {
            "outcomes": watch.outcomes[:filled],
            "class_counts": watch.class_counts[: max(heads, 2)],
            "anchor": watch.anchor[:heads, :slots],
            "earlier": watch.earlier[:heads, :slots],
            "turns": watch.turns[:heads, :ANGLE],
            "history": watch.history[: self.life["points"]],
        }
        return parts | ({"odds": watch.odds[:filled]} if self._rule.calibrated else {})


def _check_counters(counters: Mapping[str, int], window: int, classes: int) -> None:
    filled, stride = counters["filled"], counters["stride"]
    require(filled <= window and counters["since_turn"] < window, "its window")
    require(counters["next"] < window if filled == window else counters["next"] == filled, "'next'")
    require(max(counters["leader"], counters["previous"]) < classes, "its baselines")
    require(counters["missed"] <= drift.LOOK_ROWS, "'missed'")
    require(counters["mistakes"] <= counters["samples"], "'mistakes'")
    require(counters["points"] < HISTORY_POINTS, "'points'")
    require(stride >= FIRST_STRIDE and stride.bit_count() == 1, "'stride'")
