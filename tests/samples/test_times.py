"""Every spelling of a time has one meaning, whether it comes alone or in a long column."""

import random
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

from dogvane.samples import times
from dogvane.samples.batch import Joined
from dogvane.samples.clocks import are_iso, clocks_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import query


def at(*parts):
    return datetime(*parts, tzinfo=UTC).timestamp()


EVENING, DAY = at(2026, 3, 1, 22, 15), at(2026, 3, 1)
SPELLINGS = {
    **dict.fromkeys(["2026-03-01", "2026/3/1", "01.03.2026", "1 Mar 2026", "01-MAR-26"], DAY),
    **dict.fromkeys(["March 1, 2026", "Sunday, 1 March 2026", "20260301", " 2026-03-01 "], DAY),
    **dict.fromkeys(["2026-03-01t22:15z", "2026-03-01 10:15 PM", "1.3.2026, 22:15"], EVENING),
    **dict.fromkeys(["20260301T221500Z", "202603012215", "20260301221500"], EVENING),
    **dict.fromkeys(["Sun, 01 Mar 2026 22:15:00 GMT", "2026-03-01 22:15:00 +0000 UTC"], EVENING),
    **{f"{EVENING * unit:.0f}": EVENING for unit in (1, 1e3, 1e6, 1e9)},
    "2026-03-01 22:15:00.000 -0800": EVENING + 8 * 3600,
    "2026-03-01T22:15:00+01:00[Europe/Paris]": EVENING - 3600,
    "2026-03-01T22:15[Europe/Paris]": EVENING - 3600,
    "01/Mar/2026:22:15:00 +0530": EVENING - 5.5 * 3600,
    "2026-03-01T22:15:00,25": EVENING + 0.25,
    "Mar 1, 2026 12:05 AM": DAY + 300,
    "2016-12-31 23:59:60 UTC": at(2017, 1, 1),
    "25/3/2026 7:10": at(2026, 3, 25, 7, 10),
    "3/25/26": at(2026, 3, 25),
    **dict.fromkeys(["Sun Mar  1 22:15:00 2026", "Sun Mar 01 22:15:00 +0000 2026"], EVENING),
    **dict.fromkeys(["Sun Mar 1 14:15:00 2026 -0800", "March 1st, 2026 22:15"], EVENING),
    "Sun Mar 01 2026 23:15:00 GMT+0100 (Central European Standard Time)": EVENING,
    "3/3/2026": at(2026, 3, 3),
    **dict.fromkeys(["01.03.26 22:15", "Mar  1 2026 10:15PM", "01MAR2026:22:15:00"], EVENING),
    **dict.fromkeys(["20260301 22:15:00", "20260301_221500", "01MAR26:22:15"], EVENING),
    **dict.fromkeys(["March 1, 2026 at 10:15 PM", "2026-03-01 23:15:00 Europe/Paris"], EVENING),
    **dict.fromkeys(["2026-03-01 14:15:00 -0800 PST", "2026-03-01 19:15:00 -0300 -03"], EVENING),
    "3/25/2026, 9:30:00\u202fAM": at(2026, 3, 25, 9, 30),
    "20260301T221500.125Z": EVENING + 0.125,
}
NO_TIMES = ["", "NaT", "3/2/2026", "2026-02-30", "1.10.12", "1 Marsh 2026", "2026-03-01 25:00"]
NO_TIMES += ["3/2/2026 7:10", "3-2-26 7:10", "03.13.2026", "2026-03-01 22:15 GET/index"]
NO_TIMES += ["1e30", "1e999", "2026-03-01T22:15[Nowhere/Town]", "2026-03-01 22:15 EST", "١٢٣"]


@pytest.mark.parametrize(
    "form", [list, Joined.of, pa.array, lambda texts: pa.chunked_array([texts[:5], texts[5:]])]
)
@pytest.mark.parametrize("copies", [1, 20])
def test_each_spelling_gives_its_instant(form, copies):
    found = times.seconds_of_strings(form([*SPELLINGS, *NO_TIMES] * copies))
    expected = [*SPELLINGS.values(), *[np.nan] * len(NO_TIMES)] * copies
    np.testing.assert_array_equal(found, expected)


