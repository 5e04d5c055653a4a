"""`auto` is not carried away by a run of one label, unless runs are how its world works."""

import numpy as np
import pytest

from dogvane.samples.sample import batch_of_arrays
from tests.support.backtests import average_precision, play
from tests.support.models import batch, make, patch, rare_labels, scores_of


@pytest.mark.parametrize("pace", ["auto", "steady"])
@pytest.mark.parametrize("seed", range(3))
def test_a_burst_of_positives_does_not_flag_ordinary_traffic(seed, pace):
    random, model = np.random.default_rng(seed), make(pace=pace)
    values = random.normal(size=(110_000, 5))
    labels = rare_labels(random, values @ random.normal(size=5))
    model.learn(batch_of_arrays(values[:100_000], labels[:100_000]))
    ordinary, burst = values[100_000:], values[100_000:][labels[100_000:]]
    cut = np.quantile(scores_of(model, ordinary), 0.99)
    for rows, most in ((burst[:10], 0.03), (burst[10:30], 0.05)):
        model.learn(batch_of_arrays(rows, np.ones(len(rows), int)))
        assert (scores_of(model, ordinary) > cut).mean() <= most


def in_runs():
    random = np.random.default_rng(0)
    labels = np.repeat(random.integers(0, 2, 400), 25)
    return batch_of_arrays(random.normal(size=(10_000, 2)) + 0.5 * labels[:, None], labels)


def test_runs_are_followed_where_they_are_usual_but_not_at_a_steady_pace():
    quick, steady = make(), make(pace="steady")
    quick.learn(in_runs())
    steady.learn(in_runs())
    assert quick.report().error.rolling < 0.1 < steady.report().error.rolling
    patch(quick, pace="steady")
    quick.learn(in_runs())
    assert quick.report().error.rolling > 0.1


@pytest.mark.slow
def test_what_will_be_stale_when_it_is_used_is_not_trusted_before_any_label_can_show_it():
    # A few shops are all fraud for a while, and honest again before the labels come.
    random, count, delay = np.random.default_rng(0), 40_000, 20_000
    amounts, shops = random.normal(size=count), random.integers(2000, size=count)
    labels = rare_labels(random, 4 * amounts) | (shops // 10 == np.arange(count) // 5000)
    rows = [{"amount": x, "shop": f"s{n}"} for x, n in zip(amounts.tolist(), shops, strict=True)]
    events = batch(*zip(rows, labels.astype(int).tolist(), strict=True))
    times = np.arange(count) // 100 * 100.0
    served, _ = play(make(refit="never"), events, times, times + delay)
    ours, best = (
        average_precision(scores[delay + 5000 :], labels[delay + 5000 :])
        for scores in (served, amounts)
    )
    assert ours > 0.7 * best
