"""A block's clusters and what they cost, kept so that one member's coming or going is priced incrementally.

A cluster costs its size times the priced loss of its row, plus its members' priced degree changes. A row's loss is
the share of people that each range covers, and the logarithm of the share that each set or label covers. What a
member's own values cover is left out, as no move changes it. A range costs nothing to a member with no value in it.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, fused, hot, wide
from kmfc_spark.arrays.logarithms import rough_log
from kmfc_spark.facts.clusters import MOST_SET_VALUES
from kmfc_spark.rules.diversity import Rules, Scratch, gap

NOBODY = wide(-1)
# A set's cover is one whole number: its people in the low bits, and its values above them.
ONE_VALUE = 1 << 40
# A longer set is published as `*` alone, which covers everyone.
EVERYONE = (MOST_SET_VALUES + 1) * ONE_VALUE


class Hierarchies(NamedTuple):
    """The leaves of all hierarchies in depth-first order, so that a set's label follows from its first and last."""

    last_leaves: Array  # (leaves, levels): the last leaf under the leaf's label at that level
    log_shares: Array  # (leaves, levels): of the people under that label


class Block(NamedTuple):
    """People who are annealed together. Their columns stand in the order ranges, labels, sets."""

    # (people, ranges and labels, 2): the upper end and the negated lower end, so that both grow with a cluster.
    # A range's ends are shares of people, and -inf if missing. A label's are its leaf.
    ends: Array
    range_count: int
    hierarchies: Hierarchies
    values: Array  # (people, sets): codes that no two columns share
    covers: Array  # by code: what it adds to a set's cover
    share_of_one: float  # 1 / the number of people in the input
    own_losses: Array  # (people, columns): the loss of a row that held this person alone
    degrees: Array
    sensitive: Array  # (columns, people)
    column_prices: Array
    degree_price: float  # of one edge end


class Grouping(NamedTuple):
    """The first three are by person, and the others by cluster. Unsigned indices spare Numba a test for negatives."""

    labels: Array
    following: Array  # members form a ring
    preceding: Array
    heads: Array
    sizes: Array
    outermost: Array  # (clusters, ranges and labels, 2): the largest of the members' ends
    next_outermost: Array
    missing: Array  # (clusters, ranges and labels): members with no value
    value_counts: Array  # (clusters, codes)
    covers: Array  # (clusters, sets)
    log_covers: Array
    set_losses: Array  # the priced sum of `log_covers`
    degree_sums: Array
    degree_squares: Array
    losses: Array
    gaps: Array  # from the rules, summed over the sensitive columns
    gathered: Array  # working space


def empty_grouping(block: Block, count: int) -> Grouping:
    people, set_shape = len(block.degrees), (count, block.values.shape[1])
    return Grouping(
        labels=np.zeros(people, np.uint32),
        following=np.zeros(people, np.uint32),
        preceding=np.zeros(people, np.uint32),
        heads=np.zeros(count, np.uint32),
        sizes=np.zeros(count, np.int32),
        outermost=np.zeros((count, *block.ends.shape[1:]), np.float32),
        next_outermost=np.zeros((count, *block.ends.shape[1:]), np.float32),
        missing=np.zeros((count, block.ends.shape[1]), np.int32),
        value_counts=np.zeros((count, len(block.covers)), np.int32),
        covers=np.zeros(set_shape, np.int64),
        log_covers=np.zeros(set_shape),
        set_losses=np.zeros(count),
        degree_sums=np.zeros(count),
        degree_squares=np.zeros(count),
        losses=np.zeros(count),
        gaps=np.zeros(count),
        gathered=np.zeros(people + 1, np.int32),
    )


@fused
def log_of_cover(block: Block, cover: int) -> float:
    return rough_log((cover & (ONE_VALUE - 1)) * block.share_of_one) if 0 < cover < EVERYONE else 0.0


@fused
def _is_missing(block: Block, person: int, column: int) -> int:
    return int(person >= 0 and block.ends[person, column, 0] < 0)


