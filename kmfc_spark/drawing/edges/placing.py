"""Which node of a cluster takes which of its groups."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.chance import below, shuffle
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, ranks_in_runs, sums_by_label
from kmfc_spark.drawing.edges.goals import homophily
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.links import GroupLinks, LinkFacts, Mixing

# Cells share this many counters in each group, which keeps the table to some bytes a node.
_COUNTERS, _MOST_CELLS = 64, 256
# Each node tries a swap in each round. Large graphs get fewer rounds, since this runs on the driver.
_MOST_ROUNDS, _LEAST_ROUNDS, _TRIES = 12, 4, 2_000_000
# A swap must gain this much, or the faintest homophily would sort the groups completely.
_LEAST_GAIN = 0.003
# A part belongs to a camp if this share of its nodes does.
_CLEAR_MAJORITY = 0.9
# A group consists of cliques from this mean clustering coefficient up, and of pairs and loners up to this mean degree.
# Both leave room for noise.
_ALL_IN_CLIQUES, _ALL_IN_PAIRS = 0.85, 1.2
# A quarter of the least group: of larger cliques, too much of a group would be left over.
_LARGEST_CLIQUE = 10


@kernel
def _shuffle_clusters(groups: Array, offsets: Array, state: Array) -> None:
    for cluster in range(len(offsets) - 1):
        shuffle(state, groups[offsets[cluster] : offsets[cluster + 1]])


@kernel
def _count_cells(groups: Array, cells: Array, counters: Array, held: Array) -> None:
    for node in range(len(groups)):
        held[groups[node], -1] += 1
        for column in range(len(counters)):
            held[groups[node], counters[column, cells[node, column]]] += 1


@kernel
def _alike(held: Array) -> Array:
    """By counter: the sum over its nodes of the share of their group mates who have it too."""
    sums = np.zeros(held.shape[1] - 1)
    for own in held:
        share = 1 / max(own[-1] - 1, 1)
        for counter in range(len(sums)):
            sums[counter] += own[counter] * (own[counter] - 1.0) * share
    return sums


@kernel
def _swap_mates(
    groups: Array, offsets: Array, cells: Array, counters: Array, held: Array, weights: Array, state: Array
) -> None:
    """Let each node swap groups with a cluster mate, if they then meet more nodes of their own cells.

    `counters` (columns, cells) names a column of `held` (groups, counters), whose last column is the group's size.
    """
    for cluster in range(len(offsets) - 1):
        first, size = offsets[cluster], offsets[cluster + 1] - offsets[cluster]
        for node in range(first, first + size):
            mate = first + below(state, size)
            here, there, gain = groups[node], groups[mate], 0.0
            for column in range(len(weights) if here != there else 0):
                own, other = counters[column, cells[node, column]], counters[column, cells[mate, column]]
                if own != other:
                    gain += weights[column] * (held[there, own] - held[there, other] + 1) / held[there, -1]
                    gain += weights[column] * (held[here, other] - held[here, own] + 1) / held[here, -1]
            if gain > _LEAST_GAIN:
                for column in range(len(weights)):
                    for member, step in ((node, 1), (mate, -1)):
                        held[here, counters[column, cells[member, column]]] -= step
                        held[there, counters[column, cells[member, column]]] += step
                groups[node], groups[mate] = there, here


def _sort_by_cells(groups: Array, offsets: Array, cells: Array, mixing: tuple[Mixing, ...], chance: Chance) -> None:
    """Make groups as uniform in each column as linked people are alike in it, or as nearly as swaps allow."""
    count, widths = int(groups.max()) + 1, np.array([min(len(table.ends), _COUNTERS) for table in mixing])
    firsts = offsets_of(widths)
    counters = (np.arange(_MOST_CELLS) % widths[:, None] + firsts[:-1, None]).astype(np.uint16)
    held = np.zeros((count, firsts[-1] + 1), np.int16 if sums_by_label(groups, count).max() < 2**15 else np.int32)
    _count_cells(groups, cells, counters, held)
    by_chance = np.add.reduceat((held.sum(axis=0, dtype=np.int64)[:-1] / len(groups)) ** 2, firsts[:-1])
    wanted = [homophily(table, sums_by_label(cells[:, at], len(table.ends))) for at, table in enumerate(mixing)]
    for number in range(int(np.clip(_TRIES // len(groups), _LEAST_ROUNDS, _MOST_ROUNDS))):
        reached = (np.add.reduceat(_alike(held), firsts[:-1]) / len(groups) - by_chance) / np.maximum(
            1 - by_chance, 1e-9
        )
        weights = np.maximum(wanted - reached, 0)
        _swap_mates(groups, offsets, cells, counters, held, weights, chance.state("mates", number))


def _move_to_own_camp(
    groups: Array, parts: Array, cells: Array, clusters: ClusterFacts, mixing: Mixing, chance: Chance
) -> None:
    """Where a column's values fall into camps with no link between them, move strays to a part of their camp.

    Small components of several camps share a part. Nodes whose degree is too large for that leave it too.
    """
    known = mixing.ends[:-1, :-1]
    if mixing.pooled_other > 0 or not known.size:
        return
    count, camp_of = connected_components(np.nan_to_num(known) > 0, directed=False)
    if count == 1 or len(nodes := np.flatnonzero(cells < len(known))) == 0:
        return
    camps, is_large = camp_of[cells[nodes]], np.repeat(clusters.degrees >= _LARGEST_CLIQUE, clusters.sizes)
    own_parts = parts[groups[nodes]]
    keys, members = np.unique(pair_keys(own_parts, camps), return_counts=True)
    owners, their_camps = split_keys(keys)
    clear, part_camps = members >= _CLEAR_MAJORITY * np.bincount(own_parts)[owners], np.full(parts.max() + 1, -1)
    part_camps[owners[clear]] = their_camps[clear]
    at_home = part_camps[own_parts] == camps
    hosts, homes = (
        nodes[at_home][np.argsort(camps[at_home], kind="stable")],
        np.bincount(camps[at_home], minlength=count),
    )
    strays = ~at_home & ((part_camps[own_parts] >= 0) | is_large[nodes]) & (homes[camps] > 0)
    picks = offsets_of(homes)[camps[strays]] + chance.generator("camps").integers(homes[camps[strays]])
    groups[nodes[strays]] = groups[hosts[picks]]


def place_nodes(
    groups: Array, clusters: ClusterFacts, parts: Array, cells: Array, mixing: tuple[Mixing, ...], chance: Chance
) -> None:
    """Deals each cluster's `groups` to its nodes, in place. `parts` is by group, and `mixing` by column of `cells`."""
    offsets = offsets_of(clusters.sizes)
    _shuffle_clusters(groups, offsets, chance.state("placing"))
    if mixing:
        _sort_by_cells(groups, offsets, cells, mixing, chance)
    for column, table in enumerate(mixing):
        _move_to_own_camp(groups, parts, cells[:, column], clusters, table, chance.given(column))


