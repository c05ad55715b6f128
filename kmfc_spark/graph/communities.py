"""Distributed Louvain: shards sweep against broadcast labels, and the graph is coarsened until one task holds it."""

from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, row_nodes
from kmfc_spark.arrays.chance import random_state
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import renumber
from kmfc_spark.graph.louvain import coarse_rows, community_links, louvain, move_nodes
from kmfc_spark.graph.pack import PackedGraph, shard_count
from kmfc_spark.spark.shards import Shards

# The share of nodes that sit out each sweep of a level.
_FIRST_LEVEL = (0.3, 0.2, 0.1, 0.1, 0.0)
_LATER_LEVELS = (0.3, 0.2, 0.1)
_STUCK_SHARE = 0.9


class Communities(NamedTuple):
    coarse: Array  # by node
    modularity: float


def _sweep(labels: Array, volumes: Array, hesitation: float, seed: int, shard: int, rows: Rows) -> Array:
    labels = labels.copy()
    move_nodes(rows, labels, volumes.astype(np.float64), hesitation, random_state(np.random.default_rng([seed, shard])))
    return labels[rows.first : rows.first + len(rows.offsets) - 1]


def _sweeps(graph: Shards, strengths: Array, labels: Array, hesitations: tuple[float, ...], seed: int) -> Array:
    for sweep, hesitation in enumerate(hesitations):
        volumes = np.bincount(labels, strengths).astype(np.float32)
        labels = np.concatenate(graph.collect(partial(_sweep, labels, volumes, hesitation, seed + sweep)))
    return renumber(labels)


def _coarsen(graph: Shards, labels: Array, entries: int) -> tuple[Shards, int]:
    """The graph of communities, and its number of entries."""
    communities, count = int(labels.max()) + 1, shard_count(entries // 2)
    bounds = np.arange(count + 1) * communities // count

    def route(_: int, rows: Rows) -> list[tuple[int, tuple[Array, Array]]]:
        keys, weights = community_links(rows, labels, communities)
        cuts = np.searchsorted(keys >> 32, bounds[1:-1])
        return list(enumerate(zip(np.split(keys, cuts), np.split(weights.astype(np.float32), cuts), strict=True)))

    def build(shard: int, parts: list[tuple[Array, Array]]) -> tuple[Rows, int]:
        first, last = int(bounds[shard]), int(bounds[shard + 1])
        rows = coarse_rows(first, last, *map(np.concatenate, zip(*parts, strict=True)))
        rows = coarse_rows(first, last, *community_links(rows, np.arange(communities, dtype=np.int32), communities))
        return rows, len(rows.neighbours)

    coarse, sizes = graph.exchange(count, route).keep(build)
    return coarse, sum(sizes)


def _detect(graph: Shards, strengths: Array, entries: int, hesitations: tuple[float, ...], seed: int) -> Array:
    if graph.count == 1:
        return np.asarray(graph.collect(lambda _, rows: louvain(rows, np.random.default_rng(seed)))[0])
    labels = _sweeps(graph, strengths, np.arange(len(strengths), dtype=np.int32), hesitations, seed)
    if len(np.unique(labels[strengths > 0])) >= _STUCK_SHARE * np.count_nonzero(strengths):
        return labels
    coarse, entries = _coarsen(graph, labels, entries)
    above = _detect(coarse, np.bincount(labels, strengths), entries, _LATER_LEVELS, seed + len(hesitations))
    coarse.free()
    return above[labels]


def community_labels(graph: PackedGraph, seed: int) -> Array:
    """A community for each node, numbered from the largest down. Weights play no part."""
    assert graph.rows is not None
    rows = graph.rows.map(lambda _, rows: rows._replace(weights=np.zeros(0)))
    labels = _detect(rows, graph.degrees, 2 * graph.edge_count, _FIRST_LEVEL, seed)
    if rows.count > 1:
        labels = _sweeps(rows, graph.degrees, labels, (0.0, 0.0), seed)
    return np.argsort(np.argsort(-np.bincount(labels, graph.degrees), kind="stable")).astype(np.int32)[labels]


def find_communities(graph: PackedGraph, seed: int) -> Communities:
    """The communities with their modularity."""
    assert graph.rows is not None
    labels, ends = community_labels(graph, seed), max(2 * graph.edge_count, 1)
    inside = graph.rows.collect(lambda _, rows: int((labels[row_nodes(rows)] == labels[rows.neighbours]).sum()))
    return Communities(labels, float(sum(inside) / ends - ((np.bincount(labels, graph.degrees) / ends) ** 2).sum()))
