"""Parquet and Arrow tables as chunks of cells. The types that they declare are kept.

Numbers, lists and maps stay Arrow arrays. Times become ISO strings, as a batch holds them.
"""

import base64
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import ipc, parquet

from dogvane.errors import InvalidInput, TooLarge, quoted
from dogvane.formats.files.chunks import Chunk, Stored, Table, strings_of, tidy
from dogvane.formats.files.header import check_width
from dogvane.formats.files.options import FileOptions
from dogvane.formats.files.source import Source

CHUNK_CELLS = 2**18
MOST_UNPACKED_BYTES = 2**27
"""Of a request's body, counting at least `_CELL_BYTES` a value. A few bytes can stand for any
number of rows."""

_CELL_BYTES = 16
_TYPES: dict[Stored, tuple[str, ...]] = {
    "number": ("int", "uint", "halffloat", "float", "double", "decimal", "bool", "duration"),
    "string": ("string", "binary", "extension<arrow.uuid>"),
    "category": ("dictionary",),
    "time": ("timestamp", "date"),
    "nested": ("list", "fixed_size_list", "map"),
}
"""How the names of Arrow's types begin."""
_INDEX = re.compile(r"__index_level_\d+__")
_UNPACKED_BUFFER = re.compile(rb"(.{8})(?:\x04\x22\x4d\x18|\x28\xb5\x2f\xfd)", re.S)
"""In an Arrow file, an LZ4 or zstd frame follows its unpacked size."""


