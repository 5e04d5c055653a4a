"""What `auto` adds to a score for a missing feature, a new value, or a whole number that is a code.

A feature's weights take up part of the bias. With a rare class they are all negative, so a row that
simply lacked them would look risky. Instead each member keeps a running mean of what each feature
adds to its margin, and uses that *usual* contribution where the feature is missing. A new value or
word starts with the usual weight of that feature's values.

The mean of some log-odds is not the log-odds of the mean probability, so a feature also has a
*lift*: what must be added for rows without it to get the same mean probability as rows with it.
On top of both come the `effects`, which learn whether being missing or new says anything.
"""

import math

from dogvane.features.rows import Rows, bounds_of, value_at
from dogvane.jit.arrays import Floats
from dogvane.jit.compiler import inline, part, unsigned, widened
from dogvane.jit.lanes import Lanes, each, load, store, total
from dogvane.rules.auto import effects as fx
from dogvane.rules.auto.blend import blended
from dogvane.rules.auto.curves import bucket_of_input
from dogvane.rules.auto.fast_members import SCALE
from dogvane.rules.auto.scaler import HIGH, LOW
from dogvane.rules.auto.state import FIRST_CELL, MEAN, NOW, STEADY, WEIGHT, Extras, ScaledRow, State
from dogvane.rules.block import Task, odds_of

# Columns of `Extras.usual`, after the members'. The last two are scratch, for the row in hand.
CODE_MEAN, LIFT, INFORMATION, ROW_SCALED, ROW_CODE, USUAL_COLUMNS = 24, 25, 26, 27, 28, 32

# How a feature's values are taken as codes. Those that are ASLEEP are only tried on sampled rows.
NEVER, UNDECIDED, ASLEEP, AWAKE = range(4)

_REGULAR_STREAK = 16
_MEAN_SAMPLES, _LIFT_MEMORY = 192.0, 10.0
_FEWEST_CODES, _MOST_UNPROVEN, _ALL_UNPROVEN = 64, 2048, 16_384
"""Until they are proven, the codes of one feature and of all are limited, counting each head's."""
_LARGEST_CODE = 2.0**53


@inline
def allot_features(extras: Extras, rows: Rows, most: int) -> None:
    """Give each feature a record, in the order in which their first values come."""
    totals, lacking = extras.totals[0], rows.width < 0
    for i in range(rows.width):
        lacking |= extras.feature_of[rows.slots[i]] < 0
    for row in range(rows.size if lacking and totals.features < most else 0):
        start, first, size = bounds_of(rows, row)
        for i in range(size):
            slot, x = rows.slots[first + i], value_at(rows, start + i)
            owner = slot if slot >= 0 else rows.owners[first + i]
            if owner >= 0 and extras.feature_of[owner] < 0 and x == x and totals.features < most:
                feature = extras.features[totals.features]
                feature.slot, feature.coding = owner, UNDECIDED if slot >= 0 else NEVER
                extras.feature_of[owner] = totals.features
                totals.features += 1
                totals.numbers += slot >= 0


@inline
def feature_at(extras: Extras, rows: Rows, at: int) -> int:
    slot = rows.slots[unsigned(at)]
    owner = slot if slot >= 0 else rows.owners[unsigned(at)]
    return widened(extras.feature_of[unsigned(owner)]) if owner >= 0 else -1


@inline
def _code_position(state: State, feature: int, x: float, learning: bool) -> int:
    """Where a whole number is in `keys`, or −1. Values that never recur soon stop being added."""
    effects, totals = state.extras.effects, state.extras.totals[0]
    record, place = state.extras.features[feature], fx.place_of(effects, feature, widened(x))
    position, heads = widened(effects.places[place]), state.clock[0].heads
    if not learning:
        return position
    if position >= 0:
        record.repeats += 1
        return position
    cheap = record.codes * heads < _MOST_UNPROVEN and totals.codes * heads < _ALL_UNPROVEN
    wanted = record.codes < _FEWEST_CODES or cheap or fx.are_proven(effects, feature)
    if wanted and record.codes < 256 + 16 * record.repeats and totals.codes < totals.most_codes:
        position = effects.places[place] = totals.codes
        effects.keys[position].feature, effects.keys[position].value = feature, widened(x)
        record.codes, totals.codes = record.codes + 1, position + 1
    return position


@inline
def _activate(extras: Extras, feature: int, kind: int, position: int) -> None:
    totals = extras.totals[0]
    one = extras.effects.active[totals.active]
    one.feature, one.kind, one.count = feature, kind, 1
    one.entry = fx.entry_at(extras.effects, kind, position)
    totals.active += 1


