"""Decides what a column holds: numbers, times, categories or text.

Each chunk is converted under the best guess so far. When the whole file has been seen, `settle`
makes the decision or refuses the column, and `misread` says whether an earlier guess was wrong.
"""

from collections import Counter
from itertools import compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.registry import type_of_column, type_of_string
from dogvane.formats.files.chunks import (
    Stored,
    Words,
    as_strings,
    contains,
    distinct,
    first_match,
    matching,
    numpy_of,
    strings_of,
)
from dogvane.formats.files.nested_cells import Nesting
from dogvane.formats.files.numbers import (
    SHOWS_MARK,
    TRUTHS,
    Codes,
    plain_numbers,
    read_both_ways,
    unit_of,
    without,
)
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.times import PLAIN_ISO, Times, looks_like_time
from dogvane.samples.batch import FeatureType
from dogvane.samples.limits import LARGEST_VALUE
from dogvane.samples.times import duration_seconds
from dogvane.samples.values import LARGEST_EXACT, surely_within

_VARIETY = 5
"""How many different numbers, and different words, are remembered to compare their variety."""
_DURATION_START = r"^-?(\d+( day|:)|P[\dT])"
_MARKS = {".": "point", ",": "comma"}


Read = NDArray[np.float64] | Words


def settle(columns: list["Column"], writes_points: bool) -> None:
    """Decide each column, or raise InvalidLine for the first cell that cannot be read."""
    for column in columns:
        column.codes.writes_points = writes_points
    marks = set().union(*(column.shown_marks for column in columns))
    orders = {column.times.order for column in columns if column.kind == "time"} - {None}
    faults = []
    for column in columns:
        if column.times.order is None and len(orders) == 1:
            (column.times.order,) = orders
        try:
            column.settle(marks, writes_points)
        except InvalidLine as fault:
            faults.append(fault)
    if faults:
        raise min(faults, key=lambda fault: fault.line)


