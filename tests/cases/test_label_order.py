"""Labels that are held, amended, and sent again after a rollback."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of
from tests.support.labelling import change, expire, hold, label, learned

DAY = 86400
ORDERED = {**PAPER, "label_order": "prediction"}


def twin_of(server, model, values, labels):
    return Remote(server, model.name + "-twin").create(**PAPER).learn(samples_of(values, labels))


def counts(state):
    return state["samples"], state["pending"], state["held"]


@pytest.mark.parametrize(
    ("settings", "order"), [({}, "arrival"), ({"default_label": 0}, "prediction")]
)
def test_a_default_label_brings_the_order_of_prediction(model, settings, order):
    state = model.create(**settings).get()
    assert (state["settings"]["label_order"], state["warnings"]) == (order, [])


def test_default_labels_in_the_order_of_arrival_get_a_warning_that_a_patch_ends(model):
    (warning,) = model.create(default_label=0, label_order="arrival").get()["warnings"]
    assert "label_order to prediction" in warning
    hold(model, [[1, 2], [3, 4]])
    assert change(model, label_order="prediction")["warnings"] == []
    assert label(model, {"id": "p1", "label": 1})["held"] == 1


def test_a_label_is_held_until_the_earlier_predictions_are_labelled(server, model):
    values, labels = gaussians(4)
    hold(model.create(**ORDERED), values.tolist())
    replies = [label(model, {"id": f"p{n}", "label": int(labels[n])}) for n in (3, 1, 0, 2)]
    assert [(one["accepted"], one["held"]) for one in replies] == [(1, 1), (1, 1), (1, 0), (1, 0)]
    assert [counts(one["state"]) for one in replies] == [(0, 3, 1), (0, 2, 2), (2, 1, 1), (4, 0, 0)]
    assert replies[-1]["state"]["weights"] == twin_of(server, model, values, labels)["weights"]


@pytest.mark.parametrize("default_label", [0, None])
def test_expiry_lets_held_labels_through_in_their_places(server, model, default_label):
    values, labels = gaussians(2500)
    hold(model.create(**ORDERED, default_label=default_label), values.tolist())
    ones = [{"id": f"p{n}", "label": 1} for n in labels.nonzero()[0].tolist()]
    label(model, ones[::-1])
    state = expire(model)
    taught = slice(None) if default_label == 0 else labels == 1
    assert counts(state) == (len(labels[taught]), 0, 0)
    assert state["weights"] == twin_of(server, model, values[taught], labels[taught])["weights"]


def test_racing_requests_give_the_bits_of_labels_in_order(server, model):
    values, labels = gaussians(300)
    hold(model.create(**ORDERED), values.tolist())
    sent = [{"id": f"p{n}", "label": int(labels[n])} for n in [*range(300), *range(300)]]
    random.Random(0).shuffle(sent)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda at: label(model, sent[at : at + 20]), range(0, 600, 20)))
    assert sum(reply["accepted"] for reply in replies) == 300
    assert sum(len(reply["duplicate"]) for reply in replies) == 300
    assert learned(model, 300)["weights"] == twin_of(server, model, values, labels)["weights"]


@pytest.mark.parametrize("how", ["query", "field"])
def test_a_held_label_that_is_corrected_is_never_learned(model, how):
    def amend(name):
        if how == "query":
            return label(model, {"id": "p1", "label": name}, amend="true")
        return label(model, {"id": "p1", "label": name, "amend": True})

    hold(model.create(classes="open", label_order="prediction"), [[1, 2], [3, 4]])
    label(model, {"id": "p1", "label": "fruad"})
    assert label(model, {"id": "p1", "label": "other", "amend": False})["duplicate"] == ["p1"]
    reply = amend("fraud")
    assert (reply["accepted"], reply["held"], counts(reply["state"])) == (1, 1, (0, 1, 1))
    assert list(label(model, {"id": "p0", "label": "good"})["state"]["classes"]) == [
        "good",
        "fraud",
    ]
    assert amend("Fraud")["duplicate"] == ["p1"]
    assert "fruad" not in model.get("/schema")["classes"]


def test_a_label_that_cannot_be_learned_is_refused_and_not_held(model):
    hold(model.create(classes=["good", "fraud"], default_label="good"), [[1], [2]])
    assert "'fruad'" in refused(model.post("/labels", {"id": "p1", "label": "fruad"}), 400)
    assert model.get()["held"] == 0


def test_a_key_covers_held_labels_and_a_weight_is_held_with_its_label(server, model):
    hold(model.create(**ORDERED), [[0, 1], [0, 1]])
    second = {"id": "p1", "label": 0, "weight": 3}
    first = ok(model.post("/labels", second, key="k"), 202)
    state = label(model, {"id": "p0", "label": 1})["state"]
    assert ok(model.post("/labels", second, key="k"), 202) == first
    rows = [{"features": [0, 1], "label": 1}, {"features": [0, 1], "label": 0, "weight": 3}]
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    assert state["weights"] == twin.learn(rows)["weights"]


def test_held_labels_are_learned_once_the_order_is_that_of_arrival(model):
    hold(model.create(**ORDERED), gaussians(5)[0].tolist())
    label(model, [{"id": f"p{n}", "label": 1} for n in (2, 4)])
    change(model, label_order="arrival")
    assert counts(learned(model, 2)) == (2, 3, 0)


@pytest.mark.parametrize("order", ["arrival", "prediction"])
def test_wrong_labels_that_are_amended_during_a_pause_are_never_learned(server, model, order):
    values, labels = gaussians(30)
    right = [{"id": f"p{n}", "label": int(labels[n])} for n in range(20)]
    hold(model.create(**PAPER, label_order=order, paused=True), values[:20].tolist())
    ok(model.post("/labels", [one | {"label": 1 - one["label"]} for one in right]), 202)
    ok(model.post("/samples", samples_of(values[20:], labels[20:])), 202)
    assert len(ok(model.post("/labels", right, amend="true"), 202)["corrected"]) == 20
    assert counts(model.get()) == (0, 0, 20)
    assert "paused" in refused(model.post("/refit"), 409)
    change(model, paused=False)
    assert learned(model, 30)["weights"] == twin_of(server, model, values, labels)["weights"]


@pytest.mark.parametrize("order", ["arrival", "prediction"])
def test_a_pause_keeps_labels_in_their_places_among_the_samples(server, model, order):
    values, labels = gaussians(60)
    hold(model.create(**PAPER, label_order=order, paused=True), values.tolist())
    for start in range(0, 60, 20):
        late, rest = range(start, start + 10), slice(start + 10, start + 20)
        voided = [{"id": f"p{n + 10}", "void": True} for n in late]
        ok(model.post("/labels", [{"id": f"p{n}", "label": int(labels[n])} for n in late] + voided))
        ok(model.post("/samples", samples_of(values[rest], labels[rest])), 202)
    change(model, paused=False)
    assert learned(model, 60)["weights"] == twin_of(server, model, values, labels)["weights"]


def test_a_paused_model_holds_labels_at_once_and_learns_them_on_resuming(model):
    hold(model.create(**ORDERED, paused=True), [[1, 2]])
    assert label(model, {"id": "p0", "label": 1})["state"]["samples"] == 0
    change(model, paused=False)
    assert counts(learned(model, 1)) == (1, 0, 0)


@pytest.mark.parametrize("order", ["arrival", "prediction"])
def test_a_rollback_reopens_just_the_labels_that_it_undid(server, model, order):
    values, labels = gaussians(40)
    right = [{"id": f"p{n}", "label": int(labels[n])} for n in range(40)]
    hold(model.create(**PAPER, label_order=order), values.tolist())
    label(model, right[:10])
    ok(model.post("/snapshots", {"tag": "clean"}), 201)
    wrong = [one | {"label": 1 - one["label"]} for one in right[10:]]
    label(model, wrong)
    ok(model.post("/snapshots", {"tag": "spoiled"}), 201)
    ok(model.post("/snapshots/clean/restore"), 200)
    ok(model.post("/snapshots/spoiled/restore"), 200)
    assert label(model, wrong)["accepted"] == 0
    ok(model.post("/snapshots/clean/restore"), 200)
    reply = label(model, right[::-1])
    assert (reply["accepted"], len(reply["duplicate"])) == (30, 10)
    assert reply["state"]["weights"] == twin_of(server, model, values, labels)["weights"]
    assert label(model, right)["accepted"] == 0


def test_an_import_reopens_the_labels_that_it_lacks(model):
    hold(model.create(), [[1, 2], [5, 6]])
    label(model, {"id": "p1", "label": 1})
    exported = json.dumps(model.get("/export?cases=false"))
    label(model, [{"id": "p0", "label": 1}, {"id": "carried", "label": 0, "features": [3, 4]}])
    ok(model.http.put(model.path + "/import", content=exported), 200)
    again = [{"id": "p0", "label": 1}, {"id": "p1", "label": 1}, {"id": "carried", "label": 0}]
    reply = label(model, again)
    assert (reply["accepted"], reply["duplicate"], reply["state"]["samples"]) == (2, ["p1"], 3)


def test_each_label_is_learned_once_and_in_order_through_a_kill(start_server):
    server, (values, labels), luck = start_server(), gaussians(600), random.Random(0)
    model = Remote(server, "m").create(**ORDERED, default_label=0)
    hold(model, values.tolist())
    ones = [{"id": f"p{n}", "label": 1} for n in labels.nonzero()[0].tolist()]
    zeros = [{"id": f"p{n}", "label": 0} for n in range(300) if not labels[n]]
    luck.shuffle(ones)
    held = ok(model.post("/labels", ones, key="ones"), 202)
    ok(model.post("/labels", zeros), 202)
    server.kill()  # As the first half is being let through, and the second is held.
    server.start()
    assert ok(model.post("/labels", ones, key="ones"), 202) == held
    assert label(model, ones + zeros)["accepted"] == 0
    assert expire(model)["weights"] == twin_of(server, model, values, labels)["weights"]
    assert counts(model.get()) == (600, 0, 0)


def test_a_history_of_payments_flags_a_steady_share_and_learns_each_payment_once(model):
    """Chargebacks come after 7 days, and the rest are good after 30."""
    luck, a_day, days, chargebacks = random.Random(1), 500, 45, {}

    def payment(fraud):
        device = luck.choices(["known", "new"], [1, 4] if fraud else [9, 1])[0]
        return {"amount": round(luck.gauss(200 if fraud else 60, 35), 2), "device": device}

    model.create(
        classes=["good", "fraud"], default_label="good", threshold=0.2, label_ttl_seconds=30 * DAY
    )
    past = [luck.random() < 0.015 for _ in range(5000)]
    model.learn([{"features": payment(one), "label": ["good", "fraud"][one]} for one in past])
    for day in range(days):
        frauds, now = luck.sample(range(a_day), 7), 1.7e9 + day * DAY
        cases = [
            {"id": f"{day}-{n}", "features": payment(n in frauds), "time": now}
            for n in range(a_day)
        ]
        chargebacks[day + 7] = [{"id": f"{day}-{n}", "label": "fraud"} for n in frauds]
        labels = [one | {"time": now} for one in chargebacks.get(day, [])]
        reply = ok(model.post("/cases", {"cases": cases, "labels": labels}, wait="true"), 200)
        assert (reply["opened"], reply["accepted"]) == (a_day, len(labels))
    state = model.get()
    assert state["labels"]["median_delay_seconds"] == pytest.approx(7 * DAY, rel=1e-3)
    assert 13 * a_day <= state["samples"] - len(past) <= 15 * a_day
    assert state["pending"] + state["held"] + state["samples"] == len(past) + days * a_day
    kept = model.get("/cases?limit=10000")
    kept = kept["cases"] + model.get(f"/cases?limit=10000&after={kept['next']}")["cases"]
    for day in range(len(kept) // a_day):
        served = [one["prediction"]["label"] for one in kept[day * a_day : (day + 1) * a_day]]
        assert 0.001 <= served.count("fraud") / a_day <= 0.03, day
    assert counts(expire(model)) == (len(past) + days * a_day, 0, 0)
