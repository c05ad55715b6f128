"""KFCMSA's ranges: each node's weights fit those of several nodes of its cluster."""

import numpy as np

from kmfc_spark.arrays.chance import below
from kmfc_spark.arrays.compiled import Array, hot, kernel

_TOLERANCE = 0.4  # KFCMSA's 2 x delta: a range this wide, relative to the weight, counts as accurate
# Groups have a few members, so this tries nearly every swap; of a hub's weights a sample is priced.
_SWAPS_PER_MEMBER = 150
_MOST_RANKS_PRICED = 64


@hot
def _inaccuracy(ranked: Array, members: Array) -> float:
    """What publishing the members' ranges at each rank would cost. `ranked` is (nodes, degree)."""
    loss = 0.0
    for rank in range(0, ranked.shape[1], 1 + ranked.shape[1] // _MOST_RANKS_PRICED):
        lowest, highest = np.inf, -np.inf
        for member in members:
            lowest, highest = min(lowest, ranked[member, rank]), max(highest, ranked[member, rank])
        if highest > lowest:
            for member in members:
                loss += max(0.0, 1 - _TOLERANCE * abs(ranked[member, rank]) / (highest - lowest))
    return loss


@kernel
def _group_members(ranked: Array, order: Array, cuts: Array, state: Array) -> None:
    """Improve the groups, which are the runs of `order` between `cuts`, by swapping members."""
    groups = len(cuts) - 1
    losses = np.empty(groups)
    for group in range(groups):
        losses[group] = _inaccuracy(ranked, order[cuts[group] : cuts[group + 1]])
    for _ in range(_SWAPS_PER_MEMBER * len(order) if groups > 1 and losses.sum() > 0 else 0):
        one = below(state, groups)
        other = (one + 1 + below(state, groups - 1)) % groups
        first, second = order[cuts[one] : cuts[one + 1]], order[cuts[other] : cuts[other + 1]]
        here, there = below(state, len(first)), below(state, len(second))
        first[here], second[there] = second[there], first[here]
        first_loss, second_loss = _inaccuracy(ranked, first), _inaccuracy(ranked, second)
        if first_loss + second_loss <= losses[one] + losses[other]:
            losses[one], losses[other] = first_loss, second_loss
        else:
            first[here], second[there] = second[there], first[here]


@kernel
def rank_ranges(weights: Array, sizes: Array, degrees: Array, group_size: int, state: Array) -> tuple[Array, Array]:
    """The lowest and highest weight at each end's rank across its node's group.

    `weights` holds the ends cluster by cluster and node by node, each node's ascending.
    """
    lows, highs, start = np.empty_like(weights), np.empty_like(weights), 0
    for cluster in range(len(sizes)):
        size, degree = sizes[cluster], degrees[cluster]
        ranked = weights[start : start + size * degree].reshape(size, degree)
        order, cuts = np.empty(size, np.int32), np.empty(size // group_size + 1, np.int64)
        for member in range(size):
            order[member] = member
        for group in range(len(cuts)):
            cuts[group] = group * size // (len(cuts) - 1)
        _group_members(ranked, order, cuts, state)
        for group in range(len(cuts) - 1):
            members = order[cuts[group] : cuts[group + 1]]
            for rank in range(degree):
                lowest, highest = np.inf, -np.inf
                for member in members:
                    lowest, highest = min(lowest, ranked[member, rank]), max(highest, ranked[member, rank])
                for member in members:
                    lows[start + member * degree + rank], highs[start + member * degree + rank] = lowest, highest
        start += size * degree
    return lows, highs
