"""The moves of annealing: swaps and moves of single members, recuts of two clusters, and dissolving one."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.chance import below, uniform
from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.clustering.annealing.cluster_cost import (
    NOBODY,
    Block,
    Clusters,
    degree_loss,
    degree_loss_bound,
    join,
    leave,
    refresh,
    shape_loss,
    total_gap,
)
from kmfc_spark.rules.diversity import Rules, Scratch

_LARGEST_RECUT = 1000


class Limits(NamedTuple):
    least_size: int
    edit_budget: int  # cells of each sensitive column in this block
    unlimited_edits: bool  # the paper's method, in which the number of clusters is fixed


class Search(NamedTuple):
    """All that a step reads and changes."""

    block: Block
    clusters: Clusters
    rules: Rules
    scratch: Scratch
    limits: Limits
    points: Array
    nearby: Array  # (nodes, some): the first clusters that each node was near to
    first_members: Array  # those clusters' members, in runs
    first_offsets: Array
    prices: Array  # of a gap of one member, of a granted edit, and of one cluster fewer
    allowances: Array  # by cluster: the gap that a granted edit covers
    pool: Array  # working space for recuts
    keys: Array
    state: Array


@fused
def _penalty(search: Search, cluster: int, gap: float) -> float:
    if gap == 0:
        return 0.0
    covered = gap <= search.allowances[cluster] + 1e-9
    return float(search.prices[int(covered)] * (0.5 + gap))


@fused
def _cost(search: Search, cluster: int) -> float:
    return float(search.clusters.losses[cluster] + _penalty(search, cluster, search.clusters.gaps[cluster]))


@fused
def _near(search: Search, node: int) -> int:
    """A node that is likely to resemble this one; now and then, any node."""
    if below(search.state, 16) == 0:
        return below(search.state, len(search.nearby))
    width = search.nearby.shape[1]
    first = search.nearby[node, min(below(search.state, width), below(search.state, width))]
    start = search.first_offsets[first]
    return int(search.first_members[start + below(search.state, search.first_offsets[first + 1] - start)])


@fused
def _mate(search: Search, node: int) -> int:
    for _ in range(below(search.state, 8)):
        node = search.clusters.following[node]
    return node


@fused
def _try_exchange(search: Search, node: int, target: int, partner: int, tolerance: float) -> None:
    """Move `node` to `target`, and `partner` back, unless the cost rises by more than `tolerance`.

    The parts of the cost are priced cheapest first, so that most proposals end early.
    """
    block, clusters, source = search.block, search.clusters, wide(search.clusters.labels[node])
    slack = tolerance + _cost(search, source) + _cost(search, target)
    slack -= shape_loss(block, clusters, source, node, partner) + shape_loss(block, clusters, target, partner, node)
    bound = degree_loss_bound(block, clusters, source, node, partner)
    if slack < bound + degree_loss_bound(block, clusters, target, partner, node):
        return
    slack -= degree_loss(block, clusters, source, node, partner) + degree_loss(block, clusters, target, partner, node)
    if slack < 0:
        return
    source_gap = total_gap(block, clusters, source, node, partner, search.rules, search.scratch)
    slack -= _penalty(search, source, source_gap)
    if slack < 0:
        return
    target_gap = total_gap(block, clusters, target, partner, node, search.rules, search.scratch)
    if slack < _penalty(search, target, target_gap):
        return
    leave(block, clusters, node)
    join(block, clusters, target, node)
    if partner != NOBODY:
        leave(block, clusters, partner)
        join(block, clusters, source, partner)
    refresh(block, clusters, source, source_gap)
    refresh(block, clusters, target, target_gap)


@hot
def run_steps(search: Search, steps: int, temperature: float, troubled: Array) -> None:
    """Propose swaps and moves: node by node, and as often again for the `troubled` clusters' members."""
    clusters, nodes = search.clusters, len(search.nearby)
    turn = below(search.state, nodes)
    for step in range(steps):
        turn = turn + 1 if turn + 1 < nodes else 0
        node = turn
        if len(troubled) and step % 4 == 0:
            cluster = troubled[below(search.state, len(troubled))]
            if clusters.gaps[cluster] > search.allowances[cluster]:
                node = _mate(search, wide(clusters.heads[cluster]))
        other = _near(search, node)
        kind = below(search.state, 8)
        if kind & 1:
            node, other = other, node
        target = wide(clusters.labels[other])
        if target != clusters.labels[node]:
            can_move = kind < 4 and clusters.sizes[clusters.labels[node]] > search.limits.least_size
            partner = NOBODY if can_move else _mate(search, other)
            _try_exchange(search, node, target, partner, -temperature * np.log(uniform(search.state)))


@hot
def _refresh(search: Search, cluster: int) -> None:
    gap = 0.0
    if search.clusters.sizes[cluster]:
        gap = total_gap(search.block, search.clusters, cluster, NOBODY, NOBODY, search.rules, search.scratch)
    refresh(search.block, search.clusters, cluster, gap)


