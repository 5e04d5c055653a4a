"""Several servers on one Redis."""

import contextlib
import math

import pytest

from dogvane.store.keys import keys_of
from tests.support.api import (
    PAPER,
    Remote,
    Subscription,
    block_of,
    essence,
    gaussians,
    ok,
    owned,
    refused,
)
from tests.support.proxy import LossyProxy
from tests.support.stores import set_leases_ahead
from tests.support.waiting import NEVER, eventually

BLOCK = block_of(*gaussians(1000))


@pytest.fixture
def node(start_redis):
    return start_redis()


@pytest.fixture
def start_replicas(node, start_server):
    def start(count, *flags):
        starting = [start_server("--redis-url", node.url, *flags, wait=False) for _ in range(count)]
        return [server.await_ready() for server in starting]

    return start


def shares(*servers):
    return sorted(len(owned(server)) for server in servers)


def owner_first(servers, name):
    eventually(lambda: any(name in owned(server) for server in servers))
    return sorted(servers, key=lambda server: name not in owned(server))


def test_models_spread_evenly_and_move_at_once_when_a_replica_joins_or_leaves(start_replicas):
    # The lease is so long that waiting for it would fail the test.
    first, second = start_replicas(2, "--lease-seconds", NEVER)
    states = {f"m{n}": Remote(first, f"m{n}").learn(BLOCK) for n in range(7)}
    eventually(lambda: shares(first, second) == [3, 4])
    (third,) = start_replicas(1, "--lease-seconds", NEVER)
    eventually(lambda: shares(first, second, third) == [2, 2, 3])
    assert first.stop() == 0
    eventually(lambda: shares(second, third) == [3, 4])
    assert owned(second) | owned(third) == states.keys()
    for name, state in states.items():
        assert essence(Remote(third, name).get()) == essence(state)


def test_a_replica_that_does_not_own_a_model_serves_all_of_it(start_replicas):
    servers = start_replicas(2, "--checkpoint-seconds", NEVER, "--lease-seconds", NEVER)
    Remote(servers[0], "m").create(**PAPER | {"eta": 0.05}).learn(block_of(*gaussians(30_000)))
    owner, other = owner_first(servers, "m")
    there, here = Remote(owner, "m"), Remote(other, "m")
    with Subscription(other, "m") as subscription:
        eventually(subscription.versions)
        state = here.learn(block_of(*gaussians(10_000, turn=math.pi / 2)))
        eventually(lambda: subscription.versions()[-1] == 40_000)
    assert subscription.of("drift") == [state["drift"]["last"]]
    assert here.predict([1, 2], min_version=40_000) == there.predict([1, 2])
    there.learn(BLOCK)
    for route in ("", "/weights", "/history", "/export"):
        assert here.get(route) == there.get(route)
    there.learn(BLOCK)
    eventually(lambda: here.predict([1, 2])["version"] == 42_000)
    assert ok(here.post("/predict", {"id": "a", "features": [1, 2]}))["stored"]
    assert ok(there.post("/labels", {"id": "a", "label": 0}, wait="true"))["accepted"] == 1
    ok(owner.http.delete(there.path), 204)
    eventually(lambda: here.post("/predict", {"features": [1, 2]}).status_code == 404)


def test_a_type_fixed_through_one_replica_holds_at_once_on_the_other(start_replicas):
    one, two = (Remote(server, "m") for server in start_replicas(2))
    for model in (one, two):
        model.learn({"features": {"a": 1}, "label": 1})
    ok(one.post("/samples", [{"features": {"b": "word"}, "label": 1}] * 2), 202)
    assert "'b'" in refused(two.post("/samples", {"features": {"b": 1}, "label": 1}), 400)


def test_a_killed_owners_model_goes_on_with_its_waiting_predictions(start_replicas):
    servers = start_replicas(2)
    Remote(servers[0], "m").learn(BLOCK)
    owner, other = owner_first(servers, "m")
    ok(Remote(owner, "m").post("/predict", {"id": "a", "features": [1, 2]}))
    owner.kill()
    reply = ok(Remote(other, "m").post("/labels", {"id": "a", "label": 1}, wait="true"), 200)
    assert (reply["accepted"], reply["state"]["samples"]) == (1, 1001)


def test_a_dead_owner_is_replaced_though_the_stores_clock_ran_ahead(node, start_replicas):
    servers = start_replicas(2)
    Remote(servers[0], "m").learn(BLOCK)
    owner, other = owner_first(servers, "m")
    owner.kill()
    set_leases_ahead(node.redis, NEVER)
    assert Remote(other, "m").learn(BLOCK)["samples"] == 2000


def test_a_server_is_ready_only_once_its_models_have_caught_up(node, start_server):
    with contextlib.closing(LossyProxy(node.port)) as proxy:
        server = start_server("--redis-url", f"redis://127.0.0.1:{proxy.port}")
        names = {f"m{number}" for number in range(40)}
        for name in names:
            Remote(server, name).create()
        server.stop()
        for name in names:
            node.redis.xadd(Remote(server, name).stream, {"features": "[1,2]", "label": 1})
        proxy.drop_reply_to(b'"most_entries"')  # Even if their first reads fail.
        server.start()
        assert {node.redis.hget(keys_of(name).meta, "version") for name in names} == {b"1"}
        assert proxy.dropped.is_set()
        server.stop()


def test_a_paused_owner_that_wakes_neither_commits_nor_publishes(node, start_replicas):
    servers = start_replicas(2, "--checkpoint-seconds", 1)
    Remote(servers[0], "m").create()
    owner, other = owner_first(servers, "m")
    with Subscription(other, "m") as subscription, node.redis.pubsub() as listener:
        Remote(owner, "m").learn(BLOCK)
        owner.pause()
        assert Remote(other, "m").learn(BLOCK)["samples"] == 2000
        eventually(lambda: node.redis.hget("dogvane:{m}:meta", "checkpoint_version") == b"2000")
        listener.subscribe("dogvane:{m}:updates")
        owner.resume()
        eventually(lambda: Remote(owner, "m").predict([1, 2])["version"] == 2000)
        eventually(lambda: not owned(owner))
        assert not any(listener.get_message(True) for _ in range(2))
    assert node.redis.hget("dogvane:{m}:meta", "checkpoint_version") == b"2000"
    assert subscription.versions() == sorted(subscription.versions())
    assert Remote(owner, "m").learn(BLOCK)["samples"] == 3000


def test_a_full_backlog_is_a_429_and_drops_nothing(start_replicas):
    servers = start_replicas(2, "--max-backlog-bytes", 40_000, "--lease-seconds", NEVER)
    Remote(servers[0], "m").create()
    owner, other = owner_first(servers, "m")
    model = Remote(other, "m")
    owner.pause()
    responses = [model.post("/samples", BLOCK, key=key) for key in "abca"]
    assert [response.status_code for response in responses] == [202, 202, 429, 202]
    assert "--max-backlog-bytes" in refused(responses[2], 429)
    assert responses[2].headers["Retry-After"]
    assert model.get()["backlog"] == 2
    owner.resume()
    eventually(lambda: model.get()["backlog"] == 0)
    assert model.learn(BLOCK, key="c")["samples"] == 3000
