"""The kept cases of one model, and the rules of a case's life. Time is an argument.

A case is opened, may be labelled, corrected, withdrawn or voided any number of times, passes its
deadline, and leaves once it is old. Its status is never stored: it follows from its verdict, its
deadline and the model's settings (see `block.statuses`). So a wrong label or a wrong setting is
undone by changing it back.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from dogvane.cases.block import (
    NO_LABEL,
    NOT_LEARNED,
    UNRECORDED,
    VOID,
    Block,
    Counts,
    Replaced,
    Status,
    awaits_label,
    statuses,
    summed,
)
from dogvane.cases.block_list import BlockList, Numbers
from dogvane.cases.clock import DeadlineClock
from dogvane.cases.revisions import OnErasure, OnRevision, counted
from dogvane.cases.rollback import bring_back, bring_back_defaults
from dogvane.cases.rows import Places
from dogvane.samples.labels import Label, binary_code, class_key, class_name
from dogvane.settings import Settings

_MANY_LABELS = 4
_FULL_SHARE_KEPT = 0.9
"""When room runs out, closed cases leave until this share of it is in use."""


class Verdict(msgspec.Struct, array_like=True, gc=False):
    """What a request says of one case. With no label and not `void`, it withdraws the last one."""

    label: int | str | None
    """As `plain_label` gives it."""
    weight: float = 1.0
    void: bool = False
    time: float | None = None
    """When it came, in a replay of history. Otherwise it comes now."""


class Ledger(msgspec.Struct):
    """All of a casebook but its blocks."""

    clock: DeadlineClock = msgspec.field(default_factory=DeadlineClock)
    replayed_until: float | None = None
    replayed_reading: float | None = None
    """The clock's reading at that point."""
    lived_seconds: float = 0.0
    """How far the clock has run live between replays, less what later replays have covered."""
    next_sample: int = 1
    departed: Counts = Counts()
    """The counts of the cases that are no longer kept, so that totals never fall with age."""
    changes: int = 0
    """Cases that were opened or changed since the last refit began."""
    corrections: int = 0
    """Those of the changes that took something back."""
    held: int = 0
    """Those that were labels other than the default, under the order `prediction`."""


class Departures(NamedTuple):
    cases: Numbers
    samples: Numbers


def plain_label(settings: Settings, label: Label, row: int = 0) -> int | str:
    """A label as cases hold it: 0 or 1, or a class's name. Raises InvalidSample if it is none."""
    if settings.classes is None:
        return binary_code(label, row)
    name = class_name(label, row)
    declared = settings.classes if isinstance(settings.classes, list) else ()
    return next((one for one in declared if class_key(one) == class_key(name)), name)


def default_of(settings: Settings) -> int | str | None:
    default = settings.default_label
    return None if default is None else plain_label(settings, default)


def is_same(label: Label, other: Label | None) -> bool:
    """Whether two plain labels name one class."""
    return other is not None and class_key(str(label)) == class_key(str(other))


def standing(block: Block, place: int, settings: Settings) -> tuple[Status, Label | None]:
    """One case's status and label."""
    case = block.columns[place]
    if (verdict := case["verdict"]) >= 0:
        return Status.LABELLED, block.labels[verdict]
    if verdict == NO_LABEL and not case["overdue"]:
        return Status.OPEN, None
    now = statuses(block.columns[place : place + 1], settings)
    status = next(one for one in Status if now.of(one)[0])
    return status, default_of(settings) if status is Status.DEFAULT else None


