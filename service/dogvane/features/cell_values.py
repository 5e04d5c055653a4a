"""Reads each cell as the type of its feature. Checking and learning both use this one reading.

    a number      a number, a quoted number, or a duration in seconds
    a category    a string, or a whole number
    a text        a string
    a time        a time in any spelling, or a number since 1970

In a number or a time, a word for "missing" is missing. Any other string in a time that was not
declared, such as "never", is a value as of a category; but 3/2/2026 7:10, whose day and month may
be in either order, gives its hour. Whatever else does not suit its type is missing, and is listed
so that the caller can refuse it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.features.registry import type_of_string
from dogvane.features.schema_state import SchemaState
from dogvane.samples import times
from dogvane.samples.batch import Cells, FeatureType, Joined
from dogvane.samples.clocks import clocks_of, iso_clock
from dogvane.samples.rows import strings_at
from dogvane.samples.spellings import has_fraction, means_missing, number_in

EXACT, FOLDED, TEXT, TIME, DECLARED_TIME, NUMBER, IGNORED, UNTYPED, NO_ROOM = range(9)
"""The kinds: how a cell is read.

EXACT and FOLDED are categories. The last two are for a feature that has no type, either yet or
because the schema has no room for it. Each of its values is read by its own type.
"""
_KINDS: dict[FeatureType | None, int] = {
    "text": TEXT,
    "time": TIME,
    "number": NUMBER,
    None: UNTYPED,
}
_FEW_TIMES = 32
_NO_CLOCKS = np.zeros((0, 3), np.int64)
Indices = NDArray[np.intp]


def kind_of(schema: SchemaState, name: str, feature_type: FeatureType | None) -> int:
    if feature_type == "category":
        return FOLDED if schema.folds(name) else EXACT
    if feature_type == "time" and name in schema.declared:
        return DECLARED_TIME
    return _KINDS[feature_type]


def own_type(cells: Cells, cell: int, edition: int) -> FeatureType | None:
    """Give the type that one value would have by itself, or None if it says nothing."""
    string = cells.string.item(cell)
    if not math.isnan(cells.number.item(cell)):
        # Only an integer beyond 2⁵³ has a spelling too, and it is an id.
        return "category" if edition > 2 and string >= 0 else "number"
    return _type_of_text(cells.strings[string], edition) if string >= 0 else None


def of_each_string(cells: Cells, chosen: Indices, read: Callable[[str], object]) -> NDArray[Any]:
    """Apply `read` to the strings of the chosen cells, once to each distinct string."""
    used, places = np.unique(cells.string[chosen], return_inverse=True)
    return np.array(list(map(read, strings_at(cells.strings, used))))[places]


class CellValues:
    """Some cells as their features' types read them."""

    def __init__(self, cells: Cells, kinds: NDArray[np.int8], edition: int) -> None:
        """`kinds` has the kind of each field."""
        self.cells = cells
        """The given cells, with every number in `number` and every category in `strings`."""
        self.kinds = kinds.take(cells.field)
        self.present = set(kinds.tolist())
        """The kinds that the cells may have."""
        self.clocks = _NO_CLOCKS
        """[times, 3]: each time's cell, its weekday or −1, and its hour or −1."""
        self.unsuited: list[Indices] = []
        """The cells that do not suit their types."""
        self.whole_numbers: list[Indices] = []
        """The cells of categories that came as whole numbers."""
        self._edition, self._category = edition, FOLDED if edition > 2 else EXACT
        for kind in self.present & {UNTYPED, NO_ROOM}:
            self._type_each(kind)
        has_number, is_number = cells.number == cells.number, self.kinds == NUMBER
        # Most rows have their numbers where they belong, and bytes are the quickest to compare.
        if has_number.tobytes() != is_number.tobytes():
            has_string = cells.string >= 0
            odd = (has_number != has_string) & (has_string == is_number)
            if odd.any():
                self._read_quoted(np.flatnonzero(odd & has_string))
                self._spell_numbers(np.flatnonzero(odd & (self.kinds <= TEXT)))
        for kind in self.present & {TIME, DECLARED_TIME}:
            chosen = (self.kinds == kind).nonzero()[0]
            if len(chosen) > _FEW_TIMES or not self._read_few_iso_times(chosen):
                self._read_times(chosen[has_number[chosen] | (cells.string[chosen] >= 0)], kind)

    def _type_each(self, kind: int) -> None:
        cells, chosen = self.cells, self.kinds == kind
        self.kinds[chosen] = NUMBER
        spelled = chosen & (cells.string >= 0)
        edition = self._edition if self._edition > 2 else cells.version
        if kind == NO_ROOM:
            edition = 1  # A hashed feature is never a time or a duration.
        if edition <= 2:
            spelled &= cells.number != cells.number

        def read(text: str) -> int:
            if self._edition > 2 and means_missing(text):
                return IGNORED
            return _KINDS.get(_type_of_text(text, edition), self._category)

        found = of_each_string(cells, np.flatnonzero(spelled), read)
        self.kinds[spelled] = found
        self.present |= set(np.unique(found).tolist())

    def _read_quoted(self, chosen: Indices) -> None:
        if not len(chosen):
            return
        number = self.cells.number.copy()
        number[chosen] = of_each_string(self.cells, chosen, number_in).astype(np.float64)
        self.cells = replace(self.cells, number=number)
        self.unsuited.append(self._without_missing(chosen[np.isnan(number[chosen])]))

    def _spell_numbers(self, chosen: Indices) -> None:
        cells = self.cells
        suits = (cells.number[chosen] % 1 == 0) & (self.kinds[chosen] != TEXT)
        self.unsuited.append(chosen[~suits])
        if suits.any():
            self.whole_numbers.append(chosen[suits])
            numbers, places = np.unique(cells.number[chosen[suits]], return_inverse=True)
            old, new = Joined.of(cells.strings), Joined.of([str(int(n)) for n in numbers.tolist()])
            string, offsets = cells.string.copy(), new.offsets[1:] + len(old.text)
            string[chosen[suits]] = places + len(old)
            strings = Joined(old.text + new.text, np.append(old.offsets, offsets))
            self.cells = replace(cells, string=string, strings=strings)

    def _read_few_iso_times(self, chosen: Indices) -> bool:
        """A shortcut for a single event, where each call to NumPy shows. False: not all are ISO."""
        clocks = self.clocks.tolist()
        for cell in chosen.tolist():
            string = self.cells.string.item(cell)
            if string < 0 or not times.is_iso(text := self.cells.strings[string]):
                return False
            clocks.append([cell, *iso_clock(text)])
        self.clocks = np.array(clocks, np.int64).reshape(-1, 3)
        return True

    def _read_times(self, chosen: Indices, kind: int) -> None:
        cells, clocks = self.cells, np.empty((len(chosen), 3), np.int64)
        iso_only = kind == TIME and self._edition <= 2
        spelled = cells.string[chosen] >= 0
        if kind == DECLARED_TIME:
            spelled &= np.isnan(cells.number[chosen])
        clocks[:, 0] = chosen
        to_iso = _if_iso if iso_only else times.as_iso
        clocks[spelled, 1:] = clocks_of(cells.strings, cells.string[chosen[spelled]], to_iso)
        if not spelled.all():
            numbers = cells.number[chosen[~spelled]]
            clocks[~spelled, 1:] = _clocks_of_numbers(numbers, self._edition)
        read = clocks[:, 1] >= 0
        if kind == TIME and not iso_only and (unread := spelled & ~read).any():
            clocks[unread, 2] = of_each_string(cells, chosen[unread], _hour_in_either_order)
            read |= clocks[:, 2] >= 0
        self.clocks = np.concatenate([self.clocks, clocks[read]])
        if read.all():
            return
        self.unsuited.append(chosen[~read & ~spelled])
        others = chosen[~read & spelled]
        others = others if iso_only else self._without_missing(others)
        if kind == DECLARED_TIME:
            self.unsuited.append(others)
        else:
            self.kinds[others] = self._category
            self.present.add(self._category)

    def _without_missing(self, chosen: Indices) -> Indices:
        return chosen[~of_each_string(self.cells, chosen, means_missing).astype(np.bool_)]


