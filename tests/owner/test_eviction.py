"""A Redis that evicts a model's keys: each loss is reported, and the model is written back."""

import re

import pytest

from dogvane.store.keys import MODELS, REPLICAS, keys_of
from tests.support.api import PAPER, Remote, block_of, gaussians, ok, refused, series
from tests.support.servers import Server
from tests.support.stores import Node
from tests.support.waiting import NEVER, eventually

BLOCK = block_of(*gaussians(1000))
LONG_LEASE = f"{10**13} 1 600000"
"""Of a replica with one model, which may stand still for ten minutes."""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("redis"), "maxmemory-policy allkeys-lru").start()
    yield node
    node.kill()


@pytest.fixture(scope="module")
def server(node, tmp_path_factory):
    flags = "--redis-url", node.url, "--accept-loss", "--checkpoint-seconds", NEVER
    server = Server(tmp_path_factory.mktemp("server"), *flags).start()
    yield server
    server.stop()
    assert "Traceback" not in server.log


@pytest.fixture
def model(server, name):
    """It has a snapshot, and a block that only its stream and its owner's memory hold."""
    model = Remote(server, name).create(**PAPER)
    model.learn(BLOCK, key="first")
    ok(model.post("/snapshots", {"tag": "kept"}), 201)
    model.learn(BLOCK)
    yield model
    server.http.delete(model.path)


def losses(server):
    return series(server)["dogvane_losses_total",]


def loss_of(model):
    def reported():
        response = model.http.get(model.path + "/rejected")
        return response.status_code == 200 and response.json()["rejected"]

    return eventually(reported)[0]["reason"]


def listed(server):
    return [one["name"] for one in ok(server.http.get("/v1/models"))["models"]]


def assert_goes_on(server, node, model):
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    expected = [twin.learn(BLOCK) for _ in range(3)][-1]
    server.http.delete(twin.path)
    state = model.learn_at_last(BLOCK, key="last")
    assert (state["samples"], state["weights"]) == (3000, expected["weights"])
    own = keys_of(model.name)
    assert node.redis.exists(own.meta, own.checkpoint, own.record) == 3
    eventually(lambda: model.name in listed(server))


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ("meta", "lost the model"),
        ("checkpoint", "checkpoint"),
        ("record", "record"),
        ("samples", "stream was deleted"),
        ("samples checkpoint", "stream was deleted"),
        ("snapshots", "snapshots"),
        ("snapshot_notes", "snapshots"),
        ("receipts", "receipts"),
    ],
)
def test_a_lost_key_is_reported_once_and_no_sample_is_lost_or_repeated(
    server, node, model, keys, reason
):
    before = losses(server)
    node.redis.delete(*(getattr(keys_of(model.name), key) for key in keys.split()))
    assert reason in loss_of(model)
    assert_goes_on(server, node, model)
    assert losses(server) == before + 1
    assert len(model.get("/snapshots")["snapshots"]) == ("snapshot" not in keys)


@pytest.mark.parametrize(
    "keys", ["case_index", "case_pieces", "meta", "meta case_index case_pieces"]
)
def test_open_cases_outlive_a_lost_key_and_still_take_their_labels(server, node, name, keys):
    model = Remote(server, name).create(**PAPER)
    for number in range(3):
        ok(model.post("/predict", {"id": f"c{number}", "features": [number, 1]}))
    ok(model.post("/snapshots", {"tag": "checkpointed"}), 201)
    assert node.redis.delete(*(getattr(keys_of(name), key) for key in keys.split()))
    assert "the store lost" in loss_of(model)
    eventually(lambda: node.redis.exists(keys_of(name).case_index, keys_of(name).case_pieces) == 2)
    labels = [{"id": f"c{number}", "label": 1} for number in range(3)]
    reply = ok(model.post("/labels", labels, wait="true"), 200)
    assert (reply["accepted"], reply["state"]["samples"]) == (3, 3)
    server.http.delete(model.path)


def test_a_new_replica_does_not_replace_a_lost_model_by_an_empty_one(
    server, node, model, start_server
):
    server.pause()
    try:
        node.redis.hset(REPLICAS, mapping=dict.fromkeys(node.redis.hkeys(REPLICAS), LONG_LEASE))
        other = start_server("--redis-url", node.url, "--accept-loss")
        node.redis.delete(keys_of(model.name).meta)
        assert "has lost" in refused(Remote(other, model.name).post("/samples", BLOCK), 503)
    finally:
        server.resume()
    assert "lost the model" in loss_of(model)
    other.stop()
    assert_goes_on(server, node, model)


def test_a_young_model_outlives_a_stream_that_is_evicted_and_written_again(server, node, name):
    """Its checkpoint is still the empty model, to which it must not go back."""
    model = Remote(server, name).create(**PAPER)
    for _ in range(3):
        model.learn({"features": [1, 2], "label": 1})
    *_, (_, last) = node.redis.xrange(model.stream)
    offset = node.redis.hincrby(keys_of(name).meta, "appended_bytes", 100)
    again = node.redis.pipeline().delete(model.stream)
    again.xadd(model.stream, last | {b"offset": offset}).execute()
    assert "stream was deleted" in loss_of(model)
    eventually(lambda: model.get()["samples"] == 4)
    server.http.delete(model.path)


def test_the_list_of_models_is_written_back(server, node, model):
    assert model.name in listed(server)
    node.redis.delete(MODELS)
    eventually(lambda: model.name in listed(server))


def test_any_key_that_redis_itself_evicts_is_reported(server, node, model):
    """Under volatile-lru, only the keys of idempotency can go, and both go together."""
    node.redis.delete(keys_of(model.name).record)
    loss_of(model)  # The model's keys have now been seen by an audit.
    node.redis.config_set("maxmemory-policy", "volatile-lru", "maxmemory", 1)
    node.redis.config_set("maxmemory-policy", "allkeys-lru", "maxmemory", 0)
    eventually(lambda: "receipt_times, receipts" in loss_of(model))


def test_a_model_that_is_evicted_whole_is_written_back(server, node, model):
    before = losses(server)
    node.redis.config_set("maxmemory", 1)
    eventually(lambda: not node.redis.exists(*keys_of(model.name)))
    node.redis.config_set("maxmemory", 0)
    assert "lost the model" in loss_of(model)
    assert losses(server) > before
    assert_goes_on(server, node, model)


def test_a_model_lost_while_no_server_ran_is_reported(server, node, model):
    server.stop()
    node.redis.delete(keys_of(model.name).meta)
    server.start()
    assert f"model {model.name}: the store lost it" in server.log
    assert losses(server) == 1


def test_an_evicted_history_is_reported(start_server, start_redis):
    node = start_redis("maxmemory-policy volatile-lru")
    model = Remote(start_server("--redis-url", node.url, "--accept-loss"), "m")
    model.create(entities=["card"]).learn({"features": {"card": "a"}, "label": 1})
    with node.redis.monitor() as monitor:  # Wait for an audit that sees the history.
        while not re.match("(?i)exists .*history:card", monitor.next_command()["command"]):
            pass
    node.redis.expire("dogvane:{m}:history:card", 3600)  # Now it is the one key that may go.
    node.redis.config_set("maxmemory", 1)
    eventually(lambda: not node.redis.exists("dogvane:{m}:history:card"))
    node.redis.config_set("maxmemory", 0)
    assert "history:card" in loss_of(model)
