"""Regions: runs of whole clusters whose edges fit one task. Nodes are numbered cluster by cluster."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.arrays.runs import offsets_of
from kmfc_spark.spark.shards import Payload, by_shard, take
from kmfc_spark.spark.sizing import shard_count


class Regions(NamedTuple):
    cluster_bounds: Array
    node_bounds: Array

    @property
    def region_count(self) -> int:
        return len(self.node_bounds) - 1

    def of(self, nodes: Array) -> Array:
        return np.repeat(np.arange(self.region_count, dtype=np.int16), np.diff(self.node_bounds))[nodes]

    def to_both_ends(self, edges: Array, payload: Payload) -> Iterator[tuple[int, Payload]]:
        """Route the payload's row for each edge to the regions of the edge's two ends."""
        regions = self.of(edges)
        crossing = np.flatnonzero(regions[:, 0] != regions[:, 1])
        rows = np.concatenate((np.arange(len(edges)), crossing))
        for region, run in by_shard(np.concatenate((regions[:, 0], regions[crossing, 1])), self.region_count, rows):
            yield region, take(payload, run)


def cut_regions(sizes: Array, degrees: Array) -> Regions:
    """Regions with about as many edge ends each."""
    filled = offsets_of(sizes.astype(np.int64) * (degrees + 1))
    count = shard_count(int(filled[-1] - sizes.sum()))
    bounds = np.unique(np.searchsorted(filled, np.arange(count + 1) * filled[-1] // count))
    return Regions(bounds, offsets_of(sizes)[bounds])


def localize(edges: Array, first: int, last: int, total: int, extra: Sequence[int] = ()) -> tuple[Array, Array]:
    """The edges with the nodes in [first, last) numbered from 0 and the others after them, and the old numbers."""
    foreign = np.zeros(total, bool)
    foreign[edges.ravel()] = foreign[list(extra)] = True
    foreign[first:last] = False
    nodes = np.concatenate((np.arange(first, last), np.flatnonzero(foreign))).astype(np.int32)
    numbers = np.empty(total, np.int32)
    numbers[nodes] = np.arange(len(nodes), dtype=np.int32)
    return numbers[edges], nodes
