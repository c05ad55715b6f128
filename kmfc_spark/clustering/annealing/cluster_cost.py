"""A block's clusters and what they cost, kept so that one member's coming or going is priced incrementally."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.clustering.embedding import WIDTH
from kmfc_spark.rules.diversity import Rules, Scratch, gap

NOBODY = wide(-1)
_LOWEST, _NEXT_LOWEST, _HIGHEST, _NEXT_HIGHEST = range(4)
# Columns of `Clusters.sums`.
_SETS, _DEGREE, _DEGREE_SQUARES, _MASS, _MASS_SQUARES = range(5)


class Hierarchies(NamedTuple):
    """The leaves of all hierarchies in depth-first order, so that a set's label follows from its first and last."""

    last_leaves: Array  # (leaves, levels): the last leaf under the leaf's label at that level
    losses: Array  # (leaves, levels): what publishing that label costs


class Block(NamedTuple):
    """The nodes of a block, scaled so that all parts of the cost add up."""

    numbers: Array  # (nodes, columns): NaN if missing; the last `hierarchy_columns` hold leaf numbers
    hierarchy_columns: int
    hierarchies: Hierarchies
    categories: Array  # (nodes, columns): codes that no two columns share
    category_losses: Array  # by column: what each further value in a set costs
    degrees: Array
    masses: Array  # how much each node's neighbourhood counts
    neighbourhoods: Array  # (nodes, WIDTH)
    sensitive: Array  # (columns, nodes)


class Clusters(NamedTuple):
    labels: Array
    following: Array  # members form a ring
    preceding: Array
    heads: Array
    sizes: Array
    extremes: Array  # (clusters, columns, 4)
    category_counts: Array
    sums: Array
    neighbourhood_sums: Array
    losses: Array
    gaps: Array  # from L and T, summed over the sensitive columns
    gathered: Array


def empty_clusters(block: Block, count: int) -> Clusters:
    nodes = len(block.degrees)
    return Clusters(
        np.zeros(nodes, np.int32),
        np.zeros(nodes, np.int32),
        np.zeros(nodes, np.int32),
        np.zeros(count, np.int32),
        np.zeros(count, np.int32),
        np.zeros((count, block.numbers.shape[1], 4), np.float32),
        np.zeros((count, block.categories.max(initial=0) + 1), np.int32),
        np.zeros((count, 5)),
        np.zeros((count, WIDTH), np.float32),
        np.zeros(count),
        np.zeros(count),
        np.zeros(nodes + 1, np.int32),
    )


@fused
def _count_member(block: Block, clusters: Clusters, cluster: int, node: int, sign: int) -> None:
    sums, counts = clusters.sums[cluster], clusters.category_counts[cluster]
    clusters.sizes[cluster] += sign
    for column in range(block.categories.shape[1]):
        code = block.categories[node, column]
        sums[_SETS] += block.category_losses[column] * (int(counts[code] + sign > 0) - int(counts[code] > 0))
        counts[code] += sign
    sums[_DEGREE] += sign * block.degrees[node]
    sums[_DEGREE_SQUARES] += sign * block.degrees[node] ** 2
    mass, squares = np.float32(sign * block.masses[node]), np.float32(0)
    for axis in range(WIDTH):
        clusters.neighbourhood_sums[cluster, axis] += mass * block.neighbourhoods[node, axis]
        squares += block.neighbourhoods[node, axis] ** 2
    sums[_MASS] += mass
    sums[_MASS_SQUARES] += mass * squares


@hot
def join(block: Block, clusters: Clusters, cluster: int, node: int) -> None:
    """Add a member. The cluster must be refreshed before it is priced again."""
    if clusters.sizes[cluster] == 0:
        clusters.heads[cluster] = clusters.following[node] = clusters.preceding[node] = node
    else:
        head = clusters.heads[cluster]
        tail = clusters.preceding[head]
        clusters.following[tail] = clusters.preceding[head] = node
        clusters.preceding[node], clusters.following[node] = tail, head
    clusters.labels[node] = cluster
    _count_member(block, clusters, cluster, node, 1)


@hot
def leave(block: Block, clusters: Clusters, node: int) -> None:
    before, after = clusters.preceding[node], clusters.following[node]
    clusters.following[before], clusters.preceding[after] = after, before
    clusters.heads[clusters.labels[node]] = after
    _count_member(block, clusters, clusters.labels[node], node, -1)


@fused
def size_after(clusters: Clusters, cluster: int, leaving: int, joining: int) -> int:
    return int(clusters.sizes[cluster]) - (leaving != NOBODY) + (joining != NOBODY)


@fused
def _range_loss(block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int) -> float:
    loss, plain_columns = 0.0, block.numbers.shape[1] - block.hierarchy_columns
    for column in range(block.numbers.shape[1]):
        extremes = clusters.extremes[cluster, column]
        lowest, highest = extremes[_LOWEST], extremes[_HIGHEST]
        if leaving != NOBODY:
            value = block.numbers[leaving, column]
            lowest = extremes[_NEXT_LOWEST] if value == lowest else lowest
            highest = extremes[_NEXT_HIGHEST] if value == highest else highest
        if joining != NOBODY:
            value = block.numbers[joining, column]
            lowest = value if value < lowest else lowest
            highest = value if value > highest else highest
        if column < plain_columns:
            loss += max(highest - lowest, 0.0)
        elif highest > lowest:
            level = 1
            while block.hierarchies.last_leaves[int(lowest), level] < highest:
                level += 1
            loss += block.hierarchies.losses[int(lowest), level]
    return loss


