"""Checking settings: each against its declaration, then against the rule and each other."""

from typing import Any, TypeVar

import msgspec
from msgspec import UNSET

from dogvane.errors import InvalidSample, InvalidSettings, quoted
from dogvane.features.schema import Schema
from dogvane.rules.registry import RULES
from dogvane.samples.labels import class_key
from dogvane.samples.limits import MOST_CLASSES, Limits
from dogvane.samples.sample import Sample, batch_of
from dogvane.samples.values import LONGEST_NAME
from dogvane.settings import Patch, Settings, entity_parts

MOST_ENTITY_FEATURES = 16

_UNSAID = Settings()


def parse_settings(given: object, limits: Limits) -> Settings:
    """Check a JSON object of settings for a new model, and fill in the defaults."""
    settings = _convert(given, Settings)
    if settings.rule not in RULES:
        raise InvalidSettings(
            f"settings: there is no rule {quoted(settings.rule)}; the rules are {', '.join(RULES)}"
        )
    order = "arrival" if settings.default_label is None else "prediction"
    defaults = {**RULES[settings.rule].takes, "label_order": order}
    defaults["refit"] = "auto" if "pace" in defaults else "never"
    settings = msgspec.structs.replace(
        settings,
        **{key: value for key, value in defaults.items() if getattr(settings, key) is None},
    )
    _check(settings, limits)
    return settings


def stored_settings(saved: dict[str, Any] | None, limits: Limits) -> Settings:
    """Those of a model that exists. One saved without `label_order` learns as labels arrive."""
    return parse_settings(saved and {"label_order": "arrival"} | saved, limits)


def parse_patch(given: object) -> Patch:
    if isinstance(given, dict):
        for key in given:
            if key in Settings.__struct_fields__ and key not in Patch.__struct_fields__:
                raise InvalidSettings(f"{quoted(key)} is fixed when a model is created")
    return _convert(given, Patch)


def patched(settings: Settings, patch: Patch, limits: Limits) -> Settings:
    """The settings after a patch. A pinned reference lives in the model, not in its settings."""
    changes = {k: v for k, v in msgspec.structs.asdict(patch).items() if v is not UNSET}
    gone = set(map(class_key, changes.pop("remove_classes", ())))
    for key in ("positive", "default_label"):
        if (name := getattr(settings, key)) is not None and class_key(str(name)) in gone:
            raise InvalidSettings(f"the class {quoted(name)} cannot be removed: it is the '{key}'")
    if gone and settings.classes != "open":
        raise InvalidSettings("only a model with open classes can have a class removed")
    if "types" in changes:
        changes["types"] = {**(settings.types or {}), **changes["types"]}
    if settings.default_label is None and changes.get("default_label") is not None:
        changes.setdefault("label_order", "prediction")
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


def _check_rule(settings: Settings) -> None:
    for key in Settings.__struct_fields__:
        takers = [name for name, entry in RULES.items() if key in entry.takes]
        if (
            takers
            and settings.rule not in takers
            and getattr(settings, key) != getattr(_UNSAID, key)
        ):
            raise InvalidSettings(
                f"the rule '{settings.rule}' {RULES[settings.rule].nature} and takes no '{key}';"
                f" leave it out, or choose the rule {' or '.join(map(repr, takers))}"
            )


def _check(settings: Settings, limits: Limits) -> None:
    _check_rule(settings)
    for key in ("feature_names", "types", "initial_weights", "reference", "ignore"):
        if len(getattr(settings, key) or ()) > limits.max_features:
            raise InvalidSettings(
                f"'{key}' has more than {limits.max_features} features (--max-features)"
            )
    names = settings.feature_names
    named = [*(names or ()), *(settings.types or ()), *(settings.ignore or ())]
    if max(map(len, named), default=0) > LONGEST_NAME:
        raise InvalidSettings(f"a feature's name may have at most {LONGEST_NAME} characters")
    if names is not None and (not names or len(set(names)) < len(names)):
        raise InvalidSettings("'feature_names' must list at least one name, and none twice")
    _check_classes(settings, limits)
    _check_default_label(settings, limits)
    _check_entities(settings)


def _check_entities(settings: Settings) -> None:
    entities = [entity_parts(entity) for entity in settings.entities or ()]
    if len(entities) > MOST_ENTITY_FEATURES:
        raise InvalidSettings(f"'entities' may list at most {MOST_ENTITY_FEATURES} names")
    if settings.time is not None and not 0 < len(settings.time) <= LONGEST_NAME:
        raise InvalidSettings(f"'time' must name a feature, in 1 to {LONGEST_NAME} characters")
    for entity, parts in zip(settings.entities or (), entities, strict=True):
        if "" in parts or len(set(parts)) < len(parts) or len(entity) > LONGEST_NAME:
            raise InvalidSettings(
                f"'entities' has {quoted(entity)}; give a feature's name, or different names"
                f" joined by +, in at most {LONGEST_NAME} characters"
            )
        if settings.time in parts:
            raise InvalidSettings(f"{quoted(settings.time)} cannot be both 'time' and an entity")
    if len(set(map(frozenset, entities))) < len(entities):
        raise InvalidSettings("'entities' lists an entity twice")


def _check_default_label(settings: Settings, limits: Limits) -> None:
    if (label := settings.default_label) is None:
        return
    try:
        Schema(settings, limits).check(batch_of([Sample({}, label)]))
    except InvalidSample as error:
        raise InvalidSettings(f"'default_label': {error.reason}") from None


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
