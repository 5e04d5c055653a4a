"""Keeps the predictions that have an id as cases, and answers an id that is used again."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec import UNSET

from dogvane.cases.answers import first_answer, flagged_by, packed_answers
from dogvane.cases.rows import NO_FEATURES
from dogvane.cases.service.reader import CaseReader
from dogvane.cases.service.writer import CaseWriter, NewCase, Opening
from dogvane.errors import Conflict, Overloaded, StoreUnavailable, quoted
from dogvane.features.ignored import json_without_ignored
from dogvane.features.schema import Schema
from dogvane.formats.bodies.rows import SentRow
from dogvane.history.reports import annotate
from dogvane.journal.history import Lookup
from dogvane.model.model import Model
from dogvane.model.predictions import Scored
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch


class ReusedId(Conflict):
    def __init__(self, id_: str) -> None:
        super().__init__(
            f"the id {quoted(id_)} was already predicted with other features; give each event an id"
            " of its own, or erase the earlier case"
        )


def predict(
    model: Model, batch: Batch, explain: bool, history: Lookup, *, serving: bool = False
) -> Scored:
    """Predict a batch that has its derived features."""
    scored = model.score(batch, explain, serving=serving)
    if explain:
        annotate(scored.predictions, history.source, model.settings)
    for prediction in scored.predictions if history.away else ():
        prediction.history = False
    return scored


def serve_cases(
    model: Model, batch: Batch, sent: Sequence[SentRow], explain: bool, history: Lookup
) -> tuple[list[Prediction], list[NewCase]]:
    """Predict all of the batch, and make a case of each row that was `sent` with an id."""
    scored = predict(model, batch, explain, history, serving=True)
    tokens, flags = scored.tokens(), flagged_by(model, scored.predictions)
    answers = packed_answers(scored, flags, history.source, model.settings)
    return scored.predictions, [
        NewCase(one.id, one.features, answers[row], tokens[row], flags[row], None, row)
        for one in sent
        for row in [one.row]
    ]


class PredictionKeeper:
    def __init__(self, writer: CaseWriter, reader: CaseReader) -> None:
        self.writer = writer
        self._reader = reader

    async def keep(
        self,
        name: str,
        new: Sequence[NewCase],
        made: list[Prediction],
        schema: Schema,
        history: Lookup,
    ) -> list[Prediction]:
        """The predictions to serve: `made`, or for a retry the first one that its id had.

        Raises ReusedId, having kept nothing, if an id had other features.
        """
        features, distinct = _features_by_id(new, schema), new
        if len(features) < len(new):
            distinct = list({one.id: one for one in reversed(new)}.values())
            distinct.sort(key=lambda one: one.row)
        answers = {one.id: made[one.row] for one in distinct}

        async def on_known(numbers: dict[str, int]) -> None:
            for id_, first in (await self._first_answers(name, numbers, features, schema)).items():
                answers[id_] = _explained_as(first, answers[id_])

        unstored = await self.writer.open_if_possible(name, distinct, on_known, history.source)
        for id_, prediction in answers.items():
            prediction.id, prediction.stored = id_, id_ not in unstored
        for one in new:
            made[one.row] = answers[one.id]
        return made

    async def keep_past(
        self, name: str, new: Sequence[NewCase], schema: Schema, history: Lookup
    ) -> Opening:
        """Keep replayed cases, whose ids must differ. Raises ReusedId as `keep` does."""

        async def on_known(numbers: dict[str, int]) -> None:
            await self._first_answers(name, numbers, _features_by_id(new, schema), schema)

        return await self.writer.open(name, new, on_known, history.source)

    async def check(self, name: str, new: Sequence[SentRow], schema: Schema) -> None:
        """Raise what `keep` would, for a request that will be kept in parts."""
        features = _features_by_id(new, schema)
        with suppress(StoreUnavailable):
            found = zip(features, await self.writer.find(name, list(features)), strict=True)
            if numbers := {id_: number for id_, number in found if number}:
                await self._first_answers(name, numbers, features, schema)

    async def _first_answers(
        self, name: str, numbers: dict[str, int], features: dict[str, bytes], schema: Schema
    ) -> dict[str, Prediction]:
        found = await self._reader.located(name, list(numbers.values()))
        if len(found) < len(numbers):
            # If the owner is away, a fresh answer serves the caller better than none.
            with suppress(Overloaded):
                await self._reader.catch_up(name)
                found = await self._reader.located(name, list(numbers.values()))
        answers = {}
        for block, place in found.values():
            rows = block.rows
            id_, first = rows.ids[place], rows.sent(place)
            if first != NO_FEATURES and not _are_equal(first, features[id_], schema):
                raise ReusedId(id_)
            if rows.answers[place]:
                answers[id_] = first_answer(rows.answers[place])
        return answers


def _explained_as(first: Prediction, fresh: Prediction) -> Prediction:
    """If only the retry asks why, it gets today's reasons, which add up to the first score."""
    if first.contributions is UNSET and fresh.contributions is not UNSET:
        first.contributions = fresh.contributions
        first.baseline = first.score - sum(one.contribution for one in fresh.contributions)
    return first


def _features_by_id(new: Sequence[NewCase | SentRow], schema: Schema) -> dict[str, bytes]:
    features = {one.id: one.features for one in new}
    for one in new if len(features) < len(new) else ():
        if not _are_equal(features[one.id], one.features, schema):
            raise ReusedId(one.id)
    return features


def _are_equal(first: bytes, second: bytes, schema: Schema) -> bool:
    """Whether two JSON texts hold the same features, in any order and spacing."""
    if first == second:
        return True
    one, other = (
        msgspec.json.decode(json_without_ignored(text, schema)) for text in (first, second)
    )
    return bool(one == other)
