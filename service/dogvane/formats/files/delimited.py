"""Delimited text as chunks of cells. Arrow splits it; this file says which records are rows."""

import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np

from dogvane.formats.files.arrow_csv import Splitter, WrongWidth
from dogvane.formats.files.chunks import Chunk, any_indented, contains, matching, tidy
from dogvane.formats.files.header import find_header, read_line
from dogvane.formats.files.names import find
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.source import LONGEST_RECORD, Source

CHUNK_CHARACTERS = 2**20

_FORMS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space"}
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


class Delimited:
    strings = frozenset[int]()

    def __init__(self, source: Source, options: FileOptions, known: Sequence[str]) -> None:
        self._source = source
        self._options = options
        with source.text() as text:
            self._header = header = find_header(text, options, known)
        self.names = header.names
        self.header_line = header.line
        self.has_header = header.line > 0
        self.form = f"{_FORMS.get(header.delimiter, repr(header.delimiter))}-separated"
        self.writes_points = header.delimiter == ","
        self.notes = list(header.notes)
        self._named = max((n + 1 for n, name in enumerate(self.names) if name), default=0)
        width = len(self.names)
        self._splitter = Splitter(header.delimiter, width, self._named or width, options)

    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        with closing(self._rows()) as chunks:
            if self._source.size <= CHUNK_CHARACTERS or self._options.over_http:
                yield from chunks
                return
            # Arrow lets go of the GIL, so the next chunk is split while this one is converted.
            with ThreadPoolExecutor(1) as thread:
                ahead = thread.submit(next, chunks, None)
                while (chunk := ahead.result()) is not None:
                    ahead = thread.submit(next, chunks, None)
                    yield chunk

    def _rows(self) -> Generator[Chunk, None, None]:
        for records, first, is_last in self._parts():
            try:
                chunk = self._without_filler(self._splitter.split(records, first))
            except WrongWidth as row:
                raise self._wrong_width(row) from None
            if is_last and len(chunk.lines) > 2:
                chunk = self._without_totals(chunk)
            if len(chunk.lines):
                yield chunk

    def _parts(self) -> Iterator[tuple[str, int, bool]]:
        """Whole records, the line on which they start, and whether they are the last."""
        # Each column costs a few calls a chunk, so a wide table is read in larger chunks.
        size = min(CHUNK_CHARACTERS * max(1, len(self.names) // 32), LONGEST_RECORD)
        with self._source.text() as text:
            first = self._header.lines_above_rows + 1
            for number in range(1, first):
                read_line(text, number)
            rest, more = "", text.read(size)
            while more:
                part = rest + more
                if not part.endswith("\n"):
                    part += read_line(text, first + part.count("\n")).removesuffix("\n") + "\n"
                rest = self._splitter.unfinished(part)
                more = text.read(max(size, len(rest)))
                records = part[: len(part) - len(rest)]
                if records:
                    yield records, first, not more
                first += records.count("\n") if more or rest else 0
                if rest and (not more or len(rest) > LONGEST_RECORD):
                    raise InvalidLine(
                        "a quote opens here and does not close at the end of a cell; mend it, or"
                        f" pass {self._options.flag('no_quotes')} if quotes are plain text in"
                        " this file",
                        first,
                    )

    def _without_filler(self, chunk: Chunk) -> Chunk:
        """Drop empty rows, the fence of a pasted table, and the header of an appended file."""
        filler = np.ones(len(chunk.lines), bool)
        for column in chunk.columns:
            if not (filler.any() and (column.null_count or any_indented(column))):
                filler[:] = False
                break
            filler &= ~matching(column, r"[^\pZ\s\x00\x{feff}]")
        if self.has_header and len(self.names) > 1:
            name = self.names[place := self._named - 1]
            if contains(chunk.columns[place], name.encode()):
                for row in np.flatnonzero(matching(chunk.columns[place], re.escape(name))):
                    filler[row] |= chunk.row(int(row)) == self.names
        elif len(self.names) == 1 and contains(chunk.columns[0], b"```"):
            filler |= matching(chunk.columns[0], "^```$")
        return chunk.only(~filler) if filler.any() else chunk

    def _wrong_width(self, row: WrongWidth) -> InvalidLine:
        flag, width = self._options.flag, self._named or len(self.names)
        model = f"the header on line {self.header_line}" if self.has_header else "the first row"
        advice = "put quotes round a cell that holds the delimiter"
        if row.cells < width:
            advice = "complete or remove the line"
        elif row.cells == width + 1 and row.line == self._header.lines_above_rows + 1:
            advice += ", or begin the header with an empty cell if the first column is row names"
        return InvalidLine(
            f"it has {row.cells} cell{'s' * (row.cells != 1)}, and {model} has {width}; {advice},"
            f" or pass {flag('delimiter', 'NAME')} or {flag('header', 'LINE')} if the file is not"
            f" {self.form} with that header",
            row.line,
        )

    def _without_totals(self, chunk: Chunk) -> Chunk:
        """Drop a last row that says `Total`, unless it could be a sample like the others."""
        starts = (tidy(column[-1].as_py() or "") for column in chunk.columns)
        said, word = next(((place, cell) for place, cell in enumerate(starts) if cell), (0, ""))
        if not TOTAL.fullmatch(word):
            return chunk
        label = find(self._options.label or "label", self.names)
        if label == said:
            return chunk
        last = chunk.row(-1)
        for place in (said,) if label is None or not last[label] else (said, label):
            if last[place] in (tidy(cell or "") for cell in chunk.columns[place][:-1].to_pylist()):
                return chunk
        note = f"line {chunk.lines[-1]} is a row of totals, and is left out"
        if note not in self.notes:
            self.notes.append(note)
        return chunk.only(np.arange(len(chunk.lines)) < len(chunk.lines) - 1)
