"""Groups: the sets of people between which links are counted. Each lies within a community, and is densely linked."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, pair_keys, row_nodes
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import add_by_label, offsets_of, renumber, run_starts, runs_by_label, sums_by_label
from kmfc_spark.arrays.typed import Float64s, Int32s, Int64s
from kmfc_spark.graph.communities import Levels, community_levels, unweighted
from kmfc_spark.graph.grouping import gather, join_earlier, merge_small, pack_in_order, piece_of, select_rows
from kmfc_spark.graph.louvain import coarse_rows, community_links
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shards, Shared, join
from kmfc_spark.spark.sizing import shard_count

# People settle within so many sweeps; more change nothing that a release shows.
_SWEEPS = 3
# Newcomers who know only newcomers are reached one step further in each.
_JOINING_SWEEPS = 2
# In least sizes. Groups then end with about one and a half.
_FULL = 2.5
# In tasks. Cutting a community blurs its groups, so one that is only a little too large stays whole.
_LARGEST_PIECE = 1.25


class Groups(NamedTuple):
    of_person: Array
    communities: Array  # by group; in a series, a group may have no people left


class _Members(NamedTuple):
    """Some people's rows within their piece: a community, or a part of one that outgrows a task."""

    people: Int32s
    pieces: Int32s
    lengths: Int32s
    neighbours: Int32s


class _Grouped(NamedTuple):
    people: Int32s
    labels: Int32s
    pieces: Int32s  # by label


class _Links(NamedTuple):
    keys: Int64s
    weights: Float64s


def least_group_size(k: int) -> int:
    return max(40, 5 * k)


def _send_members(pieces: Shared, bounds: Array, _: int, rows: Rows) -> Iterator[tuple[int, _Members]]:
    own = pieces.value[rows.first : rows.first + len(rows.offsets) - 1]
    for region, run in enumerate(runs_by_label(np.searchsorted(bounds, own, side="right") - 1, len(bounds) - 1)):
        yield region, _Members(rows.first + run, own[run], *select_rows(rows, run, pieces.value))


def _group_region(least: int, chance: Chance, region: int, parts: list[_Members]) -> _Grouped:
    """Only those who are connected to too few people stay in small groups."""
    members, state = join(parts), chance.state("groups", region)
    count, full = len(members.people), int(_FULL * least)
    # Piece by piece, which keeps a person's neighbours close in memory.
    order = np.argsort(members.pieces, kind="stable").astype(np.int32)
    places = np.empty(members.people[-1] + 1, np.int32)
    places[members.people[order]] = np.arange(count)
    arrived = Rows(0, offsets_of(members.lengths), places[members.neighbours], np.zeros(0))
    lengths, neighbours = select_rows(arrived, order, np.zeros(count, np.int32))
    rows = Rows(0, offsets_of(lengths), neighbours, np.zeros(0))
    labels, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int64)
    for _ in range(_SWEEPS):
        gather(rows, labels, sizes, full, state)
    labels = renumber(labels)
    sizes = np.bincount(labels)
    between = coarse_rows(0, len(sizes), *community_links(rows, labels, len(sizes)))
    labels = renumber(merge_small(between, sizes, least, full)[labels])
    pieces = np.empty(labels.max() + 1, np.int32)
    pieces[labels] = members.pieces[order]
    return _Grouped(members.people[order], labels, pieces)


def _links_of_small(labels: Shared, small: Shared, _: int, rows: Rows) -> _Links:
    entries = np.repeat(
        small.value[labels.value[rows.first : rows.first + len(rows.offsets) - 1]], np.diff(rows.offsets)
    )
    keys = pair_keys(labels.value[row_nodes(rows)[entries]], labels.value[rows.neighbours[entries]])
    keys, counts = np.unique(keys, return_counts=True)
    return _Links(keys, counts.astype(np.float64))


def _merge_small_groups(rows: Shards[Rows], degrees: Array, labels: Array, label_count: int, least: int) -> Array:
    """For each label, the one that it ends in, so that all hold `least` people or there is only one."""
    sizes, ends = sums_by_label(labels, label_count), sums_by_label(labels, label_count, degrees)
    successors, linked = np.arange(label_count, dtype=np.int32), ends > 0
    if (linked & (sizes < least)).any():
        with rows.engine.lend(labels) as shared, rows.engine.lend(sizes < least) as is_small:
            links = join(rows.collect(partial(_links_of_small, shared, is_small)))
        successors[:] = merge_small(coarse_rows(0, label_count, *links), sizes, least, int(_FULL * least))
    # What is still small has no link to anyone else. People without any link go apart, so that they pad no group.
    for kind in (linked, ~linked):
        merged = sums_by_label(successors, label_count, sizes)
        small, into = np.flatnonzero(kind & (merged > 0) & (merged < least)), np.arange(label_count, dtype=np.int32)
        into[small] = small[pack_in_order(merged[small], least)]
        successors = into[successors]
    # At most one of each kind is left. It joins the quietest group of its kind, or failing that the largest of all.
    for kind in (linked, ~linked):
        merged = sums_by_label(successors, label_count, sizes)
        volumes, hosts = sums_by_label(successors, label_count, ends), np.flatnonzero(kind & (merged >= least))
        host = hosts[np.argmin(volumes[hosts])] if len(hosts) else np.argmax(merged)
        successors[(kind & (merged > 0) & (merged < least))[successors]] = host
    return successors


