"""What a model's predicted rows are usually like, and the alarms that stand. Replicas share it."""

import sys
import zlib
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta

import msgspec
import numpy as np

from dogvane.errors import quoted
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import unchecked
from dogvane.monitors.inputs import gauges as g
from dogvane.monitors.inputs.gauges import AGE, CAUSES, FIELDS, NOW, RAISED_AT, RULES, USUAL
from dogvane.monitors.inputs.shapes import InputAlarm, InputFeature, Inputs
from dogvane.monitors.inputs.sums import WINDOW_ROWS
from dogvane.monitors.inputs.tally import Columns, Windows

FORMAT = 2
"""Raise it when a gauge changes its meaning. A watch of an unknown format starts afresh."""

_NEVER = 0.02
_SHIFT_STANDS = timedelta(days=1)
_SHIFTS = RULES["cause"] == CAUSES.index("shift")
_judge = unchecked(g.judge)


class _Saved(msgspec.Struct, kw_only=True):
    format: int
    predictions: int
    columns: Columns
    alarms: list[InputAlarm]
    restarted: bool = False
    gauges: bytes


class Watch:
    def __init__(self, restarted: bool = False) -> None:
        self._restarted = restarted
        """Whether the user has said that what comes is usual, even if the model learned more."""
        self.predictions = 0
        self.alarms: list[InputAlarm] = []
        self._columns = Columns()
        self._gauges = np.zeros((1, len(RULES), FIELDS))

    @classmethod
    def unpack(cls, data: bytes) -> "Watch":
        """It is only a measure, so what cannot be read is measured again."""
        watch = cls()
        try:
            saved = msgspec.msgpack.decode(data, type=_Saved)
            shape = len(saved.columns.types) + 1, len(RULES), FIELDS - (saved.format == 1)
            gauges = np.frombuffer(zlib.decompress(saved.gauges), "<f8").reshape(shape)
        except (msgspec.DecodeError, zlib.error, ValueError):
            return watch
        if saved.format == 1:
            gauges = np.insert(gauges, g.NOW_ROWS, WINDOW_ROWS, axis=2)
        if saved.format in (1, FORMAT) and len(saved.columns.names) == len(saved.columns.types):
            watch.predictions, watch.alarms = saved.predictions, saved.alarms
            watch._restarted = saved.restarted
            watch._columns, watch._gauges = saved.columns, gauges.astype(np.float64)
        return watch

    def pack(self) -> bytes:
        gauges = zlib.compress(self._gauges.astype("<f8").tobytes(), 1)
        saved = _Saved(
            format=FORMAT,
            predictions=self.predictions,
            columns=self._columns,
            alarms=self.alarms,
            restarted=self._restarted,
            gauges=gauges,
        )
        return msgspec.msgpack.encode(saved)

    def take(self, seen: Iterable[Windows], time: str) -> None:
        """Judge some windows. `time` is now, in RFC 3339."""
        self._accept_old_shifts(datetime.fromisoformat(time))
        kinds = self._columns.kinds()
        for columns, sums, learned in seen:
            if columns != self._columns:
                self._rearrange(columns)
                kinds = columns.kinds()
            self._expect({} if self._restarted else learned)
            self.predictions = int(_judge(self._gauges, kinds, sums, float(self.predictions)))
        known = {(alarm.feature, alarm.cause): alarm for alarm in self.alarms}
        names, raised = (None, *self._columns.names), self._gauges[..., RAISED_AT] > 0
        self.alarms = []
        for column in np.flatnonzero(raised.any(axis=1)).tolist():
            at, name = int(raised[column].argmax()), names[column]
            alarm = known.get((name, CAUSES[RULES[at]["cause"]]))
            self.alarms.append(alarm or self._alarm(name, self._gauges[column], at, time))

    def report(self) -> Inputs:
        causes = {alarm.feature: alarm.cause for alarm in self.alarms}
        features = []
        for column, name in enumerate(self._columns.names, 1):
            gauges, kind = self._gauges[column], self._columns.types[column - 1]
            read, valued = gauges[g.PRESENT, AGE] > 0, gauges[g.CHANGES, AGE] > 0
            present, changes, level = gauges[[g.PRESENT, g.CHANGES, g.LEVEL], NOW].tolist()
            valued = valued and present > 0
            features.append(
                InputFeature(
                    feature=name,
                    type=kind,
                    armed=bool(gauges[g.PRESENT, AGE] >= g.ARMED_AGE),
                    cause=causes.get(name),
                    missing=1 - present if read else None,
                    repeated=1 - changes if valued else None,
                    mean=level if valued and kind == "number" else None,
                )
            )
        rows = int(self._gauges[1:, g.PRESENT, g.NOW_ROWS].max(initial=0))
        return Inputs(self.predictions, self.alarms, features, rows)

    def _expect(self, learned: Mapping[str, float]) -> None:
        """Until predictions have shown how often a feature comes, expect it as it was learned."""
        gone = self._gauges[:, g.GONE]
        unknown = (gone[:, AGE] < g.ARMED_AGE) | (gone[:, USUAL] < _NEVER)
        for column in np.flatnonzero(unknown[1:]).tolist():
            if share := learned.get(self._columns.names[column]):
                gone[column + 1, [AGE, USUAL, g.VARIANCE]] = g.ARMED_AGE, share, 0.0

    def _accept_old_shifts(self, now: datetime) -> None:
        """The world may move for good, where a broken feed has to be mended."""
        names = (None, *self._columns.names)
        for alarm in self.alarms:
            if alarm.cause == "shift" and now - datetime.fromisoformat(alarm.time) > _SHIFT_STANDS:
                self._gauges[names.index(alarm.feature), _SHIFTS, AGE:] = 0.0

    def _rearrange(self, columns: Columns) -> None:
        old = self._columns
        places = {pair: at for at, pair in enumerate(zip(old.names, old.types, strict=True), 1)}
        gauges = np.zeros((len(columns.names) + 1, len(RULES), FIELDS))
        if columns.decision == old.decision:
            gauges[0] = self._gauges[0]
        for column, pair in enumerate(zip(columns.names, columns.types, strict=True), 1):
            if pair in places:
                gauges[column] = self._gauges[places[pair]]
        self._columns, self._gauges = columns, gauges

    def _alarm(self, name: str | None, gauges: Floats, at: int, time: str) -> InputAlarm:
        usual, now = gauges[g.MAGNITUDE if at == g.STEP else at, [USUAL, NOW]].tolist()
        if at in (g.GONE, g.PRESENT, g.CHANGES, g.NONZERO):
            usual, now = 1 - usual, 1 - now
        shares = f"{now:.0%} of the rows, where {usual:.0%} is usual"
        match at:
            case g.GONE | g.PRESENT:
                what = f"is missing from {shares}"
            case g.CHANGES:
                what = f"is stuck: it repeats its last value in {shares}"
            case g.MAGNITUDE | g.STEP:
                usual, now = 2**usual, 2**now
                what = f"has changed scale: its size is about {_instead(now, usual, 3)}"
            case g.UPPER | g.LOWER:
                letters = "capitals" if at == g.UPPER else "small letters"
                what = f"has changed case: it has {letters} in {shares}"
            case g.LEVEL:
                what = f"has shifted: its mean is {_instead(now, usual, 4)}"
            case g.NONZERO:
                what = f"has shifted: it is 0 in {shares}"
            case _ if name is None and self._columns.decision[1] <= 2:
                what = f"have shifted: the second class is given to {shares}"
            case _:
                what = f"{'have' if name is None else 'has'} shifted: some values are in {shares}"
        subject = "The predicted labels" if name is None else quoted(name, sys.maxsize)
        cause, prediction = CAUSES[RULES[at]["cause"]], int(gauges[at, RAISED_AT])
        return InputAlarm(name, cause, f"{subject} {what}.", usual, now, time, prediction)


def _instead(now: float, usual: float, digits: int) -> str:
    rounded = (float(f"{value:.{digits}g}") for value in (now, usual))
    return "{:,.12g}, where {:,.12g} is usual".format(*rounded)
