"""What the pipeline asks of an edge mode."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.counting.columns import CountedColumns
from kmfc_spark.drawing.edges import Edges
from kmfc_spark.drawing.values import DrawnValues
from kmfc_spark.facts.arcs import ArcFacts
from kmfc_spark.facts.clusters import ClusterFacts
from kmfc_spark.facts.facts import Facts
from kmfc_spark.facts.links import LinkFacts
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.secret import Secret
from kmfc_spark.series.membership import Membership
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards


class EdgeFacts(NamedTuple):
    clusters: ClusterFacts
    links: LinkFacts | None
    membership: Membership  # with all that the next release needs of the edges
    arcs: ArcFacts | None = None


class MadeEdges(NamedTuple):
    edges: Shards[Edges] | None
    degrees: Array  # by cluster
    # For the gate: the same edges, with the weights behind them.
    witness: Shards[Edges] | None = None
    # (clusters, 2): out and in, where `edges` are arcs and `degrees` those of their simple graph before it was mended.
    arc_degrees: Array | None = None


@dataclass(frozen=True)
class EdgeMode:
    """As it stands, the mode of a job without edges."""

    graph: PackedGraph
    job: Job
    secret: Secret

    def for_clustering(self, past: Past) -> tuple[PackedGraph, Past]:
        """The people as the search for clusters is to see them."""
        return self.graph, past

    def count(self, past: Past, membership: Membership, columns: CountedColumns) -> EdgeFacts:
        """Each cluster's degree, and the facts about links."""
        sizes = membership.sizes
        return EdgeFacts(ClusterFacts(sizes, np.zeros(len(sizes), np.int32)), None, membership)

    def make(self, facts: Facts, values: Shards[DrawnValues], membership: Membership) -> MadeEdges:
        return MadeEdges(None, facts.clusters.degrees)
