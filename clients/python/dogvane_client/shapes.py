"""The types of what is sent and received. At run time they are plain dicts and tuples.

The server's /openapi.json explains each key, and a test checks these types against it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

Value = float | str | None
Features = Mapping[str, object] | Sequence[Value]
"""An event by name, which may be nested and hold lists and times; or values by position."""
Label = bool | float | str
Id = str | int
CaseStatus = Literal["open", "labelled", "default", "void"]
FeatureType = Literal["number", "category", "text", "time"]


class Sample(TypedDict):
    features: Features
    label: Label
    weight: NotRequired[float]


class LateLabel(TypedDict):
    """A `label` of None withdraws the case's label. With `void`, there is no `label`."""

    id: Id
    label: NotRequired[Label | None]
    void: NotRequired[bool]
    features: NotRequired[Features]
    weight: NotRequired[float]
    amend: NotRequired[bool]


class PastCase(TypedDict):
    id: Id
    features: Features
    time: float
    """In seconds since 1970."""


class PastLabel(LateLabel):
    time: float


class Anneal(TypedDict):
    after: float
    power: NotRequired[float]
    floor: NotRequired[float]


class _Changeable(TypedDict, total=False):
    pace: Literal["auto", "steady"]
    eta: float
    anneal: Anneal | None
    threshold: float
    window: int
    reference: Sequence[float] | Mapping[str, float] | Literal["current"]
    types: Mapping[str, FeatureType]
    ignore: Sequence[str] | None
    time: str | None
    entities: Sequence[str] | None
    label_ttl_seconds: float
    default_label: Label | None
    void_flagged: bool
    keep_cases_seconds: float | None
    refit: Literal["auto", "never"]
    label_order: Literal["prediction", "arrival"]
    paused: bool
    snapshot_every_seconds: float | None
    drift_sensitivity: float


class Changes(_Changeable, total=False):
    """What may change while a model learns."""

    remove_classes: Sequence[str]


class Settings(_Changeable, total=False):
    rule: Literal["auto", "forest", "normalized", "standard"]
    bias: bool
    initial_weights: Sequence[float]
    classes: Sequence[str] | Literal["open"]
    feature_names: Sequence[str]
    positive: str


class ErrorRates(TypedDict):
    rolling: float | None
    total: float | None
    majority: float | None
    previous_label: float | None


class Metrics(TypedDict):
    precision: float | None
    recall: float | None
    f1: float | None
    log_loss: float | None
    average_precision: float | None
    auc: float | None
    base_rate: float | None
    flagged: float | None


class Move(TypedDict):
    feature: str
    before: float
    after: float


_OfClass = TypedDict("_OfClass", {"class": str | None})


class Alarm(_OfClass):
    number: int
    sample: int
    version: int
    since: int | None
    time: str | None
    cause: str
    turn: float
    score_angle: float | None
    error_before: float
    error_after: float
    features: list[Move]


class Drift(TypedDict):
    armed: bool
    alarms: int
    last: Alarm | None


class ClassState(TypedDict):
    feature_names: list[str]
    weights: list[float]
    bias: float
    angle: float | None


class LabelStatus(TypedDict):
    """How fresh a model's labels are, and what has become of its cases."""

    last_at: str | None
    complete_through: str | None
    median_delay_seconds: float | None
    refitted_at: str | None
    refit_position: str
    refitting: bool
    silent: bool
    kept: int
    defaulted: int
    corrected: int
    void: int
    dropped: int


class Summary(TypedDict):
    """A state without its weights, as the list of models gives it."""

    name: str
    settings: Settings
    generation: str
    version: int
    position: str
    samples: int
    mistakes: int
    rejected: int
    bytes: int
    bias: float
    angle: float | None
    score_angle: float | None
    rotation: float | None
    error: ErrorRates
    metrics: Metrics
    drift: Drift
    backlog: int
    pending: int
    held: int
    unstored: int
    labels: LabelStatus
    updated_at: str
    warnings: list[str]
    warning_codes: list[str]
    problem: NotRequired[str]
    lost_at: NotRequired[str]
    changes_position: NotRequired[str]


class State(Summary):
    feature_names: list[str]
    weights: list[float]
    classes: NotRequired[dict[str, ClassState]]


Change = TypedDict("Change", {"from": object, "to": object})


class Imported(State):
    changes: NotRequired[dict[str, Change]]


class CaseEffects(TypedDict):
    past_deadline: int
    reopened: int
    no_longer_kept: int


class DryRun(TypedDict):
    """What a patch would do."""

    dry_run: bool
    changes: dict[str, Change]
    cases: CaseEffects


class Unreadable(TypedDict):
    name: str
    problem: str


class Listing(TypedDict):
    models: list[Summary]
    unreadable: list[Unreadable]


class Receipt(TypedDict):
    """`position` is None if there was nothing to send. `state` is there after a wait."""

    accepted: int
    position: str | None
    notes: NotRequired[list[str]]
    paused: NotRequired[bool]
    state: NotRequired[State]


