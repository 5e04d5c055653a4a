import asyncio
import json
import random
import threading
import time

import pytest

from dogvane.errors import InvalidSample
from dogvane.formats.bodies.json_scanner import scan_samples
from dogvane.formats.saved.models import pack_model
from dogvane.journal.guarded import Guarded
from dogvane.model.model import Model
from dogvane.model.serving import serving_copy
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of
from dogvane.settings import Settings
from tests.support.models import make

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
        guarded.learn(batch_of([*ROWS, Sample({"size": 1}, 7)]))
    assert guarded.model.samples == 1


ASKED = batch_of([Sample({"size": 3, "shop": f"s{n}"}) for n in (1, 250, 999)], labelled=False)
LISTED = [Sample([n % 7, n % 3], n % 2) for n in range(400)]


@pytest.mark.parametrize("rule", ["auto", "forest", "normalized"])
@pytest.mark.parametrize("kind", ["events", "lists"])
async def test_a_copy_predicts_during_long_learning_and_the_model_right_after(rule, kind):
    rows = ROWS[:400] if kind == "events" else LISTED
    asked = ASKED if kind == "events" else batch_of(LISTED[:3], labelled=False)
    guarded, whole = Guarded(make(rule=rule), 0), make(rule=rule)
    learned, answered = threading.Event(), threading.Event()

    def answers(model):
        return model.serve(asked, explain=True)

    def learn_slowly(_):
        guarded.learn(batch_of(rows[:200]))
        until = time.thread_time() + 0.07
        while time.thread_time() < until:
            pass

    def learn_and_stall(_):
        guarded.learn(batch_of(rows[200:]))
        learned.set()
        assert answered.wait(60)

    await guarded.use(learn_slowly, long=True)
    before = answers(guarded.model)
    await guarded.glance(lambda model: None)
    learning = asyncio.create_task(guarded.use(learn_and_stall, long=True))
    try:
        await asyncio.to_thread(learned.wait, 60)
        assert (guarded.model.version, guarded.serving_version) == (400, 200)
        assert await guarded.glance(answers) == await guarded.glance(answers, long=True) == before
    finally:
        answered.set()
    await learning
    whole.learn(batch_of(rows))
    assert await guarded.glance(answers) == answers(whole) != before
    assert pack_model(guarded.model) == pack_model(whole)


@pytest.mark.parametrize("rule", ["auto", "forest"])
async def test_predictions_and_a_report_or_checkpoint_go_on_side_by_side_and_stay_exact(rule):
    guarded, stop = Guarded(make(rule=rule, classes="open"), 0), threading.Event()
    guarded.learn(batch_of([Sample(row.features, "abc"[n % 3]) for n, row in enumerate(ROWS)]))

    def saved(model):
        return model.weights(), pack_model(model)

    def predicted(model):
        return model.predict(ASKED, explain=True)

    def save_until_stopped(model):
        rounds = 0
        while not stop.is_set() or rounds < 20:
            assert saved(model) == alone
            rounds += 1

    alone, expected = saved(guarded.model), predicted(guarded.model)
    saving = asyncio.create_task(guarded.read(save_until_stopped, long=True))
    await asyncio.sleep(0)
    try:
        async with asyncio.timeout(60):
            for turn in range(100):
                assert await guarded.glance(predicted, long=turn % 10 == 0) == expected
    finally:
        stop.set()
    await saving


@pytest.mark.parametrize("rule", ["auto", "forest"])
def test_a_copy_explains_a_missing_feature_whatever_the_model_does_next(rule):
    model, rng, rows = make(rule=rule), random.Random(0), []
    for n in range(8000):
        code = {"code": rng.random()} if n % 25 else {}
        rows.append(Sample({"size": rng.random()} | code, rng.random() < (0.02 if code else 0.4)))
    model.learn(batch_of(rows))
    asked = batch_of(rows[:3], labelled=False)
    twin, expected = serving_copy(model), model.predict(asked, explain=True)
    assert "code (missing)" in [one.feature for one in expected[0].contributions]
    model.learn(batch_of(rows[1:200]))
    assert twin.predict(asked, explain=True) == expected
