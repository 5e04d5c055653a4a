"""Merging small requests with labels, so that they share one script and one stream entry."""

from collections.abc import Awaitable, Sequence

from dogvane.cases.service.labels import Labelled, take_labels, take_together
from dogvane.cases.service.writer import CaseWriter
from dogvane.formats.bodies.labels import LateLabel
from dogvane.intake.merger import MOST_MERGED, Merger
from dogvane.store.cases import IDS_PER_CALL
from dogvane.store.stream import Key

_FEW_LABELS = IDS_PER_CALL // MOST_MERGED


class LabelIntake:
    def __init__(self, writer: CaseWriter) -> None:
        self._writer = writer
        self._merger = Merger[tuple[str, bool], Sequence[LateLabel], Labelled](self._take_merged)

    def take(
        self, name: str, labels: Sequence[LateLabel], key: Key | None, awaited: bool
    ) -> Awaitable[Labelled]:
        plain = len(labels) <= _FEW_LABELS and all(
            one.features is None and one.time is None for one in labels
        )
        if plain and key is None:
            return self._merger.add((name, awaited), labels)
        return take_labels(self._writer, name, labels, key, awaited)

    async def _take_merged(
        self, group: tuple[str, bool], requests: list[Sequence[LateLabel]]
    ) -> list[Labelled]:
        name, awaited = group
        return await take_together(self._writer, name, requests, awaited)
