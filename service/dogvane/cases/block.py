"""A block of consecutive cases: the unit in which cases are held, compressed and stored.

A block has two parts. Its rows are written once. Its columns say how each case stands, and are
written again whenever one of them changes.
"""

import math
from enum import StrEnum
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.cases.rows import CaseRows, Places, compressed, decompressed, joined_rows, rows_in
from dogvane.errors import UnreadableModel
from dogvane.samples.labels import Label
from dogvane.settings import Settings

MOST_CASES = 1024
MOST_BYTES = 1 << 20
SERVED_NUMBERS = 4
INDEX_BYTES = 24
"""What the store spends on finding one case by its id."""

NO_LABEL, VOID, UNRECORDED = -1, -2, -3
"""Values of the column `verdict`. UNRECORDED is a label that was learned before cases were kept."""
NOT_LEARNED = -1

COLUMNS = np.dtype(
    [
        ("number", "<i8"),  # Rises from each case to the next.
        ("time", "<f8"),  # When it was opened, in Unix seconds.
        ("stamp", "<f8"),  # The deadline clock's reading at that time.
        ("size", "<u4"),  # Its bytes before compression.
        ("predicted", "?"),  # False for a plain sample, and where a label brought the features.
        ("flagged", "?"),  # Whether it was predicted to be of the positive class.
        ("served", "<f2", (SERVED_NUMBERS,)),  # What a refit needs of the served prediction.
        ("verdict", "<i2"),  # An index into the block's labels, or one of the values above.
        ("weight", "<f8"),
        ("label_time", "<f8"),  # When it got its verdict or its default.
        ("delay", "<f4"),  # Its age when its label came.
        ("overdue", "?"),  # Whether it has passed its deadline.
        ("behind_samples", "?"),  # Its label waits for samples that a pause has kept back.
        ("learned_at", "<i8"),  # The model's version just after its online step.
        ("counted_at", "<i8"),  # Its place among the rows of the rolling metrics, or 0.
        ("counted_as", "<i2"),  # The class that they have counted it as.
        ("in_base", "?"),  # Refits pass it over: the base model stands for it.
        ("undone_at", "<i8"),  # The version of the rollback that took it out of the model, or 0.
    ]
)
Columns = NDArray[Any]
Mask = NDArray[np.bool_]


class Status(StrEnum):
    OPEN = "open"
    LABELLED = "labelled"
    DEFAULT = "default"
    VOID = "void"


class Replaced(msgspec.Struct, frozen=True):
    """What a case had until a later request changed it."""

    label: Label | None
    time: float
    status: Status
    withdrawn: bool = False
    """Whether that request withdrew it, after which the case takes any label again."""


class Statuses(NamedTuple):
    """A mask for each status. They follow from the settings, so a patch changes them at once."""

    labelled: Mask
    default: Mask
    void: Mask
    pending: Mask
    """Open, and within the deadline."""
    dropped: Mask
    """Open, but past the deadline with no default to give."""

    def of(self, status: Status) -> Mask:
        return self.pending | self.dropped if status is Status.OPEN else getattr(self, status.value)


def statuses(columns: Columns, settings: Settings) -> Statuses:
    verdict = columns["verdict"]
    unanswered = verdict == NO_LABEL
    expired = unanswered & columns["overdue"]
    void = (verdict == VOID) | (expired & columns["flagged"] & settings.void_flagged)
    default = expired & ~void & columns["predicted"] & (settings.default_label is not None)
    labelled = ~unanswered & ~void
    return Statuses(labelled, default, void, unanswered & ~expired, expired & ~void & ~default)


class Counts(NamedTuple):
    kept: int = 0
    pending: int = 0
    held: int = 0
    defaulted: int = 0
    corrected: int = 0
    void: int = 0
    dropped: int = 0
    open_bytes: int = 0
    """Of the cases that must stay: those that are pending or held."""
    closed_bytes: int = 0


