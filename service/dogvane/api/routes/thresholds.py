"""The route that tries thresholds on the kept cases. It gives only sums, so any reader may ask."""

from typing import Annotated

import msgspec
from aiohttp import web
from msgspec import UNSET, Meta, UnsetType

from dogvane.api.access import Right
from dogvane.api.route import Call, Route, reply
from dogvane.cases.thresholds import Thresholds

_Threshold = Annotated[float, Meta(gt=0, lt=1)]
_Days = Annotated[float, Meta(gt=0, le=100_000)]


class ThresholdsQuery(msgspec.Struct, frozen=True):
    threshold: Annotated[_Threshold | UnsetType, Meta(description="Try this one too.")] = UNSET
    days: Annotated[
        _Days | UnsetType,
        Meta(
            description="Count the last so many days that are settled. By default one deadline is"
            " counted, or as much more as it takes to have 200 positives."
        ),
    ] = UNSET


async def thresholds(call: Call[ThresholdsQuery]) -> web.Response:
    """What each threshold would have flagged among the settled cases, and the calibration."""
    name, replica, query = call.name, call.replica, call.query
    settings = (await replica.journal.record(name)).settings
    more = [query.threshold] if query.threshold else []
    return reply(await replica.threshold_trials.run(name, settings, query.days or None, more))


_PATH = "/v1/models/{name}/thresholds"
ROUTES = [Route("GET", _PATH, thresholds, Right.READ, {200: Thresholds}, ThresholdsQuery)]
