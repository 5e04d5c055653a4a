"""The types of strings, and the one rule for which of them a string or a column has.

A JSON string is never a number. A file's cell is one if it is written as a quantity; `files` reads
those, and asks here about the rest.
"""

from collections import Counter
from collections.abc import Iterable, Mapping

from dogvane.features.category import CATEGORY
from dogvane.features.feature_type import StringType
from dogvane.features.text import TEXT
from dogvane.features.time import TIME
from dogvane.samples.batch import VERSION, FeatureType

STRING_TYPES: dict[FeatureType | None, StringType] = {
    kind.name: kind for kind in (TIME, TEXT, CATEGORY)
}
"""A string has the first of these types that recognises it."""


def type_of_string(value: str, version: int = VERSION) -> FeatureType:
    """Give the type of one string, under the given version of the rules."""
    for kind in STRING_TYPES.values():
        if kind.since <= version and kind.recognises(value):
            break
    return kind.name


def type_of_column(counts: Mapping[FeatureType, int]) -> FeatureType:
    """Give the type of a whole column, from how many of its strings have each type."""
    total = sum(counts.values()) or 1
    kinds = STRING_TYPES.values()
    return next(kind.name for kind in kinds if counts.get(kind.name, 0) >= kind.least_share * total)


def type_of_strings(column: Iterable[str | None]) -> FeatureType:
    counts: Counter[FeatureType] = Counter()
    for value, count in Counter(column).items():
        if value:
            counts[type_of_string(value)] += count
    return type_of_column(counts)
