"""Deriving a batch's features from its entities' records, and working out what it adds to them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.history import record as r
from dogvane.history.cell_kernels import Places
from dogvane.history.derived import Derived
from dogvane.history.events import Events
from dogvane.history.kernels import derive, revise
from dogvane.history.sums import (
    Layout,
    Sums,
    Verdict,
    distinct_of,
    empty_overall,
    empty_records,
)
from dogvane.jit.arrays import Floats
from dogvane.samples.batch import Labels
from dogvane.settings import DAYS_FROM_EVENT, Settings

Mask = NDArray[np.bool_]
_NO_CHANGES = np.zeros((0, 4), np.int64)


class LateVerdict(NamedTuple):
    """A label that comes while a batch's rows do, as in a replay of history."""

    due: int
    """How many of the rows come before it."""
    row: int
    verdict: Verdict


@dataclass(frozen=True, slots=True)
class Enrichment:
    """A batch's derived features, and what is needed to add its rows to history."""

    derived: Derived
    layout: Layout
    seen: Floats
    """[rows, entities, columns]: the record that each row saw. Empty unless it was asked for."""
    events: Events
    numbers: Floats
    outcomes: Places
    overall: Floats
    """The overall record, as it is after the batch."""

    def addition(self, rows: Sequence[int] | None = None) -> Sums:
        """What these rows add to history, or all of them. It is stored in one step with them."""
        times, numbers, outcomes = self.derived.times, self.numbers, self.outcomes
        distinct, places = self.events.distinct, self.events.places
        if rows is not None and len(rows) < len(times):
            times, numbers, outcomes = times[rows], numbers[rows], outcomes[rows]
            distinct, places = distinct_of(distinct.entities, self.events.keys[rows])
        overall, added = np.zeros(r.OVERALL_WIDTH), empty_records(len(distinct.keys))
        overall[: r.ALL_LABELS] = self.overall[: r.ALL_LABELS]
        before = np.full(len(times), r.NO_OUTCOME, np.int64)
        revise(places, times, numbers, before, outcomes, 1.0, overall, added, np.empty(r.WIDTH))
        return Sums(self.layout, overall, distinct, added)


