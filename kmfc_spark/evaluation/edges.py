"""Real edges against published ones: how many are kept, how well their weights are, and how many can be inferred."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, edges_once, split_keys, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import runs_by_label
from kmfc_spark.evaluation.alignment import HELD_BACK, Aligned
from kmfc_spark.evaluation.estimates import weight_accuracy
from kmfc_spark.evaluation.neighbours import shards_of, weight_ranges

Edges = tuple[Array, Array]  # keys and weights


class EdgeComparison(NamedTuple):
    kept: int
    # Real edges whose pair of clusters is published over half linked.
    inferable: int
    # Summed over the kept edges.
    weight_accuracy: float


def compare_edges(aligned: Aligned) -> EdgeComparison:
    real, published = shards_of(aligned.source.graph), shards_of(aligned.release.graph)
    route = partial(_by_cluster_pair, aligned.clusters, real.count)
    met = real.engine.meet(real.count, (real, partial(route, aligned.counterparts)), (published, partial(route, None)))
    kept, inferable, accuracy = zip(*met.collect(partial(_compare, aligned.clusters)), strict=True)
    return EdgeComparison(sum(kept), sum(inferable), sum(accuracy))


def _by_cluster_pair(
    clusters: Array, count: int, counterparts: Array | None, _: int, rows: Rows
) -> Iterator[tuple[int, Edges]]:
    edges, weights = edges_once(rows)
    if counterparts is not None:
        edges = counterparts[edges]
        among_published = (edges != HELD_BACK).all(axis=1)
        edges, weights = edges[among_published], weights[among_published] if len(weights) else weights
    keys = undirected_keys(edges)
    for shard, run in enumerate(runs_by_label((clusters[edges[:, 0]] + clusters[edges[:, 1]]) % count, count)):
        yield shard, (keys[run], weights[run] if len(weights) else weights)


def _compare(clusters: Array, _: int, inbox: list[list[Edges]]) -> EdgeComparison:
    (real, weights), (published, ranges) = (map(np.concatenate, zip(*parts, strict=True)) for parts in inbox)
    kept, among_real, among_published = np.intersect1d(real, published, assume_unique=True, return_indices=True)
    accuracy = 0.0
    if len(weights) and len(kept):
        accuracy = float(weight_accuracy(weights[among_real], *weight_ranges(ranges[among_published])).sum())

    def cluster_pairs(keys: Array) -> Array:
        return undirected_keys(clusters[np.column_stack(split_keys(keys))])

    pairs, links = np.unique(cluster_pairs(published), return_counts=True)
    (one, other), sizes = split_keys(pairs), np.bincount(clusters)
    possible = np.where(one == other, sizes[one] * (sizes[one] - 1) // 2, sizes[one] * sizes[other])
    return EdgeComparison(len(kept), int(np.isin(cluster_pairs(real), pairs[2 * links > possible]).sum()), accuracy)