def test_a_long_column_is_read_as_its_values_are_alone():
    rng, texts = random.Random(0), []
    for _ in range(2000):
        time = datetime(1890, 1, 1) + timedelta(seconds=rng.randrange(7 * 10**9))
        text = time.isoformat(rng.choice("T "))[: rng.choice([10, 16, 19, 19])]
        text += rng.choice(["", "", ".5", ".123456789"]) + rng.choice(["", "Z", "-08", "+05:30"])
        texts.append(text)
    alone = np.concatenate([times.seconds_of_strings([text]) for text in texts])
    np.testing.assert_array_equal(times.seconds_of_strings(Joined.of(texts)), alone)
    assert np.isfinite(alone).sum() > 1000
    clocks = np.vstack([clocks_of([text], np.arange(1), times.as_iso) for text in texts])
    np.testing.assert_array_equal(
        clocks_of(Joined.of(texts), np.arange(len(texts)), times.as_iso), clocks
    )


def test_a_date_with_slashes_is_never_guessed():
    assert times.is_ambiguous("3/2/2026 7:10")
    assert times.is_time("13/2/2026")
    assert not times.is_time("20-11-45")
    assert times.date_order(["3/2/2026", "2026-01-01"]) is None
    assert times.date_order(["13/2/2026", "2/13/2026"]) is None
    assert times.date_order(["3/2/2026", "3/13/2026 7:10"]) == "month-first"
    assert times.as_iso("3/2/2026 7:10", "month-first") == "2026-03-02T07:10"
    assert times.as_iso("3/2/2026", "day-first") == "2026-02-03"
    assert times.as_iso("13/2/2026", "month-first") is None


def test_a_number_is_a_date_or_counts_from_1970_in_the_unit_of_its_size():
    numbers = np.array([20260301, 202603012215, EVENING, EVENING * 1e3, 20269999, 1e25, np.nan])
    expected = [DAY, EVENING, EVENING, EVENING, 20269999, np.nan, np.nan]
    np.testing.assert_array_equal(times.seconds_of_numbers(numbers), expected)
    counter = np.arange(20_260_000, 20_270_000)
    np.testing.assert_array_equal(times.seconds_of_numbers(counter, column=True), counter)


def test_a_feature_gives_one_time_for_each_row():
    rows = [{"t": "1 Mar 2026", "é": "ü"}, {"a": 1}, {"t": EVENING}, {"t": None}, {"t": "soon"}]
    expected = [DAY, np.nan, EVENING, np.nan, np.nan]
    np.testing.assert_array_equal(times.seconds_of_feature(query(*rows), "t"), expected)
    dense = batch_of_arrays([[1, 20260301]], names=["a", "t"])
    assert times.seconds_of_feature(dense, "t").tolist() == [DAY]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("73 days 06:28:00", 73 * 86400 + 6 * 3600 + 28 * 60),
        ("00:15:15", 915),
        ("100:00:01", 360_001),
        ("-1 days +23:59:00", -60),
        ("1 day, 0:00:01.5", 86401.5),
        ("-00:00:30", -30),
        ("P1DT15M", 87300),
        *((text, None) for text in ("P", "PT", "15:15", "00:61:00", "3 days")),
    ],
)
def test_a_duration_is_its_seconds(text, seconds):
    assert times.duration_seconds(text) == seconds


def test_a_column_of_times_with_any_digits_is_read_as_each_time_alone():
    random = np.random.default_rng(0)
    valid = [
        "2024-02-29",
        "1900-02-28 19:50",
        "0001-12-31T23:59:59.5-05:00",
        "2026-03-10T20:00:00Z",
    ]
    texts = [*valid, "", "never", "2024-02-29T"]
    for text in valid * 1000:
        at = random.integers(len(text))
        texts.append(text[:at] + random.choice(list("0123456789" * 9 + "/:é")) + text[at + 1 :])
    texts.sort(key=lambda text: not times.is_iso(text))
    places = np.append(random.permutation(100), np.arange(len(texts)))
    alone = np.vstack([clocks_of(texts, np.array([at]), times.as_iso) for at in places])
    assert 0.2 < (alone[:, 0] < 0).mean() < 0.8
    np.testing.assert_array_equal(clocks_of(Joined.of(texts), places, times.as_iso), alone)
    iso = np.flatnonzero([times.is_iso(text) for text in texts])
    assert are_iso(texts, iso)
    assert not any(
        are_iso(texts, np.append(iso[:50], at)) for at in range(len(iso), len(texts), 40)
    )