@hot
def _line_up(search: Search, count: int) -> None:
    """Sort the pool along the line between two of its members, or shuffle it if they are alike."""
    pool, keys, points = search.pool, search.keys, search.points
    one = points[pool[below(search.state, count)]]
    other = points[pool[below(search.state, count)]] if below(search.state, 8) else one
    for position in range(count):
        node, key, hole = pool[position], np.float32(0), position
        for axis in range(len(one)):
            key += points[node, axis] * (one[axis] - other[axis])
        key += np.float32(1e-6 * uniform(search.state))
        while hole and keys[hole - 1] > key:
            pool[hole], keys[hole] = pool[hole - 1], keys[hole - 1]
            hole -= 1
        pool[hole], keys[hole] = node, key


@hot
def _reseat(search: Search, node: int, cluster: int) -> None:
    if search.clusters.labels[node] != cluster:
        leave(search.block, search.clusters, node)
        join(search.block, search.clusters, cluster, node)


@hot
def _try_recut(search: Search, one: int, other: int, tolerance: float) -> None:
    """Pool two clusters, the second of which may be empty, and cut them at the widest gap along a line or not at all.

    This merges, splits, and moves whole runs of like rows, which single moves could only do uphill.
    """
    clusters, pool, keys, least = search.clusters, search.pool, search.keys, search.limits.least_size
    count, first_size, half = 0, clusters.sizes[one], len(pool) // 2
    for cluster in (one, other):
        node = clusters.heads[cluster]
        for _ in range(clusters.sizes[cluster]):
            pool[count] = pool[half + count] = node
            node, count = clusters.following[node], count + 1
    cut, widest = count, -1.0
    if count == first_size or search.limits.unlimited_edits or below(search.state, 4):
        _line_up(search, count)
        for position in range(least, count - least + 1):
            width = (keys[position] - keys[position - 1] + 1e-9) * uniform(search.state)
            if width > widest:
                cut, widest = position, width
    slack = tolerance + _cost(search, one) + _cost(search, other)
    slack += search.prices[2] * (int(cut < count) - int(first_size < count))
    old_gap, other_old_gap = clusters.gaps[one], clusters.gaps[other]
    for position in range(count):
        _reseat(search, wide(pool[position]), one if position < cut else other)
    refresh(search.block, clusters, one, 0.0)
    refresh(search.block, clusters, other, 0.0)
    # The parts must keep every rule, or recuts would sweep all breaches into one cluster that nothing can mend.
    if clusters.losses[one] + clusters.losses[other] <= slack:
        _refresh(search, one)
        _refresh(search, other)
        if clusters.gaps[one] + clusters.gaps[other] == 0:
            return
    for position in range(count):
        _reseat(search, wide(pool[half + position]), one if position < first_size else other)
    refresh(search.block, clusters, one, old_gap)
    refresh(search.block, clusters, other, other_old_gap)


@hot
def run_recuts(search: Search, work: int, temperature: float) -> None:
    """Propose recuts until they have handled `work` members."""
    clusters, spare = search.clusters, 0
    while work > 0:
        node = below(search.state, len(search.nearby))
        one, other = wide(clusters.labels[node]), wide(clusters.labels[_near(search, node)])
        if one == other:
            for _ in range(len(clusters.sizes) if clusters.sizes[one] >= 2 * search.limits.least_size else 0):
                spare = (spare + 1) % len(clusters.sizes)
                if clusters.sizes[spare] == 0:
                    other = spare
                    search.allowances[other] = 0.0
                    break
        size = clusters.sizes[one] + clusters.sizes[other]
        work -= 1 if one == other else size + size * size // 256
        if one != other and size <= _LARGEST_RECUT:
            _try_recut(search, one, other, -temperature * np.log(uniform(search.state)))


@hot
def fill(search: Search, labels: Array) -> None:
    for node in range(len(labels)):
        join(search.block, search.clusters, wide(labels[node]), node)
    for cluster in range(len(search.clusters.sizes)):
        _refresh(search, cluster)


@hot
def dissolve(search: Search, cluster: int, tolerance: float) -> None:
    """Give each member to the cluster where it costs least, unless the cost rises by more than `tolerance` in all."""
    block, clusters, size = search.block, search.clusters, search.clusters.sizes[cluster]
    slack, moved = tolerance + _cost(search, cluster), 0
    while clusters.sizes[cluster] and size < len(search.nearby):
        node = wide(clusters.heads[cluster])
        best, least = cluster, slack
        for target in range(len(clusters.sizes)):
            if target == cluster or clusters.sizes[target] == 0:
                continue
            rise = shape_loss(block, clusters, target, NOBODY, node) - _cost(search, target)
            if rise + degree_loss_bound(block, clusters, target, NOBODY, node) < least:
                gap = total_gap(block, clusters, target, NOBODY, node, search.rules, search.scratch)
                rise += degree_loss(block, clusters, target, NOBODY, node) + _penalty(search, target, gap)
                if rise < least:
                    best, least = target, rise
        if best == cluster:
            break
        _reseat(search, node, best)
        _refresh(search, best)
        search.pool[moved], moved, slack = node, moved + 1, slack - least
    for node in search.pool[: moved if moved < size else 0]:
        target = wide(clusters.labels[node])
        _reseat(search, wide(node), cluster)
        _refresh(search, target)
    _refresh(search, cluster)
