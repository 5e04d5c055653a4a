"""Looking cases up, listing and erasing them, and backups."""

import json

import pytest

from dogvane.store.keys import keys_of
from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of
from tests.support.labelling import case, change, hold, label, learned, refit
from tests.support.stores import private_redis

EVENT = {"amount": 950, "card": {"country": "US", "new": True}, "flags": [], "email": "a@b.example"}


def import_into(model, document, status, **options):
    return ok(
        model.http.put(model.path + "/import", content=json.dumps(document), **options), status
    )


def test_a_case_shows_what_was_sent_and_said_and_why_it_was_flagged(model):
    model.create(classes=["good", "fraud"], threshold=0.4, ignore=["email"])
    small = EVENT | {"amount": 5}
    model.learn([{"features": EVENT, "label": "fraud"}, {"features": small, "label": "good"}] * 50)
    id_ = "order/1 é?%2F"
    asked = [{"id": id_, "features": EVENT}, {"id": "small", "features": small}]
    explained = model.predict(EVENT, explain="true")
    served, _ = ok(model.post("/predict", asked), 200)
    change(model, threshold=0.9)
    found = case(model, id_)
    assert found["features"] == {key: EVENT[key] for key in ("amount", "card", "flags")}
    assert found["prediction"] == explained | {"threshold": 0.4}
    assert (found["prediction"]["probability"], found["status"]) == (served["probability"], "open")
    assert "contributions" not in case(model, "small")["prediction"]
    assert ok(model.post("/predict", asked), 200)[0] == served
    label(model, {"id": id_, "label": "fraud", "weight": 2})
    after = case(model, id_)
    assert (after["status"], after["label"], after["weight"]) == ("labelled", "fraud", 2)
    assert after["label_time"] >= after["time"] == found["time"]
    assert "'nobody'" in refused(model.http.get(model.path + "/cases/nobody"), 404)


def test_pages_hold_each_case_once_in_order(model):
    hold(model.create(**PAPER), gaussians(2500)[0].tolist())
    label(model, [{"id": f"p{n}", "label": 1} for n in range(0, 2500, 5)])
    for status, numbers in (("", range(2500)), ("&status=labelled", range(0, 2500, 5))):
        ids, after = [], ""
        while after is not None:
            page = model.get(f"/cases?limit=250&after={after}{status}")
            ids, after = ids + [one["id"] for one in page["cases"]], page["next"]
        assert ids == [f"p{n}" for n in numbers]
    assert "status" in refused(model.http.get(model.path + "/cases?status=closed"), 400)


def test_the_next_page_is_found_though_the_cases_before_it_are_gone(model):
    hold(model.create(**PAPER), gaussians(5)[0].tolist())
    page = model.get("/cases?limit=2")
    for one in page["cases"]:
        ok(model.http.delete(f"{model.path}/cases/{one['id']}"), 204)
    rest = model.get(f"/cases?after={page['next']}")
    assert ([one["id"] for one in rest["cases"]], rest["next"]) == (["p2", "p3", "p4"], None)
    assert "'p1'" in refused(model.http.get(model.path + "/cases?after=p1"), 404)


def test_an_erased_case_leaves_no_trace_and_frees_its_id(server, model):
    hold(model.create(default_label=0), [{"note": "secret"}, {"note": "other"}])
    label(model, {"id": "p1", "label": 1})
    ok(model.http.delete(model.path + "/cases/p0"), 204)
    refused(model.http.delete(model.path + "/cases/p0"), 404)
    assert [one["id"] for one in model.get("/cases")["cases"]] == ["p1"]
    assert (model.get()["samples"], model.get()["pending"]) == (1, 0)
    with private_redis(server) as store:
        assert b"secret" not in repr(store.xrange(keys_of(model.name).samples)).encode()
    assert hold(model, [{"note": "new"}])[0]["stored"]


