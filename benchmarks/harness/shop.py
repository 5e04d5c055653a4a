"""Events as people send them: 12 numbers, 7 categories and a note of 8 words."""

from functools import cache

import numpy as np

from benchmarks.harness import data

_VALUES = {
    "country": 40,
    "currency": 12,
    "channel": 4,
    "brand": 6,
    "device": 30,
    "sector": 200,
    "merchant": 2000,
}
_NUMBERS = {
    "amount": 2,
    "balance": 2,
    "distance": 1,
    "latitude": 5,
    "longitude": 5,
    "risk": 4,
    "velocity": 3,
    "spent_today": 2,
    "age_days": 0,
    "attempts": 0,
    "items": 0,
    "seconds": 0,
}
"""The decimals of each."""
_GROUPS = {"card": ("brand", "country", "balance"), "place": ("latitude", "longitude", "distance")}
_ABSENT_SHARE = 0.1


@cache
def flat(rows):
    """The events, and their labels, on which every kind of feature has a bearing."""
    random = np.random.default_rng(4)
    notes, labels = data.messages(rows, words=8, vocabulary=5000)
    lean, columns = np.array(labels), {}
    for name, decimals in _NUMBERS.items():
        values = random.lognormal(3 + 0.2 * lean, 0.8).round(decimals)
        columns[name] = (values if decimals else values.astype(int)).tolist()
    for name, count in _VALUES.items():
        codes = (random.zipf(1.3, rows) + lean * (random.random(rows) < 0.2)) % count
        columns[name] = [f"{name[:2]}{code}" for code in codes.tolist()]
    columns["note"] = notes
    events = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return events, labels


def ragged(rows):
    """The same events, with some values in objects of their own, and a tenth of the keys absent."""
    events, labels = flat(rows)
    random, shaped = np.random.default_rng(5), []
    for event in events:
        kept = random.random(len(event)) > _ABSENT_SHARE
        event = {
            name: value for (name, value), keep in zip(event.items(), kept, strict=True) if keep
        }
        for group, names in _GROUPS.items():
            event[group] = {name: event.pop(name) for name in names if name in event}
        shaped.append(event)
    return shaped, labels
