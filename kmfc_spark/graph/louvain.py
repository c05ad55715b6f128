"""Louvain community detection (Blondel et al., 2008), in pieces that a shard can run."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, pair_keys, row_nodes, rows_from_keys
from kmfc_spark.arrays.chance import permutation, random_state, scramble, uniform
from kmfc_spark.arrays.compiled import Array, fused, kernel, wide
from kmfc_spark.arrays.runs import order_by_label, renumber

SETTLED_SHARE = 0.002
MAX_LOCAL_SWEEPS = 20
# With so much room, two communities seldom want one slot.
_FEWEST_SLOTS, _SLOTS_A_LINK = 1024, 4


class _Links(NamedTuple):
    """One node's links by community, in a hash table that is as small as its row and so stays in the cache."""

    communities: Array  # by slot; -1 between rows
    weights: Array
    used: Array  # the slots in use


@kernel
def _room_for_links(rows: Rows) -> _Links:
    slots = _FEWEST_SLOTS
    for row in range(len(rows.offsets) - 1):
        while slots < _SLOTS_A_LINK * (rows.offsets[row + 1] - rows.offsets[row]):
            slots *= 2
    return _Links(np.full(slots, -1, np.int32), np.zeros(slots, np.float32), np.empty(slots, np.uint32))


@fused
def _best_community(
    rows: Rows, row: int, labels: Array, volumes: Array, total: float, links: _Links
) -> tuple[int, float]:
    """The neighbouring community in which the node gains most modularity, and the node's strength."""
    node, strength, count, slots = rows.first + row, 0.0, 0, _FEWEST_SLOTS
    while slots < _SLOTS_A_LINK * (rows.offsets[row + 1] - rows.offsets[row]):
        slots *= 2
    last = np.uint64(slots - 1)
    for entry in range(np.uint64(rows.offsets[row]), np.uint64(rows.offsets[row + 1])):
        weight = rows.weights[entry] if len(rows.weights) else 1.0
        strength += weight
        if rows.neighbours[entry] != node:
            label = labels[np.uint32(rows.neighbours[entry])]
            slot = (np.uint64(label) * np.uint64(0x9E3779B1) >> np.uint64(8)) & last
            while (links.communities[slot] >= 0) & (links.communities[slot] != label):
                slot = (slot + np.uint64(1)) & last
            links.used[np.uint64(count)] = slot
            count += links.communities[slot] < 0
            links.communities[slot] = label
            links.weights[slot] += weight
    own = best = labels[node]
    best_gain = 1e-9 - strength * (volumes[own] - strength) / total
    for slot in links.used[:count]:
        label = links.communities[slot]
        gain = links.weights[slot] - strength * (volumes[np.uint32(label)] - strength * (label == own)) / total
        gain += 1e-9 * (label == own)
        links.communities[slot], links.weights[slot] = -1, 0
        if gain > best_gain:
            best, best_gain = label, gain
    return best, strength


@kernel
def move_nodes(rows: Rows, labels: Array, volumes: Array, state: Array) -> int:
    """One sweep of a whole graph: each node in turn joins its best community. Returns how many moved.

    Changes `labels` and `volumes` (the communities' sums of degrees). O(entries).
    """
    total, links, moved = volumes.sum(), _room_for_links(rows), 0
    for node in permutation(state, len(labels)):
        best, strength = _best_community(rows, wide(node), labels, volumes, total, links)
        volumes[labels[node]] -= strength
        volumes[best] += strength
        moved += best != labels[node]
        labels[node] = best
    return moved


@kernel
def best_communities(rows: Rows, labels: Array, volumes: Array, total: float, hesitation: float, state: Array) -> Array:
    """Where each node of a shard would go if no other moved. O(entries), however many nodes the graph has.

    A node stays with probability `hesitation`, which keeps neighbours from trading places for ever.
    """
    best, links = labels[rows.first : rows.first + len(rows.offsets) - 1].copy(), _room_for_links(rows)
    for row in range(len(best)):
        if uniform(state) > hesitation:
            best[row] = _best_community(rows, row, labels, volumes, total, links)[0]
    return best


@kernel
def thinned(rows: Rows, labels: Array, volumes: Array, enough: int, seed: int) -> Rows:
    """A sample of the links between communities that leaves each about `enough`, weighted to stand for all.

    Both ends of a link draw the same lot. Links inside a community become one loop at each node.
    """
    offsets, count = np.zeros_like(rows.offsets), 0
    neighbours, weights = np.empty(len(rows.neighbours), np.int32), np.empty(len(rows.neighbours))
    for row in range(len(offsets) - 1):
        node, inside = rows.first + row, 0.0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            other, weight = wide(rows.neighbours[entry]), rows.weights[entry] if len(rows.weights) else 1.0
            stands_for = max(weight, min(volumes[labels[node]], volumes[labels[other]]) / enough)
            lot = (scramble(seed ^ (min(node, other) << 32 | max(node, other))) >> np.uint64(40)) / 2**24
            is_inside = labels[node] == labels[other]
            neighbours[count], weights[count], inside = other, stands_for, inside + weight * is_inside
            count += int(lot * stands_for < weight) * (1 - is_inside)
        if inside:
            neighbours[count], weights[count], count = node, inside, count + 1
        offsets[row + 1] = count
    return Rows(rows.first, offsets, neighbours[:count], weights[:count])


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
    order, _ = order_by_label(((keys >> 32) - first).astype(np.int32), last - first)
    return rows_from_keys(first, last, keys[order], weights[order])


def settle(rows: Rows, labels: Array, state: Array) -> Array:
    """Sweep a whole graph until hardly any node moves."""
    labels = labels.copy()
    volumes = np.bincount(labels[row_nodes(rows)], rows.weights if len(rows.weights) else None, len(labels))
    volumes = volumes.astype(np.float64)
    for _ in range(MAX_LOCAL_SWEEPS):
        if move_nodes(rows, labels, volumes, state) <= SETTLED_SHARE * len(labels):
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
