"""The derived features, from a history in memory."""

import math

import numpy as np
import pytest

from dogvane import Classifier
from dogvane.errors import InvalidSample, InvalidSettings
from dogvane.history.derived import Derived, joined_derived, with_derived
from dogvane.history.enrichment import revision
from dogvane.history.events import key_of, read_events
from dogvane.history.memory import MemoryHistory
from dogvane.history.sums import VOID
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of
from tests.support.history import ENTITIES, START, expected, iso, payments

NOW = START + 300 * 86_400


class Stream:
    def __init__(self, most=1000, **settings):
        settings = {"time": "time", "entities": ["customer"]} | settings
        self.model = Model(parse_settings(settings, Limits()))
        self.schema, self.history = self.model.schema, MemoryHistory(most)

    def add(self, rows, labels=None, counted=True, now=NOW):
        samples = list(map(Sample, rows, labels)) if labels else list(map(Sample, rows))
        batch = batch_of(samples, labelled=labels is not None)
        return self.history.enrich(batch, self.schema, now, counted)

    def peek(self, row, now=NOW):
        return self.add([row], counted=False, now=now).shown(0)


def close(features):
    return pytest.approx(features, rel=1e-5, abs=1e-5)


def event(seconds, customer="a", **others):
    return {"time": iso(START + seconds), "customer": customer, **others}


@pytest.mark.parametrize("size", [1, 7, 150])
def test_any_batching_gives_the_features_of_the_reference(size):
    stream, (rows, labels) = Stream(entities=ENTITIES), payments(150)
    parts = [stream.add(rows[at : at + size], labels[at : at + size]) for at in range(0, 150, size)]
    derived, pairs = Derived.unpacked(joined_derived(parts).packed()), list(zip(rows, labels))  # noqa: B905
    for at, row in enumerate(rows):
        assert derived.shown(at) == close(expected(row, pairs[:at]))


@pytest.mark.parametrize("default", [None, 0, 1])
def test_labels_are_added_corrected_withdrawn_and_voided(default):
    stream, (rows, _) = Stream(entities=ENTITIES, default_label=default), payments(80)
    derived, verdicts, random = stream.add(rows), [None] * 80, np.random.default_rng(0)
    for _ in range(6):
        places = random.choice(80, 25, replace=False)
        after = [[0, 1, None, VOID][at] for at in random.integers(4, size=25)]
        before = [verdicts[at] for at in places]
        stream.history.relabel(derived.take(places), stream.schema, before, after)
        for at, verdict in zip(places, after, strict=True):
            verdicts[at] = verdict
        labels = [{None: default, VOID: None}.get(verdict, verdict) for verdict in verdicts]
        for row in rows[-4:]:
            assert stream.peek(row) == close(expected(row, list(zip(rows, labels, strict=True))))


def test_an_erased_event_leaves_no_trace():
    rows = [event(0, amount=5), event(10, amount=900), event(20, amount=7), event(30, "b")]
    stream, clean = Stream(), Stream()
    derived = stream.add(rows, [0, 1, 0, 1]).take(np.array([1, 3]))
    clean.add(rows[::2], [0, 0])
    erased = read_events(batch_of(list(map(Sample, rows[1::2])), labelled=False), stream.schema)
    history, settings = stream.history, stream.schema.settings
    history.add(revision(derived, [1, 1], [VOID, VOID], history.layout, settings, erased))
    for row in (event(40, amount=6), event(40, "b")):
        assert stream.peek(row) == close(clean.peek(row))


def test_ids_are_exact_but_a_whole_number_is_its_digits():
    stream = Stream()
    ids = [42, "42", "42.0", "042", "A", "a", "a ", 2**60, 2**60 + 1, -3, "-3", 0, "0", "", None]
    derived = stream.add([event(0, one) for one in ids])
    seen = np.expm1(np.nan_to_num(derived.values[:, 0])).round().tolist()
    assert seen[:-2] == [0, 1, 2, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1]
    assert not derived.keys[13:].any()
    assert derived.keys[0, 0] == key_of(["42"])
    assert key_of(["c7"]) == 17129282305806751019  # Stored histories are found by it.
    assert key_of(["a", "b"]) != key_of(["b", "a"])


@pytest.mark.parametrize("wild", ["2099-01-01", "1970-01-01", "2027-06-01"])
@pytest.mark.parametrize("now", [NOW, START + 600])
def test_a_wild_time_harms_no_history(wild, now):
    stream = Stream()
    stream.add([event(60 * at) for at in range(5)], now=now)
    odd = stream.add([{"time": wild, "customer": "a"}], now=now).shown(0)
    stream.add([event(400)], now=now)
    after = stream.peek(event(460), now)
    assert 5.5 < math.expm1(after["customer:events_1h"]) < 7
    assert after["customer:since_last"] < math.log(200)
    assert (odd["customer:since_last"] > 20) == wild.startswith("1970")


def test_a_run_of_absurd_times_or_a_first_one_is_not_believed():
    stream, wild = Stream(), {"time": "2099-01-01", "customer": "a"}
    stream.add([wild, event(0), *[wild] * 10, event(60)])
    assert math.expm1(stream.peek(event(60))["customer:events_1h"]) == pytest.approx(12, abs=0.2)


