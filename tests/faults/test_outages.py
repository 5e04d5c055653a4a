"""One fault at a time, between a server and its Redis."""

import contextlib

import pytest

from tests.support.api import Remote, Subscription, block_of, gaussians, ok, refused, series
from tests.support.proxy import LossyProxy
from tests.support.stores import Cluster, Sentinels, ask_for_checkpoint
from tests.support.waiting import NEVER, eventually

BLOCK = block_of(*gaussians(1000))


def store_is(server, condition):
    return ok(server.http.get("/readyz"), 200)["store"] == condition


@pytest.mark.parametrize(("leave", "come_back"), [("kill", "start"), ("pause", "resume")])
def test_while_redis_is_away_predictions_go_on_and_then_all_resumes(
    start_server, start_redis, leave, come_back
):
    node = start_redis()
    servers = [start_server("--redis-url", node.url, "--redis-timeout-seconds", 1) for _ in "ab"]
    models = [Remote(server, "m") for server in servers]
    generation = models[0].learn_at_last(BLOCK, key="first")["generation"]
    before = [model.predict([1, 2]) for model in models]
    with Subscription(servers[1], "m") as subscription:
        getattr(node, leave)()
        for server, model, prediction in zip(servers, models, before, strict=True):
            eventually(lambda: store_is(server, "down"))  # noqa: B023
            response = model.post("/samples", BLOCK, key="k")
            assert "Redis" in refused(response, 503)
            assert response.headers["Retry-After"]
            assert model.predict([1, 2]) == prediction
            kept = ok(model.post("/predict", {"id": "a", "features": [1, 2]}))
            assert (kept["stored"], kept["score"]) == (False, prediction["score"])
            assert series(server)["dogvane_store_up",] == 0
        getattr(node, come_back)()
        eventually(lambda: all(store_is(server, "up") for server in servers))
        state = models[1].learn_at_last(BLOCK, key="k")
        eventually(lambda: subscription.versions()[-1] == 2000)
    assert (state["samples"], state["generation"]) == (2000, generation)


@pytest.mark.parametrize("leave", ["kill", "pause"])
def test_sigterm_ends_a_server_whose_redis_has_just_gone(start_server, start_redis, leave):
    node = start_redis()
    server = start_server("--redis-url", node.url)
    Remote(server, "m").learn(BLOCK)
    getattr(node, leave)()
    assert server.stop() == 0


def test_a_write_whose_reply_is_lost_is_learned_once_when_sent_again(start_server, start_redis):
    with contextlib.closing(LossyProxy(start_redis().port)) as proxy:
        server = start_server("--redis-url", f"redis://127.0.0.1:{proxy.port}")
        model = Remote(server, "m")
        model.learn(BLOCK)
        proxy.drop_reply_to(b'"key":"k"')
        refused(model.post("/samples", BLOCK, key="k"), 503)
        eventually(lambda: model.http.get(model.path).json().get("samples") == 2000)
        assert model.learn(BLOCK, key="k")["samples"] == 2000

        proxy.drop_reply_to(b'"serial"')
        assert model.learn(BLOCK)["samples"] == 3000
        assert proxy.dropped.wait(10)
        server.stop()


