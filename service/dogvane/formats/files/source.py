"""A file's bytes and its text, whatever their compression and encoding, as often as asked."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import chain, filterfalse
from typing import IO, Any

import chardet

from dogvane.errors import InvalidInput
from dogvane.formats.files.options import FileOptions, InvalidLine

LONGEST_RECORD = 8 * 2**20
"""In characters. It bounds the memory that one line, or one JSON value, can take."""

_COMPRESSIONS: dict[str, tuple[bytes, Callable[[IO[bytes]], Any]]] = {
    "gzip": (rb"\x1f\x8b", gzip.open),
    "bzip2": (rb"BZh[1-9]1AY&SY", bz2.open),
    "xz": (rb"\xfd7zXZ\x00", lzma.open),
}
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16le", "utf-16be", "utf-32", "cp1252")
_BLOCK_BYTES = 2**16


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

    @property
    def position(self) -> int:
        """How many of the `size` bytes have been read."""
        return self._raw.tell()

    @cached_property
    def encoding(self) -> str:
        if self._options.encoding:
            return self._options.encoding
        found = chardet.detect(self._sample(), include_encodings=_ENCODINGS, compat_names=False)
        return found["encoding"] or "cp1252"

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        """The text from its start, with every line end as \\n."""
        try:
            with self._text("strict") as text:
                yield text
        except UnicodeError:
            raise InvalidLine(
                f"it is not valid {self.encoding.removesuffix('-sig')}; mend it, or name the"
                f" file's encoding with {self._options.flag('encoding', 'NAME')}",
                self._undecodable_line(),
            ) from None

    @contextmanager
    def binary(self) -> Iterator[Any]:
        """The bytes from their start, unpacked."""
        self._raw.seek(0)
        if self.compression is None:
            yield self._raw
            return
        try:
            yield _COMPRESSIONS[self.compression][1](self._raw)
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

    def _sample(self) -> bytes:
        """A block that ends with the first line beyond ASCII, however deep in the file that is."""
        with self.binary() as stream:
            blocks = iter(partial(stream.read, _BLOCK_BYTES), b"")
            first = next(blocks, b"")
            block = next(filterfalse(bytes.isascii, chain([first], blocks)), first)
            # Without its first word, since chardet takes a header such as BMI for a bitmap's.
            return bytes(re.findall(rb"\A(?:\w\w)*([\0-\x7f]*.*)", block + next(blocks, b""))[0])

    def _undecodable_line(self) -> int:
        with suppress(UnicodeError), self._text("replace") as text:
            lines = enumerate(iter(partial(text.readline, LONGEST_RECORD), ""), 1)
            return next((number for number, line in lines if "\ufffd" in line), 1)
        return 1  # UTF-16 without its mark fails whatever `errors` says.
