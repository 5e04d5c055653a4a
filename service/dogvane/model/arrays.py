"""A model's arrays: what they start as, how they grow, and which parts of them are state."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSettings
from dogvane.jit.arrays import Record, aligned
from dogvane.jit.lanes import WIDTH
from dogvane.monitors.drift import detector as drift
from dogvane.rules import layout
from dogvane.rules.auto import blend as jury
from dogvane.rules.auto import members as bank
from dogvane.rules.auto import scaler
from dogvane.rules.layout import Learner, Watch
from dogvane.rules.perceptron import learning as plain
from dogvane.settings import Settings

HISTORY_POINTS = 512
FIRST_STRIDE = 8


def starting_weights(settings: Settings) -> tuple[list[float], float]:
    """Of a plain rule, and the bias, which is a last weight more than `feature_names` has names."""
    if settings.rule == "auto":
        return [], 0.0
    weights, names = list(settings.initial_weights or [1.0]), settings.feature_names
    if settings.initial_weights == []:
        raise InvalidSettings("'initial_weights' is empty")
    if settings.rule == "normalized":
        squared = 0.0
        for weight in weights:
            squared += weight * weight
        if squared < 1e-300:
            raise InvalidSettings("'initial_weights' are all zero, which has no direction")
        weights = [weight / math.sqrt(squared) for weight in weights]
    if settings.initial_weights is None or names is None or len(weights) == len(names):
        return weights, 0.0
    if settings.bias and len(weights) == len(names) + 1:
        return weights[:-1], weights[-1]
    raise InvalidSettings(
        f"'initial_weights' has {len(weights)} values, but 'feature_names' has {len(names)} names"
    )


class Arrays:
    """Those of a model that has learned nothing, with room for so many heads and slots."""

    def __init__(self, settings: Settings, heads: int, slots: int) -> None:
        self.auto = settings.rule == "auto"
        self.head_room = heads = max(heads, 1)
        self.slot_room = slots = (slots // WIDTH + 1) * WIDTH
        self.learner = (_new_auto if self.auto else _new_plain)(settings, heads, slots)
        self.watch = Watch(
            recent=np.zeros(1, layout.RECENT),
            life=np.zeros(1, layout.LIFE),
            outcomes=np.zeros(settings.window, np.uint32),
            odds=np.zeros(settings.window if self.auto else 0, np.float32),
            class_counts=np.zeros(256, np.int64),
            direction=aligned(heads, slots),
            biases=np.zeros(heads),
            reference=aligned(slots),
            anchor=aligned(heads, slots),
            earlier=aligned(heads, slots),
            turns=np.tile([0, layout.UNDEFINED, layout.UNDEFINED], (heads, 1)),
            history=np.zeros((HISTORY_POINTS, 5)),
            drift=drift.new_state(heads, slots),
        )
        self.clock: Any = self.learner.clock[0]
        self.recent: Any = self.watch.recent[0]
        self.life: Any = self.watch.life[0]
        self.life["stride"], self.recent["primed"] = FIRST_STRIDE, 1
        if not self.auto:
            self.watch.earlier[:] = self.learner.weights[:-1]

    def records(self) -> list[Record]:
        return [self.learner.clock, self.watch.recent, self.watch.life]

    def parts(self, scaled_slots: int) -> dict[str, NDArray[Any]]:
        """Views of all the state but the records and the drift detector, without the spare room."""
        learner, watch = self.learner, self.watch
        heads, slots, filled = self.clock["heads"], self.clock["slots"], self.recent["filled"]
        parts: dict[str, NDArray[Any]] = {
            "factors": learner.factors[:heads],
            "outcomes": watch.outcomes[:filled],
            "class_counts": watch.class_counts[: max(heads, 2)],
            "anchor": watch.anchor[:heads, :slots],
            "earlier": watch.earlier[:heads, :slots],
            "turns": watch.turns[:heads, : layout.ANGLE],
            "history": watch.history[: self.life["points"]],
        }
        if not self.auto:
            return parts | {"weights": learner.weights[:heads, :slots]}
        return parts | {
            "members": learner.members[:heads, : slots + 1],
            "covariance": learner.covariance[:heads, : slots + 1, : slots + 1],
            "jury": learner.jury,
            "scaler": learner.scaler[:, :scaled_slots],
            "usual": learner.usual,
            "odds": watch.odds[:filled],
        }

    def copied(self, settings: Settings, heads: int, slots: int) -> "Arrays":
        """The same state with other room, and with the newest rows of the window that fit."""
        twin = Arrays(settings, heads, slots)
        for mine, theirs in zip(self.records(), twin.records(), strict=True):
            theirs[:] = mine
        parts = self.parts(self.clock["slots"])
        if settings.window != len(self.watch.outcomes):
            for ring in parts.keys() & {"outcomes", "odds"}:
                parts[ring] = np.roll(parts[ring], -self.recent["next"])[-settings.window :]
            twin.recent["filled"] = len(parts["outcomes"])
            twin.recent["next"] = len(parts["outcomes"]) % settings.window
            twin.recent["since_turn"] = min(self.recent["since_turn"], settings.window - 1)
        for name, part in twin.parts(self.clock["slots"]).items():
            part[...] = parts[name]
        detector = drift.grown(drift.compact(self.watch.drift), twin.head_room, twin.slot_room)
        twin.watch = twin.watch._replace(drift=detector)
        return twin


_NONE = np.zeros((0, 0))


def _new_plain(settings: Settings, heads: int, slots: int) -> Learner:
    weights, factors = aligned(heads + 1, slots), np.zeros((heads, plain.FACTORS))
    first, bias = starting_weights(settings)
    weights[:, : len(first)] = first
    factors[:, plain.BIAS], factors[:, plain.LENGTH] = bias, 1.0
    clock, marks, none = np.zeros(1, layout.CLOCK), aligned(heads, layout.MARKS), _NONE[None]
    return Learner(
        clock, marks, weights, factors, none.copy(), none.copy(), _NONE, _NONE, _NONE.ravel()
    )


def _new_auto(settings: Settings, heads: int, slots: int) -> Learner:
    members = aligned(heads, slots + 1, layout.MEMBER_COLUMNS)
    members[..., layout.VARIANCE :] = bank.PRIORS
    members[:, : bank.JOINT_SLOTS, layout.VARIANCE + bank.JOINT] = 0.0
    covariance = aligned(heads, bank.JOINT_SLOTS, bank.JOINT_SLOTS)
    covariance[:] = np.eye(bank.JOINT_SLOTS) * bank.PRIORS[bank.JOINT]
    factors = aligned(heads, bank.FACTORS)
    factors[:, bank.SCALE : bank.SCALE + WIDTH] = 1.0
    if settings.bias:
        members[:, 0, : bank.CHAINS] = bank.FIRST_BIAS
        factors[:, bank.SQUARED :] = bank.FIRST_BIAS**2
    judged = aligned(jury.JURY_ROWS, 2 * WIDTH)
    judged[jury.SLOPE], judged[jury.MIX] = 1.0, 1 / (2 * WIDTH)
    clock, marks = np.zeros(1, layout.CLOCK), aligned(heads + 1, layout.MARKS)
    scales = aligned(scaler.SCALER_ROWS, slots)
    return Learner(
        clock, marks, _NONE, factors, members, covariance, judged, scales, np.array([0, 0.5, 0])
    )
