"""What refits make of late, sorted and changing labels, with no server."""

import msgspec
import numpy as np
import pytest

from dogvane.cases import refit
from dogvane.cases.casebook import Verdict
from dogvane.cases.evidence import Evidence
from dogvane.cases.selection import label_chances, thinned
from dogvane.cases.shares import fit_shares
from dogvane.formats.saved.models import export_model, import_model, pack_model, unpack_model
from dogvane.model.scorer import scorer_of
from dogvane.samples.sample import batch_of_arrays
from dogvane_client import Scorer
from tests.support.backtests import DAY, average_precision, chargebacks, play
from tests.support.models import assert_same, batch, gaussians, make, payments, query

RECIPE = {"default_label": 0, "label_ttl_seconds": 30 * DAY}


def refit_now(learner):
    job = learner.begin_refit()
    learner.end_refit(job.serial, job.run())
    return learner.model


def test_the_chance_of_a_label_allows_for_the_delays_that_cannot_have_been_seen_yet():
    random = np.random.default_rng(0)
    ages, delays = random.uniform(0, 30, (2, 8000))
    came = delays <= ages
    unused = dict.fromkeys(Evidence._fields)
    known = {"ages": ages, "delays": np.where(came, delays, np.nan), "is_open": ~came}
    chances = label_chances(Evidence(**unused | known | {"deadline_seconds": 30}), came)
    assert chances[~came] == pytest.approx(ages[~came] / 30, abs=0.07)
    assert (chances[came] == 1).all()
    assert np.mean(delays[came] < 15) > 0.7  # What the plain share would say of one half.


def test_thinning_keeps_the_rare_class_the_newest_rows_and_the_proportions():
    codes = (np.random.default_rng(0).random(400_000) < 0.005).astype(np.uint8)
    kept, weights = thinned(codes, np.ones(len(codes)), 1000)
    assert len(kept) < 25_000
    assert codes[kept].sum() == codes.sum()
    assert np.array_equal(kept[-1000:], np.arange(399_000, 400_000))
    assert np.average(codes[kept], weights=weights) == pytest.approx(codes.mean(), rel=0.02)


def test_a_refit_has_a_bounded_size_however_many_cases_are_kept():
    codes = np.arange(4_000_000).astype(np.uint8) % 2
    kept, weights = thinned(codes, np.ones(len(codes)), 1000)
    assert (len(kept) < 510_000, set(weights)) == (True, {1.0})


@pytest.mark.parametrize("best", range(3))
def test_the_member_that_was_right_gets_the_share(best):
    random = np.random.default_rng(best)
    odds = random.normal(0, 3, (3000, 3))
    happened = odds[:, best] + random.logistic(size=3000) > 0
    assert fit_shares(odds, happened, np.ones(3000), np.array([0, 0.5, 0.5]))[best] >= 0.9


def test_refits_are_spaced_by_what_is_new_and_by_the_deadline():
    def is_due(**given):
        quiet = {"changes": 1, "corrections": 0, "held": 0, "alarmed": False}
        return refit.is_due(**quiet | {"kept": 18_000_000, "waited_deadlines": 1 / 30} | given)

    assert is_due(changes=200_000)
    assert not is_due(changes=200_000, waited_deadlines=1 / 40)
    assert not is_due()
    assert is_due(corrections=1)
    assert is_due(kept=200, held=3)
    assert is_due(changes=2_000_000, waited_deadlines=0)
    assert is_due(alarmed=True, waited_deadlines=0)


@pytest.mark.slow
def test_a_new_model_ranks_and_is_calibrated_long_before_its_first_deadline():
    values, labels, times, label_times = chargebacks(8000, days=28)
    given, learner = play(make(**RECIPE), batch_of_arrays(values, labels), times, label_times)
    late = times > 14 * DAY
    best = average_precision(values[late, 0], labels[late])
    assert learner.model.samples == 0
    assert average_precision(given[late], labels[late]) > 0.93 * best
    assert 0.75 < given[late].mean() / labels[late].mean() < 1.25


@pytest.mark.slow
def test_labels_that_come_sorted_each_day_teach_as_much_as_mixed_ones():
    values, labels = gaussians(8000, separation=0.4)
    days = np.arange(8000) // 500
    order = np.lexsort((labels, days))
    values, labels, times = values[order], labels[order], days * float(DAY)
    given, _ = play(make(), batch_of_arrays(values, labels), times, times + DAY)
    best = 1 / (1 + np.exp(-0.8 * values[4000:, 0]))
    assert np.abs(given[4000:] - best).mean() < 0.04


