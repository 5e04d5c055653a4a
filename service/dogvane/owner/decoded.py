"""Large batches on their way from this replica's intake to its own learner.

They are stored in Redis like any other. Having them here only saves reading them back.
"""

from dogvane.samples.batch import Batch

_MOST_BYTES = 64 << 20


class Shelf:
    def __init__(self) -> None:
        self._batches: dict[str, dict[str, tuple[Batch, int]]] = {}
        self._bytes = 0

    def open(self, name: str) -> None:
        self.close(name)
        self._batches[name] = {}

    def close(self, name: str) -> None:
        self._bytes -= sum(size for _, size in self._batches.pop(name, {}).values())

    def put(self, name: str, blob: str, batch: Batch, size: int) -> None:
        if name in self._batches and self._bytes + size <= _MOST_BYTES:
            self._batches[name][blob] = batch, size
            self._bytes += size

    def take(self, name: str, blob: str) -> Batch | None:
        batch, size = self._batches.get(name, {}).pop(blob, (None, 0))
        self._bytes -= size
        return batch
