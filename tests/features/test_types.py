"""Which type a string has, and the terms that each type makes of it."""

import random
from datetime import datetime, timedelta

import numpy as np
import pytest

from dogvane.errors import InvalidSample
from dogvane.features.registry import type_of_string, type_of_strings
from dogvane.samples.times import is_iso as is_time
from tests.support.models import assert_same, batch, taught

LONG = "one two three four"


def terms_of(*values, **settings):
    return list(taught([({"f": value}, 1) for value in values], **settings).weights().weights)


@pytest.mark.parametrize(
    ("value", "terms"),
    [
        ("2024-03-01T22:15:00+13:00", ["f:hour=22", "f:weekday=Fri"]),
        ("2024-03-01t00:15:00.123456789z", ["f:hour=00", "f:weekday=Fri"]),
        ("2024-02-29 07:15 -0500", ["f:hour=07", "f:weekday=Thu"]),
        ("2016-12-31 23:59:60 UTC", ["f:hour=23", "f:weekday=Sat"]),
        ("2024-03-03T09:00+01:00[Europe/Paris]", ["f:hour=09", "f:weekday=Sun"]),
        ("2000-01-03", ["f:weekday=Mon"]),
        ("2023-02-29", ["f=2023-02-29"]),
        ("2024-03-01T24:00", ["f=2024-03-01T24:00"]),
        ("2024-03-01-b", ["f=2024-03-01-b"]),
        ("192.168.100.101", ["f=192.168.100.101"]),
        ("12.5", ["f"]),
        ("012.5", ["f=012.5"]),
    ],
)
def test_a_time_gives_its_hour_and_weekday_as_written(value, terms):
    assert terms_of(value) == terms


def test_an_older_model_takes_only_iso_times_and_agrees_with_the_calendar():
    rng, values = random.Random(0), []
    endings = ["", "Z", ".5+01:30", ",25 UTC", "-08", " +0100[a]", "[", "[]"]
    for _ in range(4000):
        time = datetime(1, 1, 1) + timedelta(seconds=rng.randrange(315_537_897_599))
        value = time.isoformat()[: rng.choice([10, 16, 19, 19])] + rng.choice(endings)
        at = rng.randrange(2 * len(value))
        changed = value[:at] + rng.choice([*"0123689-:T Z+.٣", ""]) + value[at + 1 :]
        values.append(changed if at <= len(value) else value)
    model = taught([({"f": "2000-01-01"}, 1)], edition=2)
    vocabulary = model.engine.vocabulary
    rows = vocabulary.rows_of(batch(*[({"f": v}, 1) for v in values]).features, model.schema, True)
    for row, value in enumerate(values):
        names = [vocabulary.names[~s] for s in rows.slots[rows.starts[row] : rows.starts[row + 1]]]
        expected = [f"f={value}"]
        if is_time(value):
            day = f"f:weekday={datetime.fromisoformat(value[:10]):%a}"
            expected = [f"f:hour={value[11:13]}", day] if value[10:] else [day]
        assert names == expected
    assert 1000 < sum(map(is_time, values)) < 3500


def test_nights_and_weekends_are_learned_with_31_weights():
    start, rng = datetime(2024, 1, 1), np.random.default_rng(0)
    times = [start + timedelta(seconds=int(s)) for s in rng.integers(0, 10**8, 4000)]
    pairs = [({"at": f"{t.isoformat()}+13:00"}, int(t.hour < 6 or t.weekday() > 4)) for t in times]
    model = taught(pairs)
    assert model.report().error.rolling < 0.02
    assert len(model.weights().weights) == 24 + 7


def test_an_inferred_time_takes_other_strings_as_values_and_a_declared_one_refuses_them():
    values = "2000-01-03", "3 Jan 2000", "never", "", "NaT"
    assert terms_of(*values) == ["f:weekday=Mon", "f=never"]
    assert terms_of(*values, edition=2) == ["f:weekday=Mon", *(f"f={v}" for v in values[1:])]
    for good in (1, 300):
        with pytest.raises(InvalidSample, match=f"sample {good + 1}, feature 'f': 'never' is not"):
            terms_of(*["2000-01-03"] * good, "never", types={"f": "time"})


def test_a_declared_time_takes_seconds_or_milliseconds_since_1970():
    for number in (1_709_331_300, 1_709_331_300.5, 1_709_331_300_000):
        assert terms_of(number, types={"f": "time"}) == ["f:hour=22", "f:weekday=Fri"]
    with pytest.raises(InvalidSample, match="does not suit"):
        terms_of(1e21, types={"f": "time"})
    assert terms_of(20260302, "20260303", types={"f": "time"}) == ["f:weekday=Mon", "f:weekday=Tue"]
    assert terms_of(20260302, types={"f": "time"}, edition=2) == ["f:hour=11", "f:weekday=Sun"]


def test_a_whole_number_is_one_value_of_a_category_however_it_is_written():
    pairs = [({"f": value}, n % 2) for n, value in enumerate(["420.0", 420, "420.00", 420.0])]
    settings = {"types": {"f": "category"}}
    assert_same(
        taught(pairs, **settings), taught([({"f": "420"}, y) for _, y in pairs], **settings)
    )
    kept = ["4200", "1.10", "1.0.0", "v1.0", ".0", "-.0", "0", "1."]
    assert terms_of("-7.0", "02134.0", *kept, **settings) == [
        f"f={v}" for v in ["-7", "02134", *kept]
    ]


@pytest.mark.parametrize(
    ("column", "kind"),
    [
        (["ok", "no", "yes", LONG], "text"),
        ([LONG, "ok", "no", "yes", "yes"], "category"),
        (["never", "2000-01-03", None, ""], "time"),
        (["2000-01-03", "a", "b"], "category"),
        ([None], "category"),
    ],
)
def test_a_whole_column_is_typed_by_its_values_at_large(column, kind):
    assert type_of_strings(column) == kind


def test_version_1_knew_no_times():
    assert [type_of_string("2000-01-03", version) for version in (1, 2)] == ["category", "time"]
