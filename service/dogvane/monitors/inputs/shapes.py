"""What the watch on the inputs says. These shapes are public."""

from typing import Literal

from msgspec import Struct

Cause = Literal["missing", "stuck", "scale", "case", "shift"]


class InputAlarm(Struct, frozen=True):
    feature: str | None
    """None for the predicted labels as a whole."""
    cause: Cause
    message: str
    usual: float
    now: float
    time: str
    prediction: int
    """How many predictions had been watched when it rose."""
    standing: bool = True
    """False only in the event that says it has cleared."""


class InputFeature(Struct, frozen=True):
    feature: str
    type: str | None
    armed: bool
    cause: Cause | None
    missing: float | None
    repeated: float | None
    mean: float | None


class Inputs(Struct, frozen=True):
    predictions: int
    alarms: list[InputAlarm]
    features: list[InputFeature]
    rows: int = 0
    """How many of the latest predictions the features' figures rest on."""