@part
def find_extras(
    state: State, rows: Rows, row: int, known: int, learning: bool, sampled: bool
) -> None:
    """List a row's effects in `active`. The slots from `known` on are new to the model."""
    extras, (start, first, size) = state.extras, bounds_of(rows, row)
    totals, active, regular = extras.totals[0], extras.effects.active, 0
    totals.stamp += 1
    for i in range(size):
        x, feature = value_at(rows, start + i), feature_at(extras, rows, first + i)
        if feature < 0 or x != x:
            continue
        record, slot = extras.features[unsigned(feature)], rows.slots[unsigned(first + i)]
        regular += record.regular if record.stamp != totals.stamp else 0
        record.stamp = totals.stamp
        if ~slot >= known:
            # The values of one feature stand together in a row.
            if record.new_stamp == totals.stamp:
                active[totals.active - 1].count += 1
            else:
                _activate(extras, feature, fx.NEW, feature)
            record.new_stamp = totals.stamp
        elif record.coding >= (ASLEEP if sampled else AWAKE) and _is_whole(x):
            position = _code_position(state, feature, x, learning)
            if position >= 0:
                _activate(extras, feature, fx.CODE, position)
    for feature in range(totals.features if regular < totals.regular else 0):
        if extras.features[feature].regular and extras.features[feature].stamp != totals.stamp:
            _activate(extras, feature, fx.MISSING, feature)


@inline
def _is_whole(x: float) -> bool:
    return abs(x) <= _LARGEST_CODE and x == widened(x)


def share_of_value(terms: float) -> float:
    """One value's part of a feature's usual contribution, where a row has `terms` values.

    A category's value has all of it. A text's comes mostly from common words, so a word has little.
    """
    return 1 / max(terms * terms, 1.0)


share_of_one = inline(share_of_value)


@part
def extras_of(state: State, head: int) -> tuple[Lanes, Lanes, Lanes, float]:
    """What the row's extras add: to the three vectors of margins, and to the blend's log-odds."""
    extras, now, mean, steady, plain = state.extras, each(0.0), each(0.0), each(0.0), 0.0
    effects = each(0.0)
    for k in range(extras.totals[0].active):
        one = extras.effects.active[k]
        effects += fx.effect_at(extras.effects, head, k)
        if one.kind != fx.CODE:
            usual, terms = extras.usual[head, one.feature], extras.features[one.feature].terms
            x = one.count * share_of_one(terms) if one.kind == fx.NEW else 1.0
            now, mean = now + load(usual, NOW) * x, mean + load(usual, MEAN) * x
            steady += load(usual, STEADY) * x
            plain += (usual[LIFT] + usual[CODE_MEAN]) * x
    return now, mean, steady, plain + total(effects)


@inline
def _add_to(array: Floats, at: int, lanes: Lanes) -> None:
    store(array, at, load(array, at) + lanes)


@inline
def _track_input(state: State, feature: int, rate: float, value: tuple[int, float, int]) -> None:
    """Move a feature's usual contribution towards that of one slot, input and bucket."""
    slot, x, bucket = value
    for head in range(state.clock[0].heads):
        cell, usual = state.cell_of[head, slot + 1], state.extras.usual[head, feature]
        now = load(state.fast, (cell, NOW)) * load(state.factors, (head, SCALE)) * x
        mean, steady = load(state.fast, (cell, MEAN)) * x, load(state.steady, (cell, WEIGHT)) * x
        if bucket >= 0:
            steady += load(state.curves, (head, bucket, WEIGHT))
        usual[ROW_SCALED] += blended(state.blend, now, mean, steady)
        _add_to(usual, NOW, now * rate)
        _add_to(usual, MEAN, mean * rate)
        _add_to(usual, STEADY, steady * rate)


@inline
def _rate_after(samples: int) -> float:
    return max(4 / (samples + 4), 1 / _MEAN_SAMPLES)


@inline
def _set_coding(state: State, feature: int, x: float) -> None:
    """A number with a fraction is no code, and its curve already parts three values or fewer."""
    record, totals = state.extras.features[feature], state.extras.totals[0]
    coding, effects = record.coding, state.extras.effects
    if not (_is_whole(x) or fx.are_proven(effects, feature)):
        record.coding, totals.numbers = NEVER, totals.numbers - 1
        for prior in range(len(fx.PRIORS)):
            effects.judged[feature, fx.CODE, fx.SHARE + prior] = prior == 0
    elif state.scaler[HIGH, record.slot] - state.scaler[LOW, record.slot] > 2:
        record.coding = ASLEEP if fx.are_refuted(effects, feature) else AWAKE
    totals.awake += widened(record.coding == AWAKE) - widened(coding == AWAKE)


@inline
def _fit_lift(state: State, task: Task, feature: int, unit: float) -> None:
    """Take a Newton step towards the same probability without the feature as with it."""
    heads, usual, odds = state.clock[0].heads, state.extras.usual, state.extras.odds
    for head in range(heads):
        own = usual[head, feature]
        scaled = blended(state.blend, load(own, NOW), load(own, MEAN), load(own, STEADY))
        shift = (scaled - own[ROW_SCALED]) * unit + own[CODE_MEAN] - own[ROW_CODE] + own[LIFT]
        odds[1, head] = odds[0, head] * math.exp(max(min(shift, 30.0), -30.0))
    mass, mass_without = 1.0 - task.many, 1.0 - task.many
    for head in range(heads):
        mass, mass_without = mass + odds[0, head], mass_without + odds[1, head]
    for head in range(heads):
        own, p, q = usual[head, feature], odds[0, head] / mass, odds[1, head] / mass_without
        information = q * (1 - q)
        own[INFORMATION] += information * (1 - own[INFORMATION] / _LIFT_MEMORY)
        own[LIFT] += (p - q) / (own[INFORMATION] + 2) / (1 + task.many)


