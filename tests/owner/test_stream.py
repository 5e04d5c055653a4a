"""What other programs do to a model's stream and keys."""

import json

import pytest

from tests.support.api import (
    PAPER,
    Remote,
    Subscription,
    block_of,
    essence,
    gaussians,
    ok,
    refused,
    series,
)
from tests.support.stores import private_redis
from tests.support.waiting import NEVER, eventually

BLOCK = block_of(*gaussians(1000))
GOOD = {"features": "[0.3,-1.2]", "label": 1}


@pytest.fixture
def store(server):
    with private_redis(server) as connection:
        yield connection


def reaches(model, **counts):
    return eventually(lambda: (state := model.get()).items() >= counts.items() and state)


def test_junk_between_good_entries_is_set_aside_with_its_reason(store, model):
    junk = {
        "JSON": {"features": "[1,", "label": 1},
        "'label' is missing": {"features": "[1,2]"},
        "3 features": {"features": "[1,2,3]", "label": 1},
        "unknown field": {b"\xff": b"\xfe" * 5000},
        "the label is 7": {"features": "[1,2]", "label": 7},
        "corrupt": {"dogvane": 1, "kind": "batch", "offset": "x", "data": "junk"},
        "unknown kind": {"dogvane": 1, "kind": "?", "offset": 1e30},
    }
    model.create(**PAPER)
    with store.pipeline() as pipeline:
        for fields in junk.values():
            pipeline.xadd(model.stream, GOOD).xadd(model.stream, fields)
        positions = pipeline.xadd(model.stream, GOOD).execute()
    reaches(model, samples=8, rejected=7, backlog=0)
    rejected = model.get("/rejected")["rejected"][::-1]
    assert [one["position"].encode() for one in rejected] == positions[1::2]
    for cause, one in zip(junk, rejected, strict=True):
        assert cause in one["reason"]
    assert rejected[1]["entry"] == {"features": "[1,2]"}


def test_junk_forces_no_checkpoint_and_is_listed_once_after_a_replay(start_server):
    server = start_server("--checkpoint-seconds", NEVER)
    model = Remote(server, "m").create()
    with private_redis(server) as store:
        store.xadd(model.stream, {"junk": 1})
        ok(model.post("/snapshots", {"tag": "checkpointed"}), 201)
        saved = store.hget("dogvane:{m}:meta", "checkpoint_position")
        store.xadd(model.stream, {"junk": 2})
        reaches(model, rejected=2)
        assert store.hget("dogvane:{m}:meta", "checkpoint_position") == saved
    server.kill()
    server.start()
    assert [one["entry"] for one in model.get("/rejected")["rejected"]] == [
        {"junk": "2"},
        {"junk": "1"},
    ]


def test_a_type_that_came_by_xadd_holds_for_requests_too(store, model):
    model.create(classes="open")
    for samples in (1, 2):
        store.xadd(model.stream, {"features": json.dumps({"city": "Oslo"}), "label": "spam"})
        reaches(model, samples=samples)
        eventually(lambda n=samples: store.llen(model.stream.replace("samples", "record")) == n + 1)
    assert "types" in refused(model.post("/samples", {"features": {"city": 1}, "label": "a"}), 400)


def test_a_checkpoint_frees_what_was_learned(start_server):
    server = start_server("--checkpoint-bytes", 1)
    model = Remote(server, "m")
    for _ in range(10):
        model.learn(BLOCK)
    with private_redis(server) as store:
        assert store.xlen(model.stream) == 1
        assert not store.exists("dogvane:{m}:blobs", "dogvane:{m}:blob_offsets")


