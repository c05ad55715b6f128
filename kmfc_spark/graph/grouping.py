"""Kernels that gather people into groups of a wanted size."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.chance import permutation
from kmfc_spark.arrays.compiled import Array, hot, kernel


@kernel
def gather(rows: Rows, movable: Array, labels: Array, weights: Array, sizes: Array, full: int, state: Array) -> int:
    """One sweep: each movable row joins the label with the most links, discounted by how full that is.

    That is Stanton and Kliot's linear greedy rule, which needs no resolution. A full label still takes those who have
    no other. `weights` is the people in each row, `sizes` in each label; both `labels` and `sizes` change.
    Returns how many rows moved.
    """
    links, nearby, moved = np.zeros(len(sizes), np.float32), np.empty(len(sizes) + 1, np.int32), 0
    for position in permutation(state, len(movable)):
        row = movable[position]
        node, count = rows.first + row, 0
        for entry in range(rows.offsets[row], rows.offsets[row + 1]):
            label = labels[rows.neighbours[entry]]
            nearby[count] = label
            count += links[label] == 0
            links[label] += rows.weights[entry] if len(rows.weights) else 1.0
        best = labels[node]
        sizes[best] -= weights[row]
        best_score = links[best] * max(full - sizes[best] - weights[row], 0.5)
        for label in nearby[:count]:
            score = links[label] * (full - sizes[label] - weights[row])
            links[label] = 0
            if score > best_score:
                best, best_score = label, score
        sizes[best] += weights[row]
        moved += best != labels[node]
        labels[node] = best
    return moved


@hot
def _root(parents: Array, label: int) -> int:
    while parents[label] != label:
        parents[label] = parents[parents[label]]
        label = parents[label]
    return label


@kernel
def merge_small(rows: Rows, sizes: Array, least: int, most: int) -> Array:
    """For each label, the one that it ends in, when those with under `least` people join their best-linked neighbours.

    `rows` holds the links between labels, at least for the small ones. A label that fits in with no neighbour under
    `most` people joins others that are drawn to the same one, as a hub's many leaves are. Only the last few go in
    regardless. So a label stays small only if all that it is connected to is. The larger of two labels lasts.
    """
    count = len(sizes)
    parents, sizes = np.arange(count), sizes.copy()
    following, lasts = np.full(count, -1), np.arange(count)  # the labels of each root, as a linked list
    links, nearby, waiting = np.zeros(count), np.empty(count + 1, np.int64), np.full(count, -1)
    bound, forced = 1, False
    while True:
        bound, merges = min(2 * bound, least), 0  # the smallest choose first
        for label in range(count):
            if parents[label] != label or not 0 < sizes[label] < bound:
                continue
            member, found = label, 0
            while member >= 0:
                for entry in range(rows.offsets[member], rows.offsets[member + 1]):
                    other = _root(parents, np.int64(rows.neighbours[entry]))
                    nearby[found] = other
                    found += links[other] == 0
                    links[other] += rows.weights[entry]
                member = following[member]
            partner, favourite, best, most_links = -1, -1, 0.0, 0.0
            for other in nearby[:found]:
                if other != label and links[other] > most_links:
                    favourite, most_links = other, links[other]
                if other != label and sizes[label] + sizes[other] <= most and links[other] / sizes[other] > best:
                    partner, best = other, links[other] / sizes[other]
                links[other] = 0
            if partner < 0 and forced:
                partner = favourite
            elif partner < 0 and favourite >= 0:
                other = _root(parents, waiting[favourite]) if waiting[favourite] >= 0 else label
                partner, waiting[favourite] = other if other != label and sizes[other] < least else -1, label
            if partner >= 0:
                kept, gone = (partner, label) if sizes[partner] >= sizes[label] else (label, partner)
                parents[gone], following[lasts[kept]], lasts[kept] = kept, gone, lasts[gone]
                sizes[kept] += sizes[gone]
                merges += 1
        if bound == least and merges == 0:
            if forced:
                break
            forced = True
    for label in range(count):
        parents[label] = _root(parents, label)
    return parents


@kernel
def pack_in_order(sizes: Array, least: int) -> Array:
    """For each item, the first item of its run, when runs are closed at `least`. A short last run joins the one before."""
    leaders, leader, earlier, filled = np.empty(len(sizes), np.int64), 0, 0, 0
    for item in range(len(sizes)):
        if filled >= least:
            earlier, leader, filled = leader, item, 0
        leaders[item] = leader
        filled += sizes[item]
    for item in range(leader, len(sizes) if filled < least else 0):
        leaders[item] = earlier
    return leaders
