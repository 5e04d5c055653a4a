"""Predictions, as users see them. Nothing here changes a model."""

from collections.abc import Sequence

import numpy as np

from dogvane.model.engine import Engine
from dogvane.model.explanations import CONTRIBUTIONS, Explanation, kernel_of, named
from dogvane.model.kernels import FIRST_MARK, PROBABILITY, SCORE
from dogvane.model.shapes import Contribution, Prediction
from dogvane.model.tokens import make_tokens
from dogvane.rules.block import NO_CLASS
from dogvane.samples.batch import Batch


class Scored:
    """A batch that has been predicted. Its methods must be called before the model next changes."""

    def __init__(
        self, engine: Engine, batch: Batch, version: int, *, serving: bool, lenient: bool
    ) -> None:
        """Only with `serving` does it keep what `tokens` needs."""
        schema, features = engine.schema, batch.features
        growth = schema.check(batch if batch.labels is None else Batch(features), lenient=lenient)
        if growth is not None and len(schema.names) < engine.started:
            # The starting weights belong to features that the model has yet to meet.
            engine = _having_met(engine, batch)
            schema = engine.schema
            growth = schema.check(Batch(features), lenient=True)
        rows, unknown = engine.vocabulary.rows_to_score(features, schema, growth)
        shape = rows.size, int(engine.clock["heads"]), FIRST_MARK + serving * engine.rule.kept_marks
        codes, found = np.empty(rows.size, np.uint8), np.empty(shape)
        engine.kernels.predict(engine.rule.state, engine.task, rows, codes, found)
        if engine.many:
            made, shown = _of_many(
                engine, codes.tolist(), found[..., :FIRST_MARK].tolist(), version
            )
        else:
            scores, chances = found[:, 0, SCORE].tolist(), found[:, 0, PROBABILITY].tolist()
            made, shown = _of_two(engine, codes.tolist(), scores, chances, version), [0] * rows.size
        for row, names in unknown.items():
            made[row].unknown = names
        self.predictions = made
        self._engine, self._rows, self._version = engine, rows, version
        self._codes, self._found, self._shown_heads = codes, found, shown

    def tokens(self) -> list[bytes]:
        """For each row, what to hand to `Model.learn` when its label comes."""
        engine = self._engine
        held = engine.refittable.held_members() if engine.refittable else {}
        return make_tokens(
            self._codes, self._found, engine.classes, engine.many, self._version, held
        )

    def explanations(self, rows: Sequence[int]) -> list[Explanation]:
        engine, rule, shape = self._engine, self._engine.rule, (len(rows), CONTRIBUTIONS)
        asked = np.empty((len(rows), 2), np.int64)
        asked[:, 0], asked[:, 1] = rows, [self._shown_heads[row] for row in rows]
        terms, shares, (step, *effects) = np.zeros(shape, np.int64), np.zeros(shape), rule.effects()
        explain = kernel_of(rule.steps.explain, step)
        explain(rule.state, engine.task, self._rows, *effects, asked, terms, shares)
        return named(terms, shares, engine.vocabulary.names)

    def explain_all(self) -> None:
        """Add the contributions to every prediction."""
        found = self.explanations(range(len(self.predictions)))
        for prediction, (names, shares) in zip(self.predictions, found, strict=True):
            prediction.contributions = list(map(Contribution, names, shares))
            prediction.baseline = prediction.score - sum(shares)


def _having_met(engine: Engine, batch: Batch) -> Engine:
    twin = Engine(engine.schema.settings, engine.schema.limits)
    twin.schema = engine.schema.copy()
    twin.rewind(engine)
    if growth := twin.schema.check(Batch(batch.features), lenient=True):
        twin.grow(growth)
    twin.vocabulary.admit(twin.schema)
    twin.make_room()
    return twin


def _of_two(
    engine: Engine, chosen: list[int], scores: list[float], chances: list[float], version: int
) -> list[Prediction]:
    calibrated, classes = engine.rule.calibrated, engine.classes
    made = [
        Prediction(label=code, score=score, probability=p if calibrated else None, version=version)
        for code, score, p in zip(chosen, scores, chances, strict=True)
    ]
    if classes:
        for code, prediction in zip(chosen, made, strict=True):
            prediction.label, p = classes[code], prediction.probability
            prediction.probabilities = None if p is None else {classes[0]: 1 - p, classes[1]: p}
    return made


def _of_many(
    engine: Engine, chosen: list[int], found: list[list[list[float]]], version: int
) -> tuple[list[Prediction], list[int]]:
    calibrated, classes, positive = engine.rule.calibrated, engine.classes, engine.task.positive
    own = engine.schema.settings.positive is None
    made, shown = [], []
    for code, marks in zip(chosen, found, strict=True):
        head = code if own else positive
        prediction = Prediction(
            label=None if code == NO_CLASS else classes[code],
            score=0.0,
            probability=0.0 if calibrated and marks else None,
            version=version,
            probabilities=None,
        )
        common = 0.0
        if calibrated:
            mass = sum(p for _, p in marks)
            prediction.probabilities = {
                n: p / mass for n, (_, p) in zip(classes, marks, strict=False)
            }
            common = sum(score for score, _ in marks) / len(marks) if len(marks) > 1 else 0.0
        if 0 <= head < len(marks):
            prediction.score = marks[head][0] - common
            if prediction.probabilities:
                prediction.probability = prediction.probabilities[classes[head]]
        made.append(prediction)
        shown.append(head if head < len(marks) else -1)
    return made, shown