class ArrowTable(Table):
    def __init__(self, source: Source, options: FileOptions) -> None:
        self.form, self._source, self._options = source.format, source, options
        self._noted: Any = {}
        with self._open() as (schema, _):
            flat = _flat(pa.Table.from_batches([], schema)).schema
        check_width(len(flat), options)
        self.names = list(map(tidy, flat.names))
        stored = {place: kind for place, field in enumerate(flat) if (kind := _stored(field.type))}
        # Parquet keeps a category of numbers only in the notes that Arrow or pandas leave.
        with suppress(ValueError, LookupError, TypeError, OSError, pa.ArrowException):
            noted = ipc.read_schema(pa.py_buffer(base64.b64decode(self._noted[b"ARROW:schema"])))
            for field in _flat(pa.Table.from_batches([], noted)).schema:
                if _stored(field.type) == "category":
                    stored[flat.names.index(field.name)] = "category"
        with suppress(ValueError, LookupError, TypeError, AttributeError):
            for column in (schema.pandas_metadata or {}).get("columns", ()):
                if column["pandas_type"] == "categorical":
                    place = flat.names.index(column["field_name"])
                    if not pa.types.is_temporal(_values_of(flat.types[place])):
                        stored[place] = "category"
        self.stored = stored
        if any(map(_INDEX.fullmatch, schema.names)):
            self.notes = ("the data frame's index has no name, and is left out",)

    def chunks(self, unread: frozenset[int]) -> Generator[Chunk, None, None]:
        first = 1
        with self._open() as (_, batches):
            for table in self._tables(batches):
                blank = pa.nulls(len(table), pa.string())
                columns = [
                    blank if place in unread else self._cells(column.chunk(0), place)
                    for place, column in enumerate(table.columns)
                ]
                yield Chunk(columns, np.arange(first, first := first + len(table)))

    def _tables(self, batches: Iterator[Any]) -> Iterator[Any]:
        size, step = 0, max(1024, CHUNK_CELLS // max(1, len(self.names)))
        for batch in batches:
            batch.validate(full=True)
            if self._options.over_http:
                _check_size(size := size + sum(map(_spelled_bytes, batch.columns)))
            for start in range(0, len(batch), step):
                yield _flat(pa.Table.from_batches([batch.slice(start, step)]))

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Iterator[Any]]]:
        """The schema and the batches."""
        with self._source.binary() as stream:
            try:
                yield self._parquet(stream) if self.form == "Parquet" else self._arrow(stream)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                cause = str(error).partition("\n")[0][:200]
                what = f"{self.form} {self._options.subject}"
                raise InvalidInput(f"the {what} is damaged or cut short: {cause!r}") from None

    def _parquet(self, stream: IO[bytes]) -> tuple[Any, Iterator[Any]]:
        layout = parquet.read_metadata(stream)
        check_width(layout.num_columns, self._options)
        self._noted = layout.metadata
        if self._options.over_http:
            groups = map(layout.row_group, range(layout.num_row_groups))
            parts = (group.column(n) for group in groups for n in range(group.num_columns))
            _check_size(
                sum(max(p.total_uncompressed_size, _CELL_BYTES * p.num_values) for p in parts)
            )
        # A body's strings are read as dictionaries, so that they are not expanded before the check.
        strings = [
            n
            for n in range(layout.num_columns)
            if layout.schema.column(n).physical_type == "BYTE_ARRAY"
        ]
        file = parquet.ParquetFile(
            stream,
            metadata=layout,
            read_dictionary=strings if self._options.over_http else None,
            buffer_size=2**16,
            pre_buffer=False,
        )
        rows = max(1024, CHUNK_CELLS // max(1, layout.num_columns))
        # A batch of nested dictionaries cannot span two groups of rows.
        batches = (
            batch
            for group in range(layout.num_row_groups)
            for batch in file.iter_batches(rows, [group], use_threads=False)
        )
        return parquet.ParquetFile(stream, metadata=layout).schema_arrow, batches

    def _arrow(self, stream: IO[bytes]) -> tuple[Any, Iterator[Any]]:
        if self._options.over_http:
            sizes = _UNPACKED_BUFFER.findall(stream.read())
            _check_size(sum(int.from_bytes(size, "little") for size in sizes if not any(size[6:])))
            stream.seek(0)
        is_file = stream.read(6) == b"ARROW1"
        stream.seek(0)
        if not is_file:
            reader = ipc.open_stream(stream)
            return reader.schema, iter(reader)
        file = ipc.open_file(stream)
        return file.schema, map(file.get_batch, range(file.num_record_batches))

    def _cells(self, column: Any, place: int) -> Any:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        kind = column.type
        try:
            if pa.types.is_timestamp(kind):
                return pc.strftime(column, "%Y-%m-%dT%H:%M:%S" + ("%Ez" if kind.tz else ""))
            if pa.types.is_time(kind):
                return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
            if pa.types.is_duration(kind):
                per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
                return pc.divide(column.cast(pa.int64()).cast(pa.float64(), safe=False), per_second)
            if isinstance(kind, pa.UuidType):
                return strings_of([str(value or "") for value in column.to_pylist()])
            # A decimal is rounded correctly, and a long one stays exact, only by way of its digits.
            is_native = _stored(kind) in ("number", "nested") and not pa.types.is_decimal(kind)
            return column if is_native else column.cast(pa.string())
        except (pa.ArrowException, TypeError, ValueError, OverflowError):
            name = self.names[place] or str(place + 1)
            raise InvalidInput(
                f"the column {quoted(name)} holds {quoted(str(kind))}, which is not read; turn it"
                f" into numbers or text, or pass {self._options.flag('ignore', name)}"
            ) from None


def _values_of(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def _stored(kind: Any) -> Stored | None:
    """Times and durations stay such in a dictionary."""
    kind = _values_of(kind) if pa.types.is_temporal(_values_of(kind)) else kind
    name = str(kind).removeprefix("large_")
    return next((stored for stored, names in _TYPES.items() if name.startswith(names)), None)


def _flat(table: Any) -> Any:
    """A struct's members as columns with dotted names, and no unnamed index."""
    table = table.drop_columns(list(filter(_INDEX.fullmatch, table.column_names)))
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _spelled_bytes(array: Any) -> int:
    kind, least = array.type, _CELL_BYTES * len(array)
    if least > MOST_UNPACKED_BYTES:
        return least
    if pa.types.is_dictionary(kind) and str(kind.value_type).endswith(("string", "binary")):
        lengths = pc.binary_length(array.dictionary).take(array.indices)
        return max(least, pc.sum(lengths).as_py() or 0)
    if pa.types.is_dictionary(kind):
        return least * (_spelled_bytes(array.dictionary) if kind.value_type.num_fields else 1)
    if pa.types.is_struct(kind):
        return sum(map(_spelled_bytes, array.flatten()))
    if pa.types.is_nested(kind) and hasattr(array, "values"):
        return least + _spelled_bytes(array.values)
    return int(max(least, array.nbytes))


def _check_size(size: int) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise TooLarge(
            f"the body unpacks to more than {MOST_UNPACKED_BYTES // 2**20} MiB, at"
            f" {_CELL_BYTES} bytes or more a value; send fewer rows, or use dogvane feed"
        )
