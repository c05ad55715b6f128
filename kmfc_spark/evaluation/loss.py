"""What the release changed. The gate has measured the columns already; the edges are compared here."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import edges_between, split_keys, undirected_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.typed import Float64s, Int64s
from kmfc_spark.evaluation.alignment import Aligned, numbered
from kmfc_spark.evaluation.sides import Links
from kmfc_spark.job.settings import Job
from kmfc_spark.report.metrics import Loss
from kmfc_spark.spark.shards import Shared, by_shard, join


class EdgeComparison(NamedTuple):
    kept: int
    # Real edges whose pair of clusters is published over half linked.
    inferable: int
    # Summed over the kept edges.
    weight_accuracy: float


class _Edges(NamedTuple):
    keys: Int64s
    lows: Float64s
    highs: Float64s


def measure_loss(aligned: Aligned, gate: Mapping, edges: EdgeComparison | None, job: Job) -> Loss:
    """`gate` is the `loss` of the run's verdict."""
    node_count, edited = len(aligned.clusters), sum(gate["edited_cells"].values())
    loss: Loss = {name: gate[name] for name in ("columns", "search", "degree") if name in gate}
    if gate["ncp_by_column"]:
        loss |= {"ncp": gate["ncp"], "ncp_by_column": gate["ncp_by_column"]}
    if gate["edited_cells"]:
        loss |= {"edited": gate["edited"], "edited_cells": edited}
    objective = 0.0
    if columns := len(gate["ncp_by_column"]) + len(gate["edited_cells"]):
        loss["ila"] = ila = edited / (node_count * columns)
        objective += job.search.attribute_weight * ila
    if edges is not None:
        source, release = aligned.source.graph, aligned.release.graph
        loss["edge_edits"] = edits = source.edge_count + release.edge_count - 2 * edges.kept
        # An edge is two cells of the matrix.
        loss["ilg"] = ilg = 2 * edits / source.node_count**2
        objective += job.search.graph_weight * ilg
        loss["edges_kept"] = edges.kept / release.edge_count if release.edge_count else None
        if source.weighted:
            loss["weight_accuracy"] = edges.weight_accuracy / edges.kept if edges.kept else None
        loss |= _degree_loss(aligned)
    return loss | {"objective": objective, "cavg": node_count / ((int(aligned.clusters.max()) + 1) * job.privacy.k)}


def _degree_loss(aligned: Aligned) -> Loss:
    # Here, so that executors, which import this file, are spared the second that it takes.
    from sklearn.metrics import normalized_mutual_info_score

    nodes = aligned.counterparts[aligned.people]
    true, published = aligned.source.graph.degrees[aligned.people], aligned.release.graph.degrees[nodes]
    return {
        "degree_l1": int(abs(true - published).sum(dtype=np.int64)),
        "degree_nmi": float(normalized_mutual_info_score(true, published)),
        "clustering_error": clustering_error(true, numbered(aligned.clusters[nodes])),
    }


def clustering_error(degrees: Array, clusters: Array) -> float | None:
    """KFCMSA's CE: a degree's mean distance from its cluster's mean, over the mean distance between two such means."""
    centres = np.bincount(clusters, degrees) / np.bincount(clusters)
    count = len(centres)
    # In sorted order, the gap after the i-th centre lies between i x (count - i) pairs.
    between = (np.diff(np.sort(centres)) * np.arange(1.0, count) * np.arange(count - 1, 0, -1)).sum()
    if not between:
        return None
    return float(abs(degrees - centres[clusters]).mean() / (between / (count * (count - 1) / 2)))


def weight_accuracy(weights: Array, low: Array, high: Array) -> Array:
    """KFCMSA's SErr of each edge: 1 up to a range of 20% either side of the weight, 0 if the range misses it."""
    width, allowed = high - low, 2 * 0.2 * abs(weights)
    narrowness = np.divide(allowed, width, out=np.ones(len(width)), where=width > allowed)
    return np.asarray(narrowness * (low <= weights) * (weights <= high))


def link_shares(clusters: Array, published: Array, pairs: Array) -> Array:
    """For each pair of nodes, how fully the published edges link their two clusters. Both are undirected keys."""

    def cluster_pairs(keys: Array) -> Array:
        return undirected_keys(clusters[np.column_stack(split_keys(keys))])

    linked, wanted, sizes = np.sort(cluster_pairs(published)), cluster_pairs(pairs), np.bincount(clusters)
    one, other = split_keys(wanted)
    possible = np.where(one == other, sizes[one] * (sizes[one] - 1) // 2, sizes[one] * sizes[other])
    distinct, places = np.unique(wanted, return_inverse=True)
    return (np.searchsorted(linked, distinct, "right") - np.searchsorted(linked, distinct))[places] / possible


def compare_edges(aligned: Aligned) -> EdgeComparison:
    real, published, share = aligned.source.links, aligned.release.links, aligned.source.graph.engine.share
    assert real is not None and published is not None
    clusters, nodes = share(aligned.clusters), share(np.arange(len(aligned.clusters), dtype=np.int32))
    route = partial(_by_cluster_pair, clusters, real.count)
    met = real.meet(real.count, partial(route, share(aligned.counterparts)), published, partial(route, nodes))
    kept, inferable, accuracy = zip(*met.collect(partial(_compare, clusters)), strict=True)
    return EdgeComparison(sum(kept), sum(inferable), sum(accuracy))


def _by_cluster_pair(clusters: Shared, count: int, nodes: Shared, _: int, links: Links) -> Iterator[tuple[int, _Edges]]:
    edges, lows = edges_between(links.rows, nodes.value)
    highs = edges_between(links.rows._replace(weights=links.highs), nodes.value)[1] if len(lows) else lows
    shards = (clusters.value[edges[:, 0]] + clusters.value[edges[:, 1]]) % count
    return by_shard(shards, count, _Edges(undirected_keys(edges), lows, highs))


def _compare(clusters: Shared, _: int, inbox: tuple[list[_Edges], list[_Edges]]) -> EdgeComparison:
    real, published = map(join, inbox)
    kept, ours, theirs = np.intersect1d(real.keys, published.keys, assume_unique=True, return_indices=True)
    accuracy = 0.0
    if len(real.lows) and len(kept):
        accuracy = float(weight_accuracy(real.lows[ours], published.lows[theirs], published.highs[theirs]).sum())
    return EdgeComparison(
        len(kept), int((link_shares(clusters.value, published.keys, real.keys) > 0.5).sum()), accuracy
    )
