"""Sorts people into tastes, by a tree that splits them along the principal direction of their lists (Boley, 1998).

The tree is fitted to a sample, and a series keeps it, so that a count that did not change gets the same noise.
Its root is node 1, and the children of node i are 2i and 2i + 1.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array, kernel

# At most 1,024 tastes in 32 families. A family has enough people to fill its row of a two-way table.
_DEPTH, _FAMILY_DEPTH, _LEAST_FAMILY = 10, 5, 100
NODES = 2 << _DEPTH
# The tree knows the commonest items, and a split those that weigh most in it. That keeps a series' state small.
_MOST_ITEMS, _MOST_WEIGHTS, _LARGEST_WEIGHT = 4096, 256, 127
_POWER_STEPS = 16


class Split(NamedTuple):
    """A list goes to the second child if the sum of its items' weights, over the root of its length, is above."""

    node: int
    items: list[str]  # each has k holders at this node
    weights: list[int]
    threshold: float
    parts_families: bool


class Tree(NamedTuple):
    """Splits as arrays, for a snapshot's codes of items."""

    columns: Array  # by item: its column of `weights`. The last has zeros
    weights: Array  # (nodes, columns)
    thresholds: Array  # by node; NaN at a leaf


def _direction(lists: csr_array, k: int, start: Array) -> Array:
    """Whole weights by item. Sparse products and plain sums give the same bits on every processor."""
    holders, sums = np.bincount(lists.indices, minlength=len(start)), lists.T @ np.ones(lists.shape[0])
    # Between counting all items alike, where the commonest decide everything, and scaling each to one length.
    scales = (holders >= k) / np.sqrt(np.sqrt(np.maximum(holders, 1)))
    weights = start * scales
    for _ in range(_POWER_STEPS):
        scores = lists @ weights
        weights = (lists.T @ scores - sums * scores.mean()) * scales * scales
        weights /= max(np.abs(weights).max(initial=0), 1e-300)
    weights[np.argsort(-np.abs(weights) * np.sqrt(holders), kind="stable")[_MOST_WEIGHTS:]] = 0
    return np.rint(weights * _LARGEST_WEIGHT)


def _best_cut(scores: Array, least: int) -> float | None:
    """The threshold that leaves the least variance, with `least` people on either side."""
    ordered, before = np.sort(scores), np.arange(1, len(scores))
    gaps = np.cumsum(ordered - ordered.mean())[:-1]
    allowed = (np.diff(ordered) > 1e-6) & (np.minimum(before, before[::-1]) >= least)
    if not allowed.any():
        return None
    cut = np.argmax(np.where(allowed, gaps * gaps / before / before[::-1], -1))
    return float(ordered[cut : cut + 2].mean())


def fit_splits(sample: Rows, items: pa.Array, k: int, least: int, start: Array) -> list[Split]:
    """Tastes of at least `least` people of the sample. `start` has a random number for each item."""
    lengths = np.diff(sample.offsets)
    cells = np.repeat(1 / np.sqrt(np.maximum(lengths, 1)), lengths)
    common = np.argsort(-np.bincount(sample.neighbours, minlength=len(items)), kind="stable")[:_MOST_ITEMS]
    everyone = csr_array((cells, sample.neighbours, sample.offsets), (len(lengths), len(items)))[:, common]
    splits, waiting = [], [(1, everyone, True)]
    while waiting:
        node, lists, is_above_families = waiting.pop()
        if node >> _DEPTH or lists.shape[0] < 2 * least:
            continue
        weights = _direction(lists, k, start[common])
        scores, used = lists @ weights, np.flatnonzero(weights)
        # A few odd lists make a poor half: they would use up the tree's depth.
        threshold = _best_cut(scores, max(least, len(scores) // 5))
        if threshold is None and (threshold := _best_cut(scores, least)) is None:
            continue
        halves = [lists[np.flatnonzero((scores > threshold) == side)] for side in (False, True)]
        parts_families = is_above_families and not node >> _FAMILY_DEPTH and len(scores) >= 2 * _LEAST_FAMILY
        names = items.take(common[used]).to_pylist()
        splits.append(Split(node, names, weights[used].astype(int).tolist(), threshold, parts_families))
        waiting += [(2 * node + side, half, parts_families) for side, half in enumerate(halves)]
    return splits


def tree_of(splits: list[Split], items: pa.Array) -> Tree:
    names = pa.array([name for split in splits for name in split.items], pa.string())
    known, nodes = names.unique(), [split.node for split in splits]
    weights, thresholds = np.zeros((NODES // 2, len(known) + 1), np.int8), np.full(NODES, np.nan)
    places = np.repeat(nodes, [len(split.items) for split in splits]).astype(int), np.asarray(pc.index_in(names, known))
    weights[places] = [weight for split in splits for weight in split.weights]
    thresholds[nodes] = [split.threshold for split in splits]
    return Tree(np.array(pc.index_in(items, known).fill_null(len(known))), weights, thresholds)


@kernel
def leaves_of(rows: Rows, tree: Tree) -> Array:
    """Each list's taste, as a node. O(entries x depth)."""
    leaves = np.ones(len(rows.offsets) - 1, np.int16)
    for person in range(len(leaves)):
        node, columns = 1, tree.columns[rows.neighbours[rows.offsets[person] : rows.offsets[person + 1]]]
        while not np.isnan(tree.thresholds[node]):
            score = 0
            for column in columns:
                score += tree.weights[node, column]
            node = 2 * node + (score / np.sqrt(max(len(columns), 1)) > tree.thresholds[node])
        leaves[person] = node
    return leaves


def without_small_tastes(tree: Tree, leaves: Array, least: int) -> Tree | None:
    """A tree that sends everyone to the larger child where the other has too few people; None if none has."""
    people, thresholds = np.bincount(leaves, minlength=NODES), tree.thresholds.copy()
    for node in np.flatnonzero(~np.isnan(thresholds))[::-1]:
        first, second = people[2 * node : 2 * node + 2]
        people[node] = first + second
        if min(first, second) < least:
            thresholds[node] = np.inf if first >= second else -np.inf
    return tree._replace(thresholds=thresholds) if np.isinf(thresholds).any() else None


def families_of(splits: list[Split]) -> Array:
    """By node: the node of its family."""
    parting, families = {split.node for split in splits if split.parts_families}, np.ones(NODES, np.int16)
    for node in range(2, NODES):
        families[node] = node if node // 2 in parting else families[node // 2]
    return families
