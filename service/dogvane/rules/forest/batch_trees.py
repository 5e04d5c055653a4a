"""The trees that a refit boosts on all the kept cases, with LightGBM (Ke and others, 2017).

They start from LINEAR_PART of the linear batch member, which knows rare words and ids and what the
base model has learned. They read the window's columns, and are stored as GROVES groves for each
head, so a prediction needs no LightGBM.
"""

from typing import Any

import numpy as np

from dogvane.features.rows import Rows
from dogvane.jit.arrays import Floats, Singles
from dogvane.jit.compiler import inline, kernel, unchecked
from dogvane.jit.untrusted import Named, Ranges, fill, require, take
from dogvane.rules.forest.boosting import DEPTH, LEAVES, TREES, Grove, margin_of, new_grove
from dogvane.rules.forest.members import LINEAR_PART, Members
from dogvane.rules.forest.window import Window, read_row
from dogvane.rules.lessons import Lessons

GROVES = 3
LARGEST_LEAF = 16.0

_TOTAL_RATE = 7.0
"""The learning rate times the number of trees."""
_MOST_VALUES = 1 << 24
_PARAMETERS = {
    "max_depth": DEPTH,
    "lambda_l2": 10.0,
    "max_delta_step": 4.0,
    "feature_fraction": 0.6,
    "max_bin": 127,
    "use_missing": False,  # The window has a missing value far below all others.
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbose": -1,
}


@inline
def trees_margin(members: Members, head: int) -> float:
    """What the trees add for the window's row in hand. A class newer than the refit has none."""
    margin, groves = 0.0, members.batch_trees
    for grove in range(head * GROVES, min((head + 1) * GROVES, len(groves.leaves))):
        margin += margin_of(groves, grove, members.window.row, members.boosted.reached)
    return margin


def fit(window: Window, rows: Rows, lessons: Lessons, linear_scores: Floats) -> Grove:
    """`linear_scores` are [rows, heads], where one head stands for two classes."""
    import lightgbm
    from scipy.special import expit, logit, softmax

    heads, width = linear_scores.shape[1], int(window.counters[0]["width"])
    groves, first = new_grove(heads * GROVES), max(rows.size - _MOST_VALUES // max(width, 1), 0)
    values = np.empty((rows.size - first, width), np.float32)
    _read_rows(window, rows, first, values)
    codes, start = lessons.codes[first:], LINEAR_PART * linear_scores[first:]
    linear = softmax(linear_scores[first:], axis=1) if heads > 1 else expit(linear_scores[first:])
    right = linear[np.arange(len(codes)), codes] if heads > 1 else abs(1.0 - codes - linear[:, 0])
    weights = lessons.take(np.arange(first, rows.size)).weights_given(right) + 1e-12

    # The halved scores get back the level at which each class is as common as the linear fit says.
    wanted, levels = (
        np.average(linear, axis=0, weights=weights).clip(1e-9, 1 - 1e-9),
        np.zeros(heads),
    )
    link = np.log if heads > 1 else logit
    for _ in range(4):
        found = softmax(start + levels, axis=1) if heads > 1 else expit(start + levels)
        levels += link(wanted) - link(np.average(found, axis=0, weights=weights))
    if width and (values != values[0]).any():
        # With many classes each has fewer trees, which bounds the cost.
        rounds = TREES * (GROVES if heads <= 4 else 1)
        parameters = {
            **_PARAMETERS,
            **(
                {"objective": "multiclass", "num_class": heads}
                if heads > 1
                else {"objective": "binary"}
            ),
            "learning_rate": _TOTAL_RATE / rounds,
            "num_leaves": int(np.clip(np.sqrt(len(codes)) / 4, 4, 48)),
            "feature_pre_filter": False,
        }
        data = lightgbm.Dataset(
            values, codes, weight=weights, init_score=(start + levels).squeeze()
        )
        for number, tree in enumerate(
            lightgbm.train(parameters, data, rounds).dump_model()["tree_info"]
        ):
            turn, head = divmod(number, heads)
            at = head * GROVES + turn // TREES, turn % TREES
            _copy_node(tree["tree_structure"], 1, Grove(*(field[at] for field in groves)))
    groves.leaves[::GROVES, 0] += levels[:, None]
    groves.leaves.clip(-LARGEST_LEAF, LARGEST_LEAF, out=groves.leaves)
    return groves


def arrays_of(groves: Grove) -> Named:
    fields = groves._asdict().items() if len(groves.leaves) else ()
    return {f"batch.{name}": field for name, field in fields}


def loaded(given: Named, heads: int, columns: int) -> Grove:
    if "batch.leaves" not in given:
        return new_grove(0)
    count = len(take(given, "batch.leaves", np.float32, -1, TREES, LEAVES))
    require(count <= heads * GROVES, "its batch trees")
    fill(arrays_of(groves := new_grove(count)), given)
    require(groves.columns.max(initial=0) < max(columns, 1), "its batch trees' columns")
    return groves


def ranges_of(groves: Grove) -> Ranges:
    return {"its batch trees' leaves": (groves.leaves, -LARGEST_LEAF, LARGEST_LEAF)}


def _copy_node(node: dict[str, Any], number: int, tree: Grove) -> None:
    """Write a node of LightGBM's, and those below it, into a tree that is numbered as a heap."""
    if "leaf_value" in node:
        # Without a cut, a row always goes to the first child.
        tree.leaves[(number << DEPTH + 1 - number.bit_length()) - LEAVES] = node["leaf_value"]
        return
    cut = np.float32(node["threshold"])
    tree.cuts[number] = cut if float(cut) <= node["threshold"] else np.nextafter(cut, -np.inf)
    tree.columns[number] = node["split_feature"]
    _copy_node(node["left_child"], 2 * number, tree)
    _copy_node(node["right_child"], 2 * number + 1, tree)


@unchecked
@kernel
def _read_rows(window: Window, rows: Rows, first: int, into: Singles) -> None:
    for row in range(first, rows.size):
        read_row(window, rows, row)
        for column in range(into.shape[1]):
            into[row - first, column] = window.row[column]
