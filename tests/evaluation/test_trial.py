"""A backtest against the slow and obvious replay, and its figures against scikit-learn's."""

import csv
import io

import numpy as np
import pytest
from sklearn import metrics

from dogvane.cases import silence
from dogvane.errors import InvalidInput
from dogvane.evaluation import replay
from dogvane.evaluation.delays import seconds_in
from dogvane.evaluation.history import History
from dogvane.evaluation.ranking import Budget, backtest, difference
from dogvane.evaluation.trial import Plan, run_trial
from dogvane.formats.files import delimited
from dogvane.formats.files.reader import FileOptions, read_file
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of

RNG = np.random.default_rng(0)
TIMES = np.sort(RNG.choice(5000, 300, replace=False)).tolist()
LABELS = (RNG.random(300) < 0.3).astype(int).tolist()
EVENTS = [{"a": round(RNG.normal() + 2 * y, 3), "b": str(RNG.choice(["u", "v"]))} for y in LABELS]
LINES = [f"{t},{e['a']},{e['b']},{y}\n" for t, e, y in zip(TIMES, EVENTS, LABELS, strict=True)]


@pytest.fixture
def trial(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "CHUNK_CHARACTERS", 1500)

    def trial(lines=LINES, settings=None, written=True, **plan):
        settings = {"refit": "never", "ignore": ["t"], **(settings or {})}
        (tmp_path / "rows").write_text("".join(["t,a,b,label\n", *lines]))
        output = io.StringIO() if written else None
        with read_file(
            tmp_path / "rows", FileOptions(time="t", ignore=("t",)), settings=settings
        ) as file:
            history, nothing = History(file), lambda *_: None
            found = run_trial(history, file.settings, Limits(), Plan(**plan), nothing, output)
        rows = csv.DictReader(io.StringIO(output.getvalue() if written else ""))
        return found, [float(row["score"]) for row in rows]

    return trial


def slow_scores(clock, due, in_order=False):
    model, waiting, scores = Model(parse_settings({}, Limits())), [], []
    for row, event in enumerate(EVENTS):
        waiting.sort(key=lambda pair: pair[0] if in_order else due[pair[0]])
        while waiting and due[waiting[0][0]] <= clock[row]:
            old, tokens = waiting.pop(0)
            model.learn(batch_of([Sample(EVENTS[old], LABELS[old])]), tokens)
        (made,), tokens = model.serve(batch_of([Sample(event)], labelled=False))
        waiting.append((row, tokens))
        scores.append(made.score)
    return scores


@pytest.mark.parametrize("lines", [LINES, LINES[::-1]], ids=["oldest first", "newest first"])
def test_a_label_is_learned_once_the_clock_has_reached_it(trial, lines):
    found, scores = trial(lines, delay_seconds=400)
    assert scores == slow_scores(TIMES, [time + 400 for time in TIMES])
    assert found.model.samples == 300


@pytest.mark.parametrize("delay", [0, 25])
def test_a_delay_may_be_in_rows(trial, delay):
    expected = slow_scores(range(300), range(delay + 1, 400))
    assert trial(delay_rows=delay)[1] == pytest.approx(expected, abs=0 if delay else 0.01)


@pytest.mark.parametrize("order", ["prediction", "arrival"])
@pytest.mark.slow
def test_the_default_label_comes_when_its_prediction_expires(trial, order, monkeypatch):
    monkeypatch.setattr(replay, "_TICKS_PER_DEADLINE", 10**5)
    monkeypatch.setattr(silence, "_BATCHES_UNTIL_USUAL", 10**5)
    settings = {"default_label": 0, "label_ttl_seconds": 900.5, "label_order": order}
    due = [time + (200 if label else 900.5) for time, label in zip(TIMES, LABELS, strict=True)]
    expected = slow_scores(TIMES, due, in_order=order == "prediction")
    assert trial(settings=settings, delay_seconds=200)[1] == expected


