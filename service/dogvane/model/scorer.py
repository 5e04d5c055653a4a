"""The scorer document: all that another program needs to predict as a model does.

This shape is public, and docs/reference/scorer.md says how to compute with it. A key may be
added only if a reader that passes over it still gets the same answers. Any other change is a
new FORMAT.
"""

import functools
import itertools
import unicodedata

import numpy as np
from msgspec import Struct

from dogvane.errors import Conflict
from dogvane.features.checks import expected_width
from dogvane.features.fields import counter_of
from dogvane.features.lookup import CROWD, NOBODY
from dogvane.features.text import kind_of
from dogvane.model.model import Model
from dogvane.rules.formula import Extra, ExtraWeights, Formula
from dogvane.rules.registry import RULES
from dogvane.samples.batch import FeatureType

FORMAT = 2
"""The newest. A model of edition 2 keeps format 1, so that the released clients can read it."""
_UNASSIGNED = 5
"""A kind of character, after those of `features.text`."""


class Scale(Struct, frozen=True):
    centre: float
    gain: float
    shift: float


class ScorerFeature(Struct, frozen=True, omit_defaults=True):
    name: str
    type: FeatureType | None
    slot: int
    scale: Scale | None
    tentative: bool = False
    """Whether its type may yet change. It refuses no value."""
    numbered: bool = False
    """Whether it is a category that takes whole numbers without being declared."""
    hashes: bool = False
    """Whether its new terms go to the buckets, in format 2."""


class Buckets(Struct, frozen=True):
    first_slot: int
    count: int
    take_terms: bool


class RowScaling(Struct, frozen=True):
    novel: float
    clip: float
    bias_squared: float
    own: float
    usual_size: float
    curve_edges: list[float]


class Head(Struct, frozen=True, omit_defaults=True):
    bias: float
    slots: list[int]
    weights: list[float]
    curves: dict[int, list[float]]
    missing: dict[int, tuple[float, float]] = {}
    unseen: dict[int, tuple[float, float]] = {}
    codes: dict[int, dict[int, float]] = {}
    """These three are those of `rules.formula.ExtraWeights`, in format 2."""


class Characters(Struct, frozen=True):
    """The server's own Unicode tables, since the reader's may know other characters."""

    starts: list[int]
    kinds: list[int]
    folding: dict[str, str]


class Scorer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    format: int
    generation: str
    version: int
    classes: list[str] | None
    many: bool
    positive: str | None
    cut: float
    calibrated: bool
    features: list[ScorerFeature]
    declared: dict[str, FeatureType]
    ignore: list[str]
    width: int | None
    room: int
    starting_slots: list[int]
    terms: dict[str, int]
    buckets: Buckets | None
    scaling: RowScaling | None
    heads: list[Head]
    characters: Characters
    forgiving: bool = False
    """Whether a value may be spelled in another way than its type's own, as "12" for a number."""
    full_groups: list[str] = []
    """The groups of similar names whose new members are hashed."""
    crowd_hashes: bool = False
    """Whether the new terms of a hashed feature go to the buckets, in format 2."""


def check_rule(rule: str) -> None:
    """Refuse a rule whose score no formula gives. It takes no model, and compiles nothing."""
    if not RULES[rule].load().linear:
        raise _no_scorer(rule)


def _no_scorer(rule: str) -> Conflict:
    return Conflict(
        f"a model with the rule '{rule}' has no scorer, since its weights do not give"
        " its predictions; ask /predict, or load its export into dogvane.Classifier"
    )


