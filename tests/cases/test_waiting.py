"""How waiting predictions are kept: their room, and races with expiry, memory and the clock."""

import asyncio
import random
import uuid

import pytest

from dogvane.cases.deadlines import settle
from dogvane.errors import InvalidSample
from dogvane.formats.bodies.decoder import LateLabel
from dogvane.store.keys import keys_of
from dogvane.store.stream import Key
from tests.support.api import PAPER, Remote, gaussians, ok, samples_of
from tests.support.labelling import (
    change,
    expire,
    hold,
    journal_of,
    label,
    learned,
    overdue_if,
    payment,
)
from tests.support.servers import Server
from tests.support.stores import private_redis
from tests.support.waiting import eventually

YEAR_US = 365 * 86400 * 10**6


@pytest.fixture(scope="module")
def cramped(tmp_path_factory):
    flags = ("--max-pending-bytes", 20_000, "--max-keys", 30, "--checkpoint-seconds", 0.1)
    server = Server(tmp_path_factory.mktemp("cramped"), *flags)
    try:
        yield server.start()
    finally:
        server.stop()
    assert "Traceback" not in server.log


@pytest.fixture
async def journal(server):
    async with journal_of(server) as opened:
        yield opened


def meanwhile(monkeypatch, room, method, happen):
    """Have something happen between a look at the store and the write that follows it."""
    look, pending = getattr(room, method), [happen]

    async def look_and_wait(*arguments):
        found = await look(*arguments)
        if pending:
            await asyncio.to_thread(pending.pop())
        return found

    monkeypatch.setattr(room, method, look_and_wait)


def test_a_waiting_payment_takes_under_400_bytes(server, model):
    luck = random.Random(0)

    model.create(classes=["good", "fraud"], default_label="good")
    model.learn(
        [{"features": payment(luck), "label": ["good", "fraud"][n % 2]} for n in range(200)]
    )
    asked = [{"id": str(uuid.UUID(int=n)), "features": payment(luck)} for n in range(3000)]
    assert all(one["stored"] for one in ok(model.post("/predict", asked)))
    keys = keys_of(model.name)
    with private_redis(server) as store:
        used = sum(
            store.memory_usage(k, samples=0) for k in (keys.pending, keys.queue, keys.shapes)
        )
        counted = int(store.hget(keys.meta, "pending_bytes"))
    assert used / 3000 < 400
    assert counted == pytest.approx(used, rel=0.15)


def test_a_repeated_id_gets_its_whole_first_answer(model):
    model.learn(
        [{"features": {"a": n, "b": f"v{n % 3}"}, "label": "xyz"[n % 3]} for n in range(30)]
    )
    asked = {"id": 7, "features": {"a": 10**25, "b": "new"}}
    first = ok(model.post("/predict", asked, explain="true"))
    assert first["contributions"]
    assert ok(model.post("/predict", asked | {"features": {}})) == first


async def test_labels_that_race_an_expiry_stand_or_fall_alone(server, model, journal, monkeypatch):
    values, labels = gaussians(6)
    hold(model.create(**PAPER), values.tolist())
    keys = keys_of(model.name)

    def race():
        label(model, {"id": "p3", "label": int(labels[3])})
        with private_redis(server) as store:
            age(store, keys, {b"p0": -YEAR_US, b"p1": -YEAR_US})
        change(model, window=10)  # It wakes the owner.
        eventually(lambda: model.get()["pending"] == 3)

    meanwhile(monkeypatch, journal.waiting, "recall", race)
    sent = [LateLabel(f"p{n}", int(labels[n])) for n in range(6)]
    sent[1].features = values[1].tolist()
    tally, position = await label(journal, model.name, sent, Key("k", "d"), True)
    assert (tally.accepted, tally.duplicate, tally.unknown) == (4, ["p3"], ["p0"])
    order = [3, 1, 2, 4, 5]
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    assert (
        learned(model, 5)["weights"]
        == twin.learn(samples_of(values[order], labels[order]))["weights"]
    )
    again = await label(journal, model.name, sent, Key("k", "d"), True)
    assert again == (tally, position)


