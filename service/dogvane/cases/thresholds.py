"""What each threshold would have flagged among the kept cases, and how true the probabilities were.

Only settled cases count: those past their deadline, and those older than every open one. Among
younger cases the labels that come quickly are overrepresented, whichever class those are.
"""

import math
from collections.abc import Iterable

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.cases.answers import served_probability
from dogvane.cases.block import Block, statuses
from dogvane.cases.casebook import default_of, is_same
from dogvane.errors import Conflict
from dogvane.formats.state import timestamp
from dogvane.rules.registry import RULES
from dogvane.samples.labels import Label
from dogvane.settings import Settings

_DAY_SECONDS = 86_400
_THRESHOLDS = [n / 1000 for n in (*range(1, 10), *range(10, 990, 10), *range(990, 1000))]
_BAND_EDGES = (0.0, 0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)
_ENOUGH_POSITIVES = 200
_OUTCOME = np.dtype(
    [("number", "i8"), ("time", "f8"), ("probability", "f8"), ("known", "?"), ("positive", "?")]
)
Outcomes = NDArray[np.void]


class TriedThreshold(msgspec.Struct):
    """What one threshold would have flagged."""

    threshold: float
    flagged: int
    flagged_a_day: float | None
    unknown: int
    precision: float | None
    recall: float | None


class Band(msgspec.Struct):
    """The cases with a known outcome whose probability was in one range."""

    low: float
    high: float
    cases: int
    predicted: float
    observed: float


class Thresholds(msgspec.Struct):
    """Thresholds tried on the probabilities that were served for the settled cases."""

    cases: int
    positives: int
    unknown: int
    sampled: bool
    since: str | None
    until: str | None
    thresholds: list[TriedThreshold]
    calibration: list[Band]


def positive_label(settings: Settings) -> Label:
    """The class to which the threshold applies. Raises Conflict if the model has no threshold."""
    if "threshold" not in RULES[settings.rule].takes:
        raise Conflict(f"the rule {settings.rule} gives no probabilities, so it has no threshold")
    if settings.many and settings.positive is None:
        raise Conflict("a model with many classes has a threshold only if one is 'positive'")
    return 1 if settings.classes is None else settings.positive or settings.classes[-1]


class Survey:
    """Collects the outcomes of the settled cases in some blocks, which are added in order."""

    def __init__(self, settings: Settings, positive: Label) -> None:
        self._settings, self._positive = settings, positive
        self._parts = [np.zeros(0, _OUTCOME)]
        self._numbers = [np.zeros(0, np.int64)]
        self._met_open_case = False

    def add(self, block: Block) -> None:
        columns, now = block.columns, statuses(block.columns, self._settings)
        behind_open = np.logical_or.accumulate(now.pending) | self._met_open_case
        self._met_open_case = bool(behind_open[-1])
        self._numbers.append(columns["number"].copy())
        places = np.flatnonzero((columns["overdue"] | ~behind_open) & columns["predicted"])
        if not len(places) or not (answers := block.rows.answers):
            return
        part = np.zeros(len(places), _OUTCOME)
        part["number"], part["time"] = columns["number"][places], columns["time"][places]
        part["probability"] = [
            served_probability(answers[at]) if answers[at] else math.nan for at in places.tolist()
        ]
        codes = [code for code, label in enumerate(block.labels) if is_same(self._positive, label)]
        by_default = now.default & is_same(self._positive, default_of(self._settings))
        part["positive"] = (np.isin(columns["verdict"], codes) | by_default)[places]
        part["known"] = (now.default | (columns["verdict"] >= 0))[places]
        self._parts.append(part[~np.isnan(part["probability"])])

    def latest(self, days: float | None) -> Outcomes:
        """The outcomes of the last `days` that are settled.

        By default they cover one deadline, or as much more as it takes to have enough positives.
        Older scores say little about the present model.
        """
        found: Outcomes = np.concatenate(self._parts)
        if not len(found):
            return found
        times, deadline = found["time"], self._settings.label_ttl_seconds
        since = times.max() - (deadline if days is None else days * _DAY_SECONDS)
        if days is None:
            newest = np.sort(times[found["positive"]])[-_ENOUGH_POSITIVES:]
            since = min(since, newest[0]) if len(newest) == _ENOUGH_POSITIVES else -math.inf
        return found.compress(times >= since)

    def share_read(self, outcomes: Outcomes) -> float:
        """The share of the cases from the first of `outcomes` to the last that were added."""
        numbers, (first, last) = np.concatenate(self._numbers), outcomes["number"][[0, -1]]
        return float(np.count_nonzero((first <= numbers) & (numbers <= last)) / (last - first + 1))


def try_thresholds(outcomes: Outcomes, more: Iterable[float], share_read: float) -> Thresholds:
    """Try the usual thresholds and some `more`. `share_read` is below 1 for a sample."""
    if not len(outcomes):
        return Thresholds(0, 0, 0, False, None, None, [], [])
    since, until = float(outcomes["time"].min()), float(outcomes["time"].max())
    days_read = (until - since) / _DAY_SECONDS * share_read
    thresholds = sorted({*_THRESHOLDS, *more})
    positives, unknown = outcomes[outcomes["positive"]], outcomes[~outcomes["known"]]

    def reaching(some: Outcomes) -> list[int]:
        below = np.sort(some["probability"]).searchsorted(thresholds)
        return [len(some) - count for count in below.tolist()]

    tried = [
        TriedThreshold(
            threshold,
            flagged,
            flagged_a_day=_ratio(flagged, days_read),
            unknown=unsure,
            precision=_ratio(caught, flagged - unsure),
            recall=_ratio(caught, len(positives)),
        )
        for threshold, flagged, caught, unsure in zip(
            thresholds, reaching(outcomes), reaching(positives), reaching(unknown), strict=True
        )
    ]
    return Thresholds(
        cases=len(outcomes),
        positives=len(positives),
        unknown=len(unknown),
        sampled=share_read < 1,
        since=timestamp(since),
        until=timestamp(until),
        thresholds=tried,
        calibration=_calibration(outcomes[outcomes["known"]]),
    )


def _calibration(known: Outcomes) -> list[Band]:
    bands, places = [], np.digitize(known["probability"], _BAND_EDGES[1:-1])
    for at in np.unique(places).tolist():
        own = known[places == at]
        predicted, observed = float(own["probability"].mean()), float(own["positive"].mean())
        bands.append(Band(_BAND_EDGES[at], _BAND_EDGES[at + 1], len(own), predicted, observed))
    return bands


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
