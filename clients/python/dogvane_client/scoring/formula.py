"""One version of a model: from an event to its heads' scores, and from those to a prediction."""

import bisect
import math
from collections.abc import Mapping
from typing import Any

from dogvane_client.errors import UnreadableModel
from dogvane_client.scoring.reading import Reader, Row
from dogvane_client.shapes import Prediction

FORMATS = (1, 2)
LARGEST_LOGIT = 16.0


class _Head:
    def __init__(self, given: Mapping[str, Any]) -> None:
        self._bias: float = given["bias"]
        self._weights = dict(zip(given["slots"], given["weights"], strict=True))
        self._curves, self._missing, self._unseen, self._codes = (
            {int(slot): value for slot, value in given.get(key, {}).items()}
            for key in ("curves", "missing", "unseen", "codes")
        )

    def score(
        self, row: Row, inputs: list[tuple[Any, float]], bends: list[tuple[Any, int]], factor: float
    ) -> float:
        curves = self._curves
        total: float = sum(self._weights.get(slot, 0.0) * z for slot, z in inputs)
        total += sum(curves[slot][bucket] for slot, bucket in bends if slot in curves)
        score = factor * (total + self._bias)
        for slot, (scaled, plain) in self._missing.items():
            score += 0.0 if slot in row.present else scaled * factor + plain
        for owner, count in row.present.items():
            if count and owner in self._unseen:
                scaled, plain = self._unseen[owner]
                score += count * (scaled * factor + plain)
        for field, x in row.numbers if self._codes else ():
            if field.slot in self._codes and x.is_integer():
                score += self._codes[field.slot].get(str(int(x)), 0.0)
        return score


class Formula:
    def __init__(self, document: Mapping[str, Any]) -> None:
        if (found := document.get("format")) not in FORMATS:
            raise UnreadableModel(
                f"this client reads scorers of format 1 or 2, not {found!r}; upgrade it"
            )
        self.generation: str = document["generation"]
        self.version: int = document["version"]
        self._reader = Reader(document)
        self._classes, self._positive = document["classes"], document["positive"]
        self._many, self._calibrated = document["many"], document["calibrated"]
        self._cut, self._scaling = document["cut"], document["scaling"]
        self._heads = list(map(_Head, document["heads"]))

    def predict(self, features: dict[str, Any] | list[Any], number: int) -> Prediction:
        row = self._reader.read(features, number)
        scores = self._scores(row)
        prediction = self._of_many(scores) if self._many else self._of_two(scores[0])
        if unknown := row.listed_unknown():
            prediction["unknown"] = unknown
        return prediction

    def _scores(self, row: Row) -> list[float]:
        inputs: list[tuple[Any, float]] = [(field.slot, x) for field, x in row.numbers]
        inputs += row.slots.items()
        bends: list[tuple[Any, int]] = []
        factor = 1.0
        if self._scaling is not None:
            inputs, bends, factor = self._scaled(row)
        return [head.score(row, inputs, bends, factor) for head in self._heads]

    def _scaled(self, row: Row) -> tuple[list[tuple[Any, float]], list[tuple[Any, int]], float]:
        """The inputs by slot, the numbers' buckets on their curves, and the row's factor."""
        scaling, inputs, bends = self._scaling, [], []
        clip, edges = scaling["clip"], scaling["curve_edges"]
        for field, x in row.numbers:
            if (scale := field.scale) is None:
                inputs.append((field.slot, scaling["novel"] * ((x > 0) - (x < 0))))
                continue
            raw = (x - scale["centre"]) * scale["gain"] + scale["shift"]
            passed = bisect.bisect(edges, abs(raw))
            inputs.append((field.slot, _within(raw, clip)))
            bends.append((field.slot, len(edges) + (-passed if raw < 0 else 1 + passed)))
        inputs += [(slot, _within(x, clip)) for slot, x in row.slots.items()]
        inputs += [(None, _within(x, clip)) for x in row.unseen.values()]
        size, own = sum(z * z for _, z in inputs) + scaling["bias_squared"], scaling["own"]
        if size <= 1e-20:
            return inputs, bends, 0.0
        return inputs, bends, 1 / math.sqrt(own * size + (1 - own) * scaling["usual_size"])

    def _of_two(self, score: float) -> Prediction:
        odds, classes = _within(score, LARGEST_LOGIT), self._classes
        code, p = int(odds >= self._cut), _logistic(odds) if self._calibrated else None
        prediction = Prediction(label=code, score=score, probability=p, version=self.version)
        if classes:
            prediction["label"] = classes[code]
            prediction["probabilities"] = None if p is None else {classes[0]: 1 - p, classes[1]: p}
        return prediction

    def _of_many(self, scores: list[float]) -> Prediction:
        by_class = dict(zip(self._classes, scores, strict=False))
        label = self._chosen(by_class)
        subject = label if self._positive is None else self._positive
        common, probabilities = 0.0, None
        if self._calibrated:
            chances = {name: _logistic(_odds_among(by_class, name)) for name in by_class}
            mass = sum(chances.values())
            probabilities = {name: chance / mass for name, chance in chances.items()}
            common = sum(scores) / len(scores) if scores else 0.0
        return Prediction(
            label=label,
            score=by_class[subject] - (common if len(scores) > 1 else 0)
            if subject in by_class
            else 0.0,
            probability=probabilities.get(subject or "", 0.0) if probabilities else None,
            version=self.version,
            probabilities=probabilities,
        )

    def _chosen(self, scores: dict[str, float]) -> str | None:
        positive: str = self._positive
        if self._cut != 0 and positive in scores:
            if len(scores) == 1 or _odds_among(scores, positive) >= self._cut:
                return positive
            scores = {name: score for name, score in scores.items() if name != positive}
        return max(scores, key=scores.__getitem__, default=None)


def _odds_among(scores: Mapping[str, float], chosen: str) -> float:
    """The log-odds of one class under the softmax of the scores."""
    own = scores[chosen]
    others = sum(math.exp(min(s - own, 100.0)) for name, s in scores.items() if name != chosen)
    return _within(-math.log(others), LARGEST_LOGIT) if others else LARGEST_LOGIT


def _within(value: float, bound: float) -> float:
    return max(-bound, min(value, bound))


def _logistic(odds: float) -> float:
    return 1 / (1 + math.exp(-odds))
