"""A model together with its cases. The service and `evaluate` both drive this, with no I/O.

There are three models. The *served* one predicts, and learns each label online, once. The *base*
has learned what came before the first case and what is no longer kept. A *refit* is the base after
it has learned the kept cases as they now stand, and its weights replace the served ones. That is
how a correction, a withdrawal or a late label reaches a model that has learned something else.
"""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.cases import refit
from dogvane.cases.block import Block, Columns, awaits_label, new_columns
from dogvane.cases.block_list import BlockList, Numbers
from dogvane.cases.casebook import Casebook, Departures, Verdict, default_of, plain_label
from dogvane.cases.clock import DeadlineClock
from dogvane.cases.evidence import (
    NO_CLASS,
    class_code,
    class_codes,
    evidence_of,
    labels_of_codes,
    rows_in_blocks,
)
from dogvane.cases.rollback import put_in_base
from dogvane.cases.rows import CaseRows
from dogvane.cases.window import recount
from dogvane.errors import InvalidInput, UnreadableModel
from dogvane.features.schema import Schema
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.model.model import Model
from dogvane.samples.batch import Batch
from dogvane.samples.labels import Label, class_key
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Patch

_ROWS_AT_ONCE = 2048
"""Decoding more at once would hold Python's lock, and so predictions, for too long."""


class Refits(msgspec.Struct):
    serial: int = 0
    """Of the one refit whose result may still be taken."""
    from_version: int | None = None
    """The served model's version when that refit began; None once it has ended."""
    began_at_reading: float = 0.0
    began_at_version: int = 0
    ended_at: float | None = None
    position: str = "0-0"
    """In the service, the stream entry with which the last refit began."""
    ended_position: str = "0-0"
    """The same, for the last one that has ended."""
    importing: bool = False
    """In the service: the base is a backup's, whose cases have not all come yet."""
    met_until: int = 0
    """The served schema has the features of the cases below this number."""


@dataclass(frozen=True)
class RefitJob:
    """All that a refit reads. Nothing changes it, so it can run on any thread."""

    serial: int
    base: bytes
    schema: Schema
    blocks: list[Block]
    clock: DeadlineClock

    def run(self) -> Model:
        base = _knowing(unpack_model(self.base), self.schema)
        evidence = evidence_of(self.blocks, self.schema, self.clock)
        return base if evidence is None else refit.refit(base, evidence)


