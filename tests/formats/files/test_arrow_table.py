"""Parquet and Arrow give what the same table gives as CSV, but their declared types win."""

import contextlib
import gzip
import io
import random
from datetime import date, time, timedelta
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
        "small": np.array([0.5, 0.25, 0.75, 4], np.float32),
        "count": pd.array([1, None, 3, 4], "Int64"),
        "price": [Decimal("1.250")] * 4,
        "member": [True, False, True, True],
        "zip": ["02134", "94110", None, "94110"],
        "city": pd.Categorical(["Zürich", None, "Oslo", "Oslo"]),
        "day": [date(2026, 3, 2)] * 4,
        "took": pd.to_timedelta(["3 days 06:28:00", None, "15min", "1.5s"]),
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


def from_file_and_body(read, table, form):
    data = saved(table, form)
    file, body = read(data), decode_rows(Body(data, PARQUET)).batch
    assert (features_in(body), list(body.features.types)) == (file.features, [*file.types.values()])
    return file


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("encode", [pa.array, lambda cells: pa.array(cells).dictionary_encode()])
def test_strings_stay_strings(read, form, encode):
    zips, places = ["60601", "94110", None], ["NA", "null", "[1]"]
    table = {"zip": encode(zips), "place": encode(places), "label": encode(["NA", "EU", "NA"])}
    file = from_file_and_body(read, table, form)
    assert file.types == {"zip": "category", "place": "category"}
    assert (file.column("zip"), file.column("place")) == (zips, places)
    assert file.labels == ["NA", "EU", "NA"]


def test_a_flag_beats_the_type_in_the_file(read):
    data = saved({"s": ["1.50", "NA"], "n": [7, 8], "c": ["NA", "x"], "label": [0, 1]})
    file = read(data, types={"s": "number", "n": "category"}, missing=("NA",))
    assert file.features == [{"s": 1.5, "n": "7", "c": None}, {"s": None, "n": "8", "c": "x"}]


@pytest.mark.parametrize("form", WRITERS)
def test_a_category_of_numbers_is_a_category_and_sentences_are_text(read, form):
    frame = pd.DataFrame({"shop": pd.Categorical([4, 9]), "note": "call me back today", "label": 1})
    file = from_file_and_body(read, frame, form)
    assert (file.types, file.column("shop")) == ({"shop": "category", "note": "text"}, ["4", "9"])


def test_a_time_does_not_depend_on_its_neighbours(read):
    at = pd.to_datetime(["2026-05-04 00:00", "2026-05-05 00:00", "2026-05-05 09:00"]).as_unit("ms")
    frame = pd.DataFrame({"at": at, "label": 1})
    assert read(saved(frame[:2])).features == read(saved(frame)).features[:2]
    assert read(saved(frame), time="at").each("times") == [time.timestamp() for time in at]


@pytest.mark.parametrize("kind", [pa.int64(), pa.uint64(), pa.decimal128(38, 0)], ids=str)
def test_long_ids_stay_exact(read, kind):
    ids = [3, None, 2**62, 2**62 + 1]
    table = {"user": pa.array(ids, kind), "row": pa.array(ids, kind), "x": [0.5] * 4}
    file = read(saved(table | {"label": [0, 1, 0, 1]}), id="row")
    assert file.column("user") == [None if one is None else str(one) for one in ids]
    assert file.each("ids") == [str(one or "") for one in ids]


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize(
    "labels", [pa.array(["a", None]).dictionary_encode(), [1.0, np.nan], [True, None]]
)
def test_a_null_label_is_refused_at_its_row(read, form, labels):
    with pytest.raises(InvalidInput, match=r"^row 2, column 'label': the label is missing"):
        read(saved({"x": [1, 2], "label": labels}, form))


def test_a_map_is_an_object(read):
    cells = pa.array([[("a", 1.5), ("b", 2)], [("b", 3)]], pa.map_(pa.string(), pa.float64()))
    assert read(saved({"m": cells, "label": [0, 1]})).features == [
        {"m.a": 1.5, "m.b": 2},
        {"m.b": 3},
    ]


def test_strings_that_are_durations_or_times_with_gaps_are_read_as_such(read):
    table = {"took": ["00:01:30", "NaT", "PT2M"], "at": ["NaT", "NaT", "2026-05-04"]}
    file = read(saved(table | {"label": [0, 1, 0]}))
    assert (file.types, file.column("took")) == ({"took": "number", "at": "time"}, [90, None, 120])


def test_a_list_may_hold_any_of_arrows_values_and_be_declared_a_category(read):
    item = {"price": Decimal("1.25"), "took": timedelta(minutes=1), "gap": np.nan, "raw": b"x"}
    data = saved({"items": [[item]], "tags": [["a"]], "label": [1]})
    (row,) = read(data, types={"tags": "category"}).features
    own = {"items.0.price": 1.25, "items.0.took": 60, "items.0.gap": None, "items.0.raw": "x"}
    assert row == own | {"tags": "a"}
