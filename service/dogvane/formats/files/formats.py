"""What kind of file this is, by its content. One that is not read is named, with the way out."""

import re
from typing import Literal

from dogvane.errors import InvalidInput
from dogvane.formats.files.options import FileOptions
from dogvane.formats.files.source import Source

Format = Literal["delimited", "JSON", "Parquet", "Arrow"]

_HEAD = 4096
_COLUMNAR: dict[Format, bytes] = {
    "Parquet": rb"PAR1\x15",
    "Arrow": rb"ARROW1\0|\xff\xff\xff\xff",
}
_AS_CSV = "save it as CSV or Parquet"
_AS_SAMPLES = 'write each row as a line of JSON, as in {"features": {"a": 0.5}, "label": 1}'
_BINARY = {
    rb"PK\x03\x04.*(\[Content_Types]\.xml|xl/|docProps/)": ("an Excel workbook (xlsx)", _AS_CSV),
    rb"PK\x03\x04.*opendocument": ("an OpenDocument spreadsheet (ods)", _AS_CSV),
    rb"PK\x03\x04": (
        "a zip archive or an xlsx workbook",
        "unzip it, as in `unzip -p FILE | dogvane evaluate -`, or save it as CSV",
    ),
    rb"\xd0\xcf\x11\xe0": ("an Excel workbook (xls)", _AS_CSV),
    rb"\x28\xb5\x2f\xfd": ("compressed with zstd", "unpack it with `zstd -d`"),
    rb"7z\xbc\xaf": ("a 7z archive", "unpack it"),
    rb".{257}ustar(\0|  \0)": ("a tar archive", "unpack it"),
    rb"\x93NUMPY": ("a NumPy array", "give it to dogvane.Classifier, or save it as CSV"),
    rb"\x80[\x02-\x05]": ("a Python pickle", _AS_CSV),
    rb"\x89HDF": ("an HDF5 file", _AS_CSV),
    rb"FEA1\0": ("a Feather file of version 1", "save it again with a newer Arrow"),
    rb"Obj\x01": ("an Avro file", _AS_CSV),
    rb"SQLite format 3\0": ("an SQLite database", "export a table as CSV"),
    rb"%PDF-": ("a PDF document", _AS_CSV),
}
_LABEL = r"[-+]?\d[\d.,:]*"
_LINES = {
    rf"{_LABEL}(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*\s*(#.*)?": (
        r"\s\d+:",
        "in LIBSVM format",
        _AS_SAMPLES,
    ),
    rf"{_LABEL}(\s[^|]*)?\|.*": (
        r"\|\S*(\s+[^\s|]+)*\s+[^\s|]+:|\|\w+ \w|\| \w+ \w",
        "in Vowpal Wabbit (VW) format",
        _AS_SAMPLES,
    ),
    r"__label__\S+\s.*": ("__label__", "in fastText format", "save its labels and texts as CSV"),
}
"""What every line is like, what some line has, and the answer."""
_ARFF = re.compile(r"(?:\s|%.*\n)*+@relation\s", re.I)
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html)\b", re.I)
_JSON = re.compile(r'(?:\s|//.*\n|```.*\n)*+(?:\{\s*["}]|\[\s*(?://.*\n\s*)*[\[{\]])')


def format_of(source: Source, options: FileOptions) -> Format:
    with source.binary() as stream:
        start = stream.read(_HEAD)
    for form, magic in _COLUMNAR.items():
        if re.match(magic, start):
            return form
    for magic, answer in _BINARY.items():
        if re.match(magic, start, re.S):
            raise _not_read(options, *answer)
    if options.delimiter is not None:
        return "delimited"
    with source.text() as text:
        head = text.read(_HEAD)
    if _JSON.match(head):
        return "JSON"
    if options.header is None:
        _refuse_learners_formats(head, options)
    return "delimited"


def unit_of(form: str) -> str:
    """What a place in a file of this format is counted in."""
    return "row" if form in _COLUMNAR else "line"


def _refuse_learners_formats(head: str, options: FileOptions) -> None:
    if _ARFF.match(head) or (len(head) == _HEAD and re.fullmatch(r"(\s*%.*)++\s*", head)):
        way_out = "put the attributes' names above the rows after @data, and save those as CSV"
        raise _not_read(options, "in Weka's ARFF format", way_out)
    if _MARKUP.match(head):
        raise _not_read(options, "XML or a web page", _AS_CSV)
    whole = head if len(head) < _HEAD else head.rpartition("\n" if "\n" in head else " ")[0]
    lines = [line for line in map(str.strip, whole.split("\n")) if line and line[0] != "#"]
    for every, (some, *answer) in _LINES.items():
        if all(re.fullmatch(every, line) for line in lines) and re.search(some, whole):
            raise _not_read(options, *answer)


def _not_read(options: FileOptions, what: str, way_out: str) -> InvalidInput:
    return InvalidInput(f"the {options.subject} is {what}, which is not read; {way_out}")
