"""Entities' histories in the service, against the slow reference and the history in memory."""

import json
import math
from concurrent.futures import ThreadPoolExecutor

import pytest

from dogvane import Classifier
from tests.support.api import Remote, ok, refused, series
from tests.support.history import ENTITIES, START, expected, iso, payments
from tests.support.stores import ask_for_checkpoint, private_redis
from tests.support.waiting import eventually

SETTINGS = {"time": "time", "entities": ENTITIES}


def close(features):
    return pytest.approx(features, rel=1e-4, abs=1e-4)


def samples(rows, labels):
    return [{"features": row, "label": label} for row, label in zip(rows, labels, strict=True)]


def event(seconds, customer="a", **others):
    return {"time": iso(START + seconds), "customer": customer, **others}


def predict(model, rows, first=0, **query):
    body = [{"id": f"p{first + at}", "features": row} for at, row in enumerate(rows)]
    return ok(model.post("/predict", body, **query), 200)


def label(model, labels):
    return ok(model.post("/labels", labels, wait="true"), 200)


def probe(model, row):
    """The features that a row gets now. Its case is erased again."""
    ok(model.post("/predict", {"id": "probe", "features": row}), 200)
    features = model.get("/cases/probe")["history"]
    ok(model.http.delete(f"{model.path}/cases/probe"), 204)
    return features


def counts(model, value="a"):
    found = model.get(f"/entities/customer/{value}")
    return [round(found[key]["90d"], 2) for key in ("events", "labels", "positives")]


@pytest.mark.parametrize("size", [1, 13, 40])
def test_cases_get_the_features_of_the_reference_in_any_batching(model, size):
    rows, _ = payments(40)
    model.create(**SETTINGS, default_label=0)
    for at in range(0, 40, size):
        predict(model, rows[at : at + size], at)
    for at, case in enumerate(model.get("/cases")["cases"]):
        assert case["history"] == close(expected(rows[at], [(row, 0) for row in rows[:at]]))
    assert at == 39


@pytest.mark.parametrize("way", ["singles", "batch", "csv", "xadd"])
def test_samples_teach_the_same_by_every_way_in(server, model, way):
    (*rows, last), (*labels, _) = payments(61)
    model.create(**SETTINGS)
    if way == "xadd":
        with private_redis(server) as store:
            for at, (row, given) in enumerate(zip(rows, labels, strict=True)):
                store.xadd(model.stream, {"features": json.dumps(row), "label": given})
                if at == 30:
                    store.xadd(model.stream, {"features": json.dumps(row), "label": "maybe"})
                    store.xadd(
                        model.stream, {"features": json.dumps(row | {"time": "x"}), "label": 1}
                    )
        eventually(lambda: model.get()["samples"] == 60)
        assert model.get()["rejected"] == 2
    elif way == "csv":
        names = ["time", "customer", "terminal", "amount", "label"]
        table = [row | {"label": given} for row, given in zip(rows, labels, strict=True)]
        lines = [names, *([str(row.get(name, "")) for name in names] for row in table)]
        model.learn("\n".join(map(",".join, lines)).encode(), kind="text/csv")
    else:
        for part in [samples(rows, labels)] if way == "batch" else samples(rows, labels):
            model.learn(part)
    local = Classifier(**SETTINGS)
    local.learn(rows, labels)
    assert model.predict(last)["score"] == pytest.approx(local.predict(last).score, abs=0.01)
    assert probe(model, last) == close(expected(last, list(zip(rows, labels, strict=True))))


def test_a_retry_counts_once_and_a_prediction_without_an_id_not_at_all(model):
    model.create(**SETTINGS)
    for _ in range(2):
        model.learn(samples([event(0)], [1]), key="once")
        predict(model, [event(1)])
        model.predict(event(2))
    ok(model.post("/predict", [{"id": one, "features": event(1)} for one in ("p0", "q", "q", "r")]))
    assert counts(model) == [4, 1, 1]
    seen = [model.get(f"/cases/{id_}")["history"]["customer:events_90d"] for id_ in "qr"]
    assert seen == close([math.log(3), math.log(4)])


def test_labels_corrections_voids_and_erasures_reach_history(model):
    model.create(**SETTINGS, default_label=0)
    predict(model, [event(at, amount=10 + 100 * (at == 3)) for at in range(4)])
    assert counts(model) == [4, 4, 0]
    label(model, [{"id": f"p{at}", "label": 1} for at in range(4)])
    assert counts(model) == [4, 4, 4]
    label(
        model, [{"id": "p0", "label": 0}, {"id": "p1", "label": None}, {"id": "p2", "void": True}]
    )
    assert counts(model) == [4, 3, 1]
    ok(model.http.delete(f"{model.path}/cases/p3"), 204)
    assert counts(model) == [3, 2, 0]
    assert model.get("/entities/customer/a")["numbers"]["amount"]["mean"] == pytest.approx(10)
    ok(model.http.patch(model.path, json={"default_label": 1}), 200)
    assert counts(model) == [3, 2, 1]


