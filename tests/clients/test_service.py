"""The Python clients against the real server."""

import asyncio
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import trustme

import dogvane_client as dc
from tests.support.api import essence, gaussians
from tests.support.checkout import examples
from tests.support.servers import clean_environment
from tests.support.waiting import eventually

PAPER = {"rule": "normalized", "bias": False}


def assert_shape(shape, reply):
    """The declared type has each key of the reply, and promises no other."""
    assert shape.__required_keys__ <= reply.keys() <= shape.__annotations__.keys()


def test_a_models_whole_life(client, name):
    X, y = gaussians(2000)
    assert client.create(name, **PAPER, initial_weights=np.array([0.0, 1.0]))["samples"] == 0
    with pytest.raises(dc.Conflict):
        client.create(name, rule="auto")
    with pytest.raises(dc.InvalidSettings, match="speed"):
        client.patch(name, speed=3)
    receipt = client.feed(name, X, y, wait=True)
    assert receipt["state"]["weights"][0] > 0.9
    assert client.patch(name, eta=0.1)["settings"]["eta"] == 0.1
    assert_shape(dc.Receipt, receipt)
    assert_shape(dc.State, client.state(name))
    assert_shape(dc.Weights, client.weights(name))
    assert_shape(dc.Schema, schema := client.schema(name))
    assert schema["features"] == [{"name": x, "type": "number"} for x in ("x0", "x1")]
    assert_shape(dc.History, client.history(name))
    assert_shape(dc.Prediction, client.predict(name, X[0], explain=True, min_version=2001))
    assert_shape(dc.Summary, next(model for model in client.models() if model["name"] == name))
    assert client.rejected(name) == []

    assert_shape(dc.Snapshot, client.snapshot(name, "good"))
    assert client.feed(name, X, 1 - y, wait=True)["state"]["weights"][0] < 0
    assert client.restore(name, "good")["weights"] == receipt["state"]["weights"]
    client.delete_snapshot(name, "good")
    assert client.snapshots(name) == []

    document = client.export(name)
    for form in (document, document.decode(), json.loads(document)):
        assert client.import_(f"{name}-b", form)["weights"] == receipt["state"]["weights"]
    with pytest.raises(dc.InvalidInput):
        client.import_(f"{name}-b", b"{}")
    client.delete(name)
    for read in (client.state, lambda name: next(client.watch(name))):
        with pytest.raises(dc.NotFound, match=name):
            read(name)


def test_the_servers_own_routes(client):
    assert client.alive()
    assert client.ready()
    assert "# TYPE dogvane_" in client.metrics()
    assert "/v1/models" in client.openapi()["paths"]


def test_late_labels_are_summed_over_batches(client, name):
    X, y = gaussians(10)
    client.feed(name, X, y)
    client.predict(name, X, ids=np.arange(10))
    client.label(name, {"id": 2, "label": 0})
    client.label(name, pd.DataFrame({"label": [True], "id": [7]}))
    receipt = client.label(name, [(i, i % 2) for i in range(12)], batch_size=5, wait=True)
    assert_shape(dc.LabelReceipt, receipt)
    assert (receipt["accepted"], receipt["duplicate"]) == (8, ["2", "7"])
    assert (receipt["unknown"], receipt["state"]["samples"]) == (["10", "11"], 20)


def test_held_labels_are_counted_and_can_be_amended(client, name):
    client.create(name, label_order="prediction")
    client.predict(name, [[1], [2], [3]], ids=range(3))
    assert client.label(name, [(1, 0), (2, 0)], batch_size=1)["held"] == 2
    assert client.label(name, [(1, 1)], amend=False)["duplicate"] == ["1"]
    assert client.label(name, [(1, 1)])["corrected"] == ["1"]
    assert client.label(name, [(1, 0)])["duplicate"] == ["1"]
    assert client.label(name, [(1, 0)], amend=True)["accepted"] == 1
    assert_shape(dc.LabelReceipt, client.label(name, [(0, 1)], wait=True))


def test_a_wait_on_a_paused_model_ends_at_once(client, name):
    client.create(name, paused=True)
    with pytest.raises(dc.NotLearnedYet, match="stored, but the model is paused") as caught:
        client.feed(name, *gaussians(10), wait=True)
    assert caught.value.accepted == 10


def test_a_subscriber_chooses_its_weights_and_hears_of_a_broken_feed(client, name):
    X, y = gaussians(4000, width=5)
    client.feed(name, X, y, wait=True)
    events = client.watch(name, weights=1)
    assert next(events).data["feature_names"] == ["x0"]
    assert len(client.state(name, weights=2)["weights"]) == 2
    client.predict(name, X)
    client.predict(name, X[:2000] * [1, 1, 100, 1, 1])
    alarm = next(event.data for event in events if event.type == "input")
    assert_shape(dc.InputAlarm, alarm)
    assert_shape(dc.Inputs, inputs := client.inputs(name))
    assert [one["feature"] for one in (alarm, *inputs["alarms"])] == ["x2", "x2"]
    client.restart_inputs(name)
    assert not next(event.data for event in events if event.type == "input")["standing"]