@part
def track_usual(state: State, task: Task, rows: Rows, row: int, scaled: ScaledRow) -> None:
    """Update what is usual from a sampled row, after it is scored and before it is learned."""
    extras, heads, (start, first, size) = state.extras, state.clock[0].heads, bounds_of(rows, row)
    totals, effects = extras.totals[0], extras.effects
    for feature in range(totals.features):
        record = extras.features[feature]
        present = record.stamp == totals.stamp
        record.streak = max(min(record.streak + (1 if present else -2), _REGULAR_STREAK), 0)
        if record.streak == _REGULAR_STREAK and not record.regular:
            record.regular, totals.regular = 1, totals.regular + 1
            totals.last_regular = max(totals.last_regular, record.slot + 1)
        if present and record.new_stamp != totals.stamp:
            kept = 1 - _rate_after(record.samples)
            record.terms *= kept
            for head in range(heads):
                own = extras.usual[head, feature]
                for at in (NOW, MEAN, STEADY):
                    store(own, at, load(own, at) * kept)
                own[CODE_MEAN], own[ROW_SCALED], own[ROW_CODE] = own[CODE_MEAN] * kept, 0.0, 0.0
    for k in range(totals.active):
        feature = effects.active[k].feature
        for head in range(heads if effects.active[k].kind == fx.CODE else 0):
            own, effect = extras.usual[head, feature], total(fx.effect_at(effects, head, k))
            own[ROW_CODE] = effect
            own[CODE_MEAN] += effect * _rate_after(extras.features[feature].samples)

    k, curves = 0, 0
    for i in range(size):
        x, feature = value_at(rows, start + i), feature_at(extras, rows, first + i)
        if x != x:
            continue
        bucket = bucket_of_input(state, scaled, k, curves)
        slot, z, k, curves = widened(scaled.slots[k]), rows.inputs[k], k + 1, curves + (bucket >= 0)
        if feature >= 0 and extras.features[feature].new_stamp != totals.stamp:
            record = extras.features[feature]
            record.terms += _rate_after(record.samples)
            _track_input(state, feature, _rate_after(record.samples), (slot, z, bucket))
            if record.coding != NEVER:
                _set_coding(state, feature, x)

    top = state.scores[0] if task.many else 0.0
    for head in range(heads if task.many else 0):
        top = max(top, state.scores[head])
    for head in range(heads):
        extras.odds[0, head] = math.exp(max(min(state.scores[head] - top, 30.0), -30.0))
    for feature in range(totals.features):
        record = extras.features[feature]
        if record.stamp == totals.stamp and record.new_stamp != totals.stamp:
            _fit_lift(state, task, feature, scaled.unit)
            record.samples += 1


@inline
def _start_at_usual(state: State, feature: int, slot: int) -> None:
    x = share_of_one(state.extras.features[feature].terms)
    for head in range(state.clock[0].heads):
        cell, usual = state.cell_of[head, slot + 1], state.extras.usual[head, feature]
        if cell >= FIRST_CELL:
            scale = load(state.factors, (head, SCALE))
            _add_to(state.fast[cell], NOW, load(usual, NOW) * x / scale)
            _add_to(state.fast[cell], MEAN, load(usual, MEAN) * x)
            at = (cell, WEIGHT)
            store(state.steady, at, load(state.steady, at) + load(usual, STEADY) * x)


@part
def learn_extras(
    state: State, task: Task, rows: Rows, row: int, target: tuple[int, int, float, float]
) -> None:
    """Learn a row's effects, and add the usual weight to each of its new values.

    `target` has the first new slot, the label, the row's weight, and its weight in judging.
    """
    extras, heads, (known, truth, weight, evidence) = state.extras, state.clock[0].heads, target
    count, rivals = extras.totals[0].active, heads / (heads - 1) if heads > 1 else 1.0
    for head in range(heads if heads > 1 or not task.many else 0):
        label = head if task.many else 1
        odds = odds_of(task, state.scores, heads, label)
        # Most of many classes are all but ruled out, and have nothing to learn.
        if label == truth or heads <= 2 or odds > -5.0:
            sign = 1.0 if label == truth else -1.0
            fx.learn_effects(extras.effects, count, head, odds, (sign, weight, evidence, rivals))
    for k in range(count):
        one = extras.effects.active[k]
        fx.update_shares(extras.effects, one.feature, one.kind)
    _, first, size = bounds_of(rows, row)
    for at in range(first, first + size if state.clock[0].slots > known else first):
        if ~rows.slots[at] >= known and feature_at(extras, rows, at) >= 0:
            _start_at_usual(state, feature_at(extras, rows, at), widened(~rows.slots[at]))
