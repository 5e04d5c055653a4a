"""A model: a pure fold over samples and changes.

Its future depends only on the rows it has had, in order: not on how they were split into batches,
on the form they came in, or on whether it was saved and loaded between them. Every method that
changes it raises before it changes anything.
"""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import Conflict, InvalidInput, InvalidSample, InvalidSettings
from dogvane.features.schema import Schema
from dogvane.jit.arrays import frozen
from dogvane.jit.compiling import unchecked
from dogvane.model import fold, reporting
from dogvane.model.engine import Engine
from dogvane.model.report import Alarm, History, Prediction, Report, Weights
from dogvane.model.scoring import predictions
from dogvane.model.served import make_tokens, read_tokens
from dogvane.model.validation import patched
from dogvane.monitors.drift import detector as drift
from dogvane.rules import layout
from dogvane.rules.layout import Answers
from dogvane.samples.batch import Batch, Labels
from dogvane.samples.building import Sample, batch_of
from dogvane.samples.limits import Limits
from dogvane.settings import CHANGES, Patch, Settings

ALARMS_KEPT = 100

_learn = unchecked(fold.learn)
_DEFAULT_LIMITS = Limits()
_NO_WEIGHTS = frozen(np.zeros(0), np.float64)
_NOT_SERVED = (np.zeros((0, 4), np.int64), np.zeros((0, layout.TOKEN_MARKS)))


class Model:
    """Not safe for threads: the caller lets one call finish before the next, predictions too."""

    def __init__(self, settings: Settings, limits: Limits = _DEFAULT_LIMITS) -> None:
        self.engine = Engine(settings, limits)
        self.version = 0
        self.rejected = 0
        self.alarms: list[Alarm] = []
        self.rolled_back_at = 0
        """The version of the last rollback. Margins served before it were other members'."""
        self._chosen = np.empty(fold.LOOK_ROWS, np.uint8)
        if settings.default_label is not None:
            try:
                self.schema.check(batch_of([Sample({}, settings.default_label)]))
            except InvalidSample as error:
                raise InvalidSettings(f"'default_label': {error.reason}") from None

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
        return int(self.engine.arrays.life["samples"])

    def learn(self, batch: Batch, served: Sequence[bytes] | None = None) -> None:
        """Predict each row, score that, then learn it. `served` has a token of `serve` a row."""
        engine, size = self.engine, len(batch)
        if batch.labels is None:
            raise InvalidSample("it has no label", 0)
        for given in (batch.labels.codes, batch.weights, served):
            if given is not None and len(given) != size:
                raise InvalidInput(f"{size} samples came with {len(given)} labels or weights")
        if not size:
            return
        growth = engine.schema.check(batch)
        if growth is not None:
            engine.schema.extend(growth)
        rows = engine.vocabulary.rows_of(batch.features, engine.schema, learning=True)
        engine.make_room()
        late = _NOT_SERVED
        if served is not None:
            fresh = range(self.rolled_back_at, self.version + 1)
            late = read_tokens(
                served, engine.classes, engine.tuning.many, engine.arrays.auto, fresh
            )
        weights = _NO_WEIGHTS if batch.weights is None else frozen(batch.weights, np.float64)
        answers = Answers(self._codes(batch.labels), weights, *late)
        learner, watch, row = engine.arrays.learner, engine.arrays.watch, 0
        while (row := _learn(learner, engine.tuning, watch, rows, answers, row, self._chosen)) > 0:
            number = self.alarms[-1].number + 1 if self.alarms else 1
            alarm = reporting.alarm(engine, number, self.version + row)
            self.alarms = [*self.alarms[1 - ALARMS_KEPT :], alarm]
        if growth is not None:
            engine.settle()
        self.version += size

    def predict(self, batch: Batch, explain: bool = False) -> list[Prediction]:
        return predictions(self.engine, batch, self.version, explain, 2)[0]

    def serve(self, batch: Batch, explain: bool = False) -> tuple[list[Prediction], list[bytes]]:
        """Predictions, and for each a token to hand to `learn` when its label comes."""
        engine = self.engine
        made, chosen, marks = predictions(
            engine, batch, self.version, explain, layout.PROBABILITY + 1
        )
        marks = marks[..., : layout.TOKEN_MARKS if engine.arrays.auto else 0]
        return made, make_tokens(chosen, marks, engine.classes, engine.tuning.many, self.version)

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
        self.schema.declare(patch.types or {})
        self.engine.change(settings, patch.reference)
        if (settings.eta, settings.anneal) != (old.eta, old.anneal):
            drift.restart(self.engine.arrays.watch.drift)
        self.version += 1

    def rollback(self, snapshot: "Model") -> None:
        """Take a snapshot's weights, scaler, windows and detector. All else stays as it is."""
        ours, theirs = self.schema, snapshot.schema
        fixed = set(Settings.__struct_fields__) - CHANGES.keys()
        if (
            any(getattr(ours.settings, key) != getattr(theirs.settings, key) for key in fixed)
            or ours.limits != theirs.limits
            or not ours.continues(theirs)
        ):
            raise Conflict(
                "the snapshot is of a model with other settings, features or classes,"
                " which an import has since replaced"
            )
        self.engine.rewind(snapshot.engine)
        if (ours.settings.eta, ours.settings.anneal) != (
            theirs.settings.eta,
            theirs.settings.anneal,
        ):
            drift.restart(self.engine.arrays.watch.drift)
        self.version += 1
        self.rolled_back_at = self.version

    def report(self) -> Report:
        return reporting.report(self.engine, self.version, self.rejected, self.alarms)

    def weights(self) -> Weights:
        return reporting.weights(self.engine, self.version)

    def history(self) -> History:
        points = reporting.points(self.engine)
        return History(points, list(self.alarms))

    def _codes(self, labels: Labels) -> NDArray[np.uint8]:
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


def warm_up() -> None:
    """Compile every kernel, or load it from the cache, so that no request waits for that."""
    model = Model(Settings())
    batch = batch_of([Sample({"note": "a few words of text"}, 1)])
    model.learn(batch)
    model.predict(batch, explain=True)
    model.report()
