"""Which of the kept cases a refit learns, in what order, and with what weight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.evidence import Evidence
from dogvane.jit.arrays import Floats

Places = NDArray[np.intp]

_DELAYS_USED = 4096
_SHUFFLED_SHARE = 0.25
"""Labels that came within this share of the median delay of each other are learned in any order."""
_COMMON_PER_RARE = 8
_FEWEST_THINNED, _MOST_CASES = 4096, 500_000
_GOLDEN_RATIO = 0.6180339887498949


class Order(NamedTuple):
    places: Places
    """Of the cases in the evidence, in the order in which they are learned."""
    keys: Floats
    """The times by which they are sorted."""
    waits: Floats
    """For how long each was predicted before it could be learned."""


def label_chances(evidence: Evidence, unusual: NDArray[np.bool_]) -> Floats:
    """For each open case, the chance that a label would have come by now; 1 for the others.

    `unusual` marks the labels other than the default. A long delay can be seen only in an old case,
    so the plain share of delays is too high. This is the product-limit estimate for such truncated
    data (Lynden-Bell, 1971): each delay is compared only with cases old enough to have shown it.
    """
    ages, deadline = evidence.ages[evidence.is_open], evidence.deadline_seconds
    chances = np.ones(len(evidence.ages))
    seen = np.flatnonzero(unusual & (evidence.delays <= deadline))[-_DELAYS_USED:]
    if not len(seen):
        chances[evidence.is_open] = np.minimum(ages / deadline, 1.0)
        return chances
    delays, counts = np.unique(evidence.delays[seen], return_counts=True)
    limits = np.sort(np.maximum(evidence.ages[seen], evidence.delays[seen]))
    comparable = np.cumsum(counts) - np.searchsorted(limits, delays)
    # One more case than was seen keeps a short sample from ruling out all shorter delays.
    shorter = np.cumprod((1 - counts / (comparable + 1))[::-1])[::-1]
    chances[evidence.is_open] = np.append(shorter, 1.0)[np.searchsorted(delays, ages, "right")]
    return chances


def learning_order(evidence: Evidence, *, by_event: bool, shuffled: bool) -> Order:
    """By the times of the events, or else by those of their first labels.

    Labels that come together are often sorted by something that matters, such as the label itself.
    A learner that follows the latest labels would learn that order, so it can be `shuffled` away.
    Plain samples have no delay, and always keep their order.
    """
    times, delays = evidence.times, evidence.delays
    own = np.where(np.isnan(delays), evidence.label_times - times, delays)
    is_late = ~(own <= 0)
    known = delays[delays > 0][-_DELAYS_USED:]
    usual = float(np.median(known)) if len(known) else 0.0
    waits: Floats = np.where(by_event, usual * is_late, np.nan_to_num(own).clip(0))
    # Counted from the first case, since adding a short wait to a date would round the wait.
    keys = times - times[0] + (0.0 if by_event else waits)
    if shuffled:
        draws = np.random.default_rng(0).random(len(keys))
        keys = keys + draws * is_late * (_SHUFFLED_SHARE * usual)
    places = np.argsort(keys, kind="stable")
    return Order(places, keys[places], waits[places])


def thinned(codes: NDArray[np.uint8], weights: Floats, newest: int) -> tuple[Places, Floats]:
    """A sample of the rows and their new weights, which keep the classes in proportion.

    The `newest` rows are all kept. Further back, a class is thinned if it is far more common than
    the others, or too large for a refit of bounded cost.
    """
    counts = np.bincount(codes)
    counts_seen = counts[counts > 0]
    enough = max(_COMMON_PER_RARE * (len(codes) - counts.max()), _FEWEST_THINNED)
    floors = min(enough, _MOST_CASES // len(counts_seen)) / np.maximum(counts, 1)
    by_age = newest / np.arange(len(codes), 0, -1)
    chances = np.maximum(by_age, floors[codes]).clip(max=1)
    # Multiples of the golden ratio are spread evenly, whatever period the stream has.
    kept = np.flatnonzero(np.arange(len(codes)) * _GOLDEN_RATIO % 1 < chances)
    best_chances = np.maximum(by_age[kept], floors[counts > 0].max()).clip(max=1)
    return kept, weights[kept] * best_chances / chances[kept]
