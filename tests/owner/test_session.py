import asyncio
import contextlib

import numpy as np
import pytest

from dogvane.cases.learner import CaseLearner
from dogvane.cases.service.writer import CaseWriter
from dogvane.config import Config
from dogvane.errors import StoreUnavailable
from dogvane.formats.bodies.rows import Rows
from dogvane.formats.saved.models import pack_model
from dogvane.intake.pipeline import Intake
from dogvane.journal.journal import Journal
from dogvane.loops import stop
from dogvane.owner.fold import Fold
from dogvane.owner.pause import Place
from dogvane.owner.session import Session, Surroundings
from dogvane.samples.batch import Batch, Dense, Labels
from dogvane.store.address import parse_address
from dogvane.store.link import Link
from dogvane.store.tenure import Cursor, Tenure
from dogvane.telemetry import Telemetry
from tests.support.models import make


async def test_a_heartbeat_waits_behind_few_reads_however_many_models_wake():
    class Unanswered:
        name, reads = "m", 0

        async def read(self, _cursor):
            self.reads += 1
            await asyncio.Event().wait()

    store, fold = Unanswered(), Fold(CaseLearner(make(rule="normalized")), 0, "g")
    journal = Journal(None, "first", Config())
    around = Surroundings(Config(), journal, CaseWriter(journal), None, None, None)
    sessions = [Session(store, around, fold, Place(Cursor())) for _ in range(3000)]
    steps = [asyncio.create_task(session.step()) for session in sessions]
    await asyncio.sleep(0)
    await stop(*steps)
    assert 0 < store.reads < 500


@pytest.fixture
def node(start_redis):
    return start_redis()


@pytest.fixture
async def link(node):
    link = Link(parse_address(node.url), 60)
    await link.open()
    yield link
    await link.close()


@pytest.mark.parametrize("arrives", [False, True])
async def test_a_commit_that_fails_beside_a_page_loses_nothing_and_repeats_nothing(link, arrives):
    """With a long backlog, each checkpoint is sent while the next page is being learned."""
    config, unbroken = Config(checkpoint_bytes=1), make(rule="normalized")
    journal = Journal(link, "first", config)
    await journal.create("m", unbroken)
    for seed in range(6):
        values = np.random.default_rng(seed).normal(size=(300_000, 2))
        batch = Batch(Dense(values), Labels((values[:, 0] > 0).astype(np.uint8)))
        await Intake(CaseWriter(journal), None, None, None).append(
            "m", Rows(True, laid_out=batch), None, False
        )
        unbroken.learn(batch)
    around = Surroundings(config, journal, CaseWriter(journal), Telemetry(), lambda *_: None, None)
    tenure = await Tenure(link, "m", "first").claim("")
    session, commit, beside = await Session.load(tenure, around), tenure.commit, []

    async def failing(what):
        beside.append(session.fold._lock.locked())
        if len(beside) % 2 == 0:
            return await commit(what)
        if arrives:
            await commit(what)
        raise StoreUnavailable("the reply was lost")

    tenure.commit = failing
    for _ in range(6):
        with contextlib.suppress(StoreUnavailable):
            await session.step()
        heir = await Session.load(tenure, around)
        assert heir.fold.model.samples == 300_000 * heir.progress.cursor.consumed
    assert beside[:2] == [True, True]
    assert heir.fold.model.samples > 0
    assert pack_model(session.fold.model) == pack_model(unbroken)