@pytest.mark.parametrize("removal", ["trim", "delete one", "delete the key"])
def test_entries_removed_unread_are_reported_and_learning_goes_on(server, store, model, removal):
    before = model.learn(BLOCK)
    losses = series(server)["dogvane_losses_total",]
    with store.pipeline() as atomic:
        atomic.xadd(model.stream, GOOD, id=f"{before['position'].partition('-')[0]}-999")
        if removal == "trim":
            atomic.xtrim(model.stream, maxlen=0, approximate=False)
        elif removal == "delete one":
            atomic.xdel(model.stream, f"{before['position'].partition('-')[0]}-999")
        else:
            atomic.delete(model.stream)
        atomic.execute()
    after = reaches(model, rejected=1, samples=1000, backlog=0)
    assert after["generation"] != before["generation"]
    assert "learned" in model.get("/rejected")["rejected"][0]["reason"]
    assert series(server)["dogvane_losses_total",] == losses + 1
    assert ("lost_at" in before, "data_lost" in after["warning_codes"]) == (False, True)
    state = model.learn(BLOCK)
    assert state["lost_at"] == model.get("/rejected")["rejected"][0]["lost_at"]
    assert (state["samples"], state["rejected"]) == (2000, 1)
    assert state["generation"] == after["generation"]


def test_a_producer_that_trims_only_what_was_learned_loses_nothing(store, model):
    generation = model.create().get()["generation"]
    for count in range(1, 4):
        store.xadd(model.stream, GOOD, maxlen=1, approximate=False)
        state = reaches(model, samples=count)
    assert (state["generation"], state["rejected"]) == (generation, 0)


def test_an_entry_with_the_last_possible_id_does_not_block_the_stream_for_good(store, model):
    model.learn(BLOCK)
    store.xadd(model.stream, GOOD, id=f"{2**64 - 1}-{2**64 - 1}")
    reaches(model, samples=1001, position="0-0")
    assert model.learn(BLOCK)["samples"] == 2001


def test_after_a_flush_the_loss_is_reported_and_the_model_goes_on(start_server):
    server = start_server()
    model, twin = Remote(server, "m").create(**PAPER), Remote(server, "twin").create(**PAPER)
    before = model.learn(BLOCK)
    twin.learn(BLOCK)
    expected = twin.learn(BLOCK)["weights"]
    with private_redis(server) as store, Subscription(server, "m") as subscription:
        eventually(subscription.versions)
        store.flushall()
        state = model.learn(BLOCK)
        assert (state["samples"], state["weights"]) == (2000, expected)
        assert state["generation"] != before["generation"]
        assert "the store lost the model" in model.get("/rejected")["rejected"][0]["reason"]
        assert "model m: the store lost the model" in server.log
        eventually(lambda: subscription.versions()[-1] == 2000)
        eventually(lambda: len(ok(server.http.get("/v1/models"))["models"]) == 2)


@pytest.mark.parametrize("damage", ["corrupt checkpoint", "newer entry"])
def test_a_broken_model_is_reported_and_kept_and_stops_no_other(start_server, start_redis, damage):
    node = start_redis()
    server = start_server("--redis-url", node.url)
    broken, sound = Remote(server, "broken"), Remote(server, "sound")
    broken.learn(BLOCK)
    sound.learn(BLOCK)
    server.stop()
    key = "dogvane:{broken}:checkpoint"
    good = node.redis.get(key)
    if damage == "corrupt checkpoint":
        node.redis.setrange(key, len(good) // 2, b"damage")
    else:
        node.redis.xadd(broken.stream, {"dogvane": 99, "kind": "new", "offset": 0})
    kept = node.redis.get(key)
    server.start()
    problem = eventually(lambda: broken.get().get("problem"))
    assert damage.split()[0] in problem
    assert problem in server.log
    assert series(server)["dogvane_model_broken", ("model", "broken")] == 1
    ok(broken.post("/samples", BLOCK, wait="true"), 202)
    expected = essence(sound.learn(BLOCK))
    assert node.redis.get(key) == kept
    if damage == "corrupt checkpoint":
        assert "corrupt" in refused(broken.post("/predict", {"features": [1, 2]}), 409)
        node.redis.set(key, good)
        assert eventually(lambda: essence(broken.get()) == expected)
    ok(server.http.delete(broken.path), 204)


def test_a_model_in_a_newer_layout_is_listed_and_not_touched(start_server):
    server = start_server()
    model = Remote(server, "future").create()
    with private_redis(server) as store:
        store.hset("dogvane:{future}:meta", "format", 99)
        assert "newer release" in refused(model.post("/samples", BLOCK), 409)
        assert not store.exists(model.stream, "dogvane:{future}:blobs")
    assert [one["name"] for one in ok(server.http.get("/v1/models"))["unreadable"]] == ["future"]
