"""Records of some entities, and the layout that says what their last columns stand for."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Final

import msgspec
import numpy as np

from dogvane.history import record as r
from dogvane.history.cell_kernels import Keys, Places, find_distinct
from dogvane.jit.arrays import Floats
from dogvane.samples.labels import Label, binary_code, class_key, class_name
from dogvane.settings import Settings


class Void(Enum):
    VOID = "void"


VOID: Final = Void.VOID
Verdict = Label | Void | None
"""What is known of a case. None is no label yet, which counts as the default if there is one."""


class Layout(msgspec.Struct, frozen=True):
    """The numbers and classes that records have room for: the first that were met.

    It only grows, and is kept with the history, so that a column never changes its meaning.
    """

    numbers: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    """Empty in a model of two classes. Otherwise the first has the columns of the positive one."""

    @property
    def width(self) -> int:
        """How many of a record's columns are in use."""
        if len(self.classes) > 1:
            return r.CLASSES + len(self.classes) - 1
        return r.NUMBERS + 3 * len(self.numbers)

    def with_classes(self, labels: Iterable[Verdict], settings: Settings) -> "Layout":
        """The layout once these labels have been met, in this order."""
        # A model without labels can still be given classes, after its numbers took their room.
        most = r.MOST_CLASSES if len(self.numbers) <= r.MOST_NUMBERS_WITH_CLASSES else 1
        if not settings.many or len(self.classes) >= most:
            return self
        names = {class_key(name): name for name in self.classes}
        for label in (settings.positive, settings.default_label, *labels):
            if label is not None and label is not VOID:
                name = class_name(label, 0)
                names.setdefault(class_key(name), name)
        return Layout(self.numbers, tuple(names.values())[:most])

    def outcomes(self, verdicts: Sequence[Verdict], settings: Settings) -> Places:
        known = {verdict: self._outcome(verdict, settings) for verdict in set(verdicts)}
        return np.array([known[verdict] for verdict in verdicts], np.int64)

    def _outcome(self, verdict: Verdict, settings: Settings) -> int:
        label = settings.default_label if verdict is None else verdict
        if label is None or label is VOID:
            return r.NO_OUTCOME
        if settings.classes is None:
            return binary_code(label, 0)
        names = self.classes if settings.many else [settings.positive or settings.classes[1]]
        keys, key = list(map(class_key, names)), class_key(class_name(label, 0))
        return r.POSITIVE + keys.index(key) if key in keys else r.OTHER


@dataclass(frozen=True, slots=True)
class Distinct:
    """The distinct entities of some rows."""

    entities: tuple[str, ...]
    """As the setting `entities` names them."""
    keys: Keys
    """A 64-bit hash of each one's value. Those of the first name come first."""
    bounds: list[int]
    """The keys of `entities[i]` are `keys[bounds[i]:bounds[i + 1]]`."""

    def spans(self) -> list[tuple[str, slice]]:
        """Each name, and where its keys are."""
        return list(zip(self.entities, map(slice, self.bounds, self.bounds[1:]), strict=True))


def distinct_of(entities: tuple[str, ...], keys: Keys) -> tuple[Distinct, Places]:
    """Also gives the place of each of the rows' keys among the distinct ones, or -1 for none."""
    places, found = np.empty(keys.shape, np.int64), np.empty(keys.size, np.uint64)
    table = np.empty(2 << len(keys).bit_length(), np.int64)
    bounds = np.empty(len(entities) + 1, np.int64)
    find_distinct(keys, table, places, found, bounds)
    return Distinct(entities, found[: bounds[-1]], bounds.tolist()), places


@dataclass(frozen=True, slots=True)
class Sums:
    """What history holds for some entities, or what is to be added to it."""

    layout: Layout
    overall: Floats
    """In an addition, the clock is the new one, and LEAPS is -1 if it is to stay as it is."""
    distinct: Distinct
    records: Floats
    """One for each key."""


_EMPTY_RECORD = np.zeros((1, r.WIDTH))
_EMPTY_RECORD[0, r.TIME] = -math.inf


def empty_records(count: int) -> Floats:
    return _EMPTY_RECORD.repeat(count, axis=0)


def empty_overall() -> Floats:
    overall = np.zeros(r.OVERALL_WIDTH)
    overall[r.CLOCK] = -math.inf
    return overall
