"""Allocates, saves and checks the arrays of `extras`, and gives them as plain numbers."""

import secrets
from collections.abc import Sequence

import numpy as np

from dogvane.jit.arrays import Floats, Slots, aligned, enlarged
from dogvane.jit.untrusted import Named, Ranges, fill, require, require_ranges, take
from dogvane.rules.auto import effects as fx
from dogvane.rules.auto import extras as ex
from dogvane.rules.auto.state import FEATURE, MEMBERS, SAVED_FIELDS, TOTALS, Extras
from dogvane.rules.formula import Extra, ExtraWeights

MOST_FEATURES, MOST_CODES = 512, 1 << 18
_SALT = secrets.randbits(63) | 1


def feature_bytes(heads: int) -> int:
    return 512 + heads * (8 * ex.USUAL_COLUMNS + 4 * fx.CODE * fx.EFFECT_COLUMNS)


def code_bytes(heads: int) -> int:
    return 32 + heads * 4 * fx.EFFECT_COLUMNS


def empty(most_codes: int) -> Extras:
    totals = np.zeros(1, TOTALS)
    totals["most_codes"] = most_codes
    effects = fx.Effects(
        judged=np.zeros((0, fx.KINDS, fx.JUDGED_COLUMNS)),
        weights=np.zeros((0, 0, fx.EFFECT_COLUMNS), np.float32),
        keys=np.zeros(0, fx.CODE_KEY),
        places=np.full(1, -1, np.int32),
        salt=_SALT,
        active=np.zeros(0, fx.ACTIVE),
    )
    usual, features = np.zeros((0, 0, ex.USUAL_COLUMNS)), np.zeros(0, FEATURE)
    return Extras(totals, np.zeros(0, np.int32), features, usual, np.zeros((2, 0)), effects)


def for_slots(extras: Extras, heads: int, slots: int) -> Extras:
    feature_of = enlarged(extras.feature_of, np.full(slots, -1, np.int32))
    extras = extras._replace(feature_of=feature_of)
    if heads == len(extras.usual):
        return extras
    return with_capacity(extras, heads, len(extras.features), len(extras.effects.keys))


def with_capacity(extras: Extras, heads: int, features: int, codes: int) -> Extras:
    old, used = extras.effects, int(extras.totals[0]["codes"])
    judged = aligned(features, fx.KINDS, fx.JUDGED_COLUMNS)
    judged[..., fx.LOSS : fx.SHARE], judged[..., fx.SHARE] = fx.FIRST_LOSS, 1.0
    weights = aligned(heads, fx.CODE * features + codes, fx.EFFECT_COLUMNS, dtype=np.float32)
    first_code = fx.entry_of(old, fx.CODE, 0)
    enlarged(old.weights[:, :first_code], weights)
    enlarged(old.weights[:, first_code : first_code + used], weights[:, fx.CODE * features :])
    effects = old._replace(
        judged=enlarged(old.judged, judged),
        weights=weights,
        keys=enlarged(old.keys[:used], np.zeros(codes, fx.CODE_KEY)),
        places=np.full(1 << (2 * codes).bit_length(), -1, np.int32),
        active=np.zeros(features, fx.ACTIVE),
    )
    if used:
        fx.index_codes(effects, used)
    return extras._replace(
        features=enlarged(extras.features, np.zeros(features, FEATURE)),
        usual=enlarged(extras.usual, aligned(heads, features, ex.USUAL_COLUMNS)),
        odds=np.zeros((2, heads)),
        effects=effects,
    )


def arrays_of(extras: Extras, heads: int) -> Named:
    features = extras.features[: extras.totals[0]["features"]]
    counters = np.column_stack([features[name] for name in SAVED_FIELDS])
    return {"extras.features": counters, **_views(extras, heads)}


def loaded(extras: Extras, given: Named, heads: int, slots: int) -> Extras:
    """Fill `extras`, which is empty and has its capacity for heads and slots."""
    counters = take(given, "extras.features", np.int64, -1, len(SAVED_FIELDS))
    saved = dict(zip(SAVED_FIELDS, counters.T, strict=True))
    keys, totals = take(given, "extras.keys", np.int64, -1, 2), extras.totals[0]
    require(len(counters) <= MOST_FEATURES and len(keys) <= MOST_CODES, "its extras")
    take(given, "extras.codes", np.float32, heads, len(keys), fx.EFFECT_COLUMNS)
    require_ranges(
        {
            "its features' counters": (counters, 0, 2**53),
            "its features' slots": (saved["slot"], 0, slots - 1),
            "which features are regular": (saved["regular"], 0, 1),
            "which features have codes": (saved["coding"], ex.NEVER, ex.AWAKE),
            "the features of its codes": (keys[:, 0], 0, len(counters) - 1),
        }
    )
    require(len(np.unique(saved["slot"])) == len(counters), "its features' slots")
    extras = with_capacity(extras, len(extras.usual), len(counters), len(keys))
    for name, values in saved.items():
        extras.features[name] = values
    extras.feature_of[saved["slot"]] = np.arange(len(counters))
    totals["features"], totals["codes"] = len(counters), len(keys)
    totals["regular"] = saved["regular"].sum()
    totals["last_regular"] = (saved["slot"][saved["regular"] > 0] + 1).max(initial=0)
    totals["numbers"] = np.count_nonzero(saved["coding"] != ex.NEVER)
    totals["awake"] = np.count_nonzero(saved["coding"] == ex.AWAKE)
    fill(_views(extras, heads), given)
    if len(keys):
        fx.index_codes(extras.effects, len(keys))
    return extras


