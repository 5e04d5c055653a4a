"""Labels that come after their predictions, with the tokens that those left."""

import math

import numpy as np
import pytest

from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import batch_of_arrays
from tests.support.models import (
    LINEAR_RULES,
    RULES,
    assert_same,
    batch,
    gaussian_batch,
    make,
    query,
    taught,
)


@pytest.mark.parametrize("rule", LINEAR_RULES)
@pytest.mark.parametrize("classes", [None, "open"])
def test_a_label_that_comes_at_once_is_an_ordinary_sample(rule, classes):
    rows, late, direct = gaussian_batch(200, 3), *(make(rule=rule, classes=classes) for _ in "ab")
    for row in range(len(rows)):
        one = rows_of(rows, row, row + 1)
        late.learn(one, late.serve(one)[1])
    direct.learn(rows)
    # A token keeps the members' margins to three digits.
    assert late.report().mistakes == direct.report().mistakes
    scores = [[made.score for made in model.predict(rows)] for model in (late, direct)]
    assert scores[0] == pytest.approx(scores[1], rel=0.01, abs=0.01)


@pytest.mark.parametrize("rule", RULES)
def test_the_metrics_score_what_was_served(rule):
    model = make(rule=rule, window=1)
    model.learn(gaussian_batch(1000, separation=2))
    (served,), tokens = model.serve(query([2, 0]))
    model.learn(gaussian_batch(2000, separation=-2))
    assert (served.label, model.predict(query([2, 0]))[0].label) == (1, 0)
    model.learn(batch(([2, 0], False)), tokens)
    assert model.report().error.rolling == 1
    if rule == "auto":
        loss = -math.log(1 - served.probability)
        assert model.report().metrics.log_loss == pytest.approx(loss, rel=1e-5)


def test_members_are_judged_by_what_they_said_when_asked():
    # Labels come in runs, which a fast member can follow only if it hears of them at once.
    random = np.random.default_rng(0)
    labels = np.repeat(random.integers(0, 2, 400), 25)
    rows = batch_of_arrays(random.normal(size=(10_000, 2)) + 0.7 * labels[:, None], labels)
    errors = []
    for judged in (True, False):
        model, tokens, said = make(), [], []
        for start in range(0, 10_000, 20):
            made, new = model.serve(rows_of(rows, start, start + 20))
            tokens, said = tokens + new, said + [prediction.label for prediction in made]
            if start >= 100:
                old = tokens[start - 100 : start - 80] if judged else None
                model.learn(rows_of(rows, start - 100, start - 80), old)
        errors.append((said != labels).mean())
    assert errors[0] < errors[1] - 0.05


@pytest.mark.parametrize("rule", RULES)
def test_a_token_may_be_older_than_its_class(rule):
    model = make(rule=rule, classes="open", window=2)
    tokens = model.serve(query([1]))[1]
    model.learn(batch(([1], "a"), ([2], "b")))
    tokens += model.serve(query([9]))[1]
    model.learn(batch(*[([9], "c"), ([1], "a")] * 50))
    model.learn(batch(([1], "a"), ([9], "c")), tokens)
    assert model.report().error.rolling == 1


def test_a_token_from_before_a_rollback_is_scored_but_judges_nobody():
    model = make(window=1)
    model.learn(gaussian_batch(1000, separation=2))
    snapshot = unpack_model(pack_model(model))
    model.learn(gaussian_batch(1000, separation=-2))
    tokens = model.serve(query([2, 0]))[1]
    model.rollback(snapshot)
    model.learn(batch(([2, 0], 1)), tokens)
    snapshot.learn(batch(([2, 0], 1)))
    assert (model.report().error.rolling, snapshot.report().error.rolling) == (1, 0)
    for each in (model, snapshot):
        each.learn(gaussian_batch(100))
    assert model.report().weights == snapshot.report().weights


def test_a_token_that_does_not_fit_counts_as_none():
    pairs = [([1], "a"), ([2], "b"), ([3], "c")] * 5
    others = [taught(pairs[::-1], classes="open"), taught(pairs, classes="open", rule="standard")]
    model, plain = taught(pairs, classes="open"), taught(pairs, classes="open")
    own = model.serve(query([1]))[1][0]
    tokens = [other.serve(query([1]))[1][0] for other in (*others, make())]
    tokens += [b"", b"junk", own[:-1], b"\x7f" + own[1:], own[:1] + b"\x09" + own[2:]]
    model.learn(batch(*pairs[: len(tokens)]), tokens)
    plain.learn(batch(*pairs[: len(tokens)]))
    assert_same(model, plain)
