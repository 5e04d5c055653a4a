"""Records into cells, by Arrow's CSV reader, with the line on which each record starts."""

import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv
from numpy.typing import NDArray

from dogvane.formats.files.chunks import Chunk, arrow_of, contains, numpy_of, strings_of
from dogvane.formats.files.options import FileOptions

_LINE_ENDS = "\n+"


class WrongWidth(Exception):
    def __init__(self, cells: int, line: int) -> None:
        self.cells = cells
        self.line = line


class Splitter:
    def __init__(self, delimiter: str, width: int, needed: int, options: FileOptions) -> None:
        """A record has `needed` cells. Empty ones beyond those may come and go."""
        self._delimiter, self._width, self._needed = delimiter, width, needed
        self._quotes = options.quotes
        keys = [str(place) for place in range(width)]
        self._reading = arrow_csv.ReadOptions(
            column_names=keys, use_threads=False, block_size=2**30
        )
        self._converting = arrow_csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(keys, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        )
        self._gap = gap = f"\\x{ord(delimiter):02x}"
        text = rf'[^"\n{gap}]'
        # Only a cell on one line may go on after its quotes, or a stray quote could swallow rows.
        quoted = rf'"(?:[^"]|"")*"|"(?:[^"\n]|"")*"{text}+(?:"{text}*"{text}*)*'
        cell = rf' *(?:{quoted}|[^" \n{gap}][^\n{gap}]*)?'
        self._records = rf"\A(?:{cell}(?:{gap}{cell})*\n)*"
        kept = r'"(?:[^"]++|"")*+"' if options.quotes else ""
        self._indent = rf'(?<![^\n{gap}])(?=[ "]) *+({kept})?'

    def unfinished(self, text: str) -> str:
        """The end of `text`, from the first record whose quotes do not close. Arrow never says."""
        if not (self._quotes and '"' in text):
            return ""
        return str(pc.replace_substring_regex(strings_of([text]), self._records, "")[0].as_py())

    def split(self, records: str, first_line: int) -> Chunk:
        """Raises WrongWidth for a record that is neither blank nor a row."""
        if self._delimiter == " " or ('"' in records and ' "' in records):
            records = re.sub(self._indent, r"\1", records)
        ragged: list[Any] = []

        def judge(row: Any) -> str:
            ragged.append(row)
            return "error" if self._fitted(row) is None else "skip"

        try:
            columns = self._read(records, judge)
        except pa.ArrowInvalid:
            above = records.count("\n", 0, f"\n{records}".find(f"\n{ragged[-1].text}\n"))
            raise WrongWidth(ragged[-1].actual_columns, first_line + above) from None
        if not ragged and len(columns[0]) == records.count("\n"):
            return Chunk(columns, np.arange(first_line, first_line + len(columns[0])))
        lines, is_ragged = _starts(records, columns, ragged)
        lines += first_line
        fitted = [self._fitted(row) for row in ragged]
        if not any(fitted):
            return Chunk(columns, lines[~is_ragged])
        more = self._read("".join(f"{text}\n" for text in fitted if text), None)
        lines = np.append(lines[~is_ragged], lines[is_ragged][list(map(bool, fitted))])
        order = arrow_of(np.argsort(lines))
        pairs = zip(columns, more, strict=True)
        return Chunk([pa.concat_arrays(pair).take(order) for pair in pairs], np.sort(lines))

    def _read(self, records: str, judge: Any) -> list[Any]:
        parsing = arrow_csv.ParseOptions(
            delimiter=self._delimiter,
            quote_char=self._quotes and '"',
            newlines_in_values=True,
            invalid_row_handler=judge,
        )
        data = pa.BufferReader(records.encode())
        table = arrow_csv.read_csv(data, self._reading, parsing, self._converting)
        return [c.chunk(0) if c.num_chunks == 1 else c.combine_chunks() for c in table.columns]

    def _fitted(self, row: Any) -> str | None:
        """A record of another width with the table's; "" if it is blank; None if it cannot be."""
        text, extra = row.text, row.actual_columns - self._width
        empty = r'\s*+(?:"\s*+")?\s*+' if self._quotes else r"\s*+"
        empty = empty.replace(r"\s", rf"[^\S{self._gap}]")
        if re.fullmatch(rf"\ufeff?(?:{empty}{self._gap})*+{empty}|\s*```\s*", text):
            return ""
        if extra < 0:
            return text + self._delimiter * -extra if row.actual_columns >= self._needed else None
        kept, *beyond = text.rsplit(self._delimiter, extra)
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
