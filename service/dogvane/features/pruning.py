"""Frees the slots of features that have been ignored or retyped."""

import re
from itertools import compress

import numpy as np

from dogvane.features.lookup import CROWD, FIRST_COUNTER
from dogvane.features.schema import Schema
from dogvane.features.vocabulary import Vocabulary
from dogvane.jit.arrays import Slots


def pruned(vocabulary: Vocabulary, past: Schema, schema: Schema) -> tuple[Vocabulary, Slots]:
    """Turn the vocabulary of the schema `past` into one for its later state, `schema`.

    A feature that has been ignored, forgotten or retyped since loses its terms. Also gives, for
    each new slot, the old one, or −1 if it stays but starts afresh.
    """
    names, field_slots, keys, buckets_at = vocabulary.saved()
    stays = np.array(schema.places_of(past), np.int64)[: len(field_slots)] >= 0
    afresh = np.array(
        [
            schema.ignores(name)
            or past.type_of(name) not in (None, schema.type_of(name))
            or past.folds(name) != schema.folds(name)
            for name in past.names[: len(field_slots)]
        ],
        np.bool_,
    )
    changed, any_forgotten = set(compress(past.names, afresh | ~stays)), not stays.all()
    keep, was = np.ones(len(names), np.bool_), np.arange(len(names), dtype=np.int32)
    for slot in np.flatnonzero(keys).tolist() if changed or schema.ignored else ():
        feature = _feature_of(names[slot], past)
        # A hashed feature may find room once others are forgotten, and then starts afresh.
        finds_room = any_forgotten and feature not in past.index
        keep[slot] = not (feature in changed or finds_room or schema.ignores(feature))
    terms_left = int(np.count_nonzero(keys[keep[: len(keys)]]))
    lost_terms = not keep.all()
    keep[field_slots], was[field_slots[afresh]] = stays, -1
    # Once there is room again, what was hashed gets new slots, so the buckets are of no use.
    freed = 16 * np.count_nonzero(~keep) >= vocabulary.table.most_named
    if buckets_at >= 0 and (freed or (lost_terms and not vocabulary.table.share)):
        keep[buckets_at : buckets_at + vocabulary.table.buckets], buckets_at = False, -1
    moved = np.cumsum(keep, dtype=np.int32) - 1
    own_counts = (vocabulary.term_counts[FIRST_COUNTER:] * ~afresh)[stays]
    counts = np.append(np.zeros(FIRST_COUNTER, np.int64), own_counts)
    counts[CROWD] = max(terms_left - own_counts.sum(), 0)
    # Starting weights may wait in slots that have no name yet.
    other = Vocabulary(schema.limits, vocabulary.table.spare - int((~keep).sum()))
    other.restore(
        list(compress(names, keep)),
        moved[field_slots[stays]],
        keys[keep[: len(keys)]],
        int(moved[buckets_at]) if buckets_at >= 0 else -1,
        counts,
    )
    return other, was[keep]


def _feature_of(term: str, schema: Schema) -> str:
    """Find a term's feature. Names and values may hold = or : too, so the longest name wins."""
    names = [term[: mark.start()] for mark in re.finditer("[=:]", term)]
    return next(
        (name for name in names[::-1] if schema.type_of(name) not in (None, "number")),
        names[0] if names else term,
    )
