"""Checkpoints and exports: old ones open, and no file can do harm."""

import base64
import copy
import json
import math
import random
import zlib
from pathlib import Path

import msgspec
import numpy as np
import pytest

from dogvane.errors import DogvaneError, TooLarge, UnreadableModel
from dogvane.formats.saved.models import (
    FORMAT,
    export_model,
    import_model,
    pack_model,
    unpack_model,
)
from dogvane.samples.limits import Limits
from tests.support.models import RULES, ask, assert_same, batch, make, payments, query, taught

GOLDEN = Path(__file__).parents[2] / "golden"


def exported(rule="auto"):
    rows = payments(130, classes="abc")
    return export_model(taught(rows, rule=rule, classes="open", max_features=30, window=40))


def imported(document):
    return import_model(json.dumps(document).encode(), Limits())


@pytest.mark.parametrize("rule", ["auto", "normalized"])
@pytest.mark.parametrize("version", [1, 2, 3])
def test_models_and_tokens_of_every_format_open_and_go_on(version, rule):
    stem = f"model-v{version}-{rule}"
    kept = json.loads((GOLDEN / f"{stem}-answers.json").read_bytes())
    packed = unpack_model((GOLDEN / f"{stem}.bin").read_bytes())
    model = import_model((GOLDEN / f"{stem}.json").read_bytes(), Limits())
    assert_same(model, packed)
    assert model.weights().weights == pytest.approx(kept["weights"])
    made = ask(model, kept["features"])
    assert (made.label, made.score) == (kept["label"], pytest.approx(kept["score"]))
    mistakes = model.report().mistakes
    assert mistakes == kept["mistakes"]
    # The token is of a prediction of another class, so only it can make this row a mistake.
    model.learn(batch((kept["features"], made.label)), [bytes.fromhex(kept["token"])])
    assert model.report().mistakes == mistakes + 1


def test_a_young_model_stores_only_the_parts_of_its_curves_that_it_has_met():
    rows = np.random.default_rng(0).normal(size=(400, 32))
    rows[200:] *= 20
    samples = [(row, int(row[0] > 0)) for row in rows.tolist()]
    model = make()
    model.learn(batch(*samples[:200]))
    # A whole curve has 3,072 bytes of buckets.
    assert model.engine.rule.arrays()["curves"].nbytes < 32 * 1000
    assert len(pack_model(model)) < 32 * 3072
    loaded = unpack_model(pack_model(model))
    for one in (model, loaded):
        one.learn(batch(*samples[200:]))
    assert_same(model, loaded)


def test_a_model_of_format_1_gains_curves_as_it_goes_on():
    model = unpack_model((GOLDEN / "model-v1-auto.bin").read_bytes())
    names, classes = list(model.weights().weights), model.schema.classes
    assert not model.weights().curves
    amounts = np.random.default_rng(0).normal(115, 30, 4000).tolist()
    model.learn(batch(*(({"amount": x}, classes[abs(x - 115) > 20]) for x in amounts)))
    assert [ask(model, {"amount": x}).label for x in (70, 115, 160)] == [
        *classes[1::-1],
        classes[1],
    ]
    assert list(model.weights().weights) == names


def test_a_model_at_the_feature_limit_goes_through_an_export_that_fits_a_request():
    rows = [
        ({"t": " ".join(f"w{i + j}" for j in range(20))}, i % 3 % 2) for i in range(0, 90_000, 10)
    ]
    model = taught(rows)
    data = export_model(model)
    assert len(data) < 16 * 2**20
    assert_same(import_model(data, Limits()), model)


def test_any_damage_to_a_checkpoint_is_noticed():
    data, luck = pack_model(taught(payments(20))), random.Random(0)
    for at in [*range(30), *(luck.randrange(len(data)) for _ in range(100))]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(UnreadableModel):
                unpack_model(damaged)


def test_a_newer_format_says_so():
    with pytest.raises(UnreadableModel, match="newer dogvane"):
        imported({"kind": "dogvane-model", "format": FORMAT + 1, "anything": "else"})
    with pytest.raises(UnreadableModel, match="newer dogvane"):
        unpack_model(b"DGVM" + bytes([FORMAT + 1]) + pack_model(make())[5:])


@pytest.mark.parametrize("data", [b"", b"[]", b"{}", b"\xff", b'{"x":' + b"[" * 100_000, b"null"])
def test_what_is_no_export_is_refused(data):
    with pytest.raises(UnreadableModel):
        import_model(data, Limits())


def test_an_import_takes_lower_limits_only_if_it_fits():
    data = export_model(taught(payments(100, classes="abc"), classes="open"))
    assert import_model(data, Limits(1000, 3)).limits == Limits(1000, 3)
    assert import_model(data, Limits(10**6, 200)).limits == Limits()
    with pytest.raises(TooLarge, match="--max-features"):
        import_model(data, Limits(max_features=100))
    with pytest.raises(TooLarge, match="--max-classes"):
        import_model(data, Limits(max_classes=2))


def test_a_small_file_cannot_inflate_to_much():
    document = json.loads(exported())
    bomb = base64.b64encode(zlib.compress(bytes(2**25))).decode()
    for shape, message in (([2**24], "too large"), ([8], "does not match")):
        document["arrays"]["drift"] = {"dtype": "<f8", "shape": shape, "zlib": bomb}
        with pytest.raises(UnreadableModel, match=message):
            imported(document)


def places(value, path=()):
    """Paths to every part of a document, but to only a few items of each list."""
    yield path
    if isinstance(value, dict):
        for key in value:
            yield from places(value[key], (*path, key))
    elif isinstance(value, list) and value:
        for index in {0, len(value) // 3, len(value) // 2, len(value) - 1}:
            yield from places(value[index], (*path, index))


def assert_finite(value):
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            assert_finite(item)
    else:
        assert not isinstance(value, float) or math.isfinite(value)


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.slow
def test_a_tampered_export_is_refused_or_works(rule):
    original, luck = json.loads(exported(rule)), random.Random(0)
    numbers = [
        -(2**40),
        -1,
        0,
        1,
        2,
        39,
        40,
        41,
        255,
        10**6,
        2**31,
        2**62,
        2**70,
        0.5,
        1e149,
        1e308,
    ]
    others = [None, "", "x", [], {}, [[]], True, "\ud800"]
    rows, refused = batch(*payments(70, seed=1, classes="abcd")), 0
    paths = list(places(original))[1:]
    paths = luck.sample(paths, min(len(paths), 200))
    for path in paths:
        document = parent = copy.copy(original)
        for key in path[:-1]:
            parent[key] = parent = copy.copy(parent[key])
        if luck.random() < 0.1:
            del parent[path[-1]]
        else:
            fitting = isinstance(parent[path[-1]], int | float) and luck.random() < 0.9
            parent[path[-1]] = luck.choice(numbers if fitting else others)
        try:
            model = imported(document)
            model.learn(rows)
        except DogvaneError:
            refused += 1
            continue
        said = model.predict(query({"amount": 1, "country": "c1"}), explain=True)
        assert_finite(msgspec.to_builtins([model.report(), model.history(), said]))
        assert_same(unpack_model(pack_model(model)), model)
    assert len(paths) / 2 < refused < len(paths)
