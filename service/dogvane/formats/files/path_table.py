"""From a path to its bytes, and from those to a table, whatever its format."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from typing import IO

from dogvane.errors import InvalidInput
from dogvane.formats.files.chunks import Table
from dogvane.formats.files.delimited import Delimited
from dogvane.formats.files.formats import Format, format_of, unit_of
from dogvane.formats.files.options import FileOptions, InvalidLine
from dogvane.formats.files.records import Records
from dogvane.formats.files.source import Source


@contextmanager
def opened(
    given: str | os.PathLike[str] | bytes, options: FileOptions
) -> Iterator[tuple[Source, Format]]:
    """A file or a body. While it is open, faults in a format without lines name the row."""
    with nullcontext(io.BytesIO(given)) if isinstance(given, bytes) else _seekable(given) as raw:
        source = Source(raw, options)
        form = format_of(source, options)
        try:
            yield source, form
        except InvalidLine as fault:
            raise InvalidLine(fault.reason, fault.line, fault.column, unit_of(form)) from None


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


def table_of(
    source: Source,
    form: Format,
    options: FileOptions,
    known: Sequence[str],
    advance: Callable[[], None] = lambda: None,
) -> Table:
    """`known` are names that the header is likely to have."""
    if form == "delimited":
        return Delimited(source, options, known)
    if form == "JSON":
        return Records(source, advance)
    # Imported here because it is slow to load, and most files are text.
    from dogvane.formats.files.columnar import Columnar

    return Columnar(source, options, form)
