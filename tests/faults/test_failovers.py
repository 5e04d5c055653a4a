"""Replicas, failovers and managed services, all with default flags."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis.crc import key_slot

from dogvane.errors import StoreUnavailable
from dogvane.store import replication
from dogvane.store.address import parse_address
from dogvane.store.link import Link
from tests.support.api import Remote, Subscription, block_of, gaussians, ok, refused, series
from tests.support.proxy import LossyProxy
from tests.support.servers import free_port
from tests.support.stores import Cluster, Sentinels
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

BLOCK = block_of(*gaussians(1000))
SAMPLE = {"features": [1, 2], "label": 1}


def awaited(server):
    return [n for key, n in series(server).items() if key[0] == "dogvane_store_awaited_replicas"]


@pytest.mark.parametrize("kind", [Sentinels, Cluster])
def test_a_failover_loses_nothing_and_a_dead_replica_stalls_nothing(start_server, tmp_path, kind):
    with contextlib.closing(kind(tmp_path)) as group:
        group.start()
        server = start_server("--redis-url", group.url, "--redis-timeout-seconds", 1)
        assert "WARNING" not in server.log
        model = Remote(server, "m")
        generation = model.learn_at_last(BLOCK, key="1")["generation"]
        assert set(awaited(server)) == {1}

        first = group.primary_of("m")
        second = next(n for n in group.nodes if n.replication().get("master_port") == first.port)
        second.pause()
        assert "reached 0 Redis replicas, not 1" in refused(
            model.post("/samples", BLOCK, key="2"), 503
        )
        assert model.learn_at_last(BLOCK, key="2")["samples"] == 2000
        assert 0 in awaited(server)

        second.resume()
        eventually(lambda: group.whole() and set(awaited(server)) == {1}, interval=0.2)
        model.learn_at_last(BLOCK, key="3")
        first.kill()
        state = model.learn_at_last(BLOCK, key="4")
        assert (state["samples"], state["generation"]) == (4000, generation)
        server.stop()


async def test_a_primary_cut_off_with_one_sentinel_acknowledges_nothing(tmp_path, monkeypatch):
    """The other side of such a partition would promote the replica."""
    monkeypatch.setattr(replication, "_DOWN_SECONDS", 2)
    with contextlib.closing(Sentinels(tmp_path)) as group:
        group.start()
        link = Link(parse_address(f"redis+sentinel://127.0.0.1:{group.sentinels[0].port}/main"), 1)
        await link.open()
        for node in (group.stores[1], *group.sentinels[1:]):
            node.kill()
        for _ in range(10):
            with pytest.raises(StoreUnavailable):
                await link.call("k", ("INCR", "k"), purpose="durable")
            await asyncio.sleep(0.1)
        assert group.stores[0].online_replicas() == 0
        await link.close()


def test_a_primary_that_becomes_a_replica_is_reported_and_left(start_server, start_redis):
    first = start_redis()
    second = start_redis(f"replicaof 127.0.0.1 {first.port}")
    eventually(first.online_replicas)
    with contextlib.closing(LossyProxy(first.port)) as address:
        server = start_server("--redis-url", f"redis://127.0.0.1:{address.port}")
        model = Remote(server, "m")
        generation = model.learn(BLOCK)["generation"]
        with Subscription(server, "m") as subscription:
            second.redis.replicaof("NO", "ONE")
            refused(model.post("/samples", BLOCK, key="k"), 503)  # The old primary would lose it.
            first.redis.replicaof("127.0.0.1", second.port)
            eventually(lambda: "is a replica now" in server.log)
            assert "is a replica" in refused(model.post("/samples", BLOCK, key="k"), 503)
            assert ok(server.http.get("/readyz"))["store"] == "down"
            assert series(server)["dogvane_store_up",] == 0
            assert model.predict([1, 2])["version"] == 1000

            address.target_port = second.port  # Connections that are open stay with the first.
            state = model.learn_at_last(BLOCK, key="k")
            assert (state["samples"], state["generation"]) == (2000, generation)
            eventually(lambda: subscription.versions()[-1] == 2000)
            eventually(lambda: second.redis.pubsub_channels())
        server.stop()


def test_a_sharded_redis_behind_one_address_takes_every_request(start_server, start_redis):
    """A cluster of one node, which hides that it is one, refuses any command that spans slots."""
    node = start_redis(
        "cluster-enabled yes",
        f"cluster-port {free_port()}",
        "user learner on >pw ~dogvane:* &dogvane:* +@all -@dangerous",
    )
    node.redis.execute_command("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
    eventually(lambda: b"state:ok" in node.redis.execute_command("CLUSTER", "INFO"))
    with node.redis.monitor() as monitor:
        server = start_server("--redis-url", node.url.replace("//", "//learner:pw@"))
        models = [Remote(server, f"m{number}") for number in range(10)]
        for model in models * 2:
            model.learn(SAMPLE)
        with ThreadPoolExecutor(10) as pool:
            replies = list(pool.map(lambda model: model.post("/samples", SAMPLE), models * 20))
        assert {reply.status_code for reply in replies} == {202}
        node.redis.xadd(models[0].stream, {"features": "[1,2]", "label": 1})
        assert [model.learn(SAMPLE)["samples"] for model in models] == [24] + [23] * 9
        assert node.redis.info("errorstats")["errorstat_CROSSSLOT"]["count"] == 1  # The probe.

        node.redis.echo("end")
        scripts = []
        while b'"end"' not in (line := monitor.connection.read_response()):
            words = line.partition(b'] "')[2].split(b'" "')
            if words[0] in (b"EVAL", b"EVALSHA"):
                scripts.append(words[3 : 3 + int(words[2])])
    # Some services also refuse a script that names no key.
    assert {len(set(map(key_slot, keys))) for keys in scripts} == {1}
