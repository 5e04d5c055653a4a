"""Applies the stream entries on cases to a model and its casebook.

The result depends on the entries alone: each carries its time, and a refit's result is an entry
too. So a replay after a crash gives the same bits, however the stream is cut into pages.
"""

import math
from contextlib import suppress

import msgspec
import numpy as np
from msgspec.msgpack import Decoder

from dogvane.cases.block import NOT_LEARNED, Block
from dogvane.cases.casebook import Casebook, Departures, Verdict
from dogvane.cases.learner import CaseLearner, RefitJob
from dogvane.cases.rows import CaseRows, joined_rows
from dogvane.cases.service import entries
from dogvane.cases.service.entries import Adopted, AdoptedBase, AdoptedBlock, Opened, Removed
from dogvane.errors import UnreadableModel
from dogvane.formats.saved.entries import Kind
from dogvane.formats.saved.models import unpack_model
from dogvane.formats.state import LabelState, State, timestamp
from dogvane.model.model import Model

_TICKS_PER_DEADLINE = 100
_SHORTEST_TICK_SECONDS, _LONGEST_TICK_SECONDS = 0.05, 600.0
_LATE_TICK_SECONDS = 1.0
_SILENCE_WARNING = (
    "Labels have stopped coming, so deadlines stand still and no default label is given. Check the"
    ' feed of labels. If there truly were none, send {"complete_through": TIME} to /labels.'
)
_IMPORT_WARNING = (
    "An import has yet to deliver all its cases, so there are no automatic refits. If it was cut"
    " off, send it again."
)

_OPENED, _REMOVED, _VERDICTS = Decoder(Opened), Decoder(Removed), Decoder(list[Verdict])
_ADOPTED: Decoder[Adopted] = Decoder(Adopted)
_TIME: Decoder[float | None] = Decoder(float | None)


def tick_seconds(book: Casebook, *, opening: bool = False) -> float:
    """How often the owner adds an entry that only tells the time."""
    settings = book.settings
    waiting = opening or book.earliest_stamp < math.inf
    span = min(settings.label_ttl_seconds if waiting else math.inf, settings.keep_seconds)
    return min(max(span / _TICKS_PER_DEADLINE, _SHORTEST_TICK_SECONDS), _LONGEST_TICK_SECONDS)


class _Run:
    """Consecutive entries that open cases. They are added at once, which costs far less."""

    def __init__(self, first_number: int) -> None:
        self.first_number = first_number
        self.rows: list[CaseRows] = []
        self.tokens: list[bytes] = []
        self.flagged: list[bool] = []
        self.times: list[float] = []
        self.stamps: list[float] = []
        self.replayed = False

    @property
    def next_number(self) -> int:
        return self.first_number + len(self.tokens)


