"""Delimited text as chunks of cells.

A regular chunk, with one record on each line and no surprises, is split by Arrow. Any other goes
to the standard library's reader, which is slower, takes more forms and knows where it is.
"""

import csv
import re
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import chain, count, takewhile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from dogvane.files.chunks import Chunk, any_indented, chosen, matching, strings_of, tidy
from dogvane.files.header import MOST_COLUMNS, dialect, find_header, read_line
from dogvane.files.names import find
from dogvane.files.options import MISSING_WORDS, FileOptions, InvalidLine
from dogvane.files.source import Source

CHUNK_CHARACTERS = 2**20

_FORMS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space"}
_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)


class Delimited:
    def __init__(self, source: Source, options: FileOptions, known: Sequence[str]) -> None:
        self._source = source
        self._options = options
        with source.text() as text:
            self._header = header = find_header(text, options, known)
        self.names = header.names
        self.header_line = header.line
        self.form = f"{_FORMS.get(header.delimiter, repr(header.delimiter))}-separated"
        self.writes_points = header.delimiter == ","
        self.notes = [f"the header is on line {header.line}"] if header.has_title else []
        self._dialect = dialect(header.delimiter, options)
        self._named = max((n + 1 for n, name in enumerate(self.names) if name), default=0)
        keys = [str(place) for place in range(len(self.names))]
        # Arrow's nulls are a short cut for the commonest spellings. They would blank an id.
        spellings = (*MISSING_WORDS, "nan", *options.missing)
        nulls = [w for w in spellings if w.lower() in options.missing_words and w.isascii()]
        self._arrow = (
            arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**30),
            arrow_csv.ParseOptions(delimiter=header.delimiter, quote_char=options.quotes and '"'),
            arrow_csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(keys, pa.string()),
                null_values=[""] if options.id else nulls,
                strings_can_be_null=True,
            ),
        )
        gap = f"\\x{ord(header.delimiter):02x}"
        cell = rf'(?:"(?:[^"\n]|"")*"|[^"\n{gap}]*)'
        self._plainly_quoted = rf"\A(?:{cell}[{gap}\n])*\z"
        self._blank_row = rf'(?:\A|\n)[\pZ\t"{gap}]*\n'

    def chunks(self) -> Generator[Chunk, None, None]:
        with closing(self._split()) as chunks:
            if self._source.size <= CHUNK_CHARACTERS or self._options.over_http:
                yield from chunks
                return
            # Arrow lets go of the GIL, so the next chunk is split while this one is converted.
            with ThreadPoolExecutor(1) as thread:
                ahead = thread.submit(next, chunks, None)
                while (chunk := ahead.result()) is not None:
                    ahead = thread.submit(next, chunks, None)
                    yield chunk

    def _split(self) -> Generator[Chunk, None, None]:
        # Each column costs a few calls a chunk, so a wide table is read in larger chunks.
        size = min(CHUNK_CHARACTERS * max(1, len(self.names) // 32), 8 * 2**20)
        with self._source.text() as text:
            heading = ""
            for number in range(1, self._header.lines_above_rows + 1):
                heading = read_line(text, number)
            first = self._header.lines_above_rows + 1
            part = text.read(size)
            while part:
                lines = part.count("\n")
                if not part.endswith("\n"):
                    part += read_line(text, first + lines).removesuffix("\n") + "\n"
                    lines += 1
                repeats_header = bool(self.header_line) and heading in part
                chunk = None if repeats_header else self._regular(part, first, lines)
                if chunk is None:
                    chunk, lines = self._irregular(part, text, first)
                first += lines
                part = text.read(size)
                if not part and len(chunk.lines) > 2:
                    chunk = self._without_totals(chunk)
                if len(chunk.lines):
                    yield chunk

    def _regular(self, part: str, first: int, lines: int) -> Chunk | None:
        if self._header.delimiter == " " or "```" in part[-16:]:
            return None
        quoted = self._options.quotes and '"' in part
        if quoted and not matching(strings_of([part]), self._plainly_quoted)[0]:
            return None
        try:
            table = arrow_csv.read_csv(pa.BufferReader(part.encode()), *self._arrow)
        except pa.ArrowInvalid:
            return None
        if table.num_rows != lines:
            return None
        columns = [pa.concat_arrays(c.chunks) if c.num_chunks > 1 else c.chunk(0) for c in table]
        suspect = columns[0].null_count or any_indented(columns[0])
        if suspect and matching(strings_of([part]), self._blank_row)[0]:
            return None
        return Chunk(columns, np.arange(first, first + lines))

    def _irregular(self, part: str, text: IO[str], first: int) -> tuple[Chunk, int]:
        """The records that start in `part`, and how many lines they take."""
        lines = [line + "\n" for line in part.split("\n")[:-1]]
        if len(lines[-1]) > MOST_COLUMNS:
            self._refuse_wide(lines[-1], first + len(lines) - 1)
        more = takewhile(bool, (read_line(text, n) for n in count(first + len(lines))))
        reader = csv.reader(chain(lines, more), strict=True, **self._dialect)
        records, starts, width = [], [], len(self.names)
        while (done := reader.line_num) < len(lines):
            try:
                record = next(reader)
            except csv.Error:
                record = self._loosely(lines[done], reader.line_num - done, first + done)
            if self._is_filler(record):
                continue
            records.append(record if len(record) == width else self._fitted(record, first + done))
            starts.append(first + done)
        columns = [strings_of(column) for column in zip(*records, strict=True)]
        return Chunk(columns, np.array(starts, np.int64)), reader.line_num

    def _refuse_wide(self, line: str, number: int) -> None:
        if line.count(self._header.delimiter) > 10 * MOST_COLUMNS:
            raise InvalidLine(f"it has more than {MOST_COLUMNS:,} columns", number)

    def _loosely(self, line: str, lines_taken: int, number: int) -> list[str]:
        """A line with text or spaces after a closing quote, if it still has its cells."""
        if lines_taken == 1 and line.count('"') % 2 == 0:
            record = next(csv.reader([line], **self._dialect))
            if len(record) == len(self.names):
                return record
        raise InvalidLine(
            "a quote opens here and does not close at the end of a cell; mend it, or pass"
            f" {self._options.flag('no_quotes')} if quotes are plain text in this file",
            number,
        )

    def _is_filler(self, record: list[str]) -> bool:
        """An empty row, the fence of a pasted table, or the header of a file that was appended."""
        start = tidy(record[0]) if record else ""
        if not start and not "".join(record).strip():
            return True
        if start == "```" and len(record) == 1:
            return True
        if start != self.names[0] or not self.header_line or len(record) == 1:
            return False
        return [tidy(cell) for cell in record] == self.names

    def _fitted(self, record: list[str], line: int) -> list[str]:
        """Empty cells beyond the last named column may come and go."""
        width = len(self.names)
        if len(record) >= (self._named or width) and not "".join(record[width:]).strip():
            return (record + [""] * width)[:width]
        has = f"it has {len(record)} cell{'s' * (len(record) != 1)}"
        model = f"the header on line {self.header_line}" if self.header_line else "the first row"
        advice = "put quotes round a cell that holds the delimiter"
        if len(record) < width:
            advice = "complete or remove the line"
        raise InvalidLine(
            f"{has}, and {model} has {self._named or width}; {advice}, or pass"
            f" {self._options.flag('delimiter', 'NAME')} or {self._options.flag('header', 'LINE')}"
            f" if the file is not {self.form} with that header",
            line,
        )

    def _without_totals(self, chunk: Chunk) -> Chunk:
        """Drop a last row that says `Total`, unless it could be a sample like the others."""
        last = [tidy(column[-1].as_py() or "") for column in chunk.columns]
        said = next((place for place, cell in enumerate(last) if cell), 0)
        if not _TOTAL.fullmatch(last[said]):
            return chunk
        label = find(self._options.label or "label", self.names)
        if label == said:
            return chunk
        for place in (said,) if label is None or not last[label] else (said, label):
            if last[place] in (tidy(cell or "") for cell in chunk.columns[place][:-1].to_pylist()):
                return chunk
        note = f"line {chunk.lines[-1]} is a row of totals, and is left out"
        if note not in self.notes:
            self.notes.append(note)
        keep = np.arange(len(chunk.lines)) < len(chunk.lines) - 1
        return Chunk([chosen(column, keep) for column in chunk.columns], chunk.lines[keep])
