"""The attacker's search: whose published list is nearest to what is known of a target? No Spark here."""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array, kernel

# The number of ties of a target to whom someone else's node is nearer than their own.
BEATEN = -1
# Farther than any two lists within one group.
_GROUP_GAP = 2.0**26


class Lists(NamedTuple):
    """For each node, a group and a list with one range for each of its edges. An exact value has low = high."""

    offsets: Array
    low: Array
    high: Array
    groups: Array


def make_lists(offsets: Array, low: Array, high: Array | None = None, groups: Array | None = None) -> Lists:
    """Lists that own their arrays, which a search sorts in place."""
    low = low.astype(np.float64)
    return Lists(
        offsets.astype(np.int64),
        low,
        low if high is None else high.astype(np.float64),
        np.zeros(len(offsets) - 1) if groups is None else groups.astype(np.float64),
    )


@kernel
def own_distances(known: Lists, own: Lists, by_size: bool) -> Array:
    """How far each target's own node is from what is known of the target. It sorts `known` for `count_ties`.

    With `by_size` the distance is the L1 distance of the two lists, largest first and padded with zeros. Otherwise it
    is the number of entries, on both sides, that a largest matching of values to ranges leaves over.
    """
    distances = np.empty(len(known.groups))
    for target in range(len(distances)):
        _sort(known, target)
        _sort(own, target)
        distances[target] = _distance(known, target, own, target, by_size, np.inf)
    return distances


def count_ties(known: Lists, distances: Array, candidates: Lists, by_size: bool) -> Array:
    """For each target, how many candidates are at exactly its distance, or BEATEN if one is nearer."""
    keys = _keys(candidates, by_size)
    order = np.argsort(keys)
    return _count_ties(known, _keys(known, by_size), distances, candidates, order, keys[order], by_size)


def _keys(lists: Lists, by_size: bool) -> Array:
    """Two lists are at least as far apart as their keys, which spares most comparisons."""
    totals = np.concatenate(([0], np.cumsum(lists.low)))[lists.offsets] if by_size else lists.offsets
    return lists.groups * _GROUP_GAP + np.diff(totals)


@kernel
def _count_ties(
    known: Lists, known_keys: Array, distances: Array, candidates: Lists, order: Array, keys: Array, by_size: bool
) -> Array:
    ties = np.zeros(len(distances), np.int64)
    is_sorted = np.zeros(len(order), np.bool_)
    for target in range(len(distances)):
        key, bound = known_keys[target], distances[target]
        above = np.searchsorted(keys, key)
        below = above - 1
        # Outwards from the target's key, where a nearer candidate is likeliest.
        while below >= 0 or above < len(keys):
            if below < 0 or (above < len(keys) and keys[above] - key <= key - keys[below]):
                place, above = above, above + 1
            else:
                place, below = below, below - 1
            if abs(keys[place] - key) > bound:
                break
            if not is_sorted[place]:
                _sort(candidates, order[place])
                is_sorted[place] = True
            distance = _distance(known, target, candidates, order[place], by_size, bound)
            if distance < bound:
                ties[target] = BEATEN
                break
            ties[target] += distance == bound
    return ties


@kernel
def _sort(lists: Lists, node: int) -> None:
    """By upper end."""
    start, end = lists.offsets[node], lists.offsets[node + 1]
    order = np.argsort(lists.high[start:end]) + start
    low, high = lists.low[order], lists.high[order]
    for place in range(len(order)):
        lists.low[start + place] = low[place]
        lists.high[start + place] = high[place]


@kernel
def _distance(known: Lists, target: int, lists: Lists, node: int, by_size: bool, bound: float) -> float:
    """Exact up to `bound`; beyond that, just some larger number."""
    values = known.low[known.offsets[target] : known.offsets[target + 1]]
    start, end = lists.offsets[node], lists.offsets[node + 1]
    gap = abs(known.groups[target] - lists.groups[node]) * _GROUP_GAP
    if by_size:
        return gap + _size_gap(values, lists.low[start:end], bound - gap)
    return gap + _left_over(values, lists.low[start:end], lists.high[start:end], bound - gap)


@kernel
def _size_gap(one: Array, other: Array, bound: float) -> float:
    total = 0.0
    for rank in range(1, max(len(one), len(other)) + 1):
        total += abs((one[-rank] if rank <= len(one) else 0.0) - (other[-rank] if rank <= len(other) else 0.0))
        if total > bound:
            break
    return total


@kernel
def _left_over(values: Array, low: Array, high: Array, bound: float) -> float:
    """Giving each range, by its upper end, the smallest free value in it makes a largest matching."""
    left_over = float(len(values) - len(low))
    next_free = np.arange(len(values) + 1)
    for entry in range(len(low)):
        place = np.searchsorted(values, low[entry])
        while next_free[place] != place:
            next_free[place] = next_free[next_free[place]]
            place = next_free[place]
        if place < len(values) and values[place] <= high[entry]:
            next_free[place] = place + 1
        else:
            left_over += 2
            if left_over > bound:
                break
    return left_over
