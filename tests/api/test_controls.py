import json
import math

import pytest

from tests.support.api import PAPER, Remote, block_of, essence, gaussians, ok, open_request, refused
from tests.support.labelling import change
from tests.support.stores import private_redis
from tests.support.waiting import eventually


def patch(model, **changes):
    return model.http.patch(model.path, json=changes)


def put_import(model, exported, **headers):
    return model.http.put(model.path + "/import", content=json.dumps(exported), headers=headers)


def test_a_patch_takes_effect_in_order_with_the_samples(model):
    model.create(**PAPER)
    model.post("/samples", {"features": [0, 1], "label": 0})
    state = ok(patch(model, eta=1.0), 200)
    assert (state["settings"]["eta"], state["version"], state["samples"]) == (1.0, 2, 1)
    assert state["angle"] == pytest.approx(-math.atan(0.1))
    w0, w1 = state["weights"]
    after = model.learn({"features": [0, 1], "label": 1})
    assert after["angle"] == pytest.approx(math.atan2(w1 + 1, w0))
    ok(model.http.put(model.path, json={"eta": 1.0}), 200)


def test_the_reference_can_be_pinned_to_todays_weights(model):
    assert model.learn(block_of(*gaussians(2000, turn=1)))["angle"] > 0.5
    assert ok(patch(model, reference="current"))["angle"] == pytest.approx(0, abs=1e-7)


def test_a_patch_gives_any_feature_a_type(model):
    model.learn([{"features": {"age": 30}, "label": 1}] * 2)
    assert ok(patch(model, types={"age": "category"}))["feature_names"] == []
    assert model.learn({"features": {"age": "old"}, "label": 0})["feature_names"] == ["age=old"]
    ok(patch(model, types={"zip": "category"}), 200)
    assert "zip=6011" in model.learn({"features": {"zip": 6011}, "label": 0})["feature_names"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"eta": 0.1}, "tunes itself"),
        ({"rule": "standard"}, "fixed"),
        ({"window": 0}, "window"),
        ({"reference": [1, 2, 3]}, "reference"),
    ],
)
def test_a_bad_patch_changes_nothing(model, changes, cause):
    before = model.learn(block_of(*gaussians(10)))
    assert cause in refused(patch(model, **changes), 400)
    after = model.learn(block_of(*gaussians(10)))
    assert (after["version"], after["rejected"], after["settings"]) == (20, 0, before["settings"])


def test_a_rollback_undoes_poison_and_rewinds_no_counter(server, model):
    good, more = block_of(*gaussians(3000)), block_of(*gaussians(3000, seed=1))
    model.post("/samples", good)
    snapshot = ok(model.post("/snapshots", {"tag": "clean"}), 201)
    assert (snapshot["samples"], snapshot["version"]) == (3000, 3001)
    clean = model.get()
    poisoned = model.learn(block_of(*gaussians(3000, turn=math.pi)))
    assert poisoned["weights"][0] < 0
    restored = ok(model.post("/snapshots/clean/restore", key="undo"), 200)
    assert restored["weights"] == clean["weights"]
    assert restored["error"]["rolling"] == clean["error"]["rolling"]
    assert (restored["version"], restored["samples"]) == (6002, 6000)
    assert restored["generation"] == clean["generation"]
    twin = Remote(server, model.name + "-twin")
    twin.learn(good)
    assert model.learn(more)["weights"] == twin.learn(more)["weights"]
    ok(server.http.delete(model.path + "/snapshots/clean"), 204)
    assert ok(model.post("/snapshots/clean/restore", key="undo"), 200)["version"] == 9002


def test_a_repeated_rollback_is_the_same_request_however_its_unused_body_arrives(server, model):
    ok(model.create().post("/snapshots", {"tag": "a"}), 201)
    head = f"POST {model.path}/snapshots/a/restore HTTP/1.1\r\n"
    head += "Idempotency-Key: k\r\nContent-Length: 2"
    for body_so_far in (b"{}", b""):
        with open_request(server, head, body_so_far) as connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
    assert model.get()["version"] == 2


def test_snapshots_are_listed_and_their_tags_are_not_reused(model):
    first = ok(model.create().post("/snapshots", {"tag": "b"}, key="k"), 201)
    second = ok(model.post("/snapshots", {"tag": "a"}), 201)
    assert ok(model.post("/snapshots", {"tag": "b"}, key="k"), 201) == first
    assert "'b'" in refused(model.post("/snapshots", {"tag": "b"}), 409)
    assert model.get("/snapshots") == {"snapshots": [first, second]}
    assert "'c'" in refused(model.post("/snapshots/c/restore"), 404)
    refused(model.post("/snapshots", {"tag": "a b"}), 400)


