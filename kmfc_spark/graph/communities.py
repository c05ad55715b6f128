"""Distributed Louvain: shards sweep against broadcast labels, and the graph is coarsened until one task holds it."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import renumber
from kmfc_spark.arrays.typed import Float32s, Int32s, Int64s
from kmfc_spark.graph.louvain import coarse_rows, community_links, louvain, move_nodes
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.spark.shards import Shards, Shared, join
from kmfc_spark.spark.sizing import shard_count

# The share of nodes that sit out each sweep of a level. It falls as the communities settle.
_FIRST_LEVEL = (0.3, 0.2, 0.1, 0.1, 0.0)
_LATER_LEVELS = (0.3, 0.2, 0.1)
_REFINING = (0.0, 0.0)
# A level that keeps this share of its nodes is not worth another exchange.
_STUCK_SHARE = 0.9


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


def _sweep(labels: Shared, volumes: Shared, hesitation: float, seed: int, shard: int, rows: Rows) -> Int32s:
    moved, state = labels.value.copy(), random_state(np.random.default_rng([seed, shard]))
    move_nodes(rows, moved, volumes.value.astype(np.float64), hesitation, state)
    return moved[rows.first : rows.first + len(rows.offsets) - 1]


def _sweeps(graph: Shards[Rows], strengths: Array, labels: Array, hesitations: tuple[float, ...], seed: int) -> Array:
    share = graph.engine.share
    for sweep, hesitation in enumerate(hesitations):
        volumes = np.bincount(labels, strengths).astype(np.float32)
        labels = join(graph.collect(partial(_sweep, share(labels), share(volumes), hesitation, seed + sweep)))
    return renumber(labels)


def _coarsen(graph: Shards[Rows], labels: Array, entries: int) -> tuple[Shards[Rows], int]:
    """The graph of communities, and its number of entries."""
    communities, count, shared = int(labels.max()) + 1, shard_count(entries // 2), graph.engine.share(labels)
    bounds = np.arange(count + 1) * communities // count

    def route(_: int, rows: Rows) -> Iterator[tuple[int, _Links]]:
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
    labels = _sweeps(graph, strengths, np.arange(len(strengths), dtype=np.int32), hesitations, seed)
    if np.count_nonzero(np.bincount(labels, strengths)) >= _STUCK_SHARE * np.count_nonzero(strengths):
        return Levels(labels, labels)
    coarse, entries = _coarsen(graph, labels, entries)
    above = _detect(coarse, np.bincount(labels, strengths), entries, _LATER_LEVELS, seed + len(hesitations))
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
        labels = _sweeps(rows, graph.degrees, labels, _REFINING, seed)
    ranks = np.argsort(np.argsort(-np.bincount(labels, graph.degrees), kind="stable")).astype(np.int32)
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

    expected = ((np.bincount(labels, graph.degrees) / ends) ** 2).sum()
    return float(sum(unweighted(graph).collect(inside)) / ends - expected)
