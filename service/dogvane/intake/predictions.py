"""The last steps for rows to predict: check, merge, score, and keep those that have ids."""

import time
from bisect import bisect_left
from collections.abc import Sequence, Set
from functools import partial
from itertools import accumulate, pairwise
from operator import attrgetter

import numpy as np
from msgspec import UNSET

from dogvane.cases.casebook import plain_label
from dogvane.cases.service.predictions import PredictionKeeper, predict, serve_cases
from dogvane.cases.service.writer import NewCase, Opening, Recount
from dogvane.errors import TooLarge
from dogvane.features.schema import Schema
from dogvane.formats.bodies.labels import Replay
from dogvane.formats.bodies.rows import Rows, SentRow
from dogvane.history.derived import with_derived
from dogvane.history.enrichment import LateVerdict, Mask, derived_of
from dogvane.history.events import read_events
from dogvane.history.sums import VOID, Verdict
from dogvane.intake.input_watch import InputWatch
from dogvane.intake.merger import Merger
from dogvane.journal.guarded import Demand, Guarded, compute
from dogvane.journal.history import Lookup
from dogvane.journal.warm_up import warm_history
from dogvane.model.model import Model
from dogvane.model.shapes import Prediction
from dogvane.samples.batch import Batch, is_heavy
from dogvane.samples.sample import Sample

MOST_SCORES = 1 << 24
"""The limit on rows times classes in one request. Their reply takes about 500 MB."""
_PART_SCORES = 1 << 13
_QUICK_SCORES = 1000
_MERGING_SECONDS = 0.001
"""Merging costs two passes of the event loop, so only requests this close together are merged."""
_NO_HISTORY = Lookup()

_Group = tuple[str, Guarded, bool, bool]
"""A model's name, the model, whether the rows have ids, and whether they are `read_only`."""


