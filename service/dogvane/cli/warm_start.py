"""`dogvane feed --time`: replays a history into a live model as cases.

The events and their labels are sorted into one timeline, which is sent in short stretches. So each
event is scored with only the labels that had come by then, and the cases whose labels have not
come yet stay open.
"""

import math
import secrets
import time
from collections import Counter
from collections.abc import Callable, Iterator

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from dogvane.cli.options import Failure
from dogvane.cli.output import counted, echo, warn
from dogvane.cli.progress import progress_bar
from dogvane.errors import quoted
from dogvane.formats.bodies.encoder import samples_of
from dogvane.formats.files.options import InvalidLine
from dogvane.formats.files.reader import SampleFile
from dogvane.samples.values import id_fault
from dogvane_client import (
    Client,
    Conflict,
    DogvaneError,
    Forbidden,
    InvalidInput,
    State,
    TooLarge,
    Unauthorized,
)
from dogvane_client.shapes import Label, PastCase, PastLabel, ReplayReceipt

STRETCHES = 500
"""Each costs a round trip. With more of them, a label reaches the model closer to its own time."""
SHORTEST_STRETCH = 20
LONGEST_STRETCH = 10_000
CLOCK_SLACK_SECONDS = 86_400
"""A time without a zone is read as UTC, so a recent event may seem to be hours in the future."""


