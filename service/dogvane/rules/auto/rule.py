"""The rule `auto`."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Record, aligned
from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, Ranges, fill, take
from dogvane.rules.auto import blend, members, scaler, steps
from dogvane.rules.auto.state import KEPT_MARKS, MARKS, MEAN, MEMBER_COLUMNS, VARIANCE, State
from dogvane.rules.formula import Formula, Scaling
from dogvane.rules.protocol import Steps
from dogvane.settings import Settings


class Auto:
    steps: ClassVar[Steps] = Steps(
        steps.learn, steps.score, steps.explain, steps.direction, steps.steady_direction
    )
    calibrated: ClassVar[bool] = True
    linear: ClassVar[bool] = True
    kept_marks: ClassVar[int] = KEPT_MARKS
    watched_slots: ClassVar[int] = 2048
    start: Sequence[float] = ()

    def __init__(self, settings: Settings, clock: Record) -> None:
        self._bias = settings.bias
        self.state = self._new(clock, 0, 0)

    def tune(self, settings: Settings) -> None:
        pass

    def make_room(self, heads: int, slots: int) -> None:
        old = self.state
        self.state = self._new(old.clock, heads, slots)
        for before, after in zip(old[1:], self.state[1:], strict=True):
            after[tuple(map(slice, before.shape))] = before

    def prepare(self, rows: Rows, start: int) -> int:
        return rows.size

    def formula(self, weights: Floats, biases: Floats) -> Formula:
        state = self.state
        scales = state.scaler[:, : weights.shape[1]].copy()
        scaling = Scaling(
            scales[scaler.COUNT] > 0,
            *scales[[scaler.CENTRE, scaler.GAIN, scaler.SHIFT]],
            novel=float(state.clock[0]["age"] >= 8),
            clip=scaler.CLIP,
            bias_squared=self._bias * scaler.BIAS_INPUT**2,
            own=min(0.02 + 2 * float(state.usual[scaler.CHANGES]), 1.0),
            usual_size=float(state.usual[scaler.SQUARED]),
        )
        return Formula(weights, biases, scaling)

    def arrays(self) -> Named:
        state = self.state
        heads, slots = state.clock[0]["heads"], state.clock[0]["slots"]
        scaled = len(np.trim_zeros(state.scaler[scaler.COUNT], "b"))
        return {
            "factors": state.factors[:heads],
            "members": state.members[:heads, : slots + 1],
            "covariance": state.covariance[:heads, : slots + 1, : slots + 1],
            "jury": state.blend,
            "usual": state.usual,
            "scaler": state.scaler[:, :scaled],
        }

    def load(self, given: Named) -> None:
        scaled = take(given, "scaler", np.float64, scaler.SCALER_ROWS, -1).shape[1]
        fill({**self.arrays(), "scaler": self.state.scaler[:, :scaled]}, given)

    def ranges(self) -> Ranges:
        parts = self.arrays()
        factors = parts["factors"]
        cells, judged, scales = parts["members"], parts["jury"], parts["scaler"]
        scale = factors[:, members.SCALE : members.SCALE + WIDTH]
        largest = np.abs(cells[..., :MEAN]).max(axis=1, initial=0)
        covariance = parts["covariance"]
        return {
            "its scales": (scale, 1e-120, 1e100),
            "the size of its weights": (largest * scale, 0, 1e12),
            "its means": (cells[..., MEAN:VARIANCE], -1e12, 1e12),
            "its variances": (cells[..., VARIANCE:], -1e-6, members.LARGEST_VARIANCE),
            "its counts of steps": (factors[:, members.STEPS :], 0, 2**62),
            "its covariances": (np.linalg.eigvalsh(covariance), -1e-6, 1e6),
            "that its covariances are symmetric": (covariance - covariance.swapaxes(1, 2), 0, 0),
            "its slopes": (judged[blend.SLOPE], blend.LEAST_SLOPE, blend.LARGEST_SLOPE),
            "its shares": (judged[blend.MIX], 0, 2 * blend.LARGEST_SLOPE),
            "its losses": (
                judged[[blend.LOSS, blend.INFORMATION, blend.CURVE, blend.DOUBT]],
                0,
                1e50,
            ),
            "its scaler": (scales[[scaler.COUNT, scaler.BORN, scaler.VARIANCE]], 0, 1e70),
            "its usual rows": (parts["usual"], 0, 1e12),
        }

    def _new(self, clock: Record, heads: int, slots: int) -> State:
        cells = aligned(heads, slots + 1, MEMBER_COLUMNS)
        cells[..., VARIANCE:] = members.PRIORS
        cells[:, : members.JOINT_SLOTS, VARIANCE + members.JOINT] = 0.0
        covariance = aligned(heads, members.JOINT_SLOTS, members.JOINT_SLOTS)
        covariance[:] = np.eye(members.JOINT_SLOTS) * members.PRIORS[members.JOINT]
        factors = aligned(heads, members.FACTORS)
        factors[:, members.SCALE : members.SCALE + WIDTH] = 1.0
        if self._bias:
            cells[:, 0, : members.CHAINS] = members.FIRST_BIAS
            factors[:, members.SQUARED :] = members.FIRST_BIAS**2
        judged = aligned(blend.BLEND_ROWS, 2 * WIDTH)
        judged[blend.SLOPE], judged[blend.MIX] = 1.0, 1 / (2 * WIDTH)
        scores, marks, usual = np.zeros(heads), aligned(heads + 1, MARKS), np.array([0, 0.5, 0])
        scales = aligned(scaler.SCALER_ROWS, slots)
        return State(clock, scores, marks, factors, cells, covariance, judged, scales, usual)
