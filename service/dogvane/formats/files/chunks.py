"""A table as chunks of unconverted cells in Arrow arrays, and helpers for those arrays.

Arrow's own `array` and `to_numpy` import pandas where it is installed, which takes longer than
reading most files. So these helpers go through buffers instead.
"""

import re
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.formats.files.options import InvalidLine
from dogvane.samples.sample import Sample

Stored = Literal["number", "string", "category", "time", "nested"]
"""The type that a Parquet or Arrow file declares for a column."""
Strings = Any
"""A pyarrow.StringArray. A null is a missing value."""


class Chunk(NamedTuple):
    """Some rows of a table."""

    columns: list[Any]
    """Arrow arrays of strings or, from a typed format, of numbers, lists or maps."""
    lines: NDArray[np.int64]
    """The line on which each row starts."""
    samples: list[Sample] | None = None
    """The rows' features, if they come as JSON events and not as columns."""

    def row(self, row: int) -> list[str]:
        return [tidy(column[row].as_py() or "") for column in self.columns]

    def only(self, mask: NDArray[np.bool_]) -> "Chunk":
        columns = [chosen(column, mask) for column in self.columns]
        return Chunk(columns, self.lines[mask], self.samples and list(compress(self.samples, mask)))


class Words(NamedTuple):
    """A column of a chunk, as its different values."""

    values: "list[str] | Strings"
    codes: NDArray[np.integer]
    """For each row, an index into `values`, or −1 for a missing value."""
    lines: NDArray[np.int64]
    nested: list[Any] | None = None
    """For each value, the list or object that it stands for."""


class Census(Counter[str]):
    """Counts a column's cells of each sort, and keeps the first of each for messages."""

    def __init__(self, column: str) -> None:
        self.column = column
        self.first: dict[str, tuple[int, str]] = {}
        """The line and the cell."""
        self.is_closed = False
        """Whether the whole column has been counted, so that reading it again adds nothing."""

    def add(self, sort: str, words: Words, mask: NDArray[np.bool_]) -> None:
        """Count the cells whose values are in `mask`."""
        if mask.any():
            self.count(sort, rows := np.append(mask, False)[words.codes])
            row = rows.argmax()
            cell = str(words.values[words.codes[row]]).strip()
            self.first.setdefault(sort, (int(words.lines[row]), cell))

    def count(self, sort: str, rows: NDArray[np.bool_]) -> None:
        self[sort] += 0 if self.is_closed else int(np.count_nonzero(rows))

    def fault(self, sort: str, reason: str) -> InvalidLine:
        """An error about the first cell of this sort."""
        line, cell = self.first[sort]
        return InvalidLine(f"{quoted(cell)} {reason}", line, self.column)


class Table(ABC):
    """What each format of table offers."""

    names: list[str]
    """As in the header; empty for a column that has none."""
    form = "JSON"
    """The format as messages name it, such as `semicolon-separated`."""
    has_header = True
    header_line = 0
    """0 if the names are not on a line."""
    writes_points = True
    """Whether 1.234 is normally a fraction in this format."""
    stored: Mapping[int, Stored] = {}
    """The types that the format declares, by place."""
    notes: tuple[str, ...] = ()

    @abstractmethod
    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        """Read the rows from the start. The columns at the places `unread` may be left empty."""


def strings_of(values: Sequence[str]) -> Strings:
    data = "".join(values).encode()
    sizes = map(len, values if data.isascii() else map(str.encode, values))
    offsets = np.zeros(len(values) + 1, np.int32)
    np.cumsum(np.fromiter(sizes, np.int32, len(values)), out=offsets[1:])
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(offsets), pa.py_buffer(data))


def as_strings(cells: Any) -> Strings:
    """Cells of any type as text. A whole number is written in full, even if it is a float."""
    if pa.types.is_nested(cells.type):
        return strings_of(["" if cell is None else str(cell) for cell in cells.to_pylist()])
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):
            cells = cells.cast(pa.int64())
    return cells if cells.type == pa.string() else cells.cast(pa.string())


def numpy_of(array: Any, dtype: type[np.generic], null: float) -> NDArray[Any]:
    values = np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
    return np.where(_bits(array, 0), values, dtype(null)) if array.null_count else values


def matching(strings: Strings, pattern: str) -> NDArray[np.bool_]:
    """Which strings an RE2 pattern is found in."""
    found = pc.match_substring_regex(strings, pattern)
    return _bits(found, 1) & _bits(found, 0) if found.null_count else _bits(found, 1)


def first_match(strings: Strings, pattern: str) -> int | None:
    """The first row that matches. Python tries a few first, since Arrow is slow to start."""
    for row, string in enumerate(strings[:8].to_pylist()):
        if string is not None and re.search(pattern, string):
            return row
    found = matching(strings, pattern)
    return int(found.argmax()) if found.any() else None


def chosen(strings: Strings, mask: NDArray[np.bool_]) -> Strings:
    bits = pa.py_buffer(np.packbits(mask, bitorder="little"))
    return strings.filter(pa.Array.from_buffers(pa.bool_(), len(mask), [None, bits]))


def contains(strings: Strings, character: bytes) -> bool:
    data = strings.buffers()[2]
    return data is not None and character in data.to_pybytes()


def distinct(strings: Strings) -> tuple[list[str], NDArray[np.int32]]:
    """The tidied values, and each cell's index into them. The last value, "", is for nulls."""
    encoded = pc.dictionary_encode(as_strings(strings))
    values = [*tidied(encoded.dictionary.to_pylist()), ""]
    return values, numpy_of(encoded.indices, np.int32, len(values) - 1)


def tidy(text: str) -> str:
    """Without outer spaces or padding, and with accents joined to their letters."""
    text = text.strip().strip("\0\ufeff")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def tidied(texts: Sequence[str]) -> list[str]:
    whole = "".join(texts)
    return list(map(str.strip if whole.isascii() and "\0" not in whole else tidy, texts))


def _bits(array: Any, buffer: int) -> NDArray[np.bool_]:
    if not len(array):
        return np.zeros(0, bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)