def test_a_long_history_hands_labels_over_in_groups_and_never_early(trial, monkeypatch):
    monkeypatch.setattr(replay, "_TURNS", 30)
    serve, turns = Model.serve, []

    def watched(model, batch, **options):
        turns.append([model.samples] * len(batch))
        return serve(model, batch, **options)

    monkeypatch.setattr(Model, "serve", watched)
    trial(delay_rows=50)
    late_by = np.maximum(np.arange(300) - 50, 0) - np.concatenate(turns)
    assert late_by.min() == 0 < late_by.max() < 10


@pytest.mark.parametrize("settings", [{}, {"classes": ["0", "1"], "positive": "0"}])
def test_with_no_delay_the_fold_ranks_as_the_predictions_do(trial, settings):
    quick, slow = (
        trial(LINES, settings, written, budget=Budget(0.1))[0] for written in (False, True)
    )
    assert quick.backtest.rows == slow.backtest.rows
    assert quick.backtest.auc == pytest.approx(slow.backtest.auc, abs=1e-3)
    assert quick.backtest.auc > 0.8


def test_rows_that_met_a_model_which_knew_nothing_are_not_ranked(trial):
    assert trial(delay_rows=50)[0].backtest.rows == 300 - 51 - LABELS.index(1 - LABELS[0])
    found = trial(delay_seconds=1e6)[0]
    assert (found.backtest.auc, "longer than the file" in found.notes[0]) == (None, True)


def test_the_figures_are_scikit_learns_even_with_ties():
    positive = np.array(LABELS, bool)
    scores = np.round([event["a"] for event in EVENTS])
    found = backtest(scores, positive, None, Budget(0.1))
    assert found.average_precision == pytest.approx(
        metrics.average_precision_score(positive, scores)
    )
    assert found.auc == pytest.approx(metrics.roc_auc_score(positive, scores))


def test_rows_tied_at_the_cut_share_the_rest_of_the_budget():
    scores, positive = np.array([3.0, 2, 2, 1]), np.array([True, True, False, False])
    found = backtest(scores, positive, np.array([0.0, 1, 86_400, 86_401]), Budget(0.5))
    assert (found.precision, found.recall, found.cut) == (0.75, 0.75, 2)
    assert found.flagged_by_day == {"1970-01-01": 0.75, "1970-01-02": 0.25}


def test_a_daily_budget_flags_the_top_of_each_day_and_gives_a_threshold_for_as_many():
    given, times = np.array([0.9, 0.81234, 0.7, 0.2, 0.1]), np.array([0.0, 1, 2, 86_400, 86_401])
    found = backtest(given, np.array([1, 0, 0, 1, 0], bool), times, Budget(per_day=1), given)
    assert (found.precision, found.recall, found.budget, found.threshold) == (1, 1, 0.4, 0.8123)
    assert found.mean_probability == pytest.approx(given.mean())
    assert sum(one.rows * one.rate for one in found.calibration) == 2


def test_the_interval_of_a_difference_holds_the_truth_as_often_as_it_says():
    random, held = np.random.default_rng(0), 0
    for _ in range(100):
        positive = random.random(1000) < 0.2
        found = difference(*(positive + random.normal(size=(2, 1000))), positive)
        held += found.low < 0 < found.high
    assert 88 <= held < 100
    assert difference(*(positive * [[2], [1]] + random.normal(size=(2, 1000))), positive).low > 0


def test_durations():
    given = ["7d", "1.5h", "1d12h", "30 Days", "90m", "0"]
    assert list(map(seconds_in, given)) == [604_800, 5400, 129_600, 2_592_000, 5400, 0]
    for wrong in ["7", "-1d", "1M", "7x", "d", "", "1d 2"]:
        with pytest.raises(InvalidInput, match=f"'{wrong}' is not a duration"):
            seconds_in(wrong)


def test_a_column_of_dates_without_dashes_is_not_taken_for_seconds(trial):
    days = [20260227, 20260228, 20260301, 20260302]
    lines = [f"{day},{n},u,{n % 2}\n" for day in days for n in range(4)]
    found, _ = trial(lines, delay_seconds=86_400)
    assert list(found.backtest.flagged_by_day) == ["2026-02-28", "2026-03-01", "2026-03-02"]
