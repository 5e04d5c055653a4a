"""The options for reading a file, and the errors that point to a place in it."""

import codecs
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args
from urllib.parse import quote

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput, InvalidSample, TooLarge, quoted
from dogvane.samples import spellings
from dogvane.samples.batch import FeatureType
from dogvane.samples.times import DATE_ORDERS, DateOrder
from dogvane.samples.values import SampleTooLarge

MISSING_WORDS = ("", "NA", "N/A", "NaN", "null", "?", "#N/A", "<NA>", "\\N")

_DELIMITERS = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "pipe": "|", "space": " "}
_DECIMALS = {"point": ".", ".": ".", "comma": ",", ",": ","}
# Python counts these among its text encodings, but no file is saved in them.
_NOT_ENCODINGS = ("idna", "punycode", "unicode-escape", "raw-unicode-escape", "utf-7", "undefined")


class InvalidLine(InvalidInput):
    """An error at one place in a file. Lines count from 1, and 0 means no line in particular."""

    code = "invalid_sample"

    def __init__(
        self, reason: str, line: int, column: str | None = None, unit: str = "line"
    ) -> None:
        where = [f"{unit} {line}"] if line else []
        where += [] if column is None else [f"column {quoted(column)}"]
        super().__init__(f"{', '.join(where)}: {reason}" if where else reason)
        self.reason = reason
        self.line = line
        self.column = column


class LineTooLarge(TooLarge):
    def __init__(self, reason: str, line: int, unit: str = "line") -> None:
        super().__init__(f"{unit} {line}{reason}")
        self.reason, self.line = reason, line


@contextmanager
def by_lines(lines: Sequence[int] | NDArray[np.int64]) -> Iterator[None]:
    """Turn an error about one sample of a batch into an error about that sample's line."""
    try:
        yield
    except InvalidSample as error:
        raise InvalidLine(error.reason, int(lines[error.row]), error.feature) from None
    except SampleTooLarge as error:
        raise LineTooLarge(error.reason, int(lines[error.row])) from None


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How to read a file, from flags or query parameters. None leaves a choice to the reader."""

    label: str | None = None
    weight: str | None = None
    id: str | None = None
    """A column that is no feature, and is handed back beside each row."""
    time: str | None = None
    """A column that says when each row happened. It is a feature too."""
    label_time: str | None = None
    """A column that is no feature, and says when each row's label came."""
    dates: DateOrder | None = None
    """How to read a date such as 3/2/2026: `day-first` or `month-first`."""
    ignore: tuple[str, ...] = ()
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: int | None = None
    """The header's line; 0 if there is none."""
    missing: tuple[str, ...] = ()
    not_missing: tuple[str, ...] = ()
    quotes: bool = True
    skip_unlabelled: bool = False
    keep_unlabelled: bool = False
    """Whether a row may lack its label even with no default label and no label time."""
    types: Mapping[str, FeatureType] = field(default_factory=dict)
    over_http: bool = False
    """Whether messages should name query parameters in place of flags."""

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITERS.get(self.delimiter.lower(), self.delimiter)
            if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
                raise self._refuse("delimiter", "comma, semicolon, tab, space or one character")
            object.__setattr__(self, "delimiter", delimiter)
        if self.decimal is not None:
            if self.decimal.lower() not in _DECIMALS:
                raise self._refuse("decimal", "point or comma")
            object.__setattr__(self, "decimal", _DECIMALS[self.decimal.lower()])
        if self.dates not in (None, *DATE_ORDERS):
            raise self._refuse("dates", " or ".join(DATE_ORDERS))
        if self.encoding is not None and not _is_encoding(self.encoding):
            raise self._refuse("encoding", "the name of an encoding, such as utf-8 or cp1252")

    @cached_property
    def missing_words(self) -> frozenset[str]:
        """The words that mean a missing value, in lower case."""
        words = {word.strip().lower() for word in (*MISSING_WORDS, *self.missing)}
        # A data frame writes -999 as -999.0, since a column with gaps holds floats.
        whole = [word for word in words if word.removeprefix("-").isdecimal()]
        words.update(word + end for word in whole for end in (".0", ",0", ".00", ",00"))
        return frozenset(words - {word.strip().lower() for word in self.not_missing} | {""})

    @cached_property
    def missing_times(self) -> frozenset[str]:
        """Those of a column that must hold times. They include all that a sample's time takes."""
        return self.missing_words | spellings.MISSING_WORDS

    @cached_property
    def missing_spellings(self) -> list[str]:
        """The commonest ways to write `missing_words`."""
        usual = (*MISSING_WORDS, "nan", "NULL", *self.missing)
        return [word for word in usual if word.lower() in self.missing_words]

    @cached_property
    def verbatim(self) -> "FileOptions":
        """These options for a column of declared strings, in which a word such as NA is a value."""
        usual = (word for word in MISSING_WORDS if word.lower() not in map(str.lower, self.missing))
        return replace(self, not_missing=(*self.not_missing, *usual))

    @property
    def may_lack_labels(self) -> bool:
        return self.skip_unlabelled or self.keep_unlabelled or self.label_time is not None

    @property
    def subject(self) -> str:
        return "body" if self.over_http else "file"

    def flag(self, name: str, value: str | None = None) -> str:
        """How this user would give an option: `--label y`, or `?label=y`."""
        if value is not None and not (value.isprintable() and len(value) <= 60):
            value = "…"
        if self.over_http:
            return f"?{name}={quote(value or 'true', safe='=…')}"
        return f"--{name.replace('_', '-')}" + ("" if value is None else f" {shlex.quote(value)}")

    def _refuse(self, name: str, wanted: str) -> InvalidInput:
        return InvalidInput(f"the {name} must be {wanted}, not {quoted(getattr(self, name))}")


def options_of_query(query: Mapping[str, str], charset: str | None = None) -> FileOptions:
    """The options in a request's query, where a key may repeat. Other keys are ignored."""
    given: dict[str, Any] = {"over_http": True, "types": {}, "encoding": charset}
    for key, value in query.items():
        if key in ("label", "weight", "delimiter", "decimal", "dates", "encoding"):
            given[key] = value
        elif key in ("ignore", "missing", "not_missing"):
            given[key] = (*given.get(key, ()), value)
        elif key == "header":
            if not (value.isascii() and value.isdigit() and len(value) < 10):
                raise InvalidInput(f"?header= must be a line number or 0, not {quoted(value)}")
            given[key] = int(value)
        elif key == "no_quotes":
            given["quotes"] = not _truth(key, value)
        elif key == "skip_unlabelled":
            given[key] = _truth(key, value)
        elif key == "type":
            name, _, kind = value.rpartition("=")
            if not name or kind not in get_args(FeatureType):
                raise InvalidInput(
                    f"?type= must be COLUMN=TYPE, with one of {', '.join(get_args(FeatureType))},"
                    f" not {quoted(value)}"
                )
            given["types"][name] = kind
    return FileOptions(**given)


def _truth(key: str, value: str) -> bool:
    if value.lower() not in ("", "true", "1", "false", "0"):
        raise InvalidInput(f"?{key}= must be true or false, not {quoted(value)}")
    return value.lower() not in ("false", "0")


def _is_encoding(name: str) -> bool:
    try:
        return codecs.lookup(name).name not in _NOT_ENCODINGS and bool("a".encode(name))
    except (LookupError, ValueError):
        return False
