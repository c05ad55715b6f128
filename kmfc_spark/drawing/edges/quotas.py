"""Whole numbers of edges between groups and between districts, which follow the facts and use up every end."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order

from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.drawing.edges.layout import Layout, components
from kmfc_spark.facts.links import FAR, INSIDE, LINK_LIMIT, NEAR, GroupLinks, PairCounts

# Pooled edges may land on a full pair of groups too, so its own quota stays a little under the limit.
_PLANNED_LIMIT = LINK_LIMIT - 0.02
_NO_LIMIT = 1e30  # not infinity, which times an empty group's size is NaN
# Each round about halves what is amiss.
_FITTING_ROUNDS = 12
# Gives a group of which the facts know no edge somewhere to put its ends.
_TRACE = 1e-3
# The bundles of two sides do not line up, so about half as many edges end up between the same two groups.
_LARGEST_BUNDLE = 16
# In a larger pool each pair of communities gets several edges, so that the driver holds nothing by edge.
_MOST_PAIRS_OF_A_POOL = 500_000


class Quotas(NamedTuple):
    """A pair may name one group or district twice, for the edges inside it."""

    between_groups: PairCounts
    between_districts: PairCounts  # of the ends that `between_groups` leaves
    far_ends: Array  # by group: how many of those ends are to leave its community
    bundle: Array  # one number: so many of a group's pooled ends go the same way


def most_edges(pairs: Array, sizes: Array, limit: float) -> Array:
    ones, others = sizes[pairs[:, 0]], sizes[pairs[:, 1]]
    return np.floor(limit * np.where(pairs[:, 0] == pairs[:, 1], ones * (ones - 1) // 2, ones * others))


def _ends(pairs: Array, counts: Array, count: int) -> Array:
    return np.bincount(pairs[:, 0], counts, count) + np.bincount(pairs[:, 1], counts, count)


def _with_insides(between: PairCounts, insides: Array) -> PairCounts:
    own = np.repeat(np.arange(len(insides), dtype=np.int32), 2).reshape(-1, 2)
    return PairCounts(np.concatenate((between.pairs, own)), np.concatenate((between.counts, insides)))


def _fit(links: GroupLinks, layout: Layout, limit: float) -> tuple[PairCounts, Array]:
    """The facts scaled to the groups' ends (iterative proportional fitting): the pairs, and the FAR ends by group."""
    pairs, counts = _with_insides(links.between_groups, links.ends[:, INSIDE] / 2 + _TRACE)
    most, volumes, communities = most_edges(pairs, layout.sizes, limit), layout.volumes, layout.communities
    ones, others, scales = pairs[:, 0].astype(np.int64), pairs[:, 1].astype(np.int64), (volumes > 0) * 1.0
    for _ in range(_FITTING_ROUNDS):
        fitted = np.minimum(counts * scales[ones] * scales[others], most)
        nearby = np.bincount(communities, scales * volumes) / np.maximum(np.bincount(communities, volumes), 1)
        far = links.ends[:, FAR] * scales * (scales * volumes).sum() / max(volumes.sum(), 1)
        reached = _ends(pairs, fitted, len(volumes)) + links.ends[:, NEAR] * scales * nearby[communities] + far
        scales = scales * np.sqrt(volumes / np.maximum(reached, _TRACE))
    return PairCounts(pairs, fitted), far


def excess_shares(links: GroupLinks, layout: Layout) -> Array:
    """By group: the share of its ends that would take a pair of groups beyond the limit."""
    pairs, counts = _with_insides(links.between_groups, links.ends[:, INSIDE] / 2)
    most = most_edges(pairs, layout.sizes, _PLANNED_LIMIT)
    # Groups that lack nodes, as in a series, cannot take their edges; but nothing about them is too dense to show.
    if not ((counts > most) & (most > 0)).any():
        return np.zeros(len(layout.volumes))
    excess = np.maximum(np.minimum(counts, _fit(links, layout, _NO_LIMIT)[0].counts) - most, 0)
    return _ends(pairs, excess, len(layout.volumes)) / np.maximum(layout.volumes, 1)