def _cut_into_pieces(levels: Levels, degrees: Array, most: int) -> tuple[Array, Array]:
    """Each person's piece, and each piece's community. A large one is cut between the small ones inside it."""
    communities, fine = levels
    counts = np.maximum(-(-_work(communities, degrees) // most), 1)
    is_whole = _work(fine, degrees) <= most // 2
    pieces = piece_of(communities, fine, offsets_of(counts), is_whole)
    by_piece = np.empty(counts.sum(), np.int32)
    pieces[:] = renumber(pieces)
    by_piece[pieces] = communities
    return pieces, by_piece


def _work(labels: Array, degrees: Array) -> Array:
    """By label: its people and their edge ends."""
    return add_by_label(sums_by_label(labels, int(labels.max()) + 1), labels, degrees)


def _gather_in_regions(graph: PackedGraph, least: int, secret: Chance) -> tuple[Array, Array]:
    """A label for each person, and each label's community. A region is a run of pieces that fits a task."""
    work = 2 * graph.edge_count + graph.node_count
    count, seed = shard_count(work), int(secret.generator("communities").integers(2**62))
    pieces, communities = _cut_into_pieces(
        community_levels(graph, seed), graph.degrees, int(_LARGEST_PIECE * work / count)
    )
    volumes = _work(pieces, graph.degrees)
    # A piece goes to the region that holds its middle, so no region is empty.
    middles = (np.cumsum(volumes) - volumes / 2) * count // work
    bounds = np.append(run_starts(middles), len(volumes))
    with graph.engine.lend(pieces) as shared:
        regions = unweighted(graph).exchange(len(bounds) - 1, partial(_send_members, shared, bounds))
        found = regions.collect(partial(_group_region, least, secret.given("groups")))
    labels, first = pieces, 0  # in the same memory
    for part in found:
        labels[part.people], first = first + part.labels, first + len(part.pieces)
    return labels, communities[join([part.pieces for part in found])]


def find_groups(graph: PackedGraph, k: int, secret: Chance) -> Groups:
    """Each community's people are gathered into groups, and the groups that stay small are merged."""
    labels, communities = _gather_in_regions(graph, least_group_size(k), secret)
    successors = _merge_small_groups(unweighted(graph), graph.degrees, labels, len(communities), least_group_size(k))
    return Groups(renumber(successors)[labels], renumber(communities[np.unique(successors)]))


def _join(labels: Shared, earlier: int, chance: Chance, shard: int, rows: Rows) -> Int32s:
    moved, own = labels.value.copy(), slice(rows.first, rows.first + len(rows.offsets) - 1)
    newcomers = np.flatnonzero(moved[own] >= earlier).astype(np.int32)
    join_earlier(rows, newcomers, moved, earlier, chance.state("joining", shard))
    return moved[own]


def continue_groups(
    graph: PackedGraph, earlier_groups: Array, earlier_communities: Array, k: int, secret: Chance
) -> tuple[Groups, Array]:
    """The groups of a later snapshot, and for each earlier group the one that now holds its people or its place.

    `earlier_groups` is by person, and -1 for a newcomer. Nobody else changes group, unless their group is merged.
    """
    rows, least, earlier = unweighted(graph), least_group_size(k), len(earlier_communities)
    labels, newcomers = earlier_groups.astype(np.int32), np.flatnonzero(earlier_groups < 0)
    labels[newcomers] = earlier + np.arange(len(newcomers))
    for sweep in range(_JOINING_SWEEPS):
        if graph.degrees[labels >= earlier].any():
            chance = secret.given("joining", sweep)
            labels = join(rows.collect(partial(_join, graph.engine.share(labels), earlier, chance)))
    successors = _merge_small_groups(rows, graph.degrees, labels, earlier + len(newcomers), least)
    alive = sums_by_label(successors[labels], len(successors)) > 0
    ids = np.concatenate((np.arange(earlier), earlier + np.cumsum(alive[earlier:]) - 1)).astype(np.int32)
    fresh = int(earlier_communities.max(initial=-1)) + 1 + np.arange(alive[earlier:].sum())
    communities = np.concatenate((np.maximum(earlier_communities, 0), fresh)).astype(np.int32)
    # A group whose people have all left may still have nodes. They go to another group of its community, if any.
    living = ids[alive]
    heirs = np.full(communities.max() + 1, living[0], np.int32)
    heirs[communities[living]] = living
    ends_in = np.where(alive[successors], ids[successors], -1)
    inherited = np.where(ends_in[:earlier] < 0, heirs[communities[:earlier]], ends_in[:earlier])
    return Groups(ends_in[labels], communities), inherited
