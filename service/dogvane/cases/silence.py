"""Noticing that labels have stopped coming, and that they have come back.

Only labels other than the default are counted. The watch learns what share of cases gets such a
label at each age, so that the cases opened lately tell how many labels should be coming now.

One source of labels may stop while a quicker one goes on, as when chargebacks stop and analysts
keep working. So there are several feeds: all labels, and those that take longer than each of a
few delays. Each feed has a CUSUM test for a deep fall in its count (Page, 1954).

Times are readings of the deadline clock. Every span is a share of the deadline or a multiple of
the gaps that were seen.
"""

import bisect
import math

import msgspec
import numpy as np
from numpy.typing import NDArray

# The lowest age of each bin, in deadlines. A bin is narrower than the shortest silence, so that
# rounding a delay down to its bin cannot look like one.
_BIN_AGES = np.concatenate([[0.0], 2.0 ** (np.arange(-56, 1) / 8)])
# The first bin of each feed: all labels, then those later than 1/64, 1/32, ... 1/2 of the deadline.
_FEED_BINS = (0, 9, 17, 25, 33, 41, 49)
_FEED_ENDS = (*_FEED_BINS[1:], len(_BIN_AGES))

# A feed runs up a shortfall while it brings less than this share of the expected labels.
_LOW_SHARE = 0.2
# The shortfall that chance does not explain: 15 labels expected, and none come.
_SILENT_SHORTFALL = 3.0
# A feed with less than this share of all labels is never silent.
_LEAST_SHARE = 0.08
_SILENT_GAPS = 2.5
_BATCHES_UNTIL_USUAL = 4
# A backlog is taken to be complete once it holds this share of the labels that were missing.
_BACKLOG_SHARE = 0.75

# These are in deadlines.
SHORTEST_SILENCE = 1 / 8
_LONGEST_DOUBT = 2.0
_LASTING_FALL = 4.0
_HALF_LIFE = 4.0
_EARLY_HALF_LIFE = 1 / 16


class Count(msgspec.Struct, array_like=True):
    """The labels that were expected and those that came, since some time."""

    since: float
    expected: float = 0.0
    came: float = 0.0

    @property
    def share(self) -> float:
        return self.came / max(self.expected, 1.0)

    def restart_at(self, time: float, now: float) -> None:
        """Leave out the share of the counts that lies before `time`."""
        if time > self.since:
            share = (now - time) / (now - self.since)
            self.since, self.expected, self.came = time, self.expected * share, self.came * share


