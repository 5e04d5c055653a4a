"""Generated events, and a slow, obvious reference for the features that history derives."""

import math
from datetime import UTC, datetime

import numpy as np

START = datetime(2026, 3, 1, tzinfo=UTC).timestamp()
HALF_LIVES = {"1h": 3600, "1d": 86_400, "7d": 7 * 86_400, "90d": 90 * 86_400}
ENTITIES = ["customer", "terminal", "customer+terminal"]


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def payments(count, seed=0):
    """Events somewhat out of order, with gaps in them, and a label for each."""
    random = np.random.default_rng(seed)
    times = START + np.cumsum(random.exponential(5000, count)) + random.normal(0, 4000, count)
    rows = []
    for time in times.round().tolist():
        row = {
            "time": iso(time),
            "customer": f"c{random.integers(9)}",
            "terminal": int(random.integers(5)),
            "amount": round(float(random.lognormal(3, 1)), 2),
        }
        if random.random() < 0.2:
            del row[random.choice(["customer", "terminal", "amount"])]
        rows.append(row)
    return rows, (random.random(count) < 0.2).astype(int).tolist()


def expected(row, earlier, entities=ENTITIES):
    """The features of `row`, given the `earlier` pairs of a row and its label or None."""

    def time_of(one):
        return datetime.fromisoformat(one["time"]).timestamp()

    labels = [label for _, label in earlier if label is not None]
    share = (sum(labels) + 0.5) / (len(labels) + 1)
    prior, features = min(1 / min(share, 1 - share), 20), {}
    for entity in entities:
        parts = entity.split("+")
        if any(part not in row for part in parts):
            continue
        own = [pair for pair in earlier if all(pair[0].get(part) == row[part] for part in parts)]
        if not own:
            continue
        times = np.array([time_of(one) for one, _ in own])
        now = max([time_of(row), *times])
        for span, half_life in HALF_LIVES.items():
            weights = 0.5 ** ((now - times) / half_life)
            good, bad = (weights[[label == y for _, label in own]].sum() for y in (0, 1))
            odds = (bad + prior * share) / (good + prior * (1 - share))
            features[f"{entity}:events_{span}"] = math.log1p(weights.sum())
            features[f"{entity}:label_rate_{span}"] = math.log(odds * (1 - share) / share)
        features[f"{entity}:since_last"] = math.log1p(abs(time_of(row) - times.max()))
        amounts = [one["amount"] for one, _ in own if "amount" in one]
        if len(amounts) >= 2 and "amount" in row:
            weights = weights[["amount" in one for one, _ in own]]
            mean = np.average(amounts, weights=weights)
            spread = math.sqrt(np.average((amounts - mean) ** 2, weights=weights))
            spread += 1e-3 * max(mean, row["amount"])
            features[f"{entity}:amount_vs_usual"] = math.asinh((row["amount"] - mean) / spread)
    return features
