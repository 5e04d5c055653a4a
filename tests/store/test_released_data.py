"""A data directory in formats 1 and 2 opens whole, entries that were never learned included.

Each archive was written by this file as it stood in its release.
"""

import contextlib
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from dogvane.store.keys import keys_of, updates_channel
from tests.support.api import Remote, ok, owned
from tests.support.labelling import change, expire, label
from tests.support.servers import Server
from tests.support.stores import Node
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

GOLDEN = sorted((Path(__file__).parent.parent / "golden").glob("data-v[12]*.tar.gz"))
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
