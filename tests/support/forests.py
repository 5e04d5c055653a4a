"""Streams that no line separates, and forests to learn them."""

import numpy as np

from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_settings
from dogvane.samples.limits import Limits

SMALL_BYTES = 1_950_000
"""Enough for a few classes and a window of 1,024 rows, which soon goes round."""


def forest(max_bytes=512 << 20, **settings):
    limits = Limits(max_classes=5, max_bytes=max_bytes)
    return Model(parse_settings({"rule": "forest"} | settings, limits), limits)


def quadrants(rows, width=4, seed=0):
    """The label is whether the first two numbers have the same sign. The others are noise."""
    values = np.random.default_rng(seed).normal(size=(rows, width))
    return values, (values[:, 0] * values[:, 1] > 0).astype(int)


def accuracy(model, rows, labels):
    return np.mean([made.label for made in model.predict(rows)] == np.asarray(labels))


def probabilities(model, rows):
    return np.array([made.probability for made in model.predict(rows)])