@kernel
def _take_ends(pairs: Array, counts: Array, spare: Array) -> None:
    """Cut the counts, in order, to what `spare` still has at both ends, and take them off it."""
    for pair in range(len(pairs)):
        one, other = pairs[pair, 0], pairs[pair, 1]
        counts[pair] = min(counts[pair], spare[one] // 2 if one == other else min(spare[one], spare[other]))
        spare[one] -= counts[pair]
        spare[other] -= counts[pair]


def _rounded(amounts: Array, generator: np.random.Generator) -> Array:
    return (amounts + generator.random(len(amounts))).astype(np.int64)


def _allot(wanted: PairCounts, spare: Array, generator: np.random.Generator) -> PairCounts:
    counts = _rounded(wanted.counts, generator)
    order = generator.permutation(np.flatnonzero(counts))
    pairs, counts = wanted.pairs[order].astype(np.int32), counts[order]
    _take_ends(pairs, counts, spare)
    return PairCounts(pairs[counts > 0], counts[counts > 0])


def _matched_in_pools(links: GroupLinks, far: Array, generator: np.random.Generator) -> PairCounts:
    """Random pairs of communities for the edges of the last pools. `far` is each community's pooled ends."""
    left = np.maximum(far - _ends(*links.between_communities, len(far)), _TRACE) * (far > 0)
    members = np.flatnonzero((links.pools >= 0) & (left > 0))
    pools, edges_each = links.pools[members], np.ceil(links.pool_counts / _MOST_PAIRS_OF_A_POOL).clip(1)
    wanted = 2 * (links.pool_counts / edges_each)[pools] * left[members] / np.bincount(pools, left[members])[pools]
    ends = generator.permutation(np.repeat(members, _rounded(wanted, generator)))
    ends = ends[np.argsort(links.pools[ends], kind="stable")]
    pairs = ends[: len(ends) // 2 * 2].reshape(-1, 2)
    pairs = pairs[(links.pools[pairs[:, 0]] == links.pools[pairs[:, 1]]) & (pairs[:, 0] != pairs[:, 1])]
    return PairCounts(pairs, edges_each[links.pools[pairs[:, 0]]])


def _between_districts(
    links: GroupLinks, layout: Layout, near: Array, far: Array, generator: np.random.Generator
) -> PairCounts:
    """The pooled edges between different districts. `near` and `far` are their pooled ends."""
    count, communities = len(links.pools), layout.communities[layout.district_starts]

    def spread(ends: Array) -> coo_array:
        shares = ends / np.maximum(np.bincount(communities, ends, count), _TRACE)[communities]
        return coo_array((shares, (communities, np.arange(len(ends)))), (count, len(ends))).tocsr()

    last = _matched_in_pools(links, np.bincount(layout.communities, links.ends[:, FAR], count), generator)
    pairs = np.concatenate((links.between_communities.pairs, last.pairs))
    counts, totals = (
        np.append(links.between_communities.counts, last.counts),
        np.bincount(communities, far, count),
    )
    for _ in range(_FITTING_ROUNDS):
        scales = np.sqrt(totals / np.maximum(_ends(pairs, counts, count), _TRACE))
        counts = counts * scales[pairs[:, 0]] * scales[pairs[:, 1]]
    across = coo_array((counts, (pairs[:, 0], pairs[:, 1])), (count, count))
    within = coo_array((np.bincount(communities, near, count) / 2, (np.arange(count), np.arange(count))))
    table = (spread(far).T @ across @ spread(far) + spread(near).T @ within @ spread(near)).tocsr()
    table.sort_indices()
    table = table.tocoo()
    apart = table.row != table.col
    return PairCounts(np.column_stack((table.row, table.col))[apart], table.data[apart])


def _evening_edges(ties: Array, spare: Array, room: Array, parts: Array) -> Array:
    """Edges between tied districts that leave each an even number of `spare` ends. Each part's total is even.

    They run along a spanning tree, from its leaves up. A district may go below zero by its `room`.
    """
    count = len(spare)
    roots = np.unique(components(ties, count), return_index=True)[1]
    arcs = np.concatenate((ties, ties[:, ::-1], np.column_stack((np.full(len(roots), count), roots))))
    tree = coo_array((np.ones(len(arcs)), (arcs[:, 0], arcs[:, 1])), (count + 1, count + 1)).tocsr()
    order, parents = breadth_first_order(tree, count)
    parents[roots] = np.searchsorted(parts, parts[roots])
    edges = []
    for district, parent in zip(order[:0:-1].tolist(), parents[order[:0:-1]].tolist(), strict=True):
        if spare[district] % 2 and parent != district and min(spare[[district, parent]] + room[[district, parent]]) > 0:
            spare[[district, parent]] -= 1
            edges.append((district, parent))
    return np.array(edges, np.int32).reshape(-1, 2)


def _bundle(links: GroupLinks, layout: Layout, embedded: Array) -> float:
    """A lone edge between two groups is in no triangle. So pooled edges go in bundles, as far as the facts put more
    edges in triangles than lie inside groups or in their counted pairs."""
    pooled = links.ends[:, NEAR:].sum()
    all_ends = links.ends.sum() + 2 * links.between_groups.counts.sum()
    bare = all_ends * ((1 - embedded[layout.communities]) * layout.volumes).sum() / max(layout.volumes.sum(), 1)
    return float(1 + _LARGEST_BUNDLE * np.clip(1 - bare / max(pooled, 1), 0, 1))


def set_quotas(links: GroupLinks, layout: Layout, embedded: Array, chance: Chance) -> Quotas:
    """An end that finds no partner where the facts want it stays in its district."""
    generator, spare, starts = chance.generator("quotas"), layout.volumes.copy(), layout.district_starts
    fitted, far_ends = _fit(links, layout, _PLANNED_LIMIT)
    pairs, counts = _allot(fitted, spare, generator)
    far_ends = np.minimum(_rounded(far_ends, generator), spare)
    spare, far = np.add.reduceat(spare, starts), np.add.reduceat(far_ends, starts)
    pooled = _allot(_between_districts(links, layout, spare - far, far, generator), spare, generator)

    # A district that has no end to spare can take some from its largest quota.
    districts = layout.districts[pairs]
    local = np.flatnonzero(districts[:, 0] == districts[:, 1])
    local = local[np.argsort(counts[local], kind="stable")][::-1]
    donors, firsts = np.unique(districts[local, 0], return_index=True)
    room = np.bincount(donors, 2 * counts[local[firsts]], len(spare))
    ties = np.concatenate((districts[districts[:, 0] != districts[:, 1]], pooled.pairs))
    evening = _evening_edges(ties, spare, room, layout.parts[starts])
    taken = np.maximum(1 - spare[donors], 0) // 2
    counts[local[firsts]] -= taken
    spare[donors] += 2 * taken
    pooled = PairCounts(np.concatenate((pooled.pairs, evening)), np.append(pooled.counts, np.ones(len(evening), int)))
    return Quotas(
        PairCounts(pairs, counts),
        _with_insides(pooled, spare // 2),
        far_ends,
        np.array([_bundle(links, layout, embedded)]),
    )
