"""A data directory from each release opens whole, entries that were never learned included.

`python -m tests.store.test_released_data FILE.tar.gz` writes one in today's formats.
"""

import contextlib
import json
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pytest

from dogvane.formats.saved.entries import Kind
from dogvane.store.keys import keys_of, updates_channel
from tests.support.api import PAPER, Remote, block_of, gaussians, ok, owned, refused, samples_of
from tests.support.labelling import change, expire, hold, label
from tests.support.servers import Server, free_port
from tests.support.stores import Node, private_redis
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

GOLDEN = sorted((Path(__file__).parent.parent / "golden").glob("data-v*.tar.gz"))
COUNTS = ("version", "samples", "mistakes", "rejected", "pending", "feature_names")


@pytest.mark.parametrize("archive", GOLDEN, ids=lambda path: path.name)
def test_a_released_data_directory_opens_whole(archive, tmp_path):
    with tarfile.open(archive) as files:
        files.extractall(tmp_path, filter="data")
    put_off_expiry(tmp_path)
    server = Server(tmp_path)
    with contextlib.ExitStack() as stack:
        stack.callback(server.start().stop)
        for name, expected in json.loads((tmp_path / "expected.json").read_text()).items():
            eventually(lambda: name in owned(server))  # noqa: B023
            state = Remote(server, name).get()
            assert [state[key] for key in COUNTS] == [expected[key] for key in COUNTS]
            assert state["settings"].items() >= expected["settings"].items()
            assert state["weights"] == pytest.approx(expected["weights"])
        saved = Remote(server, "saved")
        assert ok(saved.post("/labels", {"id": "waits", "label": "ham"}))["accepted"] == 1
        assert ok(saved.post("/snapshots/early/restore"), 200)["samples"] == 61
        assert len(Remote(server, "replayed").get("/snapshots")["snapshots"]) == 2
        if (kept := tmp_path / "payments.json").exists():
            check_payments(server, json.loads(kept.read_text()))
        if (kept := tmp_path / "corrected.json").exists():
            check_corrected(Remote(server, "corrected"), json.loads(kept.read_text()))


def test_two_replicas_migrate_each_prediction_once_and_no_state_lacks_one(start_server, tmp_path):
    with tarfile.open(GOLDEN[0].with_name("data-v2-release.tar.gz")) as files:
        files.extractall(tmp_path, filter="data")
    node = Node(tmp_path / "redis")
    shutil.copytree(tmp_path / "data/appendonlydir", node.directory / "appendonlydir")
    with contextlib.ExitStack() as stack:
        stack.callback(node.start().kill)
        states = stack.enter_context(node.redis.pubsub(ignore_subscribe_messages=True))
        states.subscribe(updates_channel("payments"))
        before = json.loads(node.redis.hget(keys_of("payments").meta, "state"))
        servers = [start_server("--redis-url", node.url, wait=False) for _ in range(2)]
        served = json.loads((tmp_path / "payments.json").read_text())["served"]
        for server in servers:
            stack.callback(server.await_ready().stop)
        first = json.loads(eventually(lambda: states.get_message(timeout=1))["data"])
        assert first["labels"]["kept"] == 10
        assert first["pending"] + first["held"] == before["pending"] + before["held"] > 0
        for model in (Remote(server, "payments") for server in servers):
            assert serve(model, range(10)) == served
            assert sorted(int(one["id"]) for one in model.get("/cases")["cases"]) == [*range(10)]


def put_off_expiry(directory):
    """Idempotency keys last a day, and the archive is older."""
    for log in directory.glob("data/appendonlydir/*.aof"):
        deadline = rb"(PEXPIREAT\r\n\$\d+\r\n\S+:receipt\w+\r\n\$13\r\n)\d"
        log.write_bytes(re.sub(deadline, rb"\g<1>9", log.read_bytes()))


def payment(number):
    return {"amount": 20.5 + number % 9 + 300 * (number % 7 == 0), "shop": f"s{number % 4}"}


