"""Reads a model's saved cases to try thresholds on them. Of very many, it reads a sample."""

import asyncio
import math
import random

from dogvane.cases.saved import BlockNames
from dogvane.cases.service.reader import CaseReader
from dogvane.cases.thresholds import Survey, Thresholds, positive_label, try_thresholds
from dogvane.settings import Settings

MOST_BLOCKS = 256


class ThresholdTrials:
    def __init__(self, reader: CaseReader) -> None:
        self._reader = reader
        self._turn = asyncio.Lock()
        """Trials run one at a time, so that many of them cannot crowd out predictions."""

    async def run(
        self, name: str, settings: Settings, days: float | None, more: list[float]
    ) -> Thresholds:
        """Raises Conflict if the model has no threshold."""
        positive = positive_label(settings)
        await self._reader.catch_up(name)
        async with self._turn:
            survey = Survey(settings, positive)
            sampled = await self._read(name, survey, 0, math.inf)
            outcomes = await asyncio.to_thread(survey.latest, days)
            if sampled and len(outcomes):
                # The first sample has shown where the span lies. Read that part more densely.
                survey = Survey(settings, positive)
                sampled = await self._read(name, survey, *outcomes["number"][[0, -1]].tolist())
                outcomes = await asyncio.to_thread(survey.latest, days)
            share = survey.share_read(outcomes) if sampled and len(outcomes) else 1.0
            more = [settings.threshold, *more]
            return await asyncio.to_thread(try_thresholds, outcomes, more, share)

    async def _read(self, name: str, survey: Survey, first: int, last: float) -> bool:
        """Add the blocks around the cases `first` to `last`. True if some had to be left out."""
        sampled = False

        def choose(blocks: list[BlockNames]) -> list[BlockNames]:
            nonlocal sampled
            # The margin covers the blocks that lay between two of the first sample.
            margin = 2 * math.ceil(len(blocks) / MOST_BLOCKS)
            start = sum(one.last_number < first for one in blocks)
            stop = sum(one.last_number < last for one in blocks) + 1
            wanted = blocks[max(start - margin, 0) : stop + margin]
            sampled = len(wanted) > MOST_BLOCKS
            return _spread(wanted) if sampled else wanted

        async for block in self._reader.blocks(name, choose=choose):
            await asyncio.to_thread(survey.add, block)
        return sampled


def _spread(blocks: list[BlockNames]) -> list[BlockNames]:
    """One block from each equal stretch. A fixed stride could meet the same hour every day."""
    draw, ends = random.Random(0), [n * len(blocks) // MOST_BLOCKS for n in range(MOST_BLOCKS + 1)]
    return [draw.choice(blocks[ends[n] : ends[n + 1]]) for n in range(MOST_BLOCKS)]
