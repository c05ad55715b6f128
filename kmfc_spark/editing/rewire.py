"""The release's edges between seats, in either `structure` mode."""

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.degrees.rounds import Rewiring, realize_degrees, regroup
from kmfc_spark.degrees.seating import Layout
from kmfc_spark.drawing.resample import resample
from kmfc_spark.graph.coefficients import coefficient_sums
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import LINK_LIMIT, LINK_WAIVER_DENSITY, Job
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import VACANT
from kmfc_spark.spark.shards import Shards

# For a graph of 100,000 edges; larger ones get less, down to a floor.
SWEEPS, LEAST_SWEEPS = 40, 6
REACH, LEAST_REACH = 300, 32


def _is_dense(layout: Layout) -> bool:
    nodes = int(layout.seat_offsets[-1])
    return int(layout.target_degrees @ layout.sizes) > LINK_WAIVER_DENSITY * nodes * (nodes - 1)


def rewire(graph: PackedGraph, layout: Layout, seats: Array, job: Job, secret: Secret) -> tuple[Shards, Layout]:
    """Edges, as (edges, 2) in the region of their lower end; and the layout with the degrees reached."""
    assert graph.rows is not None
    thrift = min(1.0, 100_000 / max(graph.edge_count, 1)) ** 0.4
    if job.privacy.structure == "edit":
        rewiring = Rewiring(layout, False, 1.0, int(max(LEAST_REACH, REACH * thrift * job.search.effort)))
        return realize_degrees(regroup(graph.rows, seats, rewiring.bounds), rewiring, secret)
    clusters = np.where(seats == VACANT, VACANT, layout.seat_clusters()[seats]).astype(np.int32)
    sums = coefficient_sums(graph, np.where(seats == VACANT, VACANT, layout.communities[clusters]), secret)
    sweeps = max(1, round(job.search.effort * max(LEAST_SWEEPS, SWEEPS * thrift)))
    cluster_edges = regroup(graph.rows, clusters, layout.region_offsets)
    if _is_dense(layout):
        edges, reached = resample(cluster_edges, Rewiring(layout, True, 1.0, LEAST_REACH), sums, sweeps, secret)
        if _is_dense(reached):
            return edges, reached
    return resample(cluster_edges, Rewiring(layout, True, LINK_LIMIT, LEAST_REACH), sums, sweeps, secret)
