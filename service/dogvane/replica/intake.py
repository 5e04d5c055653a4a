"""Taking samples in. Small requests that arrive together are checked and stored as one entry."""

from collections.abc import Awaitable, Callable

from dogvane.config import Config
from dogvane.features.schema import settings_for
from dogvane.model.model import Model
from dogvane.model.validation import parse_settings
from dogvane.owner.journal import Journal, Record, change_of
from dogvane.replica.merging import Merger
from dogvane.samples.batch import Batch
from dogvane.samples.building import Sample, batch_of
from dogvane.store.appending import Addition, Key
from dogvane.store.calls import Missing
from dogvane.stored.batches import pack_batch
from dogvane.stored.entries import Kind


class Intake:
    def __init__(
        self, journal: Journal, config: Config, create: Callable[[str, Model], Awaitable[bool]]
    ) -> None:
        self._journal = journal
        self._config = config
        self._create = create
        self.merger = Merger(self._store_together)
        """For small requests with no idempotency key, by name and by whether they wait."""

    async def store(
        self, name: str, batch: Batch, payload: bytes, key: Key | None, awaited: bool
    ) -> str:
        """Store a batch, given with its packed form, as an entry of its own."""

        async def make(record: Record) -> Addition:
            return Addition(Kind.BATCH, payload, change=change_of(record.schema.check(batch)))

        try:
            receipt = await self._journal.append(name, make, key, awaited=awaited, batch=batch)
        except Missing:
            if not self._config.auto_create:
                raise
            limits = self._config.limits
            model = Model(parse_settings(settings_for(batch), limits), limits)
            model.schema.check(batch)  # A request that is refused creates nothing.
            await self._create(name, model)
            receipt = await self._journal.append(name, make, key, awaited=awaited, batch=batch)
        return receipt.position

    async def _store_together(self, key: tuple[str, bool], samples: list[Sample]) -> str:
        (name, awaited), batch = key, batch_of(samples)
        return await self.store(name, batch, pack_batch(batch), None, awaited)
