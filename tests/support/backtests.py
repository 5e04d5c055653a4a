"""Generated streams with late labels, played through a model's cases in this process."""

import numpy as np

from dogvane.evaluation.ranking import Budget, backtest
from dogvane.evaluation.replay import CaseReplay, Timeline
from dogvane.history.memory import MemoryHistory

DAY = 86_400


def play(model, batch, times, label_times):
    """Each row's probability, and the learner as it stands after the last row."""
    timeline = Timeline(
        np.asarray(times, float), label_times, batch.labels.codes, batch.labels.values or (0, 1)
    )
    replay = CaseReplay(model, [batch], timeline, MemoryHistory())
    made = [one.probability or 0.0 for some in replay.predictions() for one in some]
    return np.array(made), replay.learner


def chargebacks(rows, days, seed=0, rate=0.05):
    """Values, labels, times and label times. Only a fraud gets a label, after about five days."""
    random = np.random.default_rng(seed)
    labels = (random.random(rows) < rate).astype(np.uint8)
    values = random.normal(size=(rows, 3))
    values[:, 0] += 2.5 * labels
    times = np.sort(random.uniform(0, days * DAY, rows))
    delays = np.minimum(random.lognormal(np.log(5), 0.7, rows), 29) * DAY
    return values, labels, times, np.where(labels, times + delays, np.nan)


def average_precision(scores, labels):
    return backtest(np.asarray(scores), np.asarray(labels, bool), None, Budget()).average_precision
