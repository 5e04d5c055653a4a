"""An alarm carries the time at which its sample was stored."""

import json
import math
from datetime import UTC, datetime, timedelta

from tests.support.api import block_of, gaussians
from tests.support.labelling import learned
from tests.support.stores import private_redis


def test_an_alarm_has_the_time_of_its_request(model):
    model.learn(block_of(*gaussians(5000)))
    state = model.learn(block_of(*gaussians(3000, seed=1, turn=math.pi / 2)))
    stored = datetime.fromtimestamp(int(state["position"].partition("-")[0]) / 1000, UTC)
    raised = datetime.fromisoformat(state["drift"]["last"]["time"])
    assert abs(raised - stored) < timedelta(seconds=1)
    assert model.get("/history")["alarms"][-1] == state["drift"]["last"]


def test_among_plain_entries_it_has_the_time_of_its_own(server, model):
    start = datetime(2024, 3, 1, tzinfo=UTC)
    model.create()
    with private_redis(server) as store, store.pipeline() as writes:
        for values, labels in (gaussians(4000), gaussians(2000, seed=1, turn=math.pi / 2)):
            for row, label in zip(values.tolist(), labels.tolist(), strict=True):
                position = f"{int(start.timestamp()) + len(writes) + 1}000-0"
                writes.xadd(model.stream, {"features": json.dumps(row), "label": label}, position)
        writes.execute()
    alarm = learned(model, 6000)["drift"]["last"]
    assert datetime.fromisoformat(alarm["time"]) == start + timedelta(seconds=alarm["sample"])
