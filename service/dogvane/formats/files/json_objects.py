"""Reads JSON and JSON Lines one object at a time. Flat objects are the rows of a table."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from itertools import islice
from typing import IO, Any, TypeVar

import numpy as np

from dogvane.errors import InvalidInput
from dogvane.formats.files.chunks import Chunk, Stored, strings_of, tidy
from dogvane.formats.files.names import respelled
from dogvane.formats.files.options import InvalidLine
from dogvane.formats.files.source import LONGEST_RECORD, Source
from dogvane.samples.values import text_fault

MOST_KEYS = 4096
"""A table has a cell for every key in every row, so sparse rows are better sent as samples."""

_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]+|(?://|```)[^\n]*\n)*+")
_READ_CHARACTERS = 2**18
T = TypeVar("T")


def objects(text: IO[str], decoder: json.JSONDecoder) -> Iterator[tuple[dict[str, Any], int, int]]:
    """Each object of an array, or of a run of objects, with its line and its size.

    The standard library's decoder is the one that can stop at the end of a value.
    """
    buffer, at, line, ended, open_line = "", 0, 1, False, 0
    needed = _READ_CHARACTERS // 2
    while True:
        if len(buffer) - at < needed and not ended:
            more = text.read(max(needed, _READ_CHARACTERS))
            ended = not more
            buffer, at = buffer[at:] + (more or "\n"), 0
            continue
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        line += buffer.count("\n", at, start)
        at = start
        if at == len(buffer):
            if not ended:
                continue
            if open_line:
                raise InvalidLine("the list that opens here is never closed", open_line)
            return
        if buffer[at] == ("]" if open_line else "["):
            at, open_line = at + 1, 0 if open_line else line
            continue
        try:
            value, end = decoder.raw_decode(buffer, at)
        except json.JSONDecodeError as error:
            if not ended and len(buffer) - at < LONGEST_RECORD:
                needed = 2 * (len(buffer) - at)
                continue
            if not ended and (error.pos > len(buffer) - 64 or "Unterminated" in error.msg):
                raise InvalidLine(
                    f"it is longer than {LONGEST_RECORD:,} characters", line
                ) from None
            line += buffer.count("\n", at, min(error.pos, len(buffer.rstrip())))
            raise InvalidLine(
                f"it is not valid JSON: {error.msg.removesuffix(' at')}", line
            ) from None
        except RecursionError:
            raise InvalidLine("it is nested too deeply", line) from None
        except ValueError:
            raise InvalidLine("a number has too many digits", line) from None
        if not isinstance(value, dict):
            raise InvalidLine('a row must be an object, as in {"size": 2, "label": 1}', line)
        yield value, line, end - at
        line += buffer.count("\n", at, end)
        at, needed = end, _READ_CHARACTERS // 2


def in_groups(sized: Iterator[tuple[T, int]], most: int) -> Iterator[list[T]]:
    """Group items that come with their sizes. A group ends once it is larger than `most`."""
    group, total = [], 0
    for item, size in sized:
        group.append(item)
        if (total := total + size) > most:
            yield group
            group, total = [], 0
    if group:
        yield group


def holds_samples(source: Source) -> bool:
    """Whether the objects have their features under `features`, as the HTTP API takes them."""
    with source.text() as text:
        for record, _, _ in islice(objects(text, json.JSONDecoder()), 1):
            return isinstance(record.get("features"), list | dict)
    return False


class JsonTable:
    """A `Table` of JSON objects, with a column for each key."""

    form = "JSON"
    writes_points = has_header = True

    def __init__(self, source: Source, advance: Callable[[], None]) -> None:
        self._source = source
        self.stored: dict[int, Stored] = {}
        # Numbers keep their spelling, and are read like any other cell.
        self._decoder = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
        self._places: dict[str, int] = {}
        self.names: list[str] = []
        self.header_line = 0
        self.notes: list[str] = []
        self.nested: set[str] = set()
        """The keys that have a list or an object, which is no cell of a table."""
        with source.text() as text:
            for record, line, _ in objects(text, self._decoder):
                self.header_line = self.header_line or line
                if not record.keys() <= self._places.keys():
                    self._meet(list(record), line)
                if not {list, dict}.isdisjoint(map(type, record.values())):
                    self.nested.update(k for k, v in record.items() if isinstance(v, list | dict))
                if line % 1024 == 0:
                    advance()
        if not self.names:
            raise InvalidInput("the file has no rows")

    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        with self._source.text() as text:
            records = objects(text, self._decoder)
            rows = (((self._row(r, n), n), size + len(self.names)) for r, n, size in records if r)
            for group in in_groups(rows, 2**20):
                yield self._chunk([row for row, _ in group], [line for _, line in group], unread)

    def _row(self, record: dict[str, Any], line: int) -> list[Any]:
        row = [""] * len(self.names)
        for key, value in record.items():
            if key not in self._places:
                raise InvalidLine("the file changed while it was being read", line)
            row[self._places[key]] = value
        return row

    def _meet(self, keys: list[str], line: int) -> None:
        for key, name in zip(keys, respelled(list(map(tidy, keys)), self.names), strict=True):
            if key not in self._places:
                if name not in self.names:
                    self.names.append(name)
                self._places[key] = self.names.index(name)
            if len(self._places) > MOST_KEYS:
                raise InvalidLine(
                    f"the objects have more than {MOST_KEYS:,} different keys;"
                    ' write each as {"features": {…}, "label": …}',
                    line,
                )

    def _chunk(self, rows: list[list[Any]], lines: list[int], unread: frozenset[int]) -> Chunk:
        columns = []
        for place, cells in enumerate(zip(*rows, strict=True)):
            try:
                columns.append(strings_of([""] * len(rows) if place in unread else cells))
            except (TypeError, UnicodeError):
                name = self.names[place]
                spelled = [self._cell(c, n, name) for c, n in zip(cells, lines, strict=True)]
                columns.append(strings_of(spelled))
        return Chunk(columns, np.array(lines, np.int64))

    def _cell(self, value: object, line: int, name: str) -> str:
        if value is None or isinstance(value, bool):
            return "" if value is None else str(value).lower()
        if not isinstance(value, str):
            raise InvalidLine("it must be one value, not a list or an object", line, name)
        if fault := text_fault(value):
            raise InvalidLine(fault, line, name)
        return value
