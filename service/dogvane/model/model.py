"""A model: a pure fold over samples and changes.

Its future depends only on the rows it has had, in order: not on how they were split into batches,
on the form they came in, or on whether it was saved and loaded between them. Every method that
changes it raises before it changes anything.
"""

from collections.abc import Sequence
from itertools import pairwise

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import Conflict, InvalidInput, InvalidSample
from dogvane.features.rows import Rows
from dogvane.features.schema import Growth, Schema
from dogvane.jit.arrays import frozen
from dogvane.model import reports
from dogvane.model.engine import Engine
from dogvane.model.predictions import Scored
from dogvane.model.settings_checks import parse_settings, patched
from dogvane.model.shapes import Alarm, History, Prediction, Report, Weights
from dogvane.model.tokens import NOT_SERVED, read_tokens
from dogvane.model.weights import all_weights
from dogvane.rules.block import SPAN_ROWS, Answers, new_trace
from dogvane.rules.formula import Formula
from dogvane.rules.registry import RULES
from dogvane.samples.batch import Batch, Labels
from dogvane.samples.labels import class_key
from dogvane.samples.limits import Limits
from dogvane.samples.rows import reordered, rows_of
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import CHANGES, Patch, Settings

ALARMS_KEPT = 100
REMOVALS_KEPT = 256

_USUAL_SHARE = 0.6
_KEPT_TRACE_CELLS = 512
_DEFAULT_LIMITS = Limits()
_NO_WEIGHTS = frozen(np.zeros(0), np.float64)
_NO_ODDS = np.zeros(0, np.float32)
_compiled: set[str] = set()


