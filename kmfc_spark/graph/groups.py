"""Groups: the sets of people between which links are counted. Each lies within a community, and is densely linked."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.keyed import Chance
from kmfc_spark.arrays.runs import even_cuts, offsets_of, order_by_label, renumber, runs_by_label
from kmfc_spark.arrays.typed import Float64s, Int32s, Int64s
from kmfc_spark.graph.communities import community_levels, unweighted
from kmfc_spark.graph.grouping import gather, join_earlier, merge_small, pack_in_order, select_rows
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


class Groups(NamedTuple):
    of_person: Array
    communities: Array  # by group; in a series, a group may have no people left


class _Members(NamedTuple):
    """Some people's rows within their community, as places in their region."""

    places: Int32s
    lengths: Int32s
    neighbours: Int32s


class _Links(NamedTuple):
    keys: Int64s
    weights: Float64s


def least_group_size(k: int) -> int:
    return max(40, 5 * k)


def _send_members(places: Shared, pieces: Shared, bounds: Array, _: int, rows: Rows) -> Iterator[tuple[int, _Members]]:
    own = places.value[rows.first : rows.first + len(rows.offsets) - 1]
    regions = np.searchsorted(bounds, own, side="right") - 1
    for region, run in enumerate(runs_by_label(regions, len(bounds) - 1)):
        lengths, neighbours = select_rows(rows, run, pieces.value)
        yield region, _Members(own[run] - bounds[region], lengths, places.value[neighbours] - bounds[region])


def _group_region(least: int, chance: Chance, region: int, parts: list[_Members]) -> Int32s:
    """A label for each place. Only those that are connected to too few people stay in small groups."""
    members, state = join(parts), chance.state("groups", region)
    count, full = len(members.places), int(_FULL * least)
    arrived = Rows(0, offsets_of(members.lengths), members.neighbours, np.zeros(0))
    lengths, neighbours = select_rows(arrived, np.argsort(members.places).astype(np.int32), np.zeros(count, np.int32))
    rows = Rows(0, offsets_of(lengths), neighbours, np.zeros(0))
    labels, sizes = np.arange(count, dtype=np.int32), np.ones(count, np.int64)
    for _ in range(_SWEEPS):
        gather(rows, labels, sizes, full, state)
    labels = renumber(labels)
    sizes = np.bincount(labels)
    between = coarse_rows(0, len(sizes), *community_links(rows, labels, len(sizes)))
    return renumber(merge_small(between, sizes, least, full)[labels])


def _links_of_small(labels: Shared, small: Shared, _: int, rows: Rows) -> _Links:
    keys, weights = community_links(rows, labels.value, len(small.value))
    wanted = small.value[keys >> 32]
    return _Links(keys[wanted], weights[wanted])


def _merge_small_groups(rows: Shards[Rows], degrees: Array, labels: Array, label_count: int, least: int) -> Array:
    """For each label, the one that it ends in, so that all hold `least` people or there is only one."""
    sizes, successors = np.bincount(labels, minlength=label_count), np.arange(label_count)
    linked = np.bincount(labels, degrees, label_count) > 0
    if (linked & (sizes < least)).any():
        share = rows.engine.share
        links = join(rows.collect(partial(_links_of_small, share(labels), share(sizes < least))))
        successors = merge_small(coarse_rows(0, label_count, *links), sizes, least, int(_FULL * least))
    # What is still small has no link to anyone else. People without any link go apart, so that they pad no group.
    for kind in (linked, ~linked):
        merged = np.bincount(successors, sizes, label_count).astype(np.int64)
        small, into = np.flatnonzero(kind & (merged > 0) & (merged < least)), np.arange(label_count)
        into[small] = small[pack_in_order(merged[small], least)]
        successors = into[successors]
    # At most one of each kind is left. It joins the quietest group of its kind, or failing that the largest of all.
    for kind in (linked, ~linked):
        merged = np.bincount(successors, sizes, label_count).astype(np.int64)
        volumes, hosts = np.bincount(successors[labels], degrees, label_count), np.flatnonzero(kind & (merged >= least))
        host = hosts[np.argmin(volumes[hosts])] if len(hosts) else np.argmax(merged)
        successors[(kind & (merged > 0) & (merged < least))[successors]] = host
    return successors


def find_groups(graph: PackedGraph, k: int, secret: Chance) -> Groups:
    """Communities are cut into regions that each fit a task, and each task gathers its people into groups."""
    rows, share, least = unweighted(graph), graph.engine.share, least_group_size(k)
    communities, fine = community_levels(graph, int(secret.generator("communities").integers(2**62)))
    # A community that outgrows a task is cut between the small ones that it was made of.
    order = order_by_label(fine, int(fine.max()) + 1)[0]
    order = order[order_by_label(communities[order], int(communities.max()) + 1)[0]]
    bounds = even_cuts(graph.degrees[order] + 1, communities[order], shard_count(2 * graph.edge_count + len(order)))
    places, pieces, labels = (np.empty(len(order), np.int32) for _ in range(3))
    places[order] = np.arange(len(order))
    pieces[order] = communities[order] + np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))
    regions = rows.exchange(len(bounds) - 1, partial(_send_members, share(places), share(pieces), bounds))
    found = regions.collect(partial(_group_region, least, secret.given("groups")))
    firsts = offsets_of(np.array([part.max() + 1 for part in found]))
    labels[order] = join(found) + np.repeat(firsts[:-1], np.diff(bounds))
    by_label = np.empty(firsts[-1], np.int32)
    by_label[labels] = communities
    successors = _merge_small_groups(rows, graph.degrees, labels, len(by_label), least)
    return Groups(renumber(successors[labels]), renumber(by_label[np.unique(successors)]))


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
    alive = np.bincount(successors[labels], minlength=len(successors)) > 0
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