def test_a_run_of_placeholders_at_the_start_is_not_believed():
    stream = Stream()
    stream.add([*[{"time": "9999-12-31", "customer": "b"}] * 5, event(0), {"customer": "a"}])
    assert math.expm1(stream.peek(event(0))["customer:events_1h"]) == close(2)


@pytest.mark.parametrize("ahead", [20 * 3600, 60 * 86_400])
def test_a_device_with_a_wrong_clock_harms_no_history_of_a_live_stream(ahead):
    stream = Stream()
    stream.add([event(0, "b")] * 1000, [0] * 1000, now=START)
    stream.add([event(0), *[event(ahead)] * 20, event(0)], now=START)
    seen = stream.peek(event(3600), START + 3600)
    assert math.expm1(seen["customer:events_1h"]) == close(11)


def test_a_stream_may_leap_ahead_by_years():
    stream = Stream()
    stream.add([event(-1e8), event(0, "b"), event(1, "c"), event(2, "d")])
    assert stream.peek(event(3))["customer:events_7d"] == 0


def test_without_a_time_an_event_happens_when_it_arrives():
    stream = Stream(time=None)
    stream.add([{"customer": "a"}], now=NOW)
    assert stream.peek({"customer": "a"}, NOW + 3600)["customer:events_1h"] == close(math.log(1.5))


def test_an_unreadable_time_names_its_row_and_adds_nothing():
    stream = Stream()
    with pytest.raises(InvalidSample, match=r"sample 2.*yesterday"):
        stream.add([event(0), {"time": "yesterday", "customer": "a"}])
    assert stream.peek(event(1)) == {}


def test_other_times_give_their_distance_from_the_event():
    shown = Stream(entities=None).peek(event(0, joined=iso(START - 10 * 86_400)))
    assert shown == close({"joined:days_from_event": math.asinh(-10)})


@pytest.mark.parametrize("size", [1, 6])
def test_each_class_has_a_rate(size):
    stream = Stream(classes="open")
    rows, labels = [event(at, "ab"[at > 2]) for at in range(6)], ["x", "X", "y", "z", "z", "z"]
    parts = [stream.add(rows[at : at + size], labels[at : at + size]) for at in range(0, 6, size)]
    assert [name for name in joined_derived(parts).shown(2) if "90d" in name] == [
        "customer:events_90d",
        "customer:x_rate_90d",
    ]
    shown = stream.peek(event(9))
    assert shown["customer:x_rate_1d"] > 0 > shown["customer:z_rate_90d"]
    assert shown["customer:y_rate_90d"] > 0


def test_the_stalest_entities_go_first():
    stream = Stream(most=50)
    for at in range(0, 120, 10):
        stream.add([event(at + one, f"c{at + one}") for one in range(10)] + [event(at, "busy")])
    kept = ["customer:since_last" in stream.peek(event(200, f"c{at}")) for at in range(120)]
    assert kept == sorted(kept)
    assert 40 < sum(kept) < 50
    assert math.expm1(stream.peek(event(200, "busy"))["customer:events_90d"]) == close(12 - 2e-4)


@pytest.mark.parametrize("rows", [[[7, 1.5], [7, 2.5]], [["a", 1.5], ["a", 2.5]]])
def test_lists_are_enriched_by_their_names(rows):
    stream = Stream(time=None, feature_names=["customer", "amount"])
    batch = batch_of([Sample(row, 1) for row in rows])
    derived = stream.history.enrich(batch, stream.schema, NOW)
    stream.model.learn(with_derived(batch, derived))
    assert derived.shown(1)["customer:events_1h"] == close(math.log(2))
    assert stream.schema.names[:3] == ["customer", "amount", "customer:events_1h"]


def test_an_event_cannot_bring_its_own_history():
    stream = Stream()
    batch = batch_of([Sample(event(0, **{"customer:events_1h": 99}), 1)])
    derived = stream.history.enrich(batch, stream.schema, NOW)
    assert 99 not in with_derived(batch, derived).features.number


@pytest.mark.parametrize("entities", [[""], ["a+"], ["a+a"], ["a+b", "b+a"], ["time"]])
def test_entities_that_make_no_sense_are_refused(entities):
    with pytest.raises(InvalidSettings, match="entit"):
        Stream(entities=entities)


@pytest.mark.parametrize("seed", range(3))
def test_a_new_entity_is_no_likelier_to_be_positive_where_that_never_mattered(seed):
    random, model = np.random.default_rng(seed), Classifier(time="time", entities=["customer"])
    rows = [event(170 * at, f"c{one}") for at, one in enumerate(random.integers(300, size=20_000))]
    model.learn(rows, (random.random(len(rows)) < 0.01).astype(int))
    known = [row | {"time": rows[-1]["time"]} for row in rows[-300:]]
    usual, new = (
        np.mean([one.probability for one in model.predict(some)])
        for some in (known, [row | {"customer": "new"} for row in known])
    )
    assert 0.75 < new / usual < 1.33