class Feed(msgspec.Struct):
    """The labels that come when their case is at least `least_age` seconds old."""

    least_age: float
    gap: Count
    """Counts since the feed last had no shortfall."""
    overall: Count
    """Counts of labels of any age, since the gap or the silence began."""
    shortfall: float = 0.0
    usual_gap_seconds: float = 0.0
    """The longest recent gap that was no silence."""
    batches: int = 0
    first_batch_at: float = 0.0
    last_batch_at: float = 0.0
    silence: Count | None = None
    resumed: Count | None = None
    """Counts since labels came again, in a silence that has not ended yet."""
    early: float = 0.0
    """Labels that have lately come before they were expected, and so will not be missed."""

    def is_usual(self, deadline: float) -> bool:
        """Whether enough batches have come to know what to expect."""
        watched = self.last_batch_at - self.first_batch_at
        return self.batches >= _BATCHES_UNTIL_USUAL and watched >= SHORTEST_SILENCE * deadline

    def patience_seconds(self, deadline: float) -> float:
        """How long a gap must last to be a silence."""
        return max(_SILENT_GAPS * self.usual_gap_seconds, SHORTEST_SILENCE * deadline)

    def is_made_up(self) -> bool:
        """Whether labels of other ages make up for most of those that this feed is missing.

        Only the main feed can tell: what a smaller one lacks is lost in the others' noise.
        """
        own, overall = (self.silence or self.gap).expected, self.overall
        missing = overall.expected - overall.came
        return 2 * own >= overall.expected and missing <= (1 - _BACKLOG_SHARE) * own

    def heard_through(self, now: float) -> float:
        """The time until which this feed's labels are believed to have come."""
        if self.silence is None:
            return self.gap.since + self.usual_gap_seconds
        share = min(self.silence.share / _BACKLOG_SHARE, 1.0)
        return self.silence.since + share * (now - self.silence.since)

    def take(self, count: int, overall: int, now: float, deadline: float) -> None:
        """Count labels that came: `count` of this feed, among `overall` of any age."""
        self.overall.came += overall
        if not count:
            return
        if not self.batches:
            self.first_batch_at = now
        if not self.batches or now - self.last_batch_at >= deadline / 64:
            self.batches, self.last_batch_at = self.batches + 1, now
        for counts in (self.gap, self.silence, self.resumed):
            if counts is not None:
                counts.came += count
        self.shortfall -= count
        if self.shortfall <= 0:
            if self.silence is None:
                self.usual_gap_seconds = max(self.usual_gap_seconds, now - self.gap.since)
                self.early = max(self.early + self.gap.came - self.gap.expected, 0.0)
            elif self.resumed is None:
                self.resumed = Count(now)
            self._close_gap(now)
        if self.silence and self.silence.share >= _BACKLOG_SHARE:
            self._end_silence(now, deadline)

    def expect(
        self, count: float, overall: float, now: float, seconds: float, deadline: float
    ) -> None:
        """Count the labels that should have come in the last `seconds`, and judge the feed."""
        had = min(self.early, count)
        count, overall = count - had, overall - had
        self.early = (self.early - had) * 0.5 ** (seconds / (_EARLY_HALF_LIFE * deadline))
        self.overall.expected += overall
        for counts in (self.gap, self.silence, self.resumed):
            if counts is not None:
                counts.expected += count
        self.shortfall += _LOW_SHARE * count
        gap_seconds, patience = now - self.gap.since, self.patience_seconds(deadline)
        stopped = self.shortfall >= _SILENT_SHORTFALL and gap_seconds >= patience
        if self.silence is not None:
            self._judge_silence(stopped, now, deadline)
            return
        half_life = max(_HALF_LIFE * deadline, 16 * self.usual_gap_seconds)
        self.usual_gap_seconds *= 0.5 ** (seconds / half_life)
        # Labels so rare that a silence would not show within the longest doubt are not watched.
        reach = _LOW_SHARE * self.gap.expected * _LONGEST_DOUBT * deadline
        minor = self.gap.expected < _LEAST_SHARE * self.overall.expected
        if reach < _SILENT_SHORTFALL * gap_seconds or (stopped and (minor or self.is_made_up())):
            self._close_gap(now)
        elif stopped and self.is_usual(deadline):
            self.silence = Count(self.gap.since, self.gap.expected, self.gap.came)
            self.shortfall = _SILENT_SHORTFALL
        elif self.gap.came and gap_seconds > max(_LONGEST_DOUBT * deadline, patience):
            # Labels trickle in, and have done so for long: this is a lower rate.
            self._close_gap(now)

    def complete_through(self, time: float, now: float, deadline: float) -> None:
        """Take the user's word that no labels are missing until `time`."""
        if self.silence is not None:
            self.silence.restart_at(time, now)
            if now - self.silence.since < self.patience_seconds(deadline):
                self.silence = self.resumed = None
        if time > self.gap.since:
            self.gap.restart_at(time, now)
            self.shortfall = min(self.shortfall, _LOW_SHARE * self.gap.expected)
        self.overall.restart_at(time, now)

    def _judge_silence(self, stopped: bool, now: float, deadline: float) -> None:
        """End a silence once little is missing, or once labels flow as they used to."""
        if self.silence and self.silence.share >= _LOW_SHARE and self.is_made_up():
            self._end_silence(now, deadline)
        elif stopped:
            self.resumed, self.shortfall = None, _SILENT_SHORTFALL
        elif self.resumed and now - self.resumed.since >= 1.25 * self.patience_seconds(deadline):
            backlog_flows = self.resumed.came > 2 * self.resumed.expected + _SILENT_SHORTFALL
            if backlog_flows:
                self.resumed = Count(now)
            else:
                self._end_silence(now, deadline)

    def _end_silence(self, now: float, deadline: float) -> None:
        # A gap that keeps coming back becomes usual, but one outage must not hide the next.
        self.usual_gap_seconds = 0.6 * self.patience_seconds(deadline)
        self.silence = self.resumed = None
        self._close_gap(now)

    def _close_gap(self, now: float) -> None:
        self.gap, self.shortfall = Count(now), 0.0
        if self.silence is None:
            self.overall = Count(now)


def _bins() -> list[float]:
    return [0.0] * len(_BIN_AGES)


