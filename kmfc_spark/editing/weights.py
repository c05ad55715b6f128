"""The weights of the release's edges."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, edges_between, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import run_starts, runs_by_label
from kmfc_spark.degrees.rounds import rows_by_region
from kmfc_spark.degrees.seating import Layout
from kmfc_spark.editing.weight_ranges import cut_pools, rank_ranges
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Privacy
from kmfc_spark.secret import Secret
from kmfc_spark.spark.shards import Shards

Weighted = tuple[Array, Array]


class WeightedEdges(NamedTuple):
    """An edge may stand twice, once for each end; its published range covers both."""

    edges: Array
    lows: Array
    highs: Array
    weights: Array
    pools: Array


def _joined(parts: list[Weighted]) -> Weighted:
    edges, weights = map(np.concatenate, zip(*parts, strict=True))
    return edges, weights


def _draw(clusters: Array, source: Weighted, fallback: Array, generator: np.random.Generator) -> Array:
    """A weight for each cluster named, from its source edges, whose ends are given as clusters."""
    owners, weights = source[0].ravel(), np.repeat(source[1], 2)
    order = np.lexsort((weights, owners))
    starts, ends = (np.searchsorted(owners[order], clusters, side) for side in ("left", "right"))
    drawn = generator.choice(weights[order] if len(weights) else fallback, len(clusters))
    has_any = ends > starts
    drawn[has_any] = weights[order[generator.integers(starts[has_any], ends[has_any])]]
    return drawn


def _carry_over(keys: Array, source_keys: Array, source_weights: Array) -> Array:
    """The i-th edge with a key gets the i-th source weight with that key, or else NaN. Both keys are sorted."""
    positions = np.searchsorted(source_keys, keys) + np.arange(len(keys)) - np.searchsorted(keys, keys)
    found = positions < np.searchsorted(source_keys, keys, "right")
    weights = np.full(len(keys), np.nan)
    weights[found] = source_weights[positions[found]]
    return weights


def _weigh_edited(
    layout: Layout, fallback: Array, secret: Secret, region: int, inbox: tuple[list[Array], list[Weighted]]
) -> Iterator[tuple[int, Weighted]]:
    edges, (source, source_weights) = inbox[0][0], _joined(inbox[1])
    edges, order = edges[np.argsort(undirected_keys(edges))], np.argsort(undirected_keys(source))
    weights = _carry_over(undirected_keys(edges), undirected_keys(source)[order], source_weights[order])
    added, clusters = np.isnan(weights), layout.seat_clusters()
    generator = secret.generator("added weights", region)
    weights[added] = _draw(clusters[edges[added].min(axis=1)], (clusters[source], source_weights), fallback, generator)
    for target, rows in rows_by_region(edges, layout.seat_offsets[layout.region_offsets]):
        yield target, (edges[rows], weights[rows])


def _ranges(layout: Layout, group_size: int, secret: Secret, region: int, parts: list[Weighted]) -> WeightedEdges:
    edges, weights = _joined(parts)
    clusters = slice(*layout.region_offsets[region : region + 2])
    ends, weights = np.concatenate((edges, edges[:, ::-1])), np.tile(weights, 2)
    own = (ends[:, 0] >= layout.seat_offsets[clusters.start]) & (ends[:, 0] < layout.seat_offsets[clusters.stop])
    order = np.flatnonzero(own)[np.lexsort((weights[own], ends[own, 0]))]
    sizes, degrees, state = layout.sizes[clusters], layout.target_degrees[clusters], secret.state("groups", region)
    lows, highs = rank_ranges(weights[order], sizes, degrees, group_size, state)
    return WeightedEdges(ends[order], lows, highs, weights[order], np.zeros(len(order), np.int64))


def _with_enough_values(weights: Array, known: Array, wanted: int) -> Array:
    """Replace repeats by other weights of the input, in the rare shard that has too few distinct ones."""
    values, firsts = np.unique(weights, return_index=True)
    lacking = np.setdiff1d(known, values)[: max(wanted - len(values), 0)]
    repeats = np.setdiff1d(np.arange(len(weights)), firsts)[: len(lacking)] if len(lacking) else firsts[:0]
    weights[repeats] = lacking[: len(repeats)]
    return weights


def _pool(
    layout: Layout, known: Array, wanted: int, secret: Secret, shard: int, inbox: tuple[list[Array], list[Weighted]]
) -> WeightedEdges:
    """Pools are runs of pairs in cluster order, so their pairs share a cluster, or a community and a degree."""
    edges, (source, source_weights) = np.concatenate(inbox[0]), _joined(inbox[1])
    pairs = layout.seat_clusters()[edges]
    order = np.argsort(undirected_keys(pairs), kind="stable")
    edges, pairs, keys = edges[order], pairs[order], undirected_keys(pairs[order])
    by_weight = np.argsort(source_weights)
    order = by_weight[secret.shuffled_within(undirected_keys(source)[by_weight], "pair weights", shard)]
    weights = _carry_over(keys, undirected_keys(source)[order], source_weights[order])
    added, generator = np.isnan(weights), secret.generator("added weights", shard)
    weights[added] = _draw(pairs[added].min(axis=1), (source, source_weights), known, generator)
    weights = _with_enough_values(weights, known, wanted)
    pools = cut_pools(np.unique(weights, return_inverse=True)[1], run_starts(keys), wanted)
    weights = weights[secret.shuffled_within(pools, "pools", shard)]
    return WeightedEdges(edges, weights, weights, weights, pools + (shard << 32))


def weigh(graph: PackedGraph, owned: Shards, layout: Layout, seats: Array, privacy: Privacy, secret: Secret) -> Shards:
    """Shards of WeightedEdges, from the edges in `owned`."""
    assert graph.rows is not None
    count, group_size = owned.count, privacy.weight_group_size
    known = graph.some_weights if len(graph.some_weights) else np.zeros(1)

    def source_by_region(_: int, rows: Rows) -> Iterator[tuple[int, Weighted]]:
        edges, weights = edges_between(rows, seats)
        for region, run in rows_by_region(edges, layout.seat_offsets[layout.region_offsets]):
            yield region, (edges[run], weights[run])

    def by_lower_cluster(edges: Array) -> Iterator[tuple[int, Array]]:
        return enumerate(runs_by_label(layout.seat_clusters()[edges.min(axis=1)] % count, count))

    def source_by_pair(_: int, rows: Rows) -> Iterator[tuple[int, Weighted]]:
        edges, weights = edges_between(rows, seats)
        pairs = layout.seat_clusters()[edges]
        return ((shard, (pairs[run], weights[run])) for shard, run in by_lower_cluster(edges))

    if privacy.structure == "edit":
        met = owned.engine.meet(count, (owned, lambda region, edges: [(region, edges)]), (graph.rows, source_by_region))
        weighted = met.exchange(count, partial(_weigh_edited, layout, known, secret))
        return weighted.map(partial(_ranges, layout, group_size, secret))
    new_by_pair = (owned, lambda _, edges: [(shard, edges[run]) for shard, run in by_lower_cluster(edges)])
    met = owned.engine.meet(count, new_by_pair, (graph.rows, source_by_pair))
    return met.map(partial(_pool, layout, known, group_size, secret))
