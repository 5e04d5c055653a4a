"""Rows to predict, the ways in which their feed can break, and a watch on them with no store."""

import numpy as np

from dogvane.features.schema import Schema
from dogvane.monitors.inputs.tally import Tally
from dogvane.monitors.inputs.watch import Watch
from dogvane.samples.limits import Limits
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Settings

NOW = "2026-01-01T00:00:00.000Z"
FAULTS = [
    ("amount", lambda value: value * 100, "scale"),
    ("amount", lambda value: value / 100, "scale"),
    ("risk", lambda value: value * 100, "scale"),
    ("amount", lambda _: None, "missing"),
    ("age", lambda _: None, "missing"),
    ("note", lambda _: None, "missing"),
    ("amount", lambda _: 20.0, "stuck"),
    ("risk", lambda _: 0, "stuck"),
    ("country", lambda _: "NZ", "stuck"),
    ("country", str.lower, "case"),
    ("shop", str.upper, "case"),
    ("country", lambda value: value.replace("NZ", "NZL"), "shift"),
    ("age", lambda value: value and value + 30, "shift"),
]
"""For `payments`: the feature, what befalls its values, and the cause to be named."""


class Feed:
    """Replicas that take turns, and the watch that they share, saved between their turns."""

    def __init__(self, replicas=1, **settings):
        self.schema, self.watch = Schema(Settings(**settings), Limits()), Watch()
        self.tallies = [Tally() for _ in range(replicas)]
        self.raised, self.learned = set(), {}

    def send(self, batch, labels=None, step=500, time=NOW):
        if growth := self.schema.check(batch):
            self.schema.extend(growth)
        labels = [0] * len(batch) if labels is None else labels.astype(int).tolist()
        for turn, start in enumerate(range(0, len(batch), step)):
            tally, stop = self.tallies[turn % len(self.tallies)], start + step
            tally.add(
                self.schema, rows_of(batch, start, stop), labels[start:stop], self.learned.copy
            )
            self.watch.take(tally.take(), time)
            self.raised |= self.standing
        self.watch = Watch.unpack(self.watch.pack())
        return self.standing

    @property
    def standing(self):
        return {(alarm.feature, alarm.cause) for alarm in self.watch.alarms}


def payments(rng, rows, **faults):
    columns = {
        "amount": rng.lognormal(3, 1, rows).round(2),
        "risk": (rng.random(rows) < 0.05) * rng.random(rows),
        "age": np.where(rng.random(rows) < 0.3, None, rng.integers(18, 80, rows)),
        "country": rng.choice(["NZ", "AU", "US", "FJ"], rows, p=[0.6, 0.2, 0.15, 0.05]),
        "shop": [f"лавка{n}" for n in rng.integers(8000, size=rows)],
        "note": [f"Order {n} for a gift" for n in rng.integers(50, size=rows)],
    }
    values = {name: np.asarray(column).tolist() for name, column in columns.items()}
    values |= {name: list(map(fault, values[name])) for name, fault in faults.items()}
    events = (dict(zip(values, row, strict=True)) for row in zip(*values.values(), strict=True))
    return batch_of(list(map(Sample, events)), labelled=False)


def wandering(rng, rows, width, memory):
    values = rng.standard_normal((rows, width))
    for row in range(1, rows):
        values[row] = memory * values[row - 1] + (1 - memory**2) ** 0.5 * values[row]
    return values