class Casebook:
    def __init__(
        self,
        settings: Settings,
        ledger: Ledger | None = None,
        cases: BlockList | None = None,
        samples: BlockList | None = None,
    ) -> None:
        self.settings = settings
        self.ledger = ledger or Ledger()
        self.cases = cases or BlockList()
        self.samples = samples or BlockList()
        """Plain samples that came after the first case. Refits learn them as closed cases."""
        self.front = 0
        """No case with a lower number holds up the labels that are learned in order."""
        self.earliest_stamp = self._find_earliest_stamp()
        """Of the cases that are within their deadline; infinite if there are none."""
        self.on_revision: OnRevision = lambda _derived, _before, _after: None
        self.on_erasure: OnErasure = lambda _derived, _before, _features: None
        self._arrivals: list[int] = []

    @property
    def clock(self) -> DeadlineClock:
        return self.ledger.clock

    @property
    def now(self) -> float:
        return self.clock.now or 0.0

    def counts(self) -> Counts:
        """Of the kept cases. Plain samples add only their bytes."""
        settings = self.settings
        samples = sum(block.counts(settings).closed_bytes for block in self.samples)
        cases = [block.counts(settings) for block in self.cases]
        return summed([Counts(closed_bytes=samples), *cases])

    def overdue_until(self) -> int:
        """The cases below this number are past their deadline."""
        for block in self.cases:
            if block.earliest_stamp() < math.inf:
                return int(block.columns["number"][block.columns["overdue"].argmin()])
        return self.cases.last_number + 1

    def pass_time(self, now: float, running: bool = True) -> None:
        """Move the clock to `now`. Unless `running`, no label could have come meanwhile."""
        settings = self.settings
        self.clock.advance(now, settings.label_ttl_seconds, running and not settings.paused)

    def replay_until(self, time: float) -> None:
        """Move the clock on through a history. No case ages by time that it has lived already."""
        ledger, clock = self.ledger, self.clock
        before, since = clock.reading, ledger.replayed_until
        if ledger.replayed_reading is not None:
            ledger.lived_seconds += before - ledger.replayed_reading
        self.pass_time(time if since is None else since, running=False)
        clock.advance(time, self.settings.label_ttl_seconds)  # A pause stops only the present.
        ledger.replayed_until, ledger.replayed_reading = time, clock.reading
        lived = min(ledger.lived_seconds, passed := clock.reading - before)
        ledger.lived_seconds -= lived
        for block in self.cases:
            if seconds := lived if block.replayed else passed:
                block.columns["stamp"] += seconds
                block.changed()
        self.earliest_stamp = self._find_earliest_stamp()

    def add(self, block: Block, *, new: bool = True) -> None:
        """Keep more cases. Those that are not `new` come from a backup, and may have labels."""
        columns = block.columns
        self.earliest_stamp = min(self.earliest_stamp, block.earliest_stamp())
        self.cases.append(block)
        if new:
            self._count_unlabelled(len(block))
        elif self.settings.label_order == "arrival":
            self._arrivals += columns["number"][block.waiting(self.settings)].tolist()

    def add_samples(self, block: Block) -> None:
        """Keep plain samples that have just been learned."""
        block.columns["time"] = block.columns["label_time"] = self.now
        block.columns["stamp"] = self.clock.reading
        self.ledger.changes += len(block)
        self.adopt_samples(block)

    def adopt_samples(self, block: Block) -> None:
        block.renumber(self.ledger.next_sample)
        self.ledger.next_sample += len(block)
        self.samples.append(block)

    def answer(self, found: Sequence[tuple[Block, Places, Sequence[Verdict]]]) -> None:
        """Record one request's verdicts, for the cases at some rising places in each block."""
        reading, default, watch = self.clock.reading, default_of(self.settings), self.clock.watch
        # The delays of a backlog that a silence has held up say nothing about the usual ones.
        usual = watch is None or not (watch.silent or reading < watch.learns_from)
        were = [
            counted(block, np.unique(places), self.settings)
            for block, places, _ in (found if self.settings.entities else ())
        ]
        ages, labels, back = list[float](), list[Label | None](), list[int]()
        for block, places, verdicts in found:
            if _are_first_labels(block, places, verdicts):
                ages += self._record_first_labels(block, places, verdicts, usual)
                labels += [verdict.label for verdict in verdicts]
                continue
            for place, verdict in zip(places.tolist(), verdicts, strict=True):
                case = block.columns[place]
                first_delay, was_in_base = float(case["delay"]), case["in_base"]
                if self._record(block, place, verdict) and verdict.label is not None:
                    age = max(reading - case["stamp"] - (self.now - case["label_time"]), 0.0)
                    # A corrected label keeps its place among the labels, as if it had been right.
                    case["delay"] = first_delay if first_delay >= 0 else age if usual else math.nan
                    if was_in_base and not case["in_base"]:
                        back.append(int(case["number"]))
                    if case["predicted"]:
                        ages.append(age)
                        labels.append(verdict.label)
        if back and default is not None:
            is_default = partial(is_same, default)
            defaults_back = bring_back_defaults(self.cases, np.array(back), is_default).tolist()
            self._arrivals += defaults_back
            self.front = min([self.front, *defaults_back])
        for was in were:
            was.report_changes(self.settings, self.on_revision)
        defaults = {one for one in set(labels) if one is not None and is_same(one, default)}
        unusual = [label not in defaults for label in labels]
        if self.settings.label_order == "prediction":
            self.ledger.held += sum(unusual)
        self.clock.labelled(np.array(ages), np.array(unusual, np.bool_))

    def expire(self) -> None:
        """Mark the cases that have passed their deadline."""
        due = self.clock.due(self.settings.label_ttl_seconds)
        if self.earliest_stamp > due or self.settings.paused:
            return
        for block in self.cases:
            columns = block.columns
            if block.earliest_stamp() <= due:
                passed = ~columns["overdue"] & (columns["stamp"] <= due)
                unanswered = passed & (columns["verdict"] == NO_LABEL)
                voided = unanswered & columns["flagged"] & self.settings.void_flagged
                was = counted(block, np.flatnonzero(voided), self.settings)
                columns["overdue"] |= passed
                was.report_changes(self.settings, self.on_revision)
                columns["label_time"][unanswered] = self.now
                block.drop_spent_tokens(self.settings)
                self._arrivals += columns["number"][unanswered].tolist()
                self._count_unlabelled(int(unanswered.sum()))
        self.earliest_stamp = self._find_earliest_stamp()

    def change(self, settings: Settings) -> None:
        """Take on patched settings. A longer deadline opens cases again."""
        before, self.settings = self.settings, settings
        self.pass_time(self.now)
        due = self.clock.due(settings.label_ttl_seconds)
        longer = settings.label_ttl_seconds > before.label_ttl_seconds
        relabelled = default_of(settings) != default_of(before)
        for block in self.cases:
            columns, was = block.columns, statuses(block.columns, before)
            unsure = was.void | relabelled | (columns["flagged"] & settings.void_flagged)
            in_history = counted(
                block, np.flatnonzero(unsure & (columns["verdict"] == NO_LABEL)), before
            )
            if longer:
                columns["overdue"] &= (columns["stamp"] <= due) | columns["in_base"]
            in_history.report_changes(settings, self.on_revision)
            now = statuses(columns, settings)
            altered = (was.default != now.default) | (was.default & relabelled)
            self._count_corrections(int((altered & ~columns["in_base"]).sum()))
            block.changed()
        self.earliest_stamp = self._find_earliest_stamp()
        self.look_again()
        self.expire()

    def hold_back(self, numbers: Numbers, behind_samples: bool) -> None:
        for block, places in self.cases.holding(np.unique(numbers)):
            block.columns["behind_samples"][places] = behind_samples
            block.changed()
            self._arrivals += block.columns["number"][places].tolist()

    def look_again(self) -> None:
        """Find all that waits to be learned, in the order in which it came."""
        waiting = [block.columns[block.waiting(self.settings)] for block in self.cases]
        times = [pair for some in waiting for pair in some[["label_time", "number"]].tolist()]
        self.front, self._arrivals = 0, [number for _, number in sorted(times)]

    def take_ready(self) -> Numbers:
        """The cases whose turn has come to be learned online, in order.

        Under the order `prediction`, a label waits until all earlier cases are closed, since a
        learner that met a week of chargebacks in a row would take everything for fraud.
        """
        arrivals = np.array(list(dict.fromkeys(self._arrivals)), np.int64)
        self._arrivals.clear()
        if self.settings.paused or not self.cases:
            return arrivals[:0]
        in_order, ready = self.settings.label_order == "prediction", [arrivals[:0]]
        if not len(arrivals):
            return self._advance_front() if in_order else arrivals
        for block, places in self.cases.holding(np.sort(arrivals)):
            cases = block.columns[places[block.waiting(self.settings)[places]]]
            ready.append(
                cases["number"][~(cases["predicted"] & in_order | cases["behind_samples"])]
            )
        arrived = arrivals[np.isin(arrivals, np.concatenate(ready))]
        if not in_order:
            return arrived
        ordered = self._advance_front()
        return np.concatenate([arrived, ordered[~np.isin(ordered, arrived)]])

    def ready_in_replay(self) -> Numbers:
        """A history need not wait for live cases that were opened before it, but happened later."""
        settings = self.settings
        blocks = (one for one in self.cases.since(self.front) if one.replayed)
        unsettled = (one for one in blocks if one.counts(settings).open_bytes)
        in_order = settings.label_order == "prediction" and not settings.paused
        return self._up_to_first_open(unsettled if in_order else ())[0]

    def departures(self, most_bytes: float = math.inf) -> Departures:
        """The closed cases and samples that should leave: old ones, and more if room is short."""
        settings, counts = self.settings, self.counts()
        oldest, used = self.clock.reading - settings.keep_seconds, counts.open_bytes
        used += counts.closed_bytes
        excess = used - _FULL_SHARE_KEPT * most_bytes if used > most_bytes else 0.0
        leaving = Departures(*[np.zeros(0, np.int64)] * 2)
        chosen: tuple[list[Numbers], ...] = [leaving.cases], [leaving.samples]
        blocks = [(b, kind) for kind, some in enumerate((self.cases, self.samples)) for b in some]
        for block, kind in sorted(blocks, key=lambda pair: pair[0].columns["stamp"][0]):
            if excess <= 0 and block.columns["stamp"][0] > oldest:
                break
            closed, own = block.columns[block.closed(settings)], block.counts(settings)
            each = own.closed_bytes / max(len(closed), 1)
            crowded = np.arange(len(closed)) * each < excess
            numbers = closed["number"][crowded | (closed["stamp"] <= oldest)]
            chosen[kind].append(numbers)
            excess -= len(numbers) * each
        return Departures(*map(np.concatenate, chosen))

    def remove(self, leaving: Departures, *, erased: bool) -> tuple[list[Block], list[Block]]:
        """Take cases and samples out, and give their blocks."""
        cases, samples = self.cases.remove(leaving.cases), self.samples.remove(leaving.samples)
        if erased:
            self._count_corrections(sum(map(len, cases)))
            for block in cases:
                counted(block, np.arange(len(block)), self.settings).report_erasure(self.on_erasure)
        else:
            gone = [block.counts(self.settings) for block in cases]
            self.ledger.departed = summed([self.ledger.departed, *gone])
        self.earliest_stamp = self._find_earliest_stamp()
        return cases, samples

    def _record_first_labels(
        self, block: Block, places: Places, verdicts: Sequence[Verdict], usual: bool
    ) -> list[float]:
        """What `_record` does for each, in the usual case and far quicker. Gives their ages."""
        columns, now = block.columns, self.now
        labels = [one.label for one in verdicts if one.label is not None]
        codes = {label: block.code_of(label) for label in dict.fromkeys(labels)}
        times = np.minimum([now if one.time is None else one.time for one in verdicts], now)
        ages = np.maximum(self.clock.reading - columns["stamp"][places] - (now - times), 0.0)
        columns["verdict"][places] = [codes[label] for label in labels]
        columns["weight"][places] = [one.weight for one in verdicts]
        columns["label_time"][places] = times
        columns["delay"][places] = ages if usual else math.nan
        block.changed()
        numbers = columns["number"][places].tolist()
        self._arrivals += numbers
        self.ledger.changes += len(places)
        self.front = min(self.front, numbers[0])
        return list(ages.tolist())

    def _record(self, block: Block, place: int, verdict: Verdict) -> bool:
        """False if the case stood so already."""
        case, label = block.columns[place], verdict.label
        code = VOID if verdict.void else NO_LABEL if label is None else block.code_of(label)
        if case["undone_at"]:
            bring_back(block, place)
        elif code == (had := case["verdict"]) or (
            label is not None and had >= 0 and is_same(label, block.labels[had])
        ):
            return False
        number = int(case["number"])
        status, earlier = standing(block, place, self.settings)
        confirmed = label is not None and is_same(label, earlier)
        if status is Status.OPEN or confirmed or (verdict.void and status is Status.VOID):
            self.ledger.changes += 1
        else:
            replaced = Replaced(earlier, float(case["label_time"]), status, code == NO_LABEL)
            block.replaced[number] = [*block.replaced.get(number, ()), replaced]
            self._count_corrections(1)
            # The base cannot forget the earlier label, but a refit can learn this one on top.
            has_features = case["predicted"] or case["verdict"] != UNRECORDED
            if case["in_base"] and label is not None and has_features:
                bring_back(block, place)
        case["verdict"], case["weight"] = code, verdict.weight
        case["label_time"] = self.now if verdict.time is None else min(verdict.time, self.now)
        case["delay"] = math.nan
        block.changed()
        self._arrivals.append(number)
        self.front = min(self.front, number)
        return True

    def _advance_front(self) -> Numbers:
        ready, front = self._up_to_first_open(self.cases.since(self.front))
        self.front = front or self.front
        return ready

    def _up_to_first_open(self, blocks: Iterable[Block]) -> tuple[Numbers, int]:
        """The cases that wait to be learned, up to one that holds them up; and its number."""
        ready, front = [np.zeros(0, np.int64)], 0
        for block in blocks:
            columns = block.columns
            blocking = statuses(columns, self.settings).pending & columns["predicted"]
            blocking = blocking & (columns["learned_at"] == NOT_LEARNED) | columns["behind_samples"]
            stop = int(blocking.argmax()) if blocking.any() else len(block)
            ready.append(columns["number"][:stop][block.waiting(self.settings)[:stop]])
            if stop < len(block):
                return np.concatenate(ready), int(columns["number"][stop])
            front = int(columns["number"][-1]) + 1
        return np.concatenate(ready), front

    def _count_unlabelled(self, count: int) -> None:
        """Without a default label, cases that have no label give a refit nothing new."""
        if self.settings.default_label is not None:
            self.ledger.changes += count

    def _count_corrections(self, count: int) -> None:
        self.ledger.changes += count
        self.ledger.corrections += count

    def _find_earliest_stamp(self) -> float:
        return min((block.earliest_stamp() for block in self.cases), default=math.inf)


def _are_first_labels(block: Block, places: Places, verdicts: Sequence[Verdict]) -> bool:
    """Whether these are many labels, each for a different case that is open."""
    if len(places) < _MANY_LABELS or any(one.label is None or one.void for one in verdicts):
        return False
    first = awaits_label(block, places) & (block.columns["undone_at"][places] == 0)
    return bool(first.all() and np.diff(places).all())
