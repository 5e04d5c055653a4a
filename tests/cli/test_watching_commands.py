"""The commands that look into a model and its inputs, and hold it while a feed is mended."""

import json

import numpy as np

from tests.cli.terminals import Running
from tests.support.api import block_of, gaussians, ok


def payments(count, seed, factor=1):
    amounts, ages = np.random.default_rng(seed).lognormal(3, 0.5, (2, count)).tolist()
    return [
        {"features": {"amount": amount * factor, "age": age}, "label": int(amount > 30)}
        for amount, age in zip(amounts, ages, strict=True)
    ]


def test_a_broken_feed_is_shown_by_inputs_and_watch_until_it_is_accepted(run, ask, server, model):
    model.learn(payments(500, 0))
    assert "No prediction" in run("inputs", model.name, "--check").stderr
    ok(model.post("/predict", payments(3000, 1)))
    rows = run("inputs", model.name, "--check").stdout.splitlines()
    assert {row.split()[0]: row.split()[-1] for row in rows[1:3]} == {"amount": "ok", "age": "ok"}
    with Running("watch", model.name, "--url", server.url) as watch:
        lines = iter(watch.process.stdout)
        next(lines)
        ok(model.post("/predict", payments(2000, 2, factor=100)))
        assert "amount" in run("inputs", model.name, "--check", status=1).stdout.splitlines()[-1]
        assert ask("inputs", model.name) == model.get("/inputs")
        assert "amount" in next(line for line in lines if line.startswith("input alarm"))
        assert f"{model.name}: 'amount' has changed" in run("models", "--attention").stderr
        assert model.get()["warning_codes"] == ["input_alarm"]
        run("inputs", model.name, "--restart", "--check")
        assert model.name not in run("models", "--attention").stdout
        assert "amount" in next(line for line in lines if line.startswith("input alarm cleared"))


def test_a_paused_model_says_so_and_learns_what_it_kept_on_resuming(run, ask, model):
    model.learn(payments(10, 0))
    assert "paused" in run("pause", model.name).stdout.splitlines()[0]
    ok(model.post("/samples", payments(10, 1)))
    row = next(line for line in run("models").stdout.splitlines() if line.startswith(model.name))
    assert (row.split()[2], row.split()[-1]) == ("10", "paused")
    assert ask("resume", model.name)["settings"]["paused"] is False
    assert model.learn(payments(1, 2))["samples"] == 21


def test_show_and_watch_give_as_many_weights_as_are_asked_for(run, ask, model):
    model.learn(block_of(*gaussians(300, width=30)))
    largest = model.get("?weights=12")["feature_names"]
    assert ask("show", model.name, "--top", 12)["feature_names"] == largest
    shown = run("show", model.name, "--top", 12).stdout.partition("weights")[2].splitlines()
    assert [line.split()[0] for line in shown] == [*largest, "(bias)"]
    watched = json.loads(run("watch", model.name, "--top", 2, "--count", 1, "--json").stdout)
    assert watched["feature_names"] == largest[:2]
    run("show", model.name, "--top", 2, "--weights", status=2)


def test_show_gives_the_schema_and_the_curves_and_export_the_scorer(run, ask, model):
    model.learn(payments(3000, 0))
    assert run("show", model.name, "--schema").stdout.split()[2:] == [
        *("age", "number", "amount", "number")
    ]
    curves = model.get("/weights")["curves"]
    assert ask("show", model.name, "--curves") == {"curves": curves}
    rows = [line.split() for line in run("show", model.name, "--curves").stdout.splitlines()]
    shown = [float(row[-1]) for row in rows if row[0] == "amount"]
    assert shown == [round(effect, 4) for effect in curves["amount"]["effects"]] != []
    assert json.loads(run("export", model.name, "--scorer").stdout) == model.get("/scorer")


def test_labels_are_sent_from_a_file_and_amended_while_they_are_held(run, ask, model, tmp_path):
    model.create(classes=["good", "fraud"], default_label="good")
    ids = ["first", "007", "7", "last"]
    ok(model.post("/predict", [{"id": one, "features": {"amount": 1}} for one in ids]))
    file = tmp_path / "chargebacks.csv"
    file.write_text("id,reason,label\n007,stolen,fraud\nlast,stolen,fraud\nnobody,lost,fraud\n")
    said = run("label", model.name, file).stdout
    assert said.splitlines() == [
        "Accepted 2 labels; 2 held back from online learning until earlier cases close.",
        "1 never predicted, or no longer kept: nobody",
    ]
    assert "2 labels held" in run("show", model.name).stdout
    assert ask("label", model.name, file)["duplicate"] == ["007", "last"]
    assert ask("label", model.name, "007", "good", "--amend")["accepted"] == 1
    assert "keeps no case" in run("label", model.name, "nobody", "good", status=1).stderr
    assert "maybe" in run("label", model.name, "7", "maybe", status=1).stderr