class LabelReceipt(Receipt):
    held: NotRequired[int]
    duplicate: list[str]
    unknown: list[str]
    corrected: list[str]


class ReplayReceipt(LabelReceipt):
    opened: int
    unstored: int


class PredictOptions(TypedDict, total=False):
    id: str | int | None
    """Keep the prediction for one row under this id, until its label comes."""
    ids: str | Iterable[Any] | None
    """The same for many rows: an id for each, or the name of the column that holds them."""
    explain: bool
    """Add the features that contributed most."""
    trial: bool
    """Do not count the rows as traffic, or in the statistics of the inputs. They take no ids."""
    min_version: int | None
    """Answer from a model that has reached this version."""
    batch_size: int | None


class Contribution(TypedDict):
    feature: str
    contribution: float
    note: NotRequired[str]


class Prediction(TypedDict):
    label: int | str | None
    score: float
    probability: float | None
    version: int
    probabilities: NotRequired[dict[str, float] | None]
    contributions: NotRequired[list[Contribution]]
    baseline: NotRequired[float]
    id: NotRequired[str]
    stored: NotRequired[bool]
    history: NotRequired[bool]
    unknown: NotRequired[list[str]]


class ServedPrediction(Prediction):
    threshold: float


class ReplacedLabel(TypedDict):
    label: Label | None
    time: str
    status: CaseStatus


class Case(TypedDict):
    """A prediction that was made with an id, and all that has been said about it since."""

    id: str
    time: str
    features: Features
    history: NotRequired[dict[str, float]]
    prediction: ServedPrediction | None
    status: CaseStatus
    label: Label | None
    label_time: str | None
    weight: float
    replaced: list[ReplacedLabel]


class TriedThreshold(TypedDict):
    threshold: float
    flagged: int
    flagged_a_day: float | None
    unknown: int
    precision: float | None
    recall: float | None


class CalibrationBand(TypedDict):
    low: float
    high: float
    cases: int
    predicted: float
    observed: float


class Thresholds(TypedDict):
    """Thresholds tried on the settled cases. `unknown` counts those whose outcome is unknown."""

    cases: int
    positives: int
    unknown: int
    sampled: bool
    since: str | None
    until: str | None
    thresholds: list[TriedThreshold]
    calibration: list[CalibrationBand]


class UsualNumber(TypedDict):
    mean: float
    spread: float


class Entity(TypedDict):
    """One entity's history. Its counts decay over spans such as "7d", and are as of `last_seen`."""

    feature: str
    value: str
    last_seen: str
    events: dict[str, float]
    labels: dict[str, float]
    positives: dict[str, float]
    classes: NotRequired[dict[str, float]]
    numbers: dict[str, UsualNumber]


class Curve(TypedDict):
    """`values` and `effects` trace a number's whole effect on the score, in log-odds."""

    edges: list[float]
    weights: list[float]
    values: list[float]
    effects: list[float]
    codes: dict[str, float]


class ClassWeights(TypedDict):
    weights: dict[str, float]
    bias: float
    curves: NotRequired[dict[str, Curve]]


class Weights(ClassWeights):
    version: int
    classes: NotRequired[dict[str, ClassWeights]]


class Feature(TypedDict):
    """`type` is None while the feature has had no value."""

    name: str
    type: FeatureType | None


class Limits(TypedDict):
    max_features: int
    max_classes: int
    max_bytes: int
    edition: int


class Schema(TypedDict):
    """`width` is the length of a list of features, once that is fixed."""

    settings: Settings
    limits: Limits
    width: int | None
    features: list[Feature]
    classes: list[str]


class Point(TypedDict):
    sample: int
    angle: float | None
    score_angle: float | None
    error: float | None
    majority: float | None
    previous_label: float | None
    average_precision: float | None
    base_rate: float | None
    precision: float | None
    recall: float | None
    flagged: float | None


class History(TypedDict):
    points: list[Point]
    alarms: list[Alarm]


class Rejected(TypedDict):
    position: str
    reason: str
    entry: dict[str, str]
    lost_at: NotRequired[str]


class Snapshot(TypedDict):
    tag: str
    version: int
    samples: int
    taken_at: str
    scheduled: NotRequired[bool]


class InputAlarm(TypedDict):
    """`feature` is None for an alarm on the predictions as a whole."""

    feature: str | None
    cause: str
    message: str
    usual: float
    now: float
    time: str
    prediction: int
    standing: bool


class InputHealth(TypedDict):
    feature: str
    type: FeatureType | None
    armed: bool
    cause: str | None
    missing: float | None
    repeated: float | None
    mean: float | None


class Inputs(TypedDict):
    predictions: int
    alarms: list[InputAlarm]
    features: list[InputHealth]
    rows: int


class StateEvent(NamedTuple):
    type: Literal["state"]
    data: State


class DriftEvent(NamedTuple):
    type: Literal["drift"]
    data: Alarm


class InputEvent(NamedTuple):
    type: Literal["input"]
    data: InputAlarm


class DeletedEvent(NamedTuple):
    type: Literal["deleted"]
    data: None


Event = StateEvent | DriftEvent | InputEvent | DeletedEvent
