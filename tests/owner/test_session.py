import asyncio

from dogvane.config import Config
from dogvane.owner.applying import Fold
from dogvane.owner.pausing import Place
from dogvane.owner.session import Session, Surroundings
from dogvane.store.owning import Cursor
from dogvane.waking import stop
from tests.support.models import make


async def test_a_heartbeat_waits_behind_few_reads_however_many_models_wake():
    class Unanswered:
        name, reads = "m", 0

        async def read(self, _cursor):
            self.reads += 1
            await asyncio.Event().wait()

    store, fold = Unanswered(), Fold(make(rule="normalized"), 0, "g")
    around = Surroundings(Config(), None, None, None, None)
    sessions = [Session(store, around, fold, Place(Cursor())) for _ in range(3000)]
    steps = [asyncio.create_task(session.step()) for session in sessions]
    await asyncio.sleep(0)
    await stop(*steps)
    assert 0 < store.reads < 500
