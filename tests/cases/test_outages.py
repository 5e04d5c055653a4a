"""Deadlines run only while labels can come."""

import random
import time

import pytest

from tests.support.api import Remote, ok, refused, series
from tests.support.labelling import change, hold, label, refit
from tests.support.waiting import eventually

DAY = 86400


@pytest.mark.slow
def test_the_time_when_no_server_is_up_does_not_count(start_server):
    server = start_server()
    model = Remote(server, "m").create(default_label=0, label_ttl_seconds=4)
    hold(model, [[1, 2], [3, 4]])
    server.kill()
    time.sleep(4)
    server.start()
    reply = label(model, {"id": "p0", "label": 1})
    assert (reply["accepted"], reply["corrected"]) == (1, [])
    assert (reply["state"]["pending"], reply["state"]["labels"]["defaulted"]) == (1, 0)
    eventually(lambda: model.get()["labels"]["defaulted"] == 1)


def test_deadlines_stand_still_while_a_model_is_paused(model):
    hold(model.create(default_label=0, label_ttl_seconds=0.5, paused=True), [[1, 2]])
    time.sleep(0.7)
    assert change(model, paused=False)["pending"] == 1
    eventually(lambda: model.get()["labels"]["defaulted"] == 1)


class Shop:
    """Plays days of payments. A fraud's chargeback comes after one to six days."""

    def __init__(self, model):
        self.model = model.create(default_label=0, label_ttl_seconds=10 * DAY)
        self.day, self.luck, self.owed = 0, random.Random(0), []

    def play(self, days, *, feed=True):
        for self.day in range(self.day + 1, self.day + days + 1):  # noqa: B020
            now, cases = 1.7e9 + self.day * DAY, []
            for number in range(200):
                fraud, id_ = self.luck.random() < 0.05, f"{self.day}-{number}"
                cases.append({"id": id_, "features": [self.luck.gauss(2 * fraud, 1)], "time": now})
                self.owed += [(self.day + self.luck.randint(1, 6), id_)] * fraud
            due = [id_ for day, id_ in self.owed if feed and day <= self.day]
            self.owed = [one for one in self.owed if one[1] not in due]
            body = {"cases": cases, "labels": [{"id": i, "label": 1, "time": now} for i in due]}
            reply = ok(self.model.post("/cases", body, wait="true"), 200)
            assert (reply["accepted"], reply["corrected"]) == (len(due), [])
        return reply["state"]

    def probability(self):
        refit(self.model)
        return self.model.predict([2])["probability"]


@pytest.mark.slow
def test_a_feed_that_stops_for_two_deadlines_costs_nothing(server, model):
    shop = Shop(model)
    assert not shop.play(40)["labels"]["silent"]
    before = shop.probability()
    state = shop.play(20, feed=False)
    assert (state["labels"]["silent"], state["warning_codes"].count("labels_silent")) == (True, 1)
    assert series(server)["dogvane_labels_silent", ("model", model.name)] == 1
    assert shop.probability() == pytest.approx(before, rel=0.15)
    state = shop.play(15)  # It fails if a chargeback finds that its case has taken the default.
    assert "labels_silent" not in state["warning_codes"]
    assert state["pending"] < 13 * 200
    assert shop.probability() == pytest.approx(before, rel=0.25)


@pytest.mark.slow
def test_the_user_can_say_that_there_truly_were_no_labels(model):
    shop = Shop(model)
    shop.play(25)
    stalled = shop.play(15, feed=False)
    assert "'soon'" in refused(model.post("/labels", {"complete_through": "soon"}), 400)
    state = label(model, {"complete_through": "2999-01-01T00:00:00Z"})["state"]
    assert (stalled["labels"]["silent"], state["labels"]["silent"]) == (True, False)
    assert state["pending"] <= 10 * 200 < stalled["pending"]
