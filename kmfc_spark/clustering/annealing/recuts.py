"""Recuts: pool two clusters and cut them anew along a line, or not at all.

This merges, splits, and moves whole runs of like rows, which single moves could only do uphill. The parts are priced
from scratch as lists, so that a recut that fails has changed nothing.
"""

import numpy as np

from kmfc_spark.arrays.chance import below, uniform
from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.arrays.logarithms import rough_log
from kmfc_spark.clustering.annealing.cluster_cost import Block, log_of_cover, loss_between, refresh
from kmfc_spark.clustering.annealing.moves import Annealer, cost, move, near
from kmfc_spark.rules.diversity import Rules, Scratch, gap

# A recut sorts its members by insertion, in time that grows with their square.
_LARGEST_RECUT, _SQUARES_PER_MEMBER = 1000, 256
# One recut in so many is a merge, and one in so many cuts at random, which lets a cluster of like rows split.
_MERGES, _SHUFFLES = 4, 8


@fused
def loss_of(block: Block, members: Array, seen: Array) -> float:
    """What `refresh` would find for a cluster of these members. `seen` is by code, and all False between calls."""
    first_set, loss = block.ends.shape[1], 0.0
    if len(members) == 0:
        return 0.0
    for column in range(first_set):
        high = low = np.float32(-np.inf)
        known = 0
        for member in members:
            high, low = max(high, block.ends[member, column, 0]), max(low, block.ends[member, column, 1])
            known += block.ends[member, column, 0] >= 0
        loss += known * block.column_prices[column] * loss_between(block, column, -float(low), float(high))
    for column in range(block.values.shape[1]):
        cover = 0
        for member in members:
            code = block.values[member, column]
            cover += block.covers[code] * (not seen[code])
            seen[code] = True
        for member in members:
            seen[block.values[member, column]] = False
        loss += len(members) * block.column_prices[first_set + column] * log_of_cover(block, cover)
    total, changes = 0.0, 0.0
    for member in members:
        total += block.degrees[member]
    target = np.floor(total / len(members) + 0.5)
    for member in members:
        changes += abs(block.degrees[member] - target)
    return float(loss + block.degree_price * changes)


@fused
def keeps_rules(block: Block, members: Array, rules: Rules, scratch: Scratch, codes: Array) -> bool:
    """`codes` is working space."""
    for column in range(len(block.sensitive) if len(members) else 0):
        for position in range(len(members)):
            codes[position] = block.sensitive[column, members[position]]
        if gap(rules, column, codes[: len(members)], scratch) > 0:
            return False
    return True


@hot
def _sort_by(unsorted: Array, pool: Array, keys: Array) -> None:
    for position in range(len(pool)):
        person, key, hole = pool[position], unsorted[position], position
        while hole > 0 and keys[hole - 1] > key:
            pool[hole], keys[hole] = pool[hole - 1], keys[hole - 1]
            hole -= 1
        pool[hole], keys[hole] = person, key


@fused
def _line_up(annealer: Annealer, pool: Array) -> None:
    """Sort the pool along the line between two of its members, or shuffle it if they are alike."""
    keys, points, sums = annealer.keys, annealer.points, annealer.keys[len(pool) :]
    one = pool[below(annealer.state, len(pool))]
    other = pool[below(annealer.state, len(pool))] if below(annealer.state, _SHUFFLES) else one
    for position in range(len(pool)):
        sums[position] = 1e-6 * uniform(annealer.state)
    for axis in range(points.shape[1]):
        along = points[one, axis] - points[other, axis]
        if along != 0:
            for position in range(len(pool)):
                sums[position] += along * points[pool[position], axis]
    _sort_by(sums, pool, keys)


@fused
def _try_recut(annealer: Annealer, one: int, other: int, tolerance: float) -> None:
    """The second cluster may be empty. The cut is likeliest at the widest gap along the line."""
    block, grouping, keys, least = annealer.block, annealer.grouping, annealer.keys, annealer.limits.least_size
    count, was_cut = 0, grouping.sizes[other] > 0
    for cluster in (one, other):
        person = grouping.heads[cluster]
        for _ in range(grouping.sizes[cluster]):
            annealer.pool[count], person, count = person, grouping.following[person], count + 1
    pool, cut, widest = annealer.pool[:count], count, -1.0
    if not was_cut or annealer.limits.unlimited_edits or below(annealer.state, _MERGES):
        _line_up(annealer, pool)
        for position in range(least, count - least + 1):
            width = (keys[position] - keys[position - 1] + 1e-9) * uniform(annealer.state)
            if width > widest:
                cut, widest = position, width
    slack = tolerance + cost(annealer, one) + cost(annealer, other)
    slack += annealer.charges.merge * (int(cut < count) - int(was_cut))
    if loss_of(block, pool[:cut], annealer.seen) + loss_of(block, pool[cut:], annealer.seen) > slack:
        return
    # The parts must keep every rule, or recuts would sweep all breaches into one cluster that nothing can mend.
    rules, scratch, codes = annealer.rules, annealer.scratch, grouping.gathered
    if keeps_rules(block, pool[:cut], rules, scratch, codes) and keeps_rules(block, pool[cut:], rules, scratch, codes):
        if grouping.labels[pool[0]] == other:  # most members then stay where they are
            one, other = other, one
        for position in range(count):
            move(annealer, wide(pool[position]), one if position < cut else other)
        refresh(block, grouping, one, 0.0)
        refresh(block, grouping, other, 0.0)


@hot
def run_recuts(annealer: Annealer, work: int, temperature: float) -> None:
    """Propose recuts until they have handled `work` members."""
    grouping, spare = annealer.grouping, 0
    while work > 0:
        person = below(annealer.state, len(annealer.nearby))
        one, other = wide(grouping.labels[person]), wide(grouping.labels[near(annealer, person)])
        if one == other:
            for _ in range(len(grouping.sizes) if grouping.sizes[one] >= 2 * annealer.limits.least_size else 0):
                spare = spare + 1 if spare + 1 < len(grouping.sizes) else 0
                if grouping.sizes[spare] == 0:
                    other = spare
                    annealer.allowances[other] = 0.0
                    break
        size = grouping.sizes[one] + grouping.sizes[other]
        work -= 1 if one == other else size + size * size // _SQUARES_PER_MEMBER
        if one != other and size <= _LARGEST_RECUT:
            _try_recut(annealer, one, other, -temperature * rough_log(uniform(annealer.state)))
