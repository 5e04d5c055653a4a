"""The demo's samples: two Gaussians with their means at ±1, which turn now and then."""

import numpy as np
from numpy.typing import NDArray

BAYES_ERROR = 0.158655
"""Φ(−1): no line does better on these classes."""

# Quarter turns there and back, so that the angle never has to wrap round at ±180°.
_DIRECTIONS = np.array([(1.0, 0.0), (0.0, 1.0), (1.0, 0.0), (0.0, -1.0)])


class TurningGaussians:
    """The same seed gives the same samples, however many are drawn at a time."""

    def __init__(self, seed: int, turn_every: int) -> None:
        self.drawn = 0
        self._generator = np.random.default_rng(seed)
        self._turn_every = turn_every

    def draw(self, count: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
        normal = self._generator.standard_normal((count, 3))
        labels = normal[:, 2] > 0
        turns = self._turns(np.arange(self.drawn, self.drawn + count))
        self.drawn += count
        means = _DIRECTIONS[turns % len(_DIRECTIONS)] * np.where(labels, 1.0, -1.0)[:, None]
        return means + normal[:, :2], labels

    def angle_after(self, samples: int) -> float:
        """Where the positive class lay for the last of that many samples."""
        x, y = _DIRECTIONS[self._turns(np.array([max(samples - 1, 0)]))[0] % len(_DIRECTIONS)]
        return float(np.arctan2(y, x))

    def next_turn(self, samples: int) -> int | None:
        """How many samples will have been drawn at the first turn from `samples` on."""
        if not self._turn_every:
            return None
        return samples + (self._first_turn - samples) % self._turn_every

    @property
    def _first_turn(self) -> int:
        # Early, so that nobody waits long for an alarm.
        return (self._turn_every + 1) // 2

    def _turns(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        if not self._turn_every:
            return np.zeros_like(rows)
        return (rows - self._first_turn) // self._turn_every + 1
