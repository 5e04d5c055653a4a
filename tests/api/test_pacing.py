import asyncio
from types import SimpleNamespace

import pytest

from dogvane.api.uploads import Pacer

AN_AGE_OF_BYTES = 1 << 40


async def most_at_once(size, predicting=True):
    pacer, inside, counts = Pacer(SimpleNamespace(high=predicting)), set(), []

    async def handle(number):
        async with pacer.turn(size):
            inside.add(number)
            await asyncio.sleep(0)
            counts.append(len(inside))
            inside.remove(number)

    await asyncio.gather(*map(handle, range(4)))
    return max(counts)


async def test_large_bodies_take_turns_only_while_predictions_are_asked():
    assert await most_at_once(AN_AGE_OF_BYTES, predicting=False) == 4
    assert await most_at_once(AN_AGE_OF_BYTES) == 1
    assert await most_at_once(1000) == 4


async def test_one_that_waits_or_fails_does_not_keep_the_turn():
    pacer = Pacer(SimpleNamespace(high=True))
    async with asyncio.timeout(60), pacer.turn(100_000):
        with pytest.raises(ZeroDivisionError):
            async with pacer.turn(AN_AGE_OF_BYTES):
                raise ZeroDivisionError
        async with pacer.turn(100_000):
            pass
