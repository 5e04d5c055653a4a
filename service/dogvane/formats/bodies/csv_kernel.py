"""The kernel that reads the rows of a plain CSV body. It gives up at anything else."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dogvane.formats.bodies.decimals import Bytes, byte_at, number_at
from dogvane.jit.compiler import inline, kernel, unsigned, widened

NUMBER, STRING, LABEL, UNREAD = range(4)
"""The kinds of column."""

_COMMA, _QUOTE, _RETURN, _NEWLINE, _SPACE, _BRACKET = b',"\r\n ['
_IN_A_CELL = np.array([byte >= _SPACE and byte != _COMMA for byte in range(256)])
_LOWER = np.frombuffer(bytes(range(256)).lower(), np.uint8).astype(np.int64)
_LONGEST_WORD = 7


def word_key(word: str) -> int:
    """A short word of ASCII as one integer, whatever its case."""
    return int.from_bytes(word.lower().encode())


class Layout(NamedTuple):
    kinds: NDArray[np.int32]
    places: NDArray[np.int32]
    """For each column, its place among the features."""
    missing: NDArray[np.int64]
    """The `word_key` of each word for a missing value."""


class Buffers(NamedTuple):
    number: NDArray[np.float64]
    string: NDArray[np.int32]
    """[rows, features]. A number that is not easy to read is left as a string."""
    text: Bytes
    offsets: NDArray[np.int64]
    """Of the strings in `text`, in bytes."""
    codes: NDArray[np.int32]
    labels: NDArray[np.int32]
    """For each code, its string."""


@inline
def _copy_cell(data: Bytes, at: int, text: Bytes, stop: int) -> tuple[int, int]:
    """Append the cell at `at` to `text`. Gives where each of them then ends."""
    if byte_at(data, at) != _QUOTE:
        while _IN_A_CELL[data[unsigned(at)]]:
            text[unsigned(stop)] = data[unsigned(at)]
            at, stop = at + 1, stop + 1
        return at, stop
    at += 1
    while byte_at(data, at) >= _SPACE or byte_at(data, at) == _NEWLINE:
        if byte_at(data, at) == _QUOTE:
            at += 1
            if byte_at(data, at) != _QUOTE:
                return at, stop
        text[unsigned(stop)] = data[unsigned(at)]
        at, stop = at + 1, stop + 1
    return len(data) - 1, stop


@inline
def _is_missing(text: Bytes, start: int, stop: int, missing: NDArray[np.int64]) -> bool:
    if stop - start > _LONGEST_WORD:
        return False
    key, found = 0, False
    for at in range(start, stop):
        key = key << 8 | _LOWER[text[unsigned(at)]]
    for word in range(len(missing)):
        found |= missing[word] == key
    return found


@inline
def _label_code(found: Buffers, labels: int, start: int, stop: int) -> int:
    """The code of the label at the end of `found.text`, which is `labels` if it is new."""
    for code in range(labels):
        there = found.offsets[found.labels[code]]
        same = found.offsets[found.labels[code] + 1] - there == stop - start
        for step in range(stop - start if same else 0):
            same &= found.text[there + step] == found.text[start + step]
        if same:
            return code
    return labels


@kernel
def scan(data: Bytes, at: int, size: int, layout: Layout, found: Buffers) -> tuple[int, int, int]:
    """Fill `found`, and count the rows (0 if it gave up), the strings and the labels.

    `data` has `size` bytes that end a line, and then zeros.
    """
    kinds, text, offsets = layout.kinds, found.text, found.offsets
    rows = strings = labels = start = offsets[0] = 0
    while at < size:
        if rows == len(found.codes):
            return 0, 0, 0
        given = 0
        for column in range(len(kinds)):
            kind, place = kinds[column], layout.places[column]
            value, end, string = np.nan, at, -1
            if kind == NUMBER:
                value, end = number_at(data, at)
            if value != value or _IN_A_CELL[data[unsigned(end)]]:
                value = np.nan
                end, stop = _copy_cell(data, at, text, start)
                if kind != UNREAD and not _is_missing(text, start, stop, layout.missing):
                    first, last = widened(text[start]), widened(text[stop - 1])
                    # Outer spaces are dropped, and a bracket or a brace may open a list.
                    if min(first, last) <= _SPACE or first | 32 == _BRACKET | 32:
                        return 0, 0, 0
                    string = strings
                if kind == LABEL:
                    code = found.codes[rows] = _label_code(found, labels, start, stop)
                    if string < 0 or code == len(found.labels):
                        return 0, 0, 0
                    if code < labels:
                        string = -1
                    else:
                        found.labels[code], labels = string, labels + 1
                if string >= 0:
                    strings += 1
                    start = offsets[strings] = stop
            if kind <= STRING:
                found.number[rows, place], found.string[rows, place] = value, string
            given += kind == LABEL or string >= 0 or value == value
            is_last = column == len(kinds) - 1
            end += is_last and byte_at(data, end) == _RETURN
            if byte_at(data, end) != (_NEWLINE if is_last else _COMMA):
                return 0, 0, 0
            at = end + 1
        if not given:
            return 0, 0, 0
        rows += 1
    return rows, strings, labels
