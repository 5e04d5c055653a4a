"""A model as plain values and arrays, and back again.

What comes back may have been written by anyone, and the kernels check no bounds. So everything
that a kernel uses as an index or a count is checked here against what it indexes, before the model
exists. No float can do such harm, but a wild one could make every output NaN: `check_values`
refuses those, for a file that has no checksum of ours.
"""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dogvane.errors import InvalidSettings, UnreadableModel
from dogvane.features.schema import Growth, Schema
from dogvane.features.vocabulary import Vocabulary
from dogvane.jit.lanes import WIDTH
from dogvane.model.arrays import FIRST_STRIDE, HISTORY_POINTS, Arrays
from dogvane.model.engine import Engine
from dogvane.model.model import ALARMS_KEPT, Model
from dogvane.model.report import Alarm
from dogvane.model.validation import stored_settings
from dogvane.monitors.drift import detector as drift
from dogvane.rules import layout
from dogvane.rules.auto import blend as jury
from dogvane.rules.auto import members as bank
from dogvane.rules.auto import scaler
from dogvane.rules.perceptron import learning as plain
from dogvane.samples.limits import Limits
from dogvane.samples.values import LONGEST_NAME

Count = Annotated[int, msgspec.Meta(ge=0, le=2**62)]
Named = Mapping[str, NDArray[Any]]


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
        counters={
            name: int(record[name][0])
            for record in engine.arrays.records()
            for name in record.dtype.names or ()
        },
        names=names,
        buckets_at=buckets_at,
    )
    return header, engine.arrays.parts(int(field_slots.max(initial=-1)) + 1) | {
        "field_slots": field_slots,
        # In halves, because many readers of JSON would round a 64-bit integer.
        "keys": keys.astype("<i8").view("<u4").reshape(-1, 2),
        "drift": drift.compact(engine.arrays.watch.drift),
    }


def put_together(header: Header, given: Named) -> Model:
    limits = header.limits
    _require(0 < limits.max_features <= 2**28 and limits.max_classes > 0, "its limits")
    try:
        model = Model(stored_settings(header.settings, limits), limits)
    except InvalidSettings as error:
        raise UnreadableModel(f"the saved model cannot be used: {error}") from None
    engine = model.engine
    _restore_schema(model.schema, header.schema)
    _restore_vocabulary(engine, header, given)
    _restore_arrays(engine, header.counters, given)
    _require(len(header.alarms) <= ALARMS_KEPT, "its alarms")
    _require(all(0 < alarm.number <= 2**62 for alarm in header.alarms), "its alarms")
    engine.pinned, model.alarms = header.pinned, header.alarms
    model.version, model.rejected = header.version, header.rejected
    model.rolled_back_at = header.rolled_back_at
    engine.tune()
    return model


def check_values(model: Model) -> None:
    header, parts = take_apart(model)
    counts = [header.version, header.rejected, *header.counters.values()]
    counts += [alarm.number for alarm in header.alarms]
    _require(max(counts) <= 2**53, "its counters")
    names = [*header.names, *header.schema.classes, *model.schema.names, *model.schema.declared]
    _require(max(map(len, names), default=0) <= 2 * LONGEST_NAME, "its names")
    for name, part in parts.items():
        _require(_within(part, -1e150, 1e150), f"the values of '{name}'")
    classes = max(header.counters["heads"], 2)
    for name, (values, least, most) in _ranges(parts, model.engine.arrays.auto, classes).items():
        _require(_within(values, least, most), name)


def _require(condition: object, what: str) -> None:
    if not condition:
        raise UnreadableModel(f"the saved model is corrupt: check {what}")


def _array(given: Named, name: str, dtype: Any, *shape: int) -> NDArray[Any]:
    """−1 is any length."""
    array = given.get(name)
    if array is None or array.dtype != dtype or array.ndim != len(shape):
        raise UnreadableModel(f"the saved model is corrupt: '{name}' is missing or of another type")
    fits = all(wanted in (-1, found) for wanted, found in zip(shape, array.shape, strict=True))
    _require(fits, f"the shape of '{name}'")
    return array


def _restore_schema(schema: Schema, saved: Growth) -> None:
    _require(saved.width is None or saved.width > 0, "the width of its lists")
    _require(len(saved.declared) <= schema.limits.max_features, "its types")
    _require(schema.settings.classes == "open" or saved.classes == schema.classes, "its classes")
    schema.extend(saved)
    _require(schema.whole() == saved, "its features and classes")


def _restore_vocabulary(engine: Engine, header: Header, given: Named) -> None:
    names, start, most = header.names, header.buckets_at, header.limits.max_features
    engine.vocabulary = vocabulary = Vocabulary(most, engine.started)
    field_slots = _array(given, "field_slots", np.int32, len(engine.schema.names))
    keys = _array(given, "keys", np.uint32, -1, 2).astype("<u4").view("<i8").ravel()
    words = np.flatnonzero(keys)
    buckets = range(0)
    if start >= 0:
        buckets = range(start, start + vocabulary.table.buckets)
        _require(most <= start and buckets.stop <= len(names), "its hash buckets")
    taken = np.sort(np.concatenate([field_slots, words, np.arange(buckets.start, buckets.stop)]))
    _require(np.array_equal(taken, np.arange(len(names))), "that each name has one slot")
    _require((np.diff(field_slots) > 0).all(), "the order of its features")
    _require(len(keys) <= most and len(np.unique(keys[words])) == len(words), "its keys")
    _require(len(set(names)) == len(names), "its names")
    vocabulary.restore(names, field_slots, keys, start)


