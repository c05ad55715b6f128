"""Which node of a cluster takes which of its groups."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.chance import below, shuffle
from kmfc_spark.arrays.compiled import Array, kernel
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import offsets_of, ranks_in_runs, run_starts
from kmfc_spark.drawing.edges.goals import homophily
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.links import LinkFacts, Mixing

# Cells share this many counters in each group, which keeps the table to some bytes a node.
_COUNTERS = 64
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
def _swap_mates(groups: Array, offsets: Array, counters: Array, held: Array, weights: Array, state: Array) -> None:
    """Let each node swap groups with a cluster mate, if they then meet more nodes of their own cells.

    `counters` (nodes, columns) names a column of `held` (groups, counters), whose last column is the group's size.
    """
    for cluster in range(len(offsets) - 1):
        first, size = offsets[cluster], offsets[cluster + 1] - offsets[cluster]
        for node in range(first, first + size):
            mate = first + below(state, size)
            here, there, gain = held[groups[node]], held[groups[mate]], 0.0
            for column in range(len(weights) if groups[node] != groups[mate] else 0):
                own, other = counters[node, column], counters[mate, column]
                if own != other:
                    gain += weights[column] * (there[own] - there[other] + 1) / there[-1]
                    gain += weights[column] * (here[other] - here[own] + 1) / here[-1]
            if gain > _LEAST_GAIN:
                for column in range(len(weights)):
                    for counter, step in ((counters[node, column], 1), (counters[mate, column], -1)):
                        here[counter] -= step
                        there[counter] += step
                groups[node], groups[mate] = groups[mate], groups[node]


def _sort_by_cells(groups: Array, offsets: Array, cells: Array, mixing: tuple[Mixing, ...], chance: Chance) -> None:
    """Make groups as uniform in each column as linked people are alike in it, or as nearly as swaps allow."""
    count, widths = int(groups.max()) + 1, [min(len(table.ends), _COUNTERS) for table in mixing]
    firsts, sizes = offsets_of(np.array(widths)), np.bincount(groups)
    counters = (cells % np.array(widths, np.int16) + firsts[:-1].astype(np.int16)).astype(np.int16)
    tables = [
        np.bincount(groups.astype(np.int64) * width + counters[:, column] - firsts[column], minlength=count * width)
        for column, width in enumerate(widths)
    ]
    held = np.column_stack([*(table.reshape(count, -1).astype(np.int32) for table in tables), sizes.astype(np.int32)])
    shares = held.sum(axis=0)[:-1] / len(groups)
    by_chance = np.add.reduceat(shares**2, firsts[:-1])
    wanted = [homophily(table, np.bincount(cells[:, at], minlength=len(table.ends))) for at, table in enumerate(mixing)]
    for number in range(int(np.clip(_TRIES // len(groups), _LEAST_ROUNDS, _MOST_ROUNDS))):
        alike = (held[:, :-1] * (held[:, :-1] - 1.0) / np.maximum(sizes - 1, 1)[:, None]).sum(axis=0) / len(groups)
        reached = (np.add.reduceat(alike, firsts[:-1]) - by_chance) / np.maximum(1 - by_chance, 1e-9)
        _swap_mates(groups, offsets, counters, held, np.maximum(wanted - reached, 0), chance.state("mates", number))


def _move_to_own_camp(
    groups: Array, parts: Array, cells: Array, is_large: Array, mixing: Mixing, chance: Chance
) -> None:
    """Where a column's values fall into camps with no link between them, move strays to a part of their camp.

    Small components of several camps share a part. Nodes whose degree `is_large` for that leave it too.
    """
    known = mixing.ends[:-1, :-1]
    if mixing.pooled_other > 0 or not known.size:
        return
    count, camp_of = connected_components(np.nan_to_num(known) > 0, directed=False)
    nodes = np.flatnonzero(cells < len(known))
    if count == 1 or len(nodes) == 0:
        return
    camps = camp_of[cells[nodes]]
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
    clusters: ClusterFacts, parts: Array, cells: Array, mixing: tuple[Mixing, ...], chance: Chance
) -> Array:
    """The group of each node. `parts` is by group, and `mixing` by column of `cells`."""
    groups, offsets = clusters.groups.astype(np.int32), offsets_of(clusters.sizes)
    _shuffle_clusters(groups, offsets, chance.state("placing"))
    if mixing:
        _sort_by_cells(groups, offsets, cells, mixing, chance)
    is_large = np.repeat(clusters.degrees >= _LARGEST_CLIQUE, clusters.sizes)
    for column, table in enumerate(mixing):
        _move_to_own_camp(groups, parts, cells[:, column], is_large, table, chance.given(column))
    return groups


def complete_cliques(groups: Array, degrees: Array, links: LinkFacts, parts: Array) -> Array:
    """Where groups with no outside link are sets of small cliques, hand nodes around until their degrees allow that.

    Equal degrees in a cluster leave such a group with, say, seven nodes of degree four. The two that are over then
    join three from elsewhere. `parts` is by group, and `links.groups` in drawing order.
    """
    sizes, closed = np.bincount(groups, minlength=len(parts)), np.bincount(parts)[parts] == 1
    of_cliques = closed & (links.triangles.by_community[links.groups.communities] >= _ALL_IN_CLIQUES)
    of_pairs = closed & (links.groups.ends.sum(axis=1) <= _ALL_IN_PAIRS * sizes)
    nodes = np.flatnonzero((degrees > 0) & (degrees < _LARGEST_CLIQUE) & (of_cliques | of_pairs)[groups])
    nodes = nodes[np.argsort(pair_keys(degrees[nodes], groups[nodes]), kind="stable")]
    ranks, counts = ranks_in_runs(pair_keys(degrees[nodes], groups[nodes]))
    misplaced = (degrees[nodes] > 1) & ~of_cliques[groups[nodes]]
    over = nodes[(ranks >= counts - counts % (degrees[nodes] + 1)) | misplaced]
    hosts, groups = np.flatnonzero(of_cliques), groups.copy()
    if len(hosts):
        leaders = over[np.arange(len(over)) - ranks_in_runs(degrees[over])[0] % (degrees[over] + 1)]
        stays = of_cliques[groups[leaders]] | (degrees[over] == 1)
        groups[over] = np.where(stays, groups[leaders], hosts[leaders % len(hosts)])
    return groups


def fit_into_parts(groups: Array, degrees: Array, sizes: Array, parts: Array) -> Array:
    """Move a few nodes, so that each part (by group) can hold its nodes' edges without one that leaves it.

    A node whose degree is far beyond its part's size joins the cluster mate in the largest part. And since a part's
    ends must be even in number, odd parts pair up, and one hands the other its least node of odd degree.
    """
    groups, offsets = groups.copy(), offsets_of(sizes)
    room = np.bincount(parts[groups])[parts[groups]]
    for node in np.flatnonzero(degrees > 2 * room):
        cluster = np.searchsorted(offsets, node, side="right") - 1
        groups[node] = groups[offsets[cluster] + np.argmax(room[offsets[cluster] : offsets[cluster + 1]])]
    node_parts = parts[groups]
    odd = np.flatnonzero((degrees % 2 == 1) & (np.bincount(node_parts, degrees) % 2 == 1)[node_parts])
    odd = odd[np.argsort(pair_keys(node_parts[odd], degrees[odd]), kind="stable")]
    least = odd[run_starts(node_parts[odd])]
    givers, takers = least[np.argsort(degrees[least], kind="stable")].reshape(2, -1)
    groups[givers] = groups[takers]
    return groups
