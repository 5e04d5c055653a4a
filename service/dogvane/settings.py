"""A model's settings, and the changes that may be made to them later."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType

from dogvane.errors import InvalidSettings, quoted
from dogvane.samples.batch import FeatureType
from dogvane.samples.labels import Label, class_key
from dogvane.samples.limits import LARGEST_VALUE, MOST_CLASSES, Limits
from dogvane.samples.values import LONGEST_NAME

Rule = Literal["auto", "normalized", "standard"]

Finite = Annotated[float, Meta(ge=-LARGEST_VALUE, le=LARGEST_VALUE)]
Rate = Annotated[float, Meta(gt=0, le=1e6)]
Threshold = Annotated[float, Meta(gt=0, lt=1)]
Window = Annotated[int, Meta(ge=1, le=1_000_000)]
Sensitivity = Annotated[float, Meta(ge=0, le=10)]
Reference = list[Finite] | dict[str, Finite]

DEFAULT_ETA = 0.05


class Anneal(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The rate at sample n is max(floor, eta·(1 + n/after)^−power)."""

    after: Annotated[float, Meta(gt=0, le=LARGEST_VALUE)]
    power: Annotated[float, Meta(ge=0, le=10)] = 1.0
    floor: Annotated[float, Meta(ge=0, le=1e6)] = 0.0


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """How a model learns. Every key is optional."""

    rule: Rule = "auto"
    eta: Rate | None = None
    anneal: Anneal | None = None
    bias: bool = True
    initial_weights: list[Finite] | None = None
    reference: Reference | None = None
    window: Window = 1000
    classes: list[str] | Literal["open"] | None = None
    feature_names: list[str] | None = None
    positive: str | None = None
    threshold: Threshold = 0.5
    types: dict[str, FeatureType] | None = None
    label_ttl_seconds: Annotated[float, Meta(gt=0, le=1e9)] = 7 * 24 * 3600.0
    default_label: Label | None = None
    drift_sensitivity: Sensitivity = 1.0

    @property
    def many(self) -> bool:
        """Whether each class has weights of its own."""
        return self.classes == "open" or len(self.classes or ()) > 2

    def shown(self) -> dict[str, Any]:
        """The settings in force, as JSON values, without those that are unset."""
        return {key: value for key, value in msgspec.to_builtins(self).items() if value is not None}


class Patch(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """The settings that may change while a model learns."""

    eta: Rate | UnsetType = UNSET
    anneal: Anneal | UnsetType | None = UNSET
    threshold: Threshold | UnsetType = UNSET
    window: Window | UnsetType = UNSET
    reference: Reference | Literal["current"] | UnsetType = UNSET
    types: dict[str, FeatureType] | UnsetType = UNSET
    drift_sensitivity: Sensitivity | UnsetType = UNSET


def parse_settings(given: object, limits: Limits) -> Settings:
    """Check a JSON object of settings and fill in the defaults."""
    settings = _convert(given, Settings)
    if settings.rule != "auto" and settings.eta is None:
        settings = msgspec.structs.replace(settings, eta=DEFAULT_ETA)
    _check(settings, limits)
    return settings


def parse_patch(given: object) -> Patch:
    if isinstance(given, dict):
        for key in given:
            if key in Settings.__struct_fields__ and key not in Patch.__struct_fields__:
                raise InvalidSettings(f"{quoted(key)} is fixed when a model is created")
    return _convert(given, Patch)


def patched(settings: Settings, patch: Patch, limits: Limits) -> Settings:
    """The settings after a patch. A pinned reference lives in the model, not in its settings."""
    changes = {k: v for k, v in msgspec.structs.asdict(patch).items() if v is not UNSET}
    if "types" in changes:
        changes["types"] = {**(settings.types or {}), **changes["types"]}
    if changes.get("reference") == "current":
        changes["reference"] = None
    result = msgspec.structs.replace(settings, **changes)
    _check(result, limits)
    return result


T = TypeVar("T")


def _convert(given: object, shape: type[T]) -> T:
    try:
        value = msgspec.convert(given, shape)
        msgspec.json.encode(value)
    except msgspec.ValidationError as error:
        raise InvalidSettings(f"settings: {error}") from None
    except UnicodeError:
        raise InvalidSettings("settings: a name is not valid Unicode") from None
    return value


def _check(settings: Settings, limits: Limits) -> None:
    if settings.rule == "auto":
        for key in ("eta", "anneal", "initial_weights"):
            if getattr(settings, key) is not None:
                raise InvalidSettings(
                    f"the rule 'auto' tunes itself and takes no '{key}';"
                    " leave it out, or choose the rule 'normalized' or 'standard'"
                )
    elif settings.threshold != 0.5:
        raise InvalidSettings("'threshold' needs probabilities, which only the rule 'auto' gives")
    for key in ("feature_names", "types", "initial_weights", "reference"):
        if len(getattr(settings, key) or ()) > limits.max_features:
            raise InvalidSettings(
                f"'{key}' has more than {limits.max_features} features (--max-features)"
            )
    names = settings.feature_names
    if max(map(len, [*(names or ()), *(settings.types or ())]), default=0) > LONGEST_NAME:
        raise InvalidSettings(f"a feature's name may have at most {LONGEST_NAME} characters")
    if names is not None and (not names or len(set(names)) < len(names)):
        raise InvalidSettings("'feature_names' must list at least one name, and none twice")
    _check_classes(settings, limits)


def _check_classes(settings: Settings, limits: Limits) -> None:
    classes, positive = settings.classes, settings.positive
    if classes is None and positive is not None:
        raise InvalidSettings("'positive' needs 'classes': a list of names, or \"open\"")
    if settings.many and positive is None and settings.threshold != 0.5:
        raise InvalidSettings(
            "with open classes or more than two, 'threshold' needs 'positive', the class that it"
            " is for, which is set when the model is created"
        )
    if positive is not None and not class_key(positive):
        raise InvalidSettings("'positive' is empty")
    if not isinstance(classes, list):
        return
    keys = {class_key(name) for name in classes}
    if len(classes) < 2 or len(keys) < len(classes) or "" in keys:
        raise InvalidSettings("'classes' must list at least two names, all different, none empty")
    if max(map(len, classes)) > LONGEST_NAME:
        raise InvalidSettings(f"a class's name may have at most {LONGEST_NAME} characters")
    if len(classes) > (most := min(limits.max_classes, MOST_CLASSES)):
        raise InvalidSettings(f"'classes' has more than {most} names (--max-classes)")
    if positive is not None and class_key(positive) not in keys:
        raise InvalidSettings(f"'positive' is {quoted(positive)}, which is not among 'classes'")
