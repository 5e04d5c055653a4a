"""For each past format of saved models, what makes its header and arrays those of the next."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.features.lookup import FIRST_COUNTER
from dogvane.model.engine import affordable_features
from dogvane.model.saved_form import Header, settings_of
from dogvane.rules.auto.saved_form import from_first_format

Arrays = dict[str, NDArray[Any]]


def _to_second(header: Header, arrays: Arrays) -> None:
    work, swept_at = (header.counters.pop(name, 0) for name in ("work", "swept_at"))
    if "members" in arrays:
        arrays |= from_first_format(arrays, work, swept_at)
        del arrays["members"], arrays["jury"]
    # It had no limit on its bytes, and keeps room for all the features that it was promised.
    settings, limits = settings_of(header), header.limits
    while affordable_features(settings, limits) < limits.max_features:
        limits = msgspec.structs.replace(limits, max_bytes=2 * limits.max_bytes)
    header.limits = limits


def _to_third(header: Header, arrays: Arrays) -> None:
    header.limits = msgspec.structs.replace(header.limits, edition=2)
    # Edition 2 never reads these counts.
    arrays["term_counts"] = np.zeros(FIRST_COUNTER + len(header.schema.fields), np.int64)


UPGRADES: dict[int, Callable[[Header, Arrays], None]] = {1: _to_second, 2: _to_third}
