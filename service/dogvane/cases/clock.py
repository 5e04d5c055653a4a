"""The clock by which cases age and pass their deadline. It runs only while labels can come.

The clock's *reading* counts the seconds for which the service could take labels, and each case is
stamped with it. Deadlines follow a second hand, which falls behind the reading while a gap in the
labels is in doubt, stands still during a silence, and catches up gradually afterwards.

The clock is pure: it is told the time, and its whole state is saved with checkpoints.
"""

import math
import statistics

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.cases.silence import SHORTEST_SILENCE, SilenceWatch

_REVIEWS_PER_DEADLINE = 64
# After a silence, deadlines wait for the rest of the backlog, and then take this long to catch up.
_CATCH_UP_DEADLINES = 0.75
_DELAYS_KEPT = 128
_DELAYS_PER_CALL = 32
_STOPS_KEPT = 32


class DeadlineClock(msgspec.Struct):
    """Says how old open cases are, which of them are due, and whether labels have stopped.

    Call `advance` before anything else, whenever time has passed.
    """

    reading: float = 0.0
    """The stamp for a case that is opened now. It never falls."""
    now: float | None = None
    last_label_at: float | None = None
    deadlines_reading: float = 0.0
    """The reading up to which deadlines have run. It never falls."""
    catch_up_from: float = 0.0
    catch_up_speed: float | None = None
    offsets: list[tuple[float, float]] = []
    """Pairs of a reading, and what must be added to readings from then on to get the real time."""
    recent_delays: list[float] = []
    watch: SilenceWatch | None = None

    @property
    def silent(self) -> bool:
        """Whether labels have stopped coming, so that deadlines stand still."""
        return self.watch is not None and self.watch.silent

    @property
    def median_delay_seconds(self) -> float | None:
        """The median age of the cases that were labelled lately."""
        return statistics.median(self.recent_delays) if self.recent_delays else None

    def advance(self, now: float, deadline_seconds: float, running: bool = True) -> None:
        """Move to the real time `now`. The time since the last call counts only if `running`."""
        seconds = 0.0 if self.now is None else now - self.now
        if -SHORTEST_SILENCE * deadline_seconds < seconds < 0:
            return  # A small step back is waited out, so that jitter does not add up.
        if self.now is None or seconds < 0 or (seconds and not running):
            self._skip_to(now)
            seconds = 0.0
        self.now = now
        self.reading += seconds
        watch = self.watch = self.watch or SilenceWatch.start(deadline_seconds, self.reading)
        was_silent = watch.silent
        outdated = (
            watch.has_changed_for_good(self.reading)
            if was_silent
            else watch.deadline != deadline_seconds
        )
        if outdated:
            watch = self.watch = watch.restarted(deadline_seconds, self.reading)
        elif self.reading - watch.reviewed_at >= watch.deadline / _REVIEWS_PER_DEADLINE:
            watch.review(self.reading)
        if not watch.silent:
            if was_silent:
                self._plan_catch_up(watch.deadline)
            self._run_deadlines(watch, seconds)

    def opened(self, count: int) -> None:
        """Note that `count` cases were opened."""
        if self.watch is not None and count:
            self.watch.opened(count)

    def labelled(self, ages: NDArray[np.float64], unusual: NDArray[np.bool_]) -> None:
        """Note that labels came, for cases whose stamps lie `ages` behind the reading.

        `unusual` marks the labels that are not the default: all, if the model has none.
        """
        if self.watch is None or not len(ages):
            return
        self.last_label_at = self.now
        self.recent_delays += ages[:: math.ceil(len(ages) / _DELAYS_PER_CALL)].tolist()
        del self.recent_delays[:-_DELAYS_KEPT]
        if unusual.any():
            was_silent = self.silent
            self.watch.labelled(ages[unusual], self.reading)
            if was_silent and not self.silent:
                self._plan_catch_up(self.watch.deadline)

    def complete_through(self, time: float) -> None:
        """Take the user's word that no labels are missing until `time` (at most now)."""
        if self.watch is None:
            return
        reading, was_silent = self.reading_at(time), self.silent
        self.deadlines_reading = max(self.deadlines_reading, reading)
        for feed in self.watch.feeds:
            feed.complete_through(reading, self.reading, self.watch.deadline)
        if was_silent and not self.silent:
            self.catch_up_speed = None

    def ages(self, stamps: NDArray[np.float64]) -> NDArray[np.float64]:
        """For how long the labels of cases with these stamps have had the chance to come.

        A silence is left out while it lasts, and counts again once its backlog has come.
        """
        if self.watch is None:
            return np.maximum(self.reading - stamps, 0.0)
        return self.watch.heard_ages(stamps, self.reading)

    def due(self, deadline_seconds: float) -> float:
        """Cases that are stamped at or before this reading are past their deadline."""
        return self.deadlines_reading - deadline_seconds

    def complete_until(self, deadline_seconds: float) -> float | None:
        """The real time until which all cases are past their deadline, once the clock runs."""
        if not self.offsets:
            return None
        due = self.due(deadline_seconds)
        earlier = (offset for start, offset in reversed(self.offsets) if start <= due)
        return due + next(earlier, self.offsets[0][1])

    def reading_at(self, time: float) -> float:
        """The reading at a real time in the past: the stamp for a case that was opened then."""
        reading = self.reading
        for start, offset in reversed(self.offsets):
            if time - offset >= start:
                return min(reading, time - offset)
            reading = start
        return time - self.offsets[0][1] if self.offsets else reading

    def _skip_to(self, now: float) -> None:
        if len(self.offsets) > 1 and self.offsets[-1][0] == self.reading:
            self.offsets.pop()
        self.offsets.append((self.reading, now - self.reading))
        del self.offsets[:-_STOPS_KEPT]

    def _plan_catch_up(self, deadline: float) -> None:
        self.catch_up_from = self.reading + SHORTEST_SILENCE * deadline
        behind = self.catch_up_from - self.deadlines_reading
        self.catch_up_speed = 1 + behind / (_CATCH_UP_DEADLINES * deadline)

    def _run_deadlines(self, watch: SilenceWatch, seconds: float) -> None:
        target = min(self.reading, watch.safe_until())
        if self.catch_up_speed is not None:
            seconds = min(seconds, self.reading - self.catch_up_from)
            allowed = self.deadlines_reading + self.catch_up_speed * seconds
            if seconds > 0 and allowed >= target:
                self.catch_up_speed = None
            target = min(target, allowed)
        self.deadlines_reading = max(self.deadlines_reading, target)
