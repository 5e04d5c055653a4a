"""A model's settings, each declared once: its type and range, its default and its help text.

Its flag, its entry in /openapi.json, its place in `Patch` and the check of its value all follow
from that. What depends on the rule or on another setting is checked in `model.settings_checks`.
"""

from typing import Annotated, Any, Literal, NamedTuple, get_args, get_type_hints

import msgspec
from msgspec import UNSET, Meta, UnsetType

from dogvane.samples.batch import FeatureType
from dogvane.samples.labels import Label
from dogvane.samples.limits import LARGEST_VALUE

Finite = Annotated[float, Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Reference = list[Finite] | dict[str, Finite]
_Rate = Annotated[float, Meta(gt=0, le=1e6)]
_Refit = Literal["auto", "never"]
_Order = Literal["prediction", "arrival"]

DAYS_FROM_EVENT = ":days_from_event"
"""Ends the name of the feature that is derived from a time other than the event's own."""
DEFAULT_ETA = 0.05


class About(NamedTuple):
    text: str
    metavar: str = ""
    """How its flag's value is written."""
    changes: Any = False
    """True if a patch may change it; or the type that a patch takes, where that is another."""
    repeats: bool = False
    """Whether its flag may be given again, to add to it."""


class Anneal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The rate at sample n is max(floor, eta·(1 + n/after)^−power)."""

    after: Annotated[float, Meta(gt=0, le=LARGEST_VALUE)]
    power: Annotated[float, Meta(ge=0, le=10)] = 1.0
    floor: Annotated[float, Meta(ge=0, le=1e6)] = 0.0


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How a model learns. Every key is optional."""

    rule: Annotated[str, About("How the model learns.")] = "auto"
    pace: Annotated[
        Literal["auto", "steady"],
        About("Whether fast learners may lead when they predict better, or never.", changes=True),
    ] = "auto"
    eta: Annotated[
        _Rate | None,
        About(f"A perceptron's learning rate, {DEFAULT_ETA} unless given.", "RATE", _Rate),
    ] = None
    anneal: Annotated[
        Anneal | None,
        About(
            "Lower the rate at sample n to max(floor, eta*(1 + n/after)^-power).",
            "AFTER[,POWER[,FLOOR]]",
            True,
        ),
    ] = None
    bias: Annotated[bool, About("Learn a bias term, also called an intercept.")] = True
    initial_weights: Annotated[
        list[Finite] | None,
        About("Where a perceptron's weights start: the first axis, unless given.", "W,W,..."),
    ] = None
    reference: Annotated[
        Reference | None,
        About(
            "The direction that the angles are measured from, as a list or by name."
            " A patch may say current, to pin the present weights.",
            "W,W,...|NAME=W,...",
            Reference | Literal["current"],
        ),
    ] = None
    window: Annotated[
        int,
        Meta(ge=1, le=1_000_000),
        About("How many samples the rolling metrics cover.", "N", True),
    ] = 1000
    classes: Annotated[
        list[str] | Literal["open"] | None,
        About(
            "The classes' names, or open to take new ones as they come."
            " Without it, labels are binary.",
            "A,B,...|open",
        ),
    ] = None
    feature_names: Annotated[
        list[str] | None,
        About("The order of the features; otherwise the order in which they are met.", "A,B,..."),
    ] = None
    positive: Annotated[
        str | None,
        About("The class that probability, score, precision and recall refer to.", "CLASS"),
    ] = None
    threshold: Annotated[
        float,
        Meta(gt=0, lt=1),
        About("The lowest probability that is flagged as positive.", "P", True),
    ] = 0.5
    types: Annotated[
        dict[str, FeatureType] | None,
        About(
            "Types by feature name. An undeclared feature takes the type of its first values."
            " A feature that a patch gives another type starts afresh.",
            "NAME=TYPE",
            dict[str, FeatureType],
            repeats=True,
        ),
    ] = None
    ignore: Annotated[
        list[str] | None,
        About(
            "Features that are dropped, with their weights. A patch replaces the list.",
            "NAME,...",
            True,
            repeats=True,
        ),
    ] = None
    time: Annotated[
        str | None,
        About(
            "The feature that says when an event happened. Without it, the time of arrival.",
            "NAME",
            True,
        ),
    ] = None
    entities: Annotated[
        list[str] | None,
        About(
            "Features whose values have a history, such as a customer. A+B is the pair."
            " A patch replaces the list.",
            "NAME,...",
            True,
            repeats=True,
        ),
    ] = None
    label_ttl_seconds: Annotated[
        Seconds, About("A case's deadline: how long it waits for its label.", "SECONDS", True)
    ] = 7 * 24 * 3600.0
    default_label: Annotated[
        Label | None, About("The label of a case that has none at its deadline.", "LABEL", True)
    ] = None
    void_flagged: Annotated[
        bool,
        About(
            "A flagged case with no label is void at its deadline, and gets no default.",
            changes=True,
        ),
    ] = False
    keep_cases_seconds: Annotated[
        Seconds | None,
        About(
            "How long a case is kept: by default 180 days, or three deadlines if longer.",
            "SECONDS",
            True,
        ),
    ] = None
    refit: Annotated[
        _Refit | None,
        About(
            "Whether the model is refitted from its cases by itself, or only on request."
            " The default is auto, except for a perceptron.",
            changes=_Refit,
        ),
    ] = None
    label_order: Annotated[
        _Order | None,
        About(
            "Learn late labels in the order of their predictions, or of their arrival."
            " The default is prediction if there is a default_label.",
            changes=_Order,
        ),
    ] = None
    paused: Annotated[
        bool, About("Predict and keep what arrives, but learn it only on resuming.", changes=True)
    ] = False
    snapshot_every_seconds: Annotated[
        Seconds | None,
        About("Take a snapshot this often, while the model changes.", "SECONDS", True),
    ] = None
    drift_sensitivity: Annotated[
        float,
        Meta(ge=0, le=10),
        About("Higher raises drift alarms sooner; 0 turns them off.", "S", True),
    ] = 1.0

    @property
    def many(self) -> bool:
        """Whether each class has weights of its own."""
        return self.classes == "open" or len(self.classes or ()) > 2

    @property
    def derives(self) -> bool:
        """Whether rows may get derived features, from their entities or their times."""
        return bool(self.entities) or self.time is not None

    def is_derived(self, feature: str) -> bool:
        """Whether a feature is made by the service, so that no request has it."""
        prefixes = tuple(f"{entity}:" for entity in self.entities or ())
        return self.derives and (feature.startswith(prefixes) or feature.endswith(DAYS_FROM_EVENT))

    @property
    def implied_types(self) -> dict[str, FeatureType]:
        """The types that `time` and `entities` give to features which `types` does not name."""
        types: dict[str, FeatureType] = {} if self.time is None else {self.time: "time"}
        parts = (part for entity in self.entities or () for part in entity_parts(entity))
        return types | dict.fromkeys(parts, "category")

    @property
    def keep_seconds(self) -> float:
        return self.keep_cases_seconds or max(180 * 24 * 3600.0, 3 * self.label_ttl_seconds)

    def shown(self) -> dict[str, Any]:
        """The settings in force, as JSON values, without those that are unset."""
        return {key: value for key, value in msgspec.to_builtins(self).items() if value is not None}


def entity_parts(entity: str) -> list[str]:
    """The features whose values make up an entity: one, or those that are joined by +."""
    return entity.split("+")


class Declared(NamedTuple):
    kind: Any
    about: About


def _declared(hint: Any) -> Declared:
    kind, *bounds, about = get_args(hint)
    return Declared(Annotated[kind, *bounds] if bounds else kind, about)


SETTINGS = {
    key: _declared(hint) for key, hint in get_type_hints(Settings, include_extras=True).items()
}
CHANGES = {
    key: Declared(kind if about.changes is True else about.changes, about)
    for key, (kind, about) in SETTINGS.items()
    if about.changes
}
CHANGES["remove_classes"] = Declared(
    list[str], About("Open classes to forget, such as a mistyped one.", "A,B,...", repeats=True)
)

Patch: Any = msgspec.defstruct(
    "Patch",
    [(key, kind | UnsetType, UNSET) for key, (kind, _) in CHANGES.items()],
    namespace={"__doc__": "The settings that may change while a model learns."},
    module=__name__,
    frozen=True,
    forbid_unknown_fields=True,
    kw_only=True,
)
