"""Ways to make and feed models, for the tests of the engine."""

import numpy as np

from dogvane.formats.saved.models import pack_model
from dogvane.model.model import Model
from dogvane.model.settings_checks import parse_patch, parse_settings
from dogvane.rules import registry
from dogvane.samples.batch import cells_of_table
from dogvane.samples.limits import EDITION, Limits
from dogvane.samples.sample import Sample, batch_of, batch_of_arrays

RULES = tuple(registry.RULES)
LINEAR_RULES = tuple(rule for rule in RULES if registry.RULES[rule].load().linear)
_USUAL_BYTES = Limits().max_bytes


def make(max_features=65_536, max_classes=64, max_bytes=_USUAL_BYTES, edition=EDITION, **settings):
    limits = Limits(max_features, max_classes, max_bytes, edition)
    return Model(parse_settings(settings, limits), limits)


def batch(*pairs):
    """Of (features, label) or (features, label, weight)."""
    return batch_of([Sample(*pair) for pair in pairs])


def query(*rows):
    return batch_of([Sample(row) for row in rows], labelled=False)


def taught(pairs, **settings):
    model = make(**settings)
    model.learn(batch(*pairs))
    return model


def ask(model, features, explain=False):
    return model.predict(query(features), explain)[0]


def patch(model, **changes):
    model.patch(parse_patch(changes))


def as_cells(dense):
    """The same rows of numbers, as a sparse batch with named fields."""
    values = dense.features.values.astype(np.float64)
    names = dense.features.names or [f"x{i}" for i in range(values.shape[1])]
    cells = cells_of_table(names, values, np.full(values.shape, -1, np.int32), [])
    return type(dense)(cells, dense.labels, dense.weights)


def gaussians(rows, width=2, separation=1.0, seed=0, axis=0):
    """The paper's two classes, N(±separation·e, I)."""
    random = np.random.default_rng(seed)
    labels = random.integers(0, 2, rows)
    values = random.normal(size=(rows, width))
    values[:, axis] += separation * (2 * labels - 1)
    return values, labels


def gaussian_batch(*args, **kwargs):
    return batch_of_arrays(*gaussians(*args, **kwargs))


def rare_labels(random, odds, rate=0.01):
    """Labels for these log-odds, shifted so that about this share is positive."""
    drawn = odds + random.logistic(size=len(odds))
    return drawn > np.quantile(drawn, 1 - rate)


def scores_of(model, values):
    return np.array([made.score for made in model.predict(batch_of_arrays(values))])


def payments(rows, seed=0, classes=(0, 1)):
    """Rows with every kind of feature, whose fields, values and classes turn up as time passes."""
    random = np.random.default_rng(seed)
    pairs = []
    for row in range(rows):
        kind = int(random.integers(min(len(classes), 2 + row // 40)))
        words = [f"w{random.zipf(1.5) % 300 * len(classes) + kind}" for _ in range(5)]
        features = {
            "amount": float(np.float32(random.normal(100 + 30 * kind, 20))),
            "country": f"c{random.integers(3 + row // 10) + kind}",
            "note": " ".join(words) + " €20 东京 12345",
            f"extra{random.integers(1 + row // 25)}": float(random.integers(3)),
        }
        for name in list(features):
            if (luck := random.random()) < 0.1:
                del features[name]
            elif luck < 0.2:
                features[name] = None
        pairs.append((features, classes[kind], float(random.choice([1, 1, 1, 0.5, 3]))))
    return pairs


def assert_same(a, b):
    """The same now, and all the state that the future depends on is the same too."""
    assert a.report() == b.report()
    assert a.history() == b.history()
    assert pack_model(a) == pack_model(b)
