"""Kernels that gather people into groups of a wanted size."""

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.chance import permutation
from kmfc_spark.arrays.compiled import Array, fused, hot, kernel, wide


@kernel
def piece_of(communities: Array, fine: Array, offsets: Array, is_whole: Array) -> Array:
    """Deals each community's people to its run of pieces. Those whose `fine` label `is_whole` stay together."""
    pieces = np.empty(len(communities), np.int32)
    for person, community in enumerate(communities):
        turn = fine[person] if is_whole[fine[person]] else person
        pieces[person] = offsets[community] + turn % (offsets[community + 1] - offsets[community])
    return pieces


@kernel
def select_rows(rows: Rows, selected: Array, labels: Array) -> tuple[Array, Array]:
    """The lengths and entries of the selected rows, less the neighbours whose label differs from the row's."""
    room = 0
    for row in selected:
        room += rows.offsets[row + 1] - rows.offsets[row]
    lengths, neighbours, count = np.empty(len(selected), np.int32), np.empty(room + 1, np.int32), 0
    for position, row in enumerate(selected):
        start, label = count, labels[rows.first + row]
        for other in rows.neighbours[rows.offsets[row] : rows.offsets[row + 1]]:
            neighbours[count] = other
            count += labels[other] == label
        lengths[position] = count - start
    return lengths, neighbours[:count]


@fused
def _count_labels(rows: Rows, row: int, labels: Array, links: Array, nearby: Array) -> int:
    """Add the row's links to each label to `links`, list those labels in `nearby`, and return their number."""
    count = 0
    for entry in range(rows.offsets[row], rows.offsets[row + 1]):
        label = labels[rows.neighbours[entry]]
        nearby[count] = label
        count += links[label] == 0
        links[label] += 1
    return count


@kernel
def gather(rows: Rows, labels: Array, sizes: Array, full: int, state: Array) -> None:
    """One sweep of a whole graph: each person joins the label with the most links, discounted by how full that is.

    That is the linear greedy rule of streaming partitioners, which needs no resolution. Changes `labels` and `sizes`.
    """
    links, nearby = np.zeros(len(sizes), np.int32), np.empty(len(sizes) + 1, np.int32)
    for person in permutation(state, len(labels)):
        count, best = _count_labels(rows, person, labels, links, nearby), labels[person]
        sizes[best] -= 1
        best_score = links[best] * (full - sizes[best])
        for label in nearby[:count]:
            score = links[label] * (full - sizes[label])
            links[label] = 0
            if score > best_score:
                best, best_score = label, score
        sizes[best] += 1
        labels[person] = best


@kernel
def join_earlier(rows: Rows, newcomers: Array, labels: Array, earlier: int, state: Array) -> None:
    """Each of these rows takes the label below `earlier` to which it has most links, if there is one."""
    links, nearby = np.zeros(labels.max() + 1, np.int32), np.empty(labels.max() + 2, np.int32)
    for position in permutation(state, len(newcomers)):
        row, most = newcomers[position], 0
        for label in nearby[: _count_labels(rows, row, labels, links, nearby)]:
            if label < earlier and links[label] > most:
                labels[rows.first + row], most = label, links[label]
            links[label] = 0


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
                    other = _root(parents, wide(rows.neighbours[entry]))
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
    """For each item, the first of its run, when runs are closed at `least`. A short last run joins the one before."""
    leaders, leader, earlier, filled = np.empty(len(sizes), np.int64), 0, 0, 0
    for item in range(len(sizes)):
        if filled >= least:
            earlier, leader, filled = leader, item, 0
        leaders[item] = leader
        filled += sizes[item]
    for item in range(leader, len(sizes) if filled < least else 0):
        leaders[item] = earlier
    return leaders
