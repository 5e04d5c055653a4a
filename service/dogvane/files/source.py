"""A file's bytes as text, whatever their compression, encoding and line ends, as often as asked."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from dogvane.errors import InvalidInput
from dogvane.files.options import FileOptions, InvalidLine

LONGEST_RECORD = 8 * 2**20
"""In characters. It bounds the memory that one line, or one JSON value, can take."""

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
_OTHER_FORMATS = {
    b"PK\x03\x04": "a workbook or a zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"PAR1\x15": "a Parquet file",
    b"\x28\xb5\x2f\xfd": "compressed with zstd",
    b"\x93NUMPY": "a NumPy array",
    b"%PDF-": "a PDF document",
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_UNDECODED = re.compile("[\ud800-\udfff]")


class WrongEncoding(Exception):
    """The file was not UTF-8 after all. `Source.encoding` has changed: read it again."""


class Source:
    def __init__(self, raw: IO[bytes], options: FileOptions) -> None:
        """`raw` must be seekable. It stays the caller's to close."""
        self._raw = raw
        self._options = options
        self.size = raw.seek(0, io.SEEK_END)
        raw.seek(0)
        start = raw.read(16)
        found = (name for name, (magic, _) in _COMPRESSIONS.items() if re.match(magic, start))
        self.compression = next(found, None)
        if self.compression and options.over_http:
            # Only the server's own decompression is bounded.
            raise InvalidInput("the body is compressed; send gzip, with Content-Encoding: gzip")
        with self._bytes() as stream:
            start = stream.read(512)
        for magic, what in _OTHER_FORMATS.items():
            if start.startswith(magic):
                raise InvalidInput(f"the file is {what}; save it as CSV or JSON Lines")
        evident = _evident_encoding(start)
        self._guessed = not (options.encoding or evident)
        self.encoding = options.encoding or evident or "utf-8"

    @property
    def position(self) -> int:
        """How many of the `size` bytes have been read."""
        return self._raw.tell()

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The text from its start, with every line end as \\n."""
        try:
            with self._text("strict") as text:
                yield text
        except UnicodeError:
            raise self._undecodable() from None

    @contextmanager
    def _text(self, errors: str) -> Iterator[IO[str]]:
        encoding = "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding
        with self._bytes() as stream:
            text = io.TextIOWrapper(stream, encoding, errors)
            try:
                yield text
            finally:
                if not text.closed:
                    text.detach()

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        self._raw.seek(0)
        if self.compression is None:
            yield self._raw
            return
        try:
            yield _COMPRESSIONS[self.compression][1](self._raw)
        except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
            raise InvalidInput(f"the {self.compression} file is damaged: {error}") from None

    def _undecodable(self) -> Exception:
        """Windows-1252 is assumed only if no part of the file reads as UTF-8 beyond ASCII."""
        line, found, has_utf8 = 1, False, False
        utf8 = self.encoding == "utf-8"
        try:
            with self._text("surrogateescape" if utf8 else "replace") as text:
                while part := text.read(2**20):
                    wrong = (_UNDECODED if utf8 else re.compile("\ufffd")).search(part)
                    if not found:
                        line += part.count("\n", 0, wrong.start() if wrong else len(part))
                    found = found or bool(wrong)
                    has_utf8 = has_utf8 or not _UNDECODED.sub("", part).isascii()
        except UnicodeError:
            pass  # UTF-16 without its mark fails whatever `errors` says, and at line 1.
        if self._guessed and not has_utf8:
            self.encoding, self._guessed = "cp1252", False
            return WrongEncoding()
        return InvalidLine(
            f"it is not valid {self.encoding.removesuffix('-sig')};"
            f" mend it, or name the file's encoding with {self._options.flag('encoding', 'NAME')}",
            line,
        )


def _evident_encoding(start: bytes) -> str | None:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) > len(start) / 8 > min(even, odd) * 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None
