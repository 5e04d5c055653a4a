"""Models with many classes and words: what they take, and what happens at their limit."""

import random
import threading

import msgspec

from dogvane.config import MIB
from dogvane.formats.state import State
from dogvane.journal.guarded import Guarded
from dogvane.replica import listed_weights
from dogvane.store.keys import keys_of
from tests.support import models
from tests.support.api import Remote, essence, ok, series
from tests.support.stores import private_redis


def texts(count, classes, seed=0):
    luck = random.Random(seed)
    return [
        {
            "features": {"note": " ".join(f"w{luck.randrange(100_000)}" for _ in range(20))},
            "label": f"c{number % classes}",
        }
        for number in range(count)
    ]


def test_many_classes_of_text_take_little_room_and_the_state_stays_small(server, model):
    model.create(classes="open").learn(texts(300, 60))
    ok(model.post("/snapshots", {"tag": "saved"}), 201)
    with private_redis(server) as store:
        stored = int(store.hget(keys_of(model.name).meta, "checkpoint_size"))
    assert max(stored, model.get()["bytes"]) < 60 * MIB / 2
    assert len(server.http.get(model.path).content) < 200_000


def test_a_model_at_its_limit_says_so_learns_on_and_can_be_moved(start_server):
    server = start_server("--max-model-bytes", 8 * MIB)
    model, copy, neighbour = (Remote(server, name) for name in ("full", "copy", "neighbour"))
    before = neighbour.learn(texts(20, 3))
    for seed in range(3):
        state = model.learn(texts(500, 36, seed))
    assert (state["samples"], state["rejected"]) == (1500, 0)
    assert state["bytes"] <= 8 * MIB
    assert "--max-model-bytes" in state["warnings"][state["warning_codes"].index("byte_limit")]
    assert series(server)["dogvane_model_warning", ("kind", "byte_limit"), ("model", "full")] == 1
    assert essence(neighbour.get()) == essence(before)

    exported = server.http.get(model.path + "/export").content
    ok(server.http.put(copy.path + "/import", content=exported), 201)
    server.kill()
    server.start()
    assert essence(copy.learn(texts(50, 36))) == essence(model.learn(texts(50, 36)))


async def test_a_long_list_of_weights_is_cut_and_ranked_off_the_loop(server, model, monkeypatch):
    rows = texts(200, 8)
    state = msgspec.convert(model.learn(rows), State)
    same = models.taught([(row["features"], row["label"]) for row in rows], classes="open")
    ranked, threads = listed_weights._ranked, []

    class Serving:
        async def newest(self, _name):
            return Guarded(same, 2 * MIB)

    def noted(*arguments):
        threads.append(threading.current_thread())
        return ranked(*arguments)

    monkeypatch.setattr(listed_weights, "MOST_WEIGHTS", 8000)
    monkeypatch.setattr(listed_weights, "_ranked", noted)
    listed = await listed_weights.with_weights(Serving(), state, 10**9)
    assert [len(one.weights) for one in listed.classes.values()] == [1000] * 8
    assert threads != [threading.current_thread()]
