"""A model as plain values and arrays, and back again.

What comes back may have been written by anyone, and the kernels check no bounds. So everything
that a kernel uses as an index or a count is checked here against what it indexes, before the model
exists. No float can do such harm, but a wild one could make every output NaN: `check_values`
refuses those, for a file that has no checksum of ours.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

import msgspec
import numpy as np

from dogvane.errors import InvalidSettings, UnreadableModel
from dogvane.features.lookup import FIRST_COUNTER
from dogvane.features.schema import Growth, Schema
from dogvane.features.vocabulary import Vocabulary
from dogvane.jit.untrusted import Named, require, require_ranges, take
from dogvane.model.engine import Engine
from dogvane.model.model import ALARMS_KEPT, REMOVALS_KEPT, Model
from dogvane.model.settings_checks import stored_settings
from dogvane.model.shapes import Alarm
from dogvane.monitors.monitors import Monitors
from dogvane.rules.block import CLOCK
from dogvane.samples.limits import EDITION, Limits
from dogvane.samples.values import LONGEST_NAME
from dogvane.settings import Settings

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Header(msgspec.Struct, forbid_unknown_fields=True):
    """All of a model but its arrays."""

    settings: dict[str, Any]
    limits: Limits
    schema: Growth
    version: Count
    rejected: Count
    rolled_back_at: Count
    pinned: bool
    alarms: list[Alarm]
    counters: dict[str, Count]
    names: list[str]
    buckets_at: Annotated[int, msgspec.Meta(ge=-1, le=2**30)]
    removed_classes: Annotated[list[str], msgspec.Meta(max_length=REMOVALS_KEPT)] = []
    once_ignored: Annotated[list[str], msgspec.Meta(max_length=REMOVALS_KEPT)] = []


def take_apart(model: Model) -> tuple[Header, Named]:
    """The arrays are views, good until the model next changes."""
    engine = model.engine
    names, field_slots, keys, buckets_at = engine.vocabulary.saved()
    header = Header(
        settings=model.settings.shown(),
        limits=model.limits,
        schema=model.schema.whole(),
        version=model.version,
        rejected=model.rejected,
        rolled_back_at=model.rolled_back_at,
        pinned=engine.pinned,
        alarms=model.alarms,
        counters=_counters(engine),
        names=names,
        buckets_at=buckets_at,
        removed_classes=model.removed_classes,
        once_ignored=model.once_ignored,
    )
    return header, {
        **engine.rule.arrays(),
        **engine.monitors.arrays(),
        "field_slots": field_slots,
        "term_counts": engine.vocabulary.term_counts,
        # In halves, because many readers of JSON would round a 64-bit integer.
        "keys": keys.astype("<i8").view("<u4").reshape(-1, 2),
    }


def settings_of(header: Header) -> Settings:
    limits = header.limits
    sound = 0 < limits.max_features <= 2**28 and limits.max_classes > 0
    require(2 <= limits.edition <= EDITION, "its edition")
    require(sound and 0 < limits.max_bytes <= 2**48, "its limits")
    with _as_unreadable():
        return stored_settings(header.settings, limits)


def put_together(header: Header, given: Named) -> Model:
    with _as_unreadable():
        model = Model(settings_of(header), header.limits)
    require(model.limits == header.limits, "its limits")
    engine = model.engine
    _restore_schema(model.schema, header.schema)
    _restore_vocabulary(engine, header, given)
    _restore_arrays(engine, header.counters, given)
    require(len(header.alarms) <= ALARMS_KEPT, "its alarms")
    require(all(0 < alarm.number <= 2**62 for alarm in header.alarms), "its alarms")
    engine.pinned, model.alarms = header.pinned, header.alarms
    model.version, model.rejected = header.version, header.rejected
    model.rolled_back_at, model.removed_classes = header.rolled_back_at, header.removed_classes
    model.once_ignored = header.once_ignored
    engine.tune()
    return model


def check_values(model: Model) -> None:
    header, parts = take_apart(model)
    counts = [header.version, header.rejected, *header.counters.values()]
    counts += [alarm.number for alarm in header.alarms]
    require(max(counts) <= 2**53, "its counters")
    names = [*header.names, *header.schema.classes, *model.schema.names, *model.schema.declared]
    require(max(map(len, names), default=0) <= 2 * LONGEST_NAME, "its names")
    require_ranges(
        {f"the values of '{name}'": (part, -1e150, 1e150) for name, part in parts.items()}
    )
    require_ranges({**model.engine.monitors.ranges(), **model.engine.rule.ranges()})


@contextmanager
def _as_unreadable() -> Iterator[None]:
    try:
        yield
    except InvalidSettings as error:
        raise UnreadableModel(f"the saved model cannot be used: {error}") from None


def _restore_schema(schema: Schema, saved: Growth) -> None:
    require(saved.width is None or saved.width > 0, "the width of its lists")
    require(len(saved.declared) <= schema.limits.max_features, "its types")
    require(schema.settings.classes == "open" or saved.classes == schema.classes, "its classes")
    types = dict(saved.fields)
    require(
        all(seen[-1:] == [types.get(name)] for name, seen in saved.tentative.items()), "its types"
    )
    schema.extend(saved)
    require(schema.whole() == saved, "its features and classes")


def _restore_vocabulary(engine: Engine, header: Header, given: Named) -> None:
    names, start, most = header.names, header.buckets_at, header.limits.max_features
    engine.vocabulary = vocabulary = Vocabulary(header.limits, engine.started)
    field_slots = take(given, "field_slots", np.int32, len(engine.schema.names))
    keys = take(given, "keys", np.uint32, -1, 2).astype("<u4").view("<i8").ravel()
    words = np.flatnonzero(keys)
    buckets = range(0)
    if start >= 0:
        buckets = range(start, start + vocabulary.table.buckets)
        require(buckets.stop <= len(names), "its hash buckets")
    taken = np.sort(np.concatenate([field_slots, words, np.arange(buckets.start, buckets.stop)]))
    require(np.array_equal(taken, np.arange(len(names))), "that each name has one slot")
    require((np.diff(field_slots) > 0).all(), "the order of its features")
    require(
        len(keys) <= len(names) and len(np.unique(keys[words])) == len(words) <= most, "its keys"
    )
    require(len(set(names)) == len(names), "its names")
    counts = take(given, "term_counts", np.int64, FIRST_COUNTER + len(field_slots))
    require(((counts >= 0) & (counts <= most)).all(), "'term_counts'")
    vocabulary.restore(names, field_slots, keys, start, counts)


def _restore_arrays(engine: Engine, counters: dict[str, int], given: Named) -> None:
    settings, slots = engine.schema.settings, engine.vocabulary.table.spare
    require(counters.keys() == _counters(engine).keys(), "its counters")
    heads, classes = counters["heads"], len(engine.schema.classes)
    require(heads <= classes if settings.classes == "open" else heads == engine.heads, "'heads'")
    require(counters["slots"] == slots, "'slots'")
    require(counters["longest"] <= slots + 1, "'longest'")
    # Before anything is allocated, so that a small file cannot ask for much memory.
    take(given, "anchor", np.float64, heads, -1)
    engine.load_rule(tuple(counters[name] for name in CLOCK.names or ()), given)
    engine.monitors = Monitors(engine.rule, settings, *engine.room)
    engine.monitors.load(counters, given)


def _counters(engine: Engine) -> dict[str, int]:
    records = [engine.rule.state.clock, *engine.monitors.records()]
    return {name: int(record[name][0]) for record in records for name in record.dtype.names or ()}
