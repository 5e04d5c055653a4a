"""The one rule for which type a string has, or a whole column of strings."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from dogvane.features.text import is_text
from dogvane.samples.batch import FeatureType
from dogvane.samples.limits import EDITION
from dogvane.samples.spellings import means_missing
from dogvane.samples.times import duration_seconds, is_iso, is_time, order_of


def type_of_string(value: str, edition: int = EDITION) -> FeatureType:
    """Give the type of one string. Edition 1 knew no times, and edition 2 only those of ISO."""
    # A duration without a clock, such as P30D, is as likely to be a name.
    if edition > 2 and (":" in value or "T" in value) and duration_seconds(value) is not None:
        return "number"
    if edition > 1 and (is_time(value) if edition > 2 else is_iso(value)):
        return "time"
    return "text" if is_text(value) else "category"


def type_in_column(value: str) -> FeatureType | None:
    """Give the type that a string speaks for in a column, or None if it means "missing".

    A column of them shows more than one value can, so P30D is a duration here, and 20-11-45 a date.
    """
    if means_missing(value):
        return None
    if duration_seconds(value) is not None:
        return "number"
    return "time" if order_of(value) else type_of_string(value)


def type_of_column(counts: Mapping[Any, int]) -> FeatureType:
    """Give the type of a whole column, from how many of its strings have each type."""
    total = sum(counts.get(kind, 0) for kind in get_args(FeatureType)) or 1
    if counts.get("number") == total:
        return "number"
    if counts.get("time", 0) >= total / 2:
        return "time"
    # Many messages are short, and few names are long.
    return "text" if counts.get("text", 0) >= total / 4 else "category"


def type_of_strings(column: Iterable[str | None]) -> FeatureType:
    """Give the type of a data frame's column of strings."""
    counts: Counter[FeatureType | None] = Counter()
    for value, count in Counter(column).items():
        counts[type_in_column(value or "")] += count
    return type_of_column(counts)