class CaseLearner:
    """Labels are learned by `learn_ready`, which a caller runs before it next uses the model."""

    def __init__(
        self,
        model: Model,
        book: Casebook | None = None,
        base: bytes | None = None,
        refits: Refits | None = None,
    ) -> None:
        self.model = model
        self.book = book or Casebook(model.settings)
        self.base = base
        """Packed. None until the first case: a model that only gets samples keeps nothing."""
        self.refits = refits or Refits()
        self.teach: Callable[[Batch, Sequence[bytes] | None], None] = self._teach
        """Has the served model learn. The service puts its own here, to time the alarms."""
        self.set_aside: Callable[[str, Label | None], None] = lambda _id, _label: (
            self.model.reject()
        )
        """Is told of a case whose label the model cannot take, as when it has too many classes."""

    def learn_samples(self, batch: Batch, tokens: Sequence[bytes] | None = None) -> None:
        """Learn plain samples now, and keep them too if the model has cases."""
        self.learn_ready()
        self.teach(batch, tokens)
        if self.base is None or batch.labels is None:
            return
        settings, labels, rows = self.model.settings, batch.labels, Batch(batch.features)
        block = self.new_block(CaseRows(rows, [], []))
        declared = settings.classes if isinstance(settings.classes, list) else range(256)
        used, codes = np.unique(labels.codes, return_inverse=True)
        given = [(labels.values or declared)[code] for code in used.tolist()]
        verdicts = np.array([block.code_of(plain_label(settings, label)) for label in given])
        block.columns["verdict"], block.columns["overdue"] = verdicts[codes], True
        block.columns["weight"] = 1.0 if batch.weights is None else batch.weights
        block.columns["learned_at"] = self.model.version - np.arange(len(batch))[::-1]
        self.book.add_samples(block)

    def new_block(
        self,
        rows: CaseRows,
        tokens: list[bytes] | None = None,
        flagged: NDArray[np.bool_] | bool = False,
    ) -> Block:
        """Cases for `open`. `tokens` are those of `Model.serve`, if the rows were predicted."""
        columns = new_columns(len(rows))
        columns["size"], columns["flagged"] = rows.sizes(), flagged
        if tokens:
            lengths = np.fromiter(map(len, tokens), np.uint32, len(tokens))
            columns["size"] += lengths
            columns["predicted"] = lengths > 0
            columns["served"] = refit.summary_of(tokens)
        return Block(rows, columns, tokens or [b""] * len(rows))

    def open(self, block: Block, *, new: bool = True) -> None:
        """Keep cases. The caller has filled in their numbers, times and stamps."""
        if self.base is None:
            self.base = pack_model(self.model)
            self.refits.began_at_reading = self.book.clock.reading
        self.book.add(block, new=new)

    def open_now(self, block: Block, first_number: int) -> None:
        """Number and stamp cases that are opened at the clock's present time, and keep them."""
        columns, book = block.columns, self.book
        columns["number"] = np.arange(first_number, first_number + len(block))
        columns["time"], columns["stamp"] = book.now, book.clock.reading
        book.clock.opened(int(columns["predicted"].sum()))
        self.open(block)

    def label(self, verdicts: Iterable[tuple[int, Verdict]]) -> None:
        """Take one request's verdicts, each with its case's number."""
        ordered = sorted(verdicts, key=itemgetter(0))
        parts = list(self.book.cases.holding(np.array([n for n, _ in ordered], np.int64)))
        kept = {n for block, places in parts for n in block.columns["number"][places].tolist()}
        given = (verdict for number, verdict in ordered if number in kept)
        found = [(block, places, list(islice(given, len(places)))) for block, places in parts]
        plain = all(awaits_label(block, places).all() for block, places in parts)
        # First labels give the same model whether they are learned together or one by one. Others
        # do not, so what is learned before and after them must not depend on the caller's timing.
        if not plain:
            self.learn_ready()
        self.book.answer(found)
        if not plain:
            recount(self.model, self.book, [block for block, _ in parts])
            self.learn_ready()

    def run_deadlines(self) -> None:
        self.learn_ready()
        self.book.expire()
        self.learn_ready()
        self._learn_in_parts(self.book.ready_in_replay())

    def learn_ready(self) -> None:
        """Take an online step for each case whose turn has come."""
        self._learn_in_parts(self.book.take_ready())

    def patch(self, patch: Patch) -> None:
        self.learn_ready()
        before = self.model.schema.copy()
        self.model.patch(patch)
        if self.base is not None:
            base = _knowing(unpack_model(self.base), before)
            base.patch(patch)
            self.base = pack_model(base)
            self.refits.serial += 1
            if before.ignored - self.model.schema.ignored:
                self.refits.met_until = 0
        self.book.change(self.model.settings)
        recount(self.model, self.book, self.book.cases, with_neighbours=True)
        self.learn_ready()

    def make_base(self, version: int) -> list[Block]:
        """After a rollback or an import, take the served model as the base.

        Cases that were learned stay readable, and are not refitted. Those that the model lacks,
        since it went back to `version`, can be labelled again. Gives copies of the cases for which
        that has changed.
        """
        book, changed = self.book, []
        book.change(self.model.settings)
        if self.base is None:
            return []
        self.base, book.samples = pack_model(self.model), BlockList()
        self.refits.serial, self.refits.met_until = self.refits.serial + 1, 0
        book.ledger.changes = book.ledger.corrections = 0
        for block in book.cases:
            if len(places := put_in_base(block, version, self.model.version)):
                changed.append(block.take(places))
        return changed

    def remove(self, leaving: Departures, *, erased: bool = False) -> list[Block]:
        """Stop keeping cases, and give them. Unless they are `erased`, the base learns them."""
        self.learn_ready()
        if not erased and len(leaving.cases) + len(leaving.samples):
            self._meet_cases()
        cases, samples = self.book.remove(leaving, erased=erased)
        schema = self.model.schema
        evidence = None if erased else evidence_of([*cases, *samples], schema, self.book.clock)
        if evidence is not None and self.base is not None:
            base = _knowing(unpack_model(self.base), schema)
            refit.absorb(base, evidence)
            self.base = pack_model(base)
        self.learn_ready()
        return cases

    def is_refit_due(self) -> bool:
        """Whether the setting `refit` calls for one now."""
        settings, ledger = self.model.settings, self.book.ledger
        if (
            settings.refit != "auto"
            or settings.paused
            or self.refits.importing
            or not ledger.changes
        ):
            return False
        return refit.is_due(
            kept=sum(len(block) for some in (self.book.cases, self.book.samples) for block in some),
            changes=ledger.changes,
            corrections=ledger.corrections,
            held=ledger.held,
            alarmed=any(
                one.version > self.refits.began_at_version for one in self.model.alarms[-1:]
            ),
            waited_deadlines=(ledger.clock.reading - self.refits.began_at_reading)
            / settings.label_ttl_seconds,
        )

    def begin_refit(self) -> RefitJob | None:
        """Fix what a refit reads. None if the model has no cases, and so nothing to refit."""
        self.learn_ready()
        book, refits = self.book, self.refits
        if self.base is None:
            refits.ended_at = book.now
            return None
        self._meet_cases()
        refits.serial, refits.from_version = refits.serial + 1, self.model.version
        refits.began_at_reading, refits.began_at_version = book.clock.reading, self.model.version
        book.ledger.changes = book.ledger.corrections = book.ledger.held = 0
        blocks = [block.snapshot() for block in (*book.cases, *book.samples)]
        schema = self.model.schema.copy()
        return RefitJob(refits.serial, self.base, schema, blocks, copy.deepcopy(book.clock))

    def end_refit(self, serial: int, refitted: Model | None) -> bool:
        """Swap a job's result in, once it has learned what the served model learned meanwhile.

        None ends a refit that failed. Gives False if the result is out of date.
        """
        self.learn_ready()
        refits = self.refits
        if serial != refits.serial or refits.from_version is None:
            return False
        since, refits.from_version = refits.from_version, None
        if refitted is not None:
            _knowing(refitted, self.model.schema)
            for missed in self._learned_since(since):
                refitted.learn(missed, [b""] * len(missed), lenient=True)
            if refitted.schema.names != self.model.schema.names:
                raise UnreadableModel("a refit had other features, so the model is as it was")
            refit.adopt(self.model, refitted)
            refits.ended_at = self.book.now
        return True

    def _teach(self, batch: Batch, tokens: Sequence[bytes] | None) -> None:
        self.model.learn(batch, tokens, lenient=True)

    def _learn_in_parts(self, ready: Numbers) -> None:
        for start in range(0, len(ready), _ROWS_AT_ONCE):
            self._learn_online(ready[start : start + _ROWS_AT_ONCE])

    def _learn_online(self, numbers: Numbers) -> None:
        model, order = self.model, np.argsort(numbers)
        parts, back = list(self.book.cases.holding(numbers[order])), np.argsort(order)
        cases: Columns = np.concatenate([block.columns[places] for block, places in parts])[back]
        labels, tokens = [], []
        for block, places in parts:
            table = [*block.labels, default_of(model.settings)]
            labels += [table[code] for code in block.columns["verdict"][places].tolist()]
            tokens += [block.tokens[place] for place in places.tolist()]
        labels, tokens = [labels[at] for at in back], [tokens[at] for at in back]
        schema = model.schema.copy() if model.settings.many else model.schema
        known = {label: _class_code_after(schema, label) for label in dict.fromkeys(labels)}
        codes = np.array([known[label] for label in labels])
        teaches = (codes != NO_CLASS) & (cases["weight"] > 0)
        cases["learned_at"] = model.version + teaches.cumsum()
        cases["counted_at"] = (model.samples + teaches.cumsum()) * teaches
        cases["counted_as"] = codes
        rows = self.book.cases.rows(numbers)
        if len(taught := np.flatnonzero(teaches)):
            features = (rows if teaches.all() else rows.take(taught)).batch().features
            batch = Batch(features, labels_of_codes(schema, codes[taught]), cases["weight"][taught])
            self.teach(batch, [tokens[at] for at in taught.tolist()])
        for at in np.flatnonzero(codes == NO_CLASS).tolist():
            self.set_aside(rows.ids[at], labels[at])
        cases, start = cases[order], 0
        for block, places in parts:
            block.columns[places] = cases[start : (start := start + len(places))]
            for place in places.tolist():
                block.tokens[place] = b""
            block.changed()

    def _meet_cases(self) -> None:
        """Give the served model the features and classes that only its cases have so far.

        The base and its refits then have the same schema as the served model, in the same order.
        """
        model, refits, grown = self.model, self.refits, self.model.schema.copy()

        def meet(rows: CaseRows) -> None:
            if growth := grown.check(rows.batch(), lenient=True):
                grown.extend(growth)

        # Samples are met when they are learned, unless a feature was ignored then.
        for block in self.book.samples if not refits.met_until else ():
            meet(block.rows)
        for block in self.book.cases.since(refits.met_until):
            numbers = block.columns["number"]
            if len(places := np.flatnonzero(numbers >= refits.met_until)):
                meet(block.rows.take(places))
        refits.met_until = max(refits.met_until, self.book.cases.last_number + 1)
        if model.settings.classes == "open":
            labels = [default_of(model.settings)]
            for block in self.book.cases:
                verdicts = np.unique(block.columns["verdict"][~block.columns["in_base"]])
                labels += [block.labels[code] for code in verdicts.tolist() if code >= 0]
            for label in dict.fromkeys(labels):
                if class_key(str(label)) not in model.removed_classes:
                    _class_code_after(grown, label)
        _knowing(model, grown)

    def _learned_since(self, version: int) -> Iterator[Batch]:
        """What the served model has learned online since that version, with today's labels."""
        schema, blocks, parts = self.model.schema, list[Block](), []
        for block in (*self.book.cases, *self.book.samples):
            if (late := block.columns["learned_at"] > version).any():
                codes = class_codes(block, schema, with_open=False)
                places = np.flatnonzero(late & (codes != NO_CLASS))
                owner, cases = np.full(len(places), len(blocks)), block.columns[places]
                parts.append((owner, places, codes[places], cases["weight"], cases["learned_at"]))
                blocks.append(block)
        if not parts:
            return
        owners, places, codes, weights, versions = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(versions, kind="stable")
        for start in range(0, len(order), _ROWS_AT_ONCE):
            some = order[start : start + _ROWS_AT_ONCE]
            features = rows_in_blocks(blocks, owners[some], places[some]).features
            yield Batch(features, labels_of_codes(schema, codes[some]), weights[some])


def _knowing(model: Model, schema: Schema) -> Model:
    """The model, once it has every feature and class of the schema."""
    if growth := schema.beyond(model.schema):
        model.meet(growth)
    return model


def _class_code_after(schema: Schema, label: Label | None) -> int:
    """A label's class, which is first added to the schema if it is new and there is room."""
    if class_code(schema, label) == NO_CLASS:
        with suppress(InvalidInput):
            if growth := schema.check(batch_of([Sample({}, label)])):
                schema.extend(growth)
    return class_code(schema, label)
