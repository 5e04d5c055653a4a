"""CSV and other delimited text as chunks of cells. Arrow's CSV reader does the splitting."""

import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from dogvane.formats.files.chunks import (
    Chunk,
    Table,
    contains,
    matching,
    numpy_of,
    strings_of,
    tidy,
)
from dogvane.formats.files.header import find_header, read_line
from dogvane.formats.files.names import find
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.source import LONGEST_RECORD, Source

CHUNK_CHARACTERS = 2**20

_FORMS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space"}
TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.I)
_LINE_ENDS = "\n+"
_BLANKS = "\0\ufeff" + "".join(filter(str.isspace, map(chr, range(0x3001))))


class Delimited(Table):
    def __init__(self, source: Source, options: FileOptions, known: Sequence[str]) -> None:
        self._source, self._options = source, options
        with source.text() as text:
            self._header = header = find_header(text, options, known)
        self.names = header.names
        self.header_line = header.line
        self.has_header = header.line > 0
        self.form = f"{_FORMS.get(header.delimiter, repr(header.delimiter))}-separated"
        self.writes_points = header.delimiter == ","
        self.notes = header.notes
        self._named = max((n + 1 for n, name in enumerate(self.names) if name), default=0)
        self._needed = self._named or len(self.names)
        """A record must have so many cells. Any further cells may be empty or absent."""
        self._gap = f"\\x{ord(header.delimiter):02x}"
        """The delimiter, as a pattern."""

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
            chunk = self._without_filler(self._split(records, first))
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
                rest = self._unfinished(part)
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
            if filler.any():
                filler &= (
                    numpy_of(pc.binary_length(pc.utf8_ltrim(column, _BLANKS)), np.int32, 0) == 0
                )
        if self.has_header and len(self.names) > 1:
            name = self.names[place := self._named - 1]
            if contains(chunk.columns[place], name.encode()):
                for row in np.flatnonzero(matching(chunk.columns[place], re.escape(name))):
                    filler[row] |= chunk.row(int(row)) == self.names
        elif len(self.names) == 1 and contains(chunk.columns[0], b"```"):
            filler |= matching(chunk.columns[0], "^```$")
        return chunk.only(~filler) if filler.any() else chunk

    def _wrong_width(self, cells: int, line: int) -> InvalidLine:
        flag, width = self._options.flag, self._needed
        model = f"the header on line {self.header_line}" if self.has_header else "the first row"
        advice = "put quotes round a cell that holds the delimiter"
        if cells < width:
            advice = "complete or remove the line"
        elif cells == width + 1 and line == self._header.lines_above_rows + 1:
            advice += ", or begin the header with an empty cell if the first column is row names"
        return InvalidLine(
            f"it has {cells} cell{'s' * (cells != 1)}, and {model} has {width}; {advice},"
            f" or pass {flag('delimiter', 'NAME')} or {flag('header', 'LINE')} if the file is not"
            f" {self.form} with that header",
            line,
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
            self.notes += (note,)
        return chunk.only(np.arange(len(chunk.lines)) < len(chunk.lines) - 1)

    def _unfinished(self, text: str) -> str:
        """The rest of `text` from the first unclosed quote's record, which Arrow would accept."""
        if not (self._options.quotes and '"' in text):
            return ""
        gap, plain = self._gap, rf'[^"\n{self._gap}]'
        # Only a cell on one line may go on after its quotes, or a stray quote could swallow rows.
        quoted = rf'"(?:[^"]|"")*"|"(?:[^"\n]|"")*"{plain}+(?:"{plain}*"{plain}*)*'
        cell = rf' *(?:{quoted}|[^" \n{gap}][^\n{gap}]*)?'
        records = rf"\A(?:{cell}(?:{gap}{cell})*\n)*"
        return str(pc.replace_substring_regex(strings_of([text]), records, "")[0].as_py())

    def _split(self, records: str, first_line: int) -> Chunk:
        """Split records into cells, and find the line on which each record starts."""
        if self._header.delimiter == " " or ('"' in records and ' "' in records):
            kept = r'"(?:[^"]++|"")*+"' if self._options.quotes else ""
            records = re.sub(rf'(?<![^\n{self._gap}])(?=[ "]) *+({kept})?', r"\1", records)
        ragged: list[Any] = []

        def judge(row: Any) -> str:
            ragged.append(row)
            return "error" if self._fitted(row) is None else "skip"

        try:
            columns = self._read(records, judge)
        except pa.ArrowInvalid:
            above = records.count("\n", 0, f"\n{records}".find(f"\n{ragged[-1].text}\n"))
            raise self._wrong_width(ragged[-1].actual_columns, first_line + above) from None
        if not ragged and len(columns[0]) == records.count("\n"):
            return Chunk(columns, np.arange(first_line, first_line + len(columns[0])))
        lines, is_ragged = _starts(records, columns, ragged)
        lines += first_line
        fitted = [self._fitted(row) for row in ragged]
        if not any(fitted):
            return Chunk(columns, lines[~is_ragged])
        more = self._read("".join(f"{text}\n" for text in fitted if text), None)
        lines = np.append(lines[~is_ragged], lines[is_ragged][list(map(bool, fitted))])
        order = pa.array(np.argsort(lines))
        pairs = zip(columns, more, strict=True)
        return Chunk([pa.concat_arrays(pair).take(order) for pair in pairs], np.sort(lines))

    def _read(self, records: str, judge: Any) -> list[Any]:
        keys = [str(place) for place in range(len(self.names))]
        reading = arrow_csv.ReadOptions(column_names=keys, use_threads=False, block_size=2**30)
        parsing = arrow_csv.ParseOptions(
            delimiter=self._header.delimiter,
            quote_char=self._options.quotes and '"',
            newlines_in_values=True,
            invalid_row_handler=judge,
        )
        converting = arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        table = arrow_csv.read_csv(pa.BufferReader(records.encode()), reading, parsing, converting)
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _fitted(self, row: Any) -> str | None:
        """Pad or trim a record to the table's width. It gives "" if blank, and None if unfit."""
        text, extra, gap = row.text, row.actual_columns - len(self.names), self._header.delimiter
        empty = r'\s*+(?:"\s*+")?\s*+' if self._options.quotes else r"\s*+"
        empty = empty.replace(r"\s", rf"[^\S{self._gap}]")
        if re.fullmatch(rf"\ufeff?(?:{empty}{self._gap})*+{empty}|\s*```\s*", text):
            return ""
        if extra < 0:
            return text + gap * -extra if row.actual_columns >= self._needed else None
        kept, *beyond = text.rsplit(gap, extra)
        return kept if all(re.fullmatch(empty, cell) for cell in set(beyond)) else None


def _starts(
    records: str, columns: list[Any], ragged: list[Any]
) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """Each record's line, counted from 0, and whether it is ragged. Arrow skips empty lines."""
    is_ragged = np.zeros(len(columns[0]) + len(ragged), bool)
    is_ragged[[row.number - 1 for row in ragged]] = True
    taken = np.ones(len(is_ragged), np.int64)
    if '"' in records:
        taken[is_ragged] += np.array([len(re.findall(_LINE_ENDS, r.text)) for r in ragged], int)
        for column in columns:
            if contains(column, b"\n"):
                counts = pc.count_substring_regex(column, _LINE_ENDS)
                taken[~is_ragged] += numpy_of(counts, np.int32, 0)
    ends = np.flatnonzero(np.frombuffer(records.encode(), np.uint8) == ord("\n"))
    filled = np.flatnonzero(np.diff(ends, prepend=-1) > 1)
    return filled[np.cumsum(taken) - taken], is_ragged
