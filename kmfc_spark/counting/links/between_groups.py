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
from kmfc_spark.arrays.runs import ranks_in_runs
from kmfc_spark.arrays.typed import Int32s, Int64s
from kmfc_spark.counting.links.pooling import noisy, pooled
from kmfc_spark.counting.links.tallies import Tally, added, listed_entries, own_rows, tally
from kmfc_spark.facts.links import FAR, INSIDE, LEVELS, NEAR, GroupLinks, PairCounts
from kmfc_spark.facts.noise import Noise
from kmfc_spark.graph.groups import Groups
from kmfc_spark.spark.shards import Shards, Shared, by_shard, join, take

# A group lists no more than so many of its pairs, so that the facts grow with the people and not with the edges.
_MOST_PAIRS = 200


class _Sides(NamedTuple):
    """A `Tally` in half the room."""

    keys: Int64s
    ends: Int32s
    people: Int32s


class Leftovers(NamedTuple):
    """The ends that no pair of groups accounts for."""

    by_level: Tally  # (group, level)
    far: Tally  # (community, community)


def _listing_side(ones: Array, others: Array) -> Array:
    """One group of each pair, by turns the lower and the higher, so that all get even shares."""
    return np.where((ones < others) == ((ones ^ others) & 1).astype(bool), ones, others)


def _two_sided(counted: Tally, k: int) -> Tally:
    """Of a tally in order of key, the pairs (lower first) of different labels that rest on k people of each."""
    counted = take(counted, np.flatnonzero(counted.people >= k))
    ones, others = split_keys(counted.keys)
    return take(counted, np.flatnonzero((ones < others) & np.isin(pair_keys(others, ones), counted.keys)))


def _send_sides(groups: Shared, count: int, _: int, rows: Rows) -> Iterator[tuple[int, _Sides]]:
    counted = tally(rows, own_rows(rows, groups.value), groups.value[rows.neighbours])
    sides = _Sides(counted.keys, counted.ends.astype(np.int32), counted.people.astype(np.int32))
    return by_shard(_listing_side(*split_keys(counted.keys)) % count, count, sides)


def _standing(k: int, _: int, parts: list[_Sides]) -> Tally:
    pairs = _two_sided(added([Tally._make(part) for part in parts]), k)
    listing = _listing_side(*split_keys(pairs.keys))
    order = np.lexsort((-pairs.ends, listing))
    return take(pairs, order[ranks_in_runs(listing[order])[0] < _MOST_PAIRS])


def standing_pairs(rows: Shards[Rows], groups: Shared, k: int) -> Tally:
    """The pairs of groups that may be counted alone."""
    return added(rows.exchange(rows.count, partial(_send_sides, groups, rows.count)).collect(partial(_standing, k)))


def both_ways(pairs: Tally) -> Array:
    return np.sort(np.concatenate((pairs.keys, pair_keys(*split_keys(pairs.keys)[::-1]))))


def tally_leftovers(rows: Rows, own: Array, far: Array, levels: Array, communities: Array, listed: Array) -> Leftovers:
    """`own` is the group of each row, `far` and `levels` are by entry, and `listed` is `both_ways` of the pairs."""
    is_listed = listed_entries(rows.offsets, own, far, rows_from_keys(0, len(communities), listed, np.zeros(0)))
    levels = np.where(is_listed, np.int32(-1), levels)
    far_communities = np.where(levels == FAR, communities[far], np.int32(-1))
    return Leftovers(tally(rows, own, levels), tally(rows, communities[own], far_communities))


def _noisy_pairs(pairs: Tally, noise: Noise, table: str) -> PairCounts:
    ones, others = split_keys(pairs.keys)
    return PairCounts(np.column_stack((ones, others)), noisy(pairs.ends, noise, table, ones, others))


def _parts(far: Tally, count: int) -> Array:
    """For each community, the lowest to which pooled edges connect it."""
    ones, others = split_keys(far.keys)
    labels = connected_components(coo_array((np.ones(len(ones)), (ones, others)), (count, count)), directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels]


def group_links(groups: Groups, pairs: Tally, shards: list[Leftovers], k: int, noise: Noise) -> GroupLinks:
    communities, count = groups.communities, len(groups.communities)
    leftovers, sizes = join(shards), np.bincount(groups.of_person, minlength=count)
    ends, people = leftovers.by_level.table((count, len(LEVELS)))
    far = added([leftovers.far])
    parts, ids = _parts(far, int(communities.max()) + 1), np.arange(count)
    # Too few edges inside a group count as lying in its community. The two sets of people may overlap.
    few = people[:, INSIDE] < k
    ends[few, NEAR] += ends[few, INSIDE]
    people[few, NEAR] = people[few, :FAR].max(axis=1)
    keys = {INSIDE: [ids], NEAR: [ids, communities], FAR: [ids, communities, parts[communities]]}
    by_level = [pooled(ends[:, at], people[:, at], sizes, keys[at], k, noise, f"group ends {at}") for at in LEVELS]

    standing = _two_sided(far, k)
    ones, others = split_keys(far.keys)
    rest = ~np.isin(pair_keys(np.minimum(ones, others), np.maximum(ones, others)), standing.keys)
    # One person may have links to many communities, so only the largest number of each community is sure.
    holders = np.zeros(len(parts))
    np.maximum.at(holders, ones[rest], far.people[rest])
    pools = np.flatnonzero(np.bincount(parts, holders, len(parts)) >= 2 * k)
    counts = noisy(np.bincount(parts[ones[rest]], far.ends[rest], len(parts))[pools] / 2, noise, "pools", pools)
    return GroupLinks(
        communities=communities,
        between_groups=_noisy_pairs(pairs, noise, "between groups"),
        ends=np.column_stack(by_level),
        between_communities=_noisy_pairs(standing, noise, "between communities"),
        pools=np.where(np.isin(parts, pools), np.searchsorted(pools, parts), -1),
        pool_counts=counts,
    )
