"""The one value that every body of samples, or of rows to predict, is decoded to."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from operator import attrgetter

import msgspec

from dogvane.features.ignored import json_without_ignored, without_ignored
from dogvane.features.schema import Schema
from dogvane.samples.batch import Batch
from dogvane.samples.rows import rows_of
from dogvane.samples.sample import Sample, batch_of

_encode = msgspec.json.Encoder().encode


class Body(msgspec.Struct, gc=False):
    """A request's body, and what says how to read it."""

    data: bytes
    media_type: str = "application/json"
    query: Mapping[str, str] = {}
    """The query parameters, of which only tables make use."""


class SentRow(msgspec.Struct, gc=False):
    """A row that has an id."""

    row: int
    """Its index in the batch."""
    id: str
    features: bytes
    """Its features as JSON text."""


class Rows(msgspec.Struct, gc=False):
    """A batch, and what the sender said about its rows that a batch does not hold."""

    labelled: bool
    samples: Sequence[Sample] = ()
    """The rows as objects. A block, a table or a scanned body has none: see `with_ids`."""
    laid_out: Batch | None = None
    """None until `batch` is first read. Small requests are merged before that, which is cheaper."""
    sent: Sequence[SentRow] | None = None
    """The rows that have ids, where `samples` does not hold them as they were sent."""
    single: bool = False
    """Whether the body was one object and no list, so that the reply is one object too."""
    notes: Sequence[str] = ()
    """For the sender of a table: how it was read."""
    slow: bool = False
    """Whether work on the rows should be kept off the event loop."""
    read_only: bool = False
    """Whether the sender may only read, so that the rows must not count towards any alarm."""
    read_from: tuple[Body, Schema] | None = None
    """Set for a table that was read by a cached schema, in case that turns out to be outdated."""

    @staticmethod
    def merged(parts: Sequence["Rows"]) -> "Rows":
        """The samples of several small requests, end to end."""
        samples = [sample for part in parts for sample in part.samples]
        return Rows(parts[0].labelled, samples, read_only=parts[0].read_only)

    @property
    def batch(self) -> Batch:
        """The rows in columns. Raises InvalidSample if one of their values is not allowed."""
        if self.laid_out is None:
            self.laid_out = batch_of(self.samples, self.labelled)
        return self.laid_out

    @property
    def has_ids(self) -> bool:
        if self.single:
            return self.samples[0].id is not None
        return bool(self.sent) or any(sample.id is not None for sample in self.samples)

    def with_ids(self, schema: Schema) -> Sequence[SentRow]:
        """The rows that have ids, without the features that the schema ignores."""
        if self.sent is None:
            return [
                SentRow(row, str(sample.id), _encode(without_ignored(sample.features, schema)))
                for row, sample in enumerate(self.samples)
                if sample.id is not None
            ]
        if not schema.ignored:
            return self.sent
        return [SentRow(s.row, s.id, json_without_ignored(s.features, schema)) for s in self.sent]

    def part(self, start: int, stop: int) -> "Rows":
        if start == 0 and stop >= len(self):
            return self
        part = Rows(self.labelled, self.samples[start:stop], rows_of(self.batch, start, stop))
        part.read_only = self.read_only
        if self.sent is not None:
            first, last = (
                bisect_left(self.sent, at, key=attrgetter("row")) for at in (start, stop)
            )
            part.sent = [SentRow(s.row - start, s.id, s.features) for s in self.sent[first:last]]
        return part

    def __len__(self) -> int:
        return len(self.samples or self.batch)
