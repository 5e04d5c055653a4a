"""A fast reader for the usual CSV body: plain rows of columns that the model already knows.

Nothing about such a body has to be inferred, so it is read in one compiled pass, which takes under
half as long as a batch made through Arrow's reader. Any other body is left to the reader of files,
which gives the same rows and explains every fault.
"""

import csv
import re
import unicodedata
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.formats.bodies.csv_kernel import (
    LABEL,
    NUMBER,
    STRING,
    UNREAD,
    Buffers,
    Layout,
    scan,
    word_key,
)
from dogvane.formats.files.delimited import TOTAL
from dogvane.formats.files.header import MOST_COLUMNS_IN_A_BODY
from dogvane.formats.files.label_column import LabelColumn
from dogvane.formats.files.options import FileOptions, options_of_query
from dogvane.jit.arrays import frozen
from dogvane.samples.batch import Batch, Dense, Joined, Labels, cells_of_table
from dogvane.samples.limits import LARGEST_VALUE
from dogvane.samples.values import MOST_LABELS

_MISSING = np.array([word_key(word) for word in FileOptions().missing_words])
_NAME = r"\w(?:[\w .\-]*\w)?"
_HEADER = re.compile(rf'(?:(?:{_NAME}|"{_NAME}"),)+(?:{_NAME}|"{_NAME}")\r?\n'.encode())
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", re.A)
_NUMBER_CELL = re.compile(rb'(?:^|,)"?[-+.\d][-+.\deE]*"?(?=[,\r\n])', re.M)
_TOTALS_ROW = re.compile(rf'[\s,"]*(?:{TOTAL.pattern})'.encode(), re.I)
_OUTER_SPACES = [0xFEFF, *(point for point in range(128, 0x3001) if chr(point).isspace())]
_NEWLINE = ord("\n")
_MOST_UNREAD_ON_LOOP = 1024
_LONGEST_HEADER_BYTES = 2**16
_LONGEST_BODY_BYTES = 2**30


def read_plain_csv(
    body: bytes, query: Mapping[str, str], schema: Schema, labelled: bool, on_loop: bool = False
) -> Batch | None:
    """The body's rows, or None if it is not plain, or if `on_loop` and too slow to read there."""
    options, header = options_of_query(query), _HEADER.match(body, 0, _LONGEST_HEADER_BYTES)
    plain = FileOptions(label=options.label, ignore=options.ignore, over_http=True)
    if header is None or options != plain or len(body) > _LONGEST_BODY_BYTES:
        return None
    names = next(csv.reader([header[0].decode()]))
    kinds = _kinds(names, options, schema, labelled)
    ended = body if body.endswith(b"\n") else body + b"\n"
    data = frozen(np.frombuffer(ended + bytes(8), np.uint8), np.uint8)
    lines = len(ends := np.flatnonzero(data == _NEWLINE)) - 1
    if kinds is None or lines * len(names) > len(body):
        return None
    if _may_have_other_rows(ended, header.end(), data.take(ends + 1)):
        return None
    features = [name for name, kind in zip(names, kinds, strict=True) if kind <= STRING]
    is_feature = np.array(kinds) <= STRING
    layout = Layout(np.array(kinds, np.int32), np.cumsum(is_feature, dtype=np.int32) - 1, _MISSING)
    found = _buffers_for(lines, len(features), len(ended))
    rows, count, labels = scan(data, header.end(), len(ended), layout, found)
    if not rows or (strings := _strings(body, found, count)) is None:
        return None
    number, string = found.number[:rows], found.string[:rows]
    is_number = layout.kinds[is_feature] == NUMBER
    unread = np.flatnonzero((string >= 0) & is_number)
    if on_loop and len(unread) + len(names) > _MOST_UNREAD_ON_LOOP:
        return None
    for row, place in (divmod(at, len(features)) for at in unread.tolist()):
        cell = strings[string[row, place]]
        if len(cell) > 40 or not _PLAIN_NUMBER.fullmatch(cell) or abs(float(cell)) > LARGEST_VALUE:
            return None
        number[row, place], string[row, place] = float(cell), -1
    coded = None
    if labelled:
        values = [strings[at] for at in found.labels[:labels].tolist()]
        if (coded := _labels(values, found.codes[:rows], options, schema)) is None:
            return None
    if is_number.all():
        return Batch(Dense(number, tuple(features)), coded)
    types = [schema.types[name] for name in features]
    return Batch(cells_of_table(features, number, string, strings, types), coded)


