import asyncio

from dogvane.journal.shelf import Shelf

MIB = 1 << 20


def shelf_of(count):
    shelf = Shelf()
    shelf.open("m")
    for number in range(count):
        shelf.put("m", str(number), number, MIB)
    return shelf


async def has_to_wait(shelf):
    waiting = asyncio.create_task(shelf.let_catch_up("m"))
    await asyncio.sleep(0)
    return not waiting.done() and waiting


async def test_the_intake_waits_only_for_a_learner_that_is_at_work_and_behind(monkeypatch):
    monkeypatch.setattr("dogvane.journal.shelf._PATIENCE_SECONDS", 3600)
    level, behind = shelf_of(3), shelf_of(20)
    assert not await has_to_wait(behind)
    assert level.take("m", "1") == behind.take("m", "1") == 1
    assert not await has_to_wait(level)
    waiting = await has_to_wait(behind)
    await asyncio.sleep(0)
    behind.take("m", "2")
    await asyncio.wait_for(waiting, 60)


def test_batches_that_nobody_takes_make_room_for_new_ones(monkeypatch):
    shelf = shelf_of(65)
    assert shelf.take("m", "64") is None
    monkeypatch.setattr("dogvane.journal.shelf._KEPT_SECONDS", 0)
    shelf.put("m", "new", "batch", 64 * MIB)
    assert (shelf.take("m", "1"), shelf.take("m", "new")) == (None, "batch")
