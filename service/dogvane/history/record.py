"""The columns of an entity's record, of the overall record, and of the derived features.

Every sum is weighted as of the record's time: an event that is one half-life older counts a half.
A label has the weight of its event, whenever it comes, so taking it back later is exact.
store/lua/history.lua adds records with the same columns.
"""

SPANS = ("1h", "1d", "7d", "90d")
HALF_LIVES = (3600.0, 86_400.0, 7 * 86_400.0, 90 * 86_400.0)
SPAN_COUNT = len(SPANS)
LONGEST = SPAN_COUNT - 1

# An entity's record. EVENTS, LABELS and POSITIVES have one column for each half-life.
TIME = 0
EVENTS = 1
LABELS = EVENTS + SPAN_COUNT
POSITIVES = LABELS + SPAN_COUNT
# The rest has the longest half-life: a count, a sum and a sum of squares for each number, and
# in a model of many classes, a count for each class but the first.
NUMBERS = POSITIVES + SPAN_COUNT
MOST_NUMBERS = 4
MOST_NUMBERS_WITH_CLASSES = 2
CLASSES = NUMBERS + 3 * MOST_NUMBERS_WITH_CLASSES
MOST_CLASSES = 9
WIDTH = CLASSES + MOST_CLASSES - 1
"""216 bytes, which Redis keeps in under 300."""
NOTHING = 1e-9
"""A record with fewer events than this is empty."""

# The overall record, which does not decay: the newest believable event time, how many events in a
# row have lain far beyond it, the count of labels, and a count for each class from the positive on.
CLOCK, LEAPS, ALL_LABELS, ALL_POSITIVES = range(4)
OVERALL_WIDTH = ALL_POSITIVES + MOST_CLASSES

# A row's outcome. The classes after the first follow POSITIVE.
NO_OUTCOME, OTHER, POSITIVE = -1, 0, 1

# The features of one entity. Those of its numbers follow, and then those of the further classes.
EVENTS_FEATURES = 0
RATE_FEATURES = EVENTS_FEATURES + SPAN_COUNT
SINCE_LAST_FEATURE = RATE_FEATURES + SPAN_COUNT
NUMBER_FEATURES = SINCE_LAST_FEATURE + 1
