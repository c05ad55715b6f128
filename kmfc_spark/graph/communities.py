"""Distributed Louvain: shards sweep against broadcast labels, and the graph is coarsened until one task holds it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import add_by_label, renumber
from kmfc_spark.arrays.typed import Float32s, Int32s, Int64s
from kmfc_spark.graph.louvain import best_communities, coarse_rows, community_links, louvain, thinned
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shards, Shared, join
from kmfc_spark.spark.sizing import shard_count

# The share of nodes that sit out each sweep of a level. It falls as the communities settle.
_FIRST_LEVEL = (0.3, 0.2, 0.1, 0.1, 0.0)
_LATER_LEVELS = (0.3, 0.2, 0.1)
_REFINING = (0.0, 0.0)
# A level that keeps this share of its nodes is not worth another exchange.
_STUCK_SHARE = 0.9
# A sample of so many of a community's edge ends shows where it belongs. The last sweeps see every edge again.
_ENOUGH_LINKS = 64


class Communities(NamedTuple):
    coarse: Array  # by node
    modularity: float


class Levels(NamedTuple):
    """Labels by node, at the last level and at the first."""

    coarse: Array
    fine: Array


class _Links(NamedTuple):
    keys: Int64s
    weights: Float32s


def _sweep(
    labels: Shared, volumes: Shared, total: float, hesitation: float, seed: int, shard: int, rows: Rows
) -> Int32s:
    state = random_state(np.random.default_rng([seed, shard]))
    return best_communities(rows, labels.value, volumes.value, total, hesitation, state)


def _volumes(labels: Array, strengths: Array) -> Array:
    """By community, in four bytes where they fit."""
    dtype = np.uint32 if strengths.sum(dtype=np.int64) < 2**32 else np.int64
    return add_by_label(np.zeros(int(labels.max()) + 1, dtype), labels, strengths)


def _sweeps(graph: Shards[Rows], strengths: Array, labels: Array, hesitations: tuple[float, ...], seed: int) -> None:
    """Changes `labels`, and leaves no number unused."""
    lend, total = graph.engine.lend, float(max(strengths.sum(dtype=np.int64), 1))
    for sweep, hesitation in enumerate(hesitations):
        with lend(labels) as before, lend(_volumes(labels, strengths)) as volumes:
            np.concatenate(graph.collect(partial(_sweep, before, volumes, total, hesitation, seed + sweep)), out=labels)
    labels[:] = renumber(labels)


def _coarsen(graph: Shards[Rows], labels: Array, volumes: Array, entries: int, seed: int) -> tuple[Shards[Rows], int]:
    """The graph of communities, and its number of entries."""
    shared, shared_volumes, communities = graph.engine.share(labels), graph.engine.share(volumes), len(volumes)
    # About half of the entries lie inside communities.
    count = shard_count(min(entries, int(np.minimum(volumes, _ENOUGH_LINKS).sum(dtype=np.int64))) // 2)
    bounds = np.arange(count + 1) * communities // count

    def route(_: int, rows: Rows) -> Iterator[tuple[int, _Links]]:
        rows = thinned(rows, shared.value, shared_volumes.value, _ENOUGH_LINKS, seed)
        keys, weights = community_links(rows, shared.value, communities)
        cuts = np.searchsorted(keys >> 32, bounds[1:-1])
        return enumerate(map(_Links, np.split(keys, cuts), np.split(weights, cuts)))

    def build(shard: int, parts: list[_Links]) -> tuple[Rows, int]:
        first, last, links = int(bounds[shard]), int(bounds[shard + 1]), join(parts)
        rows = coarse_rows(first, last, links.keys, links.weights.astype(np.float64))
        rows = coarse_rows(first, last, *community_links(rows, np.arange(communities, dtype=np.int32), communities))
        return rows, len(rows.neighbours)

    coarse, sizes = graph.exchange(count, route).keep(build)
    return coarse, sum(sizes)


def _whole(seed: int, _: int, rows: Rows) -> Int32s:
    return louvain(rows, np.random.default_rng(seed))


def _detect(graph: Shards[Rows], strengths: Array, entries: int, hesitations: tuple[float, ...], seed: int) -> Levels:
    if graph.count == 1:
        labels = graph.collect(partial(_whole, seed))[0]
        return Levels(labels, labels)
    labels = np.arange(len(strengths), dtype=np.int32)
    _sweeps(graph, strengths, labels, hesitations, seed)
    volumes = _volumes(labels, strengths)
    if np.count_nonzero(volumes) >= _STUCK_SHARE * np.count_nonzero(strengths):
        return Levels(labels.copy(), labels)
    coarse, entries = _coarsen(graph, labels, volumes, entries, seed)
    above = _detect(coarse, volumes, entries, _LATER_LEVELS, seed + len(hesitations))
    coarse.free()
    return Levels(above.coarse[labels], labels)


def unweighted(graph: PackedGraph) -> Shards[Rows]:
    assert graph.rows is not None
    return graph.rows.map(lambda _, rows: rows._replace(weights=np.zeros(0)))


def community_levels(graph: PackedGraph, seed: int) -> Levels:
    """Communities are numbered from the largest down. Weights play no part."""
    rows = unweighted(graph)
    labels, fine = _detect(rows, graph.degrees, 2 * graph.edge_count, _FIRST_LEVEL, seed)
    if rows.count > 1:
        _sweeps(rows, graph.degrees, labels, _REFINING, seed)
    ranks = np.argsort(np.argsort(-_volumes(labels, graph.degrees).astype(np.int64), kind="stable")).astype(np.int32)
    return Levels(ranks[labels], fine)


def community_labels(graph: PackedGraph, seed: int) -> Array:
    return community_levels(graph, seed).coarse


def find_communities(graph: PackedGraph, seed: int) -> Communities:
    """The communities with their modularity."""
    labels = community_labels(graph, seed)
    return Communities(labels, modularity(graph, labels))


def modularity(graph: PackedGraph, labels: Array) -> float:
    shared, ends = graph.engine.share(labels), max(2 * graph.edge_count, 1)

    def inside(_: int, rows: Rows) -> int:
        return int((shared.value[row_nodes(rows)] == shared.value[rows.neighbours]).sum())

    expected = ((_volumes(labels, graph.degrees) / ends) ** 2).sum()
    return float(sum(unweighted(graph).collect(inside)) / ends - expected)
