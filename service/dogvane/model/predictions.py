"""Predictions, as users see them. Nothing here changes a model."""

import numpy as np

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats
from dogvane.model.engine import Engine
from dogvane.model.kernels import FIRST_MARK
from dogvane.model.shapes import Contribution, Prediction
from dogvane.rules.block import NO_CLASS
from dogvane.samples.batch import Batch

CONTRIBUTIONS = 10


def predictions(
    engine: Engine, batch: Batch, version: int, explain: bool, kept: int, lenient: bool
) -> tuple[list[Prediction], list[int], Floats]:
    """Also gives what the kernel found: each row's class, and its heads' scores and marks."""
    schema, features = engine.schema, batch.features
    growth = schema.check(batch if batch.labels is None else Batch(features), lenient=lenient)
    if growth is not None and len(schema.names) < engine.started:
        # The starting weights belong to features that the model has yet to meet.
        engine = _having_met(engine, batch)
        schema = engine.schema
        growth = schema.check(Batch(features), lenient=True)
    rows, unknown = engine.vocabulary.rows_to_score(features, schema, growth)
    heads = int(engine.clock["heads"])
    codes, marks = np.empty(rows.size, np.uint8), np.empty((rows.size, heads, FIRST_MARK + kept))
    engine.kernels.predict(engine.rule.state, engine.task, rows, codes, marks)
    chosen: list[int] = codes.tolist()
    if engine.many:
        made, shown = _of_many(engine, chosen, marks[..., :FIRST_MARK].tolist(), version)
    else:
        made = _of_two(engine, chosen, marks[:, 0, :FIRST_MARK].tolist(), version)
        shown = [0] * rows.size
    for row, names in unknown.items():
        made[row].unknown = names
    if explain:
        for row, prediction in enumerate(made):
            listed = prediction.contributions = _contributions(engine, rows, row, shown[row])
            prediction.baseline = prediction.score - sum([one.contribution for one in listed])
    return made, chosen, marks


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
    engine: Engine, chosen: list[int], found: list[list[float]], version: int
) -> list[Prediction]:
    calibrated, classes = engine.rule.calibrated, engine.classes
    made = [
        Prediction(label=code, score=score, probability=p if calibrated else None, version=version)
        for code, (score, p) in zip(chosen, found, strict=True)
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


def _contributions(engine: Engine, rows: Rows, row: int, head: int) -> list[Contribution]:
    if head < 0:
        return []
    count = engine.kernels.explain(engine.rule.state, engine.task, rows, row, head)
    slots, shares, names = rows.places[:count], rows.inputs[:count], engine.vocabulary.names
    apart = []
    for slot, suffix, share in engine.rule.effects(head):
        if suffix:
            apart.append(Contribution(names[slot] + suffix, float(share)))
        else:
            shares[slots == slot] += share
    largest = (-abs(shares)).argsort(kind="stable")[:CONTRIBUTIONS]
    listed = zip(slots[largest].tolist(), shares[largest].tolist(), strict=True)
    found = [Contribution(names[slot], share) for slot, share in listed if share]
    if apart:
        found = sorted(apart + found, key=lambda one: -abs(one.contribution))
        return [one for one in found[:CONTRIBUTIONS] if one.contribution]
    return found