def _kinds(
    names: list[str], options: FileOptions, schema: Schema, labelled: bool
) -> list[int] | None:
    label, kinds = options.label or "label", []
    for name in names:
        known = schema.settled_type_of(name)
        if name == label and schema.type_of(name) is None:
            kinds.append(LABEL if labelled else UNREAD)
        elif name in options.ignore or schema.ignores(name):
            kinds.append(UNREAD)
        elif known is None or name == label or schema.declared.get(name) == "time":
            return None
        else:
            kinds.append(NUMBER if known == "number" else STRING)
    suits = (
        len(set(names)) == len(names) <= MOST_COLUMNS_IN_A_BODY
        and set(options.ignore) <= set(names)
        and not any(name[0].isdigit() for name in (*names[:1], label))
        and min(kinds) <= STRING
        and not any(
            kind > STRING and schema.feeds_history(name)
            for name, kind in zip(names, kinds, strict=True)
        )
        and (LABEL in kinds or not labelled)
    )
    return kinds if suits else None


def _may_have_other_rows(body: bytes, start: int, initials: NDArray[np.uint8]) -> bool:
    """Whether there may be a second header, a first row of units, or a last one of totals.

    `initials` has the first byte of each line after the header.
    """
    second = body.find(b"\n", start) + 1
    third = body.find(b"\n", second) + 1
    return bool(
        (body[0] in initials and body.find(b"\n" + body[: body.index(b",") + 1], start - 1) >= 0)
        or (
            not _NUMBER_CELL.search(body, start, second)
            and _NUMBER_CELL.search(body, second, third)
        )
        or _TOTALS_ROW.match(body, body.rfind(b"\n", 0, -1))
    )


def _buffers_for(rows: int, width: int, size: int) -> Buffers:
    return Buffers(
        number=np.empty((rows, width)),
        string=np.empty((rows, width), np.int32),
        text=np.empty(size, np.uint8),
        offsets=np.empty(rows * width + MOST_LABELS + 2, np.int64),
        codes=np.empty(rows, np.int32),
        labels=np.empty(MOST_LABELS, np.int32),
    )


def _strings(body: bytes, found: Buffers, count: int) -> Joined | None:
    """None if the strings are not UTF-8, or if the reader of files would tidy one of them."""
    offsets = found.offsets[: count + 1]
    data = found.text[: offsets[-1]]
    if body.isascii():
        return Joined(data.tobytes().decode(), offsets)
    try:
        body.decode()
    except UnicodeError:
        return None
    points = np.append(0, np.cumsum(data & 0xC0 != 0x80))
    strings = Joined(data.tobytes().decode(), points[offsets])
    ends = strings.points[np.append(strings.offsets[:-1], strings.offsets[1:] - 1)]
    tidy = unicodedata.is_normalized("NFC", strings.text) and not np.isin(ends, _OUTER_SPACES).any()
    return strings if tidy else None


def _labels(
    values: list[str], codes: NDArray[np.int32], options: FileOptions, schema: Schema
) -> Labels | None:
    column = LabelColumn(options.label or "label", options)
    try:
        coded = column.take(values, codes, np.zeros(len(codes), np.int64))
        column.settle(named=schema.settings.classes is not None)
    except InvalidInput:
        return None
    return column.labels(coded.astype(np.uint8))
