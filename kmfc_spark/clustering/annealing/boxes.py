"""Another start, for large clusters: cut the block in two along one column, again and again.

FCM's clusters are round, so a large one has wide ranges in every column, and annealing cannot narrow a range that
many members hold open.
"""

import numpy as np

from kmfc_spark.arrays.compiled import Array, hot, kernel
from kmfc_spark.clustering.annealing.cluster_cost import Block
from kmfc_spark.clustering.annealing.recuts import keeps_rules, loss_of
from kmfc_spark.rules.diversity import Rules, Scratch, make_scratch


@hot
def _end_of_ties(keys: Array, line: Array, cut: int, step: int) -> int:
    """The nearest cut in the direction of `step` that parts no equal keys."""
    while 0 < cut < len(line) and keys[line[cut - 1]] == keys[line[cut]]:
        cut += step
    return cut


@kernel
def _cut(block: Block, keys: Array, lines: Array, least: int, size: int, rules: Rules, scratch: Scratch) -> Array:
    """`lines` has the people in order of each row of `keys`. A part is the same stretch of all of them."""
    people = lines.shape[1]
    labels, spare = np.zeros(people, np.int32), np.empty(people, np.uint32)
    codes, seen = np.empty(people, np.int32), np.zeros(len(block.covers), np.bool_)
    ends = np.full(people, people, np.int64)  # of the part that starts at each place
    start = 0
    while start < people:
        end = ends[start]
        count = max((end - start) // size, 2)
        middle, best_line, best_cut, least_loss = (end - start) * (count // 2) // count, 0, 0, np.inf
        for axis in range(len(lines)):
            line = lines[axis][start:end]
            for cut in (_end_of_ties(keys[axis], line, middle, -1), _end_of_ties(keys[axis], line, middle, 1), middle):
                if least <= cut <= len(line) - least:
                    loss = loss_of(block, line[:cut], seen) + loss_of(block, line[cut:], seen)
                    is_better = loss < least_loss and keeps_rules(block, line[:cut], rules, scratch, codes)
                    if is_better and keeps_rules(block, line[cut:], rules, scratch, codes):
                        best_line, best_cut, least_loss = axis, cut, loss
        if best_cut == 0:
            start = end
            continue
        ends[start], ends[start + best_cut] = start + best_cut, end
        for person in lines[best_line][start + best_cut : end]:
            labels[person] = start + best_cut
        for line in lines:
            left, right = start, 0
            for person in line[start:end]:
                if labels[person] == start:
                    line[left], left = person, left + 1
                else:
                    spare[right], right = person, right + 1
            for place in range(right):
                line[left + place] = spare[place]
    return labels


def box_labels(block: Block, rules: Rules, least: int, size: int) -> Array:
    """Clusters of about `size`, with gaps between their labels. Each cut is the cheapest that keeps the rules.

    O(people x columns^2 x the depth of the cuts).
    """
    keys = np.vstack((block.ends[:, :, 0].T, block.values.T, block.degrees)).astype(np.float64, order="C")
    lines = np.argsort(keys, axis=1, kind="stable").astype(np.uint32)
    return _cut(block, keys, lines, least, size, rules, make_scratch(rules, len(block.degrees)))


def total_loss(block: Block, runs: list[Array]) -> float:
    """What clusters with these members cost."""
    seen = np.zeros(len(block.covers), bool)
    return sum(loss_of(block, members.astype(np.uint32), seen) for members in runs)