def kept(extras: Extras, heads: Sequence[int], slots: Slots) -> Extras:
    """With only these heads and slots, in this order. A slot of −1 starts afresh."""
    moved = np.full(len(extras.feature_of), -1)
    moved[slots[slots >= 0]] = np.flatnonzero(slots >= 0)
    arrays = {name: array.copy() for name, array in arrays_of(extras, len(extras.usual)).items()}
    own_slots = arrays["extras.features"][:, SAVED_FIELDS.index("slot")]
    own_slots[:] = moved[own_slots]
    staying, owners = own_slots >= 0, arrays["extras.keys"][:, 0]
    codes = staying[owners]
    owners[:] = (np.cumsum(staying) - 1)[owners]
    for name in ("features", "terms", "judged"):
        arrays[f"extras.{name}"] = arrays[f"extras.{name}"][staying]
    arrays["extras.keys"] = arrays["extras.keys"][codes]
    for name, rows in (("usual", staying), ("effects", staying.repeat(fx.CODE)), ("codes", codes)):
        arrays[f"extras.{name}"] = arrays[f"extras.{name}"][list(heads)][:, rows]
    new = for_slots(empty(extras.totals[0]["most_codes"]), len(extras.usual), len(moved))
    return loaded(new, arrays, len(heads), len(slots))


def ranges_of(extras: Extras, heads: int) -> Ranges:
    views = _views(extras, heads)
    weights = np.concatenate([views["extras.effects"], views["extras.codes"]], axis=1)
    return {
        "its usual contributions": (views["extras.usual"], -1e12, 1e12),
        "the information in its lifts": (views["extras.usual"][..., ex.INFORMATION], 0, 1e3),
        "its counts of words": (views["extras.terms"], 0, 1e9),
        "its effects' losses": (views["extras.judged"][..., : fx.SHARE], 0, fx.LARGEST_LAG),
        "its effects' shares": (views["extras.judged"][..., fx.SHARE :], 0, 1.001),
        "its effects": (weights[..., : fx.LEARNED], -1e9, 1e9),
        "its effects' variances": (fx.PRIORS - weights[..., fx.LEARNED :], -1e-3, 1e3),
    }


def weights_of(extras: Extras, heads: int, mix: Floats) -> ExtraWeights:
    """`mix` is each member's share times its slope."""
    effects, totals = extras.effects, extras.totals[0]
    features, usual = extras.features[: totals["features"]], extras.usual[:heads]
    found = ExtraWeights({}, {}, {})
    for at, (slot, regular, terms) in enumerate(features[["slot", "regular", "terms"]].tolist()):
        scaled = usual[:, at, :MEMBERS] @ mix
        plain = usual[:, at, ex.LIFT] + usual[:, at, ex.CODE_MEAN]
        missing, new = (fx.mixed_weights(effects, at, kind, [at]) for kind in (fx.MISSING, fx.NEW))
        if regular:
            found.missing[slot] = Extra(scaled, plain + missing[:heads, 0])
        each = ex.share_of_value(terms)
        found.unseen[slot] = Extra(scaled * each, plain * each + new[:heads, 0])
    keys = effects.keys[: totals["codes"]]
    coded = (features["coding"] == ex.AWAKE) & (
        effects.judged[: len(features), fx.CODE, fx.SHARE] < 1
    )
    for at in np.flatnonzero(coded).tolist():
        positions = np.flatnonzero(keys["feature"] == at)
        weights = fx.mixed_weights(effects, at, fx.CODE, positions)[:heads]
        values = keys["value"][positions].tolist()
        found.codes[int(features["slot"][at])] = dict(zip(values, weights.T, strict=True))
    return found


def _views(extras: Extras, heads: int) -> Named:
    effects, totals = extras.effects, extras.totals[0]
    features, codes = int(totals["features"]), int(totals["codes"])
    first_code = fx.entry_of(effects, fx.CODE, 0)
    return {
        "extras.terms": extras.features["terms"][:features],
        "extras.usual": extras.usual[:heads, :features, : ex.ROW_SCALED],
        "extras.judged": effects.judged[:features],
        "extras.effects": effects.weights[:heads, : fx.CODE * features],
        "extras.keys": effects.keys[:codes].view(np.int64).reshape(-1, 2),
        "extras.codes": effects.weights[:heads, first_code : first_code + codes],
    }