def test_a_full_redis_refuses_samples_and_frees_itself_by_a_checkpoint(start_server, start_redis):
    node = start_redis()
    server = start_server("--redis-url", node.url, "--checkpoint-seconds", NEVER)
    model, large = Remote(server, "m"), block_of(*gaussians(400_000))
    model.learn(large)
    model.learn(large)  # The first was checkpointed at once, and this one stays until asked.
    node.redis.config_set("maxmemory", node.redis.info()["used_memory"] - len(large) // 3)
    assert "maxmemory" in refused(model.post("/samples", BLOCK), 503)
    ask_for_checkpoint(node.redis, "m")
    assert model.learn_at_last(BLOCK, key="k")["samples"] == 801_000


def test_min_replicas_holds_back_what_no_replica_has(start_server, start_redis):
    primary = start_redis()
    replica = start_redis(f"replicaof 127.0.0.1 {primary.port}")
    eventually(primary.online_replicas)
    flags = ("--min-replicas", 1, "--redis-timeout-seconds", 1)
    server = start_server("--redis-url", primary.url, *flags)
    model = Remote(server, "m")
    model.learn_at_last(BLOCK, key="first")
    replica.pause()
    primary.redis.xadd(model.stream, {"features": "[1,2]", "label": 1})
    for _first_and_repeated in range(2):
        assert "--min-replicas" in refused(model.post("/samples", BLOCK, key="k"), 503)
    assert (model.get()["samples"], model.get()["backlog"]) == (1000, 2)
    assert model.predict([1, 2])["version"] == 1000
    eventually(lambda: series(server)["dogvane_backlog_entries", ("model", "m")] == 2)
    replica.resume()
    assert model.learn_at_last(BLOCK, key="k")["samples"] == 2001


def test_a_store_that_went_back_in_time_starts_a_new_generation(start_server, start_redis):
    """As after a failover with --min-replicas 0, or a restore from a backup."""
    node = start_redis()
    server = start_server("--redis-url", node.url, "--checkpoint-seconds", NEVER)
    model = Remote(server, "m")
    first = model.learn(BLOCK)
    (log,) = node.directory.glob("appendonlydir/*.incr.aof")
    earlier = log.read_bytes()
    model.learn(BLOCK)
    node.kill()
    log.write_bytes(earlier)
    node.start()
    state = eventually(lambda: (s := server.http.get(model.path).json()).get("rejected") and s)
    assert (state["samples"], state["weights"]) == (1000, first["weights"])
    assert state["generation"] != first["generation"]
    assert "the store lost entries" in server.log
    assert model.learn(BLOCK)["samples"] == 2000


def test_a_state_that_the_store_lost_is_published_again(start_server, start_redis):
    node = start_redis()
    model = Remote(start_server("--redis-url", node.url, "--checkpoint-seconds", NEVER), "m")
    model.learn(BLOCK)
    meta = "dogvane:{m}:meta"
    fields = ("serial", "state", "version", "consumed")
    earlier = dict(zip(fields, node.redis.hmget(meta, fields), strict=True))
    generation = model.learn(BLOCK)["generation"]
    node.redis.hset(meta, mapping=earlier)
    state = eventually(lambda: (state := model.get())["samples"] == 2000 and state)
    assert (state["generation"], state["backlog"]) == (generation, 0)


@pytest.mark.parametrize(("awaited", "how"), [(None, []), (1, ["COORDINATED"])])
def test_a_planned_failover_loses_nothing_if_coordinated_or_all_replicas_are_awaited(
    start_server, tmp_path, awaited, how
):
    with contextlib.closing(Sentinels(tmp_path, replicas=2)) as group:
        group.start()
        first = group.primary_of("m")
        if how and int(first.redis.info().get("valkey_version", "0").partition(".")[0]) < 9:
            pytest.skip("only Valkey 9 and later have a coordinated failover")
        flags = ["--min-replicas", awaited] if awaited else []
        server = start_server("--redis-url", group.url, *flags)
        assert ("can lose acknowledged samples" in server.log) == (awaited == 1)
        model, sent = Remote(server, "m"), 1
        generation = model.learn_at_last(BLOCK, key="first")["generation"]
        group.hand_over("m", *how)
        while first.replication().get("role") != "slave":
            model.learn_at_last(BLOCK, key=f"k{sent}")
            sent += 1
        state = model.learn_at_last(BLOCK, key="last")
        assert (state["samples"], state["generation"]) == (1000 * (sent + 1), generation)
        server.stop()


def test_a_model_goes_on_after_its_slot_has_moved(start_server, tmp_path):
    with contextlib.closing(Cluster(tmp_path)) as cluster:
        cluster.start()
        server = start_server("--redis-url", cluster.url, "--min-replicas", 1)
        model = Remote(server, "m")
        generation = model.learn(BLOCK)["generation"]
        with cluster.moving("m"):
            refused(model.post("/samples", BLOCK, key="k"), 503)
        state = model.learn_at_last(BLOCK, key="k")
        assert (state["samples"], state["generation"]) == (2000, generation)
        server.stop()
