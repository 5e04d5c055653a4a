"""A fast reader for the usual CSV body: plain rows of columns that the model already knows.

Nothing about such a body has to be inferred, so Arrow reads it in one call with the known types.
Any other body is left to the reader of files, which gives the same rows and explains every fault.
"""

import csv
import re
from collections.abc import Mapping
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.csv as arrow_csv

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.formats.files.chunks import distinct, tidied
from dogvane.formats.files.delimited import TOTAL
from dogvane.formats.files.header import MOST_COLUMNS_IN_A_BODY
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.options import FileOptions, options_of_query
from dogvane.samples.batch import Batch, Cells, Dense, Joined, Labels, cells_of_table
from dogvane.samples.limits import LARGEST_VALUE

_MISSING = [
    "".join(letters)
    for word in FileOptions().missing_words
    for letters in product(*({letter, letter.upper()} for letter in word))
]
"""The words for a missing value in every mix of cases, since Arrow matches them exactly."""
_NAME = r"\w(?:[\w .\-]*\w)?"
_HEADER = re.compile(rf'(?:(?:{_NAME}|"{_NAME}"),)+(?:{_NAME}|"{_NAME}")\r?\n'.encode())
_SOUND_QUOTES = re.compile(
    rb'(?:[^"]++|(?<![^,\n])"(?:[^"\r]++|"")*+"(?![^,\r\n])|(?<=[^,\n" ])")*+'
)
_NUMBER_CELL = re.compile(rb'(?:^|,)"?[-+.\d][-+.\deE]*"?(?=[,\r\n])', re.M)
_TOTALS_ROW = re.compile(rf'[\s,"]*(?:{TOTAL.pattern})'.encode(), re.I)
_LONGEST_HEADER_BYTES = 2**16
_READING = arrow_csv.ReadOptions(use_threads=False, block_size=2**30)
_PARSING = arrow_csv.ParseOptions(newlines_in_values=True)


def read_plain_csv(
    body: bytes, query: Mapping[str, str], schema: Schema, labelled: bool
) -> Batch | None:
    """The body's rows, or None if it is not plain."""
    options, header = options_of_query(query), _HEADER.match(body, 0, _LONGEST_HEADER_BYTES)
    plain = FileOptions(label=options.label, ignore=options.ignore, over_http=True)
    if header is None or options != plain or _may_have_other_rows(body, header.end()):
        return None
    names, label = next(csv.reader([header[0].decode()])), options.label or "label"
    features = _known_features(names, label, options, schema)
    if not features or (b'"' in body and not _SOUND_QUOTES.fullmatch(body)):
        return None
    types = {n: pa.float64() if schema.types[n] == "number" else pa.string() for n in features}
    # Arrow refuses a second header only if it has to read one of its names as a number.
    if pa.float64() not in types.values() and body.count(body[: body.index(b",") + 1]) > 1:
        return None
    types |= {label: pa.string()} if labelled else {}
    converting = arrow_csv.ConvertOptions(
        column_types=types,
        include_columns=list(types),
        null_values=_MISSING,
        strings_can_be_null=True,
        check_utf8=False,  # The whole body is checked below.
    )
    try:
        body.isascii() or body.decode()
        pool = pa.system_memory_pool()
        table = arrow_csv.read_csv(pa.BufferReader(body), _READING, _PARSING, converting, pool)
        (columns,) = table.to_batches()
        rows = _features(columns, features, schema)
        labels = _labels(columns[label], label, options, schema) if labelled else None
    except (pa.ArrowException, ValueError, InvalidInput):
        return None
    return None if rows is None else Batch(rows, labels)


def _known_features(
    names: list[str], label: str, options: FileOptions, schema: Schema
) -> list[str] | None:
    """The columns that are features, or None if the header leaves anything to find out."""
    features = [n for n in names if n != label and not (n in options.ignore or schema.ignores(n))]
    known = (
        not any(schema.feeds_history(name) and name not in features for name in names)
        and len(set(names)) == len(names) <= MOST_COLUMNS_IN_A_BODY
        and set(options.ignore) <= set(names)
        and not (names[0][0].isdigit() or label[0].isdigit() or schema.type_of(label))
        and all(schema.settled_type_of(n) and schema.declared.get(n) != "time" for n in features)
    )
    return features if known else None


def _may_have_other_rows(body: bytes, start: int) -> bool:
    """Whether the first row may hold units, or the last one totals."""
    second = body.find(b"\n", start) + 1
    third = body.find(b"\n", second) + 1
    last = body.rfind(b"\n", 0, -1)
    if not body[last:].strip() or _TOTALS_ROW.match(body, last):
        return True
    numbers_follow = _NUMBER_CELL.search(body, second, third) or 0 < third - second <= 2
    return bool(numbers_follow and not _NUMBER_CELL.search(body, start, second))


def _features(columns: pa.RecordBatch, names: list[str], schema: Schema) -> Dense | Cells | None:
    types = [schema.types[name] for name in names]
    numeric = [place for place, kind in enumerate(types) if kind == "number"]
    worded = [place for place, kind in enumerate(types) if kind != "number"]
    values = np.empty((len(columns), 0))
    if numeric:
        values = np.asarray(columns.select(numeric).to_tensor(null_to_nan=True))
    # Arrow also reads "inf" and "-nan" as numbers.
    is_given = np.abs(values) <= LARGEST_VALUE
    if is_given.size - np.count_nonzero(is_given) != sum(columns[at].null_count for at in numeric):
        return None
    if not worded:
        return Dense(values, tuple(names)) if is_given.any(axis=1).all() else None
    cells = pa.concat_arrays([columns[place] for place in worded])
    _, offsets, data = cells.buffers()
    ends = np.frombuffer(offsets, np.int32, len(cells) + 1)
    filled = np.diff(ends) > 0
    strings = _strings(data.to_pybytes()[: ends[-1]], np.append(0, ends[1:][filled]))
    has_word = filled.reshape(len(worded), -1).any(axis=0)
    if strings is None or not (has_word.all() or (has_word | is_given.any(axis=1)).all()):
        return None
    number = np.full((len(columns), len(names)), np.nan)
    string = np.full(number.shape, -1, np.int32)
    number[:, numeric] = values
    string[:, worded] = np.where(filled, filled.cumsum() - 1, -1).reshape(len(worded), -1).T
    return cells_of_table(names, number, string, strings, types)


def _strings(data: bytes, offsets: np.ndarray) -> Joined | None:
    """None if the reader of files would tidy one of the strings, or read it as a list or object."""
    raw = np.frombuffer(data, np.uint8)
    first, last = raw[offsets[:-1]], raw[offsets[1:] - 1]
    if ((np.minimum(first, last) <= ord(" ")) | (first == ord("[")) | (first == ord("{"))).any():
        return None
    if data.isascii():
        return Joined(data.decode(), offsets)
    characters_before = np.append(0, np.cumsum(raw & 0xC0 != 0x80))
    strings = Joined(data.decode(), characters_before[offsets])
    return strings if tidied(each := list(strings)) == each else None


def _labels(cells: pa.Array, name: str, options: FileOptions, schema: Schema) -> Labels:
    column = LabelColumn(name, options)
    codes = column.take(*distinct(cells), np.zeros(len(cells), np.int64))
    column.settle(named=schema.settings.classes is not None)
    return column.labels(codes.astype(np.uint8))
