"""Splits cells into terms: a category into its value, a text into words, a time into two parts.

A time's hour and weekday are taken as written: 22:15+13:00 is late in the evening for whoever sent
it. A date alone has only a weekday.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dogvane.features import category, text
from dogvane.features.category import split_value as split
from dogvane.features.cell_values import EXACT, FOLDED, TEXT, CellValues
from dogvane.features.term import CLOCK, KEY, PRIME, START, STOP, TAG, Points, Terms, term_name
from dogvane.jit.arrays import frozen
from dogvane.jit.compiler import inline, kernel, unchecked, unsigned
from dogvane.samples.batch import Joined

AHEAD = 16
"""Spare rows at the end of the terms, so that the look-up can prefetch past the last."""
_BEYOND_UNICODE = 0x110000
"""An hour or a weekday has the key of one code point from here on, so never that of a string."""


@inline
def mixed(key: int) -> int:
    """Scramble a key, so that every bit depends on every other. The result is never 0."""
    key = (key ^ key >> 32 & 0xFFFFFFFF) * 0x2545F4914F6CDD1D
    return (key ^ key >> 29 & 0x7FFFFFFFF) | 1


def _split_cells(
    kind: int,
    kinds: NDArray[np.int8],
    field: NDArray[np.int32],
    string: NDArray[np.int32],
    seeds: NDArray[np.int64],
    points: Points,
    offsets: NDArray[np.int64],
    table: NDArray[np.uint8],
    terms: Terms,
    spans: NDArray[np.int32],
    first: int,
    count: int,
) -> tuple[int, int, int]:
    """Split the cells of one kind, from `first` on, until `terms` is too short for the next.

    Gives the next cell, the number of terms so far, and the length that `terms` needs. `split`
    adds at most two terms for each code point, and one more.
    """
    for at in range(first, len(kinds)):
        cell = unsigned(at)
        if kinds[cell] == kind and string[cell] >= 0:
            start, stop = offsets[unsigned(string[cell])], offsets[unsigned(string[cell] + 1)]
            needed = count + 2 * (stop - start) + 1 + AHEAD
            if needed > len(terms):
                return at, count, needed
            end = split(points, start, stop, seeds[unsigned(field[cell])], table, terms, count)
            for term in range(count, end):
                terms[unsigned(term), KEY] = mixed(terms[unsigned(term), KEY])
            spans[cell, 0], spans[cell, 1], count = count, end, end
    return len(kinds), count, 0


@unchecked
@kernel
def _split_times(
    clocks: NDArray[np.int64],
    field: NDArray[np.int32],
    seeds: NDArray[np.int64],
    terms: Terms,
    spans: NDArray[np.int32],
) -> int:
    """Write the terms of `CellValues.clocks` at the start of `terms`, and give their number."""
    count = 0
    for time in range(len(clocks)):
        cell, weekday, hour = clocks[time, 0], clocks[time, 1], clocks[time, 2]
        spans[cell, 0] = count
        for part in (hour, 24 + weekday if weekday >= 0 else -1):
            terms[count, KEY] = mixed((~seeds[field[cell]] ^ _BEYOND_UNICODE + part) * PRIME)
            terms[count, TAG], terms[count, START], terms[count, STOP] = CLOCK + part, 0, 0
            count += part >= 0
        spans[cell, 1] = count
    return count


def _compiled(function: Any) -> Callable[..., Any]:
    """Compile a plain function, and those that it calls, as parts of a kernel."""
    used = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    parts = {name: _compiled(one) for name, one in used.items() if isinstance(one, FunctionType)}
    return inline(FunctionType(function.__code__, function.__globals__ | parts))


def _kernel_for(split_one: Callable[..., int]) -> Callable[..., tuple[int, int, int]]:
    # The cache on disk knows a kernel by its name.
    twin = FunctionType(_split_cells.__code__, globals())
    twin.__qualname__ = split_one.__name__
    return unchecked(kernel(twin, split=_compiled(split_one)))


_KERNELS = {
    EXACT: _kernel_for(category.split_value),
    FOLDED: _kernel_for(category.split_folded_value),
    TEXT: _kernel_for(text.split_words),
}
_NORMAL_FORMS = {FOLDED: category.folded, TEXT: text.folded}
"""What a kernel reads in place of a string that is not ASCII."""


class Split:
    """The terms of some cells."""

    def __init__(self, values: CellValues, seeds: NDArray[np.int64]) -> None:
        """`seeds` has the hash of each field's name."""
        cells, kinds = self._cells, self._kinds = values.cells, values.kinds
        given, field = Joined.of(cells.strings), frozen(cells.field, np.int32)
        size = len(kinds) + len(values.clocks) + len(given.text) // 4 + 256
        self.terms = np.empty((size, 4), np.int64)
        self.spans = np.zeros((len(kinds), 2), np.int32)
        """Where each cell's terms start and stop."""
        self.count = 0
        if len(values.clocks):
            self.count = _split_times(values.clocks, field, seeds, self.terms, self.spans)
        self._texts: dict[int, str] = {}
        """For each kind, the text that its terms point into."""
        for kind in values.present & _KERNELS.keys():
            string, strings, cell = cells.string, given, 0
            if kind in _NORMAL_FORMS and not given.text.isascii():
                string, strings = _normalized(
                    cells.string, given, kinds == kind, _NORMAL_FORMS[kind]
                )
            self._texts[kind] = strings.text
            read = frozen(string, np.int32), seeds, strings.points, strings.offsets, text.CHARACTERS
            while cell < len(kinds):
                cell, self.count, needed = _KERNELS[kind](
                    kind, kinds, field, *read, self.terms, self.spans, cell, self.count
                )
                if needed:
                    done, self.terms = self.terms, np.empty((needed + self.count, 4), np.int64)
                    self.terms[: self.count] = done[: self.count]

    def names_of(self, cells: NDArray[np.integer], terms: NDArray[np.integer]) -> list[str]:
        """Give what follows the feature's name in the name of each term. A value keeps its case."""
        texts, strings, names = self._texts, self._cells.strings, []
        folded = FOLDED in texts and not texts[FOLDED].isascii()
        found = self._kinds[cells].tolist(), self._cells.string[cells].tolist()
        for kind, string, (_, tag, start, stop) in zip(
            *found, self.terms[terms].tolist(), strict=True
        ):
            if folded and kind == FOLDED and not (written := strings[string]).isascii():
                names.append(term_name(tag, written.strip()))
            else:
                names.append(term_name(tag, texts.get(kind, "")[start:stop]))
        return names


def _normalized(
    string: NDArray[np.int32],
    given: Joined,
    chosen: NDArray[np.bool_],
    normal_form: Callable[[str], str],
) -> tuple[NDArray[np.int32], Joined]:
    """Append the normal forms of the chosen cells' strings, and point those cells to them.

    Only strings beyond ASCII need one. They are usually few, so the others cost no Python.
    """
    # The index −1, which marks a cell without a string, picks the spare flag at the end.
    is_beyond = np.zeros(len(given) + 1, np.bool_)
    is_beyond[given.offsets.searchsorted(np.flatnonzero(given.points > 127), "right") - 1] = True
    cells = np.flatnonzero(chosen & is_beyond.take(string))
    if not len(cells):
        return string, given
    starts, stops = (given.offsets.take(string[cells] + end).tolist() for end in (0, 1))
    places: dict[str, int] = {}
    string, count = string.copy(), len(given)
    string[cells] = [
        places.setdefault(given.text[start:stop], count + len(places))
        for start, stop in zip(starts, stops, strict=True)
    ]
    added = Joined.of(list(map(normal_form, places)))
    offsets = np.append(given.offsets, added.offsets[1:] + len(given.text))
    return string, Joined(given.text + added.text, offsets)
