"""A model's reports and predictions. They are public: keys may be added, never taken away."""

from typing import Any

from msgspec import UNSET, Struct, UnsetType, field


class ErrorRates(Struct, frozen=True):
    """`total` is mistakes / samples. The others cover the window."""

    rolling: float | None
    total: float | None
    majority: float | None
    previous_label: float | None


class Metrics(Struct, frozen=True):
    precision: float | None
    recall: float | None
    f1: float | None
    log_loss: float | None
    average_precision: float | None = None
    auc: float | None = None
    base_rate: float | None = None
    """The positive class's share of the rows on which `average_precision` rests."""
    flagged: float | None = None
    """The share of the window that was predicted to be positive."""


class Move(Struct, frozen=True):
    """How one weight of the unit direction changed across an alarm."""

    feature: str
    before: float
    after: float


class Alarm(Struct, frozen=True):
    number: int
    """1 for the model's first alarm."""
    sample: int
    version: int
    cause: str
    """`direction`, `error` or `margin`."""
    turn: float
    """In radians."""
    error_before: float
    error_after: float
    features: list[Move]
    time: str | None = None
    """Of the entry that raised it. The fold has no clock, so whoever reads the stream sets it."""
    class_: str | None = field(default=None, name="class")
    since: int | None = None
    """The sample from which `turn` and `score_angle` are measured."""
    score_angle: float | None = None


class Drift(Struct, frozen=True):
    armed: bool
    alarms: int
    last: Alarm | None


class ClassState(Struct, frozen=True):
    feature_names: list[str]
    weights: list[float]
    bias: float
    angle: float | None


class Report(Struct, frozen=True, kw_only=True):
    """The part of a state that follows from the samples alone."""

    settings: dict[str, Any]
    version: int
    samples: int
    mistakes: int
    rejected: int
    bytes: int = 0
    feature_names: list[str]
    weights: list[float]
    bias: float
    angle: float | None
    score_angle: float | None = None
    rotation: float | None
    error: ErrorRates
    metrics: Metrics
    drift: Drift
    classes: dict[str, ClassState] | UnsetType = UNSET
    warnings: list[str]
    """Plain sentences."""
    warning_codes: list[str] = []
    """The kind of each warning, for programs."""


class Contribution(Struct, frozen=True):
    feature: str
    contribution: float
    note: str | UnsetType = UNSET
    """What a feature that was derived from history says, in a plain sentence."""


class Prediction(Struct, kw_only=True):
    label: int | str | None
    """0 or 1, or a class name. Null only while a model with open classes has met none."""
    score: float
    probability: float | None
    version: int
    probabilities: dict[str, float] | UnsetType | None = UNSET
    contributions: list[Contribution] | UnsetType = UNSET
    baseline: float | UnsetType = UNSET
    """The score less the listed contributions: the bias, and all that is not listed."""
    unknown: list[str] | UnsetType = UNSET
    """Names and values that the model has never seen, if there are any."""
    history: bool | UnsetType = UNSET
    """False if the store was away, so that the row was scored without its entities' history."""
    id: str | UnsetType = UNSET
    stored: bool | UnsetType = UNSET


class Curve(Struct, frozen=True):
    """How the score depends on one number."""

    edges: list[float]
    weights: list[float]
    """The bend alone, on the scale of the lines' weights: one below each edge, and one above."""
    values: list[float] = []
    effects: list[float] = []
    """The whole effect, line and bend, in log-odds: straight lines join these points. A value is
    listed twice where the effect steps."""
    codes: dict[str, float] = {}
    """What single whole numbers add to that effect, where they have proved to be codes."""


class ClassWeights(Struct, frozen=True):
    weights: dict[str, float]
    bias: float
    curves: dict[str, Curve] = {}


class Weights(Struct, frozen=True, kw_only=True):
    version: int
    weights: dict[str, float]
    bias: float
    curves: dict[str, Curve] = {}
    classes: dict[str, ClassWeights] | UnsetType = UNSET


class Point(Struct, frozen=True):
    sample: int
    angle: float | None
    error: float | None
    majority: float | None
    previous_label: float | None
    score_angle: float | None = None
    average_precision: float | None = None
    base_rate: float | None = None
    precision: float | None = None
    recall: float | None = None
    flagged: float | None = None


class History(Struct, frozen=True):
    """A thinned record of the model's whole life, oldest first, and its newest alarms."""

    points: list[Point]
    alarms: list[Alarm]