def verdict(number):
    return "good" if number % 7 else "fraud"


def probabilities(model):
    return [model.predict(payment(number))["probability"] for number in range(8)]


def serve(model, numbers):
    return ok(model.post("/predict", [{"id": n, "features": payment(n)} for n in numbers]))


def check_payments(server, kept):
    model, copy = Remote(server, "payments"), Remote(server, "copy")
    ok(server.http.put(copy.path + "/import", json=kept["export"]), 201)
    for one in (model, copy):
        assert one.get()["feature_names"] == kept["feature_names"]
        assert probabilities(one) == pytest.approx(kept["probabilities"], abs=1e-6)
    assert serve(model, range(10)) == kept["served"]
    labels = [{"id": number, "label": verdict(number)} for number in range(7)]
    reply = ok(model.post("/labels", labels, wait="true"), 200)
    assert (reply["accepted"], reply["duplicate"]) == (4, ["0", "1", "2"])
    state, held = reply["state"], kept.get("held", 0)
    assert (state["samples"], state["pending"], state["held"]) == (207, 3 - held, held)
    assert ("arrival_order" in state["warning_codes"]) == (not held)
    assert serve(model, range(10)) == kept["served"]
    assert ok(model.post("/labels", labels[:3], key="first"))["accepted"] == 3
    ok(model.post("/snapshots/before/restore"), 200)
    assert probabilities(model) == pytest.approx(kept["before"], abs=1e-6)
    again = ok(model.post("/labels", labels[3:], wait="true"), 200)
    assert (again["accepted"], again["state"]["samples"]) == (4, 211)
    assert [model.get(f"/cases/{n}")["features"] for n in range(3, 10)] == [
        payment(n) for n in range(3, 10)
    ]
    assert expire(model)["samples"] == 214


def write_payments(holder):
    """A model of the default rule, with labelled and waiting predictions, and what it answers."""
    model = Remote(holder, "payments")
    model.create(classes=["good", "fraud"], default_label="good", label_ttl_seconds=1e9, window=50)
    model.learn([{"features": payment(n), "label": verdict(n)} for n in range(200)])
    ok(model.post("/snapshots", {"tag": "before"}), 201)
    before, served = probabilities(model), serve(model, range(10))
    labels = [{"id": number, "label": verdict(number)} for number in range(3)]
    ok(model.post("/labels", labels, key="first"))
    eventually(lambda: model.get()["samples"] == 203)
    ok(model.post("/labels", {"id": 9, "label": verdict(9)}))
    return {
        "held": model.get()["held"],
        "before": before,
        "served": served,
        "probabilities": probabilities(model),
        "feature_names": model.get()["feature_names"],
        "export": model.get("/export"),
    }


def late(numbers):
    return [{"id": f"p{number}", "label": number % 2} for number in numbers]


def resumed(model):
    """It gets the labels that it lacks, and learns all that its pause has kept."""
    reply = label(model, late(range(6)))
    change(model, paused=False)
    state = eventually(lambda: (s := model.get())["backlog"] + s["held"] == 0 and s)
    return {
        "labels": [reply["accepted"], reply["duplicate"]],
        "counts": [state[key] for key in COUNTS],
        "weights": state["weights"],
        "scheduled": [one["scheduled"] for one in model.get("/snapshots")["snapshots"]],
        "watched": model.get("/inputs")["predictions"],
    }


def check_corrected(model, kept):
    assert resumed(model) == kept | {"weights": pytest.approx(kept["weights"])}