class Model:
    """Not safe for threads: the caller lets one call finish before the next, predictions too."""

    def __init__(self, settings: Settings, limits: Limits = _DEFAULT_LIMITS) -> None:
        self.engine = Engine(settings, limits)
        self.version = 0
        self.rejected = 0
        self.alarms: list[Alarm] = []
        self.rolled_back_at = 0
        """The version of the last rollback. Margins served before it were other members'."""
        self.removed_classes: list[str] = []
        """By their keys. An earlier snapshot may still have them."""
        self.once_ignored: list[str] = []
        """What `ignore` no longer lists. An earlier snapshot may have these features elsewhere."""
        self._trace = new_trace(0)

    @property
    def settings(self) -> Settings:
        return self.engine.schema.settings

    @property
    def limits(self) -> Limits:
        return self.engine.schema.limits

    @property
    def schema(self) -> Schema:
        return self.engine.schema

    @property
    def samples(self) -> int:
        return int(self.engine.monitors.life["samples"])

    def learn(
        self,
        batch: Batch,
        served: Sequence[bytes] | None = None,
        odds: NDArray[np.float32] | None = None,
        *,
        lenient: bool = False,
    ) -> None:
        """Predict each row, score that, then learn it.

        `served` has a token of `serve` a row. `odds` is filled with the log-odds that each row's
        own class had, or for a rule with no probabilities, with the margin on its side.
        If `lenient`, no row is refused for its features: a value that does not suit is missing.
        """
        engine, size = self.engine, len(batch)
        if batch.labels is None:
            raise InvalidSample("it has no label", 0)
        for given in (batch.labels.codes, batch.weights, served, odds):
            if given is not None and len(given) != size:
                raise InvalidInput(f"{size} samples came with {len(given)} labels or weights")
        if not size:
            return
        growth, retyping_rows = engine.schema.inspect(batch, lenient=lenient)
        if not any(retyping_rows):
            self._learn(batch, growth, served, odds)
            return
        # A feature that is retyped starts afresh, which can happen only between two batches.
        for start, stop in pairwise(sorted({0, *retyping_rows, size})):
            part, some = rows_of(batch, start, stop), slice(start, stop)
            growth = engine.schema.check(part, lenient=True)
            self._learn(part, growth, served and served[some], None if odds is None else odds[some])

    def meet(self, growth: Growth) -> None:
        """Take on the features, settled types and classes of another model, and learn nothing.

        Tentative types are left out, or the values behind them would count twice once learned.
        """
        fields = [
            (name, None if name in growth.tentative else kind) for name, kind in growth.fields
        ]
        self.engine.grow(msgspec.structs.replace(growth, fields=fields, tentative={}))
        self.engine.admit()

    def predict(
        self, batch: Batch, explain: bool = False, *, lenient: bool = False
    ) -> list[Prediction]:
        return self.score(batch, explain, lenient=lenient).predictions

    def serve(
        self, batch: Batch, explain: bool = False, *, lenient: bool = False
    ) -> tuple[list[Prediction], list[bytes]]:
        """Predictions, and for each a token to hand to `learn` when its label comes."""
        scored = self.score(batch, explain, serving=True, lenient=lenient)
        return scored.predictions, scored.tokens()

    def score(
        self, batch: Batch, explain: bool = False, *, serving: bool = False, lenient: bool = False
    ) -> Scored:
        """Predict the rows, so that some can then be explained without looking them up again."""
        scored = Scored(self.engine, batch, self.version, serving=serving, lenient=lenient)
        if explain:
            scored.explain_all()
        return scored

    def reject(self) -> None:
        """Count an entry that was set aside."""
        self.rejected += 1

    def mark(self) -> None:
        """Count a control entry that changes nothing else."""
        self.version += 1

    def patch(self, patch: Patch) -> None:
        old = self.settings
        settings = patched(old, patch, self.limits)
        if patch.reference is not msgspec.UNSET:
            self.schema.check_reference(settings.reference)
        past = self.schema.copy()
        self.engine.change(settings, patch.reference)
        lifted = sorted(past.ignored - self.schema.ignored - set(self.once_ignored))
        self.once_ignored = [*self.once_ignored, *lifted][-REMOVALS_KEPT:]
        self._restart_drift_if_rate_differs(old)
        # One that the model lacks is passed over: while it is paused, its samples may be waiting.
        named = set(map(class_key, patch.remove_classes or ()))
        gone = [code for code, name in enumerate(self.schema.classes) if class_key(name) in named]
        for name in [self.schema.classes[code] for code in gone]:
            self.schema.remove_class(name)
            self.removed_classes = [*self.removed_classes[1 - REMOVALS_KEPT :], class_key(name)]
        schema = self.schema
        reading = schema.names, schema.declared, schema.ignored, schema.ids
        if gone or reading != (past.names, past.declared, past.ignored, past.ids):
            self.engine.drop(past, gone)
        self.version += 1

    def rollback(self, snapshot: "Model") -> None:
        """Take a snapshot's weights, scaler, windows and detector. All else stays as it is."""
        ours, theirs, gone = self.schema, snapshot.schema.copy(), list[int]()
        for code, name in enumerate(snapshot.schema.classes):
            at = code - len(gone)
            if class_key(name) in self.removed_classes and ours.classes[at : at + 1] != [name]:
                theirs.remove_class(name)
                gone.append(code)
        fixed = set(Settings.__struct_fields__) - CHANGES.keys()
        if (
            any(getattr(ours.settings, key) != getattr(theirs.settings, key) for key in fixed)
            or ours.limits != theirs.limits
            or not ours.continues(theirs, self.once_ignored)
        ):
            raise Conflict(
                "the snapshot is of a model with other settings, features or classes,"
                " which an import has since replaced"
            )
        self.engine.rewind(snapshot.engine, gone)
        self._restart_drift_if_rate_differs(theirs.settings)
        self.version += 1
        self.rolled_back_at = self.version

    def report(self, weights: int | None = None) -> Report:
        """`weights` is how many to list, the largest first, in place of the usual list."""
        return reports.report(self.engine, self.version, self.rejected, self.alarms, weights)

    def weights(self, most: int | None = None) -> Weights:
        """`most` keeps only each class's largest."""
        return all_weights(self.engine, self.version, most)

    def usual_features(self) -> dict[str, float]:
        """The features that most of the latest samples have had, with their shares of those."""
        shares = self.engine.monitors.presence_of(self.engine.vocabulary.field_slots)
        named = zip(self.schema.names, shares, strict=False)
        return {name: round(share, 1) for name, share in named if share > _USUAL_SHARE}

    def formula(self) -> Formula | None:
        """None for a rule whose score no such formula gives."""
        return self.engine.formula() if self.engine.rule.linear else None

    def history(self) -> History:
        return History(reports.points(self.engine), list(self.alarms))

    def _restart_drift_if_rate_differs(self, other: Settings) -> None:
        if (self.settings.eta, self.settings.anneal) != (other.eta, other.anneal):
            self.engine.monitors.restart_drift()

    def _learn(
        self,
        batch: Batch,
        growth: Growth | None,
        served: Sequence[bytes] | None,
        odds: NDArray[np.float32] | None,
    ) -> None:
        """Learn checked rows, of which only the first may retype a feature."""
        engine, size = self.engine, len(batch)
        if growth is not None:
            engine.grow(growth)
        if batch.weights is not None and not batch.weights.all():
            # A row of weight 0 teaches nothing, not even a scale or a count.
            kept = np.flatnonzero(batch.weights)
            kept_odds = np.zeros(len(kept), np.float32)
            if len(kept):
                tokens = served and [served[row] for row in kept.tolist()]
                self._learn(reordered(batch, kept), None, tokens, kept_odds)
            if odds is not None:
                odds[:], odds[kept] = 0, kept_odds
            engine.admit()
            self.version += size - len(kept)
            return
        assert batch.labels is not None
        rows = engine.vocabulary.rows_of(batch.features, engine.schema, learning=True)
        engine.make_room()
        late = NOT_SERVED
        if served is not None:
            fresh = range(self.rolled_back_at, self.version + 1)
            late = read_tokens(served, engine.classes, engine.many, engine.rule.kept_marks, fresh)
        weights = _NO_WEIGHTS if batch.weights is None else frozen(batch.weights, np.float64)
        self.fold(rows, Answers(self.codes_of(batch.labels), weights, *late), odds)
        if growth is not None:
            engine.settle()
        self.version += size

    def fold(self, rows: Rows, answers: Answers, odds: NDArray[np.float32] | None = None) -> None:
        """Learn rows whose names have been looked up. It leaves `version` to the caller."""
        engine, row, odds = self.engine, 0, _NO_ODDS if odds is None else odds
        cells = min(rows.size, SPAN_ROWS) * len(rows.inputs)
        if rows.width < 0:
            cells = min(cells, int(rows.starts[-1]))
        trace = self._trace if cells <= len(self._trace.slots) else new_trace(cells)
        if cells <= _KEPT_TRACE_CELLS:
            self._trace = trace
        while row < rows.size:
            end, watching = engine.rule.prepare(rows, row), (engine.monitors.watch, engine.options)
            row, alarmed = engine.kernels.fold(
                engine.rule.state, engine.task, *watching, rows, answers, row, end, trace, odds
            )
            if alarmed:
                number = self.alarms[-1].number + 1 if self.alarms else 1
                alarm = reports.alarm(engine, number, self.version + row)
                self.alarms = [*self.alarms[1 - ALARMS_KEPT :], alarm]

    def codes_of(self, labels: Labels) -> NDArray[np.uint8]:
        """The labels as the kernels number them, which for one head is 1 for the positive class."""
        schema, flipped = self.schema, self.engine.flipped
        values: Sequence[object] | None = labels.values
        if values is None and schema.settings.classes == "open":
            values = range(int(labels.codes.max()) + 1)
        if schema.settings.classes is None and values in ((0, 1), (1, 0)):
            values, flipped = None, values == (1, 0)
        if values is None:
            return frozen(labels.codes ^ 1 if flipped else labels.codes, np.uint8)
        table = bytearray(256)
        for code, value in enumerate(values):
            try:
                table[code] = (schema.class_of(value) or 0) ^ flipped  # type: ignore[arg-type]
            except InvalidSample:
                continue  # No row has this label, or the batch would have been refused.
        return np.frombuffer(labels.codes.tobytes().translate(table), np.uint8)


def warm_up(rule: str | None = None) -> None:
    """Compile the kernels of one rule or of all, or load them, so that no request need wait."""
    for name in RULES if rule is None else [rule]:
        model = Model(parse_settings({"rule": name}, _DEFAULT_LIMITS))
        batch = batch_of(
            [Sample({"note": "a few words of text", "shop": "a", "at": "2000-01-01"}, 1)]
        )
        model.learn(batch)
        model.predict(batch, explain=True)
        model.report()
        if "pace" in RULES[name].takes:
            model.patch(Patch(pace="steady"))
        _compiled.add(name)


def is_compiled(rule: str) -> bool:
    return rule in _compiled
