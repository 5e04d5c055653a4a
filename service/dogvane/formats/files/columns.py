"""Decides what a column holds: numbers, times, categories or text.

Each chunk is converted under the best guess so far, while a census counts its cells. When the whole
file has been seen, `settle` makes the decision or refuses the column, and `misread` says whether an
earlier guess was wrong. A settled column can take the same chunks again.
"""

from collections import Counter
from itertools import compress, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from dogvane.errors import quoted
from dogvane.features.registry import type_in_column, type_of_column
from dogvane.formats.files import chunks, numbers
from dogvane.formats.files.chunks import Census, Stored, Words, contains, matching, strings_of
from dogvane.formats.files.nested_cells import OPENINGS, as_in_json, is_set, nested_value
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.times import PLAIN_ISO, Times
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
        column.codes.writes_points, column.census.is_closed = writes_points, True
    marks = set().union(*(column.shown_marks for column in columns))
    orders = {column.times.order for column in columns if column.kind == "time"} - {None}
    faults = []
    for column in columns:
        if column.census["either"] and column.times.order is None and len(orders) == 1:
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
        declared: bool,
        stored: Stored | None,
    ) -> None:
        """`known` is the model's type, or one that the user `declared`. It beats `stored`."""
        known = known or (stored if stored == "category" or stored == "time" else None)
        if stored in ("string", "category") and known not in ("number", "time"):
            options = options.verbatim
        self.name, self.known = name, known
        self.unit: str | None = None
        self.mark = "." if stored == "number" else options.decimal
        self.census = Census(name)
        """A cell is a `number`, a `truth`, a `word` or `missing`, and `nested` or `flat`. A number
        may be a `duration` or `huge`, and have a mark that must be decimal (`.` or `,`) or one that
        may be (`either.` or `either,`). `times` and `codes` count sorts of their own."""
        self.times = Times(self.census, options, declared)
        self.codes = numbers.Codes(self.census, options.decimal)
        self._options, self._stored = options, stored
        self._holds_times = known == "time" and declared
        self._word_types: Counter[FeatureType | None] = Counter()
        self._readings: set[tuple[object, ...]] = set()
        """The guesses under which chunks were converted."""
        self._numbers: set[float] = set()
        self._words: set[str] = set()
        """Some of the different numbers, and of the different words."""
        self._may_nest = stored is None and (not known or (known == "category" and not declared))
        self._spells_gaps = False

    @property
    def kind(self) -> FeatureType:
        census = self.census
        if self.known or self.codes.example:
            return self.known or "category"
        if not census["word"] or census["number"] >= census["word"] + census["truth"]:
            return "number"
        if len(self._numbers) > len(self._words) + 1:
            return "number"  # Varied numbers outweigh one word, such as `none`, however common.
        return type_of_column(
            self._word_types + Counter(category=census["number"] + census["truth"])
        )

    @property
    def is_nested(self) -> bool:
        """Whether it holds lists or objects. It does if most of its cells do."""
        return self._stored == "nested" or self.census["nested"] > self.census["flat"]

    @property
    def shown_marks(self) -> set[str]:
        """The decimal marks that some cell proves. Thousands separators alone prove none."""
        marks = self.census.keys() & _MARKS if self.kind == "number" else set()
        return marks if self.codes.has_comma else marks - {","}

    @property
    def misread(self) -> bool:
        return not self._readings <= {self._reading(self.kind)}

    def take(self, cells: Any, lines: NDArray[np.int64]) -> Read:
        """Count a chunk's cells, and convert them."""
        read = self._read(cells, lines)
        self._readings.add(self._reading(self.kind if isinstance(read, Words) else "number"))
        return read

    def settle(self, marks_elsewhere: set[str], writes_points: bool) -> None:
        """Fix the decimal mark, or raise InvalidLine for the first cell that cannot be read."""
        census, flag = self.census, self._options.flag
        if self.is_nested and census["flat"]:
            raise census.fault(
                "flat",
                f"is not a list or an object, though {census['nested']:,} cells of the column are;"
                f" mend it, or pass {flag('type', f'{self.name}=text')}",
            )
        if self.kind == "time":
            self.times.check(is_final=True)
        if self.kind != "number":
            return
        if census["word"] and (self.known or self._stored != "string"):
            raise self._stray_word()
        own = sorted(census.keys() & _MARKS, key=census.first.__getitem__)
        self.mark = self.mark or next(iter(own), None)
        for mark in set(own) - {self.mark}:
            raise self._other_mark(mark)
        if self.mark is None and (census["either."] or census["either,"]):
            # Where points are the custom, another column's comma must not turn 1.250 into 1250.
            by_custom = writes_points and not census["either,"]
            if by_custom and marks_elsewhere != {","}:
                self.mark = "."
            elif len(marks_elsewhere) == 1 and not by_custom:
                (self.mark,) = marks_elsewhere
            else:
                raise census.fault(
                    "either," if census["either,"] else "either.",
                    "has a decimal mark or a thousands separator, and nothing in the file shows"
                    f" which; pass {flag('decimal', 'point')} or {flag('decimal', 'comma')}",
                )
        if census["huge"]:
            raise census.fault(
                "huge",
                "is out of range, for values must be finite and at most 1e30 in size; mend it, or"
                f" pass {flag('missing', census.first['huge'][1])} to leave it out",
            )

    def _reading(self, kind: FeatureType) -> tuple[object, ...]:
        """All that decides how a chunk is converted."""
        if kind == "time":
            return kind, self.times.order or "day-first", self.times.in_days, self.times.form
        return (kind, self._likely_mark()) if kind == "number" else ("words",)

    def _likely_mark(self) -> str:
        return self.mark or ("," if self.census[","] else ".")

    def _read(self, cells: Any, lines: NDArray[np.int64]) -> Read:
        if self._stored == "nested":
            nested = as_in_json(cells.to_pylist(maps_as_pydicts="lossy"))
            return Words([], np.arange(len(lines)), lines, nested)
        only_words = self._stored == "string" and self.known is None
        if self.kind == "number" and not only_words:
            if (bare := self._read_bare_numbers(cells, lines)) is not None:
                return bare
        elif self._holds_times:
            mark = "," if cells.type == pa.string() and contains(cells, b",") else "."
            bare = self._bare(cells, mark)
            if bare is not None and (times := self.times.of_numbers(bare, lines)):
                self.census.count("missing", times.codes < 0)
                return times
        words = self._words_of(cells, lines, only_words)
        if self._holds_times and bare is None and words.values:
            # The cells may be numbers after all, now that every word for "missing" is gone.
            bare = numbers.plain_numbers(strings_of(words.values), mark)
            if bare is not None and (
                times := self.times.of_numbers(np.append(bare, np.nan)[words.codes], lines)
            ):
                return times
        if self.known in (None, "time"):
            self.times.observe(words)
        if only_words:
            self._count_words(words, np.ones(len(words.values), bool))
            if self.kind == "number":  # All of its strings are durations.
                return np.array([*map(duration_seconds, words.values), None], float).take(
                    words.codes
                )
        elif self.known in (None, "number"):
            read = self._read_numbers(words)
            if self.kind == "number":
                return np.append(read, np.nan).take(words.codes)
        if self.known == "time":
            self.times.check(is_final=False)
        return self.times.of_words(words) if self.kind == "time" else words

    def _words_of(self, cells: Any, lines: NDArray[np.int64], only_words: bool) -> Words:
        """The values that are not missing, with the lists and objects that they spell."""
        values, codes = chunks.distinct(cells)
        gaps = self._options.missing_times if self._holds_times else self._options.missing_words
        missing = map(gaps.__contains__, map(str.lower, values))
        given = ~np.fromiter(missing, bool)
        # pandas writes a missing time as NaT. In another case, it may be a name.
        if self.known not in ("category", "text") and not only_words and "NaT" in values:
            given &= np.array(values, object) != "NaT"
        places = np.where(given, np.cumsum(given) - 1, -1).astype(np.int32)
        words = Words(list(compress(values, given.tolist())), places[codes], lines)
        self.census.count("missing", words.codes < 0)
        if self._may_nest:
            flat = np.ones(len(words.values), bool)
            if any(value.startswith(OPENINGS) for value in words.values):
                nested = list(map(nested_value, words.values))
                # In a feature that is a category, only a list of strings is no name.
                flat[:] = [not is_set(one) if self.known else one is None for one in nested]
                words = words._replace(nested=nested if self.is_nested else None)
            self.census.add("flat", words, flat)
            self.census.add("nested", words, ~flat)
        return words

    def _bare(self, cells: Any, mark: str) -> NDArray[np.float64] | None:
        """The cells' numbers, if every cell is a bare number or is missing."""
        if any(map(str.isdigit, "".join(self._options.missing))):
            return None
        if cells.type != pa.string():
            return chunks.numpy_of(cells.cast(pa.float64(), safe=False), np.float64, np.nan)
        read = None if self._spells_gaps else numbers.plain_numbers(cells, mark)
        if read is None:
            self._spells_gaps = True
            return numbers.plain_numbers(
                numbers.without(cells, self._options.missing_spellings), mark
            )
        return read

    def _read_bare_numbers(
        self, cells: Any, lines: NDArray[np.int64]
    ) -> NDArray[np.float64] | None:
        """The usual case, with no loop in Python."""
        if (read := self._bare(cells, mark := self._likely_mark())) is None:
            return None
        is_text = cells.type == pa.string()
        most = LARGEST_VALUE if is_text else LARGEST_EXACT - 1
        if not surely_within(read, most) and (np.abs(read) > most).any():
            # They are ids, or out of range.
            return None if is_text else self._read_bare_numbers(chunks.as_strings(cells), lines)
        self.census.count("number", read == read)
        self.census.count("missing", read != read)
        if not is_text or self.census.is_closed:
            return read
        words = Words(cells, np.arange(len(lines)), lines)
        if not self.census[mark] and contains(cells, mark.encode()):
            if (row := chunks.first_match(cells, numbers.SHOWS_MARK[mark])) is None:
                self.census.add(f"either{mark}", words, matching(cells, f"[{mark}]"))
            else:
                self.census.add(mark, words, words.codes == row)
        self._remember_some(read[:256], [])
        if self.known is None or mark == ",":
            self.codes.take_numbers(words, read, are_bare=True)
        return read

    def _read_numbers(self, words: Words) -> NDArray[np.float64]:
        """Take in what the different values show, and read them as numbers."""
        values, words = words.values, words._replace(values=strings_of(words.values))
        if self.unit is None and values and not self.census["number"]:
            self.unit = numbers.unit_of(values, expected=self.known == "number")
        read = numbers.read_both_ways(values, self.unit or "")
        if not self.unit and matching(words.values, _DURATION_START).any():
            seconds = np.array(list(map(duration_seconds, values)), np.float64)
            self.census.add("duration", words, seconds == seconds)
            read = {mark: np.fmax(either, seconds) for mark, either in read.items()}
        truths = np.array([numbers.TRUTHS.get(value.lower(), np.nan) for value in values])
        point, comma, truth = (~np.isnan(one) for one in (read["."], read[","], truths))
        word, somehow = ~(point | comma | truth), np.fmax(read["."], read[","])
        sorts = {"number": point | comma, "truth": truth, ".": point & ~comma, ",": comma & ~point}
        if (either := point & comma & (read["."] != read[","])).any():
            sorts |= {f"either{m}": either & matching(words.values, f"[{m}]") for m in _MARKS}
        for sort, mask in (sorts | {"huge": np.abs(somehow) > LARGEST_VALUE}).items():
            self.census.add(sort, words, mask)
        self._remember_some(somehow[point | comma][:256], list(compress(values, word | truth)))
        self._count_words(words._replace(values=values), word)
        self.codes.take_words(words, word)
        self.codes.take_numbers(words, somehow, are_bare=False)
        return np.where(truth, truths, read[self._likely_mark()])

    def _count_words(self, words: Words, is_word: NDArray[np.bool_]) -> None:
        self.census.add("word", words, is_word)
        if self.known or self.census.is_closed or not is_word.any():
            return
        tally = np.bincount(words.codes + 1, minlength=len(is_word) + 1)[1:]
        plain = is_word & matching(strings_of(words.values), PLAIN_ISO)
        self._word_types["time"] += int(tally[plain].sum())
        for index in np.flatnonzero(is_word & ~plain).tolist():
            self._word_types[type_in_column(words.values[index])] += int(tally[index])

    def _remember_some(self, read: NDArray[np.float64], words: list[str]) -> None:
        if len(self._numbers) < _VARIETY:
            self._numbers = set(islice(self._numbers | {*read[read == read].tolist()}, _VARIETY))
        if len(self._words) < _VARIETY:
            self._words.update(word[:64] for word in words[:_VARIETY])

    def _stray_word(self) -> InvalidLine:
        census, flag = self.census, self._options.flag
        missing = flag("missing", census.first["word"][1])
        advice = f"mend it, or pass {missing} if it marks a missing value"
        if self.known:
            return census.fault("word", f"is not a number, which this column must be; {advice}")
        alike = f" (nor are {census['word'] - 1:,} more)" if census["word"] > 1 else ""
        return census.fault(
            "word",
            f"is not a number{alike}, though {census['number']:,} cells of the column are;"
            f" {advice}, or {flag('type', f'{self.name}=category')} if the column holds names",
        )

    def _other_mark(self, mark: str) -> InvalidLine:
        if self._options.decimal:
            other = f"{self._options.flag('decimal', _MARKS[self._options.decimal])} was given"
        else:
            line, cell = self.census.first[str(self.mark)]
            other = f"{quoted(cell)} on line {line} needs a decimal {_MARKS[str(self.mark)]}"
        return self.census.fault(
            mark,
            f"needs a decimal {_MARKS[mark]}, but {other}; mend it, or pass"
            f" {self._options.flag('type', f'{self.name}=category')} if the column holds names",
        )