@fused
def _count_member(block: Block, grouping: Grouping, cluster: int, person: int, sign: int) -> None:
    grouping.sizes[cluster] += sign
    counts, first_set = grouping.value_counts[cluster], block.ends.shape[1]
    for column in range(first_set):
        grouping.missing[cluster, column] += sign * _is_missing(block, person, column)
    for column in range(block.values.shape[1]):
        code = block.values[person, column]
        counts[code] += sign
        if counts[code] == (sign > 0):  # the value's first holder came, or its last one left
            grouping.covers[cluster, column] += sign * block.covers[code]
            log_cover = log_of_cover(block, grouping.covers[cluster, column])
            rise = log_cover - grouping.log_covers[cluster, column]
            grouping.set_losses[cluster] += block.column_prices[first_set + column] * rise
            grouping.log_covers[cluster, column] = log_cover
    degree = block.degrees[person]
    grouping.degree_sums[cluster] += sign * degree
    grouping.degree_squares[cluster] += sign * degree * degree


@hot
def join(block: Block, grouping: Grouping, cluster: int, person: int) -> None:
    """Add a member. The cluster must be refreshed before it is priced again."""
    if grouping.sizes[cluster] == 0:
        grouping.heads[cluster] = grouping.following[person] = grouping.preceding[person] = person
    else:
        head = grouping.heads[cluster]
        tail = grouping.preceding[head]
        grouping.following[tail] = grouping.preceding[head] = person
        grouping.preceding[person], grouping.following[person] = tail, head
    grouping.labels[person] = cluster
    _count_member(block, grouping, cluster, person, 1)


@hot
def leave(block: Block, grouping: Grouping, person: int) -> None:
    before, after = grouping.preceding[person], grouping.following[person]
    grouping.following[before], grouping.preceding[after] = after, before
    grouping.heads[grouping.labels[person]] = after
    _count_member(block, grouping, wide(grouping.labels[person]), person, -1)


@fused
def _size_after(grouping: Grouping, cluster: int, leaving: int, joining: int) -> int:
    return int(grouping.sizes[cluster]) - (leaving >= 0) + (joining >= 0)


@fused
def _end_after(block: Block, grouping: Grouping, cluster: int, column: int, side: int, gone: int, new: int) -> float:
    end = grouping.outermost[cluster, column, side]
    if gone >= 0:
        runner_up = grouping.next_outermost[cluster, column, side]
        end = runner_up if block.ends[gone, column, side] == end else end
    if new >= 0:
        end = max(end, block.ends[new, column, side])
    return float(end)


@fused
def loss_between(block: Block, column: int, low: float, high: float) -> float:
    """The loss of a range or a label with these ends."""
    if column < block.range_count:
        return max(high - low, 0.0)
    leaf, level = np.uint32(low), 0
    while block.hierarchies.last_leaves[leaf, level] < high:
        level += 1
    return float(block.hierarchies.log_shares[leaf, level])


@fused
def _span_loss(block: Block, grouping: Grouping, cluster: int, column: int, leaving: int, joining: int) -> float:
    high = _end_after(block, grouping, cluster, column, 0, leaving, joining)
    return loss_between(block, column, -_end_after(block, grouping, cluster, column, 1, leaving, joining), high)


@fused
def row_loss(block: Block, grouping: Grouping, cluster: int, leaving: int, joining: int) -> float:
    """What the cluster's row would cost its members, if one person left and one joined. O(columns)."""
    loss, first_set, size = (
        grouping.set_losses[cluster],
        block.ends.shape[1],
        _size_after(grouping, cluster, leaving, joining),
    )
    span_losses = 0.0
    for column in range(first_set):
        known = size - grouping.missing[cluster, column]
        known += _is_missing(block, leaving, column) - _is_missing(block, joining, column)
        span_losses += (
            known * block.column_prices[column] * _span_loss(block, grouping, cluster, column, leaving, joining)
        )
    counts = grouping.value_counts[cluster]
    for column in range(block.values.shape[1]):
        old = wide(block.values[leaving, column]) if leaving >= 0 else NOBODY
        new = wide(block.values[joining, column]) if joining >= 0 else NOBODY
        if old != new:
            change = block.covers[new] * (counts[new] == 0) if new >= 0 else 0
            change -= block.covers[old] * (counts[old] == 1) if old >= 0 else 0
            if change:
                log_cover = log_of_cover(block, grouping.covers[cluster, column] + change)
                loss += block.column_prices[first_set + column] * (log_cover - grouping.log_covers[cluster, column])
    return float(loss * size + span_losses)


