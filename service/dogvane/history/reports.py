"""History as a reader sees it: one entity's record, and sentences for an explanation."""

import functools
import math
from collections.abc import Sequence

import msgspec
from msgspec import UNSET, UnsetType

from dogvane.history import record as r
from dogvane.history.derived import Derived
from dogvane.history.enrichment import Enrichment
from dogvane.history.sums import Layout
from dogvane.jit.arrays import Floats
from dogvane.model.shapes import Contribution, Prediction
from dogvane.settings import DAYS_FROM_EVENT, Settings

_PERIODS = ("hour", "day", "week", "90 days")
_UNITS = ((86_400, "day"), (3600, "hour"), (60, "minute"), (1, "second"))


class Usual(msgspec.Struct):
    mean: float
    spread: float


class EntityHistory(msgspec.Struct):
    """What is kept of one entity. Counts are by half-life, and as of `last_seen`."""

    feature: str
    value: str
    last_seen: str
    events: dict[str, float]
    labels: dict[str, float]
    positives: dict[str, float]
    numbers: dict[str, Usual]
    classes: dict[str, float] | UnsetType = UNSET


def entity_history(
    feature: str, value: str, last_seen: str, record: Floats, layout: Layout
) -> EntityHistory:
    def counts(first: int) -> dict[str, float]:
        return {span: _count(record[first + at]) for at, span in enumerate(r.SPANS)}

    numbers = {
        name: usual for at, name in enumerate(layout.numbers) if (usual := _usual(record, at))
    }
    shown = EntityHistory(
        feature, value, last_seen, counts(r.EVENTS), counts(r.LABELS), counts(r.POSITIVES), numbers
    )
    if layout.classes:
        columns = (r.POSITIVES + r.LONGEST, *range(r.CLASSES, r.WIDTH))
        shown.classes = dict(zip(layout.classes, map(_count, record[[*columns]]), strict=False))
    return shown


def annotate(
    made: Sequence[Prediction], source: Enrichment | Derived | None, settings: Settings
) -> None:
    """Give a note to each contribution of a derived feature."""
    for row, prediction in enumerate(made if source is not None else ()):
        listed = prediction.contributions or []
        if notes := notes_on([one.feature for one in listed], row, source, settings):
            prediction.contributions = [
                Contribution(one.feature, one.contribution, notes.get(one.feature, UNSET))
                for one in listed
            ]


def notes_on(
    features: Sequence[str], row: int, source: Enrichment | Derived | None, settings: Settings
) -> dict[str, str]:
    """The notes for those of a row's contributions that are of derived features."""
    if source is None:
        return {}
    derived = source if isinstance(source, Derived) else source.derived
    columns, notes = _columns_of(derived.names), {}
    for feature in features:
        column = columns.get(feature.removesuffix(" (missing)"))
        if column is not None and (note := _note(source, row, column, settings)):
            notes[feature] = note
    return notes


@functools.lru_cache(maxsize=64)
def _columns_of(names: tuple[str, ...]) -> dict[str, int]:
    return {name: column for column, name in enumerate(names)}


def _note(source: Enrichment | Derived, row: int, column: int, settings: Settings) -> str | None:
    derived = source if isinstance(source, Derived) else source.derived
    name, value = derived.names[column], float(derived.values[row, column])
    if name.endswith(DAYS_FROM_EVENT):
        if math.isnan(value):
            return None
        distance, side = _span(abs(math.sinh(value)) * 86_400), "before" if value < 0 else "after"
        return f"{name.removesuffix(DAYS_FROM_EVENT)} is {distance} {side} this event."
    if isinstance(source, Derived) or not len(source.seen):
        return None
    layout = source.layout
    each = r.NUMBER_FEATURES + len(layout.numbers) + len(layout.classes[1:])
    entity, feature = divmod(column, each)
    if not derived.keys[row, entity]:
        return f"The event has no {derived.entities[entity]}."
    seen = source.seen[row, entity]
    if seen[r.EVENTS + r.LONGEST] <= r.NOTHING:
        return f"This {derived.entities[entity]} is new."
    return f"This {derived.entities[entity]} {_fact(seen, feature, value, layout, settings)}."


def _fact(seen: Floats, feature: int, value: float, layout: Layout, settings: Settings) -> str:
    """The end of a sentence on one feature of an entity, whose record was `seen`."""
    if feature < r.RATE_FEATURES:
        events = _some(seen[r.EVENTS + feature], "event")
        return f"had {events} in about the last {_PERIODS[feature]}"
    if feature == r.SINCE_LAST_FEATURE:
        return f"was last seen {_span(math.expm1(value))} earlier"
    if 0 <= (at := feature - r.NUMBER_FEATURES) < len(layout.numbers):
        number, usual = layout.numbers[at], _usual(seen, at)
        if usual is None or math.isnan(value):
            return f"gives nothing to compare {number} with"
        side = "above" if value > 0 else "below" if value < 0 else "at"
        return (
            f"usually has {number} {usual.mean:,.4g} ± {usual.spread:,.3g};"
            f" this event is {side} that"
        )
    if feature < r.SINCE_LAST_FEATURE:
        span, listed = feature - r.RATE_FEATURES, settings.classes
        name = settings.positive or (listed[1] if isinstance(listed, list) else "positive")
        name, count = layout.classes[0] if layout.classes else name, seen[r.POSITIVES + span]
    else:
        at -= len(layout.numbers)
        span, name, count = r.LONGEST, layout.classes[1 + at], seen[r.CLASSES + at]
    among = _some(
        seen[r.LABELS + span], "labelled event" if settings.default_label is None else "event"
    )
    return f"had {_some(count, f'{name} label')} in {among} in about the last {_PERIODS[span]}"


def _usual(record: Floats, at: int) -> Usual | None:
    count, total, squares = record[r.NUMBERS + 3 * at :][:3].tolist()
    if count < r.NOTHING:
        return None
    return Usual(total / count, math.sqrt(max(squares / count - (total / count) ** 2, 0.0)))


def _count(value: float) -> float:
    return round(max(float(value), 0.0), 6)


def _some(count: float, noun: str) -> str:
    rounded = round(max(float(count), 0.0), 1 if count < 0.95 else None)
    return f"{rounded:,.10g} {noun}{'' if rounded == 1 else 's'}"


def _span(seconds: float) -> str:
    size, unit = next((pair for pair in _UNITS if seconds >= 2 * pair[0]), _UNITS[-1])
    return _some(seconds / size, unit)
