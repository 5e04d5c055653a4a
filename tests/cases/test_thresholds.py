"""Trying thresholds on the kept cases."""

import asyncio
import time

import numpy as np
import pytest

from dogvane.cases.answers import pack_answer
from dogvane.cases.block import Block, new_columns
from dogvane.cases.rows import CaseRows
from dogvane.cases.saved import BlockNames
from dogvane.cases.service import thresholds
from dogvane.model.shapes import Prediction
from dogvane.settings import Settings
from tests.support.api import PAPER, ok, refused
from tests.support.labelling import hold, label

DAY = 86_400


def at(found, threshold):
    return next(one for one in found["thresholds"] if one["threshold"] == threshold)


@pytest.mark.parametrize("classes", [["good", "fraud"], ["fraud", "good"], ["a", "fraud", "good"]])
def test_the_figures_are_those_of_the_cases_that_are_past_their_deadline(model, classes):
    model.create(classes=classes, positive="fraud", default_label="good", threshold=0.123)
    random, start = np.random.default_rng(0), time.time() - 20 * DAY
    xs = random.normal(size=900).tolist()
    frauds = [x + random.normal() > 1.5 for x in xs]
    rows = [
        {"features": {"x": x}, "label": "fraud" if f else "good"}
        for x, f in zip(xs, frauds, strict=True)
    ]
    model.learn(rows[600:])
    times = [start + n * DAY / 30 for n in range(600)]
    for part in (range(first, first + 30) for first in range(0, 600, 30)):
        cases = [{"id": n, "features": {"x": xs[n]}, "time": times[n]} for n in part]
        labels = [{"id": n, "label": "fraud", "time": times[part[-1]]} for n in part if frauds[n]]
        ok(model.post("/cases", {"cases": cases, "labels": labels}, wait="true"), 200)
    label(model, [{"id": n, "void": True} for n in range(20)])

    cases = model.get("/cases?limit=1000")["cases"]
    settled = cases[: [one["status"] for one in cases].index("open")]
    assert 300 < len(settled) < 450
    assert any(one["label"] == "fraud" for one in cases[len(settled) :])
    found = model.get("/thresholds?threshold=0.4321")
    known = [one for one in settled if one["status"] != "void"]
    positives = [one for one in known if one["label"] == "fraud"]
    assert (found["cases"], found["positives"]) == (len(settled), len(positives))
    assert (found["unknown"], found["sampled"], found["until"]) == (20, False, settled[-1]["time"])
    for threshold in (0.01, 0.123, 0.4321):
        flagged, sure, caught = (
            sum(one["prediction"]["probabilities"]["fraud"] >= threshold for one in some)
            for some in (settled, known, positives)
        )
        assert at(found, threshold) == pytest.approx(
            {
                "threshold": threshold,
                "flagged": flagged,
                "flagged_a_day": flagged * 30 / (len(settled) - 1),
                "unknown": flagged - sure,
                "precision": caught / sure,
                "recall": caught / len(positives),
            }
        )
    served = sum(one["prediction"]["label"] == "fraud" for one in settled)
    assert at(found, 0.123)["flagged"] == served
    bands = found["calibration"]
    assert sum(band["cases"] for band in bands) == len(known)
    assert sum(band["cases"] * band["observed"] for band in bands) == pytest.approx(len(positives))
    assert all(band["low"] <= band["predicted"] < band["high"] for band in bands)
    assert model.get("/thresholds?days=1.99")["cases"] == 60


def test_young_cases_count_only_once_all_before_them_are_closed(model):
    assert model.create().get("/thresholds")["thresholds"] == []
    hold(model, [{"x": n} for n in range(10)])
    label(model, [{"id": f"p{n}", "label": 1} for n in range(1, 10) if n != 6])
    assert model.get("/thresholds")["cases"] == 0
    label(model, {"id": "p0", "label": 0})
    found = model.get("/thresholds")
    assert (found["cases"], found["positives"]) == (6, 5)
    for wrong in ("threshold=1", "threshold=nan", "days=0", "days=inf"):
        assert wrong.partition("=")[0] in refused(
            model.http.get(f"{model.path}/thresholds?{wrong}"), 400
        )


@pytest.mark.parametrize(
    ("settings", "cause"), [(PAPER, "no probabilities"), ({"classes": "open"}, "'positive'")]
)
def test_a_model_without_a_threshold_says_why(model, settings, cause):
    assert cause in refused(model.create(**settings).http.get(model.path + "/thresholds"), 409)


class Reader:
    """Has 5,000 blocks of 20 cases, one a minute. Every tenth case scores 0.9, and is positive."""

    read = 0

    async def catch_up(self, name):
        pass

    async def blocks(self, name, choose):
        answers = [
            pack_answer(Prediction(label=0, score=0.0, probability=p, version=0), 0.5)
            for p in [0.9, *[0.01] * 9] * 2
        ]
        for names in choose([BlockNames(20 * n, "", "") for n in range(1, 5001)]):
            self.read += 1
            columns = new_columns(20)
            columns["number"] = np.arange(-19, 1) + names.last_number
            columns["time"], columns["predicted"] = 60 * columns["number"], True
            columns["overdue"] = columns["number"] <= 80_000
            columns["verdict"][::10] = 0
            block = Block(CaseRows([b"{}"] * 20, [], answers), columns, [])
            block.labels = [1]
            yield block


@pytest.mark.parametrize(("days", "sampled"), [(1, False), (30, True)])
def test_of_very_many_cases_a_bounded_sample_gives_the_same_rates(days, sampled):
    reader = Reader()
    found = asyncio.run(
        thresholds.ThresholdTrials(reader).run("m", Settings(default_label=0), days, [])
    )
    assert reader.read <= 2 * thresholds.MOST_BLOCKS
    assert found.sampled == sampled
    assert sampled or found.cases == pytest.approx(1440, abs=2)
    tried = next(one for one in found.thresholds if one.threshold == 0.5)
    assert (tried.flagged_a_day, tried.precision) == (pytest.approx(144, rel=0.01), 1)