async def test_a_label_that_comes_as_its_prediction_expires_beats_the_default(
    server, model, journal, monkeypatch
):
    values, _ = gaussians(3)
    hold(model.create(**PAPER, default_label=0), values.tolist())
    overdue_if(journal, lambda _: True)
    meanwhile(monkeypatch, journal.waiting, "due", lambda: label(model, {"id": "p1", "label": 1}))
    await settle(journal, model.name)
    state = expire(model)
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    rows = [{"features": row, "label": n % 2} for n, row in enumerate(values.tolist())]
    assert (state["samples"], state["weights"]) == (3, twin.learn(rows)["weights"])


def age(store, keys, shifts_us):
    """Give some predictions the times that another clock would have."""
    entries = store.xrange(keys.queue)
    with store.pipeline() as writes:
        writes.delete(keys.queue)
        for place, fields in entries:
            at_us = int(fields[b"at_us"]) + shifts_us.get(fields[b"id"], 0)
            writes.xadd(keys.queue, fields | {b"at_us": at_us}, place)
        writes.execute()


def test_a_clock_that_was_ahead_holds_up_no_expiry(server, model):
    hold(model.create(default_label=0), [[1, 2]], prefix="ahead")
    keys = keys_of(model.name)
    with private_redis(server) as store:
        age(store, keys, {b"ahead0": YEAR_US})
        store.hincrby(keys.meta, "held_at_us", YEAR_US)
    hold(model, [[3, 4]])
    assert change(model, window=10)["pending"] == 2
    assert expire(model)["samples"] == 2


def test_keys_from_a_clock_that_was_ahead_do_not_push_out_new_ones(cramped, name):
    model, keys = Remote(cramped, name).create(), keys_of(name)
    with private_redis(cramped) as store:
        store.zadd(keys.receipt_times, {n: store.time()[0] * 10**6 + YEAR_US for n in range(30)})
    for _ in range(2):
        assert model.learn({"features": [1], "label": 1}, key="k")["samples"] == 1


def test_predictions_beyond_the_room_are_counted_and_all_room_comes_back(cramped, name):
    model, keys = Remote(cramped, name).create(default_label=0), keys_of(name)
    rows = [{f"name{n % 7}": n, "note": "x" * 200} for n in range(100)]
    stored = sum(one["stored"] for one in hold(model, rows))
    assert 30 < stored < 100
    assert (model.get()["pending"], model.get()["unstored"]) == (stored, 100 - stored)
    first = hold(model, rows[:stored])
    assert label(model, [{"id": f"p{n}", "label": 1} for n in range(30)])["accepted"] == 30
    assert hold(model, rows[:30]) == first[:30]
    assert expire(model)["samples"] == stored
    with private_redis(cramped) as store:
        assert (
            store.hmget(keys.meta, "pending_bytes", "labelled_bytes", "shape_bytes") == [b"0"] * 3
        )
        assert not store.exists(keys.pending, keys.labelled, keys.shapes, keys.held)


def test_a_full_redis_still_expires_and_later_counts_what_it_could_not_store(cramped, name):
    model = Remote(cramped, name).create(default_label=0)
    hold(model, [{"note": "word " * 400}] * 6)
    with private_redis(cramped) as store:
        store.config_set("maxmemory", 1)
        try:
            assert hold(model, [{"a": 1}], prefix="late")[0]["stored"] is False
            assert expire(model)["samples"] == 6
            eventually(lambda: model.get()["unstored"] == 1)
        finally:
            store.config_set("maxmemory", 0)


@pytest.mark.parametrize("order", ["arrival", "prediction"])
async def test_a_request_that_is_stored_in_parts_acts_as_one(
    server, model, journal, monkeypatch, order
):
    monkeypatch.setattr("dogvane.cases.labels.LABELS_PER_SCRIPT", 4)
    values, labels = gaussians(10)
    hold(model.create(**PAPER, label_order=order), values.tolist())
    sent = [LateLabel(f"p{n}", int(labels[n])) for n in (*reversed(range(10)), 3)]
    with pytest.raises(InvalidSample, match="sample 12"):
        await label(journal, model.name, [*sent, LateLabel("x", 1, [1])], None, False)
    first = await label(journal, model.name, sent, Key("k", "d"), False)
    assert (first[0].accepted, first[0].held, first[0].duplicate) == (10, 0, ["p3"])
    assert await label(journal, model.name, sent, Key("k", "d"), False) == first
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    assert learned(model, 10)["weights"] == twin.learn(samples_of(values, labels))["weights"]