def test_an_encoded_body_is_sent_as_it_is(client, name):
    receipt = client.send(name, b"size,spam\n1,0\n9,1\n", "text/csv", wait=True, label="spam")
    assert receipt["state"]["feature_names"] == ["size"]
    assert len(client.send_queries(name, b"size\n1\n9\n", "text/csv")) == 2
    with pytest.raises(dc.UnsupportedFormat):
        client.send(name, b"<a/>", "text/xml")


def test_a_call_repeated_under_its_key_adds_only_what_was_missing(client, name):
    X, y = gaussians(100)
    client.feed(name, X[:60], y[:60], batch_size=20, key="monday")
    receipt = client.feed(name, X, y, batch_size=20, key="monday", wait=True)
    assert receipt["accepted"] == receipt["state"]["samples"] == 100
    with pytest.raises(dc.Conflict):
        client.feed(name, -X, y, batch_size=20, key="monday")


def test_threads_and_tasks_may_share_a_client(server, client, name):
    X, y = gaussians(10)

    async def tasks():
        async with dc.AsyncClient(server.url) as shared:
            await asyncio.gather(*(shared.feed(name, X, y) for _ in range(30)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: client.feed(name, X, y), range(30)))
    asyncio.run(tasks())
    assert client.feed(name, X, y, wait=True)["state"]["samples"] == 610


def test_feeding_and_watching_go_on_across_a_crash(own, client, name):
    X, y = gaussians(40_000)
    X[20_000:] = X[20_000:, ::-1]
    seen = {"blocking": [], "asyncio": []}
    retrying = threading.Event()

    def follow():
        with dc.Client(own.url) as watcher:
            for event in watcher.watch(name):
                seen["blocking"].append(event)

    async def follow_async():
        async with dc.AsyncClient(own.url) as watcher:
            async for event in watcher.watch(name):
                seen["asyncio"].append(event)

    def caught_up(samples):
        latest = ([e.data["samples"] for e in s if e.type == "state"][-1:] for s in seen.values())
        return all(found == [samples] for found in latest)

    def samples():
        for row, sample in enumerate(zip(X.tolist(), y.tolist(), strict=True)):
            if row == 19_000:
                own.kill()
            yield sample

    async def feed_async():
        async with dc.AsyncClient(own.url, on_retry=lambda *_: retrying.set()) as feeder:
            await feeder.ready()
            return await feeder.feed(name, samples(), batch_size=2000, wait=True)

    with dc.Client(own.url) as direct, ThreadPoolExecutor(3) as pool:
        direct.create(name, **PAPER)
        followers = [pool.submit(follow), pool.submit(asyncio.run, follow_async())]
        try:
            eventually(lambda: caught_up(0))
            feeding = pool.submit(asyncio.run, feed_async())
            assert retrying.wait(60)
            own.start()
            state = feeding.result()["state"]
            eventually(lambda: caught_up(40_000))
        finally:
            direct.delete(name)
        for follower in followers:
            follower.result()

    client.create(name, **PAPER)
    assert essence(state) == essence(client.feed(name, X, y, wait=True)["state"])
    for events in seen.values():
        assert_shape(dc.Alarm, state["drift"]["last"])
        versions = [event.data["version"] for event in events if event.type == "state"]
        assert versions == sorted(versions)
        assert [event.data for event in events if event.type == "drift"] == [state["drift"]["last"]]
        assert events[-1].type == "deleted"


def test_https_and_tokens(start_server, tmp_path):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    chain = authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem
    chain.write_to_path(tmp_path / "server.pem")
    flags = ["--tls-cert", str(tmp_path / "server.pem"), "--token", "w" * 20]
    url = start_server(*flags, "--read-token", "r" * 20).url.replace("http", "https")
    with dc.Client(url, "w" * 20, ca_file=ca_file) as writer:
        writer.create("m")
    with dc.Client(url, "r" * 20, ca_file=ca_file) as reader:
        assert next(reader.watch("m")).data["name"] == "m"
        with pytest.raises(dc.Forbidden):
            reader.delete("m")
    with dc.Client(url, ca_file=ca_file) as anybody, pytest.raises(dc.Unauthorized):
        next(anybody.watch("m"))
    doubter = dc.Client(url, connect_seconds=3600, retry_seconds=3600)
    with doubter, pytest.raises(dc.Unreachable, match="certificate is not trusted"):
        doubter.models()
    with pytest.raises(dc.InvalidInput, match="cannot use the CA file"):
        dc.Client(url, ca_file=tmp_path / "absent.pem")


def test_the_manuals_examples_run(server, name):
    script = "\n".join(examples("reference/clients.md", "python"))
    for model in ("payments", "sensors"):
        script = script.replace(f'"{model}"', f'"{name}-{model}"')
    environment = clean_environment(DOGVANE_URL=server.url)
    subprocess.run([sys.executable, "-c", script], env=environment, check=True, timeout=120)
