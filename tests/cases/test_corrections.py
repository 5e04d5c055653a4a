"""Labels that are wrong, late or impossible, and the refit that makes the model right again."""

import random
from itertools import takewhile

import numpy as np
import pytest

from tests.support.api import PAPER, Remote, gaussians, ok, refused, samples_of
from tests.support.labelling import case, change, expire, hold, label, refit
from tests.support.waiting import eventually

PROBES = [[x, y] for x in (-2, -0.5, 0.5, 2) for y in (-1, 1)]


def probabilities(model):
    return [
        one["probability"]
        for one in ok(model.post("/predict", [{"features": row} for row in PROBES]))
    ]


def labels_for(numbers, labels):
    return [{"id": f"p{n}", "label": None if labels is None else int(labels[n])} for n in numbers]


@pytest.mark.parametrize("remedy", ["correct", "withdraw", "erase"])
def test_after_a_refit_the_model_is_the_one_that_clean_labels_give(server, model, remedy):
    (values, labels), wrong = gaussians(1000), range(700, 1000 if remedy != "erase" else 720)
    twin = Remote(server, model.name + "-twin")
    for one in (model, twin):
        hold(one.create(refit="never"), values.tolist())
        label(one, labels_for(range(700), labels))
    clean = probabilities(model)
    label(model, labels_for(wrong, 1 - labels))
    assert probabilities(model) != pytest.approx(clean, abs=0.02)
    if remedy == "erase":
        for n in wrong:
            ok(model.http.delete(f"{model.path}/cases/p{n}"), 204)
    else:
        reply = label(model, labels_for(wrong, labels if remedy == "correct" else None))
        assert (reply["accepted"], reply["corrected"]) == (300, [f"p{n}" for n in wrong])
        assert "'refit' is never" in reply["notes"][0]
        assert (reply["state"]["samples"], reply["state"]["labels"]["corrected"]) == (1000, 300)
    if remedy == "correct":
        label(twin, labels_for(wrong, labels))
    state = refit(model)
    refit(twin)
    assert probabilities(model) == pytest.approx(probabilities(twin), abs=1e-9)
    assert (state["samples"], state["drift"]["alarms"] > 1) == (700 + len(wrong), False)
    assert state["labels"]["refitted_at"]


def test_corrections_bring_a_refit_by_themselves_and_mend_the_rolling_error(model):
    values, labels = gaussians(1400)
    model.learn(samples_of(values[400:], labels[400:]))
    hold(model, values[:400].tolist())
    assert label(model, labels_for(range(400), 1 - labels))["state"]["error"]["rolling"] > 0.35
    assert label(model, labels_for(range(400), labels))["state"]["error"]["rolling"] < 0.22
    eventually(lambda: model.predict([2, 0])["probability"] > 0.9)


def test_a_perceptron_is_refitted_only_on_request_and_then_by_the_papers_rule(server, model):
    values, labels = gaussians(900)
    model.create(**PAPER).learn(samples_of(values[:200], labels[:200]))
    hold(model, values[200:700].tolist())
    label(model, labels_for(range(500), 1 - labels[200:]))
    model.learn(samples_of(values[700:], labels[700:]))
    before = model.get()["weights"]
    assert label(model, labels_for(range(500), labels[200:]))["state"]["weights"] == before
    twin = Remote(server, model.name + "-twin").create(**PAPER)
    assert refit(model)["weights"] == twin.learn(samples_of(values, labels))["weights"]


def test_sending_an_old_file_again_undoes_nothing(model):
    hold(model.create(classes=["good", "fraud"]), [[1, 2]])
    analyst, chargeback = {"id": "p0", "label": "Good"}, {"id": "p0", "label": "fraud"}
    label(model, analyst)
    assert label(model, chargeback, amend="false")["duplicate"] == ["p0"]
    assert label(model, chargeback)["corrected"] == ["p0"]
    assert label(model, [analyst, chargeback])["duplicate"] == ["p0", "p0"]
    assert label(model, analyst | {"amend": True})["corrected"] == ["p0"]
    found = case(model, "p0")
    assert (found["label"], [one["label"] for one in found["replaced"]]) == (
        "good",
        ["good", "fraud"],
    )
    assert model.get()["samples"] == 1


def test_a_label_after_the_deadline_replaces_the_default(model):
    hold(model.create(default_label=0, label_ttl_seconds=0.1), [[1, 2], [3, 4]])
    eventually(lambda: model.get()["labels"]["defaulted"] == 2)
    assert [case(model, "p0")[key] for key in ("status", "label", "label_time")] == [
        "default",
        0,
        None,
    ]
    reply = label(model, [{"id": "p0", "label": 1, "features": [1, 2]}, {"id": "p1", "label": 0}])
    assert (reply["accepted"], reply["corrected"], reply["state"]["samples"]) == (2, ["p0"], 2)
    assert reply["state"]["labels"]["defaulted"] == 0
    assert [one["status"] for one in case(model, "p0")["replaced"]] == ["default"]
    label(model, {"id": "p0", "label": None})
    assert case(model, "p0")["status"] == "default"


