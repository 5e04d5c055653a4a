"""Reads JSON and JSON Lines one object at a time. Flat objects are the rows of a table."""

import json
import re
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any

import numpy as np

from dogvane.errors import InvalidInput
from dogvane.formats.files.chunks import Chunk, Table, strings_of, tidy
from dogvane.formats.files.names import respelled
from dogvane.formats.files.options import InvalidLine
from dogvane.formats.files.source import LONGEST_RECORD, Source
from dogvane.samples.values import text_fault

MOST_KEYS = 4096
"""A table has a cell for every key in every row, so sparse rows are better sent as samples."""

_BETWEEN = re.compile(r"(?:[\s,\ufeff\x1e]+|(?://|```)[^\n]*\n)*+")
_READ_CHARACTERS = 2**18
_AS_WRITTEN = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)
"""A table's numbers keep their spelling, and are read like any other cell."""
Record = tuple[dict[str, Any], int]
"""An object, and the line on which it starts."""


def _objects(text: IO[str], decoder: json.JSONDecoder) -> Iterator[tuple[dict[str, Any], int, int]]:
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


def groups_of(
    source: Source, decoder: json.JSONDecoder, characters: int, extra: int = 0
) -> Iterator[list[Record]]:
    """The objects in groups of about so many characters, counting `extra` more for each."""
    group, total = [], 0
    with source.text() as text:
        for record, line, size in _objects(text, decoder):
            group.append((record, line))
            if (total := total + size + extra) > characters:
                yield group
                group, total = [], 0
    if group:
        yield group


def holds_samples(source: Source) -> bool:
    """Whether the objects have their features under `features`, as the HTTP API takes them."""
    for record, _ in next(groups_of(source, json.JSONDecoder(), 0), ()):
        return isinstance(record.get("features"), list | dict)
    return False


class JsonTable(Table):
    """JSON objects as a table, with a column for each key."""

    def __init__(self, source: Source, advance: Callable[[], None]) -> None:
        self._source, self.names = source, []
        self._places: dict[str, int] = {}
        self.nested: set[str] = set()
        """The keys that have a list or an object, which is no cell of a table."""
        for group in groups_of(source, _AS_WRITTEN, _READ_CHARACTERS):
            advance()
            self.header_line = self.header_line or group[0][1]
            for record, line in group:
                if not record.keys() <= self._places.keys():
                    self._meet(list(record), line)
                if not {list, dict}.isdisjoint(map(type, record.values())):
                    self.nested.update(k for k, v in record.items() if isinstance(v, list | dict))
        if not self.names:
            raise InvalidInput("the file has no rows")

    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        for group in groups_of(self._source, _AS_WRITTEN, 2**20, extra=len(self.names)):
            group = [(record, line) for record, line in group if record]
            columns = [[""] * len(group) for _ in self.names]
            for row, (record, line) in enumerate(group):
                for key, value in record.items():
                    if (place := self._places.get(key)) is None:
                        raise InvalidLine("the file changed while it was being read", line)
                    if place not in unread:
                        is_plain = type(value) is str and value.isascii()
                        columns[place][row] = value if is_plain else _cell(value, line, key)
            if group:
                yield Chunk(list(map(strings_of, columns)), np.array([line for _, line in group]))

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


def _cell(value: object, line: int, name: str) -> str:
    if value is None or isinstance(value, bool):
        return "" if value is None else str(value).lower()
    if not isinstance(value, str):
        raise InvalidLine("it must be one value, not a list or an object", line, name)
    if fault := text_fault(value):
        raise InvalidLine(fault, line, name)
    return value