@fused
def _set_loss(block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int) -> float:
    """What the sets cost, counting a set's first value too: a constant for each node, which no move changes."""
    counts, loss = clusters.category_counts[cluster], np.float32(0)
    for column in range(block.categories.shape[1]):
        old = block.categories[leaving, column] if leaving != NOBODY else NOBODY
        new = block.categories[joining, column] if joining != NOBODY else NOBODY
        if old != new:
            change = int(new != NOBODY and counts[new] == 0) - int(old != NOBODY and counts[old] == 1)
            loss += block.category_losses[column] * np.float32(change)
    return float(clusters.sums[cluster, _SETS] + loss)


@fused
def _neighbourhood_loss(block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int) -> float:
    old_mass = block.masses[leaving] if leaving != NOBODY else np.float32(0)
    new_mass = block.masses[joining] if joining != NOBODY else np.float32(0)
    mass = clusters.sums[cluster, _MASS] - old_mass + new_mass
    if mass < 1e-6:
        return 0.0
    old, new = block.neighbourhoods[max(leaving, 0)], block.neighbourhoods[max(joining, 0)]
    sums, squared_sum, squares = clusters.neighbourhood_sums[cluster], np.float32(0), np.float32(0)
    for axis in range(WIDTH):
        squared_sum += (sums[axis] - old_mass * old[axis] + new_mass * new[axis]) ** 2
        squares += new_mass * new[axis] ** 2 - old_mass * old[axis] ** 2
    return float(clusters.sums[cluster, _MASS_SQUARES] + squares - squared_sum / mass)


@fused
def shape_loss(block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int) -> float:
    """Generalization and mixed neighbourhoods, if one node left and one joined. O(columns)."""
    generalization = _range_loss(block, clusters, cluster, leaving, joining)
    generalization += _set_loss(block, clusters, cluster, leaving, joining)
    mixing = _neighbourhood_loss(block, clusters, cluster, leaving, joining)
    return generalization * size_after(clusters, cluster, leaving, joining) + mixing


@fused
def degree_loss_bound(block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int) -> float:
    """A lower bound of `degree_loss` in O(1)."""
    old = block.degrees[leaving] if leaving != NOBODY else 0.0
    new = block.degrees[joining] if joining != NOBODY else 0.0
    total, squares = clusters.sums[cluster, _DEGREE] - old + new, clusters.sums[cluster, _DEGREE_SQUARES]
    spread = squares - old * old + new * new - total * total / size_after(clusters, cluster, leaving, joining)
    return float(np.sqrt(2 * max(spread, 0.0)))


@fused
def degree_loss(block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int) -> float:
    """The members' distances from their mean degree. O(size)."""
    old = block.degrees[leaving] if leaving != NOBODY else 0.0
    new = block.degrees[joining] if joining != NOBODY else 0.0
    mean = (clusters.sums[cluster, _DEGREE] - old + new) / size_after(clusters, cluster, leaving, joining)
    loss = (abs(new - mean) if joining != NOBODY else 0.0) - (abs(old - mean) if leaving != NOBODY else 0.0)
    node = clusters.heads[cluster]
    for _ in range(clusters.sizes[cluster]):
        loss += abs(block.degrees[node] - mean)
        node = clusters.following[node]
    return float(loss)


@fused
def gather(block: Block, clusters: Clusters, cluster: int, column: int, leaving: int, joining: int) -> int:
    """Copy a sensitive column's values into `gathered`, and return their number."""
    count, node = 0, clusters.heads[cluster]
    for _ in range(clusters.sizes[cluster]):
        clusters.gathered[count] = block.sensitive[column, node]
        count += node != leaving
        node = clusters.following[node]
    if joining != NOBODY:
        clusters.gathered[count] = block.sensitive[column, joining]
        count += 1
    return count


@fused
def total_gap(
    block: Block, clusters: Clusters, cluster: int, leaving: int, joining: int, rules: Rules, scratch: Scratch
) -> float:
    total = 0.0
    for column in range(len(block.sensitive)):
        count = gather(block, clusters, cluster, column, leaving, joining)
        total += gap(rules, column, clusters.gathered[:count], scratch)
    return total


@hot
def refresh(block: Block, clusters: Clusters, cluster: int, cluster_gap: float) -> None:
    """Bring a cluster's extremes and loss up to date, and record its gap."""
    clusters.losses[cluster], clusters.gaps[cluster] = 0.0, cluster_gap
    if clusters.sizes[cluster] == 0:
        return
    for column in range(block.numbers.shape[1]):
        lowest = next_lowest = np.float32(np.inf)
        highest = next_highest = np.float32(-np.inf)
        node = clusters.heads[cluster]
        for _ in range(clusters.sizes[cluster]):
            value = block.numbers[node, column]
            if not np.isnan(value):
                next_lowest, lowest = min(next_lowest, max(lowest, value)), min(lowest, value)
                next_highest, highest = max(next_highest, min(highest, value)), max(highest, value)
            node = clusters.following[node]
        extremes = clusters.extremes[cluster, column]
        extremes[_LOWEST], extremes[_NEXT_LOWEST] = lowest, next_lowest
        extremes[_HIGHEST], extremes[_NEXT_HIGHEST] = highest, next_highest
    clusters.losses[cluster] = shape_loss(block, clusters, cluster, NOBODY, NOBODY)
    clusters.losses[cluster] += degree_loss(block, clusters, cluster, NOBODY, NOBODY)
