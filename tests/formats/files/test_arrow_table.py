"""Parquet and Arrow give what the same table gives as CSV."""

import contextlib
import gzip
import io
import random
from datetime import date, time
from decimal import Decimal
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, ipc, parquet

from dogvane.errors import DogvaneError, InvalidInput, TooLarge
from dogvane.formats.bodies.decoder import ARROW, PARQUET, Body, decode_rows
from dogvane.formats.files import arrow_table
from tests.support.rows import features_in


def write_stream(table, sink):
    with ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, max_chunksize=2)


WRITERS = {
    "Parquet": partial(parquet.write_table, row_group_size=2),
    "Feather": feather.write_feather,
    "Arrow stream": write_stream,
}
FRAME = pd.DataFrame(
    {
        "amount": [0.1, None, 1e22, 1.25],
        "small": np.array([0.1, 0.2, 0.3, 0.4], np.float32),
        "count": pd.array([1, None, 3, 4], "Int64"),
        "price": [Decimal("1.250")] * 4,
        "member": [True, False, True, True],
        "zip": ["02134", "94110", None, "94110"],
        "city": pd.Categorical(["Zürich", None, "Oslo", "Oslo"]),
        "day": [date(2026, 3, 2)] * 4,
        "due": pd.to_datetime(["2026-03-02", None, "2026-03-04", "2026-03-05"]),
        "opens": [time(9, 30)] * 4,
        "label": ["a", "b", "a", "b"],
    },
    index=[5, 3, 9, 1],
)


def saved(table, form="Parquet"):
    WRITERS[form](pa.table(table), sink := io.BytesIO())
    return sink.getvalue()


@pytest.mark.parametrize("form", WRITERS)
def test_a_frame_gives_the_rows_of_its_csv_from_a_file_and_a_body(read, form):
    expected, data = read(FRAME.to_csv()), saved(FRAME, form)
    for file in (read(data), read(gzip.compress(data))):
        assert (file.features, file.labels) == (expected.features, expected.labels)
        assert list(file.types.items()) == list(expected.types.items())
    body = decode_rows(Body(data, PARQUET if form == "Parquet" else ARROW)).batch
    assert features_in(body) == expected.features


def test_structs_lists_and_zones_are_read_as_in_json(read):
    at = pd.to_datetime(["2026-03-02T09:15:00Z"]).as_unit("s").tz_convert("Pacific/Auckland")
    table = {"at": at, "card": [{"k": "4242", "v": [0.5, 2]}], "tags": [["é"]], "y": [{"is": True}]}
    (row,) = read(saved(table, "Feather"), label="y.is").features
    at = "2026-03-02T22:15:00+13:00"
    assert row == {"at": at, "card.k": "4242", "card.v.0": 0.5, "card.v.1": 2, "tags": "é"}


def test_midnight_keeps_its_hour_among_other_times(read):
    at = pd.to_datetime(["2026-03-02 00:00"] * 3 + ["2026-03-02 09:00"]).as_unit("s")
    file = read(saved(pd.DataFrame({"at": at, "label": 1}), "Feather"))
    assert file.column("at")[0] == "2026-03-02T00:00:00"


def test_a_fault_names_its_row_or_its_column(read):
    with pytest.raises(InvalidInput, match=r"^row 3, column 'x': 'inf'"):
        read(saved({"x": [1, 2, np.inf], "label": [1, 0, 1]}))
    data = saved({"x": [1], "image": [b"\xff\xd8"], "label": [1]})
    with pytest.raises(InvalidInput, match=r"'image' holds 'binary'.*--ignore image"):
        read(data)
    assert read(data, ignore=("image",)).features == [{"x": 1}]


@pytest.mark.parametrize("form", WRITERS)
def test_damage_is_an_error_of_ours_or_goes_unnoticed(read, form):
    data, rng = saved(FRAME, form), random.Random(0)
    with pytest.raises(InvalidInput, match="damaged or cut short"):
        read(data[: len(data) // 3])
    for _ in range(40):
        damaged = bytearray(data)
        damaged[rng.randrange(8, len(data))] = rng.randrange(256)
        with contextlib.suppress(DogvaneError):
            decode_rows(Body(bytes(damaged), PARQUET))


@pytest.mark.parametrize("write", [parquet.write_table, feather.write_feather])
@pytest.mark.parametrize(
    "values",
    [pa.array([0] * 100_000), pa.array(["x" * 50_000] * 100).dictionary_encode()],
    ids=["many rows", "a long string repeated"],
)
def test_a_small_body_may_not_unpack_without_bound(monkeypatch, write, values):
    monkeypatch.setattr(arrow_table, "MOST_UNPACKED_BYTES", 2**20)
    write(pa.table({"x": values, "label": [1] * len(values)}), sink := io.BytesIO())
    with pytest.raises(TooLarge, match="unpacks to more than 1 MiB"):
        decode_rows(Body(sink.getvalue(), PARQUET))


def test_a_long_file_is_read_in_parts(read, monkeypatch):
    monkeypatch.setattr(arrow_table, "CHUNK_CELLS", 2048)
    table = pa.table({"x": range(3000), "label": [1] * 3000})
    parquet.write_table(table, sink := io.BytesIO())
    file = read(sink.getvalue())
    assert (len(file.batches), file.column("x"), file.lines[-1]) == (3, list(range(3000)), 3000)
