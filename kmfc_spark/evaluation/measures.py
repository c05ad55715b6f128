"""Every measure that applies to a job, for the input and the release side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kmfc_spark.evaluation import estimates, graph_frames, link_prediction, paths
from kmfc_spark.evaluation.alignment import Aligned, align
from kmfc_spark.evaluation.edges import EdgeComparison, compare_edges
from kmfc_spark.evaluation.estimates import Estimate, histogram, side_by_side
from kmfc_spark.evaluation.reidentification import reidentify
from kmfc_spark.evaluation.sensitive import measure_sensitive
from kmfc_spark.evaluation.series import attack_series
from kmfc_spark.graph.communities import find_communities
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.input.snapshot import Snapshot
from kmfc_spark.job.settings import Job
from kmfc_spark.storage.private import LatestRun

# Samples are the same each time. They hide nobody, so the seed is no secret.
SEED = 0


def measure(graph: PackedGraph, snapshot: Snapshot, runs: Sequence[LatestRun], job: Job) -> dict[str, Any]:
    """The content of metrics.json. `graph` is the packed `snapshot`, from which the last run made its release.

    Any runs before that one are the earlier releases of its series.
    """
    random, run = np.random.default_rng(SEED), runs[-1]
    aligned = align(graph, snapshot, run.release, run.mapping)
    loss = _node_loss(aligned, run.record["verdict"]["loss"], job)
    attacks, utility = {}, {}
    distributions: dict[str, Any] = {"cluster_sizes": histogram(np.bincount(aligned.clusters)), "sensitive": {}}
    if graph.rows is not None:
        edges = compare_edges(aligned)
        loss |= _edge_loss(aligned, edges)
        attacks = reidentify(aligned, random)
        if graph.edge_count:
            inferred = Estimate(edges.inferable / graph.edge_count)
            # The input publishes every edge outright.
            attacks["link"] = side_by_side(Estimate(1.0), inferred, method="Exact.")
        utility = _utility((graph, aligned.release.graph), random)
        distributions["degrees"] = {
            "source": histogram(graph.degrees),
            "release": histogram(aligned.release.graph.degrees),
        }
    if snapshot.sensitive:
        attack, distributions["sensitive"] = measure_sensitive(aligned, run.release.nodes)
        attacks |= attack
    loss["objective"] = job.search.graph_weight * loss.get("ilg", 0) + job.search.attribute_weight * loss.get("ila", 0)
    measures = {"loss": loss, "attacks": attacks, "utility": utility, "distributions": distributions}
    if len(runs) > 1:
        measures["series"] = attack_series(graph, snapshot, runs, aligned.people, job.privacy.l, random)
    return {"run_id": run.record["run_id"]} | measures


def _node_loss(aligned: Aligned, gate: Mapping[str, Any], job: Job) -> dict[str, Any]:
    """The gate has measured generalization and edits on the published files already."""
    node_count = len(aligned.clusters)
    loss: dict[str, Any] = {}
    if gate["ncp_by_column"]:
        loss |= {"ncp": gate["ncp"], "ncp_by_column": gate["ncp_by_column"]}
    if gate["edited_cells"]:
        loss |= {"edited": gate["edited"], "edited_cells": sum(gate["edited_cells"].values())}
    if columns := len(gate["ncp_by_column"]) + len(gate["edited_cells"]):
        loss["ila"] = loss.get("edited_cells", 0) / (node_count * columns)
    return loss | {"cavg": node_count / ((int(aligned.clusters.max()) + 1) * job.privacy.k)}


def _edge_loss(aligned: Aligned, edges: EdgeComparison) -> dict[str, Any]:
    source, release = aligned.source.graph, aligned.release.graph
    edits = source.edge_count + release.edge_count - 2 * edges.kept
    nodes, true = aligned.counterparts[aligned.people], source.degrees[aligned.people]
    loss = {
        "edges_kept": edges.kept / release.edge_count if release.edge_count else None,
        "edge_edits": edits,
        # An edge is two cells of the matrix.
        "ilg": 2 * edits / source.node_count**2,
        "degree_l1": int(abs(true - release.degrees[nodes]).sum(dtype=np.int64)),
        "degree_nmi": estimates.normalized_mutual_information(true, release.degrees[nodes]),
        "clustering_error": estimates.clustering_error(true, aligned.clusters[nodes]),
    }
    if source.weighted:
        loss["weight_accuracy"] = edges.weight_accuracy / edges.kept if edges.kept else None
    return loss


def _utility(graphs: tuple[PackedGraph, PackedGraph], random: np.random.Generator) -> dict[str, Any]:
    colours = graph_frames.colour_count(graphs)
    found = [paths.measure_paths(graph, random) for graph in graphs]
    landmarks = paths.landmark_count(graphs[0].node_count)
    if any(side.diameter.value == paths.MOST_STEPS for side in found):
        length_method = diameter_method = f"A lower bound: the search stopped after {paths.MOST_STEPS} steps."
    elif all(side.diameter.error == 0 for side in found):
        length_method = diameter_method = "Exact."
    else:
        length_method = f"From a sample of {landmarks:,} landmarks to all nodes."
        diameter_method = "A lower bound: the longest path from the landmarks and from the nodes farthest from them."
    return {
        "clustering": side_by_side(
            *graph_frames.clustering(graphs, colours, random),
            method="Exact." if colours == 1 else f"From a sample of one triangle in {colours**2:,}.",
        ),
        "modularity": side_by_side(
            *(Estimate(find_communities(graph, SEED).modularity if graph.edge_count else None) for graph in graphs),
            method="Exact, for the communities that Louvain finds in each graph.",
        ),
        "path_length": side_by_side(*(side.length for side in found), method=length_method),
        "diameter": side_by_side(*(side.diameter for side in found), method=diameter_method),
        "components": side_by_side(*graph_frames.components(graphs, [side.core for side in found]), method="Exact."),
        "link_auc": side_by_side(
            *(link_prediction.link_auc(graph, random) for graph in graphs),
            method=f"A sample of up to about {link_prediction.PAIRS:,} hidden edges and as many other pairs.",
        ),
    }
