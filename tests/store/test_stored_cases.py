"""Cases and histories in format 3 open whole: in checkpoints, in unread entries and in a backup.

`python -m tests.store.test_stored_cases FILE.tar.gz` writes an archive in today's formats.
"""

import json
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest

from dogvane.formats.saved.entries import CASE_KINDS
from tests.support.api import Remote, ok
from tests.support.checkout import ROOT
from tests.support.labelling import change, label, refit
from tests.support.servers import Server
from tests.support.stores import private_redis
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow

START, HOUR = 1.7e9, 3600
COUNTS = ("version", "samples", "pending", "held", "rejected")


def payment(number):
    amount = 20.5 + number % 9 + 300 * (number % 7 == 0)
    return {"at": START + number * HOUR, "card": {"id": f"c{number % 5}"}, "amount": amount}


def seen(model):
    """All that a user can read of it. Nothing here changes it."""
    state = model.get()
    asked = [{"features": payment(number)} for number in range(200, 208)]
    return {
        "counts": [state[key] for key in COUNTS],
        "labels": [state["labels"][key] for key in ("kept", "defaulted", "corrected", "void")],
        "cases": model.get("/cases?limit=1000")["cases"],
        "history": model.get("/entities/card.id/c0"),
        "probabilities": [one["probability"] for one in ok(model.post("/predict", asked))],
    }


def assert_as_it_was(model, expected):
    found = seen(model)
    assert found.pop("probabilities") == pytest.approx(expected["probabilities"], abs=1e-6)
    assert found["history"].pop("events") == pytest.approx(expected["history"]["events"])
    for key in ("counts", "labels"):
        assert found[key] == expected[key]
    assert len(found["cases"]) == len(expected["cases"])
    for case, before in zip(found["cases"], expected["cases"], strict=True):
        assert case.items() >= {key: before[key] for key in before if key != "prediction"}.items()
        assert (case["prediction"] or {}).items() >= (before["prediction"] or {}).items()


def test_a_data_directory_and_a_backup_with_cases_open_whole(tmp_path):
    with tarfile.open(ROOT / "tests/golden/data-v3.tar.gz") as files:
        files.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "expected.json").read_text())
    server = Server(tmp_path)
    try:
        server.start()
        saved, unread, copy = (Remote(server, name) for name in ("saved", "unread", "copy"))
        backup = (tmp_path / "backup.json").read_bytes()
        ok(server.http.put(copy.path + "/import", content=backup), 201)
        assert saved.get("/inputs")["predictions"] == 1
        assert_as_it_was(unread, expected["unread"])
        for model in (saved, copy):
            assert_as_it_was(model, expected["saved"])
            again = [{"id": 63, "label": "good"}, {"id": 64, "label": "fraud"}]
            reply = label(model, again)
            assert (reply["duplicate"], reply["accepted"]) == (["63"], 1)
            assert refit(model)["labels"]["kept"] == expected["saved"]["labels"][0]
    finally:
        server.stop()


def play(model, numbers):
    """Payments, their chargebacks, a correction, a void case, a plain sample and a refit."""
    cases = [{"id": n, "features": payment(n), "time": payment(n)["at"]} for n in numbers]
    frauds = [one for one in cases if one["id"] % 7 == 0]
    labels = [{"id": one["id"], "label": "good", "time": one["time"]} for one in frauds]
    ok(model.post("/cases", {"cases": cases, "labels": labels}, wait="true"), 200)
    label(model, [{"id": one["id"], "label": "fraud"} for one in frauds])
    label(model, {"id": numbers[-1], "void": True})
    model.learn({"features": payment(numbers[-1]), "label": "good"})
    refit(model)
    ok(model.post("/predict", {"id": f"live-{numbers[0]}", "features": payment(numbers[0])}))


def write(archive, directory):
    server = Server(directory, "--checkpoint-seconds", 1e6).start()
    try:
        saved, unread = Remote(server, "saved"), Remote(server, "unread")
        saved.create(
            classes=["good", "fraud"],
            default_label="good",
            label_ttl_seconds=30 * HOUR,
            refit="never",
            time="at",
            entities=["card.id"],
            window=50,
        )
        saved.learn(
            [{"features": payment(-n), "label": "good" if n % 7 else "fraud"} for n in range(100)]
        )
        play(saved, range(70))
        assert saved.get("/inputs")["predictions"] == 1
        backup = server.http.get(saved.path + "/export").content
        # Replacing a model brings its last checkpoint, so all that follows stays in the stream.
        ok(server.http.put(unread.create().path + "/import", content=backup), 200)
        play(unread, range(70, 100))
        kept = change(unread, keep_cases_seconds=80 * HOUR)["labels"]["kept"]
        label(unread, {"complete_through": START})
        eventually(lambda: unread.get()["labels"]["kept"] < kept)
        with private_redis(server) as store:
            kinds = {fields[b"kind"].decode() for _, fields in store.xrange(unread.stream)}
        assert kinds >= CASE_KINDS, kinds

        def anonymous(member):
            return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

        with tarfile.open(archive, "w:gz") as files:
            for part in ("format", "appendonlydir"):
                files.add(server.data_dir / part, f"data/{part}", filter=anonymous)
            expected = json.dumps({"saved": seen(saved), "unread": seen(unread)}).encode()
            for name, data in (("expected.json", expected), ("backup.json", backup)):
                (directory / name).write_bytes(data)
                files.add(directory / name, name, filter=anonymous)
    finally:
        server.stop()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(sys.argv[1], Path(scratch))
