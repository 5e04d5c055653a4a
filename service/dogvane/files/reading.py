"""Files as people save them: CSV and its kin, JSON and JSON Lines.

    with read_file("payments.csv", FileOptions(label="fraud"), settings={"window": 500}) as file:
        model = Model(parse_settings(file.settings, Limits()))
        for batch in file.batches():
            model.learn(batch)

`read_file` reads and checks the whole file before it gives a single batch. The rows wait in a
temporary file meanwhile, so memory is constant, and what is given is exactly what was checked.
"""

import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import IO, Any

from dogvane.errors import InvalidInput, InvalidSample, TooLarge
from dogvane.features.schema import Schema
from dogvane.files.delimited import Delimited
from dogvane.files.formats import format_of
from dogvane.files.joining import joined
from dogvane.files.json_samples import read_samples
from dogvane.files.options import FileOptions, InvalidLine, options_of_query
from dogvane.files.records import Records, holds_samples
from dogvane.files.source import Source
from dogvane.files.spool import Part, Spool
from dogvane.files.summary import describe
from dogvane.files.table import read_table
from dogvane.files.task import Findings, Task
from dogvane.model.validation import parse_settings
from dogvane.samples.batch import Batch, Cells
from dogvane.samples.limits import Limits
from dogvane.settings import Settings

__all__ = ["FileOptions", "InvalidLine", "SampleFile", "decode_csv", "read_file"]

Progress = Callable[[int, int], None]
"""Told how many bytes have been read, and of how many."""


class SampleFile:
    """A file that has been read to its end and found good."""

    def __init__(
        self, source: Source, task: Task, found: Findings, settings: dict[str, Any]
    ) -> None:
        self._spool = task.spool
        self._found = found
        self.rows = task.spool.rows
        self.types = found.types
        """The type of each feature, in the file's order."""
        labels = found.labels
        self.label = labels and labels.name
        self.classes = labels.values if labels and labels.binary is None else None
        """As they are first spelled; None if the labels are binary."""
        self.settings = settings
        """For a new model: the settings that were given, and those that the file calls for."""
        self.declare = found.declare
        """Types that a model which exists must be told before it is sent the batches."""
        self.summary, self.notes = describe(source, task, found)
        """Lines for people: what was inferred, and what deserves a look."""

    def batches(self) -> Iterator[Batch]:
        """The rows in order, a megabyte or so at a time. It may be called again."""
        return (part.batch for part in self.parts())

    def parts(self) -> Iterator[Part]:
        """The batches, each with its rows' lines and ids."""
        for part in self._spool:
            yield part._replace(batch=self._finished(part.batch))

    def _finished(self, batch: Batch) -> Batch:
        """Add what only the whole file could tell: the types, and what the labels mean."""
        rows, labels = batch.features, batch.labels
        if self._found.is_table and isinstance(rows, Cells):
            rows = replace(rows, types=tuple(self.types.values()))
        if labels is not None and self._found.labels is not None:
            labels = self._found.labels.labels(labels.codes)
        return Batch(rows, labels, batch.weights)


@contextmanager
def read_file(
    path: str | os.PathLike[str],
    options: FileOptions | None = None,
    *,
    settings: Mapping[str, Any] | None = None,
    schema: Schema | None = None,
    limits: Limits | None = None,
    labelled: bool = True,
    progress: Progress | None = None,
) -> Iterator[SampleFile]:
    """Read a file, or standard input for `-`, and check that a model would take all of it.

    The model is the one with this `schema`, or else a new one with these `settings` and `limits`.
    A fault is an InvalidInput that names the line, the column and the flag that settles it.
    """
    limits = limits or Limits()
    with ExitStack() as stack:
        spool = Spool(stack.enter_context(tempfile.SpooledTemporaryFile(2**22)))
        with _seekable(path) as raw:
            source = Source(raw, options := options or FileOptions())
            given = dict(settings or {})
            file = _read(source, spool, options, given, limits, schema, labelled, progress)
        _check(file, schema, limits)
        yield file


def decode_csv(
    body: bytes,
    query: Mapping[str, str],
    schema: Schema | None,
    labelled: bool,
    charset: str | None,
) -> Batch:
    """A `text/csv` body, read as a file would be."""
    options = options_of_query(query, charset)
    source = Source(io.BytesIO(body), options)
    file = _read(source, Spool(io.BytesIO()), options, {}, Limits(), schema, labelled, None)
    return joined(list(file.batches()))


@contextmanager
def _seekable(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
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


def _read(
    source: Source,
    spool: Spool,
    options: FileOptions,
    settings: dict[str, Any],
    limits: Limits,
    schema: Schema | None,
    labelled: bool,
    progress: Progress | None,
) -> SampleFile:
    named = schema.settings.classes is not None if schema else None
    if schema is None:
        if settings.get("positive") is not None:
            settings.setdefault("classes", "open")
        declared = parse_settings(settings, limits) if settings else Settings()
        schema, named = Schema(declared, limits), (declared.classes is not None or None)

    def advance() -> None:
        if progress is not None:
            progress(source.position, source.size)

    task = Task(options, schema, labelled, spool, advance)
    found = _read_any(source, task)
    if not spool.rows:
        what = "rows with a label" if found.labels and found.labels.skipped else "rows"
        raise InvalidInput(f"the {options.subject} has no {what}")
    if found.labels is not None:
        found.labels.settle(named)
        if found.labels.binary is None:
            settings.setdefault("classes", "open")
    if found.declare:
        settings["types"] = {**found.declare, **(settings.get("types") or {})}
    return SampleFile(source, task, found, settings)


def _read_any(source: Source, task: Task) -> Findings:
    options = task.options
    if format_of(source, options) == "delimited":
        return read_table(Delimited(source, options, task.schema.names), task)
    if options.over_http:
        raise InvalidInput("the body is JSON; send it as application/json or application/x-ndjson")
    if holds_samples(source):
        return read_samples(source, task)
    records = Records(source, options, task.advance)
    if not records.names:
        raise InvalidInput("the file has no rows")
    return read_table(records, task)


def _check(file: SampleFile, schema: Schema | None, limits: Limits) -> None:
    """Grow a copy of the schema by every batch, as the model will."""
    if schema is None:
        schema = Schema(parse_settings(file.settings, limits), limits)
    else:
        schema = schema.copy()
        schema.declare(file.declare)
    for batch, lines, *_ in file.parts():
        try:
            growth = schema.check(batch)
        except InvalidSample as error:
            raise InvalidLine(error.reason, int(lines[error.row]), error.feature) from None
        except TooLarge as error:
            if not (sample := re.match(r"sample (\d+)", str(error))):
                raise
            rest = str(error)[sample.end() :]
            raise TooLarge(f"line {lines[int(sample[1]) - 1]}{rest}") from None
        if growth is not None:
            schema.extend(growth)
