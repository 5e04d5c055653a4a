"""The share of each of a row's effects in a score. `rules.effects` describes the step."""

from dogvane.jit.compiler import inline, widened
from dogvane.jit.lanes import total
from dogvane.rules.auto.effects import MISSING, NEW, effect_at
from dogvane.rules.auto.state import Extras
from dogvane.rules.effects import NO_SLOT, OF_MISSING, OF_NEW, OF_VALUE


@inline
def effect_share(extras: Extras, heads: int, head: int, k: int) -> tuple[int, int, float]:
    if k >= extras.totals[0].active:
        return widened(NO_SLOT), widened(OF_VALUE), 0.0
    one, share = extras.effects.active[k], total(effect_at(extras.effects, head, k))
    # A softmax ignores what all classes share.
    for other in range(heads if heads > 1 else 0):
        share -= total(effect_at(extras.effects, other, k)) / heads
    kind = OF_MISSING if one.kind == MISSING else OF_NEW if one.kind == NEW else OF_VALUE
    return widened(extras.features[one.feature].slot), kind, share
