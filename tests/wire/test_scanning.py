"""The compiled reader gives exactly what the JSON library gives, or nothing."""

import json
import random

import numpy as np
import pytest

from dogvane.samples.building import Sample, batch_of
from dogvane.stored.batches import pack_batch
from dogvane.wire.documents import Documents
from dogvane.wire.scanning import scan_samples

LIBRARY = Documents(Sample)


def scanned_alike(body, lines=False):
    """Whether it was scanned at all. If so, the library must accept it and agree in every byte."""
    scanned = scan_samples(body, lines=lines)
    if scanned is not None:
        samples = (LIBRARY.lines if lines else LIBRARY.json)(body, 1000)
        assert pack_batch(scanned) == pack_batch(batch_of(samples)), body[:300]
    return scanned is not None


def holding(*numbers):
    return b"[%b]" % b",".join(b'{"features":[%b],"label":1}' % n.encode() for n in ("0", *numbers))


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"separators": (",", ":")}], ids=str)
@pytest.mark.parametrize(
    "shape", [list, lambda row: dict(zip(['b"1', "a{2", "é 3"], row, strict=True))]
)
@pytest.mark.parametrize("more", [{}, {"weight": 2.5}], ids=str)
def test_samples_as_programs_write_them_are_scanned(style, shape, more):
    rows = np.random.default_rng(0).standard_normal((300, 3)).tolist()
    samples = [{"label": n % 3 - 1, **more, "features": shape(row)} for n, row in enumerate(rows)]
    assert scanned_alike(json.dumps(samples, **style).encode())
    assert scanned_alike("\r\n".join(map(json.dumps, samples)).encode(), lines=True)


def test_numbers_are_rounded_as_python_rounds_them():
    rng, scanned = random.Random(0), 0
    for _ in range(200):
        digits = [str(rng.randrange(1, 10 ** rng.randint(1, 18))) for _ in range(500)]
        numbers = [f"{rng.choice('- ').strip()}{d}e-{rng.randint(3, 22)}" for d in digits]
        if (batch := scan_samples(holding(*numbers), lines=False)) is not None:
            assert batch.features.values[1:, 0].tolist() == list(map(float, numbers))
            scanned += 1
    assert scanned > 190


@pytest.mark.parametrize(
    "easy", ["-0", "-0.0", "0e0", "1E+2", "12e10", "0.00001", "9007199254740991"]
)
def test_edge_cases_that_are_easy(easy):
    assert scanned_alike(holding(easy))


@pytest.mark.parametrize(
    "hard",
    [
        *("01", "-", "1.", ".5", "1e", "1e+", "+1", "NaN", "null", "true", '"1"', "1 ", "1,2", ""),
        *("1e999", "1e-400", "9" * 400, "0." + "1" * 30, "9007199254740993", "1e" + "9" * 30),
        "4503599627370497.5",  # exactly between two floats
    ],
)
def test_all_else_is_left_to_the_library(hard):
    assert not scanned_alike(holding(hard))


def test_damaged_bodies_are_never_read_otherwise_than_by_the_library():
    rng, scanned = random.Random(1), 0
    samples = [{"features": {"a": 1.5, "b": -20}, "label": 0, "weight": 3}] * 3
    bodies = {False: json.dumps(samples), True: "\n".join(map(json.dumps, samples))}
    for _ in range(6000):
        lines = rng.random() < 0.5
        body = bodies[lines]
        for _ in range(rng.randint(1, 2)):
            old = rng.choice([*body, '"b"', '"weight"', '"label"', "1.5", "3", "0"])
            new = rng.choice(
                [*'019.-e"\\,{}[] \n', "", '"a"', '"id"', '"label"', "true", "[1]", "1.0"]
            )
            at = body.find(old, rng.randrange(len(body)))
            once = body[:at] + new + body[at + len(old) :] if at >= 0 else body
            body = rng.choice([once, body.replace(old, new)])
        scanned += scanned_alike(body.encode(), lines)
    assert 300 < scanned < 5000