def test_a_flagged_case_that_is_void_at_its_deadline_takes_its_label_back(model):
    model.create(
        **SETTINGS, default_label=0, void_flagged=True, threshold=0.01, label_ttl_seconds=0.2
    )
    predict(model, [event(0)])
    eventually(lambda: counts(model) == [1, 0, 0])


def test_a_sample_with_a_kept_id_labels_that_case(model):
    model.create(**SETTINGS)
    predict(model, [event(0)])
    sent = [{"id": id_, "features": event(0), "label": 1} for id_ in ("p0", "other")]
    assert model.learn(sent)["samples"] == 2
    assert counts(model) == [2, 2, 2]
    assert model.get("/cases/p0")["status"] == "labelled"


def test_labels_wait_while_a_model_is_paused_and_are_in_its_backup(server, model):
    model.create(**SETTINGS)
    predict(model, [event(0, terminal=7)])
    ok(model.http.patch(model.path, json={"paused": True}), 200)
    ok(model.post("/labels", {"id": "p0", "label": 1}))
    ok(model.post("/samples", samples([event(1)], [1])))
    assert counts(model) == [2, 0, 0]
    copy = Remote(server, model.name + "-copy")
    ok(copy.http.put(copy.path + "/import", content=model.http.get(model.path + "/export").content))
    for one in (model, copy):
        ok(one.http.patch(one.path, json={"paused": False}))
        eventually(lambda one=one: one.get()["samples"] == 2)
        assert counts(one) == [2, 2, 2]
    assert probe(copy, event(2, terminal=7)) == close(probe(model, event(2, terminal=7)))


def test_a_history_is_read_and_erased(model):
    model.create(**SETTINGS)
    model.learn(samples([event(0, "a/b+c", terminal=7), event(3600, "a/b+c", terminal=7)], [1, 0]))
    path = "/entities/customer/a%2Fb%2Bc"
    found = model.get(path)
    assert (found["events"]["1h"], found["positives"]["1h"]) == (1.5, 0.5)
    assert found["last_seen"].startswith("2026-03-01T01:00:00")
    assert model.get('/entities/customer+terminal/["a%2Fb+c","7"]')["events"] == found["events"]
    ok(model.http.delete(model.path + path), 204)
    for gone in (path, "/entities/amount/1"):
        refused(model.http.get(model.path + gone), 404)
        refused(model.http.delete(model.path + gone), 404)
    assert model.get("/entities/terminal/7")["events"]["1h"] == 1.5


@pytest.mark.parametrize("kind", ["application/json", "text/csv"])
def test_an_ignored_id_has_a_history_and_is_not_stored(server, model, kind):
    model.create(entities=["customer"], ignore=["customer"])
    row = {"customer": "secret-7", "amount": 5}
    body = b"customer,amount,label\nsecret-7,5,1\n" if kind == "text/csv" else samples([row], [1])
    for _ in range(3):
        model.learn(body, kind=kind)
    predict(model, [row])
    label(model, [{"id": "p0", "label": 1}])
    assert counts(model, "secret-7") == [4, 4, 4]
    assert model.get("/cases/p0")["features"] == {"amount": 5}
    assert "secret" not in json.dumps(model.get("/weights"))


def test_a_refused_request_adds_nothing(model):
    model.create(**SETTINGS)
    bad_time = samples([event(0, junk=1), event(1) | {"time": "soon"}], [1, 1])
    assert "sample 2" in refused(model.post("/samples", bad_time), 400)
    refused(model.post("/samples", samples([event(0, junk=1)], ["maybe"])), 400)
    model.learn(samples([event(0, amount=1)], [1]))
    assert counts(model) == [1, 1, 1]
    assert not [name for name in model.get()["feature_names"] if "junk" in name]


def test_a_patched_entity_starts_afresh(model):
    model.create()
    model.learn(samples([{"customer": 1}] * 3, [0, 1, 0]))
    for _ in range(2):
        ok(model.http.patch(model.path, json={"entities": ["customer"]}), 200)
        refused(model.http.get(f"{model.path}/entities/customer/1"), 404)
        model.learn(samples([{"customer": 1}], [1]))
        assert counts(model, 1) == [1, 1, 1]
        ok(model.http.patch(model.path, json={"entities": None}), 200)


def test_an_explanation_says_what_happened_to_the_entity(model):
    model.create(time="time", entities=["customer"], default_label=0)
    rows = [event(60 * at, f"c{at % 40}") for at in range(800)]
    model.learn(samples(rows, [int(at % 40 < 3) for at in range(800)]))
    made = ok(model.post("/predict", {"id": "x", "features": event(48_000, "c0")}), 200)
    kept = model.get("/cases/x")["prediction"]["contributions"]
    asked = model.predict(event(48_000, "c1"), explain="true")["contributions"]
    assert made["label"] == 1
    for contributions in (kept, asked):
        notes = {one["feature"]: one.get("note") for one in contributions}
        said = "This customer had 19 positive labels in 19 events in about the last week."
        assert notes["customer:label_rate_7d"] == said


