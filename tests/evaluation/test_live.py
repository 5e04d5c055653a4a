"""A backtest is the live model: it sees no label early, and agrees with the service."""

import csv
import json
import time

import numpy as np
import pytest
from click.testing import CliRunner

from dogvane.cli import cli
from dogvane.samples.sample import batch_of_arrays
from tests.support.api import ok
from tests.support.backtests import DAY, average_precision, chargebacks, play
from tests.support.labelling import label
from tests.support.models import batch, make


@pytest.mark.slow
@pytest.mark.parametrize("default", [None, 0])
def test_flipping_the_labels_that_come_after_a_moment_changes_no_prediction_before_it(default):
    values, labels, times, _ = chargebacks(900, days=30, rate=0.2)
    would_come = times + np.random.default_rng(1).uniform(0, 6 * DAY, len(times))
    moment, found = 20 * DAY, []
    for sent in (labels, labels ^ (would_come > moment)):
        events = zip(values[:, 0].tolist(), times.tolist(), sent.tolist(), strict=True)
        rows = batch(*(({"x": x, "at": at, "shop": f"s{int(at) % 7}"}, y) for x, at, y in events))
        rows = type(rows)(rows.features, batch_of_arrays(values, sent).labels)
        settings = {"default_label": default, "label_ttl_seconds": 7 * DAY}
        model = make(entities=["shop"], time="at", **settings)
        label_times = np.where(sent == default, np.nan, would_come)
        found.append(play(model, rows, times, label_times)[0])
    before = times <= moment
    assert np.array_equal(found[0][before], found[1][before])
    assert np.abs(found[0] - found[1])[~before].max() > 0.1


@pytest.mark.slow
def test_the_service_with_a_shortened_clock_and_evaluate_agree(server, model, tmp_path):
    """A day takes a tenth of a second. The backtest is of the cases that the service has kept."""
    values, labels, times, label_times = chargebacks(6000, days=60, rate=0.1)
    model.create(default_label=0, label_ttl_seconds=3)
    served = []
    for day in range(90):
        started = time.monotonic()
        if len(due := np.flatnonzero(np.ceil(label_times / DAY) == day)):
            label(model, [{"id": int(row), "label": 1} for row in due])
        if len(today := np.flatnonzero(times // DAY == day).tolist()):
            asked = [{"id": row, "features": values[row].tolist()} for row in today]
            served += [one["probability"] for one in ok(model.post("/predict", asked), 200)]
        time.sleep(max(0.1 - (time.monotonic() - started), 0) * (day < 60))

    def run(*arguments):
        environment = {"DOGVANE_URL": server.url}
        result = CliRunner().invoke(cli, list(map(str, arguments)), env=environment)
        assert result.exit_code == 0, result.output
        return result.stdout

    (cases := tmp_path / "cases.jsonl").write_text(run("cases", model.name))
    flags = ["--time", "time", "--label-time", "label_time", "--predictions", tmp_path / "out.csv"]
    state = json.loads(run("evaluate", cases, "--like", model.name, "--json", *flags))
    assert state["settings"]["label_ttl_seconds"] == 3
    rows = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    replayed = [float(row["probability"]) for row in rows]
    live, backtested = (average_precision(one[3000:], labels[3000:]) for one in (served, replayed))
    assert live > 0.7
    assert backtested == pytest.approx(live, abs=0.01)