@pytest.mark.parametrize("how", ["request", "setting"])
def test_void_cases_teach_nothing(model, how):
    values, labels = gaussians(1600)
    model.create(default_label=0, void_flagged=how == "setting")
    model.learn(samples_of(values[600:], labels[600:]))
    declined = [one["id"] for one in hold(model, values[:600].tolist()) if one["label"] == 1]
    if how == "request":
        reply = label(model, [{"id": id_, "void": True} for id_ in declined])
        assert (reply["accepted"], reply["corrected"], reply["held"]) == (len(declined), [], 0)
    change(model, label_ttl_seconds=1e-6)
    state = refit(model)
    assert (state["labels"]["void"], state["samples"]) == (len(declined), 1600 - len(declined))
    assert case(model, declined[0])["status"] == "void"
    assert model.predict([2.5, 0])["probability"] > 0.8
    assert label(model, {"id": declined[0], "label": 1})["state"]["samples"] == state["samples"] + 1


def test_a_slip_in_the_deadline_is_foretold_and_can_be_undone(server, model):
    values, labels = gaussians(1500)
    twin = Remote(server, model.name + "-twin")
    for one in (model, twin):
        one.create(default_label=0, refit="never").learn(samples_of(values[500:], labels[500:]))
        hold(one, values[:500].tolist())
    before, slip = model.get(), {"label_ttl_seconds": 1e-6}
    told = ok(model.http.patch(model.path + "?dry_run=true", json=slip), 200)
    assert told["changes"] == {"label_ttl_seconds": {"from": 604800, "to": 1e-6}}
    assert told["cases"] == {"past_deadline": 500, "reopened": 0, "no_longer_kept": 0}
    assert model.get()["version"] == before["version"]
    assert change(model, **slip)["labels"]["defaulted"] == 500
    back = {"label_ttl_seconds": 604800}
    assert ok(model.http.patch(model.path + "?dry_run=true", json=back))["cases"]["reopened"] == 500
    state = change(model, **back)
    assert (state["pending"], state["labels"]["defaulted"]) == (500, 0)
    assert state["error"]["rolling"] == pytest.approx(before["error"]["rolling"], abs=0.04)
    for one in (model, twin):
        assert label(one, labels_for(range(500), labels))["corrected"] == []
        assert refit(one)["samples"] == 1500
    assert probabilities(model) == pytest.approx(probabilities(twin), abs=1e-9)


def test_the_default_label_can_be_patched_and_is_checked(model):
    hold(model.create(classes=["good", "fraud"], default_label="fraud"), [[1, 2]])
    assert "default_label" in refused(
        model.http.patch(model.path, json={"default_label": "x"}), 400
    )
    change(model, label_ttl_seconds=1e-6)
    change(model, default_label="good")
    assert case(model, "p0")["label"] == "good"


def test_a_refit_does_not_undo_a_rollback(model):
    values, labels = gaussians(400)
    hold(model.create(**PAPER), values.tolist())
    label(model, labels_for(range(200), labels))
    ok(model.post("/snapshots", {"tag": "clean"}), 201)
    label(model, labels_for(range(200, 400), 1 - labels))
    weights = ok(model.post("/snapshots/clean/restore"), 200)["weights"]
    assert refit(model)["weights"] == weights
    assert case(model, "p399")["label"] == 1 - labels[399]


def test_a_model_without_cases_has_nothing_to_refit(model):
    state = model.learn(samples_of(*gaussians(100)))
    assert refit(model)["weights"] == state["weights"]
    assert model.get("/cases") == {"cases": [], "next": None}


def test_the_store_and_the_casebook_agree_with_a_slow_reference(model):
    """The reference has a list of all that was accepted for each id."""
    luck, said = random.Random(3), {f"p{n}": [] for n in range(60)}
    hold(model.create(classes=["a", "b", "c"]), np.eye(60, 2).tolist())
    for _ in range(40):
        sent, expected = [], {"corrected": [], "duplicate": [], "unknown": []}
        for _ in range(luck.randrange(1, 20)):
            id_, verdict = f"p{luck.randrange(64)}", luck.choice(["a", "b", "c", None, "void"])
            amend = luck.choice([None, None, True, False])
            sent.append(
                {"id": id_, "amend": amend}
                | ({"void": True} if verdict == "void" else {"label": verdict})
            )
            if id_ not in said:
                expected["unknown"].append(id_)
                continue
            now = said[id_][-1] if said[id_] else None
            since_withdrawal = takewhile(bool, reversed(said[id_]))
            kept_out = verdict in since_withdrawal or (amend is False and now is not None)
            if verdict == now or (verdict is not None and not amend and kept_out):
                expected["duplicate"].append(id_)
            else:
                expected["corrected"] += [id_] * (now is not None)
                said[id_].append(verdict)
        reply = ok(model.post("/labels", sent), 202)
        assert {key: reply[key] for key in expected} == expected
    for one in model.get("/cases")["cases"]:
        *earlier, now = said[one["id"]] or [None]
        assert (one["label"] or {"open": None}.get(one["status"], "void")) == now
        assert [r["label"] or "void" for r in one["replaced"]] == list(filter(None, earlier))
    assert model.get()["samples"] == sum(
        bool({"a", "b", "c"} & set(all_)) for all_ in said.values()
    )