def _type_of_text(text: str, edition: int) -> FeatureType | None:
    if edition > 2 and has_fraction(text):
        return "number"
    return None if edition > 2 and means_missing(text) else type_of_string(text, edition)


def _hour_in_either_order(text: str) -> int:
    iso = times.as_iso(text, "day-first") if times.is_time(text) else None
    return iso_clock(iso)[1] if iso else -1


def _if_iso(text: str) -> str | None:
    return text if times.is_iso(text) else None


def _clocks_of_numbers(numbers: NDArray[np.float64], edition: int) -> NDArray[np.int64]:
    """Give [numbers, 2]: each one's weekday and hour in UTC, or −1."""
    if edition > 2:
        seconds = times.seconds_of_numbers(numbers)
    else:
        # These models have learned every number as seconds or milliseconds, even 20260302.
        seconds = np.where(np.abs(numbers) < 1e11, numbers, numbers / 1000)
        seconds[(seconds < times.FIRST_SECOND) | (seconds >= times.END_SECOND)] = np.nan
    days, hours = np.divmod(seconds // 3600, 24)
    hours[(numbers >= 0) & (numbers < 1e8) & (seconds != numbers)] = -1  # A date has no hour.
    return np.asarray(np.nan_to_num(np.column_stack([(days + 3) % 7, hours]), nan=-1), np.int64)
