import json
import threading
from concurrent.futures import ThreadPoolExecutor

import msgpack
import numpy as np
import psutil
import pytest

from dogvane.intake.predictions import MOST_SCORES
from tests.support.api import block_of, gaussians, ok, refused, samples_of

CLASSES = [f"class {number}" for number in range(64)]


def unlabelled(rows):
    values = np.arange(rows, dtype="<f4")[:, None] % 64
    return msgpack.packb({"dtype": "<f4", "shape": values.shape, "features": values.tobytes()})


def with_64_classes(model):
    model.create(classes=CLASSES)
    model.learn([{"features": [number], "label": name} for number, name in enumerate(CLASSES)])
    return model


def test_many_rows_get_what_each_would_get_alone(model):
    with_64_classes(model)
    rows = [{"id": number % 290, "features": [number % 290 % 64]} for number in range(300)]
    made = ok(model.post("/predict", rows, explain="true"))
    assert [one["id"] for one in made] == [str(row["id"]) for row in rows]
    assert made[290:] == made[:10]
    assert model.get()["pending"] == 290
    for number in (0, 127, 128, 289):
        alone = model.predict(rows[number]["features"], explain="true")
        assert made[number] == alone | {"id": str(number), "stored": True}


def test_a_bad_last_row_refuses_all_and_keeps_none(model):
    model.learn(block_of(*gaussians(10)))
    rows = [{"id": number, "features": [1, 2]} for number in range(5000)]
    rows.append({"features": [1, 2, 3]})
    assert "sample 5001" in refused(model.post("/predict", rows), 400)
    assert model.get()["pending"] == 0


def test_a_long_reply_is_never_whole_in_the_servers_memory(server, model):
    with_64_classes(model)
    ok(model.post("/predict", unlabelled(300)))
    process, headers = psutil.Process(server.process.pid), {"Content-Type": "application/msgpack"}
    before = process.memory_info().rss
    with server.http.stream(
        "POST", model.path + "/predict", content=unlabelled(10_000), headers=headers
    ) as response:
        chunks = [(chunk, process.memory_info().rss) for chunk in response.iter_bytes(1 << 20)]
    assert len(json.loads(b"".join(chunk for chunk, _ in chunks))) == 10_000
    # Made all at once, these predictions take 140 MB.
    assert max(rss for _, rss in chunks) - before < 40 << 20


def test_too_many_rows_for_the_classes_are_refused(model):
    with_64_classes(model)
    message = refused(model.post("/predict", unlabelled(MOST_SCORES // 64 + 1)), 413)
    assert "at most 262,144" in message


@pytest.mark.slow
def test_under_a_bulk_load_versions_never_fall_and_a_writer_reads_its_writes(server, model):
    block, stop = block_of(*gaussians(20_000, 8)), threading.Event()
    (one,) = samples_of(*gaussians(1, 8))
    model.learn(block)

    def flood():
        while not stop.is_set():
            model.learn(block)

    with ThreadPoolExecutor(2) as pool:
        floods, newest = [pool.submit(flood) for _ in range(2)], 0
        try:
            for turn in range(120):
                if turn % 20 == 0:
                    newest = model.learn(one)["version"]
                elif turn % 20 == 10:
                    newest = max(newest, model.get()["version"])
                query = {"min_version": newest + 1} if turn % 20 == 15 else {}
                version = model.predict(one["features"], **query)["version"]
                assert version >= newest + bool(query)
                newest = version
        finally:
            stop.set()
        for done in floods:
            done.result()
