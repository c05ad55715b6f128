"""Clusters as runs of seats, people dealt onto their cluster's seats in secret, and the seats' published ids.

Edges are built between seats. Clusters are in order of community, and cut into regions that each fit a task.
"""

from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.adjacency import pair_keys, split_keys
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of, run_starts
from kmfc_spark.clustering.roster import Clusters
from kmfc_spark.degrees.targets import balance_targets
from kmfc_spark.graph.pack import shard_count
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import VACANT

_UNEVEN_REGIONS = 0.25


class Layout(NamedTuple):
    """Facts about clusters, and none about a person."""

    seat_offsets: Array
    target_degrees: Array
    communities: Array
    region_offsets: Array  # in clusters

    @property
    def sizes(self) -> Array:
        return np.diff(self.seat_offsets)

    @property
    def region_count(self) -> int:
        return len(self.region_offsets) - 1

    def seat_clusters(self) -> Array:
        return np.repeat(np.arange(len(self.sizes), dtype=np.int32), self.sizes)


class PublicIds(NamedTuple):
    ids: Array  # ascending
    ranks: Array  # by seat: the position of its id


def _main_communities(clusters: Array, communities: Array, degrees: Array) -> Array:
    """The community in which each cluster has most edge ends."""
    keys = pair_keys(clusters, communities)
    order = np.argsort(keys)
    starts = run_starts(keys[order])
    ends = np.add.reduceat(degrees[order].astype(np.int64), starts)
    owners, labels = split_keys(keys[order[starts]])
    best = np.lexsort((labels, -ends, owners))
    return labels[best[run_starts(owners[best])]]


def _region_offsets(volumes: Array, communities: Array, count: int) -> Array:
    """Cuts into equal volumes, each moved to a community's border if one is near."""
    filled, borders = offsets_of(volumes), np.append(run_starts(communities), len(volumes))
    cuts = [0, len(volumes)]
    for ideal in np.arange(1, count) * filled[-1] / count:
        border = borders[np.argmin(np.abs(filled[borders] - ideal))]
        near = abs(filled[border] - ideal) <= _UNEVEN_REGIONS * filled[-1] / count
        cuts.append(border if near else int(np.searchsorted(filled, ideal)))
    return np.unique(cuts)


def assign_seats(clusters: Clusters, degrees: Array, communities: Array | None, secret: Secret) -> tuple[Layout, Array]:
    """The layout, and the seat of each of the clusters' places."""
    sizes, nodes = clusters.sizes, clusters.nodes
    owners, degrees = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes), degrees[nodes] * (nodes != VACANT)
    degree_sums = np.bincount(owners, degrees).astype(np.int64)
    targets = balance_targets(clusters.target_degrees, sizes, degree_sums, secret.generator("targets"))
    main = (
        np.zeros(len(sizes), np.int32)
        if communities is None
        else _main_communities(owners, communities[nodes], degrees)
    )
    order = np.lexsort((targets, main))
    seats = np.empty(len(nodes), np.int32)
    seats[secret.shuffled_within(np.argsort(order)[owners], "seats")] = np.arange(len(nodes), dtype=np.int32)
    regions = _region_offsets((degree_sums + sizes)[order], main[order], shard_count(int(degree_sums.sum())))
    return Layout(offsets_of(sizes[order]), targets[order], main[order], regions), seats


def public_ids(count: int, secret: Secret) -> PublicIds:
    attempt = 0
    while True:
        drawn = secret.noise(count, "ids", attempt)
        order = np.argsort(drawn)
        if np.diff(drawn[order]).all():
            ranks = np.empty(count, np.int32)
            ranks[order] = np.arange(count, dtype=np.int32)
            return PublicIds(drawn[order], ranks)
        attempt += 1
