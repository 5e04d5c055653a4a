"""The names and values in a prediction that the model has never seen, and so takes no notice of."""

import numpy as np

from dogvane.features.feature_type import VALUE
from dogvane.features.fields import Fields
from dogvane.features.lookup import NEW, Source, Target
from dogvane.features.terms import IGNORED, Split
from dogvane.samples.batch import Cells

MOST_LISTED = 20
"""For one row."""


def unknown_in(
    given: Cells, source: Source, target: Target, fields: Fields, split: Split
) -> dict[int, list[str]]:
    """By row. New words are not listed, for most texts have one; nor is whatever is hashed."""
    news = target.news[: target.progress[0]["news"]]
    if fields.settled and not len(news):
        return {}
    is_new = (fields.places == NEW) & (fields.kinds != IGNORED)
    cells, terms = news[(split.terms[news[:, 1], 1] == VALUE) & ~is_new[source.field[news[:, 0]]]].T
    if is_new.any():
        present = (given.number == given.number) | (given.string >= 0)
        named = np.flatnonzero(is_new[source.field] & present)
        cells, terms = np.append(cells, named), np.append(terms, np.full(len(named), -1))
    order = np.argsort(cells, kind="stable")
    cells, terms = cells[order], terms[order]
    rows = source.starts.searchsorted(cells, side="right") - 1
    unknown: dict[int, list[str]] = {}
    for row, cell, term in zip(rows.tolist(), cells.tolist(), terms.tolist(), strict=True):
        listed = unknown.setdefault(row, [])
        if len(listed) < MOST_LISTED:
            name = fields.names[source.field.item(cell)]
            name += split.name_of(source.kinds.item(cell), term) if term >= 0 else ""
            if name not in listed:
                listed.append(name)
    return unknown
