"""River, one sample at a time. Its steps are called by hand, which is faster than a pipeline.

Each function gives samples for a second of this thread's CPU time.
"""

import csv
import time

from river import feature_extraction, linear_model, preprocessing

from benchmarks.harness.checks import require_count


def perceptron(rows, labels):
    """Learning alone: it is not asked for predictions, so it has no metrics."""
    model = linear_model.Perceptron()
    learn, started = model.learn_one, time.thread_time()
    for row, label in zip(rows, labels, strict=True):
        learn(row, label)
    return _rate(model, len(rows), started)


def scaled_logistic(samples, count):
    """Predict, then learn, `count` pairs of features and label. Each row is scaled only once."""
    scaler, model = preprocessing.StandardScaler(), linear_model.LogisticRegression()
    started = time.thread_time()
    for row, label in samples:
        scaler.learn_one(row)
        scaled = scaler.transform_one(row)
        model.predict_proba_one(scaled)
        model.learn_one(scaled, label)
    return _rate(model, count, started)


def bag_of_words(texts, labels):
    """Predict, then learn. Each text is split only once, and accents are not stripped."""
    bag = feature_extraction.BagOfWords(strip_accents=False)
    model, started = linear_model.LogisticRegression(), time.thread_time()
    for text, label in zip(texts, labels, strict=True):
        words = bag.transform_one(text)
        model.predict_proba_one(words)
        model.learn_one(words, label)
    return _rate(model, len(texts), started)


def read_csv(file, names):
    """Features, then a label of 0 or 1. This is faster than River's own `stream.iter_csv`."""
    rows = csv.reader(file)
    next(rows)
    for row in rows:
        yield dict(zip(names, map(float, row), strict=False)), row[-1] == "1"


def _rate(model, count, started):
    seconds = time.thread_time() - started
    require_count("River", model.optimizer.n_iterations, count)
    return count / seconds


class Scorer:
    """The pipeline that River's own guides start with. A missing number is left out."""

    def __init__(self):
        self._scaler, self._model = (
            preprocessing.StandardScaler(),
            linear_model.LogisticRegression(),
        )

    def learn(self, event, label, words=()):
        self._scaler.learn_one(event)
        self._model.learn_one(self._inputs(event, words), bool(label))

    def score(self, event, words=()):
        return self._model.predict_proba_one(self._inputs(event, words))[True]

    def _inputs(self, event, words):
        return self._scaler.transform_one(event) | dict.fromkeys(words, 1)
