"""Generated samples, the same on every run, and the request bodies that carry them."""

import csv
import io
import json
from dataclasses import dataclass
from functools import cache

import msgspec
import numpy as np

from benchmarks.harness.wire import CSV, JSON, MSGPACK, post

BLOCK_BYTES = 1 << 20
BATCH_ROWS = 1000
_POOL = 16
"""A load repeats this many different bodies. The server keeps nothing by which it could gain."""


def gaussians(rows, width):
    """Two overlapping classes, of which the best line gets 15.9% wrong at any width.

    Values have six decimals, so that text and binary formats carry the same numbers. A shorter
    set of the same width is the start of a longer one.
    """
    labels = (np.random.default_rng(1).random(rows) < 0.5).astype(np.uint8)
    values = np.random.default_rng(2).standard_normal((rows, width))
    values += (2.0 * labels[:, None] - 1) / np.sqrt(width)
    return values.round(6, out=values), labels


def messages(rows, words=20, vocabulary=20_000):
    """Texts whose words follow Zipf's law. A fifth of the words lean to the text's class."""
    random = np.random.default_rng(3)
    letters = random.integers(ord("a"), ord("z") + 1, (vocabulary, 9), np.uint8)
    lengths = random.integers(3, 10, vocabulary)
    spelled = [bytes(word[:length]).decode() for word, length in zip(letters, lengths, strict=True)]
    shares = 1 / np.arange(1, vocabulary + 1)
    labels = random.integers(0, 2, rows)
    chosen = random.choice(vocabulary, (rows, words), p=shares / shares.sum())
    chosen = np.where(random.random(chosen.shape) < 0.2, chosen & ~1 | labels[:, None], chosen)
    return [" ".join(map(spelled.__getitem__, row)) for row in chosen.tolist()], labels.tolist()


def names(width):
    return [f"x{column}" for column in range(width)]


def by_name(values):
    keys = names(values.shape[1])
    return [dict(zip(keys, row, strict=True)) for row in values.tolist()]


def csv_header(width):
    return ",".join([*names(width), "label"]).encode() + b"\n"


def csv_rows(values, labels):
    rows = [[*row, label] for row, label in zip(values.tolist(), labels.tolist(), strict=True)]
    return msgspec.json.encode(rows)[2:-2].replace(b"],[", b"\n") + b"\n"


def block(values, labels, **more):
    fields = {"dtype": values.dtype.str, "shape": values.shape, "features": values.tobytes()}
    return msgspec.msgpack.encode(fields | {"labels": labels.tobytes()} | more)


@dataclass(frozen=True)
class Workload:
    bodies: list[bytes]
    rows: int
    """In each body."""
    media_type: str
    connections: int
    features: list | dict
    """Those of one more sample of the same shape."""

    def requests(self, *models, route="samples"):
        """Enough to use every body and every model."""
        bodies = self.bodies
        return [
            post(
                models[n % len(models)], route, bodies[n % len(bodies)], self.rows, self.media_type
            )
            for n in range(max(len(models), len(bodies)))
        ]


@cache
def blocks(width, dtype="<f8"):
    rows = BLOCK_BYTES // (width * np.dtype(dtype).itemsize)
    values, labels = gaussians(rows * _POOL, width)
    pieces = zip(np.split(values.astype(dtype), _POOL), np.split(labels, _POOL), strict=True)
    return Workload([block(*piece) for piece in pieces], rows, MSGPACK, 4, values[0].tolist())


def json_batches(width):
    values, labels = gaussians(BATCH_ROWS * _POOL, width)
    return batches(values.tolist(), labels.tolist())


@cache
def singles(width, labelled=True):
    values, labels = gaussians(4000, width)
    samples = _samples(values.tolist(), labels.tolist())
    if not labelled:
        samples = [{"features": sample["features"]} for sample in samples]
    return Workload(list(map(msgspec.json.encode, samples)), 1, JSON, 64, values[0].tolist())


def _samples(rows, labels):
    return [{"features": row, "label": label} for row, label in zip(rows, labels, strict=True)]


def batches(rows, labels):
    samples = _samples(rows, labels)
    starts = range(0, len(samples), BATCH_ROWS)
    bodies = [json.dumps(samples[start : start + BATCH_ROWS]).encode() for start in starts]
    return Workload(bodies, BATCH_ROWS, JSON, 4, rows[0])


def tables(events, labels):
    """The rows of `batches`, as CSV."""
    rows = [[*event.values(), label] for event, label in zip(events, labels, strict=True)]
    bodies = []
    for start in range(0, len(rows), BATCH_ROWS):
        text = io.StringIO()
        csv.writer(text).writerows([[*events[0], "label"], *rows[start : start + BATCH_ROWS]])
        bodies.append(text.getvalue().encode())
    return Workload(bodies, BATCH_ROWS, CSV, 4, events[0])
