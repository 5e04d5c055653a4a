"""What cases take in Redis, and what happens when there is no more room."""

import random
import uuid

import pytest

from dogvane.store.keys import keys_of
from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of
from tests.support.labelling import case, change, expire, hold, label, payment, refit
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


def stored_bytes(server, model):
    """Of all the model's keys, once a checkpoint has every case."""
    model.get("/cases?limit=1")
    with private_redis(server) as store:
        return sum(store.memory_usage(key, samples=0) or 0 for key in keys_of(model.name))


@pytest.mark.slow
def test_an_open_payment_takes_under_400_bytes_and_a_closed_one_under_120(server, model):
    luck, count = random.Random(0), 20_000
    model.create(classes=["good", "fraud"], default_label="good", refit="never")
    model.learn(
        [{"features": payment(luck), "label": "good" if n % 50 else "fraud"} for n in range(20_000)]
    )
    hold(model, [payment(luck)], prefix="first")
    before = stored_bytes(server, model)
    for _ in range(count // 1000):
        ids = (uuid.UUID(int=luck.getrandbits(128)) for _ in range(1000))
        asked = [{"id": str(id_), "features": payment(luck)} for id_ in ids]
        assert all(one["stored"] for one in ok(model.post("/predict", asked)))
    change(model, window=1000)  # So that the last large entry is trimmed.
    opened = (stored_bytes(server, model) - before) / count
    change(model, label_ttl_seconds=1e-6)
    eventually(lambda: model.get()["pending"] == 0)
    closed = (stored_bytes(server, model) - before) / count
    assert 50 < closed < 120
    assert closed < opened < 400


def test_keys_from_a_clock_that_was_ahead_do_not_push_out_new_ones(cramped, name):
    model, keys = Remote(cramped, name).create(), keys_of(name)
    with private_redis(cramped) as store:
        store.zadd(keys.receipt_times, {n: store.time()[0] * 10**6 + YEAR_US for n in range(30)})
    for _ in range(2):
        assert model.learn({"features": [1], "label": 1}, key="k")["samples"] == 1


def test_predictions_beyond_the_room_are_counted_and_the_room_comes_back(cramped, name):
    model = Remote(cramped, name).create(default_label=0)
    rows = [{f"name{n % 7}": n, "note": "x" * 200} for n in range(100)]
    first = hold(model, rows)
    stored = sum(one["stored"] for one in first)
    assert 30 < stored < 100
    assert (model.get()["pending"], model.get()["unstored"]) == (stored, 100 - stored)
    assert label(model, [{"id": f"p{n}", "label": 1} for n in range(30)])["accepted"] == 30
    assert hold(model, rows[:30]) == first[:30]
    assert expire(model)["samples"] == stored
    assert sum(one["stored"] for one in hold(model, rows, prefix="later")) >= stored - 3


def test_closed_cases_make_way_for_open_ones_and_the_base_learns_them(cramped, name):
    model, (values, labels) = Remote(cramped, name).create(**PAPER), gaussians(1000)
    hold(model, [[0.5, 0.5]], prefix="waits")
    for start in range(0, 1000, 100):
        assert all(one["stored"] for one in hold(model, values[start:][:100].tolist(), f"{start}-"))
        label(model, [{"id": f"{start}-{n}", "label": int(labels[start + n])} for n in range(100)])
    eventually(lambda: model.get()["labels"]["kept"] < 600)
    assert case(model, "waits0")["status"] == "open"
    assert label(model, {"id": "0-0", "label": 1})["unknown"] == ["0-0"]
    twin = Remote(cramped, name + "-twin").create(**PAPER).learn(samples_of(values, labels))
    assert refit(model)["weights"] == pytest.approx(twin["weights"])


def test_old_cases_leave_and_leave_nothing_behind(cramped, name):
    model, keys = Remote(cramped, name).create(**PAPER, keep_cases_seconds=0.3), keys_of(name)
    hold(model, [[1, 2], [3, -4]])
    label(model, [{"id": "p0", "label": 0}, {"id": "p0", "label": 1}, {"id": "p1", "label": 0}])
    weights = refit(model)["weights"]
    state = eventually(lambda: (state := model.get())["labels"]["kept"] == 0 and state)
    assert state["labels"]["corrected"] == 1
    refused(model.http.get(model.path + "/cases/p0"), 404)
    with private_redis(cramped) as store:
        assert not store.exists(keys.case_index, keys.replaced_verdicts, keys.answered)
    assert refit(model)["weights"] == weights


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


@pytest.mark.parametrize("lost", ["case_index", "case_pieces", "meta"])
def test_the_owner_writes_back_the_cases_that_the_store_has_lost(cramped, name, lost):
    model = Remote(cramped, name).create(default_label=0)
    hold(model, [[1, 2], [3, 4]])
    label(model, [{"id": "p1", "label": 0}, {"id": "p1", "label": 1}])
    before = case(model, "p1")
    with private_redis(cramped) as store:
        store.delete(getattr(keys_of(name), lost))
    eventually(lambda: model.http.patch(model.path, json={"window": 9}).status_code == 200)
    eventually(lambda: model.http.get(model.path + "/cases/p1").json() == before)
    reply = label(model, [{"id": "p1", "label": 0}, {"id": "p0", "label": 0}])
    assert (reply["duplicate"], reply["state"]["samples"]) == (["p1"], 2)
