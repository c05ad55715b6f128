"""Puts a draft together: the release's tables, the series' next state, and the run's figures."""

import numpy as np

from kmfc_spark.assembly.tables import draw_ids, edge_table, mapping_table, node_table, witness_table
from kmfc_spark.clustering.find import Clustering
from kmfc_spark.counting.lists.sorting import SortedList
from kmfc_spark.drawing.lists.draw import DrawnNodes
from kmfc_spark.facts.arcs import degrees_of
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.modes.interface import MadeEdges
from kmfc_spark.release.draft import Draft, Figures
from kmfc_spark.secret import Secret
from kmfc_spark.series.ledger import NONE, ledger_table
from kmfc_spark.series.membership import Membership, published_rules
from kmfc_spark.series.memory import remember, terms_of
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards


def _degree_changes(graph: PackedGraph, membership: Membership, made: MadeEdges, by_rank: bool) -> dict[str, int]:
    held = membership.node_people != NONE
    true, published = (degrees_of(graph.arcs.ways), made.arc_degrees) if graph.arcs else (graph.degrees, made.degrees)
    true, published = (
        true[membership.node_people[held]],
        np.repeat(np.asarray(published), membership.sizes, axis=0)[held],
    )
    if by_rank:
        true, published = np.sort(true, axis=0), np.sort(published, axis=0)
    return {"degree_l1": int(np.abs(published - true).sum()), "degree_sum": 2 * graph.link_count}


def assemble(
    graph: PackedGraph,
    job: Job,
    secret: Secret,
    past: Past,
    found: Clustering | None,
    membership: Membership,
    lists: list[SortedList],
    facts: Facts,
    nodes: Shards[DrawnNodes],
    made: MadeEdges,
) -> Draft:
    ids, rules, ledger = draw_ids(facts, secret), published_rules(past, found), membership.ledger
    cluster_ids, degrees = (np.append(by_cluster, NONE)[ledger.cluster] for by_cluster in (ids.clusters, made.degrees))
    if made.arc_degrees is not None:
        sent, received = (np.append(side, NONE)[ledger.cluster].astype(np.int32) for side in made.arc_degrees.T)
        ledger = ledger._replace(out_degree=sent, in_degree=received)
    counts, weighted = membership.counts, graph.arcs.weighted if graph.arcs else graph.weighted
    if made.edges is not None:
        counts = counts | _degree_changes(graph, membership, made, facts.links is not None and not past.is_first)
    figures = Figures(counts=counts, convergence={})
    if found is not None:
        figures |= {"convergence": found.figures["convergence"], "wolves": found.figures["wolves"]}  # type: ignore[typeddict-item]
    tastes = {own.name: own.splits for own in lists}
    return Draft(
        nodes=node_table(facts, nodes, ids),
        edges=None if made.edges is None else edge_table(made.edges, weighted, job.is_directed, ids),
        mapping=mapping_table(graph, membership.nodes_of(graph.node_count), ids),
        weights=None if made.witness is None else witness_table(made.witness, ids),
        people=ledger_table(graph.engine, ledger._replace(cluster=cluster_ids, degree=degrees.astype(np.int32))),
        memory=remember(past.columns, rules, found.prices if found else past.prices, tastes).model_dump(mode="json"),
        terms=terms_of(past.columns, rules, job.privacy.k, secret.lasting_noise, not past.is_first),
        figures=figures,
    )
