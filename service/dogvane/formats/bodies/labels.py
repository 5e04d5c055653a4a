"""The bodies that say something of cases: labels, and a replay of history."""

import math
import time

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from dogvane.errors import InvalidInput, InvalidSample, quoted
from dogvane.formats.bodies.decoder import JSON, MSGPACK, decode_object, decode_records
from dogvane.formats.bodies.records import DECODE_ERRORS, RecordDecoder, cause_of
from dogvane.formats.bodies.rows import Body
from dogvane.samples.labels import Label
from dogvane.samples.sample import Features, Sample, batch_of
from dogvane.samples.times import seconds_of_numbers, seconds_of_strings
from dogvane.samples.values import id_fault, label_fault, weight_fault

_LONGEST_COMPLETION_BYTES = 256
_EARLIEST_SECONDS = -2e9
_CLOCK_SLACK_SECONDS = 60


class LateLabel(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """What has become known of a case."""

    id: str | int
    label: Label | UnsetType | None = UNSET
    void: bool = False
    features: Features | None = None
    weight: float = 1.0
    amend: bool | None = None
    time: float | None = None


class Completion(msgspec.Struct, forbid_unknown_fields=True):
    """There truly were no more labels until this time."""

    complete_through: str | float


class PastCase(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    id: str | int
    features: Features
    time: float


class Replay(msgspec.Struct, forbid_unknown_fields=True):
    """A stretch of history: the events in it, and the labels that came during it.

    `earlier` repeats the cases of earlier stretches that these labels are for. With them, a label
    reaches its entities' histories at its own time, and without them, after the stretch.
    """

    cases: list[PastCase] = []
    labels: list[LateLabel] = []
    earlier: list[PastCase] = []


_late_labels = RecordDecoder(LateLabel)


def decode_labels(body: Body, most_features: int) -> list[LateLabel] | float:
    """Labels, fully checked; or the time of a `Completion`, in Unix seconds."""
    if len(body.data) <= _LONGEST_COMPLETION_BYTES and b"complete_through" in body.data:
        document = decode_object(body.data, MSGPACK if "msgpack" in body.media_type else JSON)
        if isinstance(document, dict) and document.keys() == {"complete_through"}:
            return _seconds_of(document["complete_through"])
    labels = decode_records(_late_labels, body, "labels", most_features)
    _check_labels(labels, replayed=False)
    return labels


def decode_replay(body: Body) -> Replay:
    decode = msgspec.msgpack.decode if "msgpack" in body.media_type else msgspec.json.decode
    try:
        replay: Replay = decode(body.data, type=Replay)
    except DECODE_ERRORS as error:
        raise InvalidInput(f"the body is not a replay of cases: {cause_of(error)}") from None
    for row, case in enumerate(replay.cases):
        if fault := id_fault(case.id) or _time_fault(case.time):
            raise InvalidSample(fault, row)
    _check_labels(replay.labels, replayed=True)
    return replay


def _check_labels(labels: list[LateLabel], *, replayed: bool) -> None:
    for row, late in enumerate(labels):
        fault = id_fault(late.id) or _verdict_fault(late) or weight_fault(late.weight)
        if replayed:
            fault = fault or _time_fault(late.time)
        elif late.time is not None:
            fault = fault or "only a replay of history takes a label's 'time'"
        if fault:
            raise InvalidSample(fault, row)
    if any(late.features is not None for late in labels):
        batch_of([Sample({} if one.features is None else one.features) for one in labels], False)


def _verdict_fault(late: LateLabel) -> str | None:
    if late.label is UNSET:
        return None if late.void else "it has no 'label'; null withdraws one, or give 'void': true"
    if late.label is None:
        return None
    return (
        "a void case has no label; give one or the other" if late.void else label_fault(late.label)
    )


def _time_fault(seconds: float | None) -> str | None:
    if seconds is None or not _EARLIEST_SECONDS < seconds < time.time() + _CLOCK_SLACK_SECONDS:
        return f"its 'time' is {quoted(seconds)}, but must be in the past, in Unix seconds"
    return None


def _seconds_of(given: object) -> float:
    seconds = math.nan
    if isinstance(given, str):
        seconds = float(seconds_of_strings([given])[0])
    elif type(given) in (int, float) and abs(given) < 1e20:  # type: ignore[arg-type]
        seconds = float(seconds_of_numbers(np.array([given], np.float64))[0])
    if math.isnan(seconds):
        raise InvalidInput(
            f"'complete_through' is {quoted(given)}, but must be a time such as"
            " 2026-03-01T12:00:00Z, or Unix seconds"
        )
    return seconds