def fill(model):
    """Samples, learned and held labels, a correction, open cases, and samples kept by a pause."""
    values, labels = gaussians(1400)
    model.create(**PAPER, label_order="prediction").learn(samples_of(values[1300:], labels[1300:]))
    hold(model, values[:1200].tolist())
    right = [{"id": f"p{n}", "label": int(labels[n])} for n in range(1200)]
    label(model, [right[0] | {"label": 1 - right[0]["label"]}, *right[:100], *right[150:]])
    model.learn(samples_of(values[1200:1250], labels[1200:1250]))
    change(model, paused=True)
    ok(model.post("/samples", samples_of(values[1250:1300], labels[1250:1300])), 202)
    return right


def test_a_backup_goes_on_as_the_original_does(server, model):
    right, copy = fill(model), Remote(server, model.name + "-copy")
    backup = model.get("/export")
    for status in (201, 200):
        state = import_into(copy, backup, status, headers={"Idempotency-Key": "k"})
        assert (state["samples"], state["pending"], state["held"]) == (250, 50, 1050)
    assert copy.get("/cases?limit=2000") == model.get("/cases?limit=2000")
    states = []
    for one in (model, copy):
        change(one, paused=False)
        learned(one, 300)
        reply = label(one, [right[0] | {"label": 1 - right[0]["label"]}, *right])
        assert (reply["accepted"], reply["state"]["samples"]) == (50, 1400)
        states.append((reply["state"]["weights"], refit(one)["weights"]))
    assert states[0] == states[1]


def test_an_import_over_a_model_keeps_its_cases_and_learns_none_twice(model):
    values, labels = gaussians(200)
    hold(model.create(**PAPER), values.tolist())
    label(model, [{"id": f"p{n}", "label": int(labels[n])} for n in range(100)])
    backup, weights = model.get("/export"), model.get()["weights"]
    ok(model.http.delete(model.path + "/cases/p5"), 204)
    hold(model, [[1, 1]], prefix="later")
    change(model, eta=0.5)
    for _ in range(2):
        state = import_into(model, backup, 200, headers={"Idempotency-Key": "k"})
        assert state["changes"] == {"eta": {"from": 0.5, "to": 0.1}}
    assert (state["pending"], state["labels"]["kept"]) == (101, 201)
    assert refit(model)["weights"] == weights


@pytest.mark.parametrize("part", ["header", "base", "blocks"])
def test_a_damaged_backup_is_refused_whole(server, model, part):
    hold(model.create(), [[1, 2]])
    backup, copy = model.get("/export"), Remote(server, model.name + "-copy")
    assert "cases" not in model.get("/export?cases=false")
    backup["cases"][part] = [["AAAA", "AAAA"]] if part == "blocks" else "AAAA"
    assert "cannot be read" in import_into(copy, backup, 400)["error"]["message"]
    refused(copy.http.get(copy.path), 404)


@pytest.mark.parametrize("rule", ["auto", "normalized"])
def test_each_flagged_case_of_a_batch_keeps_its_own_explanation(model, rule):
    values, labels = gaussians(1500)
    events = [{"a": a, "b": b, "shop": f"s{n % 7}"} for n, (a, b, *_) in enumerate(values.tolist())]
    for n, event in enumerate(events):
        if labels[n] and n % 2:
            del event["b"]
    model.create(rule=rule).learn(
        [{"features": one, "label": int(y)} for one, y in zip(events, labels, strict=True)]
    )
    hold(model, events[:40])
    kept = [one["prediction"] for one in model.get("/cases")["cases"]]
    for event, found in zip(events[:40], kept, strict=True):
        alone = model.predict(event, explain="true" if found["label"] else "false")
        assert found == alone | {"threshold": 0.5}
    names = {one["feature"] for found in kept for one in found.get("contributions", ())}
    assert ("a" in names, "b (missing)" in names) == (True, rule == "auto")
    assert 0 < sum(found["label"] for found in kept) < len(kept)