def _restore_arrays(engine: Engine, counters: dict[str, int], given: Named) -> None:
    settings, slots = engine.schema.settings, engine.vocabulary.table.spare
    wanted = {name for record in engine.arrays.records() for name in record.dtype.names or ()}
    _require(counters.keys() == wanted, "its counters")
    heads, classes = counters["heads"], len(engine.schema.classes)
    _require(heads <= classes if settings.classes == "open" else heads == engine.heads, "'heads'")
    _require(counters["slots"] == slots, "'slots'")
    _require(counters["longest"] <= slots + 1, "'longest'")
    _check_counters(counters, settings.window, max(heads, 2))
    # Before anything is allocated, so that a small file cannot ask for much memory.
    _array(given, "anchor", np.float64, heads, slots)

    engine.arrays = arrays = Arrays(settings, heads, slots)
    for record in arrays.records():
        for name in record.dtype.names or ():
            record[name] = counters[name]
    scaled = int(engine.vocabulary.field_slots.max(initial=-1)) + 1
    for name, part in arrays.parts(scaled).items():
        part[...] = _array(given, name, part.dtype, *part.shape)
    try:
        saved = _array(given, "drift", np.float64, -1)
        detector = drift.restored(saved, arrays.head_room, arrays.slot_room)
    except ValueError as error:
        raise UnreadableModel(f"the saved model is corrupt: {error}") from None
    arrays.watch = arrays.watch._replace(drift=detector)


def _check_counters(counters: dict[str, int], window: int, classes: int) -> None:
    filled, stride = counters["filled"], counters["stride"]
    _require(filled <= window and counters["since_turn"] < window, "its window")
    _require(
        counters["next"] < window if filled == window else counters["next"] == filled, "'next'"
    )
    _require(max(counters["leader"], counters["previous"]) < classes, "its baselines")
    _require(counters["missed"] <= drift.LOOK_ROWS, "'missed'")
    _require(counters["swept_at"] <= counters["age"], "'swept_at'")
    _require(counters["mistakes"] <= counters["samples"], "'mistakes'")
    _require(counters["points"] < HISTORY_POINTS, "'points'")
    _require(stride >= FIRST_STRIDE and stride.bit_count() == 1, "'stride'")


def _within(values: NDArray[Any], least: float, most: float) -> bool:
    return not values.size or (least <= float(values.min()) and float(values.max()) <= most)


def _ranges(parts: Named, auto: bool, classes: int) -> dict[str, tuple[NDArray[Any], float, float]]:
    factors, history = parts["factors"], parts["history"]
    ranges: dict[str, tuple[NDArray[Any], float, float]] = {
        "the labels in its window": (parts["outcomes"] & 255, 0, classes - 1),
        "its counts of classes": (parts["class_counts"], 0, 2**53),
        "its turns": (parts["turns"], layout.UNDEFINED, np.pi),
        "the samples in its history": (history[:, 0], 0, 2**62),
        "the rates in its history": (history[:, 2:], 0, 1),
    }
    if not auto:
        return ranges | {
            "its lengths": (factors[:, plain.LENGTH], plain.LEAST_LENGTH, plain.LARGEST_LENGTH),
            "the size of its weights": (parts["weights"], -1e100, 1e100),
        }
    members, judged, scales = parts["members"], parts["jury"], parts["scaler"]
    scale = factors[:, bank.SCALE : bank.SCALE + WIDTH]
    largest = np.abs(members[..., : layout.MEAN]).max(axis=1, initial=0)
    covariance = parts["covariance"]
    return ranges | {
        "its scales": (scale, 1e-120, 1e100),
        "the size of its weights": (largest * scale, 0, 1e12),
        "its means": (members[..., layout.MEAN : layout.VARIANCE], -1e12, 1e12),
        "its variances": (members[..., layout.VARIANCE :], -1e-6, bank.LARGEST_VARIANCE),
        "its counts of steps": (factors[:, bank.STEPS :], 0, 2**62),
        "its covariances": (np.linalg.eigvalsh(covariance), -1e-6, 1e6),
        "that its covariances are symmetric": (covariance - covariance.swapaxes(1, 2), 0, 0),
        "its slopes": (judged[jury.SLOPE], jury.LEAST_SLOPE, jury.LARGEST_SLOPE),
        "its shares": (judged[jury.MIX], 0, 2 * jury.LARGEST_SLOPE),
        "its losses": (judged[[jury.LOSS, jury.INFORMATION, jury.CURVE, jury.DOUBT]], 0, 1e50),
        "its scaler": (scales[[scaler.COUNT, scaler.BORN, scaler.VARIANCE]], 0, 1e70),
        "its usual rows": (parts["usual"], 0, 1e12),
        "its odds": (parts["odds"], -layout.LARGEST_LOGIT, layout.LARGEST_LOGIT),
    }