class Predictor:
    def __init__(self, keeper: PredictionKeeper, inputs: InputWatch) -> None:
        self.demand = Demand()
        """Whether quick predictions have lately been asked of any model."""
        self._keeper = keeper
        self._history = keeper.writer.journal.history
        self._inputs = inputs
        self._merger = Merger[_Group, Rows, list[Prediction]](self._score_merged)
        self._asked_at = 0.0

    async def check(self, name: str, found: Guarded, rows: Rows, explain: bool) -> int:
        """How many of the rows to score at a time, so that the model can learn in between.

        A reply in parts cannot be taken back, so rows that need several are checked here first.
        """
        step = max(1, _PART_SCORES // _cost(found.model, explain))
        if len(rows) > step:
            if len(rows) * (classes := _classes(found.model)) > MOST_SCORES:
                raise TooLarge(
                    f"the request has {len(rows):,} rows; a model of {classes} classes predicts"
                    f" at most {MOST_SCORES // classes:,} at once"
                )
            await found.glance(lambda it: it.schema.check(Batch(rows.batch.features)), long=True)
            if found.model.settings.derives:
                await warm_history()
                await found.glance(lambda it: read_events(rows.batch, it.schema), long=True)
            if rows.has_ids:
                sent = await compute(partial(rows.with_ids, found.model.schema), long=True)
                await self._keeper.check(name, sent, found.model.schema)
        return step

    async def score(self, name: str, found: Guarded, rows: Rows, explain: bool) -> list[Prediction]:
        if rows.laid_out is None and not explain:
            previous, self._asked_at = self._asked_at, time.monotonic()
            # Rows with ids need a trip to Redis, beside which the cost of merging is nothing.
            if (has_ids := rows.has_ids) or self._asked_at - previous < _MERGING_SECONDS:
                return await self._merger.add((name, found, has_ids, rows.read_only), rows)
        return await self._score(name, found, rows, explain)

    async def _score_merged(self, group: _Group, parts: list[Rows]) -> list[list[Prediction]]:
        name, found, *_ = group
        made = await self._score(name, found, Rows.merged(parts), False)
        ends = accumulate((len(part.samples) for part in parts), initial=0)
        return [made[start:stop] for start, stop in pairwise(ends)]

    async def _score(
        self, name: str, found: Guarded, rows: Rows, explain: bool, repeated: Set[str] = frozenset()
    ) -> list[Prediction]:
        """`repeated` are ids that turned out to have a case already."""
        batch, has_ids, schema, history = rows.batch, rows.has_ids, found.model.schema, _NO_HISTORY
        sent = None
        if schema.settings.derives:
            sent = rows.with_ids(schema) if has_ids else ()
            history = await self._history.look_up_if_possible(
                name,
                batch,
                schema,
                time.time(),
                _counted(sent, len(batch), repeated),
                explain or has_ids,
            )
            batch = with_derived(batch, derived_of(history.source))

        def score(model: Model) -> tuple[list[Prediction], list[NewCase]]:
            if has_ids:
                with_ids = sent or rows.with_ids(model.schema)
                made, cases = serve_cases(model, batch, with_ids, explain, history)
            else:
                made, cases = predict(model, batch, explain, history).predictions, []
            if not rows.read_only and not repeated:
                self._inputs.saw(name, model, rows.batch, made)
            return made, cases

        if len(batch) * _cost(found.model, explain) > _QUICK_SCORES or is_heavy(batch):
            made, cases = await found.glance(score, long=True)
        else:
            self.demand.note()
            made, cases = await found.glance(score)
        try:
            return await self._keeper.keep(name, cases, made, schema, history) if cases else made
        except Recount as known:
            return await self._score(name, found, rows, explain, repeated | known.ids)

    async def replay(
        self, name: str, found: Guarded, past: Replay, repeated: Set[str] = frozenset()
    ) -> Opening:
        """Score events of the past, and keep them as cases of their own times."""
        if not past.cases:
            return Opening(0, set())
        schema, events = found.model.schema, [*past.earlier, *past.cases]
        samples = [Sample(one.features) for one in past.earlier]
        rows = Rows(False, samples + [Sample(one.features, id=one.id) for one in past.cases])
        batch, sent = await found.glance(
            lambda it: (rows.batch, rows.with_ids(it.schema)), long=True
        )
        # Without the setting `time`, an event happened when it arrived, which was in the past.
        arrival = time.time() if schema.settings.time else np.array([e.time for e in events], float)
        counted, late = _counted(sent, len(events), repeated), _late(past, schema, repeated)
        history = Lookup(
            await self._history.look_up(name, batch, schema, arrival, counted, True, late)
        )

        def score(model: Model) -> list[NewCase]:
            enriched = with_derived(batch, derived_of(history.source))
            _, cases = serve_cases(model, enriched, sent, False, history)
            for case in cases:
                # Nobody acted on these flags, so they must not void a case.
                case.time, case.flagged = events[case.row].time, False
            firsts = {case.id: case for case in reversed(cases)}.values()
            return sorted(firsts, key=attrgetter("row"))

        try:
            cases = await found.glance(score, long=True)
            return await self._keeper.keep_past(name, cases, schema, history)
        except Recount as known:
            return await self.replay(name, found, past, repeated | known.ids)


def _late(past: Replay, schema: Schema, repeated: Set[str]) -> list[LateVerdict]:
    """The stretch's labels, placed among its rows. Each comes after its own event."""
    settings, first, late = schema.settings, len(past.earlier), []
    rows = {str(one.id): row for row, one in enumerate([*past.earlier, *past.cases])}
    times = [one.time for one in past.cases]
    for at, one in enumerate(past.labels if settings.entities and not settings.paused else ()):
        if (row := rows.get(str(one.id))) is not None and str(one.id) not in repeated:
            verdict: Verdict = VOID if one.void else None
            if one.label is not None and one.label is not UNSET:
                verdict = plain_label(settings, one.label, at)
            due = max(first + bisect_left(times, one.time or 0.0), row + 1)
            late.append(LateVerdict(due, row, verdict))
    return late


def _counted(sent: Sequence[SentRow], size: int, repeated: Set[str]) -> bool | Mask:
    """The rows that will add to history: the first of each new id."""
    rows = list({one.id: one.row for one in reversed(sent) if one.id not in repeated}.values())
    if len(rows) in (0, size):
        return bool(rows)
    counted = np.zeros(size, np.bool_)
    counted[rows] = True
    return counted


def _cost(model: Model, explain: bool) -> int:
    """One row's cost, in linear scores. A forest explains a row by scoring many variants of it."""
    return _classes(model) * (1 if model.engine.rule.linear else 400 if explain else 10)


def _classes(model: Model) -> int:
    return max(2, len(model.schema.classes))
