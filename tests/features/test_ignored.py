"""Removing ignored features leaves no trace of them, and changes nothing that a model learns."""

import json
import random

import numpy as np
import pytest

from dogvane.features.ignored import batch_without_ignored, json_without_ignored, without_ignored
from dogvane.formats.bodies.json_scanner import scan_samples
from dogvane.formats.saved.batches import pack_batch, unpack_batch
from dogvane.samples.sample import Sample, batch_of
from tests.support.models import assert_same, make

IGNORE = ["mail", "seen_by", "card.number", "items.1", "items.0.owner", "x1"]
SECRET_NUMBER = 123456.789


def event(rng):
    whole = {
        "amount": rng.random(),
        "mail": f"secret{rng.random()}",
        "mailed": rng.choice(["yes", "no"]),
        "seen_by": {f"secret{rng.randrange(9)}": 1},
        "card": {"number": SECRET_NUMBER, "brand": rng.choice("ab")},
        "card.number.last": "secret",
        "items": [{"owner": ["secret"], "n": 1}, rng.choice([SECRET_NUMBER, "a member"]), 3],
    }
    return {key: value for key, value in whole.items() if rng.random() < 0.7}


ROWS = {
    "events": event,
    "numbers": lambda rng: {"amount": rng.random(), "mail": SECRET_NUMBER},
    "only ignored numbers": lambda rng: {"mail": SECRET_NUMBER},
    "only ignored strings": lambda rng: {"mail": "secret"},
    "lists of numbers": lambda rng: [rng.random(), SECRET_NUMBER, 1],
    "lists with strings": lambda rng: [rng.random(), "secret", "kept"],
}


@pytest.mark.parametrize("kind", ROWS)
def test_no_trace_is_left_and_the_same_is_learned(kind):
    rng = random.Random(0)
    samples = [Sample(ROWS[kind](rng), rng.randrange(2)) for _ in range(60)]
    body = json.dumps([{"features": one.features, "label": one.label} for one in samples])
    scanned = scan_samples(body.encode(), lines=False, labelled=True, on_loop=False).batch
    whole, schema = make(ignore=IGNORE), make(ignore=IGNORE).schema
    whole.learn(batch_of(samples))
    for batch in (
        batch_of([Sample(without_ignored(one.features, schema), one.label) for one in samples]),
        batch_without_ignored(batch_of(samples), schema),
        batch_without_ignored(scanned, schema),
    ):
        stored, model = pack_batch(batch), make(ignore=IGNORE)
        assert b"secret" not in stored
        assert np.float64(SECRET_NUMBER).tobytes() not in stored
        model.learn(unpack_batch(stored))
        assert_same(model, whole)


def test_a_position_goes_by_the_name_that_the_model_gives_it():
    schema = make(feature_names=["mail", "x1_"], ignore=["mail"]).schema
    assert without_ignored(["secret", 2], schema) == [None, 2]


def test_json_is_written_again_only_if_something_is_removed():
    schema = make(ignore=["mail"]).schema
    assert json_without_ignored(b'{"a": 1.50}', schema) == b'{"a": 1.50}'
    assert json_without_ignored(b'{"a": 1.50, "mail": "x"}', schema) == b'{"a":1.5}'