def enrich(
    events: Events,
    labels: Labels | None,
    found: Sums,
    settings: Settings,
    arrival: float | Floats,
    counted: bool | Mask = True,
    explain: bool = False,
    late: Sequence[LateVerdict] = (),
) -> Enrichment:
    """Give each row the features of the history `found`, and of the counted rows before it.

    `arrival` is when the rows came, in seconds since 1970. The arrays of `found` are used up.
    The `late` verdicts reach the features of later rows, but are no part of the `addition`.
    """
    size, entities = len(events.times), events.distinct.entities
    counts = np.full(size, counted, np.bool_)
    verdicts, codes = verdicts_of(labels, settings, size)
    layout = _with_numbers(found.layout, events, counts, settings)
    layout = layout.with_classes([*verdicts, *(one.verdict for one in late)], settings)
    names = feature_names(entities, layout, settings.many)
    values = np.full((size, len(entities), len(names) // len(entities)), np.nan, np.float32)
    times, seen = events.times.copy(), np.zeros((size * explain, len(entities), r.WIDTH))
    numbers, outcomes = (
        events.numbers_of(layout.numbers),
        layout.outcomes(verdicts, settings)[codes],
    )
    derive(
        events.places,
        times,
        numbers,
        outcomes,
        _changes(late, layout, settings) if late else _NO_CHANGES,
        counts,
        np.full(size, arrival, np.float64),
        settings.many,
        found.records,
        found.overall,
        values,
        seen,
        np.empty((2, r.WIDTH)),
    )
    if counted is not True:
        times[~counts] = np.nan
    derived = _derived(events, names, values.reshape(size, len(names)), times)
    return Enrichment(derived, layout, seen, events, numbers, outcomes, found.overall)


def _changes(late: Sequence[LateVerdict], layout: Layout, settings: Settings) -> Places:
    """The verdicts in the order in which they come, with the columns that `derive` reads."""
    late, standing, before = sorted(late, key=attrgetter("due")), dict[int, Verdict](), []
    for one in late:
        before.append(standing.get(one.row))
        standing[one.row] = one.verdict
    due, rows, after = zip(*late, strict=True)
    return np.column_stack([due, rows, *(layout.outcomes(v, settings) for v in (before, after))])


def derived_of(made: Enrichment | Derived | None) -> Derived | None:
    return made.derived if isinstance(made, Enrichment) else made


def without_history(events: Events) -> Derived:
    """Only the features that need no history. A later label will not reach any entity."""
    size = len(events.times)
    return _derived(events, (), np.empty((size, 0), np.float32), np.full(size, np.nan))


def revision(
    derived: Derived,
    before: Sequence[Verdict],
    after: Sequence[Verdict],
    layout: Layout,
    settings: Settings,
    erased: Events | None = None,
) -> Sums:
    """What to add to history when cases' verdicts change. The `erased` events are taken back."""
    layout, overall = layout.with_classes(dict.fromkeys(after), settings), empty_overall()
    distinct, places = distinct_of(derived.entities, np.ascontiguousarray(derived.keys))
    added, overall[r.LEAPS] = empty_records(len(distinct.keys)), -1
    revise(
        places,
        np.ascontiguousarray(derived.times),
        np.empty((len(derived), 0)) if erased is None else erased.numbers_of(layout.numbers),
        layout.outcomes(before, settings),
        layout.outcomes(after, settings),
        0.0 if erased is None else -1.0,
        overall,
        added,
        np.empty(r.WIDTH),
    )
    return Sums(layout, overall, distinct, added)


@functools.lru_cache(maxsize=256)
def feature_names(entities: tuple[str, ...], layout: Layout, many: bool) -> tuple[str, ...]:
    """The names of the derived features, entity by entity, in the order of their columns."""
    first = layout.classes[0] if many and layout.classes else "label"
    endings = [
        *(f"events_{span}" for span in r.SPANS),
        *(f"{first}_rate_{span}" for span in r.SPANS),
        "since_last",
        *(f"{number}_vs_usual" for number in layout.numbers),
        *(f"{name}_rate_{r.SPANS[r.LONGEST]}" for name in layout.classes[1:]),
    ]
    return tuple(f"{entity}:{ending}" for entity in entities for ending in endings)


def _derived(
    events: Events, names: tuple[str, ...], values: NDArray[np.float32], times: Floats
) -> Derived:
    if events.other_times:
        days = [(other - events.times) / 86_400 for other in events.other_times.values()]
        values = np.column_stack([values, *np.arcsinh(days).astype(np.float32)])
        names = (*names, *(name + DAYS_FROM_EVENT for name in events.other_times))
    return Derived(names, values, times, events.distinct.entities, events.keys, events.list_names)


def verdicts_of(
    labels: Labels | None, settings: Settings, size: int
) -> tuple[list[Verdict], NDArray[np.intp]]:
    """The rows' distinct verdicts in the order of their first rows, and each row's among them."""
    if labels is None:
        return [None], np.zeros(size, np.intp)
    listed = settings.classes if isinstance(settings.classes, list) else range(256)
    met, places = list(dict.fromkeys(labels.codes.tobytes())), np.zeros(256, np.intp)
    places[met] = range(len(met))
    return [(labels.values or listed)[code] for code in met], places[labels.codes]


def _with_numbers(layout: Layout, events: Events, counted: Mask, settings: Settings) -> Layout:
    """Give the free places to new numbers, in an order that no batching or format can change."""
    most = r.MOST_NUMBERS_WITH_CLASSES if settings.many else r.MOST_NUMBERS
    if len(layout.numbers) >= most or set(events.number_names) <= set(layout.numbers):
        return layout
    given = ~np.isnan(events.numbers) & counted[:, None]
    listed = {name: at for at, name in enumerate(settings.feature_names or ())}
    new = sorted(
        (int(given[:, column].argmax()), listed.get(name, len(listed)), name.casefold(), name)
        for column, name in enumerate(events.number_names)
        if name not in layout.numbers and given[:, column].any()
    )
    return Layout((*layout.numbers, *(name for *_, name in new))[:most], layout.classes)
