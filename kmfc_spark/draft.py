"""The steps from a packed input to a release that is ready to be written."""

import numpy as np
from pyspark.sql import DataFrame

from kmfc_spark.clustering.describe import describe
from kmfc_spark.clustering.encode import Encoder, prices_for
from kmfc_spark.clustering.first_release import Step, first_clusters
from kmfc_spark.degrees.seating import assign_seats, public_ids
from kmfc_spark.editing.rewire import rewire
from kmfc_spark.editing.weights import weigh
from kmfc_spark.graph.communities import community_labels
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.input.snapshot import Draft
from kmfc_spark.job.settings import Job
from kmfc_spark.release.tables import edge_table, mapping_table, node_table, weighted_edge_tables
from kmfc_spark.rules.feasibility import needed_cluster_size
from kmfc_spark.secret import Secret
from kmfc_spark.series.later_release import later_clusters
from kmfc_spark.series.ledger import VACANT
from kmfc_spark.series.state import state_table

STEPS = ("communities", "partition", "cluster", "rewire")


def draft_release(graph: PackedGraph, job: Job, secret: Secret, step: Step, earlier: DataFrame | None = None) -> Draft:
    """`earlier` is the state that the series' last release left, if there is one."""
    if earlier is None:
        needed_cluster_size(graph, job.privacy)
    prices, communities = prices_for(graph, job), None
    if prices.neighbourhood > 0:
        with step("communities"):
            communities = community_labels(graph, int(secret.generator("communities").integers(2**62)))
    described = describe(graph, communities, Encoder(graph.profile), prices)
    if earlier is None:
        clusters = first_clusters(graph, described, prices, job, secret, step)
    else:
        clusters = later_clusters(graph, described, earlier, prices, job, secret, step)
    edges = weights = None
    with step("rewire"):
        layout, place_seats = assign_seats(clusters, graph.degrees, communities, secret)
        public, held = public_ids(len(place_seats), secret), clusters.nodes != VACANT
        seats = np.full(graph.node_count, VACANT, np.int32)
        seats[clusters.nodes[held]] = place_seats[held]
        if graph.rows is not None:
            owned, layout = rewire(graph, layout, seats, job, secret)
            if graph.weighted:
                edges, weights = weighted_edge_tables(weigh(graph, owned, layout, seats, job.privacy, secret), public)
            else:
                edges = edge_table(owned, public)
    changes = np.repeat(layout.target_degrees, layout.sizes)[place_seats] - graph.degrees[clusters.nodes] * held
    counts = {"clusters": len(layout.sizes), "degree_l1": int(np.abs(changes).sum()), **clusters.counts}
    return Draft(
        nodes=node_table(graph, clusters.rosters, public.ids[public.ranks[place_seats]], secret),
        edges=edges,
        mapping=mapping_table(graph, np.where(seats == VACANT, VACANT, public.ids[public.ranks[seats]])),
        weights=weights,
        state=state_table(clusters.seat_values, clusters.ledger, graph.profile) if graph.profile.sensitive else None,
        figures={"counts": counts, "convergence": clusters.convergence},
    )
