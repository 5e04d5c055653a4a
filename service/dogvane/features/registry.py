"""The one rule for which type a string has, or a whole column of strings."""

from collections import Counter
from collections.abc import Iterable, Mapping

from dogvane.features.text import is_text
from dogvane.samples.batch import FeatureType
from dogvane.samples.limits import EDITION
from dogvane.samples.spellings import means_missing
from dogvane.samples.times import duration_seconds, is_iso, is_time


def type_of_string(value: str, edition: int = EDITION) -> FeatureType:
    """Give the type of one string. Edition 1 knew no times, and edition 2 only those of ISO."""
    if edition > 1 and (is_time(value) if edition > 2 else is_iso(value)):
        return "time"
    return "text" if is_text(value) else "category"


def type_of_column(counts: Mapping[FeatureType, int]) -> FeatureType:
    """Give the type of a whole column, from how many of its strings have each type."""
    total = sum(counts.values()) or 1
    if counts.get("time", 0) >= total / 2:
        return "time"
    # Many messages are short, and few names are long.
    return "text" if counts.get("text", 0) >= total / 4 else "category"


def type_of_strings(column: Iterable[str | None]) -> FeatureType:
    """Give the type of a data frame's column of strings. One of durations is a number."""
    given = {v: count for v, count in Counter(column).items() if v and not means_missing(v)}
    if given and all(duration_seconds(value) is not None for value in given):
        return "number"
    counts: Counter[FeatureType] = Counter()
    for value, count in given.items():
        counts[type_of_string(value)] += count
    return type_of_column(counts)
