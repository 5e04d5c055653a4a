import asyncio
import threading

import pytest

from dogvane.errors import InvalidSample
from dogvane.model.model import Model
from dogvane.owner.guarded import Guarded
from dogvane.samples.building import Sample, batch_of
from dogvane.settings import Settings
from dogvane.stored.models import pack_model

ROWS = [Sample({"size": n % 7, "shop": f"s{n % 300}"}, n % 2) for n in range(2000)]


async def test_a_prediction_is_let_in_between_slices_which_change_no_bit():
    whole, guarded, asked = Model(Settings()), Guarded(Model(Settings()), 0), threading.Event()
    whole.learn(batch_of(ROWS))

    def learn(_):
        asked.wait()
        guarded.learn(batch_of(ROWS))

    learning = asyncio.create_task(guarded.use(learn, long=True))
    glance = asyncio.create_task(guarded.glance(lambda model: model.samples))
    await asyncio.sleep(0)
    asked.set()
    assert 0 < await glance < len(ROWS)
    await learning
    assert pack_model(guarded.model) == pack_model(whole)


async def test_a_batch_is_refused_whole_even_in_slices():
    guarded = Guarded(Model(Settings()), 0)
    guarded.learn(batch_of(ROWS[:1]))
    await guarded.glance(lambda model: None)
    with pytest.raises(InvalidSample):
        guarded.learn(batch_of([*ROWS, Sample({"size": "large"}, 1)]))
    assert guarded.model.samples == 1