@fused
def degree_loss_bound(block: Block, grouping: Grouping, cluster: int, leaving: int, joining: int) -> float:
    """A lower bound of `degree_loss` in O(1), from the distances to the mean and from the mean's rounding."""
    old = block.degrees[leaving] if leaving >= 0 else 0.0
    new = block.degrees[joining] if joining >= 0 else 0.0
    total, size = grouping.degree_sums[cluster] - old + new, _size_after(grouping, cluster, leaving, joining)
    mean = total / size
    spread = grouping.degree_squares[cluster] - old * old + new * new - total * mean
    rounding = abs(total - size * np.floor(mean + 0.5))
    return float(block.degree_price * max(np.sqrt(2 * max(spread, 0.0)) - rounding, rounding))


@fused
def degree_loss(block: Block, grouping: Grouping, cluster: int, leaving: int, joining: int) -> float:
    """The price of the members' distances from their rounded mean degree. O(size)."""
    if block.degree_price == 0:
        return 0.0
    old = block.degrees[leaving] if leaving >= 0 else 0.0
    new = block.degrees[joining] if joining >= 0 else 0.0
    total = grouping.degree_sums[cluster] - old + new
    target = np.floor(total / _size_after(grouping, cluster, leaving, joining) + 0.5)
    changes = (abs(new - target) if joining >= 0 else 0.0) - (abs(old - target) if leaving >= 0 else 0.0)
    member = grouping.heads[cluster]
    for _ in range(grouping.sizes[cluster]):
        changes += abs(block.degrees[member] - target)
        member = grouping.following[member]
    return float(block.degree_price * changes)


@fused
def gather(block: Block, grouping: Grouping, cluster: int, column: int, leaving: int, joining: int) -> int:
    """Copy a sensitive column's values into `gathered`, and return their number."""
    count, member = 0, grouping.heads[cluster]
    for _ in range(grouping.sizes[cluster]):
        grouping.gathered[count] = block.sensitive[column, member]
        count += member != leaving
        member = grouping.following[member]
    if joining >= 0:
        grouping.gathered[count] = block.sensitive[column, joining]
        count += 1
    return count


@fused
def total_gap(
    block: Block, grouping: Grouping, cluster: int, leaving: int, joining: int, rules: Rules, scratch: Scratch
) -> float:
    total = 0.0
    for column in range(len(block.sensitive)):
        count = gather(block, grouping, cluster, column, leaving, joining)
        total += gap(rules, column, grouping.gathered[:count], scratch)
    return total


@hot
def refresh(block: Block, grouping: Grouping, cluster: int, cluster_gap: float) -> None:
    """Bring a cluster's outermost ends and its loss up to date, and record its gap."""
    grouping.losses[cluster], grouping.gaps[cluster] = 0.0, cluster_gap
    if grouping.sizes[cluster] == 0:
        return
    for column in range(block.ends.shape[1]):
        high = next_high = low = next_low = np.float32(-np.inf)
        member = grouping.heads[cluster]
        for _ in range(grouping.sizes[cluster]):
            upper, lower = block.ends[member, column, 0], block.ends[member, column, 1]
            next_high, high = max(next_high, min(high, upper)), max(high, upper)
            next_low, low = max(next_low, min(low, lower)), max(low, lower)
            member = grouping.following[member]
        grouping.outermost[cluster, column, 0], grouping.next_outermost[cluster, column, 0] = high, next_high
        grouping.outermost[cluster, column, 1], grouping.next_outermost[cluster, column, 1] = low, next_low
    grouping.losses[cluster] = row_loss(block, grouping, cluster, NOBODY, NOBODY)
    grouping.losses[cluster] += degree_loss(block, grouping, cluster, NOBODY, NOBODY)


@hot
def add_column_losses(block: Block, grouping: Grouping, sums: Array) -> None:
    """Add every person's unpriced loss in each column to `sums`."""
    first_set = block.ends.shape[1]
    for person in range(len(grouping.labels)):
        cluster = wide(grouping.labels[person])
        for column in range(len(sums)):
            if column < first_set:
                loss = _span_loss(block, grouping, cluster, column, NOBODY, NOBODY)
                loss *= 1 - _is_missing(block, person, column)
            else:
                loss = grouping.log_covers[cluster, column - first_set]
            sums[column] += max(loss - block.own_losses[person, column], 0.0)