def test_held_labels_count_in_a_refit(model):
    values, labels = gaussians(600)
    hold(model.create(label_order="prediction", refit="never"), values.tolist())
    assert label(model, labels_for(range(1, 600), labels))["held"] == 599
    assert refit(model)["samples"] == 0
    assert model.predict([2, 0])["probability"] > 0.8
    assert expire(model)["samples"] == 599


def test_a_withdrawn_label_can_be_given_again(model):
    hold(model.create(), [[1, 2]])
    label(model, [{"id": "p0", "label": value} for value in (0, 1, None)])
    assert label(model, {"id": "p0", "label": 1})["accepted"] == 1
    assert case(model, "p0")["label"] == 1


def test_a_feature_that_is_no_longer_ignored_is_learned_again_from_cases_and_samples(model):
    values, labels = gaussians(400)
    hold(model.create(), [{"a": x} for x in values[:200, 0].tolist()])
    label(model, labels_for(range(200), labels))
    model.learn([{"features": {"b": y}, "label": y} for y in labels[200:].tolist()])
    before = refit(model)
    change(model, ignore=["a", "b"])
    change(model, ignore=[])
    after = refit(model)
    assert (set(after["feature_names"]), after["rejected"]) == (set(before["feature_names"]), 0)
    assert model.predict({"a": 2})["probability"] > 0.8
    assert model.get("/export")["model"]


def chargebacks(count):
    """Rows, and the numbers of the frauds: about a tenth, which have a high first value."""
    values = gaussians(count)[0]
    return values.tolist(), np.flatnonzero(values[:, 0] > np.quantile(values[:, 0], 0.9))


def test_labels_that_are_sent_again_after_a_rollback_bring_back_the_defaults(model):
    rows, frauds = chargebacks(3000)
    sent = labels_for(frauds.tolist(), np.ones(3000))
    hold(model.create(default_label=0), rows)
    ok(model.post("/snapshots", {"tag": "empty"}), 201)
    label(model, sent)
    label(model, [{"id": f"p{n}", "void": True} for n in range(0, 3000, 7) if n not in frauds])
    expire(model)
    ok(model.post("/snapshots/empty/restore"), 200)
    for some in (sent[:150], sent[150:]):
        label(model, some)
        refit(model)
        made = ok(model.post("/predict", [{"features": row} for row in rows]))
        assert np.mean([one["probability"] for one in made]) == pytest.approx(0.1, abs=0.02)


def test_a_correction_after_a_rollback_is_learned(model):
    values, labels = gaussians(600)
    hold(model.create(), values.tolist())
    label(model, labels_for(range(600), 1 - labels))
    ok(model.post("/snapshots", {"tag": "poisoned"}), 201)
    ok(model.post("/snapshots/poisoned/restore"), 200)
    label(model, labels_for(range(600), labels))
    refit(model)
    assert model.predict([2, 0])["probability"] > 0.8


def test_defaults_that_a_patch_takes_back_leave_no_metrics_of_frauds_alone(model):
    rows, frauds = chargebacks(500)
    hold(model.create(default_label=0), rows)
    label(model, labels_for(frauds.tolist(), np.ones(500)))
    assert expire(model)["metrics"]["base_rate"] == pytest.approx(0.1)
    assert change(model, label_ttl_seconds=3600)["metrics"]["base_rate"] is None


@pytest.mark.parametrize("classes", [["good", "fraud"], ["fraud", "good"], ["x", "fraud", "good"]])
def test_only_flags_of_another_class_by_a_trained_model_void_a_case(model, classes):
    hold(model.create(classes=classes, default_label="good", void_flagged=True), [[0, 0]], "new")
    model.learn([{"features": [x, 0], "label": "good" if x < 0 else "fraud"} for x in [-1, 1] * 99])
    hold(model, [[-1, 0], [1, 0]])
    expire(model)
    assert [one["status"] for one in model.get("/cases")["cases"]] == ["default", "default", "void"]


def test_a_correction_that_a_rollback_undid_can_be_sent_again(model):
    hold(model.create(default_label=0), [[1, 2]])
    expire(model)
    ok(model.post("/snapshots", {"tag": "before"}), 201)
    label(model, chargeback := {"id": "p0", "label": 1})
    ok(model.post("/snapshots/before/restore"), 200)
    assert label(model, chargeback)["accepted"] == 1