def write_corrected(holder):
    """What format 2 added: pieces, a held label, a rollback of labels, a pause, a schedule."""
    model = Remote(holder, "corrected").create(
        **PAPER, label_order="prediction", label_ttl_seconds=1e9, window=1_000_000
    )
    model.learn(block_of(np.zeros((20_000, 2)), np.zeros(20_000)))
    change(model, snapshot_every_seconds=1e9)
    eventually(lambda: model.get("/snapshots")["snapshots"])
    hold(model, gaussians(6, seed=1)[0].tolist())
    label(model, late([0]))
    ok(model.post("/snapshots", {"tag": "clean"}), 201)
    label(model, late([1, 2, 5]))
    ok(model.post("/snapshots/clean/restore"), 200)
    change(model, paused=True)
    ok(model.post("/samples", samples_of(*gaussians(5))))
    change(model, eta=0.3)
    assert model.get("/inputs")["predictions"] == 6
    with private_redis(holder) as store:
        assert store.get(keys_of(model.name).checkpoint).startswith(b"pieces:")


def write(archive, directory, stack):
    port = free_port()
    holder = Server(directory / "holder", "--redis-port", port, "--lease-seconds", 600).start()
    stack.callback(holder.stop)
    saved = Remote(holder, "saved").create(
        classes=["ham", "spam"], label_ttl_seconds=1e9, window=20
    )
    notes = ["see you at lunch today", "win a free prize now"]
    saved.learn(
        [
            {"features": {"note": notes[n % 2], "size": n % 7}, "label": ["ham", "spam"][n % 2]}
            for n in range(60)
        ]
    )
    ok(saved.post("/predict", {"id": "waits", "features": {"note": notes[0]}}))
    ok(saved.post("/snapshots", {"tag": "early"}))
    Remote(holder, "replayed").create(**PAPER, label_ttl_seconds=1e9, window=20)
    ok(Remote(holder, "replayed").post("/snapshots", {"tag": "start"}))
    exported = Remote(holder, "replayed").get("/export")
    payments = write_payments(holder)
    write_corrected(holder)
    holder.stop()
    holder.start()

    # With their owner paused, one entry of every kind stays in the stream.
    other = Server(directory / "other", "--redis-url", f"redis://127.0.0.1:{port}")
    eventually(lambda: len(owned(holder)) == 4)
    holder.pause()
    model = Remote(other.start(), "replayed")
    stack.callback(other.stop)
    ok(other.http.put(model.path + "/import?timeout=0", json=exported))
    ok(model.post("/samples", samples_of(*gaussians(5)), key="k"))
    ok(model.post("/snapshots/start/restore", timeout=0))
    ok(model.post("/samples", block_of(*gaussians(600))))
    ok(model.post("/predict", {"id": "a", "features": [1, 2]}))
    ok(model.post("/labels", {"id": "a", "label": 0}))
    ok(other.http.patch(model.path + "?timeout=0", json={"eta": 0.2}))
    ok(model.post("/snapshots", {"tag": "late"}, timeout=0))
    corrected = Remote(other, "corrected")
    for _ in range(2):  # A small request that follows one to another model is stored as rows.
        refused(Remote(other, "saved").post("/samples", {"features": {}, "label": "eggs"}), 400)
        ok(corrected.post("/samples", {"features": [2, 1], "label": 1}))
    with private_redis(holder) as store:
        unread = store.xrange(model.stream) + store.xrange(corrected.stream)
        kinds = {fields[b"kind"].decode() for _, fields in unread}
        assert kinds == set(Kind)
        store.xadd(model.stream, {"features": "[0.5,-3]", "label": 1})
        store.xadd(model.stream, {"junk": 1})
    assert model.get()["backlog"] == 9

    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tarfile.open(archive, "w:gz") as files:
        for part in ("format", "appendonlydir"):
            files.add(holder.data_dir / part, f"data/{part}", filter=anonymous)
        holder.resume()
        eventually(lambda: model.get()["backlog"] == 0)
        expected = {name: Remote(other, name).get() for name in ("saved", "replayed")}
        answers = {"expected.json": expected, "payments.json": payments}
        for name, kept in (answers | {"corrected.json": resumed(corrected)}).items():
            (directory / name).write_text(json.dumps(kept))
            files.add(directory / name, name, filter=anonymous)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as servers:
        write(sys.argv[1], Path(scratch), servers)
