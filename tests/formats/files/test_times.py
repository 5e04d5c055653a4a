"""Times and durations in a file, as features and as the clocks of a history."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from dogvane.errors import InvalidInput
from dogvane.features.schema import Schema
from dogvane.samples.limits import Limits
from dogvane.settings import Settings
from tests.formats.files.test_tables import body, column, schema
from tests.support.rows import features_in

pytestmark = pytest.mark.usefixtures("any_chunks")


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("cell", "seconds", "iso"),
    [
        ("20260504", at(2026, 5, 4), "2026-05-04"),
        ("1777928400", at(2026, 5, 4, 21), "2026-05-04T21:00:00"),
        ("1777928400250", at(2026, 5, 4, 21) + 0.25, "2026-05-04T21:00:00.250000"),
        ("12.5", 12.5, "1970-01-01T00:00:12.500000"),
        ("04.05.2026", at(2026, 5, 4), "2026-05-04"),
        ("4 May 2026", at(2026, 5, 4), "2026-05-04"),
        ("2026-05-04 13:00:00.000 -0800", at(2026, 5, 4, 21), None),
        ("2026-05-04T23:00:00+02:00[Europe/Paris]", at(2026, 5, 4, 21), None),
    ],
)
def test_a_spelling_means_the_same_as_a_time_a_label_time_and_a_feature(read, cell, seconds, iso):
    text = f"a,b,c,label\n{cell},{cell},{cell},1\n"
    file = read(text, time="a", label_time="b", types={"c": "time"})
    assert file.each("times") == file.each("label_times") == [seconds]
    assert (file.features, file.settings) == ([{"a": iso or cell, "c": iso or cell}], {"time": "a"})
    if not cell.replace(".", "", 1).isdigit():
        assert read(column(cell)).types == {"x": "time"}


@pytest.mark.parametrize("options", [{}, {"time": "x"}], ids=["a feature", "the clock"])
@pytest.mark.parametrize(
    ("last", "first"), [("5/13/2026 8:00", "2026-05-04T07:10"), ("13/5/26", "2026-04-05T07:10")]
)
def test_one_day_above_12_settles_the_order_of_the_whole_column(read, options, last, first):
    file = read(column("5/4/2026 7:10", "5/6/2026 9:00", "5/5/2026 9:00", last), **options)
    assert (file.types, file.column("x")[0]) == ({"x": "time"}, first)
    if options:
        assert file.each("times")[0] == datetime.fromisoformat(first + "Z").timestamp()


def test_dates_that_show_no_order_need_the_flag(read):
    text = column("5/5/2026", "5/4/2026")
    with pytest.raises(InvalidInput, match=r"line 3, column 'x': '5/4/2026'.*--dates day-first"):
        read(text)
    with pytest.raises(InvalidInput, match=r"\?dates=month-first"):
        body(text)
    assert read(text, dates="day-first").column("x")[1] == "2026-04-05"
    assert features_in(body(text, ("dates", "month-first")))[1] == {"x": "2026-05-04"}
    assert read(text, types={"x": "category"}).column("x") == ["5/5/2026", "5/4/2026"]


@pytest.mark.parametrize("cell", ["46146.333333", "46146,333333"])
def test_a_spreadsheets_day_numbers_are_times_unless_they_are_among_seconds(read, cell):
    file = read(column(cell, 46147, delimiter=";"), time="x")
    assert file.each("times") == [at(2026, 5, 4, 8), at(2026, 5, 5)]
    assert "day numbers in 'x'" in file.notes
    assert read(column(46146, 46147, 90000), time="x").each("times") == [46146, 46147, 90000]


def test_another_column_may_show_the_order(read):
    file = read("t,lt,label\n5/4/2026,5/14/2026,1\n", time="t", label_time="lt")
    assert file.each("times") == [at(2026, 5, 4)]


@pytest.mark.parametrize("options", [{}, {"time": "x"}])
def test_dates_in_both_orders_are_refused(read, options):
    with pytest.raises(InvalidInput, match=r"line 3, .*month-first date, but line 2 is day-first"):
        read(column("13/5/2026", "5/14/2026"), **options)
    with pytest.raises(InvalidInput, match=r"line 2, .*but --dates month-first was given"):
        read(column("13/5/2026"), dates="month-first", **options)


def test_a_column_that_is_mostly_nat_is_a_time_with_gaps(read):
    file = read(column(*["NaT"] * 5, "2026-05-04 07:10:00", "NaT"))
    assert (file.types, file.column("x").count(None)) == ({"x": "time"}, 6)
    assert "6 values are missing" in file.notes
    assert read(column("Nat", "NAT", "Ann")).column("x") == ["Nat", "NAT", "Ann"]


def test_durations_are_seconds(read):
    file = read(column("2 days 01:00:30", "00:15:15", "NaT", "-1 days +23:59:00", "PT2M"))
    assert (file.types, file.column("x")) == ({"x": "number"}, [176_430, 915, None, -60, 120])
    assert "durations are read as seconds in 'x'" in file.notes


def test_a_model_that_learned_times_as_categories_keeps_them(read):
    known = schema(types={"x": "category"})
    cells = ["5/4/2026", "00:15:15", "NaT"]
    assert read(column(*cells), schema=known).column("x") == cells


ROWS = [
    {"id": "007", "at": "5/4/2026 7:00", "seen": "5/20/2026", "label": 1},
    {"id": str(2**63 + 1), "at": "5/5/2026 7:00", "seen": None, "label": 1},
    {"id": "c", "at": "5/6/2026 7:00", "seen": "5/21/2026", "label": None},
    {"id": "d", "at": "5/7/2026 7:00", "seen": "5/7/2026", "label": 0},
]
HISTORIES = {
    "CSV": "id,at,seen,label,n\n"
    + "".join(",".join("" if v is None else str(v) for v in r.values()) + ",1\n" for r in ROWS),
    "flat JSON": json.dumps([row | {"n": 1} for row in ROWS]),
    "nested JSON": json.dumps([row | {"n": {"m": 1}} for row in ROWS]),
    "samples": json.dumps(
        [{"features": {"at": row.pop("at"), "n": 1}} | row for row in map(dict, ROWS)]
    ),
}


@pytest.mark.parametrize("form", HISTORIES)
@pytest.mark.parametrize("settings", [{}, {"default_label": 0}], ids=str)
def test_a_history_gives_each_rows_id_time_and_label_time(read, form, settings):
    file = read(HISTORIES[form], settings=settings, id="id", time="at", label_time="seen")
    assert file.each("ids") == [row["id"] for row in ROWS]
    assert file.each("times") == [at(2026, 5, day, 7) for day in (4, 5, 6, 7)]
    assert file.each("label_times") == [at(2026, 5, 20), None, None, at(2026, 5, 8)]
    assert file.has_label == [True, False, False, True]
    assert file.column("at")[0] == "2026-05-04T07:00"
    assert (len(file.types), file.settings["time"]) == (2, "at")
    if settings:
        assert file.labels == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2026-05-04T07:00,2026-05-04T06:59", "line 3: the label's time is before"),
        ("2026-05-04T07:00,2026-05-03", "line 3: the label's time is before"),
        ("2026-05-04T07:00,soon", "line 3, column 'seen': 'soon' is not a time"),
        ("2026-02-30,", "line 3, column 'at': '2026-02-30' is not a time"),
        ("1e25,", "line 3, column 'at': '1e25' is not a time"),
        (",", "line 3, column 'at': the time is missing"),
    ],
)
def test_a_bad_time_is_refused_at_its_line(read, row, message):
    with pytest.raises(InvalidInput, match=message):
        read(f"at,seen,label\n1,2,0\n{row},1\n", time="at", label_time="seen")


def test_an_ignored_time_is_still_the_clock(read):
    file = read("at,n,label\n5,1,1\n", time="at", ignore=("at",))
    assert (file.features, file.each("times")) == ([{"n": 1}], [5])
    assert file.settings == {"time": "at", "ignore": ["at"]}


@pytest.mark.parametrize(
    ("text", "time", "entity", "ignore"),
    [
        ("At,Card ID,label\n5,a,1\n", "At", "card_id", ("at", "card_id")),
        ('{"at": 5, "Card": "a", "n": {"m": null}, "label": 1}', "at", "card", ("at", "card")),
        ('{"features": {"at": 5, "card": "a"}, "label": 1}', "at", "card", ("at",)),
        ('{"meta": {"at": 5, "ip": "x"}, "card": "a", "label": 1}', "meta.at", "card", ("meta",)),
        ('{"at": 5, "card": {"id": "a", "pin": 1}, "label": 1}', "at", "card.id", ("card",)),
    ],
)
def test_history_gets_its_time_and_ids_though_they_are_ignored(read, text, time, entity, ignore):
    file = read(text, settings={"entities": [entity]}, time=time, ignore=ignore)
    given = {name: value for name, value in file.features[0].items() if value is not None}
    assert (given, file.settings["time"]) == ({time: "1970-01-01T00:00:05", entity: "a"}, time)
    assert schema(**file.settings).ignores(entity) == (ignore[-1].startswith("card"))


def test_a_model_without_a_time_is_not_sent_an_ignored_one(read):
    file = read("at,c,label\n5,a,1\n", schema=schema(entities=["c"]), time="at", ignore=("at",))
    assert file.features == [{"c": "a"}]


def test_a_time_beside_the_features_is_the_clock_and_leaves_them_alone(read):
    case = {"time": 5, "features": {"time": "2026-05-04"}, "label": 1, "label_time": 9}
    file = read(json.dumps(case), time="time", label_time="label_time")
    assert (file.each("times"), file.each("label_times")) == ([5], [9])
    assert file.features == read(json.dumps(case)).features == [case["features"]]


@pytest.mark.parametrize("cells", [["7", "8"], [str(2**60), str(2**60 + 1)], ["007", "1e3"]])
def test_entities_are_exact_ids(read, cells):
    file = read(column(*cells), settings={"entities": ["x"]})
    assert (file.types, file.column("x")) == ({"x": "category"}, cells)


MOMENTS = [datetime(2026, 2, 27, 9, 30, 59, 125_000) + timedelta(hours=29 * n) for n in range(12)]


@pytest.mark.parametrize(
    "form",
    [
        *("%Y%m", "%Y%m%d%H", "%y%m%d", "%y%m%d%H", "%y%m%d%H%M", "%y%m%d%H%M%S"),
        *("%Y%m%d%H%M%S125", "%Y%m%d%H%M%S%f"),
    ],
)
def test_a_whole_column_of_digits_shows_their_form(read, form):
    cells = [moment.strftime(form) for moment in MOMENTS]
    meant = [datetime.strptime(f"{c} +0000", form.replace("125", "%f") + " %z") for c in cells]
    file = read(column(*cells), time="x")
    assert file.each("times") == pytest.approx([one.timestamp() for one in meant], abs=0.01)
    assert "times are read as YY" in file.notes
    assert read(column("None", *cells), types={"x": "time"}).column("x")[1:] == file.column("x")


@pytest.mark.parametrize("start", [0, 260_301, 26_030_109, 1_701_011_200, 2_026_030_109])
def test_a_clock_that_counts_seconds_stays_one(read, start):
    seconds = [start + 7 * n for n in range(12)]
    assert read(column(*seconds), time="x").each("times") == seconds


def test_one_impossible_date_among_digits_is_refused(read):
    cells = [moment.strftime("%Y%m%d%H") for moment in MOMENTS]
    with pytest.raises(InvalidInput, match=r"line 14, .*'2026023009' is not a time as YYYYMMDDhh"):
        read(column(*cells, 2026023009), time="x")


def test_an_older_model_goes_on_reading_such_digits_as_seconds(read):
    older = Schema(Settings(types={"x": "time"}), Limits(edition=2))
    assert read(column(*[260301] * 3), schema=older).column("x")[0] == "1970-01-04T00:18:21"


@pytest.mark.parametrize("options", [{}, {"time": "x"}])
def test_a_date_with_points_has_its_day_first_unless_the_flag_or_its_column_differs(read, options):
    assert read(column("01.02.2026"), **options).column("x") == ["2026-02-01"]
    assert read(column("01.02.2026"), dates="month-first", **options).column("x") == ["2026-01-02"]
    text = column("01.02.2026", "03.13.2026")
    for dates in (None, "month-first"):
        assert read(text, dates=dates, **options).column("x") == ["2026-01-02", "2026-03-13"]
    with pytest.raises(InvalidInput, match=r"line 3, .*but --dates day-first was given"):
        read(text, dates="day-first", **options)
    sample = json.dumps({"features": {"x": "01.02.26 09:30"}, "label": 1})
    assert read(sample, dates="month-first", **options).column("x") == ["2026-01-02T09:30"]


@pytest.mark.parametrize(
    ("event", "day", "came"),
    [
        ("2026-03-01T22:31-08:00", "2026-03-01", at(2026, 3, 2, 8)),
        ("2026-03-01T22:31-08:00", "2026-03-03", at(2026, 3, 3, 8)),
        ("2026-03-01 22:31:05 America/Los_Angeles", "20260301", at(2026, 3, 2, 8)),
        ("2026-03-02T05:00+13:00", "2026-03-02", at(2026, 3, 2, 11)),
        ("2026-03-02T05:00+13:00", "2026-03-01", at(2026, 3, 2)),
    ],
)
def test_a_labels_date_is_in_the_zone_of_its_event(read, event, day, came):
    file = read(f"at,seen,label\n{event},{day},1\n", time="at", label_time="seen")
    assert file.each("label_times") == [came]


@pytest.mark.parametrize("cell", ["1.10.12", "10.2.2003.1", "1.2.2026 paid"])
def test_what_only_starts_like_a_date_with_points_is_none(read, cell):
    assert read(column(cell)).types == {"x": "category"}


@pytest.mark.parametrize("word", ["-", "None", "NaT", "unknown"])
def test_a_word_for_missing_is_no_label_time(read, word):
    file = read(f"at,seen,label\n1,2,1\n3,{word},1\n", time="at", label_time="seen")
    assert (file.each("label_times"), file.has_label) == ([2, None], [True, False])


@pytest.mark.parametrize(
    "cell",
    [
        *("01.03.26 09:30", "3/1/2026, 9:30:00\u202fAM", "2026-03-01 09:30:00 -0800 PST"),
        *("Mar  1 2026 9:30AM", "01MAR2026:09:30:00", "20260301 09:30:00", "20260301T093000.123Z"),
        *("March 1, 2026 at 9:30 AM", "2026-03-01 09:30:00 Europe/Paris"),
    ],
)
def test_rarer_spellings_are_times_unasked(read, cell):
    file = read(f'x,label\n"{cell}",1\n', dates="month-first" if "/1/" in cell else None)
    assert (file.types, file.column("x")[0][:16]) == ({"x": "time"}, "2026-03-01T09:30")