def test_an_imported_model_continues_as_the_original(server, model):
    def events(start):
        return [
            {"features": {"n": n % 7, "city": f"c{n % 5}"}, "label": "abc"[n % 3]}
            for n in range(start, start + 300)
        ]

    before = model.learn(events(0))
    exported = model.get("/export")
    fresh, used = Remote(server, model.name + "-new"), Remote(server, model.name + "-used")
    generation = used.learn({"features": {"city": 1}, "label": 1})["generation"]
    assert essence(ok(put_import(fresh, exported), 201)) == essence(before)
    replaced = ok(put_import(used, exported), 200)
    assert replaced.pop("changes")["classes"] == {"from": None, "to": before["settings"]["classes"]}
    assert essence(replaced) == essence(before)
    assert replaced["generation"] != generation
    after = essence(model.learn(events(300)))
    for copy in (fresh, used):
        refused(copy.post("/samples", {"features": {"city": 1}, "label": "a"}), 400)
        assert essence(copy.learn(events(300))) == after


def test_a_repeated_import_does_not_undo_later_learning(server, model):
    exported = Remote(server, model.name + "-source").create().get("/export")
    ok(put_import(model, exported, **{"Idempotency-Key": "k"}), 201)
    model.learn(block_of(*gaussians(5)))
    assert ok(put_import(model, exported, **{"Idempotency-Key": "k"}), 200)["samples"] == 5


def test_a_snapshot_of_another_kind_of_model_cannot_be_restored(server, model):
    model.create(**PAPER).learn(block_of(*gaussians(5)))
    ok(model.post("/snapshots", {"tag": "old"}))
    imported = ok(put_import(model, Remote(server, model.name + "-auto").create().get("/export")))
    assert "snapshot" in refused(model.post("/snapshots/old/restore"), 409)
    assert model.get()["version"] == imported["version"]


def test_what_is_no_export_is_refused(server, model):
    refused(put_import(model, {"weights": [1, 2]}), 400)
    refused(server.http.get(model.path), 404)


def test_an_import_over_a_backlog_takes_nothing_from_the_old_schema(server, model):
    exported = Remote(server, model.name + "-source").create().get("/export")
    model.create()
    with private_redis(server) as store, store.pipeline() as backlog:
        for _ in range(20_000):
            backlog.xadd(model.stream, {"features": '{"a": 1}', "label": 1})
        backlog.execute()
    ok(put_import(model, exported), 200)
    state = model.learn([{"features": {"a": "word"}, "label": 1}] * 10)
    assert (state["samples"], state["rejected"]) == (10, 0)
    assert model.get("/schema")["features"] == [{"name": "a", "type": "category"}]


def test_a_removed_class_leaves_the_record_and_can_be_met_anew(model):
    model.learn([{"features": [n], "label": name} for n, name in enumerate(["a", "typo", "b"])])
    assert "'other'" in refused(patch(model, remove_classes=["other"]), 400)
    assert list(change(model, remove_classes=["Typo"])["classes"]) == ["a", "b"]
    assert model.get("/schema")["classes"] == ["a", "b"]
    assert list(model.learn({"features": [1], "label": "typo"})["classes"]) == ["a", "b", "typo"]
    assert model.get("/schema")["classes"] == ["a", "b", "typo"]


def test_an_ignored_feature_is_neither_checked_nor_learned(model):
    model.learn({"features": {"a": 1, "leak": 1}, "label": 1})
    assert change(model, ignore=["leak"])["feature_names"] == ["a"]
    state = model.learn({"features": {"a": 2, "leak": "now a word"}, "label": 0})
    assert (state["samples"], state["feature_names"]) == (2, ["a"])
    change(model, ignore=[])
    assert "leak" in model.learn({"features": {"a": 1, "leak": 1}, "label": 1})["feature_names"]


def test_scheduled_snapshots_follow_changes_and_rotate_only_their_own(server, model):
    def taken():
        return model.get("/snapshots")["snapshots"]

    ok(model.create(**PAPER).post("/snapshots", {"tag": "scheduled-by-hand"}), 201)
    change(model, snapshot_every_seconds=0.001)
    for count in range(1, 24):
        model.learn({"features": [1, count], "label": 1})
        eventually(lambda: taken()[-1]["samples"] == count)  # noqa: B023
    eventually(lambda: len(taken()) == 21)
    own, *scheduled = taken()
    assert (own["tag"], own["scheduled"]) == ("scheduled-by-hand", False)
    assert [(one["samples"], one["scheduled"]) for one in scheduled] == [
        (n, True) for n in range(4, 24)
    ]
    change(model, snapshot_every_seconds=None)
    ok(model.post("/snapshots", {"tag": "room-for-more"}), 201)
    ok(model.post(f"/snapshots/{scheduled[0]['tag']}/restore"), 200)
