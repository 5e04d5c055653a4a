"""`evaluate` as a backtest, and as a comparison of rules."""

import csv
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from dogvane.errors import DogvaneError
from dogvane.rules.registry import RULES

LATE = ["--time", "at", "--label-delay", "2d"]
START = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture
def history(tmp_path):
    rng, rows = random.Random(0), ["at,amount,shop,label"]
    for hour in range(240):
        fraud = hour % 10 == 3
        at, amount = START + timedelta(hours=hour), rng.gauss(50 + 40 * fraud, 12)
        rows.append(f"{at.isoformat()},{amount:.2f},s{hour % 3},{'fraud' if fraud else 'good'}")
    (tmp_path / "history.csv").write_text("\n".join(rows))
    return tmp_path / "history.csv"


def test_a_backtest_has_its_figures_predictions_and_plot(ask, history, tmp_path):
    outputs = ["--predictions", tmp_path / "out.csv", "--plot", tmp_path / "out.svg"]
    state = ask("evaluate", history, *LATE, "--ignore", "Shop", "--budget", "10%", *outputs)
    backtest = state["backtest"]
    assert {name.partition(":")[0] for name in state["feature_names"]} == {"amount", "at"}
    assert state["settings"]["ignore"] == ["shop"]
    assert (state["samples"], state["settings"]["positive"]) == (240, "fraud")
    assert min(backtest[key] for key in ("average_precision", "auc", "precision", "recall")) > 0.6
    assert list(backtest["flagged_by_day"]) == [f"2026-03-{day:02}" for day in range(3, 11)]
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert [row["line"] for row in rows] == [str(line) for line in range(2, 242)]
    assert (rows[-7]["actual"], rows[-7]["probability"]) == ("fraud", rows[-7]["p(fraud)"])
    assert "<svg" in (tmp_path / "out.svg").read_text()


def test_a_threshold_can_be_pasted_and_flags_the_budget(run, ask, history, tmp_path):
    lines = ["at,amount,came,label"]
    for line in history.read_text().splitlines()[1:]:
        at, amount, _, label = line.split(",")
        came = datetime.fromisoformat(at) + timedelta(hours=5)
        lines.append(f"{at},{amount},{came.isoformat() if label == 'fraud' else ''},{label}")
    history.write_text("\n".join(lines))
    flags = ["--time", "at", "--label-time", "came", "--default-label", "good", "--budget", "3/day"]
    flags += ["--label-ttl-seconds", 6 * 3600]
    flags += ["--positive", "fraud", "--predictions", tmp_path / "out.csv"]
    state = ask("evaluate", history, *flags)
    found = state["backtest"]
    assert (state["pending"], state["samples"]) == (6, 234)  # The last six may yet get a label.
    assert (found["per_day"], found["rows"], found["recall"] > 0.7) == (3, 226, True)
    assert str(found["threshold"]) in run("evaluate", history, *flags).stdout
    ask("evaluate", history, *flags, "--threshold", found["threshold"])
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))[8:-6]
    assert sum(row["label"] == "fraud" for row in rows) == pytest.approx(30, abs=1)


@pytest.mark.parametrize("came", ["2026-02-27T00:00:00", "soon"])
def test_a_label_time_that_is_early_or_unreadable_is_named_with_its_line(run, tmp_path, came):
    rows = f"at,x,came,label\n2026-03-01T10:00,1,2026-03-02T10:00,1\n2026-03-01T11:00,2,{came},0\n"
    (tmp_path / "rows.csv").write_text(rows)
    with pytest.raises(DogvaneError, match="line 3"):
        run("evaluate", tmp_path / "rows.csv", "--time", "at", "--label-time", "came")


def test_rules_are_compared_in_one_run(run, ask, history):
    both = ask("evaluate", history, "--rule", "normalized,auto", "--delay", 5)["comparison"]
    alone = ask("evaluate", history, "--delay", 5)
    assert [one["rule"] for one in both] == ["normalized", "auto"]
    assert (both[1]["error"], both[1]["backtest"]) == (alone["error"]["total"], alone["backtest"])
    assert both[1]["difference"]["low"] < both[1]["difference"]["high"]
    table = run(
        "evaluate", history, "--compare", "--eta", 0.1, "--pace", "steady"
    ).stdout.splitlines()[-len(RULES) :]
    assert [line.split()[0] for line in table] == list(RULES)


@pytest.mark.parametrize("place", ["beside", "among"])
def test_a_samples_time_is_beside_its_features_or_among_them(ask, tmp_path, place):
    times = [{"at": 86_400 * day} for day in range(8)]
    samples = [
        {"features": {"x": n % 2, **(at if place == "among" else {})}, "label": n % 2}
        | (at if place == "beside" else {})
        for n, at in enumerate(times)
    ]
    (tmp_path / "rows.json").write_text(json.dumps(samples))
    state = ask("evaluate", tmp_path / "rows.json", *LATE)
    assert state["backtest"]["rows"] == 5
    assert "x" in state["feature_names"]
    assert ("at:weekday=Thu" in state["feature_names"]) == (place == "among")


@pytest.mark.parametrize("time", ["yesterday", "01/02/2026", "2026-02-30"])
def test_an_unreadable_time_is_named_with_its_line(run, tmp_path, time):
    (tmp_path / "rows.csv").write_text(f"at,x,label\n2026/03/01 10:00,1,1\n{time},2,0\n")
    with pytest.raises(DogvaneError, match=f"line 3, column 'at': '{time}'"):
        run("evaluate", tmp_path / "rows.csv", *LATE)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--time", "at", "--label-delay", "7 fortnights"], "'7 fortnights' is not a duration"),
        (["--label-delay", "7d"], "needs --time"),
        ([*LATE, "--delay", 3], "not both"),
        (["--budget", "5"], "a share"),
        (["--budget", "5/day"], "needs --time"),
        (["--label-time", "at"], "needs --time"),
        (["--rule", "auto,best"], "'best'"),
        (["--compare", "--save", "model.json"], "one rule"),
    ],
)
def test_flags_that_make_no_sense_are_wrong_usage(run, history, flags, message):
    assert message in run("evaluate", history, *flags, status=2).stderr


def test_the_limit_on_classes_can_be_raised(run, ask, tmp_path):
    (tmp_path / "rows.csv").write_text("x,label\n" + "".join(f"{n},c{n}\n" for n in range(70)))
    with pytest.raises(DogvaneError, match=r"line 66.*--max-classes"):
        run("evaluate", tmp_path / "rows.csv")
    assert ask("evaluate", tmp_path / "rows.csv", "--max-classes", 70)["samples"] == 70
