"""The members and the stack as saved arrays, and the checks on those that come back."""

import numpy as np

from dogvane.jit.lanes import WIDTH
from dogvane.jit.untrusted import Named, Ranges, fill, require, require_ranges, take
from dogvane.rules.auto.steps import LARGEST_WEIGHT
from dogvane.rules.forest import boosting, trees
from dogvane.rules.forest.members import Members
from dogvane.rules.forest.stack import LARGEST_LEAD, Stack
from dogvane.rules.forest.window import (
    COUNTERS,
    FEWEST_ROWS,
    FREE,
    MISSING,
    MOST_COLUMNS,
    MOST_ROWS,
    NO_CUT,
)
from dogvane.samples.limits import LARGEST_VALUE

_NODE_FIELDS = trees.NODE.names or ()
_LARGEST_COUNT = 2**53


def views_of(members: Members, stack: Stack, heads: int, slots: int) -> Named:
    """All the state but the nodes, with no spare room."""
    window, boosted = members.window, members.boosted
    filled, width = min(window.counters[0]["rows"], len(window.labels)), window.counters[0]["width"]
    return {
        "window.counters": window.counters.view(np.int64),
        "window.values": window.values[:width, :filled],
        "window.labels": window.labels[:filled],
        "window.weights": window.weights[:filled],
        "window.owners": window.owners[:width],
        "window.last_seen": window.last_seen[:width],
        "window.profile": window.profile[:, :width],
        "window.centres": window.centres[:, :width],
        "window.heat": window.sightings[:slots],
        "window.totals": members.totals[: max(heads, 2)],
        "trees.gaps": members.trees.gaps[:, :filled],
        "trees.plan": members.trees.plan,
        **_views_of_grove("boosted", boosted.grove, heads),
        "boosted.margins": boosted.margins[:heads, :filled],
        "boosted.schedule": boosted.schedule,
        **_views_of_grove("frozen", members.angle.frozen, heads),
        "frozen.products": members.angle.products[:heads],
        "stack.weights": stack.weights,
        "stack.covariance": stack.covariance,
        "stack.lead": stack.lead,
        "stack.powers": stack.powers,
    }


def _views_of_grove(name: str, grove: boosting.Grove, heads: int) -> Named:
    return {f"{name}.{field}": array[:heads] for field, array in grove._asdict().items()}


def nodes_of(members: Members) -> Named:
    """Each field of the nodes in use, tree after tree."""
    nodes, sizes = members.trees.nodes, members.trees.plan[:, trees.SIZE]
    return {
        f"trees.{field}": np.concatenate([nodes[field][t, :size] for t, size in enumerate(sizes)])
        for field in _NODE_FIELDS
    }


def size_of(given: Named) -> tuple[int, int, int]:
    """How many rows the saved window has had, how many it holds, and its width."""
    counters = take(given, "window.counters", np.int64, COUNTERS.itemsize // 8)
    require_ranges({"its window's counters": (counters, 0, _LARGEST_COUNT)})
    rows, width = counters[:2].tolist()
    held = len(take(given, "window.labels", np.uint8, -1))
    is_ring = FEWEST_ROWS <= held < rows and held.bit_count() == 1
    require(held <= MOST_ROWS and (held == rows or is_ring), "the length of its window")
    require(width <= MOST_COLUMNS, "the width of its window")
    return rows, held, width


def restore(
    members: Members, stack: Stack, given: Named, heads: int, slots: int, classes: int
) -> None:
    """Fill members that are new and have room for the `size_of` what is given."""
    window, boosted = members.window, members.boosted
    window.counters.view(np.int64)[:] = given["window.counters"]
    width = int(window.counters[0]["width"])
    views = views_of(members, stack, heads, slots)
    fill(views, {"window.centres": views["window.centres"], **given})  # Format 2 has none.
    held = np.flatnonzero(window.last_seen != FREE)
    owners = np.maximum(window.owners[held], ~window.owners[held])
    last_column = max(width - 1, 0)
    require_ranges(
        {
            "its window's labels": (views["window.labels"], 0, classes - 1),
            "its window's slots": (owners, 0, slots - 1),
            "its window's last rows": (window.last_seen, FREE, _LARGEST_COUNT),
            "its trees' plans": (members.trees.plan, 0, _LARGEST_COUNT),
            "its trees' sizes": (members.trees.plan[:, trees.SIZE], 1, size_of(given)[1] // 2 + 1),
            "its boosted trees' columns": (boosted.grove.columns, 0, last_column),
            "its frozen trees' columns": (members.angle.frozen.columns, 0, last_column),
            "its boosted trees' turns": (boosted.schedule, 0, _LARGEST_COUNT),
        }
    )
    # A window that said it had a free column, and had none, would write beyond the last.
    numbers = np.count_nonzero(window.owners[held] >= 0)
    counted = window.counters[["numbers", "flags"]].item()
    require(counted == (numbers, len(held) - numbers), "its count of columns")
    window.column_of[owners] = held
    _restore_nodes(members.trees, given, last_column)


def _restore_nodes(into: trees.Trees, given: Named, last_column: int) -> None:
    sizes = into.plan[:, trees.SIZE]
    for field in _NODE_FIELDS:
        values = take(given, f"trees.{field}", trees.NODE[field], sizes.sum())
        for tree, own in enumerate(np.split(values, np.cumsum(sizes)[:-1])):
            into.nodes[field][tree, : len(own)] = own
    for nodes, size in zip(into.nodes, sizes, strict=True):
        child = nodes["child"][:size].astype(np.int64)
        # Only a child that comes after its parent makes sure that every descent ends.
        is_leaf = (child == np.arange(size)) & (nodes["cut"][:size] == NO_CUT)
        require((is_leaf | (child > np.arange(size)) & (child + 1 < size)).all(), "its trees")
        require(nodes["column"][:size].max() <= last_column, "its trees' columns")


def ranges_of(views: Named) -> Ranges:
    covariance = views["stack.covariance"]
    leaves = np.stack([views["boosted.leaves"], views["frozen.leaves"]])
    return {
        "its window's values": (views["window.values"], MISSING, 4 * LARGEST_VALUE),
        "its window's origins": (views["window.centres"], MISSING, 4 * LARGEST_VALUE),
        "its window's weights": (views["window.weights"], 0, LARGEST_WEIGHT),
        "its window's totals": (views["window.totals"], 0, 1e12),
        "its columns' scales": (views["window.profile"], 0, 1e31),
        "its leaves": (leaves, -boosting.LARGEST_LEAF, boosting.LARGEST_LEAF),
        "its sums of scores": (views["frozen.products"], -1e9, 1e9),
        "its stack's sums of weights": (views["stack.powers"], 0, 1e12),
        "its stack's lead": (views["stack.lead"], -LARGEST_LEAD, LARGEST_LEAD),
        "its margins": (views["boosted.margins"], -1e4, 1e4),
        "its stack's weights": (views["stack.weights"], -1e4, 1e4),
        "its stack's covariances": (np.linalg.eigvalsh(covariance), -1e-6, WIDTH),
        "that its stack's covariances are symmetric": (covariance - covariance.mT, 0, 0),
    }
