"""Louvain community detection (Blondel et al., 2008), in pieces that a shard can run."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, pair_keys, row_nodes, rows_from_keys
from kmfc_spark.arrays.chance import permutation, random_state, uniform
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.runs import order_by_label, renumber

SETTLED_SHARE = 0.002
MAX_LOCAL_SWEEPS = 20


@kernel
def move_nodes(rows: Rows, labels: Array, volumes: Array, hesitation: float, state: Array) -> int:
    """One sweep: each node joins the neighbouring community that gains most modularity. Returns how many moved.

    Changes `labels` and `volumes` (the communities' sums of degrees). A node sits the sweep out with probability
    `hesitation`, which keeps shards that sweep at the same time from trading places for ever. O(entries).
    """
    total = volumes.sum()
    links = np.zeros(len(volumes), np.float32)
    longest = 0
    for row in range(len(rows.offsets) - 1):
        longest = max(longest, rows.offsets[row + 1] - rows.offsets[row])
    nearby = np.empty(longest, np.int32)
    moved = 0
    for row in permutation(state, len(rows.offsets) - 1):
        if uniform(state) <= hesitation:
            continue
        node, strength, nearby_count = rows.first + row, 0.0, 0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            weight = rows.weights[entry] if len(rows.weights) else 1.0
            strength += weight
            if rows.neighbours[entry] != node:
                label = labels[rows.neighbours[entry]]
                nearby[nearby_count] = label
                nearby_count += links[label] == 0
                links[label] += weight
        if nearby_count == 0:
            continue
        best = labels[node]
        volumes[best] -= strength
        best_gain = links[best] - strength * volumes[best] / total + 1e-9
        for label in nearby[:nearby_count]:
            gain = links[label] - strength * volumes[label] / total
            links[label] = 0
            if gain > best_gain:
                best, best_gain = label, gain
        volumes[best] += strength
        moved += best != labels[node]
        labels[node] = best
    return moved


@kernel
def _sum_by_community(rows: Rows, labels: Array, label_count: int) -> tuple[Array, Array, Array]:
    order, offsets = order_by_label(labels[rows.first : rows.first + len(rows.offsets) - 1], label_count)
    left, right = np.empty_like(rows.neighbours), np.empty_like(rows.neighbours)
    sums = np.zeros(len(rows.neighbours), np.float64)
    slot_of = np.full(label_count, -1, np.int32)
    count = 0
    for community in range(label_count):
        start = count
        for row in order[offsets[community] : offsets[community + 1]]:
            for entry in range(rows.offsets[row], rows.offsets[row + 1]):
                other = labels[rows.neighbours[entry]]
                if slot_of[other] < start:
                    slot_of[other], left[count], right[count] = count, community, other
                    count += 1
                sums[slot_of[other]] += rows.weights[entry] if len(rows.weights) else 1.0
    return left[:count], right[:count], sums[:count]


def community_links(rows: Rows, labels: Array, label_count: int) -> tuple[Array, Array]:
    """These rows' part of the graph of communities: pair keys, in order of their first half, and summed weights."""
    left, right, sums = _sum_by_community(rows, labels, label_count)
    return pair_keys(left, right), sums


def coarse_rows(first: int, last: int, keys: Array, weights: Array) -> Rows:
    """Rows from the community links of several shards. A pair may stand more than once, in any order."""
    order, _ = order_by_label((keys >> 32).astype(np.int32), last)
    return rows_from_keys(first, last, keys[order], weights[order])


def settle(rows: Rows, labels: Array, state: Array) -> Array:
    """Sweep a whole graph until hardly any node moves."""
    labels = labels.copy()
    volumes = np.bincount(labels[row_nodes(rows)], rows.weights if len(rows.weights) else None, len(labels))
    volumes = volumes.astype(np.float64)
    for _ in range(MAX_LOCAL_SWEEPS):
        if move_nodes(rows, labels, volumes, 0.0, state) <= SETTLED_SHARE * len(labels):
            break
    return renumber(labels)


def louvain(rows: Rows, generator: np.random.Generator) -> Array:
    """The communities of a whole graph, refined at each level on the way back down."""
    state = random_state(generator)
    labels = settle(rows, np.arange(len(rows.offsets) - 1, dtype=np.int32), state)
    count = int(labels.max()) + 1
    if count == len(labels):
        return labels
    above = louvain(coarse_rows(0, count, *community_links(rows, labels, count)), generator)
    return settle(rows, above[labels], state)
