import json
import math
import socket
import time

import psutil

from tests.support.api import (
    PAPER,
    Remote,
    Subscription,
    block_of,
    essence,
    gaussians,
    ok,
    open_request,
    refused,
    series,
)
from tests.support.stores import private_redis
from tests.support.waiting import eventually

ONE = {"features": [1, 0], "label": 1}


def test_the_state_comes_at_once_then_at_most_twenty_a_second_and_the_last_always(server, model):
    model.create(**PAPER)
    started = time.monotonic()
    with Subscription(server, model.name) as subscription:
        assert subscription.response.headers["Content-Type"] == "text/event-stream"
        eventually(lambda: subscription.versions() == [0])
        for _ in range(200):
            model.learn(ONE)
        eventually(lambda: subscription.versions()[-1] == 200)
    versions = subscription.versions()
    assert versions == sorted(set(versions))
    assert len(versions) <= 2 + 20 * (time.monotonic() - started)
    assert [event["id"] for event in subscription.events] == [str(v) for v in versions]


def test_redis_subscribers_get_states_and_junk_on_their_channel_harms_nobody(server, model):
    model.create()
    channel = f"dogvane:{{{model.name}}}:updates"
    with private_redis(server) as store, store.pubsub() as listener:
        listener.subscribe(channel)
        with Subscription(server, model.name) as subscription:
            state = model.learn(ONE)
            message = eventually(
                lambda: (m := listener.get_message(True)) and b'"samples":1' in m["data"] and m
            )
            assert json.loads(message["data"]) == state
            store.publish(channel, b"\xff{")
            model.learn(ONE)
            eventually(lambda: subscription.versions()[-1:] == [2])


def test_one_change_is_one_alarm_everywhere_and_a_missed_one_is_sent_again(server, model):
    model.create(**PAPER | {"eta": 0.05}).learn(block_of(*gaussians(30_000)))
    with Subscription(server, model.name) as live:
        eventually(live.versions)
        state = model.learn(block_of(*gaussians(30_000, seed=1, turn=math.pi / 2)))
        eventually(lambda: live.versions()[-1] == 60_000)
    (alarm,) = live.of("drift")
    assert 30_000 < alarm["sample"] < 32_000
    assert (state["drift"]["alarms"], state["drift"]["last"]) == (1, alarm)
    assert model.get("/history")["alarms"] == [alarm]
    assert series(server)["dogvane_drift_alarms_total", ("model", model.name)] == 1
    for seen, missed in [("30000", [alarm]), ("60000", []), ("junk", [])]:
        with Subscription(server, model.name, {"Last-Event-ID": seen}) as late:
            eventually(late.versions)
        assert late.of("drift") == missed


def test_subscribers_hear_of_a_deletion(server, model):
    with Subscription(server, model.create().name) as subscription:
        eventually(subscription.versions)
        ok(server.http.delete(model.path), 204)
        eventually(lambda: not subscription.thread.is_alive())
    assert subscription.of("deleted") == [{"name": model.name}]


def test_dropped_and_stalled_subscribers_leave_nothing_and_hold_up_nobody(start_server):
    server = start_server()
    model = Remote(server, "wide").create(**PAPER)
    wide = {"features": {f"{'long name ' * 20}{n}": 1 for n in range(1000)}, "label": 0}
    model.learn(wide)

    def subscribers():
        return series(server)["dogvane_subscribers",]

    def open_and_drop():
        sockets = [open_request(server, f"GET {model.path}/events HTTP/1.1") for _ in range(200)]
        eventually(lambda: subscribers() == 200)
        for one in sockets:
            one.close()
        eventually(lambda: subscribers() == 0)
        return psutil.Process(server.process.pid).memory_info().rss

    before = open_and_drop()
    assert open_and_drop() - before < 30 << 20
    with open_request(server, f"GET {model.path}/events HTTP/1.1") as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        with Subscription(server, model.name) as reader:
            # Each state is 200 KB, so these fill every buffer on the way to the stalled one.
            for version in range(2, 42):
                model.learn({"features": {}, "label": 1})
                eventually(lambda: reader.versions()[-1:] == [version])  # noqa: B023
            assert server.stop() == 0


def test_a_reader_chooses_how_many_weights_it_gets(server, model):
    values, labels = gaussians(200, width=1100)
    model.create(**PAPER).learn(block_of(values, labels))
    ranked = sorted(model.get("/weights")["weights"].items(), key=lambda pair: -abs(pair[1]))
    assert len(model.get()["weights"]) == 1024
    for count in (0, 3, 1024, 1050, 5000):
        state = model.get(f"?weights={count}")
        assert list(zip(state["feature_names"], state["weights"], strict=True)) == ranked[:count]
        assert model.get(f"/weights?weights={count}")["weights"] == dict(ranked[:count])
    assert "weights" in refused(server.http.get(model.path + "?weights=-1"), 400)

    def first_two_states(count):
        with server.http.stream("GET", f"{model.path}/events?weights={count}") as stream:
            states = (json.loads(line[6:]) for line in stream.iter_lines() if line[:5] == "data:")
            first = next(states)
            model.learn(block_of(values[:1], labels[:1]))
            return first, next(states)

    for count in (3, 1050):
        first, second = first_two_states(count)
        assert (len(first["weights"]), second["version"]) == (count, first["version"] + 1)
        assert essence(second) == essence(model.get(f"?weights={count}"))


def test_each_class_lists_as_many_weights_as_are_asked_for(model):
    model.learn(
        [
            {"features": {f"x{n}": ord(name) * n % 11 for n in range(900)}, "label": name}
            for name in "abcde"
        ]
    )
    every = model.get("/weights")["classes"]
    for count in (2, 850, 1000):
        for name, listed in model.get(f"?weights={count}")["classes"].items():
            sizes = sorted(map(abs, every[name]["weights"].values()), reverse=True)
            assert list(map(abs, listed["weights"])) == sizes[:count]
