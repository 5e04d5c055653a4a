"""A program that makes every call of a released client, and then prints where that client is."""

import asyncio
import contextlib
import sys

import numpy as np
import pytest

import dogvane_client
from dogvane_client import AsyncClient, Client, Conflict, InvalidSample, NotFound

url, name = sys.argv[1:]
copy = f"{name}-copy"
ROWS = [({"size": 1, "shop": "a"}, "good"), ({"size": 9, "shop": "b"}, "fraud")] * 50


async def predict_and_follow():
    async with AsyncClient(url) as client, contextlib.aclosing(client.watch(name)) as events:
        return await client.predict(name, {"size": 9}), await anext(events)


def check_scorer(client):
    """A released scorer either gives the server's answer, or says that the format is too new."""
    if client.scorer_document(name)["format"] > 1:
        with pytest.raises(dogvane_client.UnreadableModel, match="format"):
            client.scorer(name)
    else:
        local, served = client.scorer(name).predict(ROWS[1][0]), client.predict(name, ROWS[1][0])
        assert local["probability"] == pytest.approx(served["probability"])


with Client(url) as client:
    assert client.alive()
    assert client.ready()
    assert client.create(name, classes=["good", "fraud"], window=50)["settings"]["window"] == 50
    with pytest.raises(Conflict):
        client.create(name, window=60)
    for _ in range(2):
        state = client.feed(name, ROWS, wait=True, batch_size=30, key="first")["state"]
        assert state["samples"] == 100
    with pytest.raises(InvalidSample, match="sample 2"):
        client.feed(name, [ROWS[0], ({"size": "large"}, "good")])
    client.send(name, b"size,shop,is\n1,a,good\n", "text/csv", True, label="is")

    made = client.predict(name, ROWS[1][0], id="a", explain=True, min_version=101)
    assert (made["label"], made["stored"]) == ("fraud", True)
    assert made["contributions"][0]["contribution"] > 0
    (made,) = client.send_queries(name, b"size,shop\n1,a\n", "text/csv")
    assert made["probabilities"]["good"] > 0.5
    receipt = client.label(name, [("a", "fraud"), ("a", "fraud"), ("b", "good")], wait=True)
    assert (receipt["accepted"], receipt["duplicate"], receipt["unknown"]) == (1, ["a"], ["b"])

    assert client.snapshot(name, "kept")["samples"] == 102
    assert client.patch(name, threshold=0.4)["settings"]["threshold"] == 0.4
    assert client.restore(name, "kept")["version"] == 105
    assert [one["tag"] for one in client.snapshots(name)] == ["kept"]
    client.delete_snapshot(name, "kept")
    assert client.import_(copy, client.export(name))["weights"] == client.state(name)["weights"]
    assert {name, copy} <= {one["name"] for one in client.models()}
    assert "unreadable" in client.listing()
    assert list(client.weights(name)["weights"]) == ["size", "shop=a", "shop=b"]
    assert client.schema(name)["classes"] == ["good", "fraud"]
    assert client.history(name)["points"]
    assert client.rejected(name) == []
    assert "dogvane_samples_total" in client.metrics()
    assert client.openapi()["paths"]
    if hasattr(client, "inputs"):  # The first release's client lacks these.
        assert client.inputs(name)["alarms"] == []
        client.restart_inputs(name)
        check_scorer(client)
    made, event = asyncio.run(predict_and_follow())
    assert (made["version"], event.type, event.data["version"]) == (105, "state", 105)

    client.delete(copy)
    values = np.random.default_rng(0).normal(size=(6000, 3))
    client.feed(copy, values, values[:, 0] > 0, wait=True)
    labels = [one["label"] for one in client.predict(copy, values)]
    assert np.mean(labels == (values[:, 0] > 0)) > 0.9
    client.delete(copy)

    events = client.watch(name)
    assert next(events).data["samples"] == 102
    client.delete(name)
    assert list(events)[-1].type == "deleted"
    with pytest.raises(NotFound):
        client.state(name)

print(dogvane_client.__file__)
