"""The counts between groups. A pair is counted alone only if k people on each side have a link to the other.

So neither a few friends nor one hub's many edges make a count. Other edges are pooled by group and by community.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from kmfc_spark.arrays.adjacency import Rows, pair_keys, rows_from_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import ranks_in_runs, sums_by_label
from kmfc_spark.arrays.typed import Int32s, Int64s
from kmfc_spark.counting.links.pooling import noisy, pooled
from kmfc_spark.counting.links.tallies import Tally, added, listed_entries, own_rows, tally
from kmfc_spark.facts.links import FAR, INSIDE, LEVELS, NEAR, GroupLinks, PairCounts
from kmfc_spark.facts.noise import Noise
from kmfc_spark.graph.groups import Groups
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

# A group or community lists at most so many of its pairs, so that the facts grow with the people and not the edges.
_MOST_PAIRS = 200


class _Sides(NamedTuple):
    """A `Tally` in half the room."""

    keys: Int64s
    ends: Int32s
    people: Int32s


class Leftovers(NamedTuple):
    """Some of the ends that no pair of groups accounts for."""

    by_level: _Sides  # (group, level)
    far: _Sides  # (community, community)


class LeftoverSums(NamedTuple):
    """Of some groups, and of some pairs of communities. The last three are by community."""

    by_level: Tally
    standing: Tally  # the pairs of communities that may be counted alone
    parts: Int32s  # the lowest community to which far ends connect it
    pooled_ends: Int64s  # its other far ends
    holders: Int32s  # of those. One person may have links to many communities, so only the largest number is sure


def _sides(counted: Tally) -> _Sides:
    return _Sides(counted.keys, counted.ends.astype(np.int32), counted.people.astype(np.int32))


def _added(parts: list[_Sides]) -> Tally:
    return added([Tally(part.keys, part.ends.astype(np.int64), part.people.astype(np.int64)) for part in parts])


def _listing_side(ones: Array, others: Array) -> Array:
    """One group of each pair, by turns the lower and the higher, so that all get even shares."""
    return np.where((ones < others) == ((ones ^ others) & 1).astype(bool), ones, others)


def _two_sided(counted: Tally, k: int) -> Tally:
    """Of a tally in order of key, the pairs (lower first) of different labels that rest on k people of each."""
    counted = take(counted, np.flatnonzero(counted.people >= k))
    ones, others = split_keys(counted.keys)
    return take(counted, np.flatnonzero((ones < others) & _are_among(pair_keys(others, ones), counted.keys)))


def _are_among(keys: Array, ordered: Array) -> Array:
    return np.asarray(np.append(ordered, -1)[np.searchsorted(ordered, keys)] == keys)


def _by_listing_side(counted: _Sides, count: int) -> Iterator[tuple[int, _Sides]]:
    """Both ways of a pair go to one shard."""
    return by_shard(_listing_side(*split_keys(counted.keys)) % count, count, counted)


def _send_sides(groups: Shared, count: int, _: int, rows: Rows) -> Iterator[tuple[int, _Sides]]:
    return _by_listing_side(_sides(tally(rows, own_rows(rows, groups.value), groups.value[rows.neighbours])), count)


def _standing(counted: Tally, k: int) -> Tally:
    pairs = _two_sided(counted, k)
    listing = _listing_side(*split_keys(pairs.keys))
    order = np.lexsort((-pairs.ends, listing))
    return take(pairs, np.sort(order[ranks_in_runs(listing[order])[0] < _MOST_PAIRS]))


def _standing_of(k: int, _: int, parts: list[_Sides]) -> Tally:
    return _standing(_added(parts), k)


def standing_pairs(rows: Shards[Rows], groups: Shared, k: int) -> Tally:
    """The pairs of groups that may be counted alone."""
    return added(rows.exchange(rows.count, partial(_send_sides, groups, rows.count)).collect(partial(_standing_of, k)))


def both_ways(pairs: Tally) -> Array:
    return np.sort(np.concatenate((pairs.keys, pair_keys(*split_keys(pairs.keys)[::-1]))))


def tally_leftovers(rows: Rows, own: Array, far: Array, levels: Array, communities: Array, listed: Array) -> Leftovers:
    """`own` is the group of each row, `far` and `levels` are by entry, and `listed` is `both_ways` of the pairs."""
    is_listed = listed_entries(rows.offsets, own, far, rows_from_keys(0, len(communities), listed, np.zeros(0)))
    levels = np.where(is_listed, np.int32(-1), levels)
    far_communities = np.where(levels == FAR, communities[far], np.int32(-1))
    return Leftovers(_sides(tally(rows, own, levels)), _sides(tally(rows, communities[own], far_communities)))


def route_leftovers(own: Leftovers, count: int) -> Iterator[tuple[int, Leftovers]]:
    by_group = by_shard((own.by_level.keys >> 32) % count, count, own.by_level)
    for (shard, by_level), (_, far) in zip(by_group, _by_listing_side(own.far, count), strict=True):
        yield shard, Leftovers(by_level, far)


def sum_leftovers(received: list[Leftovers], community_count: int, k: int) -> LeftoverSums:
    far = _added([part.far for part in received])
    standing, (ones, others) = _standing(far, k), split_keys(far.keys)
    rest = ~_are_among(pair_keys(np.minimum(ones, others), np.maximum(ones, others)), standing.keys)
    holders = np.zeros(community_count, np.int32)
    np.maximum.at(holders, ones[rest], far.people[rest].astype(np.int32))
    ends, parts = sums_by_label(ones[rest], community_count, far.ends[rest]), _parts(ones, others, community_count)
    return LeftoverSums(_added([part.by_level for part in received]), standing, parts, ends, holders)


def join_sums(sums: list[LeftoverSums]) -> LeftoverSums:
    whole, count = join(sums), len(sums[0].parts)
    return whole._replace(
        parts=_parts(np.tile(np.arange(count), len(sums)), whole.parts, count),
        pooled_ends=whole.pooled_ends.reshape(-1, count).sum(axis=0),
        holders=whole.holders.reshape(-1, count).max(axis=0),
    )


def _noisy_pairs(pairs: Tally, noise: Noise, table: str) -> PairCounts:
    ones, others = split_keys(pairs.keys)
    return PairCounts(np.column_stack((ones, others)), noisy(pairs.ends, noise, table, ones, others))


def _parts(ones: Array, others: Array, count: int) -> Array:
    """For each community, the lowest to which these pairs connect it."""
    labels = connected_components(coo_array((np.ones(len(ones)), (ones, others)), (count, count)), directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def group_links(groups: Groups, pairs: Tally, sums: LeftoverSums, k: int, noise: Noise) -> GroupLinks:
    communities, count, parts = groups.communities, len(groups.communities), sums.parts
    sizes, ids = sums_by_label(groups.of_person, count), np.arange(count)
    ends, people = sums.by_level.table((count, len(LEVELS)))
    # Too few edges inside a group count as lying in its community. The two sets of people may overlap.
    few = people[:, INSIDE] < k
    ends[few, NEAR] += ends[few, INSIDE]
    people[few, NEAR] = people[few, :FAR].max(axis=1)
    keys = {INSIDE: [ids], NEAR: [ids, communities], FAR: [ids, communities, parts[communities]]}
    by_level = [pooled(ends[:, at], people[:, at], sizes, keys[at], k, noise, f"group ends {at}") for at in LEVELS]

    pools = np.flatnonzero(np.bincount(parts, sums.holders, len(parts)) >= 2 * k)
    counts = noisy(np.bincount(parts, sums.pooled_ends, len(parts))[pools] / 2, noise, "pools", pools)
    return GroupLinks(
        communities=communities,
        between_groups=_noisy_pairs(pairs, noise, "between groups"),
        ends=np.column_stack(by_level),
        between_communities=_noisy_pairs(added([sums.standing]), noise, "between communities"),
        pools=np.where(np.isin(parts, pools), np.searchsorted(pools, parts), -1),
        pool_counts=counts,
    )