def summed(counts: list[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def new_columns(count: int) -> Columns:
    """Of cases that are open, and of which nothing else is known yet."""
    return _BLANK.repeat(count)


_BLANK = np.zeros(1, COLUMNS)
_BLANK["served"] = _BLANK["label_time"] = _BLANK["delay"] = math.nan
_BLANK["verdict"], _BLANK["weight"], _BLANK["learned_at"] = NO_LABEL, 1.0, NOT_LEARNED


class _PackedColumns(msgspec.Struct, array_like=True):
    columns: bytes
    """Byte by byte across the cases, since bytes in the same place compress well together."""
    tokens: list[bytes]
    labels: list[Label]
    replaced: dict[int, list[Replaced]]
    replayed: bool


class Block:
    """Whoever changes `columns`, `tokens` or `replaced` calls `changed` afterwards."""

    def __init__(self, rows: CaseRows | bytes, columns: Columns, tokens: list[bytes]) -> None:
        self.content = rows
        """The rows, compressed once they have been saved. It is replaced, and never changed."""
        self.columns = columns
        self.tokens = tokens
        """For each case's online step, from `Model.serve`. Emptied once it is not needed."""
        self.labels: list[Label] = []
        self.replaced: dict[int, list[Replaced]] = {}
        """By the case's number, oldest first."""
        self.replayed = False
        """Whether its cases came from a replay of history."""
        self._packed: bytes | None = None
        self._counts: Counts | None = None
        self._earliest_stamp: float | None = None

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def rows(self) -> CaseRows:
        return rows_in(self.content) if isinstance(self.content, bytes) else self.content

    def changed(self) -> None:
        self._packed = self._counts = self._earliest_stamp = None

    def earliest_stamp(self) -> float:
        """Of the cases that are within their deadline; infinite if there are none."""
        if self._earliest_stamp is None:
            stamps = self.columns["stamp"][~self.columns["overdue"]]
            self._earliest_stamp = float(stamps.min(initial=math.inf))
        return self._earliest_stamp

    def drop_spent_tokens(self, settings: Settings) -> None:
        """A closed case needs no token, which would be a third of its size."""
        closed = self.closed(settings).tolist()
        self.tokens = [b"" if done else one for one, done in zip(self.tokens, closed, strict=True)]
        self.changed()

    def code_of(self, label: Label) -> int:
        """The value of `verdict` that stands for a label."""
        if label not in self.labels:
            self.labels.append(label)
        return self.labels.index(label)

    def room_for(self, rows: CaseRows, sizes: NDArray[np.uint32]) -> int:
        """How many of these rows it can still take."""
        if len(self) >= MOST_CASES or not self.rows.is_like(rows):
            return 0
        return min(MOST_CASES - len(self), _fitting(sizes, int(self.columns["size"].sum())))

    def extend(self, other: "Block") -> None:
        codes = np.array([*map(self.code_of, other.labels), UNRECORDED, VOID, NO_LABEL])
        added = other.columns.copy()
        added["verdict"] = codes[added["verdict"]]
        self.content = joined_rows([self.rows, other.rows])
        self.columns = np.concatenate([self.columns, added], dtype=COLUMNS)
        self.tokens += other.tokens
        self.replaced |= other.replaced
        self.changed()

    def take(self, places: Places) -> "Block":
        """A new block with the cases at these places."""
        tokens = [self.tokens[at] for at in places.tolist()]
        part = Block(self.rows.take(places), self.columns[places], tokens)
        part.labels, part.replayed = list(self.labels), self.replayed
        if self.replaced:
            numbers = self.replaced.keys() & set(part.columns["number"].tolist())
            part.replaced = {number: self.replaced[number] for number in sorted(numbers)}
        return part

    def renumber(self, first: int) -> None:
        old, new = self.columns["number"].tolist(), range(first, first + len(self))
        moved = dict(zip(old, new, strict=True))
        self.replaced = {moved[n]: earlier for n, earlier in self.replaced.items() if n in moved}
        self.columns["number"] = new
        self.changed()

    def snapshot(self) -> "Block":
        """A copy that later changes do not reach, for work on another thread."""
        twin = Block(self.content, self.columns.copy(), list(self.tokens))
        twin.labels, twin.replayed = list(self.labels), self.replayed
        twin.replaced, twin._packed = dict(self.replaced), self._packed
        return twin

    def waiting(self, settings: Settings) -> Mask:
        """The cases that have a label or a default, and have yet to be learned online."""
        now, columns = statuses(self.columns, settings), self.columns
        unlearned = (columns["learned_at"] == NOT_LEARNED) & ~columns["in_base"]
        waiting: Mask = (now.labelled | now.default) & unlearned
        return waiting

    def closed(self, settings: Settings) -> Mask:
        """The cases that may leave: neither pending nor waiting to be learned."""
        return np.logical_not(statuses(self.columns, settings).pending | self.waiting(settings))

    def counts(self, settings: Settings) -> Counts:
        """They are remembered, so call `changed` after a change of the settings too."""
        if self._counts is None:
            now, sizes = statuses(self.columns, settings), self.columns["size"]
            waiting = self.waiting(settings)
            staying = now.pending | waiting
            closed_bytes = int(sizes[~staying].sum())
            if self._packed is not None and isinstance(self.content, bytes):
                stored = len(self.content) + len(self._packed) + INDEX_BYTES * len(self)
                closed_bytes = closed_bytes * stored // max(int(sizes.sum()), 1)
            self._counts = Counts(
                kept=len(self),
                pending=int(now.pending.sum()),
                held=int((waiting & now.labelled).sum()),
                defaulted=int(now.default.sum()),
                corrected=len(self.replaced),
                void=int(now.void.sum()),
                dropped=int(now.dropped.sum()),
                open_bytes=int(sizes[staying].sum()),
                closed_bytes=closed_bytes,
            )
        return self._counts

    def packed(self) -> tuple[bytes, bytes]:
        """The rows and the columns, each compressed. A part that has not changed costs nothing."""
        if not isinstance(self.content, bytes):
            self.content = compressed(self.content.packed())
        if self._packed is None:
            across = self.columns.view(np.uint8).reshape(len(self), -1).T.tobytes()
            self._packed = compressed(
                _PackedColumns(across, self.tokens, self.labels, self.replaced, self.replayed)
            )
            self._counts = None
        return self.content, self._packed

    @classmethod
    def unpacked(cls, rows: bytes, columns: bytes) -> Self:
        try:
            found = msgspec.msgpack.decode(decompressed(columns), type=_PackedColumns)
            across = np.frombuffer(found.columns, np.uint8).reshape(COLUMNS.itemsize, -1)
        except ValueError as error:
            raise UnreadableModel(f"stored cases are corrupt: {error}") from None
        block = cls(rows, across.T.copy().view(COLUMNS).ravel(), found.tokens)
        verdicts = block.columns["verdict"]
        known = (verdicts >= UNRECORDED) & (verdicts < len(found.labels))
        if not 0 < len(block) == len(found.tokens) or not known.all():
            raise UnreadableModel("stored cases are corrupt: their columns do not fit together")
        block.labels, block.replaced, block.replayed = found.labels, found.replaced, found.replayed
        block._packed = columns
        return block


def awaits_label(block: Block, places: Places) -> Mask:
    """Which of these cases were predicted, have no verdict, and are within their deadline."""
    columns = block.columns
    waits: Mask = (columns["verdict"][places] == NO_LABEL) & columns["predicted"][places]
    waits &= ~columns["overdue"][places]
    return waits


def room_in_new_block(sizes: NDArray[np.uint32]) -> int:
    return max(1, min(MOST_CASES, _fitting(sizes, 0)))


def _fitting(sizes: NDArray[np.uint32], used_bytes: int) -> int:
    return int(sizes[:MOST_CASES].cumsum().searchsorted(MOST_BYTES - used_bytes, side="right"))
