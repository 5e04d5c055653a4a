import asyncio
import json
import threading

import pytest

from dogvane.errors import InvalidSample
from dogvane.formats.bodies.json_scanner import scan_samples
from dogvane.formats.saved.models import pack_model
from dogvane.journal.guarded import Guarded
from dogvane.model.model import Model
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Settings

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


@pytest.mark.parametrize("most_features", [6, 1000])
async def test_slices_of_scanned_events_that_add_no_feature_change_no_bit(most_features):
    def event(n):
        usual = {"size": n % 7, "note": f"word{n} é{n % 5} and more", "tags": [f"t{n % 9}"]}
        return usual | {f"rare{n // 150}": [n, "x"][n // 150 % 2]} if n % 3 else {}

    rows = [{"features": event(n), "label": "abc"[n // 50 % 3]} for n in range(900)]
    batch = scan_samples(json.dumps(rows).encode(), lines=False, labelled=True, on_loop=False).batch
    whole, sliced = (
        Model(Settings(classes="open"), Limits(max_features=most_features)) for _ in range(2)
    )
    guarded = Guarded(sliced, 0)
    for _ in range(2):
        await guarded.glance(lambda model: None)
        whole.learn(batch)
        guarded.learn(batch)
    assert pack_model(sliced) == pack_model(whole)


async def test_a_batch_is_refused_whole_even_in_slices():
    guarded = Guarded(Model(Settings()), 0)
    guarded.learn(batch_of(ROWS[:1]))
    await guarded.glance(lambda model: None)
    with pytest.raises(InvalidSample):
        guarded.learn(batch_of([*ROWS, Sample({"size": "large"}, 1)]))
    assert guarded.model.samples == 1
