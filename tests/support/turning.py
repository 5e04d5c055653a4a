"""Made streams whose classes turn. For those of numbers alone, `degrees` may differ by row."""

import math
from dataclasses import dataclass

import numpy as np

from dogvane.samples.sample import Sample, batch_of, batch_of_arrays


def labels_of(batch):
    return np.array(batch.labels.values or range(256))[batch.labels.codes]


@dataclass(frozen=True)
class Gaussian:
    """Unit Gaussian classes, whose centres lie evenly on a circle in the first two features."""

    features: int = 2
    radius: float = 1.0
    classes: int = 2
    positives: float = 0.5
    flags: int = 0
    """One-hot columns that say nothing of the class."""

    def batch(self, rng, rows, degrees=0.0):
        if self.classes == 2:
            labels = (rng.random(rows) < self.positives).astype(np.uint8)
        else:
            labels = rng.integers(self.classes, size=rows)
        angles = np.radians(degrees) + 2 * math.pi * (labels - 1.0) / self.classes
        values = rng.standard_normal((rows, self.features))
        values[:, 0] += self.radius * np.cos(angles)
        values[:, 1] += self.radius * np.sin(angles)
        if self.flags:
            values = np.hstack([values, np.eye(self.flags)[rng.integers(self.flags, size=rows)]])
        return batch_of_arrays(values, labels)


@dataclass(frozen=True)
class Messages:
    """Twelve words from a Zipf law, and three of the class's own, which a turn passes round."""

    words: int = 20_000
    classes = 2

    def batch(self, rng, rows, degrees=0.0):
        labels = rng.integers(2, size=rows)
        common = (self.words ** rng.random((rows, 12))).astype(int)
        centres = np.radians(degrees) + math.pi * labels[:, None]
        own = np.floor(rng.vonmises(centres, 1.0, (rows, 3)) * 20 / math.pi).astype(int)
        texts = (
            " ".join([*(f"w{n}" for n in some), *(f"topic{n + 20}" for n in others)])
            for some, others in zip(common.tolist(), own.tolist(), strict=True)
        )
        events = [{"text": text} for text in texts]
        return batch_of(list(map(Sample, events, labels.tolist())))


@dataclass(frozen=True)
class Fraud:
    """Unit Gaussian rows, of which a rare few lie to one side. A turn moves only those."""

    positives: float = 0.01
    weight: float = 1.0
    classes = 2

    def batch(self, rng, rows, degrees=0.0):
        labels, angles = rng.random(rows) < self.positives, np.radians(degrees) + np.zeros(rows)
        values = rng.standard_normal((rows, 5))
        values[:, :2] += 3 * labels[:, None] * np.c_[np.cos(angles), np.sin(angles)]
        return batch_of_arrays(values, labels, np.where(labels, self.weight, 1.0))


@dataclass(frozen=True)
class Orders:
    """Four numbers, one of 8,000 shops and ten words of 5,000, all with an effect on the odds."""

    offset: float = 0.0
    classes = 2

    def batch(self, rng, rows, degrees=0.0):
        aim = np.array([math.cos(math.radians(degrees)), math.sin(math.radians(degrees))])
        effects = np.random.default_rng(0).normal(0, 0.4, (13_000, 2)) @ aim
        values, shops = rng.standard_normal((rows, 4)), rng.integers(5000, 13_000, rows)
        words = (5000 ** rng.random((rows, 10))).astype(int)
        odds = self.offset + 1.5 * values[:, :2] @ aim + effects[shops] + effects[words].sum(axis=1)
        events = [
            dict(
                zip("abcd", row, strict=True), shop=f"s{shop}", text="w" + " w".join(map(str, own))
            )
            for row, shop, own in zip(values.tolist(), shops.tolist(), words.tolist(), strict=True)
        ]
        return batch_of(list(map(Sample, events, (rng.logistic(size=rows) < odds).tolist())))