def complete_cliques(groups: Array, degrees: Array, links: LinkFacts, parts: Array) -> None:
    """Where groups with no outside link are sets of small cliques, hand nodes around until their degrees allow that.

    Equal degrees in a cluster leave such a group with, say, seven nodes of degree four. The two that are over then
    join three from elsewhere. `parts` is by group, and `links.groups` in drawing order. Changes `groups`.
    """
    sizes, closed = sums_by_label(groups, len(parts)), np.bincount(parts)[parts] == 1
    of_cliques = closed & (links.triangles.by_community[links.groups.communities] >= _ALL_IN_CLIQUES)
    if not of_cliques.any():
        return
    of_pairs = closed & (links.groups.ends.sum(axis=1) <= _ALL_IN_PAIRS * sizes)
    nodes = np.flatnonzero((degrees > 0) & (degrees < _LARGEST_CLIQUE) & (of_cliques | of_pairs)[groups])
    nodes = nodes[np.argsort(pair_keys(degrees[nodes], groups[nodes]), kind="stable")]
    ranks, counts = ranks_in_runs(pair_keys(degrees[nodes], groups[nodes]))
    misplaced = (degrees[nodes] > 1) & ~of_cliques[groups[nodes]]
    over = nodes[(ranks >= counts - counts % (degrees[nodes] + 1)) | misplaced]
    hosts = np.flatnonzero(of_cliques)
    leaders = over[np.arange(len(over)) - ranks_in_runs(degrees[over])[0] % (degrees[over] + 1)]
    stays = of_cliques[groups[leaders]] | (degrees[over] == 1)
    groups[over] = np.where(stays, groups[leaders], hosts[leaders % len(hosts)])


@kernel
def _join_roomier_mates(groups: Array, degrees: Array, sizes: Array, rooms: Array) -> None:
    first = 0
    for size in sizes:
        roomiest = groups[first]
        for group in groups[first : first + size]:
            roomiest = group if rooms[group] > rooms[roomiest] else roomiest
        for node in range(first, first + size):
            if degrees[node] > 2 * rooms[groups[node]] and rooms[roomiest] > rooms[groups[node]]:
                groups[node] = roomiest
        first += size


@kernel
def _least_odd_nodes(groups: Array, degrees: Array, parts: Array) -> Array:
    """For each part whose ends are odd in number: its least node of odd degree."""
    least, is_odd = np.full(parts.max() + 1, -1), np.zeros(parts.max() + 1, np.bool_)
    for node in range(len(groups)):
        if degrees[node] % 2:
            part = parts[groups[node]]
            is_odd[part] = not is_odd[part]
            if least[part] < 0 or degrees[node] < degrees[least[part]]:
                least[part] = node
    return least[is_odd]


def fit_into_parts(groups: Array, degrees: Array, sizes: Array, links: GroupLinks, parts: Array) -> None:
    """Move a few nodes in `groups`, so that each part (by group) can hold its nodes' edges without one that leaves it.

    A node whose degree is far beyond its part's size joins the cluster mate in the largest part. A group of which the
    facts know no edge has no room at all. And since a part's ends must be even in number, odd parts pair up, and one
    hands the other its least node of odd degree.
    """
    is_linked = links.ends.any(axis=1) | (np.bincount(parts)[parts] > 1)
    _join_roomier_mates(
        groups, degrees, sizes, np.bincount(parts, sums_by_label(groups, len(parts)))[parts] * is_linked
    )
    least = _least_odd_nodes(groups, degrees, parts)
    givers, takers = least[np.argsort(degrees[least], kind="stable")].reshape(2, -1)
    groups[givers] = groups[takers]
