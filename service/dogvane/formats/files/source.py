"""A file's bytes: where they come from, how they are compressed and encoded, and their format.

The format is told by the content, not by the name. One that we do not read is refused by name.
"""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import cached_property, partial
from typing import IO, Any, Literal

import chardet

from dogvane.errors import InvalidInput
from dogvane.formats.files.options import FileOptions, InvalidLine, LineTooLarge

LONGEST_RECORD = 8 * 2**20
"""The most characters in one line or one JSON value. This bounds the memory that it takes."""

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
ENCODING_BYTES = 2**24
"""chardet judges a file's encoding by this many bytes at its start."""
_OTHER_ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")

Format = Literal["delimited", "JSON", "Parquet", "Arrow"]

_HEAD_SIZE = 4096
_TYPED_FORMATS: dict[Format, bytes] = {
    "Parquet": rb"PAR1\x15",
    "Arrow": rb"ARROW1\0|\xff\xff\xff\xff",
}
_AS_CSV = "save it as CSV or Parquet"
_AS_SAMPLES = 'write each row as a line of JSON, as in {"features": {"a": 0.5}, "label": 1}'
_UNREAD_BINARY_FORMATS = {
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
_UNREAD_TEXT_FORMATS = {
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
"""By a pattern that every line fits: one that some line has, the format, and the advice."""
_ARFF = re.compile(r"(?:\s|%.*\n)*+@relation\s", re.I)
_MARKUP = re.compile(r"\s*<(\?xml|!doctype|html)\b", re.I)
_JSON = re.compile(r'(?:\s|//.*\n|```.*\n)*+(?:\{\s*["}]|\[\s*(?://.*\n\s*)*[\[{\]])')


class Source:
    """An open file, which can be read from its start as often as needed."""

    def __init__(self, raw: IO[bytes], options: FileOptions) -> None:
        """`raw` must be seekable. It stays the caller's to close."""
        self.raw = raw
        self._options = options
        self.size = raw.seek(0, io.SEEK_END)
        raw.seek(0)
        start = raw.read(16)
        found = (name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, start))
        self.compression = next(found, None)
        if self.compression and options.over_http:
            # The server limits what Content-Encoding may unpack to, and nothing here would.
            raise InvalidInput("the body is compressed; send gzip, with Content-Encoding: gzip")
        self.format = _format_of(self, options)
        self.unit = "row" if self.format in _TYPED_FORMATS else "line"
        """What messages call a place in this file."""

    @cached_property
    def encoding(self) -> str:
        if self._options.encoding:
            return self._options.encoding
        with self.binary() as stream:
            found = chardet.detect(
                stream.read(ENCODING_BYTES),
                max_bytes=ENCODING_BYTES,
                include_encodings=("ascii", "utf-8", "utf-8-sig", *_OTHER_ENCODINGS),
                compat_names=False,
            )["encoding"]
        return found if found in _OTHER_ENCODINGS else "utf-8"

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The text from its start, with every line end as \\n."""
        try:
            with self._text("strict") as text:
                yield text
        except UnicodeError:
            raise InvalidLine(
                f"it is not valid {self.encoding}; mend it, or name the"
                f" file's encoding with {self._options.flag('encoding', 'NAME')}",
                self._undecodable_line(),
            ) from None

    @contextmanager
    def binary(self) -> Iterator[Any]:
        """The bytes from their start, unpacked."""
        self.raw.seek(0)
        if self.compression is None:
            yield self.raw
            return
        try:
            yield _COMPRESSIONS[self.compression][1](self.raw)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InvalidInput(f"the {self.compression} file is damaged: {error}") from None

    @contextmanager
    def _text(self, errors: str) -> Iterator[IO[str]]:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with self.binary() as stream:
            text = io.TextIOWrapper(stream, encoding, errors)
            try:
                yield text
            finally:
                if not text.closed:
                    text.detach()

    def _undecodable_line(self) -> int:
        with suppress(UnicodeError), self._text("replace") as text:
            lines = enumerate(iter(partial(text.readline, LONGEST_RECORD), ""), 1)
            return next((number for number, line in lines if "\ufffd" in line), 1)
        return 1  # The codec utf-16 fails at once if the byte-order mark is missing.


@contextmanager
def opened(given: str | os.PathLike[str] | bytes, options: FileOptions) -> Iterator[Source]:
    """Open a path or a request's body. Errors raised meanwhile name a line or a row, as suits."""
    with nullcontext(io.BytesIO(given)) if isinstance(given, bytes) else _seekable(given) as raw:
        source = Source(raw, options)
        try:
            yield source
        except InvalidLine as fault:
            raise InvalidLine(fault.reason, fault.line, fault.column, source.unit) from None
        except LineTooLarge as fault:
            raise LineTooLarge(fault.reason, fault.line, source.unit) from None


@contextmanager
def _seekable(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """A file, or standard input for `-`. A pipe is copied, since a file is read more than once."""
    with ExitStack() as stack:
        try:
            raw = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
        except OSError as error:
            raise InvalidInput(f"cannot read {os.fspath(path)!r}: {error.strerror}") from None
        if path == "-" or not raw.seekable():
            copy = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(raw, copy)
            raw = copy
        yield raw


def _format_of(source: Source, options: FileOptions) -> Format:
    with source.binary() as stream:
        start = stream.read(_HEAD_SIZE)
    for form, magic in _TYPED_FORMATS.items():
        if re.match(magic, start):
            return form
    for magic, answer in _UNREAD_BINARY_FORMATS.items():
        if re.match(magic, start, re.S):
            raise _not_read(options, *answer)
    if options.delimiter is not None:
        return "delimited"
    with source.text() as text:
        head = text.read(_HEAD_SIZE)
    if _JSON.match(head):
        return "JSON"
    if options.header is None:
        _refuse_other_text_formats(head, options)
    return "delimited"


def _refuse_other_text_formats(head: str, options: FileOptions) -> None:
    if _ARFF.match(head) or (len(head) == _HEAD_SIZE and re.fullmatch(r"(\s*%.*)++\s*", head)):
        way_out = "put the attributes' names above the rows after @data, and save those as CSV"
        raise _not_read(options, "in Weka's ARFF format", way_out)
    if _MARKUP.match(head):
        raise _not_read(options, "XML or a web page", _AS_CSV)
    whole = head if len(head) < _HEAD_SIZE else head.rpartition("\n" if "\n" in head else " ")[0]
    lines = [line for line in map(str.strip, whole.split("\n")) if line and line[0] != "#"]
    for every, (some, *answer) in _UNREAD_TEXT_FORMATS.items():
        if all(re.fullmatch(every, line) for line in lines) and re.search(some, whole):
            raise _not_read(options, *answer)


def _not_read(options: FileOptions, what: str, way_out: str) -> InvalidInput:
    return InvalidInput(f"the {options.subject} is {what}, which is not read; {way_out}")
