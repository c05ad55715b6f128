"""Puts a draft together: the release's tables, the series' next state, and the run's figures."""

from functools import partial
from itertools import pairwise

import numpy as np

from kmfc_spark.arrays.compiled import Array
from kmfc_spark.assembly.ids import draw_ids
from kmfc_spark.assembly.tables import edge_table, mapping_table, node_table, witness_table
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
from kmfc_spark.series.entries import Entries
from kmfc_spark.series.ledger import NONE, Ledger, ledger_table
from kmfc_spark.series.membership import Grouping, Membership, published_rules
from kmfc_spark.series.memory import remember, terms_of
from kmfc_spark.series.past import Past
from kmfc_spark.spark.shards import Shards, Shared


def _degree_changes(
    graph: PackedGraph, membership: Membership, people: list[Array], made: MadeEdges, by_rank: bool
) -> dict[str, int]:
    """`people` is by shard of rows and node. `by_rank` compares the sorted degrees, and not each person's."""
    true = degrees_of(graph.arcs.ways) if graph.arcs else graph.degrees[:, None]
    published = made.degrees[:, None] if made.arc_degrees is None else made.arc_degrees
    # By side and degree: how many more nodes have it than people do.
    surpluses, changes = np.zeros((true.shape[1], max(true.max(), published.max()) + 1), np.int64), 0
    for own, (first, last) in zip(people, pairwise(membership.places.bounds), strict=True):
        now = np.repeat(published[first:last], membership.sizes[first:last], axis=0)[own != NONE]
        before = true[own[own != NONE]]
        changes += int(np.abs(now - before).sum(dtype=np.int64))
        for side, counts in enumerate(surpluses):
            counts += np.bincount(now[:, side], minlength=len(counts)) - np.bincount(
                before[:, side], minlength=len(counts)
            )
    changes = int(np.abs(surpluses.cumsum(axis=1)).sum()) if by_rank else changes
    return {"degree_l1": changes, "degree_sum": 2 * graph.link_count}


def _ledger(ids: Shared, degrees: Shared, grouping: Grouping | None, _: int, own: Entries) -> Ledger:
    """`degrees` has a row for each cluster: its degree and, in a directed graph, its out-degree and in-degree."""
    unset = np.full(len(own.tokens), NONE, np.int32)

    def looked_up(table: Array, rows: Array) -> Array:
        return np.where(rows == NONE, unset, table[rows])

    degree, sent, received = [*(looked_up(side, own.clusters) for side in degrees.value.T), unset, unset][:3]
    groups = looked_up(grouping.of_person.value, own.people) if grouping else unset
    return Ledger(
        person=own.tokens,
        cluster=looked_up(ids.value, own.clusters),
        present=own.people != NONE,
        waiting=own.waiting,
        values=own.values,
        degree=degree,
        group=groups,
        community=looked_up(grouping.communities.value, groups) if grouping else unset,
        node_group=own.node_groups,
        out_degree=sent,
        in_degree=received,
    )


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
    (ids, people), rules = draw_ids(membership, graph.node_count, secret), published_rules(past, found)
    degrees = np.column_stack([made.degrees, *([] if made.arc_degrees is None else [made.arc_degrees])])
    ledger = partial(_ledger, ids.clusters, graph.engine.share(degrees.astype(np.int32)), membership.grouping)
    counts, weighted = membership.counts, graph.arcs.weighted if graph.arcs else graph.weighted
    if made.edges is not None:
        counts = counts | _degree_changes(
            graph, membership, people, made, facts.links is not None and not past.is_first
        )
    figures = Figures(counts=counts, convergence={})
    if found is not None:
        figures |= {"convergence": found.figures["convergence"], "wolves": found.figures["wolves"]}  # type: ignore[typeddict-item]
    tastes = {own.name: own.splits for own in lists}
    return Draft(
        nodes=node_table(facts, nodes, ids),
        edges=None if made.edges is None else edge_table(made.edges, weighted, job.is_directed, ids),
        mapping=mapping_table(graph, ids),
        weights=None if made.witness is None else witness_table(made.witness, ids),
        people=ledger_table(membership.entries, ledger),
        memory=remember(past.columns, rules, found.prices if found else past.prices, tastes).model_dump(mode="json"),
        terms=terms_of(past.columns, rules, job.privacy.k, secret.lasting_noise, not past.is_first),
        figures=figures,
    )