class Timeline:
    """A file's events and labels, in the order in which they happened."""

    def __init__(self, file: SampleFile, label_delay_seconds: float | None) -> None:
        """Raises `InvalidLine` for an event in the future, and for a bad or repeated id."""
        self._features: list[bytes] = []
        self._labels: list[tuple[Label, float]] = []
        self._has_entities = False
        ids: list[str] = []
        columns = []
        for part in file.parts():
            assert part.times is not None
            for sample in samples_of(part.batch):
                assert sample.label is not None
                self._features.append(msgspec.json.encode(sample.features))
                self._labels.append((sample.label, sample.weight))
            ids += part.ids or ()
            arrivals = part.label_times
            if arrivals is None:
                arrivals = part.times + (label_delay_seconds or 0.0)
            if part.has_label is not None:
                arrivals = np.where(part.has_label, arrivals, np.nan)
            columns.append((part.times, arrivals, part.lines))
        times, arrivals, lines = map(np.concatenate, zip(*columns, strict=True))
        now = time.time()
        if (future := times > now + CLOCK_SLACK_SECONDS).any():
            raise InvalidLine("this time is in the future", int(lines[future.argmax()]), file.time)
        self._ids = _checked(ids, lines) if ids else list(_made_up_ids(self._features, times))
        arrived = arrivals <= max(now, times.max())
        self._labels_to_come = int((~arrived & ~np.isnan(arrivals)).sum())
        # A moment below `file.rows` is that row's event, and the others are the rows' labels.
        self._times = np.concatenate([times, np.where(arrived, arrivals, np.nan)])
        # Among equal times, a label comes first, unless it must follow its own event.
        rows = np.arange(len(times))
        ties = np.concatenate([rows, np.where(arrivals == times, rows + 0.5, -1)])
        self._moments = np.lexsort((ties, self._times))[: len(times) + arrived.sum()]

    def replay(self, client: Client, model: str, key: str | None, paused: bool) -> State:
        """Send it all, say what became of it, and return the model's state after a refit."""
        key, counts = key or secrets.token_hex(6), Counter[str]()
        settings = client.state(model)["settings"]
        self._has_entities = bool(settings.get("entities"))
        self._skip_what_has_left(client, model, settings.get("keep_cases_seconds") or math.inf)
        try:
            with progress_bar("replaying") as progress:
                for receipt in self._send(client, model, key, not paused, progress):
                    counts.update(
                        {name: receipt[name] for name in ("opened", "accepted", "unstored")}
                    )
        except (KeyboardInterrupt, DogvaneError) as error:
            refused = isinstance(error, InvalidInput | Forbidden | Unauthorized)
            if isinstance(error, Conflict) or (refused and not counts):
                raise
            raise Failure(
                f"{str(error) or 'interrupted'}; after {counted(counts['opened'], 'case')}, run the"
                f" command again with --key {key} to send the rest, and none twice"
            ) from None
        opened, labels = counted(counts["opened"], "case"), counted(counts["accepted"], "label")
        echo(f"replayed {opened} and {labels}", err=True)
        if passed_over := len(self._ids) - counts["opened"] - counts["unstored"]:
            echo(f"note: the model had {passed_over:,} of these cases already", err=True)
        if self._labels_to_come:
            early = counted(self._labels_to_come, "label")
            echo(f"note: left out {early} not due yet; send them with `dogvane label`", err=True)
        if unstored := counts["unstored"]:
            warn(f"there was no room for {counted(unstored, 'case')} (--max-pending-bytes)")
        refits = not paused and settings.get("refit") != "never"
        return client.refit(model) if refits else client.state(model)

    def _skip_what_has_left(self, client: Client, model: str, keep_seconds: float) -> None:
        """If this history was fed before, its oldest cases are in the base, and have no ids."""
        oldest = next(iter(client.cases(model, page_size=1)), None)
        if oldest is not None and oldest["id"] in self._ids:
            times = self._times[: len(self._ids)]
            before = times < times[self._ids.index(oldest["id"])]
            if (times[before] <= time.time() - keep_seconds).all():
                self._moments = self._moments[~before[self._moments % len(times)]]

    def _send(
        self, client: Client, model: str, key: str, wait: bool, progress: Callable[[int, int], None]
    ) -> Iterator[ReplayReceipt]:
        """Send one stretch after another, and yield the reply to each."""
        length = min(max(2 * len(self._ids) // STRETCHES, SHORTEST_STRETCH), LONGEST_STRETCH)
        done = 0
        while done < len(self._moments):
            cases, labels, earlier = self._stretch(self._moments[done : done + length])
            # On a later run more labels may have come, and a stretch that differs is a new request.
            digest = xxhash.xxh3_64_hexdigest(msgspec.json.encode([cases, labels]))
            try:
                yield client.replay(
                    model, cases, labels, earlier=earlier, wait=wait, key=f"{key}:{digest}"
                )
            except TooLarge:
                if length == 1:
                    raise
                length //= 2
            else:
                done += len(cases) + len(labels)
                progress(done, len(self._moments))

    def _stretch(
        self, moments: NDArray[np.intp]
    ) -> tuple[list[PastCase], list[PastLabel], list[PastCase]]:
        """Its cases, its labels, and the earlier cases that those labels are for."""
        count = len(self._ids)
        opened, labelled, labels = moments[moments < count], moments[moments >= count] - count, []
        for row in labelled.tolist():
            (label, weight), when = self._labels[row], self._times.item(count + row)
            labels.append(PastLabel(id=self._ids[row], label=label, weight=weight, time=when))
        earlier = np.setdiff1d(labelled, opened) if self._has_entities else labelled[:0]
        return [*map(self._case, opened)], labels, [*map(self._case, earlier)]

    def _case(self, row: int) -> PastCase:
        features = msgspec.json.decode(self._features[row])
        return PastCase(id=self._ids[row], features=features, time=self._times.item(row))


def _checked(ids: list[str], lines: NDArray[np.int64]) -> list[str]:
    first_lines: dict[str, int] = {}
    for given, line in zip(ids, lines.tolist(), strict=True):
        if fault := id_fault(given):
            raise InvalidLine(fault, line)
        if given in first_lines:
            raise InvalidLine(f"the id {quoted(given)} is on line {first_lines[given]} too", line)
        first_lines[given] = line
    return ids


def _made_up_ids(features: list[bytes], times: NDArray[np.float64]) -> Iterator[str]:
    """Ids that depend only on the rows, so that feeding a file again opens no case twice."""
    seen = Counter[str]()
    for event, when in zip(features, times.tolist(), strict=True):
        digest = xxhash.xxh3_64_hexdigest(b"%r %s" % (when, event))
        yield f"{digest}-{seen[digest]}" if digest in seen else digest
        seen[digest] += 1