class Column:
    def __init__(
        self,
        name: str,
        known: FeatureType | None,
        options: FileOptions,
        declared: bool = False,
        stored: Stored | None = None,
    ) -> None:
        """`known` is the model's type, or one that the user `declared`. It beats `stored`."""
        known = known or (stored if stored == "category" or stored == "time" else None)
        if stored in ("string", "category") and known not in ("number", "time"):
            options = options.verbatim
        self.name = name
        self.known = known
        self.unit: str | None = None
        self.mark = "." if stored == "number" else options.decimal
        self.times = Times(name, options, declared)
        self.counts: Counter[str] = Counter()
        """How many cells are a `number`, a `truth`, a `duration`, a `word` or `missing`."""
        self.codes = Codes(options.decimal)
        self._options = options
        self._declared, self._stored = declared, stored
        self._word_types: Counter[FeatureType] = Counter()
        self._first: dict[str, tuple[int, str]] = {}
        """The line and cell of the first `word`, the first `huge` number, the first mark that
        must be decimal (`.` or `,`) and the first that may be (`either.` or `either,`)."""
        self._guesses: set[str] = set()
        self._numbers: set[float] = set()
        self._words: set[str] = set()
        """Some of the different numbers, and of the different words."""
        may_nest = known is None or (known == "category" and not declared)
        self._nesting = Nesting(may_nest and stored is None, bool(known))
        self._spells_gaps = False
        self._number_is_missing = any(c.isdigit() for word in options.missing for c in word)

    @property
    def kind(self) -> FeatureType:
        counts = self.counts
        if self.known:
            return self.known
        if self.code:
            return "category"
        if not counts["word"] or counts["number"] >= counts["word"] + counts["truth"]:
            return "number"
        if len(self._numbers) > len(self._words) + 1:
            return "number"  # Varied numbers outweigh one word, such as `none`, however common.
        types = self._word_types.copy()
        types["category"] += counts["number"] + counts["truth"]
        return type_of_column(types)

    @property
    def code(self) -> str | None:
        """A cell which shows that what look like numbers here are names."""
        return self.codes.example(self.counts["number"], self.counts["word"])

    @property
    def is_nested(self) -> bool:
        return self._nesting.holds

    @property
    def shown_marks(self) -> set[str]:
        """The decimal marks that some cell proves. Thousands separators alone prove none."""
        marks = self._first.keys() & _MARKS if self.kind == "number" else set()
        return marks if self.codes.has_comma else marks - {","}

    @property
    def misread(self) -> bool:
        if self.kind == "time":
            return self.times.misread or not self._guesses <= {"time"}
        return not self._guesses <= ({"number", self.mark} if self.kind == "number" else {"words"})

    def take(self, cells: Any, lines: NDArray[np.int64]) -> Read:
        only_words = self._stored == "string" and self.known is None
        if self.kind == "number" and not only_words:
            if (numbers := self._read_bare_numbers(cells, lines)) is not None:
                self._guesses.add("number")
                return numbers
        elif self.known == "time" and self._declared:
            self.mark = "," if cells.type == pa.string() and contains(cells, b",") else "."
            numbers = self._read_bare_numbers(cells, lines)
            self._guesses.clear()  # A time has no thousands separator, so its mark is no guess.
            if numbers is not None and (times := self.times.of_numbers(numbers)):
                return times
        values, codes = distinct(cells)
        lowered = list(map(str.lower, values))
        given = ~np.fromiter(map(self._options.missing_words.__contains__, lowered), bool)
        # pandas writes a missing time as NaT. In another case, it may be a name.
        if self.known not in ("category", "text") and not only_words and "NaT" in values:
            given &= np.array(values, object) != "NaT"
        tally = np.bincount(codes, minlength=len(values))
        self.counts["missing"] += int(tally[~given].sum())
        places = np.where(given, np.cumsum(given) - 1, -1).astype(np.int32)
        words = Words(list(compress(values, given.tolist())), places[codes])
        words = self._nesting.take(words, lines)
        if self.known in (None, "time"):
            self.times.observe(words, lines)
        if only_words:
            self._count_words(values, given, tally)
        elif self.known in (None, "number"):
            truths = np.array([TRUTHS.get(value, np.nan) for value in lowered])
            numbers = self._read_numbers(values, codes, lines, given, tally, truths)
            if self.kind == "number":
                self._guesses.add("number")
                return numbers[codes]
        if self.kind != "time":
            self._guesses.add("words")
            return words
        if self.known:
            self.times.check(is_final=False)
        self._guesses.add("time")
        return self.times.of_words(words)

    def settle(self, marks_elsewhere: set[str], writes_points: bool) -> None:
        """Fix the decimal mark, or raise InvalidLine for the first cell that cannot be read."""
        self._nesting.settle(self.name, self._options)
        if self.kind == "time":
            self.times.check(is_final=True)
        if self.kind != "number":
            return
        if "word" in self._first:
            raise self._stray_word()
        own = sorted(self._first.keys() & _MARKS, key=self._first.__getitem__)
        self.mark = self.mark or next(iter(own), None)
        for mark in own:
            if mark != self.mark:
                raise self._other_mark(mark)
        if self.mark is None and self._first.keys() & {"either.", "either,"}:
            # Where points are the custom, another column's comma must not turn 1.250 into 1250.
            by_custom = writes_points and "either," not in self._first
            if by_custom and marks_elsewhere != {","}:
                self.mark = "."
            elif len(marks_elsewhere) == 1 and not by_custom:
                (self.mark,) = marks_elsewhere
            else:
                raise self._fault(
                    "either," if "either," in self._first else "either.",
                    "has a decimal mark or a thousands separator, and nothing in the file shows"
                    f" which; pass {self._options.flag('decimal', 'point')}"
                    f" or {self._options.flag('decimal', 'comma')}",
                )
        if "huge" in self._first:
            raise self._fault(
                "huge",
                "is out of range, for values must be finite and at most 1e30 in size; mend it, or"
                f" pass {self._options.flag('missing', self._first['huge'][1])} to leave it out",
            )

    def settled(self) -> "Column":
        """A column that reads the same cells again, and this time needs no guess."""
        again = Column(self.name, self.kind, self._options, self._declared, self._stored)
        again.times.order, again.times.in_days = self.times.order, self.times.in_days
        again.mark, again.unit, again._nesting = self.mark, self.unit, self._nesting.settled()
        return again

    def _read_bare_numbers(
        self, cells: Any, lines: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        """The usual case, with no loop in Python: every cell is a bare number or a null."""
        mark = self._likely_mark()
        if self._number_is_missing:
            return None
        if cells.type != pa.string():
            floats = numpy_of(cells.cast(pa.float64(), safe=False), np.float64, np.nan)
            if (np.abs(floats) >= LARGEST_EXACT).any():
                return self._read_bare_numbers(as_strings(cells), lines)  # Ids, or out of range.
            self.counts["missing"] += (missing := int(np.isnan(floats).sum()))
            self.counts["number"] += len(floats) - missing
            return floats
        if (numbers := None if self._spells_gaps else plain_numbers(cells, mark)) is None:
            self._spells_gaps, cells = True, without(cells, self._options.missing_spellings)
            numbers = plain_numbers(cells, mark)
        if numbers is None:
            return None
        if not surely_within(numbers, LARGEST_VALUE) and (np.abs(numbers) > LARGEST_VALUE).any():
            return None
        if mark not in self._first and contains(cells, mark.encode()):
            key, row = mark, first_match(cells, SHOWS_MARK[mark])
            if row is None:
                key, row = f"either{mark}", first_match(cells, f"[{mark}]") or 0
                self._guesses.add(mark)
            self._first.setdefault(key, (int(lines[row]), (cells[row].as_py() or "").strip()))
        if self.known is None:
            self._remember_some(numbers[:256], [])
            self.codes.take_plain(cells, numbers)
        self.codes.has_comma |= mark == "," and contains(cells, b",")
        self.counts["number"] += len(cells) - cells.null_count
        self.counts["missing"] += cells.null_count
        return numbers

    def _read_numbers(
        self,
        values: list[str],
        codes: NDArray[np.int32],
        lines: NDArray[np.int64],
        given: NDArray[np.bool_],
        tally: NDArray[np.intp],
        truths: NDArray[np.float64],
    ) -> NDArray[np.float64]:
        """Take in what the distinct values show, and read them as numbers."""
        if self.unit is None and given.any() and not self.counts["number"]:
            some = [values[index] for index in np.flatnonzero(given)[:200]]
            self.unit = unit_of(some, expected=self.known == "number")
        read = read_both_ways(values, self.unit or "")
        if not self.unit and matching(strings_of(values), _DURATION_START).any():
            seconds = np.array(list(map(duration_seconds, values)), np.float64)
            self.counts["duration"] += int(tally[seconds == seconds].sum())
            read = {mark: np.fmax(numbers, seconds) for mark, numbers in read.items()}
        point, comma = (given & ~np.isnan(read[mark]) for mark in _MARKS)
        truth = given & ~np.isnan(truths)
        word = given & ~(point | comma | truth)
        either = point & comma & (read["."] != read[","])
        for key, mask in ("number", point | comma), ("truth", truth):
            self.counts[key] += int(tally[mask].sum())
        some_words = [values[index] for index in np.flatnonzero(word | truth)[:_VARIETY]]
        somehow = np.where(given, np.fmax(read["."], read[","]), np.nan)
        self._remember_some(somehow[point | comma][:256], some_words)
        self._count_words(values, word, tally)
        self.codes.take(strings_of(values), somehow, word, tally)

        def note(key: str, mask: NDArray[np.bool_]) -> None:
            if key not in self._first and mask.any():
                row = int(mask[codes].argmax())
                self._first[key] = int(lines[row]), values[codes[row]]

        note("word", word)
        note(".", point & ~comma)
        note(",", comma & ~point)
        mark = self._likely_mark()
        if either.any():
            for other in _MARKS:
                note(f"either{other}", either & np.array([other in value for value in values]))
            if self.kind == "number":
                self._guesses.add(mark)
        numbers = np.where(given, np.where(truth, truths, read[mark]), np.nan)
        note("huge", np.abs(numbers) > LARGEST_VALUE)
        return numbers

    def _count_words(
        self, values: list[str], word: NDArray[np.bool_], tally: NDArray[np.intp]
    ) -> None:
        self.counts["word"] += int(tally[word].sum())
        if self.known is not None or not word.any():
            return
        plain = word & matching(strings_of(values), PLAIN_ISO)
        self._word_types["time"] += int(tally[plain].sum())
        for index in np.flatnonzero(word & ~plain).tolist():
            kind = "time" if looks_like_time(values[index]) else type_of_string(values[index])
            self._word_types[kind] += int(tally[index])

    def _remember_some(self, numbers: NDArray[np.float64], words: list[str]) -> None:
        if len(self._numbers) < _VARIETY:
            self._numbers.update(numbers[numbers == numbers].tolist())
            self._numbers = set(islice(self._numbers, _VARIETY))
        if len(self._words) < _VARIETY:
            self._words.update(word[:64] for word in words)

    def _likely_mark(self) -> str:
        return self.mark or ("," if "," in self._first else ".")

    def _stray_word(self) -> InvalidLine:
        flag, (_, word), others = self._options.flag, self._first["word"], self.counts["word"] - 1
        advice = f"mend it, or pass {flag('missing', word)} if it marks a missing value"
        if self.known:
            return self._fault("word", f"is not a number, which this column must be; {advice}")
        alike = f" (nor are {others:,} more)" if others else ""
        return self._fault(
            "word",
            f"is not a number{alike}, though {self.counts['number']:,} cells of the column are;"
            f" {advice}, or {flag('type', f'{self.name}=category')} if the column holds names",
        )

    def _other_mark(self, mark: str) -> InvalidLine:
        if self._options.decimal:
            other = f"{self._options.flag('decimal', _MARKS[self._options.decimal])} was given"
        else:
            line, cell = self._first[str(self.mark)]
            other = f"{quoted(cell)} on line {line} needs a decimal {_MARKS[str(self.mark)]}"
        return self._fault(
            mark,
            f"needs a decimal {_MARKS[mark]}, but {other}; mend it, or pass"
            f" {self._options.flag('type', f'{self.name}=category')} if the column holds names",
        )

    def _fault(self, key: str, reason: str) -> InvalidLine:
        line, cell = self._first[key]
        return InvalidLine(f"{quoted(cell)} {reason}", line, self.name)
