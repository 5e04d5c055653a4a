"""How a model is made anew from its base and its kept cases, and when.

A refit of `auto` or `forest` has three members:

    live      the rule itself, which has learned the cases in order and goes on learning online
    ordered   a frozen copy of its linear part, which later labels cannot pull about
    batch     a fit to all the cases at once, in which their order plays no part

`selection` chooses and weighs the cases, `model.refits` teaches them, and `shares` weighs the
members. The papers' rules just take one step for each closed case.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from dogvane.cases.block import SERVED_NUMBERS
from dogvane.cases.evidence import Evidence, class_code
from dogvane.cases.selection import label_chances, learning_order, thinned
from dogvane.cases.shares import fit_shares
from dogvane.formats.saved.models import pack_model, unpack_model
from dogvane.model import refits
from dogvane.model.model import Model
from dogvane.model.refits import adopt
from dogvane.model.settings_checks import parse_settings
from dogvane.model.tokens import summaries
from dogvane.rules.lessons import Lessons
from dogvane.samples.batch import Batch
from dogvane.samples.limits import Limits
from dogvane.samples.sample import Sample, batch_of

__all__ = ["absorb", "adopt", "is_due", "refit", "summary_of", "warm_up"]

REFITS_PER_DEADLINE = 30
_CHANGED_SHARE = 0.1
_FEWEST_CHANGES = 64
_URGENT_WEIGHT = 25

_WHOLE_IN_ORDER, _WHOLE_IN_BATCH = 16_384, 4096
"""This many of the newest cases are never thinned."""
_LARGEST_WEIGHT = 1e4
"""As in the online steps."""
_PROMPT_ROWS = 64
"""Labels are prompt if they usually come within so many more predictions."""
_PROMPT_SHARES, _LATE_SHARES = np.array([0.8, 0.0, 0.2]), np.array([0.0, 0.5, 0.5])
"""Of the live, the ordered and the batch member, until their record says otherwise."""


def is_due(
    *, kept: int, changes: int, corrections: int, held: int, waited_deadlines: float, alarmed: bool
) -> bool:
    """Whether to refit now. All but `kept` count from the last refit.

    A refit costs about as much as learning the kept cases, so one that many changes call for has a
    bounded cost for each. Otherwise there are at most 30 in a deadline, and fewer where little is
    new. Corrections, and labels that are `held` from the online steps, reach the model only by a
    refit, so they count for more.
    """
    if alarmed or changes + _URGENT_WEIGHT * corrections >= max(
        _FEWEST_CHANGES, _CHANGED_SHARE * kept
    ):
        return True
    turns = waited_deadlines * REFITS_PER_DEADLINE
    enough = changes + _URGENT_WEIGHT * held * turns >= 4 * math.sqrt(kept)
    return turns >= 1 and (enough or corrections > 0 or waited_deadlines >= 1)


def summary_of(tokens: Sequence[bytes]) -> NDArray[np.float32]:
    """[rows, SERVED_NUMBERS]: what a refit needs of the served predictions."""
    return summaries(tokens)


def refit(base: Model, evidence: Evidence) -> Model:
    """A copy of the base that has learned the cases. The same arguments give the same bits."""
    model = unpack_model(pack_model(base))
    _teach(model, evidence, with_members=model.engine.rule.calibrated)
    return model


def absorb(base: Model, evidence: Evidence) -> None:
    """Teach the base cases that are no longer kept."""
    _teach(base, evidence, with_members=False)


def warm_up() -> None:
    """Compile the kernels that only refits use."""
    model = Model(parse_settings({"rule": "forest"}, Limits()))
    batch, once = batch_of([Sample({"x": 1.0}, 1)]), np.ones(1)
    assert batch.labels is not None
    timing = (once, once, once, once, once < 0, np.full((1, SERVED_NUMBERS), np.nan, np.float16))
    refit(model, Evidence(lambda _: Batch(batch.features), batch.labels, once, *timing, 1.0))


def _teach(model: Model, evidence: Evidence, with_members: bool) -> None:
    settings, calibrated = model.settings, model.engine.rule.calibrated
    has_default = settings.default_label is not None
    default = class_code(model.schema, settings.default_label)
    chances = label_chances(evidence, evidence.labels.codes != default)
    given = evidence.weights.clip(max=_LARGEST_WEIGHT) if calibrated else evidence.weights
    weights = given * (chances if with_members else ~evidence.is_open)
    by_event = has_default if calibrated else settings.label_order == "prediction"
    places, keys, waits = learning_order(evidence, by_event=by_event, shuffled=calibrated)
    teaching = np.flatnonzero(weights[places])
    if not len(teaching):
        return
    lessons = Lessons(model.codes_of(evidence.labels), weights, chances).take(places[teaching])
    if with_members:
        kept, weights = thinned(lessons.codes, lessons.weights, _WHOLE_IN_ORDER)
        teaching, lessons = teaching[kept], lessons.take(kept)._replace(weights=weights)
    places, keys, waits = places[teaching], keys[teaching], waits[teaching]
    positions = np.arange(len(places))
    asked = np.where(waits > 0, np.searchsorted(keys, keys - waits), positions)

    prior = refits.begin(model)
    usual = np.average(evidence.labels.codes[places] == default, weights=lessons.weights)
    in_order = lessons._replace(weights=lessons.weights_given(max(usual, 0.5)))
    rows = refits.replay(model, evidence.rows(places), in_order, asked)
    rule = model.engine.refittable
    one_class = model.engine.many and model.engine.heads < 2
    if not with_members or one_class or rule is None or prior is None:
        return

    # Where the default label holds others back, the online steps are a whole deadline behind.
    lag = max(refits.usual_lag(asked), int(evidence.is_open.sum()))
    kept, weights = thinned(lessons.codes, lessons.weights, _WHOLE_IN_BATCH)
    lessons, served = lessons.take(kept)._replace(weights=weights), evidence.served[places[kept]]
    known = ~np.isnan(served).any(axis=1)
    shares = fit_shares(
        served[known, :-1].astype(np.float64),
        lessons.codes[known] == served[known, -1],
        # The users' weights may be on any scale, and the prior is counted in cases.
        lessons.weights[known] / given[places].mean(),
        _PROMPT_SHARES if lag <= _PROMPT_ROWS else _LATE_SHARES,
    )
    rule.finish_refit(model.engine.task, prior, refits.taken(rows, kept), lessons)
    rule.hold(shares, lag <= _PROMPT_ROWS, len(evidence.times))
