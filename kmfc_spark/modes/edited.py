"""The papers' mode: the real edges stay, with as few edits as give each cluster one degree."""

from functools import partial

import numpy as np

from kmfc_spark.arrays.adjacency import Rows, edges_between
from kmfc_spark.arrays.compiled import Array
from kmfc_spark.counting.columns import CountedColumns
from kmfc_spark.degrees.regions import cut_regions
from kmfc_spark.degrees.rounds import Mending, realize_degrees
from kmfc_spark.degrees.targets import balance_targets
from kmfc_spark.drawing.edges import Edges
from kmfc_spark.drawing.values import DrawnValues
from kmfc_spark.editing.weights import WeightedEdges, weigh
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.facts import Facts
from kmfc_spark.modes.interface import EdgeFacts, EdgeMode, MadeEdges
from kmfc_spark.series.membership import Membership
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards, Shared

# How far rows are searched for common neighbours: in full at 100,000 edges, and less in larger graphs, for time.
REACH, LEAST_REACH, _EDGES_FOR_FULL_REACH = 300, 32, 100_000


def _real_edges(nodes: Shared, _: int, rows: Rows) -> WeightedEdges:
    return WeightedEdges(*edges_between(rows, nodes.value))


def _unweighted(_: int, ends: Array) -> Edges:
    return Edges(ends, np.zeros(0), np.zeros(0), np.zeros(0))


class EditedMode(EdgeMode):
    def count(self, past: Past, membership: Membership, columns: CountedColumns) -> EdgeFacts:
        sizes, degrees = membership.sizes, membership.last_degrees
        # A stand-in gets as many edges as its mates have.
        means = np.where(np.isnan(membership.mean_degrees), degrees, membership.mean_degrees)
        degrees = np.where(membership.is_old, np.rint(means), degrees)
        degrees = balance_targets(degrees, sizes, np.rint(means * sizes), self.secret.generator("degrees"))
        return EdgeFacts(ClusterFacts(sizes, degrees), None, membership)

    def make(self, facts: Facts, values: Shards[DrawnValues], membership: Membership) -> MadeEdges:
        graph, (sizes, degrees, _) = self.graph, facts.clusters
        assert graph.rows is not None
        real = graph.rows.map(partial(_real_edges, graph.engine.share(membership.collect_nodes(graph.node_count))))
        share = min(1.0, _EDGES_FOR_FULL_REACH / max(graph.edge_count, 1)) ** 0.4
        reach = int(max(LEAST_REACH, REACH * share * self.job.search.effort))
        mending = Mending(cut_regions(sizes, degrees), reach, holds_clustering=True)
        edges, degrees = realize_degrees(real.map(lambda _, own: own.ends), sizes, degrees, mending, self.secret)
        if not graph.weighted:
            return MadeEdges(edges.map(_unweighted), degrees)
        clusters = facts.clusters._replace(degrees=degrees)
        published, witness = weigh(edges, real, graph.rows, clusters, mending.regions, self.job.privacy, self.secret)
        return MadeEdges(published, degrees, witness)
