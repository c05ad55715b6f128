"""From a packed input to a release that is ready to be written: cluster, count the facts, draw from the facts alone."""

from __future__ import annotations

from kmfc_spark.clustering.find import Step
from kmfc_spark.counting.columns import count_columns
from kmfc_spark.drawing.values import draw_values
from kmfc_spark.facts.facts import Facts
from kmfc_spark.graph.pack import PackedGraph
from kmfc_spark.job.settings import Job
from kmfc_spark.modes import edge_mode
from kmfc_spark.release.assembly import assemble
from kmfc_spark.release.draft import Draft
from kmfc_spark.secret import Secret
from kmfc_spark.series.membership import cluster_rows, next_membership
from kmfc_spark.series.migration import Format1State
from kmfc_spark.series.newcomers import cluster_newcomers
from kmfc_spark.series.past import State, recall

STEPS = ("partition", "cluster", "count", "draw")


def draft_release(
    graph: PackedGraph, job: Job, secret: Secret, step: Step, earlier: State | Format1State | None = None
) -> Draft:
    """`earlier` is the state that the series' last release left, if there is one."""
    k, mode = job.privacy.k, edge_mode(graph, job, secret)
    past = recall(earlier, graph, job.privacy, secret)
    found = cluster_newcomers(graph, past, job, secret, step)
    with step("count"):
        membership = next_membership(graph, past, found, job.privacy, secret)
        rows, row_bounds = cluster_rows(graph, past, found, membership, k)
        columns = count_columns(graph, past.columns, k, secret.lasting_noise)
        clusters, links, membership = mode.count(past, membership, columns)
        facts = Facts(clusters, rows, row_bounds, membership.is_old, columns.facts, links)
    with step("draw"):
        values = draw_values(facts, secret, job.search.effort)
        edges = mode.make(facts, values, membership)
        return assemble(graph, job, secret, past, found, membership, facts, values, edges)