@pytest.mark.slow
@pytest.mark.parametrize(("lag", "recovery"), [(20, 500), (400, 2000)])
def test_a_stream_that_turns_round_is_followed_and_refits_raise_no_alarm_before(lag, recovery):
    values, labels = gaussians(10_000, separation=1.5)
    values[7000:, 0] *= -1
    times = np.arange(10_000) // 10 * 10.0
    given, learner = play(make(), batch_of_arrays(values, labels), times, times + lag)
    wrong = (given > 0.5) != labels
    assert max(wrong[5000:7000].mean(), wrong[7000 + recovery :].mean()) < 0.1
    first = learner.model.alarms[0]
    assert first.version > 7000


@pytest.mark.slow
def test_corrected_labels_give_the_model_that_clean_ones_give():
    values, labels = gaussians(3000)
    times, poisoned = np.arange(3000) // 20 * 20.0, labels.copy()
    poisoned[2400:2700] ^= 1
    models = []
    for sent in (labels, poisoned):
        _, learner = play(make(), batch_of_arrays(values, sent), times, times + 100)
        learner.label((row + 1, Verdict(int(labels[row]))) for row in range(2400, 2700))
        models.append(refit_now(learner))
    probes = batch_of_arrays(values[:200])
    clean, mended = ([one.probability for one in model.predict(probes)] for model in models)
    assert np.abs(np.subtract(clean, mended)).mean() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize("rule", ["auto", "forest"])
@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c", "d")])
def test_a_refitted_model_is_whole_with_any_features_and_classes(rule, classes):
    pairs = payments(700, classes=classes)
    settings = {"classes": list(classes) if len(classes) == 2 else "open", "rule": rule}
    rows, times = batch(*pairs[:600]), np.arange(600) // 50 * 50.0
    _, learner = play(make(**settings), rows, times, times + 100)
    job = learner.begin_refit()
    assert pack_model(job.run()) == pack_model(job.run())

    model, probes = refit_now(learner), [features for features, *_ in pairs[600:]]
    made = model.predict(query(*probes), explain=True)
    assert (
        np.mean([one.label == pair[1] for one, pair in zip(made, pairs[600:], strict=True)]) > 0.8
    )
    if rule == "auto":
        scorer = Scorer(msgspec.to_builtins(scorer_of(model, "0"), str_keys=True))
        for features, one in zip(probes, made, strict=True):
            assert scorer.predict(features)["score"] == pytest.approx(one.score, abs=1e-6)
    twins = [unpack_model(pack_model(model)), import_model(export_model(model), model.limits)]
    for one in (model, *twins):
        one.learn(batch(*pairs[600:]))
    for twin in twins:
        assert_same(model, twin)


@pytest.mark.slow
def test_a_refitted_forest_learns_what_no_sum_of_effects_can():
    values = np.random.default_rng(0).normal(size=(3000, 4))
    labels, times = (values[:, 0] * values[:, 1] > 0).astype(int), np.arange(3000) // 500 * 500.0
    _, learner = play(make(rule="forest"), batch_of_arrays(values, labels), times, times + 500)
    model, probes = learner.model, np.random.default_rng(1).normal(size=(500, 4))
    _, tokens = model.serve(batch_of_arrays(probes))
    by_batch_member = refit.summary_of(tokens)[:, 2] > 0
    assert np.mean(by_batch_member == (probes[:, 0] * probes[:, 1] > 0)) > 0.9


@pytest.mark.slow
def test_a_refitted_model_that_then_gets_only_samples_still_follows_a_change():
    values, labels = gaussians(4000, separation=1.5)
    times = np.arange(4000) // 500 * 500.0
    model = play(make(), batch_of_arrays(values, labels), times, times + 500)[1].model
    model.learn(batch_of_arrays(-values[:400], labels[:400]))
    made = model.predict(batch_of_arrays(-values[400:]))
    assert np.mean([one.label for one in made] == labels[400:]) > 0.9


@pytest.mark.parametrize(
    ("settings", "weight", "classes"),
    [
        ({"bias": False}, 1, 2),
        ({}, 1e30, 2),
        ({}, 1e-12, 2),
        ({}, 1, 1),
        ({"classes": "open"}, 1, 1),
    ],
)
def test_a_refit_of_odd_cases_gives_a_sound_model(settings, weight, classes):
    values, labels = gaussians(100)
    labels, times = labels % classes, np.arange(100) // 25 * 25.0
    rows = batch_of_arrays(values, labels, np.full(100, float(weight)))
    model = play(make(**settings), rows, times, times + 25)[1].model
    made = model.predict(batch_of_arrays(values))
    assert all(0 <= one.probability <= 1 for one in made)
    if weight == 1:
        assert np.mean([int(one.label) for one in made] == labels) > 0.75
    assert_same(model, unpack_model(pack_model(model)))
