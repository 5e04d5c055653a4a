"""A paused model keeps what arrives, takes changes at once, and learns the rest on resuming."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dogvane.owner.pause import Place, take
from dogvane.store.tenure import Cursor, Page
from tests.support.api import Remote, block_of, essence, gaussians, ok
from tests.support.stores import ask_for_checkpoint, private_redis
from tests.support.waiting import NEVER, eventually

FIRST, SECOND, THIRD = (block_of(*gaussians(600, seed=seed)) for seed in range(3))
OUTSIDE = {"features": [0.3, -1.2], "label": 1}


def patch(model, **changes):
    return ok(model.http.patch(model.path, json=changes), 200)


@pytest.fixture
def twin(server, name):
    remote = Remote(server, name + "-twin")
    yield remote
    server.http.delete(remote.path)


def obvious_order(stream):
    order, kept, paused = [], [], False
    for number, what in enumerate(stream):
        (kept if paused and what == "samples" else order).append(number)
        paused = {"pause": True, "resume": False}.get(what, paused)
        if not paused:
            order, kept = order + kept, []
    return order


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from(["samples", "samples", "pause", "resume", "snapshot"]), max_size=16),
    st.randoms(use_true_random=False),
)
def test_the_order_follows_from_the_stream_however_it_is_read(stream, random):
    kinds = {"samples": b"batch", "snapshot": b"snapshot"}
    entries = [
        (
            f"{n + 1}-0",
            {b"dogvane": b"1", b"kind": kinds.get(what, b"patch"), b"offset": b"%d" % (n + 1)},
        )
        for n, what in enumerate(stream)
    ]
    order, place, paused, added = [], Place(Cursor()), False, 0
    while (start := place.start(paused).consumed) < len(stream):
        added = random.randint(max(added, start + 1), len(stream))
        end = random.randint(start + 1, added)
        page = Page(entries[start:end], 0, Cursor(f"{end}-0", end, end), added, 0, False, start)
        taken, _, place = take(page, place, paused)
        for _, fields in taken:
            order.append(int(fields[b"offset"]) - 1)
            paused = {"pause": True, "resume": False}.get(stream[order[-1]], paused)
        assert place.cursor.offset == place.cursor.consumed
    assert order == obvious_order(stream)


def test_a_paused_model_predicts_as_before_and_learns_what_it_kept_on_resuming(server, model, twin):
    model.learn(FIRST)
    before = model.predict([1, 2])
    assert patch(model, paused=True)["settings"]["paused"] is True
    kept = ok(model.post("/samples", SECOND, wait="true", timeout=NEVER), 202)
    assert (kept["paused"], kept.get("state")) == (True, None)
    with private_redis(server) as store:
        store.xadd(model.stream, {key: json.dumps(value) for key, value in OUTSIDE.items()})
    ok(model.post("/samples", THIRD, wait="true", timeout=NEVER), 202)
    assert (model.get()["samples"], model.get()["backlog"]) == (600, 3)
    assert model.predict([1, 2])["score"] == before["score"]

    assert not patch(model, paused=False)["settings"].get("paused")
    state = eventually(lambda: not (state := model.get())["backlog"] and state)
    expected = [twin.learn(body) for body in (FIRST, SECOND, OUTSIDE, THIRD)][-1]
    assert (state["samples"], state["weights"]) == (1801, expected["weights"])
    assert "changes_position" not in state


def test_a_model_can_be_made_paused(model):
    ok(model.create(paused=True).post("/samples", FIRST, wait="true"), 202)
    patch(model, paused=False)
    assert model.learn(SECOND)["samples"] == 1200


def test_an_import_supersedes_what_a_pause_kept(model, twin):
    twin.learn(block_of(*gaussians(50, width=3)))
    ok(model.create(paused=True).post("/samples", FIRST), 202)
    ok(model.http.put(model.path + "/import", json=twin.get("/export")), 200)
    state = model.learn(block_of(*gaussians(50, width=3)))
    assert (state["samples"], state["rejected"], state["backlog"]) == (100, 0, 0)


def test_changes_overtake_the_kept_samples_and_apply_once_through_kills(start_server):
    server = start_server("--checkpoint-seconds", NEVER)
    model, twin = Remote(server, "m"), Remote(server, "twin")
    for one in (model, twin):
        good = one.learn(FIRST)
        ok(one.post("/snapshots", {"tag": "good"}), 201)
        one.learn(block_of(*gaussians(600, turn=3)))
        patch(one, paused=True)
    ok(model.post("/samples", SECOND), 202)
    for one in (model, twin):
        assert ok(one.post("/snapshots", {"tag": "poisoned"}), 201)["samples"] == 1200
        assert ok(one.post("/snapshots/good/restore"), 200)["weights"] == good["weights"]
    with private_redis(server) as store:
        ask_for_checkpoint(store, "m")
        version = str(model.get()["version"]).encode()
        eventually(lambda: store.hget("dogvane:{m}:meta", "checkpoint_version") == version)
    ok(model.post("/samples", THIRD), 202)
    paused = patch(model, window=77)
    server.kill()
    server.start()
    assert essence(model.get()) == essence(paused)

    patch(twin, window=77)
    for one in (model, twin):
        patch(one, paused=False)
    server.kill()
    server.start()
    twin.learn(SECOND)
    twin.learn(THIRD)
    assert essence(model.learn(FIRST)) == essence(twin.learn(FIRST))