class CaseFold:
    """After a run of `apply`, call `finish` before anything else uses the model or the book."""

    def __init__(self, learner: CaseLearner) -> None:
        self.learner = learner
        self.job: RefitJob | None = None
        """A refit that has begun, for the owner to run."""
        self.ticked = False
        """Whether time has passed since the owner last looked for cases that are too old."""
        self.reindexed: list[Block] = []
        """Cases whose records in the store's index must be rewritten before the next commit."""
        self.lost_entries = False
        """Whether the store has lost something since the owner last checked the index."""
        self._run: _Run | None = None

    def apply(self, kind: str, payload: bytes, note: bytes, position: str, time: float) -> bool:
        """Gives True if the entry erased data, which a checkpoint must now take out of Redis."""
        if kind == Kind.OPEN:
            self._open(entries.decode(payload, _OPENED), _numbers(note, 1)[0], time)
        elif kind == Kind.VERDICTS:
            verdicts = entries.decode(payload, _VERDICTS)
            self._label(verdicts, _numbers(note, len(verdicts)), time)
        else:
            self.finish()
            self.pass_time(time)
            return self._apply_rare(kind, payload, note, position, time)
        return False

    def finish(self) -> None:
        self._add_run()
        self.learner.learn_ready()

    def pass_time(self, now: float) -> None:
        """A live owner adds an entry at each tick, so a much longer gap means that none was up.

        A step of the store's clock looks the same, and does not count either.
        """
        book = self.learner.book
        longest = 2 * tick_seconds(book, opening=self._run is not None) + _LATE_TICK_SECONDS
        book.pass_time(now, running=now - book.now <= longest)

    def hold_back(self, note: bytes, behind_samples: bool) -> None:
        """Keep an entry's labels from being learned before earlier samples, or let them go."""
        self.finish()
        self.learner.book.hold_back(np.array(_numbers(note, len(note.split()))), behind_samples)
        self.learner.learn_ready()

    def hold_none_back(self) -> None:
        """The samples that labels waited for are gone."""
        book = self.learner.book
        for block in list(book.cases):
            book.hold_back(block.columns["number"][block.columns["behind_samples"]], False)
        self.learner.learn_ready()

    def make_base(self, model: Model, version: int) -> None:
        """After a rollback or an import: `model` is now served, and knows all up to `version`."""
        self.learner.model, self.learner.refits.importing = model, False
        self.reindexed += self.learner.make_base(version)
        self.learner.learn_ready()

    def shown_in(self, state: State) -> State:
        """The state, with the counts of the cases and how fresh their labels are."""
        book, refits = self.learner.book, self.learner.refits
        clock, kept, gone = book.clock, book.counts(), book.ledger.departed
        has_cases = self.learner.base is not None
        labels = LabelState(
            last_at=_shown(clock.last_label_at),
            complete_through=_shown(clock.complete_until(0) if has_cases else None),
            median_delay_seconds=clock.median_delay_seconds,
            refitted_at=_shown(refits.ended_at),
            refit_position=refits.ended_position,
            refitting=refits.from_version is not None or self.learner.is_refit_due(),
            silent=clock.silent,
            kept=kept.kept,
            defaulted=kept.defaulted + gone.defaulted,
            corrected=kept.corrected + gone.corrected,
            void=kept.void + gone.void,
            dropped=kept.dropped + gone.dropped,
        )
        warnings = {"labels_silent": _SILENCE_WARNING} if clock.silent else {}
        if refits.importing:
            warnings["import_unfinished"] = _IMPORT_WARNING
        return msgspec.structs.replace(
            state,
            labels=labels,
            pending=kept.pending,
            held=kept.held,
            warnings=[*state.warnings, *warnings.values()],
            warning_codes=[*state.warning_codes, *warnings],
        )

    def _open(self, opened: Opened, number: int, time: float) -> None:
        rows, book, times = opened.rows.unpacked(), self.learner.book, opened.times
        if {len(opened.tokens), len(opened.flagged), len(times or rows)} != {len(rows)}:
            raise UnreadableModel("an entry on cases is corrupt: its columns differ in length")
        if self._run and (times or self._run.replayed or number != self._run.next_number):
            self._add_run()
        if not self._run:
            self._require_new(number)
        if times:
            self._replay(times)
        else:
            self.pass_time(time)
        run = self._run = self._run or _Run(number)
        run.replayed, now, reading = bool(times), book.now, book.clock.reading
        run.rows.append(rows)
        run.tokens += opened.tokens
        run.flagged += opened.flagged
        run.times += times or [now] * len(rows)
        run.stamps += (
            [reading - max(now - one, 0.0) for one in times] if times else [reading] * len(rows)
        )
        book.clock.opened(len(rows) - opened.tokens.count(b""))
        if run.replayed or self.learner.base is None:
            self._add_run()

    def _add_run(self) -> None:
        if (run := self._run) is None:
            return
        self._run = None
        block = self.learner.new_block(joined_rows(run.rows), run.tokens, np.array(run.flagged))
        block.columns["number"] = np.arange(run.first_number, run.next_number)
        block.columns["time"], block.columns["stamp"] = run.times, run.stamps
        block.replayed = run.replayed
        self.learner.open(block)

    def _label(self, verdicts: list[Verdict], numbers: list[int], time: float) -> None:
        past = [one.time for one in verdicts if one.time is not None]
        if past or (self._run and max(numbers) >= self._run.first_number):
            self._add_run()
        if past:
            self._replay(past)
        else:
            self.pass_time(time)
        self.learner.label(pair for pair in zip(numbers, verdicts, strict=True) if pair[0])

    def _replay(self, times: list[float]) -> None:
        book = self.learner.book
        if book.ledger.replayed_until is None:
            book.replay_until(min(times))
        book.replay_until(max(*times, book.ledger.replayed_until or 0.0))

    def _apply_rare(
        self, kind: str, payload: bytes, note: bytes, position: str, time: float
    ) -> bool:
        learner = self.learner
        match kind:
            case Kind.TICK:
                if (complete := entries.decode(payload, _TIME)) is not None:
                    learner.book.clock.complete_through(complete)
                learner.run_deadlines()
                self.ticked = True
            case Kind.REMOVE:
                cases, samples, erased = msgspec.structs.astuple(entries.decode(payload, _REMOVED))
                leaving = Departures(np.array(cases, np.int64), np.array(samples, np.int64))
                learner.remove(leaving, erased=erased)
                return bool(erased)
            case Kind.ADOPT:
                self._adopt(entries.decode(payload, _ADOPTED), note)
            case Kind.REFIT if not learner.model.settings.paused:
                learner.refits.position, self.job = position, learner.begin_refit()
                if self.job is None:
                    learner.refits.ended_position = position
            case Kind.REFITTED:
                self._end_refit(payload, note)
        return False

    def _end_refit(self, payload: bytes, note: bytes) -> None:
        """The note has the refit's serial and the position at which it began."""
        refits, refitted = self.learner.refits, None
        if note.decode("latin-1") != f"{refits.serial} {refits.position}":
            return
        with suppress(UnreadableModel):
            refitted = unpack_model(payload)
        refits.ended_position = refits.position
        if self.learner.end_refit(refits.serial, refitted) and refitted is None:
            raise UnreadableModel("a refit failed, and the model is as it was; the log says why")

    def _adopt(self, adopted: Adopted, note: bytes) -> None:
        """A backup is taken whole, with its base and samples, only by a model with no cases.

        Otherwise the imported model is the base, so the cases that it knows are only to be read.
        """
        learner, book, whole = self.learner, self.learner.book, self.learner.refits.importing
        learner.refits.serial += 1
        if isinstance(adopted, AdoptedBlock):
            block = Block.unpacked(adopted.rows, adopted.columns)
            columns = block.columns
            columns["stamp"] += book.clock.reading - adopted.reading
            columns["behind_samples"] = False
            columns["learned_at"] = columns["learned_at"].clip(max=learner.model.version)
            if not whole:
                columns["in_base"] |= columns["learned_at"] != NOT_LEARNED
                columns["counted_at"] = 0
            block.changed()
            if not adopted.are_samples:
                self._require_new(first := _numbers(note, 1)[0])
                block.renumber(first)
                learner.open(block, new=False)
                learner.learn_ready()
            elif whole:
                book.adopt_samples(block)
        elif isinstance(adopted, AdoptedBase):
            if not (book.cases or book.samples):
                learner.refits.importing = True
                now, book.ledger, learner.base = book.now, adopted.ledger, adopted.base
                book.pass_time(now, running=False)
                learner.refits.began_at_reading = adopted.began_at_reading
                learner.refits.ended_at = adopted.refitted_at
        elif whole:
            learner.refits.importing = False
            book.ledger.changes += adopted.changes
            book.ledger.corrections += adopted.corrections

    def _require_new(self, number: int) -> None:
        if number <= self.learner.book.cases.last_number:
            raise UnreadableModel("an entry on cases is corrupt: its cases' numbers are taken")


def _numbers(note: bytes, count: int) -> list[int]:
    words = note.split()
    if len(words) != count or not count or not all(map(bytes.isdigit, words)):
        raise UnreadableModel("an entry on cases is corrupt: it lacks their numbers")
    return list(map(int, words))


def _shown(seconds: float | None) -> str | None:
    return None if seconds is None else timestamp(seconds)