def test_a_model_with_derived_features_has_no_local_scorer(model):
    model.create(time="time")
    model.learn(samples([event(0)], [1]))
    model.get("/scorer")
    model.learn(samples([event(0, joined=iso(0))], [1]))
    assert "joined:days_from_event" in model.get()["feature_names"]
    assert "derive" in model.http.get(f"{model.path}/scorer").json()["error"]["message"]


def test_a_backup_and_a_saved_classifier_hold_the_history(server, model, tmp_path):
    (*rows, last), (*labels, _) = payments(41)
    model.create(**SETTINGS).learn(samples(rows, labels))
    path, copy = tmp_path / "backup.json", Remote(server, f"{model.name}-copy")
    path.write_bytes(model.http.get(f"{model.path}/export").content)
    local = Classifier.load(path)
    assert local.predict(last).score == pytest.approx(model.predict(last)["score"])
    local.save(path)
    for _ in range(2):
        ok(server.http.put(f"{copy.path}/import", content=path.read_bytes()))
    assert probe(copy, last) == close(expected(last, list(zip(rows, labels, strict=True))))
    server.http.delete(copy.path)


@pytest.mark.slow
def test_replicas_share_a_bounded_history_that_outlives_them(start_server, start_redis, name):
    redis = start_redis()
    flags = "--redis-url", redis.url, "--max-entities", "2000", "--checkpoint-seconds", "600"
    servers = [start_server(*flags, "--lease-seconds", "1") for _ in range(2)]
    first, second = (Remote(one, name) for one in servers)
    first.create(
        time="time", entities=["customer"], default_label=0, label_order="arrival", refit="never"
    )
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: predict((first, second)[at % 2], [event(at)], at), range(40)))
    ask_for_checkpoint(redis.redis, name)
    label(second, [{"id": f"p{at}", "label": 1} for at in range(5)])
    redis.redis.xadd(first.stream, {"features": json.dumps(event(50)), "label": 1})
    eventually(lambda: counts(first) == [41, 41, 6])
    weights = eventually(lambda: first.get()["samples"] == 6 and first.get())["weights"]
    for one in servers:
        one.kill()

    model = Remote(start_server(*flags), name)
    assert eventually(lambda: label(model, [{"id": "p0", "label": 1}]))["duplicate"] == ["p0"]
    assert label(model, [{"id": "p0", "label": 1}])["state"]["weights"] == weights
    label(model, [{"id": "p30", "label": 1}])
    assert counts(model) == [41, 41, 7]

    wide = [event(100 + at, f"c{at}", a=1, b=2, c=3, d=4, e=5) for at in range(3000)]
    model.learn(samples(wide, [0] * 3000))
    key = f"dogvane:{{{name}}}:history:customer"
    assert redis.redis.hlen(key) == 2000
    assert redis.redis.memory_usage(key, samples=0) <= 300 * 2000
    status = [
        model.http.get(f"{model.path}/entities/customer/c{at}").status_code for at in (5, 1500)
    ]
    assert status == [404, 200]


@pytest.mark.slow
def test_predictions_go_on_without_the_store_and_say_so(start_server, start_redis, name):
    redis = start_redis()
    server = start_server("--redis-url", redis.url)
    model = Remote(server, name).create(**SETTINGS)
    model.learn(samples([event(0)], [1]))
    assert "history" not in model.predict(event(1))
    assert series(server)["dogvane_entities", ("feature", "customer"), ("model", name)] == 1
    redis.kill()
    assert model.predict(event(1))["history"] is False
    made = predict(model, [event(2)])[0]
    assert (made["history"], made["stored"]) == (False, False)
    assert series(server)["dogvane_predictions_without_history_total",] == 2


@pytest.mark.slow
def test_a_request_with_too_many_entities_is_refused(model):
    names = list("abcdefghijklmnop")
    lines = [",".join([*names, "label"]), *(f"{n}," * 16 + "1" for n in range(25_001))]
    response = model.create(entities=names).post(
        "/samples", "\n".join(lines).encode(), kind="text/csv"
    )
    assert "400,016 new ones" in refused(response, 413)
    refused(model.http.get(f"{model.path}/entities/a/1"), 404)


def test_a_misspelt_entity_or_time_is_warned_of(model):
    rows, labels = payments(40)
    state = model.create(time="tiem", entities=["customer", "termnial"]).learn(
        samples(rows, labels)
    )
    assert state["warning_codes"].count("feature_never_sent") == 2
    assert all(name in str(state["warnings"]) for name in ("'tiem'", "'termnial'"))
