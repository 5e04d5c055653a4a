"""scikit-learn's perceptron, with no shuffling and with its checks of the input turned off."""

import time

import sklearn
from sklearn.linear_model import Perceptron

from benchmarks.harness.checks import require_count


def perceptron(values, labels, rows_a_call):
    """Samples for a second of this thread's CPU time."""
    model = Perceptron(shuffle=False)
    with sklearn.config_context(assume_finite=True, skip_parameter_validation=True):
        model.partial_fit(values[:1], labels[:1], classes=[0, 1])
        started = time.thread_time()
        for start in range(0, len(values), rows_a_call):
            some = slice(start, start + rows_a_call)
            model.partial_fit(values[some], labels[some])
        seconds = time.thread_time() - started
    require_count("scikit-learn", model.t_ - 2, len(values))
    return len(values) / seconds