class SilenceWatch(msgspec.Struct):
    """What is usual for a model's labels, and whether they are coming as usual."""

    deadline: float
    reviewed_at: float
    feeds: list[Feed]
    opened_times: list[float] = []
    opened_totals: list[float] = msgspec.field(default_factory=lambda: [0.0])
    """Item `i` is how many cases were opened before `opened_times[i]`; the last item is all."""
    cases: list[float] = msgspec.field(default_factory=_bins)
    """For each bin, a decayed count of the cases that reached its age."""
    labels: list[float] = msgspec.field(default_factory=_bins)
    new_cases: list[float] = msgspec.field(default_factory=_bins)
    """Counts are kept apart until their feed's gap closes, so that a silence is never learned."""
    new_labels: list[float] = msgspec.field(default_factory=_bins)
    learns_from: float = -1.0
    """Nothing is learned before this time, because a backlog's delays are not the usual ones."""
    longest_delay_seconds: float = 0.0

    @classmethod
    def start(cls, deadline: float, now: float) -> "SilenceWatch":
        """A watch to which nothing is usual yet."""
        ages = (float(_BIN_AGES[first]) * deadline for first in _FEED_BINS)
        return cls(deadline, now, [Feed(age, Count(now), Count(now)) for age in ages])

    def restarted(self, deadline: float, now: float) -> "SilenceWatch":
        """A watch to which nothing is usual, but which knows the cases that were opened."""
        watch = self.start(deadline, now)
        watch.opened_times, watch.opened_totals = self.opened_times, self.opened_totals
        return watch

    @property
    def silent(self) -> bool:
        return any(feed.silence is not None for feed in self.feeds)

    def watched_feeds(self) -> list[Feed]:
        """The feeds that are silent, or whose present gap could soon prove to be a silence."""
        return [
            feed
            for feed in self.feeds
            if feed.silence is not None
            or (
                feed.shortfall > 0
                and feed.is_usual(self.deadline)
                and feed.patience_seconds(self.deadline) <= _LONGEST_DOUBT * self.deadline
            )
        ]

    def heard_ages(self, stamps: NDArray[np.float64], now: float) -> NDArray[np.float64]:
        """The ages of cases, up to the age from which their labels are missing."""
        ages, feeds = np.maximum(now - stamps, 0.0), self.watched_feeds()
        shares = [feed.silence.share for feed in feeds if feed.silence]
        for feed in feeds:
            # A feed that brings clearly more than a slower one still has its quick labels.
            if feed.silence is None or feed.silence.share <= 2 * min(shares) + 0.02:
                heard = np.maximum(feed.heard_through(now) - stamps, feed.least_age)
                ages = np.minimum(ages, heard)
        return ages

    def safe_until(self) -> float:
        """How far deadlines may run without closing a case whose label a gap may be hiding."""
        slack = max(0.0, self.deadline - 1.5 * self.longest_delay_seconds)
        return min((feed.gap.since for feed in self.watched_feeds()), default=math.inf) + slack

    def has_changed_for_good(self, now: float) -> bool:
        """Whether a silence is really a lasting change: labels come sooner, or are far fewer."""
        labels_come = now - self.feeds[0].last_batch_at < self.deadline
        for feed in self.feeds:
            if feed.silence is None or feed.resumed is not None:
                continue
            lasting = now - feed.silence.since >= _LASTING_FALL * self.deadline
            if lasting and labels_come and feed.overall.came >= _BATCHES_UNTIL_USUAL:
                return True
            if feed.silence.share < _LOW_SHARE and feed.is_made_up():
                return True
        return False

    def opened(self, count: int) -> None:
        if not self.opened_times or self.opened_times[-1] != self.reviewed_at:
            self.opened_times.append(self.reviewed_at)
            self.opened_totals.append(self.opened_totals[-1])
        self.opened_totals[-1] += count

    def labelled(self, ages: NDArray[np.float64], now: float) -> None:
        """Count labels other than the default, which came for cases of these ages."""
        bins = np.searchsorted(_BIN_AGES[1:], ages / self.deadline, side="right")
        counts = np.bincount(bins, minlength=len(_BIN_AGES))
        if now >= self.learns_from and not self.silent:
            self.new_labels = (counts + self.new_labels).tolist()
            self.longest_delay_seconds = max(self.longest_delay_seconds, float(ages.max()))
        at_least = counts[::-1].cumsum()[::-1].tolist()
        for feed, first, end in zip(self.feeds, _FEED_BINS, _FEED_ENDS, strict=True):
            feed.take(at_least[first], len(ages), now, self.deadline)
            self._learn(feed, first, end)

    def review(self, now: float) -> None:
        """Work out how many labels should have come since the last review, and judge each feed."""
        seconds, ages = now - self.reviewed_at, _BIN_AGES * self.deadline
        places = np.searchsorted(self.opened_times, (self.reviewed_at - ages, now - ages))
        before, after = np.array(self.opened_totals)[places]
        reached = after - before
        decay = 1.0 if self.silent else 0.5 ** (seconds / (_HALF_LIFE * self.deadline))
        cases, labels = np.array((self.cases, self.labels)) * max(decay, 0.5)
        self.cases, self.labels = cases.tolist(), labels.tolist()
        # An age that few cases have reached yet is expected to bring few labels, not many.
        expected = reached * labels / (np.maximum(cases, cases[0] / 3) + reached + 1.0)
        expected[-1] = 0.0  # Labels that miss the deadline may come at any time.
        at_least = expected[::-1].cumsum()[::-1].tolist()
        if now >= self.learns_from:
            self.new_cases = (reached + self.new_cases).tolist()
        for feed, first, end in zip(self.feeds, _FEED_BINS, _FEED_ENDS, strict=True):
            feed.expect(at_least[first], at_least[0], now, seconds, self.deadline)
            self._learn(feed, first, end)
        if self.silent:
            self.new_cases, self.new_labels = _bins(), _bins()
            self.learns_from = now + SHORTEST_SILENCE * self.deadline
        self.reviewed_at = now
        old = bisect.bisect_left(self.opened_times, now - self.deadline)
        del self.opened_times[:old], self.opened_totals[:old]

    def _learn(self, feed: Feed, first: int, end: int) -> None:
        """Make the new counts of some bins part of what is usual, unless their feed is in doubt."""
        if feed.shortfall == 0:
            for index in range(first, end):
                self.cases[index] += self.new_cases[index]
                self.labels[index] += self.new_labels[index]
                self.new_cases[index] = self.new_labels[index] = 0.0
