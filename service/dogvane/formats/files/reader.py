"""Files as people save them: CSV and its kin, Parquet, Arrow, JSON and JSON Lines.

    with read_file("payments.csv", FileOptions(label="fraud"), settings={"window": 500}) as file:
        model = Model(parse_settings(file.settings, Limits()))
        for batch in file.batches():
            model.learn(batch)

`read_file` reads and checks the whole file before it gives a single batch. The rows wait in a
temporary file meanwhile, so memory is constant, and what is given is exactly what was checked.
"""

import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import msgspec
import numpy as np

from dogvane.errors import InvalidInput, InvalidSample
from dogvane.features.notes import sprawl
from dogvane.features.schema import Schema
from dogvane.formats.files.json_objects import JsonTable, holds_samples
from dogvane.formats.files.json_samples import JsonSamples
from dogvane.formats.files.label_column import BINARY_WORDS
from dogvane.formats.files.names import name_key
from dogvane.formats.files.notes import describe
from dogvane.formats.files.options import FileOptions, by_lines, options_of_query
from dogvane.formats.files.roles import roles_of
from dogvane.formats.files.source import Source, opened
from dogvane.formats.files.table import read_table, table_of
from dogvane.formats.files.task import SampleFile, Spool, Task
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.batch import Batch
from dogvane.samples.labels import class_key
from dogvane.samples.limits import Limits
from dogvane.samples.rows import joined

__all__ = ["FileOptions", "Progress", "SampleFile", "decode_table", "read_file"]

Progress = Callable[[int, int], None]
"""Called with the number of bytes read so far, and the file's size."""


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
    options, limits, given = options or FileOptions(), limits or Limits(), dict(settings or {})
    with tempfile.SpooledTemporaryFile(2**22) as spooled:
        with opened(path, options) as source:

            def advance() -> None:
                if progress is not None:
                    progress(source.raw.tell(), source.size)

            known = schema or _new_schema(given, limits)
            task = Task(options, known, labelled, Spool(spooled), advance, is_new=schema is None)
            file = _read(source, task, given)
            _check(file, schema, limits)
        yield file


def decode_table(
    body: bytes,
    query: Mapping[str, str],
    schema: Schema | None,
    labelled: bool,
    charset: str | None,
) -> tuple[Batch, list[str]]:
    """A CSV, Parquet or Arrow body, read as a file would be, and the notes on how it was read."""
    options = options_of_query(query, charset)
    task = Task(options, schema or _new_schema({}, Limits()), labelled, Spool(), is_new=not schema)
    with opened(body, options) as source:
        if source.format == "JSON":
            raise InvalidInput(
                "the body is JSON; send it as application/json or application/x-ndjson"
            )
        file = _read(source, task, {})
    return joined(list(file.batches())), file.how_read


def _new_schema(settings: dict[str, Any], limits: Limits) -> Schema:
    if settings.get("positive") is not None:
        settings.setdefault("classes", "open")
    # The default label can be checked only once the file has shown what its classes are.
    parsed = parse_settings({k: v for k, v in settings.items() if k != "default_label"}, limits)
    default = settings.get("default_label")
    return Schema(msgspec.structs.replace(parsed, default_label=default), limits)


def _read(source: Source, task: Task, settings: dict[str, Any]) -> SampleFile:
    """Read every row, and add to `settings` those that the file calls for."""
    file = _read_rows(source, task)
    if not task.spool.rows or (file.labels and not file.labels.values):
        what = "rows with a label" if file.labels and file.labels.unlabelled else "rows"
        raise InvalidInput(f"the {task.options.subject} has no {what}")
    if file.labels is not None:
        named = task.schema.settings.classes is not None
        file.labels.settle(None if task.is_new and not named else named)
        if file.labels.binary is None:
            settings.setdefault("classes", "open")
        elif isinstance(default := settings.get("default_label"), str):
            # A binary model takes 0 as its default, but not the file's word for that, such as no.
            settings["default_label"] = BINARY_WORDS.get(class_key(default), default)
    if file.time is not None and file.types.get(file.time, "time") == "time":
        settings["time"] = file.time
    if file.declare:
        settings["types"] = {**file.declare, **(settings.get("types") or {})}
    if file.ignored:
        settings["ignore"] = list(dict.fromkeys([*(settings.get("ignore") or ()), *file.ignored]))
    file.settings = settings
    file.summary, file.notes = describe(source, task, file)
    return file


def _read_rows(source: Source, task: Task) -> SampleFile:
    wrapped = source.format == "JSON" and holds_samples(source)
    if not wrapped:
        table = table_of(source, task.options, task.schema.names, task.advance)
        nested = table.nested if isinstance(table, JsonTable) else ()
        if set(map(name_key, nested)) <= set(map(name_key, task.options.ignore)) - task.parents:
            return read_table(table, task, roles_of(table, task))
    samples = JsonSamples(source, task, wrapped)
    return read_table(samples, task, samples.roles)


def _check(file: SampleFile, schema: Schema | None, limits: Limits) -> None:
    """Check every batch against a copy of the schema, which grows as the model's will."""
    if schema is None:
        schema = Schema(parse_settings(file.settings, limits), limits)
    else:
        schema = schema.copy()
        schema.declare(file.declare)
    for part in file.parts():
        with by_lines(part.lines):
            if part.times is not None and part.label_times is not None:
                for row in np.flatnonzero(part.label_times < part.times).tolist():
                    raise InvalidSample("the label's time is before the time of its event", row)
            growth = schema.check(part.batch)
        if growth is not None:
            file.notes += sprawl(growth, schema, part.batch)
            schema.extend(growth)