def scorer_of(model: Model, generation: str) -> Scorer:
    formula, engine, schema, settings = model.formula(), model.engine, model.schema, model.settings
    if formula is None:
        raise _no_scorer(settings.rule)
    times = {name for name, kind in schema.types.items() if kind == "time"} - {settings.time}
    if settings.entities or (settings.time is not None and not all(map(schema.ignores, times))):
        raise Conflict(
            "this model has no scorer, since the server derives some of its features from the"
            " history of its 'entities' or from its 'time'; ask /predict, or load its export into"
            " dogvane.Classifier"
        )
    vocabulary, positive = engine.vocabulary, engine.task.positive
    names, field_slots, keys, first_bucket = vocabulary.saved()
    full, new = vocabulary.full_counters().tolist(), schema.limits.edition > 2
    return Scorer(
        format=FORMAT if new else 1,
        generation=generation,
        version=model.version,
        classes=None if settings.classes is None else list(engine.classes),
        many=engine.many,
        positive=engine.classes[positive] if positive >= 0 else settings.positive,
        cut=engine.task.cut,
        calibrated=engine.rule.calibrated,
        features=[
            ScorerFeature(
                name,
                schema.type_of(name),
                slot,
                _scale_of(formula, slot),
                tentative=name in schema.tentative,
                numbered=name in schema.numbered,
                hashes=new and full[counter_of(schema, name, place)],
            )
            for place, (name, slot) in enumerate(
                zip(schema.names, field_slots.tolist(), strict=True)
            )
        ],
        declared=dict(schema.declared),
        ignore=settings.ignore or [],
        width=expected_width(schema),
        room=schema.room,
        starting_slots=list(range(len(names), engine.started)),
        terms={f"{key:016x}": at for at, key in enumerate(keys.view(np.uint64).tolist()) if key},
        buckets=None
        if first_bucket < 0
        else Buckets(first_bucket, vocabulary.table.buckets, full[NOBODY]),
        scaling=_scaling_of(formula),
        heads=_heads_of(formula, softmax=engine.many and engine.rule.calibrated),
        characters=characters(),
        forgiving=True,
        full_groups=schema.full_groups(),
        crowd_hashes=new and full[CROWD],
    )


@functools.cache
def characters() -> Characters:
    """Build the Unicode tables. The first call takes a few tenths of a second."""
    kinds: list[int] = []
    starts, folding, start = [], {}, 0
    for category, run in itertools.groupby(map(chr, range(0x110000)), unicodedata.category):
        text = "".join(run)
        # Most of the code space is one of these, and needs no closer look.
        for at, character in enumerate(text[:1] if category in ("Cn", "Co") else text, start):
            kind = _UNASSIGNED if category == "Cn" else kind_of(character)
            if kinds[-1:] != [kind]:
                starts.append(at)
                kinds.append(kind)
            if character.casefold() != character and unicodedata.is_normalized("NFKC", character):
                folding[character] = character.casefold()
        start += len(text)
    return Characters(starts, kinds, folding)


def _scale_of(formula: Formula, slot: int) -> Scale | None:
    scaling = formula.scaling
    if scaling is None or not scaling.known[slot]:
        return None
    return Scale(*(float(row[slot]) for row in (scaling.centre, scaling.gain, scaling.shift)))


def _scaling_of(formula: Formula) -> RowScaling | None:
    if (given := formula.scaling) is None:
        return None
    edges = [] if formula.curves is None else formula.curves.edges.tolist()
    return RowScaling(
        given.novel, given.clip, given.bias_squared, given.own, given.usual_size, edges
    )


def _heads_of(formula: Formula, softmax: bool) -> list[Head]:
    weights, curves = formula.weights, formula.curves
    if softmax and len(weights):
        # A softmax ignores what all classes share. Most classes have never met a rare word, and
        # have one weight for it: taking that from all leaves them a zero, which is not sent.
        weights = weights - np.sort(weights, axis=0)[len(weights) // 2]
    heads, (missing, unseen, all_codes) = [], formula.extras or ExtraWeights({}, {}, {})
    for head, (vector, bias) in enumerate(zip(weights, formula.biases.tolist(), strict=True)):
        slots, bends = np.flatnonzero(vector), {}
        if curves is not None:
            bends = dict(zip(curves.slots.tolist(), curves.weights[head].tolist(), strict=True))
        codes = {
            slot: {value: float(weight[head]) for value, weight in values.items()}
            for slot, values in all_codes.items()
        }
        extras = _pairs(missing, head), _pairs(unseen, head), codes
        heads.append(Head(bias, slots.tolist(), vector[slots].tolist(), bends, *extras))
    return heads


def _pairs(extras: dict[int, Extra], head: int) -> dict[int, tuple[float, float]]:
    return {slot: (float(one.scaled[head]), float(one.plain[head])) for slot, one in extras.items()}
